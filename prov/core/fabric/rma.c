/* fi_rma(3). */
#include "fabric/call.h"
#include "fabric/data.h"
#include "rma/fast.h"

/* A read or write of one piece.  The call's `source` is its buffer. */
static WEFT_NOINLINE ssize_t post_locked(struct weft_ep *ep, fi_addr_t to,
					 const struct weft_rma_call *call,
					 uint64_t data, void *desc)
{
	struct weft_rma_request request = {
		.to = to,
		.flags = call->kind | call->flags,
		.context = call->context,
		.data = data,
		.pieces = &(struct fi_rma_iov){call->address, call->length,
					       call->key},
		.piece_count = 1,
		.length = call->length};
	struct weft_buffer buffer;

	weft_buffer_set(&buffer, call->source, call->length);
	buffer.desc = desc;
	return weft_ep_rma_slow_locked(ep, &request, &buffer);
}

/* `direction` is FI_READ or FI_WRITE. */
WEFT_INLINE struct weft_rma_call call_of(uint64_t direction, uint64_t flags,
					 const void *bytes,
					 struct fi_rma_iov piece, void *context)
{
	return (struct weft_rma_call){
		.kind = FI_RMA | direction,
		.flags = direction == FI_READ ? flags & ~FI_INJECT : flags,
		.context = context,
		.key = piece.key,
		.address = piece.addr,
		.length = piece.len,
		.source = bytes,
		.result = (void *)bytes};
}

WEFT_INLINE ssize_t move_locked(struct weft_ep *ep, fi_addr_t to,
				struct weft_rma_call call)
{
	int ret = WEFT_WAIT;

	if (likely(!weft_pointer_is_foreign(call.source) &&
		   weft_fits_inject(call.flags, call.length)))
		ret = weft_rma_fast(ep, to, &call);
	if (likely(!ret)) {
		weft_lock_leave(&ep->lock);
		return 0;
	}
	if (ret == WEFT_RETRY && call.flags & FI_INJECT)
		return weft_ep_retry_locked(ep);
	/* A copy, so that the fast path's need not be in memory. */
	struct weft_rma_call slow = call;

	return post_locked(ep, to, &slow, 0, NULL);
}

WEFT_INLINE ssize_t move(struct weft_ep *ep, fi_addr_t to,
			 struct weft_rma_call call, void *desc)
{
	weft_lock_enter(&ep->lock);
	if (weft_desc_matters(ep, desc, call.length)) {
		struct weft_rma_call slow = call;

		return post_locked(ep, to, &slow, 0, desc);
	}
	return move_locked(ep, to, call);
}

static ssize_t write_with_data(struct weft_ep *ep, fi_addr_t to,
			       struct weft_rma_call call, uint64_t data,
			       void *desc)
{
	call.flags |= FI_REMOTE_CQ_DATA;
	weft_lock_enter(&ep->lock);
	return post_locked(ep, to, &call, data, desc);
}

ssize_t weft_ep_rma_msg(struct weft_ep *ep, const struct fi_msg_rma *msg,
			uint64_t flags)
{
	struct weft_rma_request request = {.to = msg->addr,
					   .flags = flags | FI_RMA,
					   .context = msg->context,
					   .data = msg->data};
	struct fi_rma_iov pieces[WEFT_IOV_LIMIT], nowhere = {0};
	struct weft_buffer whole, buffer;
	bool aimless;
	int ret = weft_buffer_set_iov(&whole, msg->msg_iov, msg->iov_count);

	if (ret)
		return ret;
	weft_buffer_describe(
		&whole,
		weft_ep_descs(ep, msg->desc, msg->msg_iov, msg->iov_count),
		msg->iov_count);
	request.length = whole.length;
	/* An access of no bytes may name no target. */
	aimless = !whole.length && !msg->rma_iov_count;
	ret = weft_rma_request_set_pieces(
		&request, aimless ? &nowhere : msg->rma_iov,
		aimless ? 1 : msg->rma_iov_count, 1, pieces);
	if (ret)
		return ret;
	weft_buffer_slice(&whole, 0, request.length, &buffer);
	return weft_ep_rma_buffer(ep, &request, &buffer);
}

WEFT_INLINE ssize_t move_msg(struct weft_ep *ep, uint64_t kind,
			     const struct fi_msg_rma *msg, uint64_t flags)
{
	int ret = weft_ep_flags(ep, WEFT_TX, &flags);

	if (unlikely(ret))
		return ret;
	if (kind == FI_READ)
		flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
	if (msg->iov_count != 1 || msg->rma_iov_count != 1 || !msg->msg_iov ||
	    !msg->rma_iov || msg->msg_iov->iov_len != msg->rma_iov->len ||
	    flags & (FI_FENCE | FI_REMOTE_CQ_DATA))
		return weft_ep_rma_msg(ep, msg, flags | kind);
	return move(ep, msg->addr,
		    call_of(kind, flags, msg->msg_iov->iov_base, *msg->rma_iov,
			    msg->context),
		    weft_ep_descs(ep, msg->desc, msg->msg_iov, msg->iov_count)
			    ? *msg->desc
			    : NULL);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg,
			   uint64_t flags)
{
	return move_msg(weft_ep_of(fid), FI_READ, msg, flags);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg,
			    uint64_t flags)
{
	return move_msg(weft_ep_of(fid), FI_WRITE, msg, flags);
}

ssize_t weft_own_rma_read(struct fid_ep *fid, void *bytes, size_t length,
			  void *desc, fi_addr_t from, uint64_t address,
			  uint64_t key, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return move(ep, from,
		    call_of(FI_READ, ep->tx.base.flags, bytes,
			    (struct fi_rma_iov){address, length, key}, context),
		    desc);
}

ssize_t weft_own_rma_write(struct fid_ep *fid, const void *bytes, size_t length,
			   void *desc, fi_addr_t to, uint64_t address,
			   uint64_t key, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return move(ep, to,
		    call_of(FI_WRITE, ep->tx.base.flags, bytes,
			    (struct fi_rma_iov){address, length, key}, context),
		    desc);
}

static WEFT_NOINLINE ssize_t inject_locked(struct weft_ep *ep,
					   const void *bytes, size_t length,
					   fi_addr_t to, uint64_t address,
					   uint64_t key)
{
	return move_locked(ep, to,
			   call_of(FI_WRITE, FI_INJECT, bytes,
				   (struct fi_rma_iov){address, length, key},
				   NULL));
}

static WEFT_NOINLINE ssize_t inject_with_mutex(struct weft_ep *ep,
					       const void *bytes, size_t length,
					       fi_addr_t to, uint64_t address,
					       uint64_t key)
{
	weft_lock_enter_slow(&ep->lock);
	return inject_locked(ep, bytes, length, to, address, key);
}

/* The lock was entered by weft_lock_enter_fast. */
static WEFT_NOINLINE ssize_t inject_again(struct weft_peer *peer,
					  const void *bytes, size_t length,
					  fi_addr_t to, uint64_t address,
					  uint64_t key)
{
	const struct weft_rma_call call =
		call_of(FI_WRITE, FI_INJECT, bytes,
			(struct fi_rma_iov){address, length, key}, NULL);
	int ret = likely(length <= WEFT_INJECT_SIZE)
			  ? weft_rma_repeat_fast(peer, &call)
			  : WEFT_WAIT;

	if (unlikely(ret == WEFT_WAIT))
		return inject_locked(peer->ep, bytes, length, to, address, key);
	if (unlikely(ret))
		return weft_ep_retry_locked(peer->ep);
	weft_lock_leave_fast(&peer->ep->lock);
	return 0;
}

/* Under a biased lock, the two commonest cases have copies of their fast paths
 * that keep little in registers.  Without those, the rate of 8-byte puts is 13%
 * lower to mapped memory and 18% lower in frames. */
ssize_t weft_own_rma_inject(struct fid_ep *fid, const void *bytes,
			    size_t length, fi_addr_t to, uint64_t address,
			    uint64_t key)
{
	const struct weft_rma_call word = call_of(
		FI_WRITE, FI_INJECT, bytes,
		(struct fi_rma_iov){address, sizeof(uint64_t), key}, NULL);
	struct weft_ep *ep = weft_ep_of(fid);
	struct weft_peer *peer;

	if (unlikely(!weft_lock_enter_fast(&ep->lock)))
		return inject_with_mutex(ep, bytes, length, to, address, key);
	peer = weft_rma_fast_peer(ep, to, key);
	if (unlikely(!peer || weft_pointer_is_foreign(bytes)))
		return inject_locked(ep, bytes, length, to, address, key);
	if (unlikely(length != word.length))
		return inject_again(peer, bytes, length, to, address, key);
	if (unlikely(!weft_rma_mapped_fast(ep, peer, &word, true)))
		return inject_again(peer, bytes, word.length, to, address, key);
	weft_lock_leave_fast(&ep->lock);
	return 0;
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t from,
			 uint64_t address, uint64_t key, void *context)
{
	struct fi_rma_iov piece = {address, SIZE_MAX, key};

	return rma_readmsg(fid,
			   &(struct fi_msg_rma){iov, desc, count, from, &piece,
						1, context, 0},
			   weft_ep_of(fid)->tx.base.flags);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov,
			  void **desc, size_t count, fi_addr_t to,
			  uint64_t address, uint64_t key, void *context)
{
	struct fi_rma_iov piece = {address, SIZE_MAX, key};

	return rma_writemsg(fid,
			    &(struct fi_msg_rma){iov, desc, count, to, &piece,
						 1, context, 0},
			    weft_ep_of(fid)->tx.base.flags);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *bytes,
			     size_t length, void *desc, uint64_t data,
			     fi_addr_t to, uint64_t address, uint64_t key,
			     void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return write_with_data(
		ep, to,
		call_of(FI_WRITE, ep->tx.base.flags, bytes,
			(struct fi_rma_iov){address, length, key}, context),
		data, desc);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *bytes,
			      size_t length, uint64_t data, fi_addr_t to,
			      uint64_t address, uint64_t key)
{
	return write_with_data(
		weft_ep_of(fid), to,
		call_of(FI_WRITE, FI_INJECT, bytes,
			(struct fi_rma_iov){address, length, key}, NULL),
		data, NULL);
}

struct fi_ops_rma weft_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = weft_own_rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = weft_own_rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = weft_own_rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
