/*
 * Moving a long payload, of a message or of RMA, from a source operation to a
 * sink operation.  The sink chooses how; frames do whatever a native call fails
 * to.  Both operations wait in their channel's `inflight`.
 */
#ifndef WEFT_PROTOCOL_TRANSFER_H
#define WEFT_PROTOCOL_TRANSFER_H

#include "protocol/engine.h"

/* The most long reads and writes that a peer may have open: the largest window
 * that it can choose. */
enum {
	WEFT_SERVING_MAX = 1 << 26
};

/* Makes `op` a source, and sends `header` with its range: WEFT_DONE or
 * WEFT_RETRY.  The target's side of a read is never asked to retry. */
int weft_transfer_offer(struct weft_op *op, struct weft_header header);

/* Whether a frame holds a range.  If not, the peer has been rejected. */
bool weft_transfer_check(struct weft_channel *channel,
			 const struct weft_frame *frame);
/* The fixed part of a checked range. */
void weft_transfer_range(const struct weft_frame *frame,
			 struct weft_wire_range *range);
/* Makes `op` the sink of a checked offer, for as much as fits. */
void weft_transfer_accept(struct weft_op *op, const struct weft_frame *frame);
/* Ends the peer's operation with nothing moved. */
void weft_transfer_decline(struct weft_channel *channel, uint32_t id,
			   int status);

/* SUPPLY, CLEAR, DATA, MOVED or DONE. */
void weft_transfer_on_frame(struct weft_channel *channel,
			    const struct weft_frame *frame);

/* Works on a STREAM, PUT or GET in `streams`, and adds to *moved. */
int weft_transfer_step(struct weft_op *part, int *moved);
/* A PUT or GET has ended, and its data is visible if it succeeded. */
void weft_transfer_part_done(struct weft_op *part, int status);

#endif
