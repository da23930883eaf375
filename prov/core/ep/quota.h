/*
 * Bounding what a peer can make us keep besides the payloads of messages:
 * RTS frames that wait for their receive, and completions of writes with CQ
 * data.
 *
 * A sender may send so many of each.  The receiver allows more as they arrive,
 * unless it is over FI_WEFT_UNEXPECTED_LIMIT.  Even then it allows RTS frames
 * while it has a receive posted, or peeks in vain: the message for that may be
 * behind them.
 */
#ifndef WEFT_EP_QUOTA_H
#define WEFT_EP_QUOTA_H

#include "ep/wire.h"

enum weft_quota_kind {
	WEFT_QUOTA_RTS,
	WEFT_QUOTA_CQ_DATA,
	WEFT_QUOTA_KINDS,
};

/* The counts are of frames since the connection opened. */
struct weft_quota {
	/* As the sender. */
	uint64_t used, allowed;
	bool refused; /* the peer has said that it allows no more for now */
	/* As the receiver. */
	uint64_t arrived, granted;
	bool refusing; /* we have said so, and it is in rx.refused */
	struct weft_peer *peer;
	LIST_ENTRY(weft_quota) link;
};

struct weft_ep;

void weft_quota_open(struct weft_peer *peer);
void weft_quota_close(struct weft_peer *peer);

static inline bool weft_quota_covers(const struct weft_quota *quota)
{
	return quota->used < quota->allowed;
}

void weft_quota_on_frame(struct weft_peer *peer,
			 const struct weft_frame *frame);
/* Counts one that the peer has sent.  Returns false if it has been rejected. */
bool weft_quota_take(struct weft_peer *peer, enum weft_quota_kind kind);
/* Allows more to the peers that were refused, if there is room or `insist`. */
void weft_quota_review(struct weft_ep *ep, enum weft_quota_kind kind,
		       bool insist);
/* One of the peer's RTS frames has left the unexpected queue. */
void weft_quota_release_rts(struct weft_peer *peer);

#endif
