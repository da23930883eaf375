/*
 * Bounding the memory of messages that come before their receive.
 *
 * A sender may have a window of such bytes unanswered.  The receiver returns
 * credit as messages arrive, and withholds it for those that it must keep while
 * it is over FI_WEFT_UNEXPECTED_LIMIT.  A sender that lacks credit waits,
 * unless the receiver has said that it is full: then it sends only offers, as
 * far as quota.h allows.
 */
#ifndef WEFT_PROTOCOL_CREDIT_H
#define WEFT_PROTOCOL_CREDIT_H

#include "protocol/engine.h"

enum {
	WEFT_CREDIT_OVERHEAD = 160, /* what keeping a message costs besides */
	WEFT_CREDIT_RESERVE = 8192, /* left for injects, which cannot wait */
};

WEFT_INLINE size_t weft_credit_cost(size_t length)
{
	return length + WEFT_CREDIT_OVERHEAD;
}

WEFT_INLINE bool weft_credit_covers(const struct weft_channel *channel,
				    size_t length, bool inject)
{
	return channel->spent + weft_credit_cost(length) +
		       (inject ? 0 : WEFT_CREDIT_RESERVE) <=
	       channel->allowed;
}

/* Chooses the window that we give a peer, and takes it back. */
void weft_credit_open(struct weft_channel *channel);
void weft_credit_close(struct weft_channel *channel);
/* The peer's window.  Returns false if it is too small to work. */
bool weft_credit_accept(struct weft_channel *channel, uint64_t window);
void weft_credit_on_frame(struct weft_channel *channel,
			  const struct weft_frame *frame);

/* Sends what is due, with the count of messages received. */
void weft_credit_settle(struct weft_channel *channel);

static inline bool weft_credit_has_room(const struct weft_engine *engine)
{
	return (uint64_t)(engine->held + engine->promised) <=
	       engine->realm->settings.unexpected_limit;
}

/* A message has found its receive on arrival. */
WEFT_INLINE void weft_credit_pass(struct weft_channel *channel, size_t length)
{
	channel->until_credit -= (int64_t)weft_credit_cost(length);
	if (unlikely(channel->until_credit <= 0))
		weft_credit_settle(channel);
}

/* A message is being kept, and no longer is. */
void weft_credit_hold(struct weft_channel *channel, size_t length);
void weft_credit_release(struct weft_channel *channel, size_t length);
/* The same for an offer, which takes room and no credit. */
void weft_credit_hold_offer(struct weft_engine *engine, size_t length);
void weft_credit_release_offer(struct weft_engine *engine, size_t length);

#endif
