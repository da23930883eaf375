/*
 * The frames that endpoints exchange.  A header's first word holds a type,
 * flags, `aux` and `id`; `a` and `b` are the other two.
 *
 * A short message is one MESSAGE: it is eager.  A request (MESSAGE with ACK,
 * WRITE, READ, ATOMIC, PING) is answered by REPLY, in order.  A longer payload
 * moves by rendezvous, which rndv/rndv.h describes.
 */
#ifndef WEFT_EP_WIRE_H
#define WEFT_EP_WIRE_H

#include "base/copy.h"

enum weft_frame_type {
	WEFT_FRAME_MESSAGE = 1, /* a: tag; b: CQ data */
	WEFT_FRAME_OPEN, /* a: window; b: largest frame; a weft_wire_resume */
	WEFT_FRAME_BYE,	 /* id, a, b: a weft_bye */
	/* id: messages received; a: bytes returned; b: bytes, past all those
	 * returned so far, at which the next CREDIT is due. */
	WEFT_FRAME_CREDIT,

	WEFT_FRAME_WRITE,  /* a: key; b: address */
	WEFT_FRAME_READ,   /* the same; id: length */
	WEFT_FRAME_ATOMIC, /* the same; aux: datatype, op << 8; id: count */
	WEFT_FRAME_PING,
	/* id: plain successes.  With RESULT, then one request's error in a,
	 * and its payload. */
	WEFT_FRAME_REPLY,

	/* These carry a weft_wire_range.  id: the sender's operation. */
	WEFT_FRAME_RTS,	      /* a: tag; b: CQ data */
	WEFT_FRAME_WRITE_RTS, /* a: key; b: address */
	WEFT_FRAME_READ_REQ,  /* the same */
	WEFT_FRAME_READ_RTS,  /* a: the reader's operation */
	WEFT_FRAME_CTS,	      /* a: the source's operation; b: offset */
	/* id: the receiver's operation. */
	WEFT_FRAME_DATA,     /* a: offset */
	WEFT_FRAME_PUT_DONE, /* a: error; b: length */
	WEFT_FRAME_FIN,	     /* a: error; b: bytes that no frame carried */
	/* A piece of the layout of the next WRITE_RTS or READ_REQ. */
	WEFT_FRAME_LAYOUT, /* a: whole length, or 0 to take it back; b: count */

	/* a: key. */
	WEFT_FRAME_RKEY_REQ,
	WEFT_FRAME_RKEY, /* carries a weft_wire_rkey */
	/* b: error, if atomics cannot go by frame either */
	WEFT_FRAME_RKEY_DENY,
	WEFT_FRAME_RKEY_REVOKE,
	WEFT_FRAME_RKEY_RELEASE,

	WEFT_FRAME_QUOTA,  /* id: enum weft_quota_kind; a: the total allowed */
	WEFT_FRAME_CANCEL, /* id: the operation of an RTS */

	WEFT_FRAME_PARK, /* id: a step of park.h */
	/* A message of the handshake, once its socket is adopted.  id: its
	 * type; the payload is its body. */
	WEFT_FRAME_CM,

	/* See rndv/piece.h.  The flags are the turn; id: the sink's operation.
	 */
	WEFT_FRAME_PIECE_REQ, /* a: the source's operation; b: offset */
	WEFT_FRAME_PIECE,     /* a: offset; carries a weft_wire_range */
	WEFT_FRAME_TYPES,
};

enum weft_frame_flag {
	/* Messages and one-sided requests. */
	WEFT_WIRE_TAGGED = 1 << 0,
	WEFT_WIRE_DATA = 1 << 1, /* in RMA, a weft_wire_cq_data leads */
	WEFT_WIRE_ACK = 1 << 2,	 /* MESSAGE: reply; others: reply at once */
	WEFT_WIRE_FETCH = 1 << 3,
	/* a later rma_iov ticks the endpoint's counter */
	WEFT_WIRE_PART = 1 << 4,
	/* a later rma_iov ticks this region's counter */
	WEFT_WIRE_REPEAT = 1 << 5,
	WEFT_WIRE_OF_ATOMIC = 1 << 6, /* a WRITE that only reports an atomic */

	WEFT_WIRE_COLLECTIVE = 1 << 7, /* a message of coll/ */

	WEFT_WIRE_RESULT = 1 << 0, /* REPLY */
	WEFT_WIRE_FULL = 1 << 0,   /* CREDIT, QUOTA: do not wait for more */

	/* OPEN and RKEY: the transport does the atomics that it can. */
	WEFT_WIRE_ATOMICS = 1 << 0,
	WEFT_WIRE_MAPPED = 1 << 1, /* RKEY, RKEY_REVOKE */
	/* RKEY_REQ: a host-wide barrier reaches us */
	WEFT_WIRE_BARRIER = 1 << 2,
	WEFT_WIRE_UNKNOWN = 1 << 3, /* RKEY_DENY: no region has that key */
	WEFT_WIRE_LATER = 1 << 4,   /* RKEY_DENY: ask again */
	/* RKEY: the mapping is of the application's file, and in place of a key
	 * come its device and inode */
	WEFT_WIRE_FILE = 1 << 5,
	WEFT_WIRE_NO_FILE = 1 << 6, /* RKEY_REQ: do not offer one */
	/* RKEY: writes are counted in the gate's tally that the id names.
	 * RKEY_RELEASE: nothing is released, but that tally has grown. */
	WEFT_WIRE_TALLY = 1 << 7,
};

/* Counts of the messages sent over earlier connections. */
struct weft_wire_resume {
	uint64_t sent, acknowledged;
	uint32_t counts_lost; /* nonzero: the counts may have started again */
	uint32_t kept_rts;    /* as in struct weft_peer */
};

/* What the target's completion of a write with CQ data reports. */
struct weft_wire_cq_data {
	uint64_t data;
	uint64_t length; /* of the whole operation */
};

enum weft_range_form {
	WEFT_RANGE_KEYED, /* `key` is the transport's, if there is an address */
	WEFT_RANGE_EXPORTED,  /* it is an export of device memory */
	WEFT_RANGE_IN_PIECES, /* each piece has a key, which the sink asks for
			       */
};

/* One side's buffer in a rendezvous. */
struct weft_wire_range {
	uint64_t length;
	uint64_t address; /* for a put or get, or 0 if frames must carry it */
	uint64_t form;	  /* enum weft_range_form */
	uint8_t key[WEFT_KEY_SIZE]; /* the rest of the payload */
};

struct weft_wire_rkey {
	uint64_t start, length, rights; /* as in struct weft_bounds */
	/* The first byte's, or for a mapping its offset in the file. */
	uint64_t address;
	/* the transport's: the rest of the payload */
	uint8_t key[WEFT_KEY_SIZE];
};

enum {
	WEFT_DATAGRAM_MAX = 4096, /* so that each is one eager frame */
	WEFT_RANGE_FIXED = offsetof(struct weft_wire_range, key),
	WEFT_RKEY_FIXED = offsetof(struct weft_wire_rkey, key),
};

_Static_assert(WEFT_RANGE_FIXED == 24 && WEFT_RKEY_FIXED == 32, "wire layout");

WEFT_INLINE struct weft_header weft_frame(enum weft_frame_type type,
					  unsigned int flags, uint32_t id,
					  uint64_t a, uint64_t b)
{
	return (struct weft_header){
		{type | (uint64_t)flags << 8 | (uint64_t)id << 32, a, b}};
}

WEFT_INLINE unsigned int weft_frame_type(const struct weft_header *frame)
{
	return (uint8_t)frame->word[0];
}

WEFT_INLINE unsigned int weft_frame_flags(const struct weft_header *frame)
{
	return (uint8_t)(frame->word[0] >> 8);
}

/* `aux` travels as the upper bits of weft_frame's flags. */
WEFT_INLINE unsigned int weft_frame_aux(const struct weft_header *frame)
{
	return (uint16_t)(frame->word[0] >> 16);
}

WEFT_INLINE uint32_t weft_frame_id(const struct weft_header *frame)
{
	return (uint32_t)(frame->word[0] >> 32);
}

static inline bool weft_frame_is_message(const struct weft_header *frame)
{
	return weft_frame_type(frame) == WEFT_FRAME_MESSAGE ||
	       weft_frame_type(frame) == WEFT_FRAME_RTS;
}

/* The type and flags, but for those in `besides`. */
WEFT_INLINE uint16_t weft_frame_opcode(const struct weft_header *frame,
				       unsigned int besides)
{
	return (uint16_t)frame->word[0] & ~(besides << 8);
}

/* The peer may be able to write to a cell still, so these read it once. */
WEFT_INLINE struct weft_header weft_cell_header(const struct weft_cell *cell)
{
	const uint64_t *word = cell->header.word;

	return (struct weft_header){
		{__atomic_load_n(word, __ATOMIC_RELAXED),
		 __atomic_load_n(word + 1, __ATOMIC_RELAXED),
		 __atomic_load_n(word + 2, __ATOMIC_RELAXED)}};
}

WEFT_INLINE size_t weft_cell_length(const struct weft_cell *cell)
{
	return __atomic_load_n(&cell->length, __ATOMIC_RELAXED);
}

/* Errors travel as positive codes. */
static inline int weft_wire_status(uint64_t error)
{
	if (error == FI_EAGAIN || error > 4096)
		return -FI_EIO;
	return -(int)error;
}

/* A frame that has arrived. */
struct weft_frame {
	const struct weft_header *header;
	const void *payload;
	size_t length;
};

/* Copies a payload to or from a cell.  It calls nothing, so loops over cells
 * keep their state in registers. */
WEFT_INLINE void weft_cell_copy(char *to, const char *from, size_t length)
{
	if (likely(length == sizeof(uint64_t)))
		memcpy(to, from, sizeof(uint64_t));
	else if (length)
		weft_copy_tiny(to, from, length);
}

#endif
