/* An endpoint's name, routes and peers.  Its endpoint's lock guards it. */
#ifndef WEFT_DISPATCH_STATION_H
#define WEFT_DISPATCH_STATION_H

#include "base/service.h"
#include "dispatch/peer.h"

/* What the layer above does for this one. */
struct weft_station_hooks {
	/* A zeroed peer, inside whatever that layer keeps for one.  `name` is
	 * NULL if another peer has it. */
	struct weft_peer *(*create)(struct weft_station *station,
				    const struct weft_name *name);
	void (*destroy)(struct weft_peer *peer);
	void (*opened)(struct weft_route *route);
	/* Both sides have connected: send the first frame. */
	void (*connected)(struct weft_peer *peer);
	void (*dying)(struct weft_peer *peer);
	/* A count that grows with each message from the peer. */
	uint64_t (*received)(struct weft_peer *peer);
	/* A failed peer's last frame is in, and its connection about to go. */
	void (*ending)(struct weft_peer *peer);
	/* The connection is gone, though `route` is still set.  Unless the peer
	 * has failed, another will be tried. */
	void (*detached)(struct weft_peer *peer);
};

struct weft_station {
	struct weft_route *opened[WEFT_ROUTE_MAX];
	size_t open_count;
	/* For route.c.  Polls before the `next_look`th pass over idle routes.
	 */
	_Atomic uint64_t next_look;
	uint64_t polls, stride, looked, idle_due;

	const struct weft_station_hooks *hooks;
	const struct weft_host *host;
	const struct weft_settings *settings;
	const struct weft_selection *selection;
	struct weft_client *client;

	struct weft_name name;
	uint64_t incarnation;
	uint64_t calls; /* that it has begun */
	uint8_t auth_key[WEFT_AUTH_KEY_MAX];
	size_t auth_key_size;
	bool listening;

	int epoll_fd; /* the listeners and every link */
	int unix_fd, tcp_fd;
	int spare_fd; /* given up to tell a dialler that we have none */
	TAILQ_HEAD(, weft_link) strangers;
	size_t stranger_count;
	uint64_t accept_due;

	struct weft_peer *table;
	LIST_HEAD(, weft_peer) peers, timed;
	_Atomic uint64_t due; /* of the next control call; read unlocked */

	struct weft_route routes[WEFT_ROUTE_MAX];
};

/* The caller has zeroed it and set the five pointers from `hooks` on. */
int weft_station_init(struct weft_station *station, char *why);
/* Fails every peer. */
void weft_station_destroy(struct weft_station *station);

/* Takes a name: `chosen`, or if that is NULL one of our own making. */
int weft_station_listen(struct weft_station *station,
			const struct weft_name *chosen, char *why);
void weft_station_stop_listening(struct weft_station *station);

/* Opens the routes that must be open before a peer asks for them.  Without
 * `collective`, leaves those that wait for others, and returns 1 if any. */
int weft_station_open_routes(struct weft_station *station, bool collective,
			     char *why);

/* Handles socket events and timers.  Not from a transport's callback. */
void weft_station_control(struct weft_station *station);
void weft_station_wake_by(struct weft_station *station, uint64_t due);

/* weft_host.accept. */
struct weft_peer *weft_station_accept(struct weft_route *route,
				      struct weft_conn *conn,
				      const void *greeting, size_t length);

#endif
