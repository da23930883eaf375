/* The initiator's side of reads, writes and atomics. */
#ifndef WEFT_PROTOCOL_RMA_H
#define WEFT_PROTOCOL_RMA_H

#include <rdma/fi_rma.h>

#include "memory/arithmetic.h"
#include "protocol/complete.h"
#include "protocol/emit.h"
#include "protocol/grant.h"
#include "protocol/target.h"

struct weft_request {
	fi_addr_t to;
	/* libfabric's, with FI_RMA or FI_ATOMIC and FI_READ or FI_WRITE. */
	uint64_t flags;
	void *context;
	uint64_t data;
	/* Up to WEFT_IOV_LIMIT, in bytes, which add up to `length`. */
	const struct fi_rma_iov *pieces;
	size_t piece_count;
	size_t length;

	/* The layout of a single piece, or NULL. */
	struct weft_layout *shape;
	size_t shape_count;

	/* Atomics.  The buffers are NULL where the operation has none. */
	uint8_t datatype, operation;
	size_t size; /* of an element */
	struct weft_buffer *operand, *compare;
};

/* `buffer` is the source of a write, or gets the result of a read or atomic.
 * Takes over all of the request's buffers, whatever the result. */
int weft_rma_post(struct weft_engine *engine,
		  const struct weft_request *request,
		  struct weft_buffer *buffer);
/* WEFT_DONE, WEFT_RETRY or WEFT_WAIT. */
int weft_rma_start(struct weft_op *op);

/* Where the peer's bytes are mapped, if they may be used at once.  Then call
 * weft_rma_leave. */
WEFT_INLINE char *weft_rma_enter(struct weft_channel *channel, uint64_t key,
				 uint64_t address, size_t length,
				 uint64_t rights)
{
	const struct weft_grant *grant;

	if (unlikely(!channel))
		return NULL;
	grant = channel->last_grant;
	if (!grant || !grant->mapped ||
	    unlikely(grant->key != key || !channel->quick_below ||
		     channel->started[WEFT_WAY_FRAMES]))
		return NULL;
	return weft_gate_enter(channel, grant, address, length, rights);
}

WEFT_INLINE void weft_rma_leave(struct weft_channel *channel,
				enum weft_tallied tallied, size_t length)
{
	weft_gate_leave(channel->gate);
	weft_tally(&channel->tally.native[tallied], length);
}

/* Whether a short request may go straight out as a frame. */
WEFT_INLINE bool weft_rma_may_send(const struct weft_channel *channel,
				   uint64_t key, size_t length)
{
	const struct weft_grant *grant = channel ? channel->last_grant : NULL;

	return grant && grant->framed && grant->key == key &&
	       length < channel->quick_below &&
	       !channel->started[WEFT_WAY_NATIVE] &&
	       weft_reply_has_room(channel, length) &&
	       channel->pending < channel->engine->queue_size &&
	       channel->engine->ops.free;
}

/* Sends first and keeps the books while the frame travels.  A run of injects
 * shares one operation.  Returns false if the transport has no room. */
WEFT_INLINE bool weft_rma_send(struct weft_channel *channel,
			       struct weft_header header, const void *payload,
			       size_t length, struct weft_light request)
{
	struct weft_op *last = TAILQ_LAST(&channel->awaiting, weft_ops);

	if (!last && !(request.flags & FI_INJECT))
		header.word[0] |= WEFT_WIRE_ACK << 8;
	if (unlikely(weft_emit(channel, header, payload, length)))
		return false;
	if (!(request.flags & (FI_COMPLETION | FI_READ)) && last &&
	    last->light && last->flags == request.flags &&
	    last->key == request.key && !last->context && !request.context) {
		last->repeats++;
		channel->awaiting_count++;
	} else {
		weft_reply_await_lightly(
			channel,
			&(struct weft_light){request.flags, request.context,
					     request.result, request.length,
					     request.key, request.address});
	}
	return true;
}

#endif
