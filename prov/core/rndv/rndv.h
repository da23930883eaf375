/*
 * Rendezvous: moving a long payload, of a message or of RMA, once both buffers
 * are known.  RTS is "ready to send", CTS "clear to send" and FIN "finished".
 *
 *     source                         sink
 *                          <-        READ_REQ, if it is a read
 *     RTS, WRITE_RTS
 *     or READ_RTS          ->
 *                          <-        CTS, for what it does not get itself
 *     DATA, or PUT_DONE
 *     after a put          ->
 *                          <-        FIN
 *
 * The sink chooses how, and frames do whatever a native call fails to.  Both
 * operations wait in their peer's `inflight`.  piece.h has a variant.
 */
#ifndef WEFT_RNDV_RNDV_H
#define WEFT_RNDV_RNDV_H

#include "ep/ep.h"

/* Makes `op` a source, and sends `header` with the CQ data, if any, and its
 * range: WEFT_DONE or WEFT_RETRY.  The target's side of a read is never asked
 * to retry. */
int weft_rndv_send_rts(struct weft_op *op, struct weft_header header,
		       const struct weft_wire_cq_data *cq_data);

/* Whether a frame holds a range.  If not, the peer has been rejected. */
bool weft_rndv_check(struct weft_peer *peer, const struct weft_frame *frame);
/* The fixed part of a checked range. */
void weft_rndv_range(const struct weft_frame *frame,
		     struct weft_wire_range *range);
/* Makes `op` the sink of a checked RTS, for as much as fits. */
void weft_rndv_accept(struct weft_op *op, const struct weft_frame *frame);
/* Ends the peer's operation with nothing moved. */
void weft_rndv_decline(struct weft_peer *peer, uint32_t id, int status);

/* READ_RTS, CTS, DATA, PUT_DONE, FIN, PIECE_REQ or PIECE. */
void weft_rndv_on_frame(struct weft_peer *peer, const struct weft_frame *frame);

#endif
