/*
 * What the data calls share.
 *
 * A call takes the endpoint's lock once, tries its fast path, and goes on to
 * the slow one.  A function whose name ends in _locked is entered with the lock
 * held, and leaves it.
 */
#ifndef WEFT_FABRIC_DATA_H
#define WEFT_FABRIC_DATA_H

#include "ep/registration.h"
#include "fabric/ep.h"
#include "msg/fast.h"
#include "rma/rma.h"

/* The flags that count in a call that has its own. */
#define WEFT_TX_CALL_FLAGS (WEFT_TX_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE)
#define WEFT_RX_CALL_FLAGS (WEFT_RX_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD)
/* Those that cannot be ignored. */
#define WEFT_REFUSED_FLAGS (FI_TRIGGER | FI_MULTICAST | FI_COMMIT_COMPLETE)

/* The commonest of a plain endpoint's calls, to which forward.c jumps directly.
 */
#define WEFT_OWN_CALL(table, slot)                                             \
	__typeof__(*((struct fi_ops_##table *)NULL)                            \
			    ->slot) weft_own_##table##_##slot
WEFT_OWN_CALL(msg, recv);
WEFT_OWN_CALL(msg, send);
WEFT_OWN_CALL(msg, senddata);
WEFT_OWN_CALL(msg, inject);
WEFT_OWN_CALL(msg, injectdata);
WEFT_OWN_CALL(tagged, recv);
WEFT_OWN_CALL(tagged, send);
WEFT_OWN_CALL(tagged, senddata);
WEFT_OWN_CALL(tagged, inject);
WEFT_OWN_CALL(tagged, injectdata);
WEFT_OWN_CALL(rma, read);
WEFT_OWN_CALL(rma, write);
WEFT_OWN_CALL(rma, inject);

/* Turns a caller's flags into those of an operation. */
WEFT_INLINE int weft_ep_flags(struct weft_ep *ep, enum weft_direction side,
			      uint64_t *flags)
{
	if (unlikely(*flags & WEFT_REFUSED_FLAGS))
		return weft_check_flags(*flags, ~WEFT_REFUSED_FLAGS,
					"a data call");
	*flags &= side == WEFT_TX ? WEFT_TX_CALL_FLAGS : WEFT_RX_CALL_FLAGS;
	*flags |= weft_ep_ctx(ep, side)->completion;
	return 0;
}

/* Whether a call with this descriptor must take a slow path, which reads it. */
WEFT_INLINE bool weft_desc_matters(const struct weft_ep *ep, const void *desc,
				   size_t length)
{
	return unlikely(desc) && (weft_desc_is_device(desc) ||
				  (ep->pins && length >= WEFT_DESCRIBED_MIN));
}

/* A call's array of descriptors, or NULL if none can matter.  Before API 1.22 a
 * program may leave the pointer unset, so it is followed no sooner than needed.
 */
WEFT_INLINE void **weft_ep_descs(const struct weft_ep *ep, void **descs,
				 const struct iovec *iov, size_t count)
{
	if (likely(!descs) || ep->domain->described)
		return descs;
	return ep->pins && count == 1 && iov &&
			       iov->iov_len >= WEFT_DESCRIBED_MIN
		       ? descs
		       : NULL;
}

/* Each takes over the buffer, whatever the result.  The flags are final: from
 * the context or weft_ep_flags, with those that name the kind of operation. */
int weft_ep_send_buffer(struct weft_ep *ep, const struct weft_send *send,
			struct weft_buffer *buffer);
int weft_ep_recv_buffer(struct weft_ep *ep, const struct weft_recv *receive,
			struct weft_buffer *buffer);
int weft_ep_rma_buffer(struct weft_ep *ep,
		       const struct weft_rma_request *request,
		       struct weft_buffer *buffer);

/* Cuts `given`, in units of `size` bytes, down to request->length.  A read
 * takes what there is; for anything else it must all fit. */
int weft_rma_request_set_pieces(struct weft_rma_request *request,
				const struct fi_rma_iov *given, size_t count,
				size_t size, struct fi_rma_iov *pieces);

static inline struct weft_kinds *weft_domain_kinds(struct fid_domain *domain)
{
	return &weft_domain_of(domain)->kinds;
}

/* The slow paths, for one piece of memory.  The flags are final. */
int weft_ep_send_slow_locked(struct weft_ep *ep, const struct weft_send *send,
			     const void *bytes, size_t length);
int weft_ep_recv_slow_locked(struct weft_ep *ep,
			     const struct weft_recv *receive, void *bytes,
			     size_t length);
int weft_ep_rma_slow_locked(struct weft_ep *ep,
			    const struct weft_rma_request *request,
			    struct weft_buffer *buffer);
/* The transport has no room for an inject.  A peer that is only behind is
 * waited for, as in ep/backlog.c, so this polls and returns -FI_EAGAIN. */
ssize_t weft_ep_retry_locked(struct weft_ep *ep);

/* weft_cells_announce.  Returns 0. */
ssize_t weft_ep_announce_locked(struct weft_peer *peer);

WEFT_INLINE bool weft_fits_inject(uint64_t flags, size_t length)
{
	return likely(length <= WEFT_INJECT_SIZE) || !(flags & FI_INJECT);
}

/* `kind` is the constant part of the flags.  The descriptors come by value so
 * that the fast path keeps them in registers. */
WEFT_INLINE ssize_t weft_ep_send_locked(struct weft_ep *ep, uint64_t kind,
					struct weft_send send,
					const void *bytes, size_t length)
{
	int ret = weft_fits_inject(kind | send.flags, length)
			  ? weft_send_fast(ep, kind, &send, bytes, length)
			  : WEFT_WAIT;

	if (likely(!ret)) {
		weft_lock_leave(&ep->lock);
		return 0;
	}
	if (ret == WEFT_RETRY && kind & FI_INJECT)
		return weft_ep_retry_locked(ep);
	return weft_ep_send_slow_locked(
		ep,
		&(struct weft_send){send.to, send.flags | kind, send.tag,
				    send.data, send.context},
		bytes, length);
}

WEFT_INLINE ssize_t weft_ep_send(struct weft_ep *ep, uint64_t kind,
				 struct weft_send send, const void *bytes,
				 size_t length)
{
	weft_lock_enter(&ep->lock);
	return weft_ep_send_locked(ep, kind, send, bytes, length);
}

/* The slow paths, for pieces with their descriptors. */
int weft_ep_send_iov(struct weft_ep *ep, const struct weft_send *send,
		     const struct iovec *iov, void **descs, size_t count);
int weft_ep_recv_iov(struct weft_ep *ep, const struct weft_recv *receive,
		     const struct iovec *iov, void **descs, size_t count);

WEFT_INLINE ssize_t weft_ep_send_described(struct weft_ep *ep, uint64_t kind,
					   struct weft_send send,
					   const void *bytes, size_t length,
					   void *desc)
{
	if (!weft_desc_matters(ep, desc, length))
		return weft_ep_send(ep, kind, send, bytes, length);
	return weft_ep_send_iov(
		ep,
		&(struct weft_send){send.to, send.flags | kind, send.tag,
				    send.data, send.context},
		&(struct iovec){(void *)bytes, length}, &(void *){desc}, 1);
}

WEFT_INLINE ssize_t weft_ep_recv_locked(struct weft_ep *ep, uint64_t kind,
					struct weft_recv receive, void *bytes,
					size_t length)
{
	receive.from |= ep->rx.any_source;
	if (likely(weft_recv_post_fast(ep, kind, &receive, bytes, length))) {
		weft_lock_leave(&ep->lock);
		return 0;
	}
	return weft_ep_recv_slow_locked(
		ep,
		&(struct weft_recv){receive.from, receive.flags | kind,
				    receive.tag, receive.ignore,
				    receive.context},
		bytes, length);
}

WEFT_INLINE ssize_t weft_ep_recv(struct weft_ep *ep, uint64_t kind,
				 struct weft_recv receive, void *bytes,
				 size_t length)
{
	weft_lock_enter(&ep->lock);
	return weft_ep_recv_locked(ep, kind, receive, bytes, length);
}

WEFT_INLINE ssize_t weft_ep_recv_described(struct weft_ep *ep, uint64_t kind,
					   struct weft_recv receive,
					   void *bytes, size_t length,
					   void *desc)
{
	if (!weft_desc_matters(ep, desc, length))
		return weft_ep_recv(ep, kind, receive, bytes, length);
	return weft_ep_recv_iov(
		ep,
		&(struct weft_recv){receive.from, receive.flags | kind,
				    receive.tag, receive.ignore,
				    receive.context},
		&(struct iovec){bytes, length}, &(void *){desc}, 1);
}

/* For the calls with flags.  `kind` is FI_MSG or FI_TAGGED. */
ssize_t weft_ep_sendmsg(struct weft_ep *ep, uint64_t kind,
			struct weft_send *send, const struct iovec *iov,
			void **descs, size_t count);
ssize_t weft_ep_recvmsg(struct weft_ep *ep, uint64_t kind,
			struct weft_recv *receive, const struct iovec *iov,
			void **descs, size_t count);

#endif
