/* Serving one-sided requests, each checked against the region table. */
#ifndef WEFT_RMA_TARGET_H
#define WEFT_RMA_TARGET_H

#include "ep/ep.h"

void weft_target_on_write(struct weft_peer *peer,
			  const struct weft_frame *whole);
/* weft_host.written. */
void weft_target_on_written(struct weft_peer *peer, uint64_t data,
			    size_t length);
void weft_target_on_read(struct weft_peer *peer,
			 const struct weft_frame *frame);
void weft_target_on_atomic(struct weft_peer *peer,
			   const struct weft_frame *whole);
/* WRITE_RTS or READ_REQ. */
void weft_target_on_rndv(struct weft_peer *peer,
			 const struct weft_frame *whole);

void weft_target_on_layout(struct weft_peer *peer,
			   const struct weft_frame *frame);
void weft_target_forget_layout(struct weft_peer *peer);

/* The rights that an atomic needs. */
WEFT_INLINE uint64_t weft_atomic_rights(unsigned int operation, bool fetch)
{
	return (operation == FI_ATOMIC_READ ? 0 : FI_REMOTE_WRITE) |
	       (fetch ? FI_REMOTE_READ : 0);
}

/* The most long reads and writes that a peer may have open: the largest window
 * that it can choose. */
enum {
	WEFT_TARGET_OPS_MAX = 1 << 26
};

#endif
