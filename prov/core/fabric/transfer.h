/* What the data calls share.  These take the endpoint's lock. */
#ifndef WEFT_FABRIC_TRANSFER_H
#define WEFT_FABRIC_TRANSFER_H

#include "fabric/ep.h"
#include "protocol/receive.h"
#include "protocol/rma.h"
#include "protocol/send.h"

/* The flags that count in a call that has its own. */
#define WEFT_TX_CALL_FLAGS (WEFT_TX_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE)
#define WEFT_RX_CALL_FLAGS (WEFT_RX_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD)
/* Those that cannot be ignored. */
#define WEFT_REFUSED_FLAGS (FI_TRIGGER | FI_MULTICAST | FI_COMMIT_COMPLETE)

/* Turns a caller's flags into those of an operation. */
WEFT_INLINE int weft_ep_flags(const struct weft_ep *ep, int side,
			      uint64_t *flags)
{
	if (unlikely(*flags & WEFT_REFUSED_FLAGS))
		return weft_check_flags(*flags, ~WEFT_REFUSED_FLAGS,
					"a data call");
	*flags &= side == WEFT_TX ? WEFT_TX_CALL_FLAGS : WEFT_RX_CALL_FLAGS;
	*flags |= ep->always[side];
	return 0;
}

/* Each takes over the buffer, whatever the result.  The flags are final: from
 * ep->flags or weft_ep_flags, with those that name the kind of operation. */
int weft_ep_send_buffer(struct weft_ep *ep, const struct weft_send *send,
			struct weft_buffer *buffer);
int weft_ep_recv_buffer(struct weft_ep *ep, const struct weft_receive *receive,
			struct weft_buffer *buffer);
int weft_ep_rma_buffer(struct weft_ep *ep, const struct weft_request *request,
		       struct weft_buffer *buffer);

int weft_ep_send_iov(struct weft_ep *ep, const struct weft_send *send,
		     const struct iovec *iov, size_t count);
int weft_ep_recv_iov(struct weft_ep *ep, const struct weft_receive *receive,
		     const struct iovec *iov, size_t count);

/* Cuts `given`, in units of `size` bytes, down to request->length.  A read
 * takes what there is; for anything else it must all fit. */
int weft_request_set_pieces(struct weft_request *request,
			    const struct fi_rma_iov *given, size_t count,
			    size_t size, struct fi_rma_iov *pieces);

static inline struct weft_kinds *weft_domain_kinds(struct fid_domain *domain)
{
	return &weft_domain_of(domain)->realm.kinds;
}

/* `kind` is the constant part of the flags.  The descriptors come by value so
 * that the quick path keeps them in registers. */
WEFT_INLINE ssize_t weft_ep_send(struct weft_ep *ep, uint64_t kind,
				 struct weft_send send, const void *bytes,
				 size_t length)
{
	struct weft_engine *engine = &ep->engine;
	bool sent = false;

	if (likely(length <= WEFT_INJECT_SIZE ||
		   !((kind | send.flags) & FI_INJECT))) {
		weft_lock_enter(&engine->lock);
		sent = weft_send_quickly(engine, kind, &send, bytes, length) ||
		       weft_send_quickly_and_watch(engine, kind, &send, bytes,
						   length);
		weft_lock_leave(&engine->lock);
	}
	if (likely(sent))
		return 0;
	return weft_ep_send_iov(ep,
				&(struct weft_send){send.to, send.flags | kind,
						    send.tag, send.data,
						    send.context},
				&(struct iovec){(void *)bytes, length}, 1);
}

/* Polls for a caller that will try again, and leaves the lock. */
ssize_t weft_ep_inject_later(struct weft_ep *ep);

/*
 * The commonest calls first try these two, which need a biased lock and keep
 * little across calls.  Failing that, they jump to their general form.
 */
WEFT_INLINE bool weft_ep_try_inject(struct weft_ep *ep, uint64_t kind,
				    struct weft_send send, const void *bytes,
				    size_t length, ssize_t *result)
{
	struct weft_engine *engine = &ep->engine;
	int ret;

	if (unlikely(length > WEFT_INJECT_SIZE ||
		     !weft_lock_enter_quickly(&engine->lock)))
		return false;
	ret = weft_inject_quickly(engine, kind, &send, bytes, length);
	*result = 0;
	if (unlikely(ret == WEFT_RETRY))
		*result = weft_ep_inject_later(ep);
	else
		weft_lock_leave_quickly(&engine->lock);
	return ret != WEFT_WAIT;
}

WEFT_INLINE bool weft_ep_try_recv(struct weft_ep *ep, uint64_t kind,
				  struct weft_receive receive, void *bytes,
				  size_t length)
{
	bool posted;

	if (unlikely(!weft_lock_enter_quickly(&ep->engine.lock)))
		return false;
	receive.from |= ep->any_source;
	posted = weft_receive_post_quickly(&ep->engine, kind, &receive, bytes,
					   length, false);
	weft_lock_leave_quickly(&ep->engine.lock);
	return likely(posted);
}

WEFT_INLINE ssize_t weft_ep_recv(struct weft_ep *ep, uint64_t kind,
				 struct weft_receive receive, void *bytes,
				 size_t length)
{
	struct weft_engine *engine = &ep->engine;
	bool posted;

	receive.from |= ep->any_source;
	receive.flags |= kind;
	weft_lock_enter(&engine->lock);
	posted = !engine->exotic &&
		 weft_receive_post_quickly(engine, kind, &receive, bytes,
					   length, true);
	weft_lock_leave(&engine->lock);
	if (likely(posted))
		return 0;
	return weft_ep_recv_iov(
		ep,
		&(struct weft_receive){receive.from, receive.flags, receive.tag,
				       receive.ignore, receive.context},
		&(struct iovec){bytes, length}, 1);
}

/* For the calls with flags.  `kind` is FI_MSG or FI_TAGGED. */
ssize_t weft_ep_sendmsg(struct weft_ep *ep, uint64_t kind,
			struct weft_send *send, const struct iovec *iov,
			size_t count);
ssize_t weft_ep_recvmsg(struct weft_ep *ep, uint64_t kind,
			struct weft_receive *receive, const struct iovec *iov,
			size_t count);

#endif
