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
/* Fails the receives that name a lost peer, and drops the messages whose data
 * it had not sent. */
void weft_recv_abandon(struct weft_peer *peer, int status);
/* Cancels the application's receives that wait in the endpoint's own queues. */
void weft_recv_cancel_all(struct weft_ep *ep);
/* Drops all receives in those queues, and its peers' unexpected messages. */
void weft_recv_clear(struct weft_ep *ep);

/* weft_protocol.visit_ops: the posted receives. */
void weft_recv_visit(struct weft_ep *ep,
		     void (*visit)(struct weft_ep *ep, struct weft_op *op));
void weft_recv_cancel_directed(struct weft_peer *peer);
/* Has the receives that name `from` name `into`. */
void weft_recv_redirect(struct weft_peer *from, struct weft_peer *into);

#endif
