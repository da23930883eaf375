/*
 * Serving peers while the application polls only now and then.
 *
 * An application's poll usually takes the endpoint back from the service
 * thread, and a request that comes next waits for another poll.  Once requests
 * are seen to wait like that, the thread goes on *standby*: each poll arms the
 * transports again, so the thread wakes for whatever arrives in between.  That
 * slows an application that does poll, whose polls soon end the standby.
 *
 * A *request* here is anything for which a peer waits on this process.
 */
#ifndef WEFT_EP_STANDBY_H
#define WEFT_EP_STANDBY_H

#include "ep/ep.h"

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
