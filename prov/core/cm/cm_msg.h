/*
 * The messages of the handshake, which travel on its socket.
 *
 *     connecting side               accepting side
 *     HELLO             ->
 *                       <-          WELCOME; or BUSY, LATER, SELF, ELSEWHERE or
 *                                   REJECT, and close
 *     OFFER             ->
 *                       <-          ANSWER; or LATER, and it is offered again;
 *                                   or DECLINE, and the next transport is
 *     a frame on the transport ->
 *                       <-          a frame on the transport
 *
 * The socket then stays open.  Its closing tells of the peer's death, and it
 * carries DOORBELL, FDS, PING, PONG and BYE both ways.  If the transport adopts
 * it after ANSWER, the last three travel in frames.  ep/handshake.h has the two
 * sides.
 *
 * A connected endpoint sends CONNECT to a passive one, in place of HELLO.
 * PENDING comes back at once.  When the application has decided, REFUSE
 * follows, or ACCEPT in place of WELCOME.
 */
#ifndef WEFT_CM_CM_MSG_H
#define WEFT_CM_CM_MSG_H

#include "cm/name.h"
#include "transport/registry.h"

enum {
	WEFT_CM_MAGIC = 0x74666557, /* "Weft" */
	WEFT_WIRE_VERSION = 3,	    /* covers frames too */
	WEFT_AUTH_KEY_MAX = 64,
	WEFT_CM_DATA_MAX = 256, /* FI_OPT_CM_DATA_SIZE */
};

enum weft_cm_msg_type {
	WEFT_CM_HELLO = 1,
	WEFT_CM_WELCOME, /* a weft_welcome */
	/* A weft_welcome.  The listener has a connection to the caller, or is
	 * making one that wins. */
	WEFT_CM_BUSY,
	WEFT_CM_SELF,	  /* both sides are one endpoint */
	WEFT_CM_REJECT,	  /* a text */
	WEFT_CM_OFFER,	  /* a transport's name, then its data */
	WEFT_CM_ANSWER,	  /* the same */
	WEFT_CM_DECLINE,  /* a text */
	WEFT_CM_DOORBELL, /* poll now */
	WEFT_CM_FDS,	  /* descriptors for a frame that follows */
	WEFT_CM_PING,	  /* is the other side running? */
	WEFT_CM_PONG,
	WEFT_CM_BYE, /* a weft_bye */
	/* In place of HELLO, from our own user and host, and then the answer.
	 */
	WEFT_CM_WHO,
	WEFT_CM_NAME,
	WEFT_CM_LATER,	   /* it cannot be done just now */
	WEFT_CM_ELSEWHERE, /* a text: this is not the endpoint that was meant */
	WEFT_CM_FAREWELL,  /* in place of HELLO: a weft_farewell */
	WEFT_CM_JOIN,	   /* in place of HELLO: a weft_join */
	WEFT_CM_SOCKET_LOST, /* only in a frame: see ep/rails.h */
	WEFT_CM_CONNECT,     /* a weft_connect */
	WEFT_CM_PENDING,
	WEFT_CM_ACCEPT, /* a weft_accept */
	WEFT_CM_REFUSE, /* the application's private data */
};

struct weft_cm_msg {
	uint32_t magic;
	uint16_t version;
	uint8_t type;
	uint8_t round;	 /* which offer an answer is to */
	uint32_t length; /* of the body that follows */
};

/* Up to WEFT_IPS_MAX addresses follow it: those at which the sender listens. */
struct weft_hello {
	struct weft_name to, from;
	/* The sender's, as in struct weft_listener. */
	uint64_t incarnation, credential[2];
	/* One that doubts the sender's name calls that name, and echoes the
	 * nonce.  Otherwise `echo` is 0. */
	uint64_t nonce, echo;
	/* The sender's count of attempts to reconnect, if it has lost a
	 * connection to the listener before.  Otherwise 0.  It tells a new
	 * request from a stale one. */
	uint64_t serial;
	uint64_t auth_key_size;
	uint8_t auth_key[WEFT_AUTH_KEY_MAX];
};

struct weft_welcome {
	uint64_t incarnation;
	uint64_t serial; /* the listener's own such count so far */
};

enum weft_bye_reason {
	WEFT_BYE_NONE, /* no BYE has come */
	WEFT_BYE_EXIT, /* later exit handlers may still send and receive */
	WEFT_BYE_DISCONNECT,
	WEFT_BYE_CLOSE,
	WEFT_BYE_PARK, /* both sides have agreed: see ep/park.h */
};

/* The counts are of messages, as in ep/stream.h. */
struct weft_bye {
	uint64_t reason; /* enum weft_bye_reason */
	uint64_t sent, received;
};

/* See ep/farewell.h. */
struct weft_farewell {
	struct weft_hello hello;
	struct weft_bye bye;
};

struct weft_join_ticket {
	uint64_t token; /* random, from the listener's offer */
	uint64_t lane;
};

/* A further socket for a connection with rails.  Frames follow at once. */
struct weft_join {
	struct weft_hello hello;
	struct weft_join_ticket ticket;
};

struct weft_cm_data {
	uint64_t size;
	uint8_t bytes[WEFT_CM_DATA_MAX];
};

struct weft_connect {
	struct weft_hello hello;
	struct weft_name shown; /* what the caller's fi_getname gives */
	struct weft_cm_data data;
};

struct weft_accept {
	struct weft_name name; /* of the endpoint that takes the connection */
	struct weft_cm_data data;
};

enum {
	WEFT_CM_MSG_MAX = WEFT_TRANSPORT_NAME + WEFT_OFFER_SIZE
};

_Static_assert(sizeof(struct weft_cm_msg) == 12, "wire layout");
_Static_assert(sizeof(struct weft_hello) == 216, "wire layout");

#endif
