/* Operations that the transport carries out with its own one-sided calls. */
#ifndef WEFT_EP_NATIVE_H
#define WEFT_EP_NATIVE_H

#include "ep/ep.h"

/* Puts or gets for rma->op, which is a started write or read, or a part of a
 * rendezvous.  WEFT_DONE or WEFT_RETRY. */
int weft_native_move(const struct weft_rma *rma, bool put);
/* Starts a flush of `unflushed`, unless one is under way. */
int weft_native_flush(struct weft_peer *peer);
/* weft_host.complete. */
void weft_native_complete(struct weft_op *op, int status);

/* Whether the peer must leave to the transport the atomics that it can do. */
bool weft_peer_offers_native_atomics(const struct weft_peer *peer);

#endif
