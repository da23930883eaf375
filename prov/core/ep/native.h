/* Operations that the transport carries out with its own one-sided calls. */
#ifndef WEFT_EP_NATIVE_H
#define WEFT_EP_NATIVE_H

#include "ep/ep.h"

/* Gives `op` a registration for so many bytes of `buffer` if the transport
 * wants one, and it has none yet.  Returns false if frames must move them. */
bool weft_native_register(struct weft_op *op, const struct weft_buffer *buffer,
			  size_t offset, size_t length);
/* Puts or gets for rma->op, which is a started write or read, or a part of a
 * rendezvous.  Fills in `memory` and `flags`.  WEFT_DONE or WEFT_RETRY. */
int weft_native_move(struct weft_rma *rma, const struct weft_buffer *buffer);
/* Starts a flush of `unflushed`, unless one is under way. */
int weft_native_flush(struct weft_peer *peer);
/* weft_host.complete. */
void weft_native_complete(struct weft_op *op, int status);

/* The enum weft_access that gives peers these of the region's rights. */
unsigned int weft_native_access(const struct weft_mr *mr, uint64_t rights,
				bool atomics);
/* Whether peers on such a transport must leave to it the atomics that it can
 * do. */
bool weft_native_offers_atomics(const struct weft_domain *domain,
				const struct weft_transport_ops *ops,
				const struct weft_transport_info *info);
bool weft_peer_offers_native_atomics(const struct weft_peer *peer);

#endif
