#include "fabric/data.h"

#include "base/log.h"
#include "ep/progress.h"

ssize_t weft_ep_retry_locked(struct weft_ep *ep)
{
	weft_progress(ep);
	weft_lock_leave(&ep->lock);
	return -FI_EAGAIN;
}

ssize_t weft_ep_announce_locked(struct weft_peer *peer)
{
	weft_cells_announce(peer);
	weft_lock_leave(&peer->ep->lock);
	return 0;
}

static int refuse_inject(struct weft_buffer *buffer)
{
	weft_warn("an inject holds up to %d bytes, not %zu", WEFT_INJECT_SIZE,
		  buffer->length);
	weft_buffer_finish(buffer);
	return -FI_EMSGSIZE;
}

static int send_buffer_locked(struct weft_ep *ep, const struct weft_send *send,
			      struct weft_buffer *buffer)
{
	int ret = weft_fits_inject(send->flags, buffer->length)
			  ? weft_send_post(ep, send, buffer)
			  : refuse_inject(buffer);

	weft_lock_leave(&ep->lock);
	return ret;
}

int weft_ep_send_buffer(struct weft_ep *ep, const struct weft_send *send,
			struct weft_buffer *buffer)
{
	weft_lock_enter(&ep->lock);
	return send_buffer_locked(ep, send, buffer);
}

int weft_ep_send_slow_locked(struct weft_ep *ep, const struct weft_send *send,
			     const void *bytes, size_t length)
{
	struct weft_buffer buffer;
	int ret = weft_buffer_set_iov(
		&buffer, &(struct iovec){(void *)bytes, length}, 1);

	if (!ret)
		return send_buffer_locked(ep, send, &buffer);
	weft_lock_leave(&ep->lock);
	return ret;
}

int weft_ep_recv_buffer(struct weft_ep *ep, const struct weft_recv *receive,
			struct weft_buffer *buffer)
{
	struct weft_recv aimed = *receive;
	int ret;

	aimed.from |= ep->rx.any_source;
	weft_lock_enter(&ep->lock);
	ret = weft_recv_post(ep, &aimed, buffer);
	weft_lock_leave(&ep->lock);
	return ret;
}

int weft_ep_recv_slow_locked(struct weft_ep *ep,
			     const struct weft_recv *receive, void *bytes,
			     size_t length)
{
	struct weft_buffer buffer;
	int ret =
		weft_buffer_set_iov(&buffer, &(struct iovec){bytes, length}, 1);

	if (!ret)
		ret = weft_recv_post(ep, receive, &buffer);
	weft_lock_leave(&ep->lock);
	return ret;
}

int weft_ep_rma_slow_locked(struct weft_ep *ep,
			    const struct weft_rma_request *request,
			    struct weft_buffer *buffer)
{
	int ret = -FI_EMSGSIZE;

	if (!weft_fits_inject(request->flags, buffer->length))
		refuse_inject(buffer);
	else if (buffer->length <= WEFT_MESSAGE_MAX)
		ret = weft_rma_post(ep, request, buffer);
	weft_lock_leave(&ep->lock);
	return ret;
}

int weft_ep_rma_buffer(struct weft_ep *ep,
		       const struct weft_rma_request *request,
		       struct weft_buffer *buffer)
{
	weft_lock_enter(&ep->lock);
	return weft_ep_rma_slow_locked(ep, request, buffer);
}

int weft_ep_send_iov(struct weft_ep *ep, const struct weft_send *send,
		     const struct iovec *iov, void **descs, size_t count)
{
	struct weft_buffer buffer;
	int ret = weft_buffer_set_iov(&buffer, iov, count);

	if (ret)
		return ret;
	weft_buffer_describe(&buffer, descs, count);
	return weft_ep_send_buffer(ep, send, &buffer);
}

int weft_ep_recv_iov(struct weft_ep *ep, const struct weft_recv *receive,
		     const struct iovec *iov, void **descs, size_t count)
{
	struct weft_buffer buffer;
	int ret = weft_buffer_set_iov(&buffer, iov, count);

	if (ret)
		return ret;
	weft_buffer_describe(&buffer, descs, count);
	return weft_ep_recv_buffer(ep, receive, &buffer);
}

ssize_t weft_ep_sendmsg(struct weft_ep *ep, uint64_t kind,
			struct weft_send *send, const struct iovec *iov,
			void **descs, size_t count)
{
	int ret = weft_ep_flags(ep, WEFT_TX, &send->flags);

	if (unlikely(ret))
		return ret;
	descs = weft_ep_descs(ep, descs, iov, count);
	kind |= send->flags & (FI_REMOTE_CQ_DATA | FI_INJECT);
	if (!(kind & FI_REMOTE_CQ_DATA))
		send->data = 0;
	if (likely(count == 1 && iov &&
		   !(descs && weft_desc_matters(ep, *descs, iov->iov_len))))
		return weft_ep_send(ep, kind, *send, iov->iov_base,
				    iov->iov_len);
	send->flags |= kind;
	return weft_ep_send_iov(ep, send, iov, descs, count);
}

ssize_t weft_ep_recvmsg(struct weft_ep *ep, uint64_t kind,
			struct weft_recv *receive, const struct iovec *iov,
			void **descs, size_t count)
{
	int ret = weft_ep_flags(ep, WEFT_RX, &receive->flags);
	uint64_t probe = receive->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD);

	if (unlikely(ret))
		return ret;
	descs = probe & (FI_PEEK | FI_DISCARD)
			? NULL
			: weft_ep_descs(ep, descs, iov, count);
	if (likely(count == 1 && iov && !probe &&
		   !(descs && weft_desc_matters(ep, *descs, iov->iov_len))))
		return weft_ep_recv(ep, kind, *receive, iov->iov_base,
				    iov->iov_len);
	if (probe == FI_DISCARD) {
		weft_warn("FI_DISCARD goes with FI_PEEK or FI_CLAIM");
		return -FI_EBADFLAGS;
	}
	receive->flags |= kind;
	return weft_ep_recv_iov(ep, receive, iov, descs,
				probe & (FI_PEEK | FI_DISCARD) ? 0 : count);
}

int weft_rma_request_set_pieces(struct weft_rma_request *request,
				const struct fi_rma_iov *given, size_t count,
				size_t size, struct fi_rma_iov *pieces)
{
	size_t left = request->length;

	if (!given || !count || count > WEFT_IOV_LIMIT) {
		weft_warn("rma_iov_count must be 1 to %d, not %zu",
			  WEFT_IOV_LIMIT, count);
		return -FI_EINVAL;
	}
	for (size_t i = 0; i < count; i++) {
		pieces[i] = given[i];
		pieces[i].len = weft_min(given[i].len, left / size) * size;
		left -= pieces[i].len;
	}
	request->pieces = pieces;
	request->piece_count = count;
	request->length -= left;
	if (!left || (request->flags & FI_RMA && request->flags & FI_READ))
		return 0;
	weft_warn("rma_iov is %zu bytes shorter than the data", left);
	return -FI_EINVAL;
}
