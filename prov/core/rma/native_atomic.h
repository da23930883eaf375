/* Atomics that the transport carries out. */
#ifndef WEFT_RMA_NATIVE_ATOMIC_H
#define WEFT_RMA_NATIVE_ATOMIC_H

#include "rma/rkey_cache.h"

/* Whether the peer wants this atomic done by the transport. */
bool weft_native_takes_atomic(const struct weft_op *op);
/* WEFT_DONE or WEFT_WAIT. */
int weft_native_atomic_start(struct weft_op *op, struct weft_rkey *rkey);
/* As in struct weft_op_type. */
int weft_native_atomic_step(struct weft_op *op, int *moved);
void weft_native_atomic_done(struct weft_op *op, int status);

#endif
