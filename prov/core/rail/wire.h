/*
 * What the two sides' rails tell each other.
 *
 * The core's frames travel unchanged.  Both sides count them, so none carries a
 * number.  Among them go the frames below, which have no payload.  A connection
 * with one lane has none of these, so its other side needs no rails.
 */
#ifndef WEFT_RAIL_WIRE_H
#define WEFT_RAIL_WIRE_H

#include "transport/pd.h"

#define RAIL_OFFER_MAGIC UINT64_C(0x31736c6961725766) /* "fWrails1" */

enum {
	RAIL_FRAME = 0xff /* a header's first byte: no type of the core's */
};

/* A header's second byte. */
enum rail_frame_kind {
	/* Third byte: a bit for each of the sender's lanes that it has not
	 * closed.  Word 1: frames received.  Word 2: the puts that it has
	 * written to this lane, and above bit 32 the last such count that it
	 * has read there. */
	RAIL_STATE = 1,
	/* Word 1: the number of the next frame on this lane. */
	RAIL_RESUME,
	/* These two count as frames.  Word 1: data.  Word 2: length.  A lane's
	 * own put_data stands for the first. */
	RAIL_WRITTEN,
	RAIL_NOT_WRITTEN, /* holds the place of a put_data that failed */
};

static inline struct weft_header rail_header(enum rail_frame_kind kind,
					     uint64_t a, uint64_t b)
{
	return (struct weft_header){{RAIL_FRAME | kind << 8, a, b}};
}

/* An offer is this, and then each rail's data in turn. */
struct rail_offer {
	uint64_t magic;
	/* Random.  It is as in struct weft_join_ticket, and the side with the
	 * lower one sets the order of the pairs. */
	uint64_t token;
	uint32_t count;
	uint32_t alone; /* the sender has no rails, so its keys are plain */
	struct {
		struct weft_rail_label label;
		uint32_t index;
		uint32_t length;
	} rails[WEFT_RAILS_MAX];
};

/* A packed key has, for each rail in turn, its length in one of these and then
 * its bytes. */
typedef uint16_t rail_key_length;

#endif
