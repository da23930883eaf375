/* fi_atomic(3). */
#include "fabric/atomic.h"

#include "base/log.h"
#include "fabric/call.h"
#include "fabric/data.h"
#include "rma/fast.h"

/* An atomic on contiguous elements. */
struct call {
	fi_addr_t to;
	uint64_t flags;
	void *context;
	struct fi_rma_iov target; /* its length in elements */
	enum fi_datatype type;
	enum fi_op op;
	const void *operand, *compare;
	void *result;
	bool on_device; /* a descriptor says so of one of those */
};

/* One test for a call's three descriptors. */
WEFT_INLINE bool any_device(void *operand, void *compare, void *result)
{
	return weft_desc_is_device((void *)((uintptr_t)operand |
					    (uintptr_t)compare |
					    (uintptr_t)result));
}

static int begin(struct weft_rma_request *request, enum family family,
		 enum fi_datatype type, enum fi_op op)
{
	request->size = size_in(family, type, op);
	request->datatype = (uint8_t)type;
	request->operation = (uint8_t)op;
	request->flags |= FI_ATOMIC | (family == BASE ? FI_WRITE : FI_READ);
	if (likely(request->size))
		return 0;
	weft_warn("this atomic call does not take operation %d on datatype %d",
		  op, type);
	return -FI_EOPNOTSUPP;
}

static int refuse_count(void)
{
	weft_warn("an atomic covers up to %d bytes", WEFT_ATOMIC_MAX);
	return -FI_EMSGSIZE;
}

static WEFT_NOINLINE ssize_t post_locked(struct weft_ep *ep, enum family family,
					 const struct call *call)
{
	struct weft_buffer operand, compare, result;
	struct fi_rma_iov piece = call->target;
	struct weft_rma_request request = {
		.to = call->to,
		.flags = call->flags,
		.context = call->context,
		.pieces = &piece,
		.piece_count = 1,
		.operand = call->op == FI_ATOMIC_READ ? NULL : &operand,
		.compare = family == COMPARE ? &compare : NULL};
	int ret = begin(&request, family, call->type, call->op);

	if (!ret && (piece.len > WEFT_ATOMIC_MAX ||
		     piece.len * request.size > WEFT_ATOMIC_MAX))
		ret = refuse_count();
	if (unlikely(ret)) {
		weft_lock_leave(&ep->lock);
		return ret;
	}
	request.length = piece.len *= request.size;
	weft_buffer_set(&operand, call->operand, piece.len);
	weft_buffer_set(&compare, call->compare, piece.len);
	weft_buffer_set(&result, call->result, family == BASE ? 0 : piece.len);
	if (call->on_device)
		operand.desc = compare.desc = result.desc = WEFT_DESC_UNKNOWN;
	return weft_ep_rma_slow_locked(ep, &request, &result);
}

/* The fast paths take one 64-bit integer in host memory. */
WEFT_INLINE bool is_word(enum family family, const struct call *call)
{
	uintptr_t pointers = (uintptr_t)call->operand |
			     (uintptr_t)call->compare | (uintptr_t)call->result;

	return call->target.len == 1 && !call->on_device &&
	       (call->type == FI_UINT64 || call->type == FI_INT64) &&
	       (family == COMPARE) == (call->op == FI_CSWAP) &&
	       (family != BASE || call->op != FI_ATOMIC_READ) &&
	       !weft_pointer_is_foreign((void *)pointers);
}

WEFT_INLINE struct weft_rma_call word_of(enum family family,
					 const struct call *call)
{
	return (struct weft_rma_call){
		.kind = FI_ATOMIC | (family == BASE ? FI_WRITE : FI_READ),
		.flags = call->flags,
		.context = call->context,
		.key = call->target.key,
		.address = call->target.addr,
		.length = sizeof(uint64_t),
		.source = call->operand,
		.result = call->result,
		.datatype = call->type,
		.op = call->op,
		.compare = call->compare};
}

WEFT_INLINE ssize_t run_locked(struct weft_ep *ep, enum family family,
			       struct call call)
{
	const struct weft_rma_call word = word_of(family, &call);

	if (likely(is_word(family, &call) &&
		   !weft_rma_fast(ep, call.to, &word))) {
		weft_lock_leave(&ep->lock);
		return 0;
	}
	/* A copy, so that the fast path's need not be in memory. */
	struct call slow = call;

	return post_locked(ep, family, &slow);
}

WEFT_INLINE ssize_t run(struct weft_ep *ep, enum family family,
			struct call call)
{
	weft_lock_enter(&ep->lock);
	return run_locked(ep, family, call);
}

static int gather(struct weft_buffer *buffer, struct weft_vector vector,
		  size_t size)
{
	const struct fi_ioc *pieces = vector.pieces;
	struct iovec iov[WEFT_IOV_LIMIT];
	int ret;

	if (vector.count > WEFT_IOV_LIMIT || (vector.count && !vector.pieces))
		return -FI_EINVAL;
	for (size_t i = 0; i < vector.count; i++) {
		if (pieces[i].count > WEFT_ATOMIC_MAX)
			return refuse_count();
		iov[i] = (struct iovec){pieces[i].addr, pieces[i].count * size};
	}
	ret = weft_buffer_set_iov(buffer, iov, vector.count);
	weft_buffer_describe(buffer, vector.descs, vector.count);
	return ret;
}

/* The buffers of an atomic in pieces. */
struct buffers {
	struct weft_buffer operand, compare, result;
};

/* Sets request->length, and cuts the result down to it. */
static int gather_all(struct weft_rma_request *request, enum family family,
		      const struct weft_vector *vectors,
		      struct buffers *buffers)
{
	bool reads = request->operation == FI_ATOMIC_READ;
	struct weft_buffer result;
	int ret = gather(&result, vectors[2], request->size);

	if (!ret && !reads)
		ret = gather(&buffers->operand, vectors[0], request->size);
	if (!ret)
		ret = gather(&buffers->compare, vectors[1], request->size);
	if (ret)
		return ret;
	request->length = reads ? result.length : buffers->operand.length;
	request->operand = reads ? NULL : &buffers->operand;
	request->compare = family == COMPARE ? &buffers->compare : NULL;
	if (request->length > WEFT_ATOMIC_MAX)
		return refuse_count();
	if ((family != BASE && result.length < request->length) ||
	    (family == COMPARE && buffers->compare.length < request->length)) {
		weft_warn("an atomic has fewer results or comparands than "
			  "operands");
		return -FI_EINVAL;
	}
	weft_buffer_slice(&result, 0, family == BASE ? 0 : request->length,
			  &buffers->result);
	return 0;
}

ssize_t weft_ep_atomic_call(struct weft_ep *ep, const struct weft_call *call)
{
	enum family family = call->type - FI_OP_ATOMIC;
	struct weft_vector vectors[] = {call->local, call->compare,
					call->result};
	struct weft_rma_request request = {.to = call->address,
					   .flags = call->flags,
					   .context = call->context,
					   .data = call->data};
	struct fi_rma_iov given[WEFT_IOV_LIMIT], pieces[WEFT_IOV_LIMIT];
	const struct fi_rma_ioc *targets = call->remote.pieces;
	struct buffers buffers;
	int ret;

	/* An atomic's buffers are copied, so only their kind matters. */
	for (size_t i = 0; !ep->domain->described && i < weft_count(vectors);
	     i++)
		vectors[i].descs = NULL;
	for (size_t i = 0;
	     targets && i < weft_min(call->remote.count, WEFT_IOV_LIMIT); i++)
		given[i] = (struct fi_rma_iov){
			targets[i].addr, targets[i].count, targets[i].key};
	ret = begin(&request, family, call->datatype, call->op);
	if (!ret)
		ret = gather_all(&request, family, vectors, &buffers);
	if (!ret)
		ret = weft_rma_request_set_pieces(
			&request, targets ? given : NULL, call->remote.count,
			request.size, pieces);
	return ret ? ret : weft_ep_rma_buffer(ep, &request, &buffers.result);
}

/* Whether the message is one element at one place, with nothing to hold it back
 * or add to it.  */
WEFT_INLINE bool is_single(const struct weft_ep *ep, enum family family,
			   const struct weft_call *call)
{
	const struct weft_vector *vectors[] = {
		&call->local, family == COMPARE ? &call->compare : NULL,
		family == BASE ? NULL : &call->result};
	const struct fi_rma_ioc *target = call->remote.pieces;

	for (size_t i = 0; i < weft_count(vectors); i++) {
		const struct fi_ioc *piece =
			vectors[i] ? vectors[i]->pieces : NULL;

		if (vectors[i] &&
		    (vectors[i]->count != 1 || !piece || piece->count != 1))
			return false;
	}
	return call->remote.count == 1 && target && target->count == 1 &&
	       !ep->domain->described &&
	       !(call->flags & (FI_FENCE | FI_REMOTE_CQ_DATA));
}

WEFT_INLINE void *first_of(struct weft_vector vector)
{
	return ((const struct fi_ioc *)vector.pieces)->addr;
}

/* A single word on mapped memory takes a fifth of the instructions this way. */
WEFT_INLINE bool run_mapped(struct weft_ep *ep, enum family family,
			    const struct weft_call *msg)
{
	const struct fi_rma_ioc *target = msg->remote.pieces;
	const struct call call = {msg->address,
				  msg->flags,
				  msg->context,
				  {target->addr, 1, target->key},
				  msg->datatype,
				  msg->op,
				  first_of(msg->local),
				  family == COMPARE ? first_of(msg->compare)
						    : NULL,
				  family == BASE ? NULL : first_of(msg->result),
				  false};
	const struct weft_rma_call word = word_of(family, &call);
	struct weft_peer *peer;
	bool done;

	if (!is_word(family, &call))
		return false;
	weft_lock_enter(&ep->lock);
	peer = weft_rma_fast_peer(ep, call.to, word.key);
	done = peer && weft_rma_mapped_fast(ep, peer, &word, false);
	weft_lock_leave(&ep->lock);
	return done;
}

WEFT_INLINE ssize_t run_msg(struct fid_ep *fid, enum fi_op_type type,
			    const struct fi_msg_atomic *msg,
			    struct weft_vector compare,
			    struct weft_vector result, uint64_t flags)
{
	struct weft_call call =
		weft_call_of_atomic(type, msg, compare, result, flags);
	struct weft_ep *ep = weft_ep_of(fid);
	enum family family = type - FI_OP_ATOMIC;
	/* With FI_TAGGED the key would be a tag, which is not offered. */
	int ret = weft_check_flags(flags, ~FI_TAGGED, "an atomic");

	if (!ret)
		ret = weft_ep_flags(ep, WEFT_TX, &call.flags);
	if (ret ||
	    (is_single(ep, family, &call) && run_mapped(ep, family, &call)))
		return ret;
	/* A copy, so that the fast path's need not be in memory. */
	struct weft_call slow = call;

	return weft_ep_atomic_call(ep, &slow);
}

static ssize_t base_one(struct fid_ep *fid, const void *operand, size_t count,
			void *desc, fi_addr_t to, uint64_t address,
			uint64_t key, enum fi_datatype type, enum fi_op op,
			void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return run(ep, BASE,
		   (struct call){to,
				 ep->tx.base.flags,
				 context,
				 {address, count, key},
				 type,
				 op,
				 operand,
				 NULL,
				 NULL,
				 weft_desc_is_device(desc)});
}

static ssize_t base_inject(struct fid_ep *fid, const void *operand,
			   size_t count, fi_addr_t to, uint64_t address,
			   uint64_t key, enum fi_datatype type, enum fi_op op)
{
	return run(weft_ep_of(fid), BASE,
		   (struct call){to,
				 FI_INJECT,
				 NULL,
				 {address, count, key},
				 type,
				 op,
				 operand,
				 NULL,
				 NULL,
				 false});
}

/* With the lock `held` if the caller has entered it. */
static WEFT_NOINLINE ssize_t fetch_rest(struct weft_ep *ep, const void *operand,
					size_t count, bool held, void *result,
					bool on_device, fi_addr_t to,
					uint64_t address, uint64_t key,
					enum fi_datatype type, enum fi_op op,
					void *context)
{
	if (!held)
		weft_lock_enter_slow(&ep->lock);
	return run_locked(ep, FETCH,
			  (struct call){to,
					ep->tx.base.flags,
					context,
					{address, count, key},
					type,
					op,
					operand,
					NULL,
					result,
					on_device});
}

/* The mapped path is compiled once more for a fetch-add. */
static ssize_t fetch_one(struct fid_ep *fid, const void *operand, size_t count,
			 void *desc, void *result, void *result_desc,
			 fi_addr_t to, uint64_t address, uint64_t key,
			 enum fi_datatype type, enum fi_op op, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);
	bool held = weft_lock_enter_fast(&ep->lock);
	const struct call add = {to,	  FI_COMPLETION,
				 context, {address, count, key},
				 type,	  FI_SUM,
				 operand, NULL,
				 result,  any_device(desc, NULL, result_desc)};
	const struct weft_rma_call word = word_of(FETCH, &add);
	struct weft_peer *peer;
	ssize_t ret;

	if (likely(held && op == FI_SUM && is_word(FETCH, &add) &&
		   ep->tx.base.flags & FI_COMPLETION &&
		   (peer = weft_rma_fast_peer(ep, to, key)) &&
		   weft_rma_mapped_fast(ep, peer, &word, true))) {
		weft_lock_leave_fast(&ep->lock);
		return 0;
	}
	ret = fetch_rest(ep, operand, count, held, result, add.on_device, to,
			 address, key, type, op, context);
	/* For a tail call, gcc would hold all the arguments in registers. */
	atomic_signal_fence(memory_order_seq_cst);
	return ret;
}

static ssize_t compare_one(struct fid_ep *fid, const void *operand,
			   size_t count, void *desc, const void *compare,
			   void *compare_desc, void *result, void *result_desc,
			   fi_addr_t to, uint64_t address, uint64_t key,
			   enum fi_datatype type, enum fi_op op, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return run(ep, COMPARE,
		   (struct call){to,
				 ep->tx.base.flags,
				 context,
				 {address, count, key},
				 type,
				 op,
				 operand,
				 compare,
				 result,
				 any_device(desc, compare_desc, result_desc)});
}

static ssize_t base_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			uint64_t flags)
{
	return run_msg(fid, FI_OP_ATOMIC, msg, (struct weft_vector){0},
		       (struct weft_vector){0}, flags);
}

static ssize_t fetch_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			 struct fi_ioc *results, void **result_desc,
			 size_t result_count, uint64_t flags)
{
	return run_msg(fid, FI_OP_FETCH_ATOMIC, msg, (struct weft_vector){0},
		       (struct weft_vector){results, result_desc, result_count},
		       flags);
}

static ssize_t compare_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			   const struct fi_ioc *compares, void **compare_desc,
			   size_t compare_count, struct fi_ioc *results,
			   void **result_desc, size_t result_count,
			   uint64_t flags)
{
	return run_msg(
		fid, FI_OP_COMPARE_ATOMIC, msg,
		(struct weft_vector){compares, compare_desc, compare_count},
		(struct weft_vector){results, result_desc, result_count},
		flags);
}

/* The message of a call with vectors and one target, from its arguments. */
#define VECTOR_MSG                                                             \
	(&(struct fi_msg_atomic){iov, desc, count, to,                         \
				 &(struct fi_rma_ioc){address, SIZE_MAX, key}, \
				 1, type, op, context, 0})

static ssize_t base_vector(struct fid_ep *fid, const struct fi_ioc *iov,
			   void **desc, size_t count, fi_addr_t to,
			   uint64_t address, uint64_t key,
			   enum fi_datatype type, enum fi_op op, void *context)
{
	return base_msg(fid, VECTOR_MSG, weft_ep_of(fid)->tx.base.flags);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov,
			    void **desc, size_t count, struct fi_ioc *results,
			    void **result_desc, size_t result_count,
			    fi_addr_t to, uint64_t address, uint64_t key,
			    enum fi_datatype type, enum fi_op op, void *context)
{
	return fetch_msg(fid, VECTOR_MSG, results, result_desc, result_count,
			 weft_ep_of(fid)->tx.base.flags);
}

static ssize_t
compare_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
	       size_t count, const struct fi_ioc *compares, void **compare_desc,
	       size_t compare_count, struct fi_ioc *results, void **result_desc,
	       size_t result_count, fi_addr_t to, uint64_t address,
	       uint64_t key, enum fi_datatype type, enum fi_op op,
	       void *context)
{
	return compare_msg(fid, VECTOR_MSG, compares, compare_desc,
			   compare_count, results, result_desc, result_count,
			   weft_ep_of(fid)->tx.base.flags);
}

struct fi_ops_atomic weft_atomic_ops = {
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
