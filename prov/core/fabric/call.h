/* Any data call, as one value: for those that are kept until a trigger fires,
 * and those whose flags are a handle's own. */
#ifndef WEFT_FABRIC_CALL_H
#define WEFT_FABRIC_CALL_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_trigger.h>

#include "fabric/ep.h"

/* An array of struct iovec or fi_ioc, or of struct fi_rma_iov or fi_rma_ioc. */
struct weft_vector {
	const void *pieces;
	void **descs;
	size_t count;
};

struct weft_call {
	enum fi_op_type type;
	fi_addr_t address; /* a slot, once it has left the forwarding calls */
	uint64_t flags;	   /* as fi_sendmsg and its like take them */
	void *context;
	struct weft_vector local, remote, compare, result;
	uint64_t tag, ignore, data;
	enum fi_datatype datatype;
	enum fi_op op;
};

WEFT_INLINE enum weft_direction
weft_call_direction(const struct weft_call *call)
{
	return call->type == FI_OP_RECV || call->type == FI_OP_TRECV ? WEFT_RX
								     : WEFT_TX;
}

/* From libfabric's descriptions of a call, and back. */

WEFT_INLINE struct weft_call
weft_call_of_msg(enum fi_op_type type, const struct fi_msg *msg, uint64_t flags)
{
	return (struct weft_call){type,
				  msg->addr,
				  flags,
				  msg->context,
				  {msg->msg_iov, msg->desc, msg->iov_count},
				  .data = msg->data};
}

WEFT_INLINE struct weft_call
weft_call_of_tagged(enum fi_op_type type, const struct fi_msg_tagged *msg,
		    uint64_t flags)
{
	return (struct weft_call){type,
				  msg->addr,
				  flags,
				  msg->context,
				  {msg->msg_iov, msg->desc, msg->iov_count},
				  .tag = msg->tag,
				  .ignore = msg->ignore,
				  .data = msg->data};
}

WEFT_INLINE struct weft_call weft_call_of_rma(enum fi_op_type type,
					      const struct fi_msg_rma *msg,
					      uint64_t flags)
{
	return (struct weft_call){type,
				  msg->addr,
				  flags,
				  msg->context,
				  {msg->msg_iov, msg->desc, msg->iov_count},
				  {msg->rma_iov, NULL, msg->rma_iov_count},
				  .data = msg->data};
}

WEFT_INLINE struct weft_call
weft_call_of_atomic(enum fi_op_type type, const struct fi_msg_atomic *msg,
		    struct weft_vector compare, struct weft_vector result,
		    uint64_t flags)
{
	return (struct weft_call){type,
				  msg->addr,
				  flags,
				  msg->context,
				  {msg->msg_iov, msg->desc, msg->iov_count},
				  {msg->rma_iov, NULL, msg->rma_iov_count},
				  compare,
				  result,
				  .data = msg->data,
				  .datatype = msg->datatype,
				  .op = msg->op};
}

WEFT_INLINE struct fi_msg_rma weft_call_rma(const struct weft_call *call)
{
	return (struct fi_msg_rma){call->local.pieces,	call->local.descs,
				   call->local.count,	call->address,
				   call->remote.pieces, call->remote.count,
				   call->context,	call->data};
}

/* In rma.c and atomic.c: the slow paths, with flags that are final. */
ssize_t weft_ep_rma_msg(struct weft_ep *ep, const struct fi_msg_rma *msg,
			uint64_t flags);
ssize_t weft_ep_atomic_call(struct weft_ep *ep, const struct weft_call *call);

/* The flags that its completion has. */
uint64_t weft_call_kind(const struct weft_call *call);
/* Checks its flags, and makes them final. */
int weft_call_prepare(struct weft_ep *ep, struct weft_call *call);
/* Posts one that is prepared, by the slow paths. */
ssize_t weft_call_post(struct weft_ep *ep, const struct weft_call *call);

#endif
