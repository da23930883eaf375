/* Putting frames on a channel, and the replies to requests. */
#ifndef WEFT_PROTOCOL_EMIT_H
#define WEFT_PROTOCOL_EMIT_H

#include "protocol/engine.h"

/* WEFT_DONE or WEFT_RETRY. */
WEFT_INLINE int weft_emit(struct weft_channel *channel,
			  struct weft_header header, const void *payload,
			  size_t length)
{
	return channel->peer.send(channel->peer.conn, &header, payload, length);
}

/* A payload taken from a buffer. */
struct weft_load {
	const struct weft_wire_event *event; /* leads it, if not NULL */
	struct weft_buffer *buffer;
	size_t offset;
	size_t least, length; /* `length` is lowered to what went */
};

/* Also fails if the buffer cannot be read; nothing is sent then. */
int weft_emit_load(struct weft_channel *channel, struct weft_header header,
		   struct weft_load *load);

/* Sends now or later, in order with others sent this way. */
void weft_emit_control(struct weft_channel *channel, struct weft_header header,
		       const void *payload, size_t length);
/* Sends what that has put off.  Returns how many frames went. */
int weft_emit_deferred(struct weft_channel *channel);
void weft_emit_discard(struct weft_channel *channel);

/* Whether another request, with a reply of `bytes`, may be sent. */
WEFT_INLINE bool weft_reply_has_room(const struct weft_channel *channel,
				     size_t bytes)
{
	return channel->awaiting_count < WEFT_AWAITING_MAX &&
	       channel->awaiting_bytes + bytes <= WEFT_AWAITING_BYTES;
}

/* The request has been sent.  A reply's payload goes into op->buffer. */
void weft_reply_await(struct weft_op *op, enum weft_way way);

/* A short one-sided request that went out before it had an operation. */
struct weft_light {
	uint64_t flags; /* libfabric's */
	void *context;
	void *result;
	size_t length; /* of the result */
	uint64_t key, address;
};

/* The pool has a free operation. */
void weft_reply_await_lightly(struct weft_channel *channel,
			      const struct weft_light *request);
void weft_reply_on_frame(struct weft_channel *channel,
			 const struct weft_frame *frame);

/* Answers the request being delivered.  Plain successes are gathered until the
 * end of the poll. */
void weft_reply(struct weft_channel *channel, int status, const void *payload,
		size_t length);
void weft_reply_flush(struct weft_channel *channel);

/* The same for successes.  With WEFT_WIRE_ACK, the peer waits for nothing else.
 */
WEFT_INLINE void weft_reply_done(struct weft_channel *channel, uint32_t count,
				 unsigned int flags)
{
	channel->owed += count;
	if (flags & WEFT_WIRE_ACK)
		weft_reply_flush(channel);
	else if (!channel->busy)
		weft_channel_stir(channel);
}

#endif
