/*
 * Rails: one transport over several NICs.
 *
 * This layer is itself a transport, wrapped around one that has
 * WEFT_TRANSPORT_RAILS.  With one NIC it is left out.  A rail is a NIC of ours,
 * and a lane is a connection of the inner transport between a rail and one of
 * the peer's.  Frames take one lane, long puts and gets take all, and what a
 * lane had under way when it failed is repeated on the others.
 *
 * An RDMA transport is opened once for each rail.  One that adopts sockets is
 * opened once, and given a socket for each lane.
 */
#ifndef WEFT_RAIL_RAIL_H
#define WEFT_RAIL_RAIL_H

#include "cm/cm_sock.h"
#include "transport/route.h"

/* weft_pds.open_rails. */
int weft_rails_open(struct weft_pd_slot *slot,
		    const struct weft_settings *settings, char *why);

/* A route with one NIC, whose peer may have several. */

/* Adds what the peer needs in order to choose among its rails. */
void weft_rails_label_offer(const struct weft_route *route,
			    struct weft_offer *offer);
/* Reduces the peer's offer to that of one rail.  *rail is what
 * weft_rails_find_key takes, or -1 if the peer's keys are plain. */
int weft_rails_narrow_offer(const struct weft_route *route,
			    struct weft_offer *offer, int *rail, char *why);
/* Narrows a packed key to one rail's.  Returns false if it has none. */
bool weft_rails_find_key(int rail, const void **packed, size_t *length);

/* The rest is for a route with WEFT_ON_RAILS, and its connections. */

/* Whether the connection began with several lanes, or may get them. */
bool weft_rails_can_fail_over(const struct weft_conn *conn);
/* Appends the route's fields of FI_WEFT_STATS. */
void weft_rails_print_stats(const struct weft_route *route, char *line,
			    size_t size);

/* Lanes that are sockets. */

struct weft_rail_path {
	struct in6_addr from, to;
	struct weft_join_ticket ticket;
};

/* The sockets that the connecting side should add.  `paths` has room for
 * WEFT_RAILS_MAX.  Returns how many. */
size_t weft_rails_plan_sockets(const struct weft_conn *conn,
			       struct weft_rail_path *paths);
/* Takes over an authenticated socket, or frees it.  `ticket` is the caller's,
 * or NULL if it is we who called, as the plan said for sock->lane. */
void weft_rails_add_socket(struct weft_conn *conn, struct weft_cm_sock *sock,
			   const struct weft_join_ticket *ticket);
/* To be called about twice a second.  Gives up sockets that are silent while
 * another is not.  Returns a negative code if all are silent for good. */
int weft_rails_check_sockets(struct weft_conn *conn, uint64_t timeout);

#endif
