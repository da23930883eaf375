/* Serving one-sided requests, each checked against the region table. */
#ifndef WEFT_PROTOCOL_TARGET_H
#define WEFT_PROTOCOL_TARGET_H

#include "protocol/engine.h"

void weft_target_on_write(struct weft_channel *channel,
			  const struct weft_frame *frame);
void weft_target_on_read(struct weft_channel *channel,
			 const struct weft_frame *frame);
void weft_target_on_atomic(struct weft_channel *channel,
			   const struct weft_frame *frame);
/* LONG_WRITE or LONG_READ. */
void weft_target_on_long(struct weft_channel *channel,
			 const struct weft_frame *whole);
/* The transfer for one of those has ended. */
void weft_target_served(struct weft_op *op, int status);

void weft_target_on_shape(struct weft_channel *channel,
			  const struct weft_frame *frame);
void weft_target_forget_shape(struct weft_channel *channel);

/* The rights that an atomic needs. */
WEFT_INLINE uint64_t weft_atomic_rights(unsigned int operation, bool fetch)
{
	return (operation == FI_ATOMIC_READ ? 0 : FI_REMOTE_WRITE) |
	       (fetch ? FI_REMOTE_READ : 0);
}

#endif
