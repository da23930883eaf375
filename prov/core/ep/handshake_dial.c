/* The connecting side, until the listener has welcomed it. */
#include <sys/random.h>

#include "base/log.h"
#include "cm/network.h"
#include "ep/attempt.h"
#include "ep/identity.h"
#include "ep/peer_cm.h"

#define FIRST_PAUSE (2 * WEFT_MS)
#define LONGEST_PAUSE (250 * WEFT_MS)

enum {
	/* A peer that calls this often is running and has not heard our call,
	 * which must have gone to another host. */
	WINS_MAX = 4
};

struct weft_hello weft_attempt_hello(const struct weft_peer *peer)
{
	struct weft_hello hello =
		weft_listener_hello(&peer->ep->listener, &peer->dial_name);

	hello.nonce = peer->nonce;
	hello.echo = peer->echo;
	hello.serial = peer->attempt ? peer->attempt->serial : 0;
	return hello;
}

static int greet(struct weft_cm_sock *sock)
{
	const struct weft_peer *peer = sock->owner;
	const struct weft_ips *ips = &peer->ep->listener.ips;
	struct {
		struct weft_hello hello;
		struct in6_addr ip[WEFT_IPS_MAX];
	} body = {.hello = weft_attempt_hello(peer)};
	size_t size = ips->count * sizeof(*ips->ip);

	memcpy(body.ip, ips->ip, size);
	return weft_cm_sock_send(sock, WEFT_CM_HELLO, &body,
				 sizeof(body.hello) + size, NULL, 0);
}

void weft_attempt_init_dial(struct weft_peer *peer)
{
	struct weft_attempt *attempt = peer->attempt;
	struct weft_dial *dial = &attempt->dial;
	const struct weft_ep *ep = peer->ep;

	weft_handshake_init_dial(ep, dial);
	dial->greet = greet;
	attempt->deadline = weft_now() + dial->timeout;
	attempt->pause = FIRST_PAUSE;
	if (ep->listener.name.by_service && !peer->nonce &&
	    getentropy(&peer->nonce, sizeof(peer->nonce)))
		peer->nonce = 0;
}

void weft_handshake_hang_up(struct weft_peer *peer)
{
	if (peer->attempt)
		weft_dial_stop(&peer->attempt->dial);
	weft_peer_close_sock(peer);
}

bool weft_handshake_has_called(const struct weft_peer *peer)
{
	return peer->state == WEFT_PEER_CONNECTING && peer->attempt &&
	       weft_dial_has(&peer->attempt->dial, WEFT_SOCK_HELLO_SENT);
}

bool weft_handshake_outranks(struct weft_peer *peer,
			     const struct weft_hello *hello)
{
	return weft_handshake_has_called(peer) &&
	       peer->ep->listener.incarnation < hello->incarnation &&
	       peer->attempt->wins++ < WINS_MAX;
}

/* Sockets that are still out may win meanwhile. */
static void pause_attempt(struct weft_peer *peer)
{
	struct weft_attempt *attempt = peer->attempt;

	attempt->redial_at = weft_now() + attempt->pause;
	weft_peer_set_timer(peer, attempt->redial_at);
	attempt->pause = weft_min(2 * attempt->pause, LONGEST_PAUSE);
}

/* Returns whether the peer will be dialled again. */
static bool dial_failed(struct weft_peer *peer, int status, const char *why)
{
	struct weft_attempt *attempt = peer->attempt;
	/* A server may not be up yet, but it is waited for only once, and a
	 * name with a secret is never used twice.  A full backlog says that the
	 * peer is there. */
	bool may_come =
		status == -FI_ECONNRESET ||
		(peer->name.by_service && status == -FI_ECONNREFUSED &&
		 !attempt->was_reset && !peer->has_failed && !peer->parked);

	weft_handshake_hang_up(peer);
	weft_peer_set_timer(peer, WEFT_NEVER);
	if ((status == -EMFILE || status == -ENFILE) &&
	    weft_cache_relieve(peer->ep, NULL)) {
		weft_cache_wait(peer);
		return true;
	}
	/* Either side may have been stopped until now. */
	if (status == -FI_ECONNRESET && !attempt->was_reset) {
		attempt->was_reset = true;
		attempt->deadline = weft_now() + attempt->dial.timeout;
	}
	if (status == -FI_EAGAIN ||
	    (may_come && weft_now() < attempt->deadline)) {
		pause_attempt(peer);
		return true;
	}
	attempt->socket_error = weft_explain(
		attempt->socket_why, status, "%s%s", why,
		may_come ? " (tried for as long as FI_WEFT_TIMEOUT allows)"
			 : "");
	return false;
}

/* Returns whether there is something to wait for. */
static bool follow(struct weft_peer *peer)
{
	struct weft_attempt *attempt = peer->attempt;
	char why[WEFT_REASON_SIZE];
	int status;

	if (attempt->redial_at)
		return true;
	weft_peer_set_timer(peer, weft_dial_run(&attempt->dial));
	status = weft_dial_failure(&attempt->dial, why);
	return !status || dial_failed(peer, status, why);
}

bool weft_attempt_dial(struct weft_peer *peer)
{
	struct weft_attempt *attempt = peer->attempt;

	attempt->redial_at = 0;
	if (!attempt->admitted && !weft_cache_admit(peer))
		return true;
	attempt->admitted = false;
	attempt->dial.name = peer->dial_name;
	attempt->dial.first = peer->best_ip;
	attempt->dial.owner = peer;
	weft_dial_start(&attempt->dial);
	return follow(peer);
}

void weft_attempt_on_dial_timer(struct weft_peer *peer)
{
	struct weft_attempt *attempt = peer->attempt;

	if (attempt->redial_at)
		weft_dial_stop(&attempt->dial);
	if (!attempt->dial.count || !follow(peer))
		weft_attempt_advance(peer);
}

void weft_attempt_lose_sock(struct weft_peer *peer, int status, const char *why)
{
	weft_connection_detach(peer);
	weft_cache_remove(peer);
	peer->attempt->turn_over = false;
	if (!dial_failed(peer, status, why))
		weft_attempt_advance(peer);
}

/* The socket, if the attempt has one, replaces what `into` had: the listener
 * would not have welcomed it otherwise. */
static void hand_over(struct weft_peer *from, struct weft_peer *into)
{
	weft_handshake_make_way(into);
	into->attempt = from->attempt;
	into->sock = from->sock;
	into->sock->owner = into;
	into->incarnation = into->by_incarnation.key;
	into->serial = from->serial;
	from->attempt = NULL;
	from->sock = NULL;
}

static void continue_as(struct weft_peer *from, struct weft_peer *into)
{
	bool welcomed = from->sock;

	if (welcomed)
		hand_over(from, into);
	weft_handshake_end_attempt(from);
	from->state = WEFT_PEER_IDLE;
	weft_peer_merge(from, into);
	if (from->kept_rts)
		weft_peer_fail(from, -FI_ECONNRESET, "it restarted");
	if (welcomed)
		weft_attempt_advance(into);
	else
		weft_handshake_start(into);
}

/* The peer has turned out to be one that we know by another address. */
static void join(struct weft_peer *from, struct weft_peer *into)
{
	weft_peer_hold(from);
	weft_peer_hold(into);
	if (from->sock || into->state == WEFT_PEER_DRAINING)
		weft_handshake_end_connection(into);
	/* Unless its own call has replaced ours meanwhile. */
	if (from->attempt)
		continue_as(from, into);
	weft_peer_drop(into);
	weft_peer_drop(from);
}

/* The listener says that it is `known`, and yet has no connection to us. */
static void doubt(struct weft_peer *peer, struct weft_peer *known)
{
	if (weft_peer_has_answered(known)) {
		weft_attempt_lose_sock(peer, -FI_EACCES,
				       "it claims to be another live peer");
		return;
	}
	weft_peer_ping(known);
	weft_dial_stop(&peer->attempt->dial);
	pause_attempt(peer);
}

/* WELCOME or BUSY. */
static void on_recognition(struct weft_peer *peer, struct weft_cm_sock *sock)
{
	struct weft_attempt *attempt = peer->attempt;
	struct weft_peer *known = NULL;
	struct weft_welcome welcome;

	memcpy(&welcome, sock->body, sizeof(welcome));
	if (peer->name.by_service)
		known = weft_peer_with_incarnation(peer->ep,
						   welcome.incarnation);
	if (known && known != peer && sock->msg.type == WEFT_CM_WELCOME &&
	    weft_peer_is_connected(known) && !known->conn.parking) {
		doubt(peer, known);
		return;
	}
	peer->reached = true;
	peer->behind_nat = false;
	if (sock->msg.type == WEFT_CM_WELCOME) {
		weft_dial_take(&attempt->dial, sock);
		weft_peer_set_timer(peer, WEFT_NEVER);
		sock->state = WEFT_SOCK_OFFERED;
		peer->sock = sock;
		peer->best_ip = sock->ip;
		peer->serial = welcome.serial;
	} else {
		/* Its own call is on the way; the timer is a safety net. */
		weft_dial_drop(&attempt->dial, sock, -FI_EAGAIN, "it is busy");
		attempt->pause = LONGEST_PAUSE;
		pause_attempt(peer);
	}
	if (known && known != peer) {
		join(peer, known);
		return;
	}
	weft_peer_set_incarnation(peer, welcome.incarnation);
	if (peer->sock)
		weft_attempt_advance(peer);
}

/* Returns 0 if the message was from the peer. */
static int on_reception(struct weft_peer *peer, struct weft_cm_sock *sock,
			char *why)
{
	struct weft_attempt *attempt = peer->attempt;

	switch (sock->msg.type) {
	case WEFT_CM_WELCOME:
	case WEFT_CM_BUSY:
		if (sock->msg.length != sizeof(struct weft_welcome))
			break;
		on_recognition(peer, sock);
		return 0;
	case WEFT_CM_LATER:
		weft_dial_stop(&attempt->dial);
		pause_attempt(peer);
		return 0;
	case WEFT_CM_SELF:
		if (!peer->name.by_service)
			return weft_explain(why, -FI_EADDRNOTAVAIL,
					    "that is this endpoint");
		weft_dial_stop(&attempt->dial);
		weft_peer_set_timer(peer, WEFT_NEVER);
		attempt->self = true;
		weft_attempt_advance(peer);
		return 0;
	case WEFT_CM_REJECT:
		weft_explain(why, 0, "it refused us: %s", sock->body);
		weft_attempt_lose_sock(peer, -FI_EACCES, why);
		return 0;
	case WEFT_CM_ELSEWHERE:
		return weft_explain(why, -FI_EADDRNOTAVAIL,
				    "another endpoint listens there");
	default:
		break;
	}
	return weft_explain(why, -FI_ECONNABORTED, "it broke the handshake");
}

void weft_attempt_on_dial(struct weft_peer *peer, struct weft_cm_sock *sock)
{
	struct weft_dial *dial = &peer->attempt->dial;
	char why[WEFT_REASON_SIZE];
	int ret;

	if (sock->state == WEFT_SOCK_CONNECTING) {
		weft_dial_connected(dial, sock);
	} else {
		ret = weft_cm_sock_read(sock, why);
		if (!ret)
			ret = on_reception(peer, sock, why);
		if (!ret || ret == -FI_EAGAIN)
			return;
		weft_dial_drop(dial, sock, ret, why);
	}
	if (!follow(peer))
		weft_attempt_advance(peer);
}
