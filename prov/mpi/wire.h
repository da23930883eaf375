/*
 * What ranks send each other.
 *
 * Everything from one rank to another is one ordered stream of short MPI
 * messages, received with wildcards.  Each side numbers its connections to a
 * rank.  The sender's number travels in the tag, so a frame carries no bytes of
 * ours.
 *
 * A message shorter than a header is a payload alone, under the header of its
 * connection's last frame.  MPI libraries have their quickest paths for so
 * little. Where tags have room, a short frame's also holds its length, because
 * MPI_Get_count takes a twentieth of the whole journey.
 *
 * A long frame is only announced in the stream.  Its body follows on a second
 * communicator, where a slow sender holds up nobody else.
 */
#ifndef WEFT_MPI_WIRE_H
#define WEFT_MPI_WIRE_H

#include <weft/transport.h>

enum {
	WIRE_VERSION = 2,
	/* With MPI's own header, this fits Open MPI's 4 KiB eager limit. */
	SHORT_MAX = 4000,
	FRAME_MAX = 65536,
	/* A connection may have this many bytes undelivered, counting an
	 * overhead for each message.  MPI would buffer any amount, and the
	 * core's credit covers only eager messages, so this is what makes send
	 * say WEFT_RETRY. */
	CREDIT_WINDOW = 512 * 1024,
	CREDIT_OVERHEAD = 256,
	/* MPI promises tags up to 32767. */
	TAG_BITS = 15,
	CONN_ID_COUNT = (1 << (TAG_BITS - 1)) - 1,
	/* The bits above those hold a length below this, or 0. */
	TAG_LENGTHS = 128,
};

/* Connection n uses tag 2n + TAG_SHORT and tag 2n + TAG_LONG. */
enum {
	TAG_CONTROL, /* a struct control */
	TAG_SHORT,   /* a frame; or nothing, to keep the peer polling */
	TAG_LONG,    /* the frame's length, as a uint32_t */
};

enum control_kind {
	CONTROL_OPEN,	/* a dial's greeting follows */
	CONTROL_REFUSE, /* the answer to an open that nobody takes */
	CONTROL_CLOSE,
	CONTROL_CREDIT,
};

enum {
	TAKES_BARE_PAYLOADS = 1 << 0,
	TAKES_LENGTHS_IN_TAGS = 1 << 1,
};

struct control {
	uint32_t kind;
	uint32_t conn_id;
	union {
		uint64_t credit;
		uint64_t abilities; /* in an open */
	};
	uint64_t from, to; /* endpoints */
	uint64_t serial;   /* the sender's connection */
	uint64_t answers;  /* the receiver's connection, or 0 in a dial */
};

struct offer {
	uint64_t version;
	uint64_t token;
	uint64_t endpoint;
	uint64_t serial;
	uint64_t rank;
};

#endif
