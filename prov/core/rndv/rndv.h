/*
 * Moving a long payload, of a message or of RMA, from a source operation to a
 * sink operation.  The sink chooses how; frames do whatever a native call fails
 * to.  Both operations wait in their channel's `inflight`.
 */
#ifndef WEFT_RNDV_RNDV_H
#define WEFT_RNDV_RNDV_H

#include "ep/ep.h"

/* Makes `op` a source, and sends `header` with its range: WEFT_DONE or
 * WEFT_RETRY.  The target's side of a read is never asked to retry. */
int weft_rndv_send_rts(struct weft_op *op, struct weft_header header,
		       const struct weft_wire_event *event);

/* Whether a frame holds a range.  If not, the peer has been rejected. */
bool weft_rndv_check(struct weft_peer *peer, const struct weft_frame *frame);
/* The fixed part of a checked range. */
void weft_rndv_range(const struct weft_frame *frame,
		     struct weft_wire_range *range);
/* Makes `op` the sink of a checked offer, for as much as fits. */
void weft_rndv_accept(struct weft_op *op, const struct weft_frame *frame);
/* Ends the peer's operation with nothing moved. */
void weft_rndv_decline(struct weft_peer *peer, uint32_t id, int status);

/* SUPPLY, CLEAR, DATA, MOVED or DONE. */
void weft_rndv_on_frame(struct weft_peer *peer, const struct weft_frame *frame);

#endif
