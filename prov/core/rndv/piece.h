/*
 * A rendezvous whose source is registered a piece at a time, while the sink
 * gets the piece before.  It is for a long buffer with no registration that
 * lasts.
 *
 *     source                         sink
 *     RTS with no key      ->
 *                          <-        PIECE_REQ, for each of a few turns
 *     PIECE, with its key  ->
 *                          <-        PIECE_REQ, once it has that piece
 *
 * A request ends the last registration of its turn, and FIN the rest.  If a
 * piece cannot be registered or got, CTS asks for it and all that remains.
 */
#ifndef WEFT_RNDV_PIECE_H
#define WEFT_RNDV_PIECE_H

#include "ep/ep.h"

enum {
	WEFT_PIECE_SIZE = 1 << 20,
	WEFT_PIECE_TURNS = 3,
};

/* The sink starts asking. */
void weft_piece_start(struct weft_op *op);
/* The piece of that turn is over.  Call it before the sink advances. */
void weft_piece_end(struct weft_op *op, unsigned int turn, bool got);

/* These return whether the frame fits a rendezvous. */
bool weft_piece_on_request(struct weft_peer *peer,
			   const struct weft_frame *frame);
bool weft_piece_on_answer(struct weft_peer *peer,
			  const struct weft_frame *frame);

#endif
