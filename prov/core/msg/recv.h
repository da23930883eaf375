/* Receiving messages. */
#ifndef WEFT_MSG_RECV_H
#define WEFT_MSG_RECV_H

#include "ep/ep.h"

struct weft_recv {
	fi_addr_t from; /* FI_ADDR_UNSPEC: anybody */
	uint64_t flags; /* libfabric's, with FI_MSG, FI_TAGGED or FI_COLLECTIVE
			 */
	uint64_t tag, ignore;
	void *context;
};

/* The matcher that serves an endpoint, which may be its shared context's. */
static inline struct weft_matcher *weft_matcher_of(struct weft_ep *ep,
						   enum weft_matcher_kind kind)
{
	return &(kind == WEFT_MATCHER_COLLECTIVE ? ep : ep->rx.owner)
			->rx.matchers[kind];
}

static inline struct weft_matcher *weft_matcher_for_flags(struct weft_ep *ep,
							  uint64_t flags)
{
	return weft_matcher_of(ep, flags & FI_COLLECTIVE
					   ? WEFT_MATCHER_COLLECTIVE
					   : !!(flags & FI_TAGGED));
}

static inline struct weft_matcher *
weft_matcher_for_frame(struct weft_ep *ep, const struct weft_header *header)
{
	unsigned int flags = weft_frame_flags(header);

	return weft_matcher_of(ep, flags & WEFT_WIRE_COLLECTIVE
					   ? WEFT_MATCHER_COLLECTIVE
					   : flags & WEFT_WIRE_TAGGED);
}

/* For the fast paths.  A sharer's own matchers are empty, and take no posts. */
WEFT_INLINE struct weft_matcher *weft_recv_matcher(struct weft_ep *ep,
						   uint64_t flags)
{
	return &ep->rx.matchers[!!(flags & FI_TAGGED)];
}

WEFT_INLINE uint64_t weft_frame_data_flag(const struct weft_header *header)
{
	return weft_frame_flags(header) & WEFT_WIRE_DATA ? FI_REMOTE_CQ_DATA
							 : 0;
}

/* A message's FI_MSG or FI_TAGGED, with FI_REMOTE_CQ_DATA if it has some. */
WEFT_INLINE uint64_t weft_message_kind(const struct weft_header *header)
{
	return (weft_frame_flags(header) & WEFT_WIRE_TAGGED ? FI_TAGGED
							    : FI_MSG) |
	       weft_frame_data_flag(header);
}

WEFT_INLINE struct weft_op *weft_recv_of(struct weft_match *match)
{
	return weft_container(match, struct weft_op, recv.match);
}

/* Takes over the buffer, whatever the result.  Serves FI_PEEK, FI_CLAIM and
 * FI_DISCARD too. */
int weft_recv_post(struct weft_ep *ep, const struct weft_recv *receive,
		   struct weft_buffer *buffer);
/* A receive of coll/'s into host memory.  Its owner may hear of it at once. */
int weft_recv_post_collective(struct weft_peer *source, uint64_t tag,
			      void *bytes, size_t length,
			      struct weft_owner *owner);
/* The same for an empty message that may never come, so it makes no connection.
 * A NULL source is any. */
int weft_recv_post_news(struct weft_ep *ep, struct weft_peer *source,
			uint64_t tag, struct weft_owner *owner);
/* A MESSAGE or an RTS. */
void weft_recv_on_frame(struct weft_peer *peer, const struct weft_frame *frame);
/* A receive waits, so peers that were refused may send RTS frames again. */
void weft_recv_lift_refusals(struct weft_ep *ep);

/* For sweep.c. */

/* A posted receive, with what weft_recv_set_plain leaves out filled in. */
struct weft_op *weft_recv_expand(struct weft_match *match);
/* Takes what has arrived already, and then waits for more.  `witness` is the
 * weft_kin_witness of its source. */
void weft_recv_match_or_post(struct weft_ep *ep, struct weft_op *receive,
			     struct weft_peer *witness);
/* Takes it out of its matcher, and ends it with that error. */
void weft_recv_unpost(struct weft_ep *ep, struct weft_op *op, int status);

#endif
