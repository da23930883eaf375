/* The accepting side of the handshake: it answers each offer of a transport. */
#include "base/log.h"
#include "ep/handshake.h"
#include "ep/peer_cm.h"

/* Whether we are connected or connecting to this very process under its name.
 */
static bool is_engaged(const struct weft_peer *peer,
		       const struct weft_hello *hello)
{
	return (peer->state == WEFT_PEER_CONNECTING ||
		peer->state == WEFT_PEER_CONNECTED) &&
	       peer->incarnation == hello->incarnation &&
	       (peer->sock || peer->conn.route);
}

/* When both sides dial, the call of the lower incarnation goes ahead.  A call
 * that is newer than our connection means that the peer has lost that. */
static bool our_attempt_wins(const struct weft_peer *peer,
			     const struct weft_hello *hello)
{
	if (is_engaged(peer, hello))
		return hello->serial <= peer->serial;
	return peer->attempt && peer->state == WEFT_PEER_CONNECTING &&
	       peer->sock && peer->sock->state == WEFT_SOCK_HELLO_SENT &&
	       peer->ep->listener.incarnation < hello->incarnation;
}

/* Makes way for the caller's connection. */
static void make_way(struct weft_peer *peer, const struct weft_hello *hello)
{
	weft_peer_hold(peer);
	if (peer->state == WEFT_PEER_CONNECTED)
		weft_peer_fail(
			peer, -FI_ECONNRESET,
			peer->incarnation == hello->incarnation
				? "it lost the connection, and reconnected"
				: "it restarted");
	if (peer->state == WEFT_PEER_DRAINING)
		weft_peer_teardown(peer);
	peer->was_failed = peer->state == WEFT_PEER_FAILED;
	weft_peer_reset(peer);
	peer->state = WEFT_PEER_CONNECTING;
	weft_connection_detach(peer);
	weft_handshake_end_attempt(peer);
	weft_peer_close_sock(peer);
	peer->incarnation = hello->incarnation;
	peer->serial = hello->serial;
	weft_peer_drop(peer);
}

void weft_handshake_accept(struct weft_listener *listener,
			   struct weft_conn_request *request)
{
	struct weft_ep *ep = weft_container(listener, struct weft_ep, listener);
	const struct weft_hello *hello = &request->hello;
	struct weft_cm_sock *sock = request->sock;
	struct weft_peer *peer = weft_peer_find(ep, &hello->from);
	bool self = hello->incarnation == ep->listener.incarnation;

	/* One that knows us by another of this host's addresses takes us for a
	 * second endpoint, and needs a connection of its own. */
	if (peer && our_attempt_wins(peer, hello) &&
	    !weft_name_equal(&hello->to, &ep->listener.name))
		peer = NULL;
	if (self || (peer && our_attempt_wins(peer, hello))) {
		weft_cm_sock_send_text(sock, self ? WEFT_CM_SELF : WEFT_CM_BUSY,
				       "");
		weft_cm_sock_free(sock);
		return;
	}
	peer = peer ? peer : weft_peer_new(ep, &hello->from);
	if (!peer) {
		weft_conn_request_reject(request,
					 "the listener is out of memory");
		return;
	}
	make_way(peer, hello);
	sock->state = WEFT_SOCK_WELCOMED;
	sock->owner = peer;
	peer->sock = sock;
	weft_cm_sock_send(
		sock, WEFT_CM_WELCOME,
		&(struct weft_welcome){ep->listener.incarnation, ep->attempts},
		sizeof(struct weft_welcome), NULL, 0);
}

static int answer_offer(struct weft_peer *peer, char *why)
{
	struct weft_ep *ep = peer->ep;
	struct weft_route *route = NULL;
	struct weft_offer offer;
	int ret;

	for (size_t i = 0; i < ep->domain->selection.count; i++)
		if (!strcmp(ep->routes.all[i].name, peer->sock->body))
			route = &ep->routes.all[i];
	if (!route)
		return weft_explain(why, -FI_ENOENT,
				    "FI_WEFT_TRANSPORT does not list it");
	ret = weft_offer_prepare(peer, route, &offer, why);
	if (!ret)
		ret = weft_offer_take(peer, why);
	if (!ret)
		ret = weft_offer_send(peer, WEFT_CM_ANSWER, &offer, why);
	weft_offer_close(&offer);
	return ret;
}

static void handle_offer(struct weft_peer *peer)
{
	struct weft_cm_sock *sock = peer->sock;
	char why[WEFT_REASON_SIZE];
	int ret;

	weft_connection_detach(peer);
	sock->round = sock->msg.round;
	ret = answer_offer(peer, why);
	if (!ret)
		return;
	weft_connection_detach(peer);
	weft_cm_sock_send_text(sock, WEFT_CM_DECLINE, why);
	if (ret == -FI_ENOENT || ret == -FI_EHOSTUNREACH)
		return;
	weft_warn("declined an offer of %.31s: %s", sock->body, why);
	if (!sock->shortage)
		sock->shortage = strdup(why);
}

/* The caller hung up.  It may be trying a transport that needs no socket, and
 * what we have queued for it deserves a call of our own.  Two that have given
 * up on each other would call back for ever. */
static void hung_up(struct weft_peer *peer, int status, const char *why)
{
	bool same_job =
		peer->name.job && peer->name.job == peer->ep->listener.name.job;

	if (peer->sock->shortage && !same_job)
		weft_peer_fail(peer, -FI_EHOSTUNREACH,
			       "we declined its connection request: %s",
			       peer->sock->shortage);
	weft_peer_close_sock(peer);
	if (peer->state == WEFT_PEER_CONNECTING && peer->references &&
	    status == -FI_ECONNRESET && !peer->name.by_service &&
	    (!peer->was_failed || same_job)) {
		weft_connection_detach(peer);
		weft_handshake_connect(peer, false);
	} else {
		weft_peer_fail(peer, status, "during the handshake, %s", why);
	}
}

void weft_handshake_read_offer(struct weft_peer *peer)
{
	char why[WEFT_REASON_SIZE];
	int ret;

	if (peer->conn.route && !weft_handshake_is_pending(peer))
		return;
	ret = weft_cm_sock_read(peer->sock, why);
	if (ret == -FI_EAGAIN)
		return;
	if (ret)
		hung_up(peer, ret, why);
	else if (peer->sock->msg.type == WEFT_CM_OFFER)
		handle_offer(peer);
	else if (!weft_peer_handle_cm_msg(peer))
		hung_up(peer, -FI_ECONNABORTED, "it sent a malformed message");
}

struct weft_peer *weft_handshake_accept_direct(struct weft_route *route,
					       struct weft_conn *conn,
					       const void *greeting,
					       size_t length)
{
	struct weft_ep *ep = weft_route_ep(route);
	struct weft_peer *peer = NULL;
	struct weft_hello hello;
	const char *fault =
		weft_listener_check(&ep->listener, greeting, length, &hello);

	if (fault)
		weft_warn("dropped a connection on %s: %s", route->name, fault);
	if (fault || !ep->listener.listening)
		return NULL;
	peer = weft_peer_find(ep, &hello.from);
	/* This is a callback: only a handshake on another route can be torn
	 * down. */
	if (peer &&
	    (peer->state == WEFT_PEER_CONNECTED ||
	     peer->state == WEFT_PEER_DRAINING || peer->conn.route == route))
		return NULL;
	peer = peer ? peer : weft_peer_new(ep, &hello.from);
	if (!peer)
		return NULL;
	make_way(peer, &hello);

	weft_connection_attach(peer, route, conn);
	return peer;
}
