/* The parts of a rendezvous: ranges that one side puts, gets or sends as DATA.
 */
#ifndef WEFT_RNDV_PART_H
#define WEFT_RNDV_PART_H

#include "ep/ep.h"

/* Queues a WEFT_OP_PUT or WEFT_OP_GET, which takes over the key.  Without a key
 * it is a WEFT_OP_DATA.  The caller sets its range.  NULL if the peer has been
 * failed for want of memory. */
struct weft_op *weft_rndv_add_part(struct weft_op *op, enum weft_op_kind kind,
				   struct weft_key *key, uint64_t address);

/* What parts and pieces need of rndv.c. */

/* A range with no key. */
void weft_range_start(struct weft_wire_range *range, size_t length);
/* Gives it the key of a registration, which may be NULL, and the address of
 * that offset.  Returns its size on the wire. */
size_t weft_range_set_key(struct weft_wire_range *range,
			  const struct weft_registration *registration,
			  const struct weft_buffer *buffer, size_t offset);
/* The peer's memory, or NULL. */
struct weft_key *weft_rndv_unpack(struct weft_op *op,
				  const struct weft_wire_range *range,
				  const struct weft_frame *frame);

/* So many more bytes have landed, or failed to.  The last ends the operation.
 */
void weft_rndv_advance_sink(struct weft_op *op, size_t length, int status);
/* Asks the source for a range. */
void weft_rndv_send_cts(struct weft_op *op, size_t offset, size_t length,
			bool by_put);

#endif
