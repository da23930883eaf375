#include "ep/rails.h"

#include "base/log.h"
#include "common/descriptors.h"
#include "ep/adoption.h"
#include "ep/attempt.h"
#include "ep/frame.h"
#include "ep/identity.h"
#include "ep/peer_cm.h"

/* For an answer to a ping, which may have to wait for a failover. */
#define PING_PATIENCE (10 * WEFT_SECOND)
/* For a parking's BYE to leave by a rail. */
#define BYE_PATIENCE (200 * WEFT_MS)

static void give_up_path(const struct in6_addr *ip, uint16_t port, int status)
{
	char text[WEFT_IP_TEXT];

	weft_inform("a new connection has no rail to %s: %s",
		    weft_ip_print(ip, port, text), strerror(-status));
}

static void dial(struct weft_peer *peer, const struct weft_rail_path *path)
{
	uint16_t port = peer->dial_name.port;
	int fd = weft_connect_tcp_from(&path->from, &path->to, port);
	struct weft_cm_sock *sock =
		fd < 0 ? NULL
		       : weft_cm_sock_new(fd, peer->ep->epoll_fd,
					  WEFT_SOCK_CONNECTING);

	if (!sock) {
		give_up_path(&path->to, port, fd < 0 ? fd : -FI_ENOMEM);
		return;
	}
	sock->owner = peer;
	sock->ip = path->to;
	sock->ticket = path->ticket;
	weft_tcp_keep_alive(fd, peer->ep->domain->settings.timeout);
	SLIST_INSERT_HEAD(&peer->conn.joining, sock, join_link);
}

void weft_peer_start_joining(struct weft_peer *peer)
{
	struct weft_rail_path paths[WEFT_RAILS_MAX];
	size_t count;

	/* Other peers need the last descriptors more. */
	if (!weft_peer_is_lent(peer) || !weft_peer_can_fail_over(peer) ||
	    weft_descriptors_are_scarce())
		return;
	count = weft_rails_plan_sockets(peer->conn.handle, paths);
	for (size_t i = 0; i < count; i++)
		dial(peer, &paths[i]);
}

void weft_peer_stop_joining(struct weft_peer *peer)
{
	struct weft_cm_sock *sock;

	while ((sock = SLIST_FIRST(&peer->conn.joining))) {
		SLIST_REMOVE_HEAD(&peer->conn.joining, join_link);
		weft_cm_sock_free(sock);
	}
}

static void add_socket(struct weft_peer *peer, struct weft_cm_sock *sock,
		       const struct weft_join_ticket *ticket)
{
	weft_tcp_allow_stalls(sock->fd, peer->ep->domain->settings.timeout);
	weft_rails_add_socket(peer->conn.handle, sock, ticket);
}

void weft_join_on_connected(struct weft_peer *peer, struct weft_cm_sock *sock)
{
	const struct weft_join join = {weft_attempt_hello(peer), sock->ticket};
	int ret = weft_cm_sock_connected(sock);

	SLIST_REMOVE(&peer->conn.joining, sock, weft_cm_sock, join_link);
	if (!ret)
		ret = weft_cm_sock_send(sock, WEFT_CM_JOIN, &join, sizeof(join),
					NULL, 0);
	if (!ret) {
		add_socket(peer, sock, NULL);
		return;
	}
	give_up_path(&sock->ip, peer->dial_name.port, ret);
	weft_cm_sock_free(sock);
}

void weft_join_accept(struct weft_ep *ep, struct weft_conn_request *request)
{
	struct weft_peer *peer =
		weft_peer_with_incarnation(ep, request->hello.incarnation);
	struct weft_join join;

	if (!peer)
		peer = weft_peer_find(ep, &request->hello.from);
	memcpy(&join, request->sock->body, sizeof(join));
	if (peer && peer->incarnation == request->hello.incarnation &&
	    weft_peer_is_connected(peer) && weft_peer_is_lent(peer) &&
	    weft_peer_can_fail_over(peer))
		add_socket(peer, request->sock, &join.ticket);
	else
		weft_cm_sock_free(request->sock);
}

bool weft_peer_may_lose_sock(const struct weft_peer *peer)
{
	return !weft_peer_is_lent(peer) && weft_peer_can_fail_over(peer);
}

bool weft_peer_may_be_failing_over(const struct weft_peer *peer)
{
	bool unacknowledged = false;

	if (weft_peer_may_lose_sock(peer) && peer->sock && !peer->sock->local)
		weft_tcp_acknowledged(peer->sock->fd, &unacknowledged);
	return unacknowledged;
}

static void lose_sock(struct weft_peer *peer)
{
	if (weft_peer_lost_sock(peer))
		return;
	peer->conn.heard_at = weft_now();
	peer->pinged = false;
	weft_peer_close_sock(peer);
	weft_frame_send_control(
		peer, weft_frame(WEFT_FRAME_CM, 0, WEFT_CM_SOCKET_LOST, 0, 0),
		NULL, 0);
	weft_peers_plan_silence_check(peer->ep, 0);
}

bool weft_peer_outlive_sock(struct weft_peer *peer, const char *why)
{
	char text[WEFT_NAME_TEXT];

	if (!weft_peer_is_connected(peer) || !weft_peer_may_lose_sock(peer))
		return false;
	weft_warn("the socket to peer %s is lost, and its rails carry on: %s",
		  weft_name_print(FI_FORMAT_UNSPEC, &peer->name, text), why);
	lose_sock(peer);
	return true;
}

bool weft_peer_on_sock_lost(struct weft_peer *peer)
{
	if (weft_peer_is_lent(peer) || !(peer->conn.flags & WEFT_ON_RAILS))
		return false;
	lose_sock(peer);
	return true;
}

void weft_peer_repeat_bye(struct weft_peer *peer, const struct weft_bye *bye)
{
	weft_frame_send_control(peer,
				weft_frame(WEFT_FRAME_CM, 0, WEFT_CM_BYE, 0, 0),
				bye, sizeof(*bye));
	peer->conn.bye_until = weft_now() + BYE_PATIENCE;
}

bool weft_peer_bye_is_leaving(struct weft_peer *peer)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);

	return weft_now() < peer->conn.bye_until &&
	       !weft_peer_has_hung_up(peer) &&
	       (!STAILQ_EMPTY(&peer->conn.deferred) || !ops->unsent ||
		ops->unsent(peer->conn.handle));
}

void weft_peer_check_pulse(struct weft_peer *peer)
{
	uint64_t timeout = peer->ep->domain->settings.timeout;
	uint64_t now = weft_now();

	weft_peers_plan_silence_check(peer->ep, WEFT_RAIL_CHECK);
	if (!peer->pinged)
		peer->conn.heard_at = now;
	if (now - peer->conn.heard_at < weft_min(timeout, PING_PATIENCE))
		weft_peer_ping(peer);
	else
		weft_peer_fail(peer, -FI_ETIMEDOUT,
			       "its socket is lost, and it does not answer on "
			       "any rail");
}
