/* The accepting side of the handshake: it answers each offer of a transport. */
#include "base/log.h"
#include "ep/adoption.h"
#include "ep/connected.h"
#include "ep/farewell.h"
#include "ep/handshake.h"
#include "ep/identity.h"
#include "ep/peer_cm.h"
#include "ep/rails.h"

static void make_way(struct weft_peer *peer, const struct weft_hello *hello)
{
	weft_handshake_make_way(peer);
	weft_peer_set_incarnation(peer, hello->incarnation);
	peer->serial = hello->serial;
}

static void send_welcome(const struct weft_ep *ep, struct weft_cm_sock *sock,
			 enum weft_cm_msg_type type)
{
	struct weft_welcome welcome = {ep->listener.incarnation, ep->attempts};

	weft_cm_sock_send(sock, type, &welcome, sizeof(welcome), NULL, 0);
}

void weft_handshake_admit(struct weft_peer *peer,
			  const struct weft_conn_request *request)
{
	make_way(peer, &request->hello);
	weft_identity_learn(peer, request);
	request->sock->state = WEFT_SOCK_WELCOMED;
	request->sock->owner = peer;
	peer->sock = request->sock;
}

void weft_handshake_accept(struct weft_listener *listener,
			   struct weft_conn_request *request)
{
	struct weft_ep *ep = weft_container(listener, struct weft_ep, listener);
	struct weft_cm_sock *sock = request->sock;
	enum weft_verdict verdict;
	struct weft_peer *peer;

	if (sock->msg.type == WEFT_CM_FAREWELL) {
		weft_farewell_take(ep, request);
		weft_cm_sock_free(sock);
		return;
	}
	if (sock->msg.type == WEFT_CM_JOIN) {
		weft_join_accept(ep, request);
		return;
	}
	if (ep->connected && !weft_connected_awaits(ep, &request->hello.from)) {
		weft_conn_request_reject(
			request, "a connected endpoint takes no other call");
		return;
	}
	if (request->hello.incarnation == listener->incarnation) {
		weft_cm_sock_send_text(sock, WEFT_CM_SELF, "");
		weft_cm_sock_free(sock);
		return;
	}
	verdict = weft_identify(ep, request, &peer);
	if (verdict == WEFT_VERDICT_TAKEN) {
		weft_conn_request_reject(
			request, "its name is that of another live peer");
	} else if (verdict != WEFT_VERDICT_ACCEPT) {
		if (verdict == WEFT_VERDICT_BUSY)
			send_welcome(ep, sock, WEFT_CM_BUSY);
		else
			weft_cm_sock_send_text(sock, WEFT_CM_LATER, "");
		weft_cm_sock_free(sock);
	} else if (!peer) {
		weft_conn_request_reject(request,
					 "the listener is out of memory");
	} else {
		weft_handshake_admit(peer, request);
		send_welcome(ep, sock, WEFT_CM_WELCOME);
	}
}

static int answer_offer(struct weft_peer *peer, struct weft_route *route,
			char *why)
{
	struct weft_offer offer;
	int ret = weft_offer_prepare(peer, route, &offer, why);

	if (!ret)
		ret = weft_offer_take(peer, why);
	if (!ret)
		ret = weft_peer_lend_sock(peer, why);
	if (!ret)
		ret = weft_offer_send(peer, WEFT_CM_ANSWER, &offer, why);
	weft_offer_close(&offer);
	return ret;
}

static struct weft_route *route_named(struct weft_ep *ep, const char *name)
{
	for (size_t i = 0; i < ep->domain->selection.count; i++)
		if (!strcmp(ep->routes.all[i].name, name))
			return &ep->routes.all[i];
	return NULL;
}

static void handle_offer(struct weft_peer *peer)
{
	struct weft_cm_sock *sock = peer->sock;
	struct weft_route *route = route_named(peer->ep, sock->body);
	char why[WEFT_REASON_SIZE] = "FI_WEFT_TRANSPORT does not list it";
	bool shortage;
	int ret;

	weft_connection_detach(peer);
	sock->round = sock->msg.round;
	ret = route ? answer_offer(peer, route, why) : -FI_ENOENT;
	if (!ret)
		return;
	weft_connection_detach(peer);
	weft_fds_close(&sock->fds);
	shortage = route && weft_offer_met_shortage(route, ret);
	if (shortage && weft_offer_relieve(peer->ep, route, ret)) {
		weft_cm_sock_send_text(sock, WEFT_CM_LATER, "");
		return;
	}
	weft_cm_sock_send_text(
		sock, shortage ? WEFT_CM_REJECT : WEFT_CM_DECLINE, why);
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
	uint64_t job = weft_name_job(&peer->name);
	bool same_job = job && job == weft_name_job(&peer->ep->listener.name);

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
	if (fault || !ep->listener.listening ||
	    (ep->connected && !weft_connected_awaits(ep, &hello.from)))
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
