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
 * carries DOORBELL and PARCEL both ways.
 */
#ifndef WEFT_DISPATCH_NOTE_H
#define WEFT_DISPATCH_NOTE_H

#include "dispatch/name.h"
#include "dispatch/registry.h"

enum {
	WEFT_NOTE_MAGIC = 0x74666557, /* "Weft" */
	WEFT_WIRE_VERSION = 1,	      /* covers frames too */
	WEFT_AUTH_KEY_MAX = 64,
};

enum weft_note_type {
	WEFT_NOTE_HELLO = 1,
	WEFT_NOTE_WELCOME,  /* the listener's incarnation */
	WEFT_NOTE_BUSY,	    /* the listener is dialling too, and wins */
	WEFT_NOTE_SELF,	    /* the listener is the dialler */
	WEFT_NOTE_REJECT,   /* a text */
	WEFT_NOTE_OFFER,    /* a transport's name, then its data */
	WEFT_NOTE_ANSWER,   /* the same */
	WEFT_NOTE_DECLINE,  /* a text */
	WEFT_NOTE_DOORBELL, /* poll now */
	WEFT_NOTE_PARCEL,   /* descriptors for a frame that follows */
	WEFT_NOTE_PING, /* the first frame is late: is the listener running? */
	WEFT_NOTE_PONG,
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
	uint64_t auth_key_size;
	uint8_t auth_key[WEFT_AUTH_KEY_MAX];
};

enum {
	WEFT_NOTE_MAX = WEFT_TRANSPORT_NAME + WEFT_OFFER_SIZE
};

_Static_assert(sizeof(struct weft_note) == 12, "wire layout");
_Static_assert(sizeof(struct weft_hello) == 192, "wire layout");

#endif
