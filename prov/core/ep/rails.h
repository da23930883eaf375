/*
 * What the handshake does for a connection with rails.
 *
 * If its transport adopts sockets, the side that called dials one more for each
 * further rail, and JOINs it to the connection.
 *
 * Otherwise the handshake's socket may be lost with its network interface while
 * a rail still works.  Then both sides close it, its messages travel in frames,
 * and pings show that the peer is alive.  That takes FI_WEFT_TIMEOUT to notice,
 * so pings and a parking's BYE always go both ways.
 */
#ifndef WEFT_EP_RAILS_H
#define WEFT_EP_RAILS_H

#include "ep/ep.h"
#include "rail/rail.h"

#define WEFT_RAIL_CHECK (500 * WEFT_MS)

static inline bool weft_peer_can_fail_over(const struct weft_peer *peer)
{
	return peer->conn.flags & WEFT_ON_RAILS && peer->conn.handle &&
	       weft_rails_can_fail_over(peer->conn.handle);
}

void weft_peer_start_joining(struct weft_peer *peer);
void weft_peer_stop_joining(struct weft_peer *peer);
/* A socket with a ticket is ready. */
void weft_join_on_connected(struct weft_peer *peer, struct weft_cm_sock *sock);
void weft_join_accept(struct weft_ep *ep, struct weft_conn_request *request);

static inline bool weft_peer_lost_sock(const struct weft_peer *peer)
{
	return peer->conn.heard_at;
}

bool weft_peer_may_lose_sock(const struct weft_peer *peer);
/* Whether its silence may be a failing NIC's: a peer that is only stopped has a
 * kernel that acknowledges our ping. */
bool weft_peer_may_be_failing_over(const struct weft_peer *peer);
/* Sends a parking's BYE in a frame too. */
void weft_peer_repeat_bye(struct weft_peer *peer, const struct weft_bye *bye);
/* Whether disconnecting should wait for that frame. */
bool weft_peer_bye_is_leaving(struct weft_peer *peer);

/* The socket has met an outage.  Returns whether the connection goes on. */
bool weft_peer_outlive_sock(struct weft_peer *peer, const char *why);
/* The peer says that of its own end.  Returns false if it cannot be so. */
bool weft_peer_on_sock_lost(struct weft_peer *peer);
/* Pings such a peer, or fails it. */
void weft_peer_check_pulse(struct weft_peer *peer);

#endif
