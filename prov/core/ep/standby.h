/*
 * Serving peers while the application polls only now and then.
 *
 * An application's poll usually takes the endpoint back from the service
 * thread, and a request that comes next waits for another poll.  Once requests
 * are seen to wait like that, the thread goes on *standby*: each poll arms the
 * transports again, so the thread wakes for whatever arrives in between.  That
 * slows an application that does poll, whose polls soon end the standby.
 *
 * An application that spins for the end of its own RMA takes what arrives
 * itself, so the standby *pauses*: the transports stay unarmed until it finds
 * something.  It may stop polling before that, so the thread must have agreed
 * to come back on a timer.
 *
 * A *request* here is anything for which a peer waits on this process.
 */
#ifndef WEFT_EP_STANDBY_H
#define WEFT_EP_STANDBY_H

#include "ep/ep.h"

/* More empty polls in a row than an application makes to drain its queues. */
enum {
	WEFT_POLLS_TO_PAUSE = 8
};

WEFT_INLINE uint32_t weft_standby_requests(const struct weft_ep *ep)
{
	return atomic_load_explicit(&ep->standby.requests,
				    memory_order_relaxed);
}

WEFT_INLINE void weft_standby_count_request(struct weft_ep *ep)
{
	atomic_store_explicit(&ep->standby.requests,
			      weft_standby_requests(ep) + 1,
			      memory_order_relaxed);
}

/* A peer's messages have used up a step of its credit. */
static inline void weft_standby_note_stream(struct weft_ep *ep)
{
	atomic_store_explicit(&ep->standby.streamed, true,
			      memory_order_relaxed);
}

static inline bool weft_standby_is_on(const struct weft_ep *ep)
{
	return atomic_load_explicit(&ep->standby.on, memory_order_relaxed);
}

static inline bool weft_standby_may_pause(const struct weft_ep *ep)
{
	return weft_standby_is_on(ep) && ep->standby.may_pause;
}

/* Without pauses, each reply also wakes the thread, which soon has used its
 * share of the core.  On Zen 3, a write in a frame that a spinning peer answers
 * then takes 8 times as long. */
static inline bool weft_standby_is_paused(const struct weft_ep *ep)
{
	return weft_standby_may_pause(ep) &&
	       ep->standby.waits == WEFT_POLLS_TO_PAUSE;
}

/* For the thread.  It refuses while the process waits for a core. */
void weft_standby_begin(struct weft_ep *ep);
void weft_standby_end(struct weft_ep *ep);

/* The application has polled on standby.  Returns false if that has ended it.
 */
bool weft_standby_outlasts_poll(struct weft_ep *ep, int found, uint64_t now);
/* The thread has polled, and there had been so many requests `before`. */
void weft_standby_after_turn(struct weft_ep *ep, uint32_t before, bool found);
/* For the thread, without the lock: whether requests have been left to an
 * application that has polled so many times since then. */
bool weft_standby_is_due(struct weft_ep *ep, uint64_t polls, uint64_t since,
			 uint64_t now);

#endif
