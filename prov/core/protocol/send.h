/* Sending messages. */
#ifndef WEFT_PROTOCOL_SEND_H
#define WEFT_PROTOCOL_SEND_H

#include "protocol/complete.h"
#include "protocol/credit.h"
#include "protocol/emit.h"

/* A send with one of these may need more than a frame. */
#define WEFT_SEND_SLOW_FLAGS                                                   \
	(FI_FENCE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

struct weft_send {
	fi_addr_t to;
	uint64_t flags; /* libfabric's, with FI_MSG or FI_TAGGED */
	uint64_t tag, data;
	void *context;
};

WEFT_INLINE unsigned int weft_send_wire_flags(uint64_t flags)
{
	return (flags & FI_TAGGED ? WEFT_WIRE_TAGGED : 0) |
	       (flags & FI_REMOTE_CQ_DATA ? WEFT_WIRE_DATA : 0);
}

WEFT_INLINE bool weft_send_needs_ack(const struct weft_channel *channel,
				     uint64_t flags)
{
	return flags & FI_DELIVERY_COMPLETE ||
	       (flags & FI_TRANSMIT_COMPLETE &&
		!weft_channel_has(channel, WEFT_TRANSPORT_SEND_DELIVERS));
}

WEFT_INLINE bool
weft_send_needs_only_a_frame(const struct weft_channel *channel, uint64_t flags)
{
	return likely(!(flags &
			(WEFT_SEND_SLOW_FLAGS | FI_TRANSMIT_COMPLETE))) ||
	       !(flags & WEFT_SEND_SLOW_FLAGS ||
		 weft_send_needs_ack(channel, flags));
}

/* Returns whether the transport took it. */
WEFT_INLINE bool weft_send_frame(struct weft_channel *channel, uint64_t kind,
				 const struct weft_send *send,
				 const void *bytes, size_t length)
{
	if (unlikely(weft_emit(channel,
			       weft_frame(WEFT_FRAME_MESSAGE,
					  weft_send_wire_flags(kind), 0,
					  send->tag, send->data),
			       bytes, length)))
		return false;
	channel->spent += weft_credit_cost(length);
	weft_tally(&channel->tally.sends, length);
	return true;
}

/* Sends and completes a message that needs only a frame, or returns false with
 * nothing changed.  `kind` repeats the constant part of the flags. */
WEFT_INLINE bool weft_send_quickly(struct weft_engine *engine, uint64_t kind,
				   const struct weft_send *send,
				   const void *bytes, size_t length)
{
	struct weft_channel *channel = weft_engine_slot(engine, send->to);
	bool silent = kind & FI_INJECT && !(send->flags & FI_COMPLETION);

	if (unlikely(!channel ||
		     length >= (silent ? channel->quick_below
				       : channel->complete_below) ||
		     weft_pointer_is_foreign(bytes) ||
		     !weft_credit_covers(channel, length, false) ||
		     !weft_send_needs_only_a_frame(channel, send->flags) ||
		     !weft_send_frame(channel, kind, send, bytes, length)))
		return false;
	weft_complete_tx(engine, FI_SEND | (kind & (FI_MSG | FI_TAGGED)),
			 send->flags & FI_COMPLETION, send->context);
	return true;
}

/* The same where the completion must wait until the frame has left the process.
 */
WEFT_INLINE bool weft_send_quickly_and_watch(struct weft_engine *engine,
					     uint64_t kind,
					     const struct weft_send *send,
					     const void *bytes, size_t length)
{
	struct weft_channel *channel = weft_engine_slot(engine, send->to);
	struct weft_op *op;

	if (!channel || channel->complete_below ||
	    length >= channel->quick_below || weft_pointer_is_foreign(bytes) ||
	    !weft_credit_covers(channel, length, false) ||
	    !weft_send_needs_only_a_frame(channel, send->flags) ||
	    !(op = weft_op_new(channel, WEFT_OP_SEND)))
		return false;
	op->flags = send->flags | kind | FI_SEND;
	op->context = send->context;
	weft_buffer_set(&op->buffer, NULL, length);
	if (unlikely(!weft_send_frame(channel, kind, send, bytes, length))) {
		weft_op_free(engine, op);
		return false;
	}
	weft_stream_watch(op);
	return true;
}

/* The same for an inject, with less to keep across the transport's call.
 * Returns WEFT_WAIT if it has not tried. */
WEFT_INLINE int weft_inject_quickly(struct weft_engine *engine, uint64_t kind,
				    const struct weft_send *send,
				    const void *bytes, size_t length)
{
	struct weft_channel *channel = weft_engine_slot(engine, send->to);

	if (unlikely(!channel || !channel->quick_below ||
		     weft_pointer_is_foreign(bytes) ||
		     !weft_credit_covers(channel, length, true)))
		return WEFT_WAIT;
	if (unlikely(!weft_send_frame(channel, kind, send, bytes, length)))
		return WEFT_RETRY;
	weft_counter_tick(engine->counters[WEFT_COUNT_SEND], 0);
	return WEFT_DONE;
}

/* Takes over the buffer, whatever the result. */
int weft_send_post(struct weft_engine *engine, const struct weft_send *send,
		   struct weft_buffer *buffer);
/* WEFT_DONE, WEFT_RETRY or WEFT_WAIT. */
int weft_send_start(struct weft_op *op);

#endif
