/*
 * The data calls of every handle but a plain FI_EP_RDM or FI_EP_DGRAM
 * endpoint's. Each turns the address into a slot, and goes on to that
 * endpoint's own call. So connected endpoints, contexts, aliases and triggers
 * cost it nothing.
 */
#include "base/log.h"
#include "ep/addr.h"
#include "fabric/atomic.h"
#include "fabric/data.h"
#include "fabric/trigger.h"

/* The first arguments of the endpoint's own call. */
#define OWN(fid) (&weft_handle_of(fid)->ep->handle.fid)
#define SLOT(fid, address) weft_ep_slot(weft_handle_of(fid)->ep, address)
#define SOURCE(fid, from)                                                      \
	((from) == FI_ADDR_UNSPEC ? FI_ADDR_UNSPEC : SLOT(fid, from))
#define IOV(bytes, length) (&(struct iovec){(void *)(bytes), length})
#define IOC(bytes, count) (&(struct fi_ioc){(void *)(bytes), count})

WEFT_INLINE bool detours(struct fid_ep *fid, enum weft_direction direction)
{
	return unlikely(weft_handle_of(fid)->detour[direction]);
}

/* For the calls without flags. */
WEFT_INLINE uint64_t flags_of(struct fid_ep *fid, enum weft_direction direction)
{
	return *weft_handle_flags(weft_handle_of(fid), direction);
}

WEFT_INLINE ssize_t post(struct fid_ep *own, const struct weft_call *call)
{
	const struct weft_vector *local = &call->local, *result = &call->result;
	const struct fi_msg msg = {local->pieces, local->descs,	 local->count,
				   call->address, call->context, call->data};
	const struct fi_msg_tagged tagged = {
		local->pieces, local->descs, local->count,  call->address,
		call->tag,     call->ignore, call->context, call->data};
	const struct fi_msg_rma rma = weft_call_rma(call);
	const struct fi_msg_atomic atomic = {
		local->pieces,	     local->descs,
		local->count,	     call->address,
		call->remote.pieces, call->remote.count,
		call->datatype,	     call->op,
		call->context,	     call->data};

	switch (call->type) {
	case FI_OP_RECV:
		return weft_msg_ops.recvmsg(own, &msg, call->flags);
	case FI_OP_SEND:
		return weft_msg_ops.sendmsg(own, &msg, call->flags);
	case FI_OP_TRECV:
		return weft_tagged_ops.recvmsg(own, &tagged, call->flags);
	case FI_OP_TSEND:
		return weft_tagged_ops.sendmsg(own, &tagged, call->flags);
	case FI_OP_READ:
		return weft_rma_ops.readmsg(own, &rma, call->flags);
	case FI_OP_WRITE:
		return weft_rma_ops.writemsg(own, &rma, call->flags);
	case FI_OP_ATOMIC:
		return weft_atomic_ops.writemsg(own, &atomic, call->flags);
	case FI_OP_FETCH_ATOMIC:
		return weft_atomic_ops.readwritemsg(
			own, &atomic, (struct fi_ioc *)result->pieces,
			result->descs, result->count, call->flags);
	default:
		return weft_atomic_ops.compwritemsg(
			own, &atomic, call->compare.pieces, call->compare.descs,
			call->compare.count, (struct fi_ioc *)result->pieces,
			result->descs, result->count, call->flags);
	}
}

static WEFT_NOINLINE ssize_t take_detour(struct weft_ep *ep,
					 const struct weft_call *call)
{
	enum weft_direction direction = weft_call_direction(call);
	bool silent =
		(call->flags & (FI_INJECT | FI_COMPLETION)) == FI_INJECT &&
		direction == WEFT_TX;

	if (ep->enabled && !silent && !weft_ep_can_report(ep, direction)) {
		weft_warn("the endpoint has no completion queue or counter for "
			  "%s",
			  direction == WEFT_TX ? "FI_TRANSMIT" : "FI_RECV");
		return -FI_ENOCQ;
	}
	return call->flags & FI_TRIGGER ? weft_trigger_call(ep, call)
					: post(&ep->handle.fid, call);
}

WEFT_INLINE ssize_t submit(struct fid_ep *fid, struct weft_call call)
{
	call.address = SLOT(fid, call.address);
	if (unlikely(call.flags & FI_TRIGGER) ||
	    detours(fid, weft_call_direction(&call))) {
		/* A copy, so that the usual case's need not be in memory. */
		struct weft_call copy = call;

		return take_detour(weft_handle_of(fid)->ep, &copy);
	}
	return post(OWN(fid), &call);
}

/* A call without flags.  `flags` are those that its name implies. */
static WEFT_NOINLINE ssize_t submit_plain(struct fid_ep *fid,
					  struct weft_call call)
{
	call.flags |= flags_of(fid, weft_call_direction(&call));
	return submit(fid, call);
}

/* fi_msg(3) and fi_tagged(3). */

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t from,
			 void *context)
{
	return submit_plain(fid,
			    (struct weft_call){FI_OP_RECV, from, 0, context,
					       .local = {iov, desc, count}});
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t from,
			    uint64_t tag, uint64_t ignore, void *context)
{
	return submit_plain(fid, (struct weft_call){FI_OP_TRECV,
						    from,
						    0,
						    context,
						    {iov, desc, count},
						    .tag = tag,
						    .ignore = ignore});
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t to, void *context)
{
	return submit_plain(fid,
			    (struct weft_call){FI_OP_SEND, to, 0, context,
					       .local = {iov, desc, count}});
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t to,
			    uint64_t tag, void *context)
{
	return submit_plain(fid, (struct weft_call){FI_OP_TSEND,
						    to,
						    0,
						    context,
						    {iov, desc, count},
						    .tag = tag});
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *msg,
			   uint64_t flags)
{
	return submit(fid, weft_call_of_msg(FI_OP_RECV, msg, flags));
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg,
			   uint64_t flags)
{
	return submit(fid, weft_call_of_msg(FI_OP_SEND, msg, flags));
}

static ssize_t tagged_recvmsg(struct fid_ep *fid,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return submit(fid, weft_call_of_tagged(FI_OP_TRECV, msg, flags));
}

static ssize_t tagged_sendmsg(struct fid_ep *fid,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return submit(fid, weft_call_of_tagged(FI_OP_TSEND, msg, flags));
}

/* The detour of a message in one piece.  It is apart so that the calls below
 * keep nothing on the stack. */
static WEFT_NOINLINE ssize_t one_message(struct fid_ep *fid, const void *bytes,
					 size_t length, void *desc,
					 fi_addr_t address, uint64_t tag,
					 uint64_t word, void *context,
					 enum fi_op_type type, uint64_t flags)
{
	return submit_plain(fid,
			    (struct weft_call){type,
					       address,
					       flags,
					       context,
					       {IOV(bytes, length), &desc, 1},
					       .tag = tag,
					       .ignore = word,
					       .data = word});
}

static ssize_t msg_recv(struct fid_ep *fid, void *bytes, size_t length,
			void *desc, fi_addr_t from, void *context)
{
	if (detours(fid, WEFT_RX))
		return one_message(fid, bytes, length, desc, from, 0, 0,
				   context, FI_OP_RECV, 0);
	return weft_own_msg_recv(OWN(fid), bytes, length, desc,
				 SOURCE(fid, from), context);
}

static ssize_t tagged_recv(struct fid_ep *fid, void *bytes, size_t length,
			   void *desc, fi_addr_t from, uint64_t tag,
			   uint64_t ignore, void *context)
{
	if (detours(fid, WEFT_RX))
		return one_message(fid, bytes, length, desc, from, tag, ignore,
				   context, FI_OP_TRECV, 0);
	return weft_own_tagged_recv(OWN(fid), bytes, length, desc,
				    SOURCE(fid, from), tag, ignore, context);
}

static ssize_t msg_send(struct fid_ep *fid, const void *bytes, size_t length,
			void *desc, fi_addr_t to, void *context)
{
	if (detours(fid, WEFT_TX))
		return one_message(fid, bytes, length, desc, to, 0, 0, context,
				   FI_OP_SEND, 0);
	return weft_own_msg_send(OWN(fid), bytes, length, desc, SLOT(fid, to),
				 context);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *bytes, size_t length,
			   void *desc, fi_addr_t to, uint64_t tag,
			   void *context)
{
	if (detours(fid, WEFT_TX))
		return one_message(fid, bytes, length, desc, to, tag, 0,
				   context, FI_OP_TSEND, 0);
	return weft_own_tagged_send(OWN(fid), bytes, length, desc,
				    SLOT(fid, to), tag, context);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *bytes,
			    size_t length, void *desc, uint64_t data,
			    fi_addr_t to, void *context)
{
	if (detours(fid, WEFT_TX))
		return one_message(fid, bytes, length, desc, to, 0, data,
				   context, FI_OP_SEND, FI_REMOTE_CQ_DATA);
	return weft_own_msg_senddata(OWN(fid), bytes, length, desc, data,
				     SLOT(fid, to), context);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *bytes,
			       size_t length, void *desc, uint64_t data,
			       fi_addr_t to, uint64_t tag, void *context)
{
	if (detours(fid, WEFT_TX))
		return one_message(fid, bytes, length, desc, to, tag, data,
				   context, FI_OP_TSEND, FI_REMOTE_CQ_DATA);
	return weft_own_tagged_senddata(OWN(fid), bytes, length, desc, data,
					SLOT(fid, to), tag, context);
}

/* An inject has no flags and no completion, and so no detour. */
static ssize_t msg_inject(struct fid_ep *fid, const void *bytes, size_t length,
			  fi_addr_t to)
{
	return weft_own_msg_inject(OWN(fid), bytes, length, SLOT(fid, to));
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *bytes,
			     size_t length, fi_addr_t to, uint64_t tag)
{
	return weft_own_tagged_inject(OWN(fid), bytes, length, SLOT(fid, to),
				      tag);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *bytes,
			      size_t length, uint64_t data, fi_addr_t to)
{
	return weft_own_msg_injectdata(OWN(fid), bytes, length, data,
				       SLOT(fid, to));
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *bytes,
				 size_t length, uint64_t data, fi_addr_t to,
				 uint64_t tag)
{
	return weft_own_tagged_injectdata(OWN(fid), bytes, length, data,
					  SLOT(fid, to), tag);
}

/* A connected endpoint's own handle has nothing to look up.  That takes 3% off
 * its latency on shm. */
static ssize_t connected_msg_inject(struct fid_ep *fid, const void *bytes,
				    size_t length, fi_addr_t to)
{
	return weft_own_msg_inject(fid, bytes, length, 0);
}

static ssize_t connected_tagged_inject(struct fid_ep *fid, const void *bytes,
				       size_t length, fi_addr_t to,
				       uint64_t tag)
{
	return weft_own_tagged_inject(fid, bytes, length, 0, tag);
}

#define MESSAGE_OPS(kind, own_inject)                                          \
	{                                                                      \
		.size = sizeof(struct fi_ops_##kind), .recv = kind##_recv,     \
		.recvv = kind##_recvv, .recvmsg = kind##_recvmsg,              \
		.send = kind##_send, .sendv = kind##_sendv,                    \
		.sendmsg = kind##_sendmsg, .inject = (own_inject),             \
		.senddata = kind##_senddata, .injectdata = kind##_injectdata   \
	}

static struct fi_ops_msg msg_ops[] = {MESSAGE_OPS(msg, msg_inject),
				      MESSAGE_OPS(msg, connected_msg_inject)};
static struct fi_ops_tagged tagged_ops[] = {
	MESSAGE_OPS(tagged, tagged_inject),
	MESSAGE_OPS(tagged, connected_tagged_inject)};

/* fi_rma(3). */

/* The call with vectors and one target, from its arguments. */
#define ONE_TARGET(type, flags, iov, descs, count)                             \
	type, to, flags, context, {iov, descs, count},                         \
		.remote = {&(struct fi_rma_iov){address, SIZE_MAX, key}, NULL, \
			   1}

static WEFT_NOINLINE ssize_t rma_readv(struct fid_ep *fid,
				       const struct iovec *iov, void **desc,
				       size_t count, fi_addr_t to,
				       uint64_t address, uint64_t key,
				       void *context)
{
	return submit_plain(fid, (struct weft_call){ONE_TARGET(
					 FI_OP_READ, 0, iov, desc, count)});
}

static WEFT_NOINLINE ssize_t rma_writev(struct fid_ep *fid,
					const struct iovec *iov, void **desc,
					size_t count, fi_addr_t to,
					uint64_t address, uint64_t key,
					void *context)
{
	return submit_plain(fid, (struct weft_call){ONE_TARGET(
					 FI_OP_WRITE, 0, iov, desc, count)});
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg,
			   uint64_t flags)
{
	return submit(fid, weft_call_of_rma(FI_OP_READ, msg, flags));
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg,
			    uint64_t flags)
{
	return submit(fid, weft_call_of_rma(FI_OP_WRITE, msg, flags));
}

static ssize_t rma_read(struct fid_ep *fid, void *bytes, size_t length,
			void *desc, fi_addr_t to, uint64_t address,
			uint64_t key, void *context)
{
	if (detours(fid, WEFT_TX))
		return rma_readv(fid, IOV(bytes, length), &(void *){desc}, 1,
				 to, address, key, context);
	return weft_own_rma_read(OWN(fid), bytes, length, desc, SLOT(fid, to),
				 address, key, context);
}

static ssize_t rma_write(struct fid_ep *fid, const void *bytes, size_t length,
			 void *desc, fi_addr_t to, uint64_t address,
			 uint64_t key, void *context)
{
	if (detours(fid, WEFT_TX))
		return rma_writev(fid, IOV(bytes, length), &(void *){desc}, 1,
				  to, address, key, context);
	return weft_own_rma_write(OWN(fid), bytes, length, desc, SLOT(fid, to),
				  address, key, context);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *bytes,
			     size_t length, void *desc, uint64_t data,
			     fi_addr_t to, uint64_t address, uint64_t key,
			     void *context)
{
	if (detours(fid, WEFT_TX))
		return submit_plain(
			fid, (struct weft_call){ONE_TARGET(FI_OP_WRITE,
							   FI_REMOTE_CQ_DATA,
							   IOV(bytes, length),
							   &(void *){desc}, 1),
						.data = data});
	return weft_rma_ops.writedata(OWN(fid), bytes, length, desc, data,
				      SLOT(fid, to), address, key, context);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *bytes, size_t length,
			  fi_addr_t to, uint64_t address, uint64_t key)
{
	return weft_own_rma_inject(OWN(fid), bytes, length, SLOT(fid, to),
				   address, key);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *bytes,
			      size_t length, uint64_t data, fi_addr_t to,
			      uint64_t address, uint64_t key)
{
	return weft_rma_ops.injectdata(OWN(fid), bytes, length, data,
				       SLOT(fid, to), address, key);
}

static struct fi_ops_rma rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};

/* fi_atomic(3). */

static WEFT_NOINLINE ssize_t base_vector(struct fid_ep *fid,
					 const struct fi_ioc *iov, void **desc,
					 size_t count, fi_addr_t to,
					 uint64_t address, uint64_t key,
					 enum fi_datatype datatype,
					 enum fi_op op, void *context)
{
	return submit_plain(fid,
			    (struct weft_call){ONE_TARGET(FI_OP_ATOMIC, 0, iov,
							  desc, count),
					       .datatype = datatype, .op = op});
}

static WEFT_NOINLINE ssize_t
fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
	     size_t count, struct fi_ioc *results, void **result_desc,
	     size_t result_count, fi_addr_t to, uint64_t address, uint64_t key,
	     enum fi_datatype datatype, enum fi_op op, void *context)
{
	return submit_plain(
		fid,
		(struct weft_call){
			ONE_TARGET(FI_OP_FETCH_ATOMIC, 0, iov, desc, count),
			.result = {results, result_desc, result_count},
			.datatype = datatype, .op = op});
}

static WEFT_NOINLINE ssize_t compare_vector(
	struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
	const struct fi_ioc *compares, void **compare_desc,
	size_t compare_count, struct fi_ioc *results, void **result_desc,
	size_t result_count, fi_addr_t to, uint64_t address, uint64_t key,
	enum fi_datatype datatype, enum fi_op op, void *context)
{
	return submit_plain(
		fid,
		(struct weft_call){
			ONE_TARGET(FI_OP_COMPARE_ATOMIC, 0, iov, desc, count),
			.compare = {compares, compare_desc, compare_count},
			.result = {results, result_desc, result_count},
			.datatype = datatype, .op = op});
}

static ssize_t base_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			uint64_t flags)
{
	return submit(fid, weft_call_of_atomic(FI_OP_ATOMIC, msg,
					       (struct weft_vector){0},
					       (struct weft_vector){0}, flags));
}

static ssize_t fetch_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			 struct fi_ioc *results, void **result_desc,
			 size_t result_count, uint64_t flags)
{
	return submit(fid,
		      weft_call_of_atomic(
			      FI_OP_FETCH_ATOMIC, msg, (struct weft_vector){0},
			      (struct weft_vector){results, result_desc,
						   result_count},
			      flags));
}

static ssize_t compare_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			   const struct fi_ioc *compares, void **compare_desc,
			   size_t compare_count, struct fi_ioc *results,
			   void **result_desc, size_t result_count,
			   uint64_t flags)
{
	return submit(fid, weft_call_of_atomic(
				   FI_OP_COMPARE_ATOMIC, msg,
				   (struct weft_vector){compares, compare_desc,
							compare_count},
				   (struct weft_vector){results, result_desc,
							result_count},
				   flags));
}

static ssize_t base_one(struct fid_ep *fid, const void *operand, size_t count,
			void *desc, fi_addr_t to, uint64_t address,
			uint64_t key, enum fi_datatype datatype, enum fi_op op,
			void *context)
{
	if (detours(fid, WEFT_TX))
		return base_vector(fid, IOC(operand, count), &(void *){desc}, 1,
				   to, address, key, datatype, op, context);
	return weft_atomic_ops.write(OWN(fid), operand, count, desc,
				     SLOT(fid, to), address, key, datatype, op,
				     context);
}

static ssize_t fetch_one(struct fid_ep *fid, const void *operand, size_t count,
			 void *desc, void *result, void *result_desc,
			 fi_addr_t to, uint64_t address, uint64_t key,
			 enum fi_datatype datatype, enum fi_op op,
			 void *context)
{
	if (detours(fid, WEFT_TX))
		return fetch_vector(fid, IOC(operand, count), &(void *){desc},
				    1, IOC(result, count),
				    &(void *){result_desc}, 1, to, address, key,
				    datatype, op, context);
	return weft_atomic_ops.readwrite(OWN(fid), operand, count, desc, result,
					 result_desc, SLOT(fid, to), address,
					 key, datatype, op, context);
}

static ssize_t compare_one(struct fid_ep *fid, const void *operand,
			   size_t count, void *desc, const void *compare,
			   void *compare_desc, void *result, void *result_desc,
			   fi_addr_t to, uint64_t address, uint64_t key,
			   enum fi_datatype datatype, enum fi_op op,
			   void *context)
{
	if (detours(fid, WEFT_TX))
		return compare_vector(
			fid, IOC(operand, count), &(void *){desc}, 1,
			IOC(compare, count), &(void *){compare_desc}, 1,
			IOC(result, count), &(void *){result_desc}, 1, to,
			address, key, datatype, op, context);
	return weft_atomic_ops.compwrite(OWN(fid), operand, count, desc,
					 compare, compare_desc, result,
					 result_desc, SLOT(fid, to), address,
					 key, datatype, op, context);
}

static ssize_t base_inject(struct fid_ep *fid, const void *operand,
			   size_t count, fi_addr_t to, uint64_t address,
			   uint64_t key, enum fi_datatype datatype,
			   enum fi_op op)
{
	return weft_atomic_ops.inject(OWN(fid), operand, count, SLOT(fid, to),
				      address, key, datatype, op);
}

static struct fi_ops_atomic atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = base_one,
	.writev = base_vector,
	.writemsg = base_msg,
	.inject = base_inject,
	.readwrite = fetch_one,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_msg,
	.compwrite = compare_one,
	.compwritev = compare_vector,
	.compwritemsg = compare_msg,
	.writevalid = weft_base_valid,
	.readwritevalid = weft_fetch_valid,
	.compwritevalid = weft_compare_valid,
};

void weft_handle_forward(struct weft_handle *handle)
{
	bool connected = handle->ep->connected && handle == &handle->ep->handle;

	handle->fid.msg = &msg_ops[connected];
	handle->fid.tagged = &tagged_ops[connected];
	handle->fid.rma = &rma_ops;
	handle->fid.atomic = &atomic_ops;
}
