/*
 * Bounding what a peer can make us keep besides the payloads of messages:
 * offers that wait for their receive, and completions of writes with CQ data.
 *
 * A sender may send so many of each.  The receiver allows more as they arrive,
 * unless it is over FI_WEFT_UNEXPECTED_LIMIT.  Even then it allows offers while
 * it has a receive posted, or peeks in vain: the message for that may be behind
 * them.
 */
#ifndef WEFT_PROTOCOL_QUOTA_H
#define WEFT_PROTOCOL_QUOTA_H

#include "protocol/wire.h"

enum weft_rationed {
	WEFT_OFFERS,
	WEFT_NOTICES,
	WEFT_RATIONED,
};

/* Counts since the connection was made. */
struct weft_quota {
	uint64_t used, allowed;	   /* by us, and by the peer */
	bool refused;		   /* the peer allows no more for now */
	uint64_t arrived, granted; /* the same in the other direction */
	bool refusing;
	struct weft_channel *channel;
	LIST_ENTRY(weft_quota) link; /* while refusing */
};

struct weft_engine;

void weft_quota_open(struct weft_channel *channel);
void weft_quota_close(struct weft_channel *channel);

static inline bool weft_quota_covers(const struct weft_quota *quota)
{
	return quota->used < quota->allowed;
}

void weft_quota_on_frame(struct weft_channel *channel,
			 const struct weft_frame *frame);
/* Counts one that the peer has sent.  Returns false if it has been rejected. */
bool weft_quota_take(struct weft_channel *channel, enum weft_rationed kind);
/* Allows more to the peers that were refused, if there is room or `insist`. */
void weft_quota_review(struct weft_engine *engine, enum weft_rationed kind,
		       bool insist);
/* One of the peer's offers is no longer kept. */
void weft_quota_release_offer(struct weft_channel *channel);

#endif
