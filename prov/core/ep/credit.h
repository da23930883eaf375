/*
 * Bounding the memory of messages that come before their receive.
 *
 * A sender may have a window of such bytes unanswered.  The receiver returns
 * credit as messages arrive, and withholds it for unexpected ones while
 * it is over FI_WEFT_UNEXPECTED_LIMIT.  A sender that lacks credit waits,
 * unless the receiver has said that it is full: then it sends only RTS frames,
 * as far as quota.h allows.
 */
#ifndef WEFT_EP_CREDIT_H
#define WEFT_EP_CREDIT_H

#include "ep/ep.h"

enum {
	WEFT_CREDIT_OVERHEAD = 160, /* what keeping a message costs besides */
	WEFT_CREDIT_RESERVE = 8192, /* left for injects, which cannot wait */
};

WEFT_INLINE size_t weft_credit_cost(size_t length)
{
	return length + WEFT_CREDIT_OVERHEAD;
}

WEFT_INLINE bool weft_credit_covers(const struct weft_peer *peer, size_t length,
				    bool inject)
{
	return weft_credit_cost(length) + (inject ? 0 : WEFT_CREDIT_RESERVE) <=
	       peer->conn.credit.left;
}

/* A message that weft_credit_covers allowed has been sent. */
WEFT_INLINE void weft_credit_spend(struct weft_peer *peer, size_t length)
{
	peer->conn.credit.left -= weft_credit_cost(length);
}

/* The total since OPEN. */
static inline uint64_t weft_credit_spent(const struct weft_peer *peer)
{
	return peer->conn.credit.allowed - peer->conn.credit.left;
}

/* Chooses the window that we give a peer, and takes it back. */
void weft_credit_open(struct weft_peer *peer);
void weft_credit_close(struct weft_peer *peer);
/* The peer's window.  Returns false if it is too small to work. */
bool weft_credit_accept(struct weft_peer *peer, uint64_t window);
void weft_credit_on_frame(struct weft_peer *peer,
			  const struct weft_frame *frame);

/* Sends what is due, with the count of messages received. */
void weft_credit_return(struct weft_peer *peer);

static inline bool weft_credit_has_room(const struct weft_ep *ep)
{
	return (uint64_t)(ep->rx.unexpected_bytes + ep->rx.window_bytes) <=
	       ep->domain->settings.unexpected_limit;
}

/* A message has found its receive on arrival.  weft_credit_return must follow
 * if this is true. */
WEFT_INLINE bool weft_credit_falls_due(struct weft_peer *peer, size_t length)
{
	peer->conn.credit.until_return -= (int64_t)weft_credit_cost(length);
	return peer->conn.credit.until_return <= 0;
}

WEFT_INLINE void weft_credit_consume(struct weft_peer *peer, size_t length)
{
	if (unlikely(weft_credit_falls_due(peer, length)))
		weft_credit_return(peer);
}

/* There is no room for what a message costs, or there is again. */
void weft_credit_withhold(struct weft_peer *peer, int64_t cost);
void weft_credit_pass_on(struct weft_peer *peer, size_t cost);

/* A message has joined the unexpected queue, or left it. */
WEFT_INLINE void weft_credit_hold(struct weft_peer *peer, size_t length)
{
	int64_t cost = (int64_t)weft_credit_cost(length);

	peer->ep->rx.unexpected_bytes += cost;
	if (weft_credit_has_room(peer->ep))
		weft_credit_consume(peer, length);
	else
		weft_credit_withhold(peer, cost);
}

WEFT_INLINE void weft_credit_release(struct weft_peer *peer, size_t length)
{
	struct weft_rx_ctx *rx = &peer->ep->rx;
	size_t cost = weft_credit_cost(length);

	rx->unexpected_bytes -= (int64_t)cost;
	if (unlikely(!LIST_EMPTY(&rx->starved) ||
		     !LIST_EMPTY(&rx->refused[WEFT_QUOTA_RTS])))
		weft_credit_pass_on(peer, cost);
}

/* The same for an RTS, which takes room and no credit. */
void weft_credit_hold_rts(struct weft_ep *ep, size_t length);
void weft_credit_release_rts(struct weft_ep *ep, size_t length);

#endif
