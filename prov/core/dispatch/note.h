/*
 * What travels on the handshake's socket.
 *
 *     dialler                       listener
 *     HELLO             ->
 *                       <-          WELCOME, or BUSY, SELF or REJECT and close
 *     OFFER             ->
 *                       <-          ANSWER, or DECLINE and the dialler offers
 *                                   its next transport
 *     a frame on the transport ->
 *                       <-          a frame on the transport
 *
 * The socket then stays open.  Its closing tells of the peer's death, and it
 * carries DOORBELL, PARCEL, PING, PONG and FAREWELL both ways.
 */
#ifndef WEFT_DISPATCH_NOTE_H
#define WEFT_DISPATCH_NOTE_H

#include "dispatch/name.h"
#include "dispatch/registry.h"

enum {
	WEFT_NOTE_MAGIC = 0x74666557, /* "Weft" */
	WEFT_WIRE_VERSION = 2,	      /* covers frames too */
	WEFT_AUTH_KEY_MAX = 64,
};

enum weft_note_type {
	WEFT_NOTE_HELLO = 1,
	WEFT_NOTE_WELCOME,  /* a weft_welcome */
	WEFT_NOTE_BUSY,	    /* the listener is dialling too, and wins */
	WEFT_NOTE_SELF,	    /* the listener is the dialler */
	WEFT_NOTE_REJECT,   /* a text */
	WEFT_NOTE_OFFER,    /* a transport's name, then its data */
	WEFT_NOTE_ANSWER,   /* the same */
	WEFT_NOTE_DECLINE,  /* a text */
	WEFT_NOTE_DOORBELL, /* poll now */
	WEFT_NOTE_PARCEL,   /* descriptors for a frame that follows */
	WEFT_NOTE_PING,	    /* is the other side running? */
	WEFT_NOTE_PONG,
	WEFT_NOTE_FAREWELL, /* a weft_farewell */
	/* In place of HELLO, from our own user and host, and then the answer.
	 */
	WEFT_NOTE_WHO,
	WEFT_NOTE_NAME,
};

struct weft_note {
	uint32_t magic;
	uint16_t version;
	uint8_t type;
	uint8_t round; /* which offer an answer is to */
	uint32_t length;
};

struct weft_hello {
	struct weft_name to, from;
	uint64_t incarnation;
	/* The dialler's count of calls, if it has lost a connection to the
	 * listener before.  Otherwise 0. */
	uint64_t serial;
	uint64_t auth_key_size;
	uint8_t auth_key[WEFT_AUTH_KEY_MAX];
};

struct weft_welcome {
	uint64_t incarnation;
	uint64_t serial; /* the listener's count of calls so far */
};

enum weft_leaving {
	WEFT_STAYING, /* no farewell has come */
	WEFT_EXITING, /* later exit handlers may still send and receive */
	WEFT_DISCONNECTED,
	WEFT_CLOSED,
};

/* The counts are of messages, as in protocol/stream.h. */
struct weft_farewell {
	uint64_t leaving; /* enum weft_leaving */
	uint64_t sent, received;
};

enum {
	WEFT_NOTE_MAX = WEFT_TRANSPORT_NAME + WEFT_OFFER_SIZE
};

_Static_assert(sizeof(struct weft_note) == 12, "wire layout");
_Static_assert(sizeof(struct weft_hello) == 200, "wire layout");

#endif
