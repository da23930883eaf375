/*
 * Reaching a listener by its name: on its Unix socket, or else at each of its
 * IP addresses, best first and staggered.  An address may lead nowhere, or to
 * another host that takes the call and says nothing, so the race goes on until
 * a socket has answered HELLO.
 */
#ifndef WEFT_CM_DIAL_H
#define WEFT_CM_DIAL_H

#include "cm/cm_sock.h"

enum {
	WEFT_DIAL_TARGETS = 6,
	WEFT_DIAL_REASON = 128,
};

struct weft_dial_target {
	struct in6_addr ip;
	struct weft_cm_sock *sock; /* or NULL */
	int error;		   /* negative once it has failed */
	char why[WEFT_DIAL_REASON];
};

struct weft_dial {
	/* The owner sets these before weft_dial_start. */
	struct weft_name name;
	struct in6_addr first; /* tried ahead of the rest, if the name has it */
	bool wants_tcp;	       /* even to a listener on this host */
	int epoll_fd;
	void *owner; /* of the sockets */
	uint64_t timeout;
	/* Sends HELLO.  Returns as weft_cm_sock_send does. */
	int (*greet)(struct weft_cm_sock *sock);

	bool local;	/* the only target is the Unix socket */
	bool none_here; /* no Unix socket has the name */
	size_t count, started;
	uint64_t next_start; /* of the next target */
	uint64_t deadline;   /* for connect(2) */
	struct weft_dial_target targets[WEFT_DIAL_TARGETS];
};

void weft_dial_start(struct weft_dial *dial);
/* Closes its sockets. */
void weft_dial_stop(struct weft_dial *dial);

/* Starts and expires targets.  Returns when to be called again. */
uint64_t weft_dial_run(struct weft_dial *dial);
/* A socket in WEFT_SOCK_CONNECTING is ready.  It may be gone afterwards. */
void weft_dial_connected(struct weft_dial *dial, struct weft_cm_sock *sock);
/* Frees a socket that did not reach the listener. */
void weft_dial_drop(struct weft_dial *dial, struct weft_cm_sock *sock,
		    int status, const char *why);
/* Leaves the socket to the owner, and closes the rest. */
void weft_dial_take(struct weft_dial *dial, struct weft_cm_sock *sock);

/* Whether any socket is in that state. */
bool weft_dial_has(const struct weft_dial *dial, enum weft_cm_sock_state state);
/* 0 while there is hope.  Otherwise the most telling of the errors, with each
 * address's reason in `why`. */
int weft_dial_failure(const struct weft_dial *dial, char *why);

#endif
