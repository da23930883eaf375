/*
 * An address that others can connect to.  A listener accepts sockets, reads the
 * first message of the handshake, and checks the secret and the auth_key.  Its
 * owner then accepts or refuses each request.  It needs no endpoint, and does
 * nothing between its owner's calls.
 */
#ifndef WEFT_CM_LISTENER_H
#define WEFT_CM_LISTENER_H

#include "base/settings.h"
#include "cm/cm_sock.h"

/* An authenticated HELLO, CONNECT, FAREWELL or JOIN. */
struct weft_conn_request {
	struct weft_cm_sock *sock; /* the owner's, to keep or free */
	struct weft_hello hello;
	struct weft_ips ips; /* where the caller says that it listens */
};

/* Whether a caller that waits may have a descriptor. */
enum weft_room {
	WEFT_ROOM_NOW,
	WEFT_ROOM_LATER,
	WEFT_ROOM_NEVER,
};

struct weft_listener {
	struct weft_name name;
	struct weft_ips ips; /* every address at which it listens */
	/* Random, and shown only to those whom its owner calls.  Its hash, the
	 * incarnation, is public.  So a name does not suffice to claim it. */
	uint64_t credential[2], incarnation;
	/* The owner sets these four before listening.  `room` may be NULL. */
	enum weft_room (*room)(struct weft_listener *listener);
	void (*on_request)(struct weft_listener *listener,
			   struct weft_conn_request *request);
	uint8_t auth_key[WEFT_AUTH_KEY_MAX];
	size_t auth_key_size;
	bool listening;
	bool passive;  /* it takes CONNECT, and nothing else */
	bool scalable; /* it takes calls for every member of its name */
	/* It is bound to every address, but FI_WEFT_IFACE allows only `ips`. */
	bool only_at_ips;

	const struct weft_settings *settings;
	int epoll_fd;	     /* the owner's */
	int unix_fd, tcp_fd; /* listening sockets, or -1 */
	int spare_fd; /* closed at the descriptor limit, to tell a peer of it */
	uint64_t accept_due; /* when to try accept again, or WEFT_NEVER */
	/* Accepted sockets whose HELLO is not in yet, oldest first. */
	TAILQ_HEAD(, weft_cm_sock) unauthenticated;
	size_t unauthenticated_count;
};

/* Its sockets join `epoll_fd`, with a weft_cm_sock as their pointer, or NULL
 * for those that listen. */
int weft_listener_init(struct weft_listener *listener,
		       const struct weft_settings *settings, int epoll_fd,
		       char *why);
/* Listens at a node and service. */
int weft_listener_listen_at(struct weft_listener *listener,
			    const struct weft_name *chosen, char *why);
/* Makes up a name with a secret and the location, and opens the sockets that
 * are asked for. */
int weft_listener_listen(struct weft_listener *listener, bool local, bool tcp,
			 const struct weft_location *location, char *why);
/* Makes it a member of a scalable endpoint, whose sockets are `whole`'s.  Call
 * it before using the incarnation, and again once `whole` listens. */
void weft_listener_follow(struct weft_listener *listener,
			  const struct weft_listener *whole,
			  unsigned int member);
/* Closes every socket.  It may listen again. */
void weft_listener_stop(struct weft_listener *listener);

/* A listening socket is readable. */
void weft_listener_accept(struct weft_listener *listener);
/* A socket in WEFT_SOCK_UNAUTHENTICATED or WEFT_SOCK_FORWARDED is ready. */
void weft_listener_read(struct weft_listener *listener,
			struct weft_cm_sock *sock);
void weft_listener_run_timers(struct weft_listener *listener);
/* When to call that next. */
uint64_t weft_listener_due(const struct weft_listener *listener);

/* That of member 0. */
uint64_t weft_incarnation_of(const uint64_t *credential);
/* With which its owner calls that name. */
struct weft_hello weft_listener_hello(const struct weft_listener *listener,
				      const struct weft_name *to);
/* Returns what is wrong with a HELLO, or NULL. */
const char *weft_listener_check(const struct weft_listener *listener,
				const void *bytes, size_t length,
				struct weft_hello *hello);
/* The application has rejected a CONNECT.  Frees the request's socket. */
void weft_conn_request_refuse(struct weft_conn_request *request,
			      const void *data, size_t size);
/* Tells the peer why, and frees the request's socket. */
void weft_conn_request_reject(struct weft_conn_request *request,
			      const char *why);

#endif
