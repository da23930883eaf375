/* The connecting side takes the listed transports in turn until one connects.
 */
#include <unistd.h>

#include "base/log.h"
#include "cm/network.h"
#include "ep/adoption.h"
#include "ep/attempt.h"
#include "ep/connected.h"
#include "ep/peer_cm.h"

/* For the first frame, once a listener that was slow has answered a ping. */
#define LAST_CHANCE WEFT_SECOND

static void record(struct weft_peer *peer, const char *why)
{
	struct weft_attempt *attempt = peer->attempt;

	/* The want of a socket is told once, not for each transport. */
	if (attempt->socket_error &&
	    strstr(attempt->reasons, attempt->socket_why) &&
	    !strcmp(why, attempt->socket_why))
		why = "the same";
	weft_append(attempt->reasons, sizeof(attempt->reasons), "%s%s: %s",
		    *attempt->reasons ? "; " : "",
		    peer->ep->routes.all[attempt->turn].name, why);
}

static void end_turn(struct weft_peer *peer, const char *why)
{
	if (!peer->attempt->turn_over)
		record(peer, why);
	weft_connection_detach(peer);
	weft_peer_set_timer(peer, WEFT_NEVER);
	peer->attempt->turn_over = false;
	peer->attempt->turn++;
}

static int dial_directly(struct weft_peer *peer, struct weft_route *route,
			 char *why)
{
	struct weft_location location = {peer->name.endpoint, peer->name.job,
					 peer->name.rank};
	struct weft_hello hello = weft_attempt_hello(peer);
	struct weft_conn *conn;
	int ret = weft_ep_open_route(peer->ep, route, why);

	if (!ret)
		ret = route->ops.dial(route->iface, peer, &location, &hello,
				      sizeof(hello), &conn, why);
	if (ret)
		return ret;
	if (peer->ep->connected)
		weft_connected_keep_sock(peer);
	weft_peer_close_sock(peer);
	weft_connection_attach(peer, route, conn);
	peer->incarnation = peer->name.endpoint;
	weft_connection_send_open(peer);
	return 0;
}

/* The same transport is offered again later. */
static void offer_later(struct weft_peer *peer)
{
	weft_connection_detach(peer);
	weft_peer_set_timer(peer, WEFT_NEVER);
	peer->attempt->turn_over = false;
	weft_cache_wait(peer);
}

/* A shortage is waited out, or else ends the attempt: the next transport would
 * be a silent change for the worse.  Returns whether `status` is one. */
static bool waits_out(struct weft_peer *peer, int status, const char *why)
{
	struct weft_route *route = &peer->ep->routes.all[peer->attempt->turn];

	weft_connection_detach(peer);
	if (!weft_offer_met_shortage(route, status))
		return false;
	if (weft_offer_relieve(peer->ep, route, status))
		offer_later(peer);
	else
		weft_peer_fail(peer, status,
			       "%s: %s (tried for as long as FI_WEFT_TIMEOUT "
			       "allows)",
			       route->name, why);
	return true;
}

static int make_offer(struct weft_peer *peer, struct weft_route *route,
		      char *why)
{
	struct weft_offer offer;
	int ret = weft_offer_prepare(peer, route, &offer, why);

	if (!ret && peer->attempt->self) {
		offer.pid = getpid();
		ret = weft_offer_connect(peer, &offer, why);
		if (!ret)
			ret = weft_peer_lend_sock(peer, why);
		if (!ret)
			weft_connection_send_open(peer);
	} else if (!ret) {
		peer->sock->round++;
		peer->sock->state = WEFT_SOCK_OFFERED;
		ret = weft_offer_send(peer, WEFT_CM_OFFER, &offer, why);
	}
	weft_offer_close(&offer);
	return ret && waits_out(peer, ret, why) ? 0 : ret;
}

/* Returns 0 if there is something to wait for. */
static int take_turn(struct weft_peer *peer, struct weft_route *route,
		     char *why)
{
	struct weft_attempt *attempt = peer->attempt;

	if (route->loaded && route->ops.dial && weft_name_job(&peer->name))
		return dial_directly(peer, route, why);
	if (route->loaded && route->ops.dial && !peer->name.by_service &&
	    !peer->ep->domain->selection.needs_socket)
		return weft_explain(why, -FI_EHOSTUNREACH,
				    "the peer's address names no job: it does "
				    "not list this transport");
	if (attempt->self || peer->sock)
		return make_offer(peer, route, why);
	if (!attempt->socket_error && weft_attempt_dial(peer))
		return 0;
	return weft_explain(why, attempt->socket_error, "%s",
			    attempt->socket_why);
}

void weft_attempt_advance(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;
	struct weft_attempt *attempt = peer->attempt;
	char why[WEFT_REASON_SIZE];

	while (attempt->turn < ep->domain->selection.count) {
		if (!take_turn(peer, &ep->routes.all[attempt->turn], why))
			return;
		end_turn(peer, why);
	}
	peer->reconnect &= weft_error_is_outage(attempt->socket_error);
	weft_peer_fail(peer, -FI_EHOSTUNREACH, "no transport reaches it: %s",
		       attempt->reasons);
}

void weft_handshake_resume(struct weft_peer *peer)
{
	peer->attempt->admitted = !peer->sock;
	weft_attempt_advance(peer);
}

static bool begin_attempt(struct weft_peer *peer, bool unasked)
{
	struct weft_attempt *attempt = calloc(1, sizeof(*attempt));

	peer->state = WEFT_PEER_CONNECTING;
	peer->attempt = attempt;
	if (!attempt) {
		weft_peer_fail(peer, -FI_ENOMEM, "out of memory");
		return false;
	}
	attempt->self = weft_name_equal(&peer->name, &peer->ep->listener.name);
	attempt->unasked = unasked;
	attempt->serial = peer->was_connected ? ++peer->ep->attempts : 0;
	weft_attempt_init_dial(peer);
	return true;
}

void weft_handshake_continue(struct weft_peer *peer, struct weft_cm_sock *sock)
{
	sock->state = WEFT_SOCK_OFFERED;
	sock->owner = peer;
	peer->sock = sock;
	peer->incarnation = peer->name.endpoint;
	peer->best_ip = sock->ip;
	peer->reached = true;
	if (begin_attempt(peer, false))
		weft_attempt_advance(peer);
}

void weft_handshake_connect(struct weft_peer *peer, bool unasked)
{
	if (!begin_attempt(peer, unasked))
		return;
	if (weft_now() < peer->next_attempt)
		weft_peer_set_timer(peer, peer->next_attempt);
	else
		weft_attempt_advance(peer);
}

void weft_handshake_start(struct weft_peer *peer)
{
	struct weft_attempt *attempt = peer->attempt;

	/* Only a chosen name can be used again. */
	if (peer->state == WEFT_PEER_FAILED && !peer->name.by_service &&
	    peer->bye.reason == WEFT_BYE_CLOSE) {
		peer->state = WEFT_PEER_DRAINING;
		weft_peer_set_timer(peer, 0);
		return;
	}
	/* A call that began during an outage would give up too soon. */
	if (peer->state == WEFT_PEER_CONNECTING && attempt &&
	    attempt->unasked) {
		attempt->unasked = false;
		if (weft_dial_has(&attempt->dial, WEFT_SOCK_CONNECTING) &&
		    !weft_handshake_has_called(peer)) {
			weft_handshake_end_attempt(peer);
			peer->state = WEFT_PEER_IDLE;
		}
	}
	weft_peer_reset(peer);
	if (peer->state == WEFT_PEER_IDLE)
		weft_handshake_connect(peer, false);
}

void weft_handshake_end_attempt(struct weft_peer *peer)
{
	if (peer->attempt)
		weft_dial_stop(&peer->attempt->dial);
	if (peer->cached.queue == &peer->ep->cache.waiting)
		weft_cache_remove(peer);
	free(peer->attempt);
	peer->attempt = NULL;
	weft_peer_set_timer(peer, WEFT_NEVER);
}

/* A socket that the listener's transport has adopted takes no further offer. */
static void move_on(struct weft_peer *peer, const char *why)
{
	bool spent = peer->sock && weft_peer_transport(peer)->adopt;

	end_turn(peer, why);
	if (spent)
		weft_peer_close_sock(peer);
	weft_attempt_advance(peer);
}

static void on_answer(struct weft_peer *peer)
{
	bool adopts = weft_peer_transport(peer)->adopt;
	char why[WEFT_REASON_SIZE];
	int ret = weft_offer_take(peer, why);

	if (!ret)
		ret = weft_peer_lend_sock(peer, why);
	if (ret && (adopts || !waits_out(peer, ret, why))) {
		end_turn(peer, why);
		if (adopts)
			weft_peer_close_sock(peer);
		weft_attempt_advance(peer);
	}
	if (ret)
		return;
	peer->sock->state = WEFT_SOCK_PROVING;
	/* The socket itself is proved already. */
	if (!peer->attempt->turn_over && !adopts)
		weft_peer_set_timer(
			peer, weft_now() + peer->ep->domain->settings.timeout);
	weft_connection_send_open(peer);
}

static bool handle_reply(struct weft_peer *peer)
{
	struct weft_cm_sock *sock = peer->sock;
	enum weft_cm_msg_type type = sock->msg.type;
	char why[WEFT_REASON_SIZE];

	if (type == WEFT_CM_PONG && sock->state == WEFT_SOCK_PINGED &&
	    peer->conn.route && !peer->attempt->turn_over) {
		sock->state = WEFT_SOCK_PONGED;
		weft_peer_set_timer(peer, weft_now() + LAST_CHANCE);
	}
	if (type == WEFT_CM_REJECT) {
		weft_explain(why, 0, "it refused us: %s", sock->body);
		weft_attempt_lose_sock(peer, -FI_EACCES, why);
		return true;
	}
	if (type != WEFT_CM_DECLINE && type != WEFT_CM_ANSWER &&
	    type != WEFT_CM_LATER)
		return weft_peer_handle_cm_msg(peer);
	if (sock->msg.round != sock->round || peer->attempt->turn_over ||
	    !peer->conn.route)
		return true;
	if (type == WEFT_CM_DECLINE) {
		weft_explain(why, 0, "at the peer, %s", sock->body);
		end_turn(peer, why);
		weft_attempt_advance(peer);
	} else if (sock->state != WEFT_SOCK_OFFERED) {
		return false;
	} else if (type == WEFT_CM_LATER) {
		offer_later(peer);
	} else {
		on_answer(peer);
	}
	return true;
}

void weft_handshake_read_reply(struct weft_peer *peer,
			       struct weft_cm_sock *sock)
{
	char why[WEFT_REASON_SIZE];
	int ret;

	if (sock != peer->sock) {
		weft_attempt_on_dial(peer, sock);
		return;
	}
	if (sock->state >= WEFT_SOCK_PROVING && peer->conn.route &&
	    !weft_handshake_is_pending(peer))
		return;
	ret = weft_cm_sock_read(sock, why);
	if (!ret && !handle_reply(peer))
		ret = weft_explain(why, -FI_ECONNABORTED,
				   "it broke the handshake");
	if (ret && ret != -FI_EAGAIN)
		weft_attempt_lose_sock(peer, ret, why);
}

void weft_handshake_on_timer(struct weft_peer *peer)
{
	struct weft_cm_sock *sock = peer->sock;
	bool proving = sock && sock->state >= WEFT_SOCK_PROVING &&
		       !peer->attempt->turn_over;

	/* A frame may be waiting for a poll that the application has not made.
	 */
	if (proving &&
	    (!weft_handshake_is_pending(peer) || peer->attempt->turn_over))
		return;
	if (proving && sock->state == WEFT_SOCK_PROVING) {
		/* Only a running listener's silence is the transport's fault.
		 */
		sock->state = WEFT_SOCK_PINGED;
		weft_cm_sock_send_text(sock, WEFT_CM_PING, "");
	} else if (peer->conn.route) {
		move_on(peer, "it connects, but no frame came through within "
			      "FI_WEFT_TIMEOUT");
	} else {
		weft_attempt_on_dial_timer(peer);
	}
}

void weft_handshake_transport_failed(struct weft_peer *peer, const char *why)
{
	if (peer->attempt->turn_over)
		return;
	record(peer, why);
	peer->attempt->turn_over = true;
	weft_peer_set_timer(peer, 0);
}
