/* The unexpected queue: messages that have arrived before their receive. */
#ifndef WEFT_MSG_UNEXPECTED_H
#define WEFT_MSG_UNEXPECTED_H

#include "msg/match.h"
#include "msg/recv.h"

static inline struct weft_frame
weft_unexpected_frame(const struct weft_unexpected *msg)
{
	return (struct weft_frame){&msg->header, msg->payload, msg->length};
}

static inline bool weft_frame_is_rts(const struct weft_header *header)
{
	return weft_frame_type(header) == WEFT_FRAME_RTS;
}

/* The length of the message in a MESSAGE or a checked RTS. */
WEFT_INLINE size_t weft_message_length(const struct weft_frame *frame)
{
	uint64_t length = frame->length;

	if (weft_frame_is_rts(frame->header))
		memcpy(&length, frame->payload, sizeof(length));
	return length;
}

/* Whether it is an RTS whose sender has gone. */
bool weft_unexpected_is_void(const struct weft_unexpected *msg);
void weft_unexpected_add(struct weft_peer *peer, struct weft_matcher *matcher,
			 const struct weft_frame *frame);
/* Takes it out of its matcher. */
void weft_unexpected_take(struct weft_unexpected *msg);
/* It is in no list by now. */
void weft_unexpected_free(struct weft_unexpected *msg);

/* FI_PEEK, with or without FI_CLAIM or FI_DISCARD. */
void weft_unexpected_peek(struct weft_ep *ep, const struct weft_recv *receive,
			  struct weft_peer *source);
/* Takes out the message that a peek with this context claimed, if any. */
struct weft_unexpected *weft_unexpected_claim(struct weft_ep *ep,
					      void *context);
/* Reports a message as received, without its data, and frees it. */
void weft_unexpected_discard(struct weft_unexpected *msg, void *context);

/* CANCEL: the sender wants an RTS back. */
void weft_unexpected_on_cancel(struct weft_peer *peer,
			       const struct weft_frame *frame);

/* Drops a lost peer's last RTS frames, and counts them as lost.  One that a
 * whole message follows stays to fail its receive, which would otherwise get
 * that message in its place. */
void weft_unexpected_abandon(struct weft_peer *peer);
void weft_unexpected_clear(struct weft_ep *ep);
/* Drops coll/'s messages with that tag. */
void weft_unexpected_drop_collective(struct weft_ep *ep, uint64_t tag);
/* The keys in the peer's RTS frames have gone with its connection. */
void weft_unexpected_on_parked(struct weft_peer *peer);

#endif
