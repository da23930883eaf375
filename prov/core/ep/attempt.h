/*
 * The state of the connecting side of a handshake.  handshake_dial.c gets it a
 * socket, and handshake_connect.c offers the transports on that.
 */
#ifndef WEFT_EP_ATTEMPT_H
#define WEFT_EP_ATTEMPT_H

#include "cm/dial.h"
#include "ep/handshake.h"

struct weft_attempt {
	size_t turn;	 /* the index of the route being tried */
	bool turn_over;	 /* its transport has failed; the timer moves on */
	bool self;	 /* the peer is this endpoint */
	bool unasked;	 /* no operation waits for the result */
	uint64_t serial; /* for HELLO */
	char reasons[WEFT_ATTEMPT_REASONS]; /* why each route has failed */

	struct weft_dial dial;
	bool admitted;	    /* the cache has allowed it a socket */
	bool was_reset;	    /* the peer accepted a socket, and then closed it */
	unsigned int wins;  /* calls of the peer's that it has turned away */
	uint64_t deadline;  /* for a peer that is not listening yet */
	uint64_t pause;	    /* nanoseconds before the next try */
	uint64_t redial_at; /* when the current pause ends, or 0 */
	int socket_error;   /* negative once no socket will reach the peer */
	char socket_why[WEFT_REASON_SIZE];
};

/* In handshake_connect.c: goes on with the current route. */
void weft_attempt_advance(struct weft_peer *peer);

/* In handshake_dial.c. */
void weft_attempt_init_dial(struct weft_peer *peer);
struct weft_hello weft_attempt_hello(const struct weft_peer *peer);
/* Returns whether there is something to wait for. */
bool weft_attempt_dial(struct weft_peer *peer);
/* An event of one of the dial's sockets. */
void weft_attempt_on_dial(struct weft_peer *peer, struct weft_cm_sock *sock);
/* The peer's timer, while it has neither socket nor connection. */
void weft_attempt_on_dial_timer(struct weft_peer *peer);
/* The socket is of no more use.  Dials again, or goes on without one. */
void weft_attempt_lose_sock(struct weft_peer *peer, int status,
			    const char *why);

#endif
