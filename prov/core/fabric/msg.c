/* fi_msg(3). */
#include "fabric/inject.h"

ssize_t weft_own_msg_recv(struct fid_ep *fid, void *bytes, size_t length,
			  void *desc, fi_addr_t from, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return weft_ep_recv_described(
		ep, FI_MSG,
		(struct weft_recv){from, ep->rx.base.flags, 0, 0, context},
		bytes, length, desc);
}

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t from,
			 void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);
	struct weft_recv receive = {from, ep->rx.base.flags, 0, 0, context};

	return weft_ep_recvmsg(ep, FI_MSG, &receive, iov, desc, count);
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *msg,
			   uint64_t flags)
{
	struct weft_recv receive = {msg->addr, flags, 0, 0, msg->context};

	return weft_ep_recvmsg(weft_ep_of(fid), FI_MSG, &receive, msg->msg_iov,
			       msg->desc, msg->iov_count);
}

ssize_t weft_own_msg_send(struct fid_ep *fid, const void *bytes, size_t length,
			  void *desc, fi_addr_t to, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return weft_ep_send_described(
		ep, FI_MSG,
		(struct weft_send){to, ep->tx.base.flags, 0, 0, context}, bytes,
		length, desc);
}

ssize_t weft_own_msg_senddata(struct fid_ep *fid, const void *bytes,
			      size_t length, void *desc, uint64_t data,
			      fi_addr_t to, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);

	return weft_ep_send_described(
		ep, FI_MSG | FI_REMOTE_CQ_DATA,
		(struct weft_send){to, ep->tx.base.flags, 0, data, context},
		bytes, length, desc);
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t to, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);
	struct weft_send send = {to, ep->tx.base.flags, 0, 0, context};

	return weft_ep_sendmsg(ep, FI_MSG, &send, iov, desc, count);
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg,
			   uint64_t flags)
{
	struct weft_send send = {msg->addr, flags, 0, msg->data, msg->context};

	return weft_ep_sendmsg(weft_ep_of(fid), FI_MSG, &send, msg->msg_iov,
			       msg->desc, msg->iov_count);
}

WEFT_INJECTOR(inject, FI_MSG)
WEFT_INJECTOR(inject_data, FI_MSG | FI_REMOTE_CQ_DATA)

ssize_t weft_own_msg_inject(struct fid_ep *fid, const void *bytes,
			    size_t length, fi_addr_t to)
{
	return inject(weft_ep_of(fid), bytes, length, 0, to, 0);
}

ssize_t weft_own_msg_injectdata(struct fid_ep *fid, const void *bytes,
				size_t length, uint64_t data, fi_addr_t to)
{
	return inject_data(weft_ep_of(fid), bytes, length, data, to, 0);
}

struct fi_ops_msg weft_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = weft_own_msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = weft_own_msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = weft_own_msg_inject,
	.senddata = weft_own_msg_senddata,
	.injectdata = weft_own_msg_injectdata,
};
