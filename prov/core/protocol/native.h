/* Operations that the transport carries out with its own one-sided calls. */
#ifndef WEFT_PROTOCOL_NATIVE_H
#define WEFT_PROTOCOL_NATIVE_H

#include "protocol/engine.h"

/* Puts or gets for rma->op, which is a started write or read, or a part of a
 * transfer.  WEFT_DONE or WEFT_RETRY. */
int weft_native_move(const struct weft_rma *rma, bool put);
/* Starts a flush of `unflushed`, unless one is under way. */
int weft_native_flush(struct weft_channel *channel);
/* weft_host.complete. */
void weft_native_complete(struct weft_op *op, int status);

/* Whether the peer wants this atomic done by the transport. */
bool weft_native_takes_atomic(const struct weft_op *op);
/* WEFT_DONE or WEFT_WAIT. */
int weft_native_atomic_start(struct weft_op *op, struct weft_grant *grant);
/* Goes on with one in `streams`.  WEFT_DONE or WEFT_RETRY. */
int weft_native_atomic_step(struct weft_op *op);
void weft_native_atomic_complete(struct weft_op *op, int status);

#endif
