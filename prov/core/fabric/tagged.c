/* fi_tagged(3). */
#include "fabric/inject.h"

/* With the lock `held` if the caller has entered it. */
static WEFT_NOINLINE ssize_t recv_rest(struct fid_ep *fid, void *bytes,
				       size_t length, bool held, fi_addr_t from,
				       uint64_t tag, uint64_t ignore,
				       void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	if (!held)
		weft_lock_enter_slow(&ep->lock);
	return weft_ep_recv_locked(ep, FI_TAGGED,
				   (struct weft_recv){from, ep->rx.base.flags,
						      tag, ignore, context},
				   bytes, length);
}

static WEFT_NOINLINE ssize_t recv_described(struct fid_ep *fid, void *bytes,
					    size_t length, void *desc,
					    fi_addr_t from, uint64_t tag,
					    uint64_t ignore, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return weft_ep_recv_iov(
		ep,
		&(struct weft_recv){from, ep->rx.base.flags | FI_TAGGED, tag,
				    ignore, context},
		&(struct iovec){bytes, length}, &desc, 1);
}

/* Under a biased lock, and with no unexpected message to look at, posting calls
 * nothing and so needs no stack frame. */
ssize_t weft_own_tagged_recv(struct fid_ep *fid, void *bytes, size_t length,
			     void *desc, fi_addr_t from, uint64_t tag,
			     uint64_t ignore, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	if (weft_desc_matters(ep, desc, length))
		return recv_described(fid, bytes, length, desc, from, tag,
				      ignore, context);
	if (unlikely(!weft_lock_enter_fast(&ep->lock)))
		return recv_rest(fid, bytes, length, false, from, tag, ignore,
				 context);
	if (unlikely(!weft_recv_post_at_once(
		    ep, FI_TAGGED,
		    &(struct weft_recv){from, 0, tag, ignore, context}, bytes,
		    length)))
		return recv_rest(fid, bytes, length, true, from, tag, ignore,
				 context);
	weft_lock_leave_fast(&ep->lock);
	return 0;
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t from,
			    uint64_t tag, uint64_t ignore, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);
	struct weft_recv receive = {from, ep->rx.base.flags, tag, ignore,
				    context};

	return weft_ep_recvmsg(ep, FI_TAGGED, &receive, iov, desc, count);
}

static ssize_t tagged_recvmsg(struct fid_ep *fid,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct weft_recv receive = {msg->addr, flags, msg->tag, msg->ignore,
				    msg->context};

	return weft_ep_recvmsg(weft_ep_of(fid), FI_TAGGED, &receive,
			       msg->msg_iov, msg->desc, msg->iov_count);
}

ssize_t weft_own_tagged_send(struct fid_ep *fid, const void *bytes,
			     size_t length, void *desc, fi_addr_t to,
			     uint64_t tag, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return weft_ep_send_described(
		ep, FI_TAGGED,
		(struct weft_send){to, ep->tx.base.flags, tag, 0, context},
		bytes, length, desc);
}

ssize_t weft_own_tagged_senddata(struct fid_ep *fid, const void *bytes,
				 size_t length, void *desc, uint64_t data,
				 fi_addr_t to, uint64_t tag, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return weft_ep_send_described(
		ep, FI_TAGGED | FI_REMOTE_CQ_DATA,
		(struct weft_send){to, ep->tx.base.flags, tag, data, context},
		bytes, length, desc);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t to,
			    uint64_t tag, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);
	struct weft_send send = {to, ep->tx.base.flags, tag, 0, context};

	return weft_ep_sendmsg(ep, FI_TAGGED, &send, iov, desc, count);
}

static ssize_t tagged_sendmsg(struct fid_ep *fid,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct weft_send send = {msg->addr, flags, msg->tag, msg->data,
				 msg->context};

	return weft_ep_sendmsg(weft_ep_of(fid), FI_TAGGED, &send, msg->msg_iov,
			       msg->desc, msg->iov_count);
}

WEFT_INJECTOR(inject, FI_TAGGED)
WEFT_INJECTOR(inject_data, FI_TAGGED | FI_REMOTE_CQ_DATA)

ssize_t weft_own_tagged_inject(struct fid_ep *fid, const void *bytes,
			       size_t length, fi_addr_t to, uint64_t tag)
{
	return inject(weft_ep_of(fid), bytes, length, 0, to, tag);
}

ssize_t weft_own_tagged_injectdata(struct fid_ep *fid, const void *bytes,
				   size_t length, uint64_t data, fi_addr_t to,
				   uint64_t tag)
{
	return inject_data(weft_ep_of(fid), bytes, length, data, to, tag);
}

struct fi_ops_tagged weft_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = weft_own_tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = weft_own_tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = weft_own_tagged_inject,
	.senddata = weft_own_tagged_senddata,
	.injectdata = weft_own_tagged_injectdata,
};
