/*
 * Who polls.  The application does while it likes.  The service thread looks in
 * every few milliseconds, and takes over when the application has
 * stopped or gone to sleep.  It alone sleeps on the transports.  standby.h
 * has what happens when the application polls now and then.
 */
#ifndef WEFT_EP_PROGRESS_H
#define WEFT_EP_PROGRESS_H

#include "ep/nudge.h"

int weft_progress_slow(struct weft_ep *ep, int found);

/* The application's poll.  Returns how much happened. */
WEFT_INLINE int weft_progress(struct weft_ep *ep)
{
	uint64_t polls =
		atomic_load_explicit(&ep->polls, memory_order_relaxed) + 1;
	int found;

	atomic_store_explicit(&ep->polls, polls, memory_order_relaxed);
	if (unlikely(!(polls % WEFT_NUDGE_POLLS)))
		weft_nudge_check(ep);
	found = ep->poll(ep->iface);
	if (likely(!ep->work) ||
	    (ep->work == WEFT_WORK_ROUTES &&
	     weft_routes_skip_others(&ep->routes, found)) ||
	    (ep->work == WEFT_WORK_MANUAL &&
	     !atomic_load(&ep->async.control_ready)))
		return found;
	return weft_progress_slow(ep, found);
}

/* The same with the handshakes, for a call that does not rely on the thread. */
int weft_progress_all(struct weft_ep *ep);
/* For a reader of its event queue, where the service thread cannot poll. */
void weft_progress_for_event(struct weft_ep *ep);
/* Pushes the scheduled peers. */
int weft_progress_push(struct weft_ep *ep);

void weft_progress_alert_thread(struct weft_ep *ep);

/* There is work that no descriptor will announce. */
static inline void weft_progress_need_poll(struct weft_ep *ep)
{
	if (unlikely(ep->work & WEFT_WORK_ASYNC))
		weft_progress_alert_thread(ep);
}

/* The caller is going to sleep, and has armed its ring or counter. */
void weft_progress_hand_over(struct weft_ep *ep);
/* Sets or clears WEFT_WORK_MANUAL as the endpoint's state requires. */
void weft_progress_update_mode(struct weft_ep *ep);
/* weft_client.serve. */
uint64_t weft_progress_serve(struct weft_client *client, unsigned int causes);

/* One turn of a call that waits, with no lock held.  *since starts as 0. */
void weft_backoff(uint64_t *since, int found);

#endif
