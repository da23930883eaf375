#include "ep/handshake.h"

#include <unistd.h>

#include "base/log.h"
#include "ep/adoption.h"
#include "ep/grace.h"
#include "ep/park.h"
#include "ep/peer_cm.h"
#include "ep/rails.h"

/* Whether the first transport to be offered will carry on over the socket. */
static bool wants_tcp(const struct weft_ep *ep)
{
	for (size_t i = 0; i < ep->domain->selection.count; i++)
		if (!ep->routes.all[i].refusal)
			return ep->routes.all[i].ops.adopt;
	return false;
}

void weft_handshake_init_dial(const struct weft_ep *ep, struct weft_dial *dial)
{
	dial->timeout = ep->domain->settings.timeout;
	dial->wants_tcp = wants_tcp(ep);
	dial->epoll_fd = ep->epoll_fd;
}

bool weft_handshake_is_pending(struct weft_peer *peer)
{
	struct weft_route *route = peer->conn.route;

	for (int i = 0;
	     peer->state == WEFT_PEER_CONNECTING && i < WEFT_DRAIN_POLLS; i++)
		if (route->ops.poll(route->iface) <= 0)
			break;
	return peer->state == WEFT_PEER_CONNECTING;
}

void weft_handshake_finish(struct weft_peer *peer)
{
	bool we_called = peer->attempt;
	char text[WEFT_NAME_TEXT];

	weft_handshake_end_attempt(peer);
	/* It had not gone, and a loss is told before any later success. */
	if (peer->was_connected || peer->has_failed)
		weft_grace_end(peer->ep);
	peer->state = WEFT_PEER_CONNECTED;
	peer->was_connected = true;
	peer->failed_attempts = 0;
	peer->reconnect = peer->pinged = false;
	peer->doubted_at = peer->echo = peer->pong_at = 0;
	if (peer->conn.route->ops.flags)
		peer->conn.flags |=
			peer->conn.route->ops.flags(peer->conn.handle) &
			(WEFT_TRANSPORT_SOCKET | WEFT_TRANSPORT_PINS);
	if (peer->sock)
		weft_peer_establish_sock(peer);
	if (we_called)
		weft_peer_start_joining(peer);
	weft_cache_add(peer);
	weft_inform("peer %s is reached by %s",
		    weft_name_print(FI_FORMAT_UNSPEC, &peer->name, text),
		    peer->conn.route->name);
}

void weft_handshake_end_connection(struct weft_peer *peer)
{
	if (peer->state == WEFT_PEER_CONNECTED &&
	    peer->conn.parking == WEFT_PARKING_DONE)
		weft_park_finish(peer);
	if (peer->state == WEFT_PEER_CONNECTED)
		weft_peer_fail(peer, -FI_ECONNRESET,
			       "it lost the connection, and reconnected");
	if (peer->state == WEFT_PEER_DRAINING)
		weft_peer_teardown(peer);
}

void weft_handshake_make_way(struct weft_peer *peer)
{
	weft_peer_hold(peer);
	weft_handshake_end_connection(peer);
	peer->was_failed = peer->state == WEFT_PEER_FAILED;
	weft_peer_reset(peer);
	peer->state = WEFT_PEER_CONNECTING;
	weft_connection_detach(peer);
	weft_handshake_end_attempt(peer);
	weft_peer_close_sock(peer);
	weft_peer_drop(peer);
}

/* Whether it has one NIC, and the peer may have several. */
static bool has_one_rail(const struct weft_route *route)
{
	return (route->info.flags & (WEFT_TRANSPORT_RAILS | WEFT_ON_RAILS)) ==
	       WEFT_TRANSPORT_RAILS;
}

int weft_offer_prepare(struct weft_peer *peer, struct weft_route *route,
		       struct weft_offer *offer, char *why)
{
	struct weft_conn *conn;
	int ret = weft_ep_open_route(peer->ep, route, why);

	offer->length = 0;
	offer->fd_count = offer->pid = 0;
	if (ret)
		return ret;
	if (route->info.flags & WEFT_TRANSPORT_LOCAL && peer->sock &&
	    !peer->sock->local)
		return weft_explain(why, -FI_EHOSTUNREACH,
				    "the peer has another host, network "
				    "namespace or user");
	ret = route->ops.prepare(route->iface, peer, offer, &conn, why);
	if (ret)
		offer->fd_count = 0;
	else
		weft_connection_attach(peer, route, conn);
	if (!ret && has_one_rail(route))
		weft_rails_label_offer(route, offer);
	return weft_explain_limit(why, ret);
}

int weft_offer_connect(struct weft_peer *peer, struct weft_offer *offer,
		       char *why)
{
	const struct weft_route *route = peer->conn.route;
	int ret = has_one_rail(route)
			  ? weft_rails_narrow_offer(route, offer,
						    &peer->conn.peer_rail, why)
			  : 0;

	return ret ? ret : route->ops.connect(peer->conn.handle, offer, why);
}

void weft_offer_close(struct weft_offer *offer)
{
	while (offer->fd_count)
		close(offer->fds[--offer->fd_count]);
}

int weft_offer_send(struct weft_peer *peer, enum weft_cm_msg_type type,
		    const struct weft_offer *offer, char *why)
{
	char body[WEFT_CM_MSG_MAX];
	int ret;

	memcpy(body, peer->conn.route->name, WEFT_TRANSPORT_NAME);
	memcpy(body + WEFT_TRANSPORT_NAME, offer->data, offer->length);
	ret = weft_cm_sock_send(peer->sock, type, body,
				WEFT_TRANSPORT_NAME + offer->length, offer->fds,
				peer->sock->local ? offer->fd_count : 0);
	if (!ret)
		return 0;
	errno = -ret;
	return weft_explain_errno(why, "send our offer");
}

int weft_offer_take(struct weft_peer *peer, char *why)
{
	struct weft_cm_sock *sock = peer->sock;
	struct weft_offer offer = {.fd_count = sock->fds.count,
				   .pid = sock->pid};
	int ret;

	if (sock->msg.length < WEFT_TRANSPORT_NAME ||
	    strcmp(sock->body, peer->conn.route->name) != 0)
		return weft_explain(why, -FI_EINVAL, "its offer is malformed");
	if (sock->fds.lost) {
		errno = EMFILE;
		return weft_explain_errno(why, "receive its descriptors");
	}
	offer.length = sock->msg.length - WEFT_TRANSPORT_NAME;
	memcpy(offer.data, sock->body + WEFT_TRANSPORT_NAME, offer.length);
	memcpy(offer.fds, sock->fds.fds, sizeof(offer.fds));
	ret = weft_offer_connect(peer, &offer, why);
	weft_fds_close(&sock->fds);
	return weft_explain_limit(why, ret);
}

/* ETOOMANYREFS: this user has more descriptors in flight than ulimit -n. */
bool weft_offer_met_shortage(const struct weft_route *route, int status)
{
	return status == -ETOOMANYREFS || status == -FI_EMFILE ||
	       status == -ENFILE || status == -FI_ENOSPC ||
	       (status == -FI_ENOMEM && route->connections);
}

bool weft_offer_relieve(struct weft_ep *ep, const struct weft_route *route,
			int status)
{
	bool of_descriptors = status == -FI_EMFILE || status == -ENFILE;

	/* Those in flight land as their receivers run, and slow peers are
	 * waited for. */
	return status == -ETOOMANYREFS ||
	       weft_cache_relieve(ep, of_descriptors ? NULL : route);
}
