/* The initiator's side of reads, writes and atomics. */
#ifndef WEFT_RMA_RMA_H
#define WEFT_RMA_RMA_H

#include <rdma/fi_rma.h>

#include "ep/ep.h"

struct weft_rma_request {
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
	struct weft_layout *layout;
	size_t layout_count; /* copies of it */

	/* Atomics.  The buffers are NULL where the operation has none. */
	uint8_t datatype, operation;
	size_t size; /* of an element */
	struct weft_buffer *operand, *compare;
};

/* `buffer` is the source of a write, or gets the result of a read or atomic.
 * Takes over all of the request's buffers, whatever the result. */
int weft_rma_post(struct weft_ep *ep, const struct weft_rma_request *request,
		  struct weft_buffer *buffer);
/* WEFT_DONE, WEFT_RETRY or WEFT_WAIT. */
int weft_rma_start(struct weft_op *op);

/* weft_op_type.native_done of a write or read. */
void weft_rma_native_done(struct weft_op *op, int status);

WEFT_INLINE enum weft_op_kind weft_rma_kind(uint64_t flags)
{
	if (flags & FI_ATOMIC)
		return WEFT_OP_ATOMIC;
	return flags & FI_READ ? WEFT_OP_READ : WEFT_OP_WRITE;
}

WEFT_INLINE enum weft_rma_stat weft_rma_stat_of(enum weft_op_kind kind)
{
	return (enum weft_rma_stat)(kind - WEFT_OP_WRITE);
}

/* A write, read or atomic, or a group of them.  NULL without memory. */
struct weft_op *weft_rma_op_new(struct weft_peer *peer, enum weft_op_kind kind,
				uint64_t key, uint64_t address);

extern const struct weft_protocol weft_rma_protocol;

#endif
