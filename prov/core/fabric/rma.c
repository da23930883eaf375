/* fi_rma(3). */
#include "fabric/transfer.h"
#include "fabric/word.h"
#include "protocol/progress.h"

/* A read or write of one piece.  `flags` has FI_READ or FI_WRITE. */
static WEFT_NOINLINE ssize_t post(struct weft_ep *ep,
				  const struct weft_send *call,
				  const struct fi_rma_iov *piece,
				  const void *bytes)
{
	struct weft_request request = {.to = call->to,
				       .flags = call->flags | FI_RMA,
				       .context = call->context,
				       .data = call->data,
				       .pieces = piece,
				       .piece_count = 1,
				       .length = piece->len};
	struct weft_buffer buffer;

	if (piece->len > WEFT_MESSAGE_MAX)
		return -FI_EMSGSIZE;
	weft_buffer_set(&buffer, bytes, piece->len);
	return weft_ep_rma_buffer(ep, &request, &buffer);
}

/* Memory that we have mapped is a copy away, and a short request one frame.
 * WEFT_DONE, WEFT_RETRY, or WEFT_WAIT if it is neither. */
WEFT_INLINE int move_quickly(struct weft_engine *engine, bool write,
			     const struct weft_send *call,
			     struct fi_rma_iov piece, void *bytes)
{
	struct weft_channel *channel = weft_engine_slot(engine, call->to);
	enum weft_tallied tallied = write ? WEFT_TALLY_WRITE : WEFT_TALLY_READ;
	char *place = weft_rma_enter(channel, piece.key, piece.addr, piece.len,
				     write ? FI_REMOTE_WRITE : FI_REMOTE_READ);

	if (place) {
		weft_copy(write ? place : bytes, write ? bytes : place,
			  piece.len);
		weft_rma_leave(channel, tallied, piece.len);
		weft_complete_tx(engine, FI_RMA | (write ? FI_WRITE : FI_READ),
				 call->flags & FI_COMPLETION, call->context);
		return WEFT_DONE;
	}
	if (!weft_rma_may_send(channel, piece.key, piece.len))
		return WEFT_WAIT;
	if (!weft_rma_send(
		    channel,
		    weft_frame(write ? WEFT_FRAME_WRITE : WEFT_FRAME_READ, 0,
			       write ? 0 : (uint32_t)piece.len, piece.key,
			       piece.addr),
		    bytes, write ? piece.len : 0,
		    (struct weft_light){call->flags | FI_RMA, call->context,
					bytes, write ? 0 : piece.len, piece.key,
					piece.addr}))
		return WEFT_RETRY;
	weft_tally(&channel->tally.emulated[tallied], piece.len);
	return WEFT_DONE;
}

WEFT_INLINE ssize_t move(struct weft_ep *ep, uint64_t kind,
			 struct weft_send call, struct fi_rma_iov piece,
			 const void *bytes)
{
	int ret = WEFT_WAIT;

	call.flags = (call.flags | kind) &
		     (kind & FI_WRITE ? UINT64_MAX : ~FI_INJECT);
	if (likely(!weft_pointer_is_foreign(bytes) &&
		   (piece.len <= WEFT_INJECT_SIZE ||
		    !(call.flags & FI_INJECT)))) {
		weft_lock_enter(&ep->engine.lock);
		ret = move_quickly(&ep->engine, kind & FI_WRITE, &call, piece,
				   (void *)bytes);
		if (unlikely(ret == WEFT_RETRY))
			weft_progress(&ep->engine);
		weft_lock_leave(&ep->engine.lock);
	}
	/* Queueing an inject would cost more than its caller's next try. */
	if (likely(!ret) || (ret == WEFT_RETRY && kind & FI_INJECT))
		return ret;
	return post(ep,
		    &(struct weft_send){.to = call.to,
					.flags = call.flags,
					.context = call.context},
		    &(struct fi_rma_iov){piece.addr, piece.len, piece.key},
		    bytes);
}

static ssize_t post_msg(struct weft_ep *ep, const struct fi_msg_rma *msg,
			uint64_t flags)
{
	struct weft_request request = {.to = msg->addr,
				       .flags = flags | FI_RMA,
				       .context = msg->context,
				       .data = msg->data};
	struct fi_rma_iov pieces[WEFT_IOV_LIMIT];
	struct weft_buffer whole, buffer;
	int ret = weft_buffer_set_iov(&whole, msg->msg_iov, msg->iov_count);

	if (ret)
		return ret;
	request.length = whole.length;
	ret = weft_request_set_pieces(&request, msg->rma_iov,
				      msg->rma_iov_count, 1, pieces);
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
		return post_msg(ep, msg, flags | kind);
	return move(ep, kind | (flags & FI_INJECT),
		    (struct weft_send){.to = msg->addr,
				       .flags = flags,
				       .context = msg->context},
		    *msg->rma_iov, msg->msg_iov->iov_base);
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

static ssize_t rma_read(struct fid_ep *fid, void *bytes, size_t length,
			void *desc, fi_addr_t from, uint64_t address,
			uint64_t key, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return move(ep, FI_READ,
		    (struct weft_send){from, ep->flags[WEFT_TX], 0, 0, context},
		    (struct fi_rma_iov){address, length, key}, bytes);
}

static ssize_t rma_write(struct fid_ep *fid, const void *bytes, size_t length,
			 void *desc, fi_addr_t to, uint64_t address,
			 uint64_t key, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return move(ep, FI_WRITE,
		    (struct weft_send){to, ep->flags[WEFT_TX], 0, 0, context},
		    (struct fi_rma_iov){address, length, key}, bytes);
}

ssize_t weft_rma_inject(struct fid_ep *fid, const void *bytes, size_t length,
			fi_addr_t to, uint64_t address, uint64_t key)
{
	return move(weft_ep_of(fid), FI_WRITE | FI_INJECT,
		    (struct weft_send){.to = to},
		    (struct fi_rma_iov){address, length, key}, bytes);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t from,
			 uint64_t address, uint64_t key, void *context)
{
	struct fi_rma_iov piece = {address, SIZE_MAX, key};

	return rma_readmsg(fid,
			   &(struct fi_msg_rma){iov, desc, count, from, &piece,
						1, context, 0},
			   weft_ep_of(fid)->flags[WEFT_TX]);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov,
			  void **desc, size_t count, fi_addr_t to,
			  uint64_t address, uint64_t key, void *context)
{
	struct fi_rma_iov piece = {address, SIZE_MAX, key};

	return rma_writemsg(fid,
			    &(struct fi_msg_rma){iov, desc, count, to, &piece,
						 1, context, 0},
			    weft_ep_of(fid)->flags[WEFT_TX]);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *bytes,
			     size_t length, void *desc, uint64_t data,
			     fi_addr_t to, uint64_t address, uint64_t key,
			     void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);
	uint64_t flags = ep->flags[WEFT_TX] | FI_WRITE | FI_REMOTE_CQ_DATA;

	return post(ep, &(struct weft_send){to, flags, 0, data, context},
		    &(struct fi_rma_iov){address, length, key}, bytes);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *bytes,
			      size_t length, uint64_t data, fi_addr_t to,
			      uint64_t address, uint64_t key)
{
	uint64_t flags = FI_WRITE | FI_INJECT | FI_REMOTE_CQ_DATA;

	return post(weft_ep_of(fid),
		    &(struct weft_send){to, flags, 0, data, NULL},
		    &(struct fi_rma_iov){address, length, key}, bytes);
}

struct fi_ops_rma weft_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = weft_word_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
