/* The connecting side takes the listed transports in turn until one connects.
 */
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"
#include "cm/network.h"
#include "ep/handshake.h"
#include "ep/peer_cm.h"

#define FIRST_PAUSE (2 * WEFT_MS)
#define LONGEST_PAUSE (250 * WEFT_MS)
/* For the first frame, once a listener that was slow has answered a ping. */
#define LAST_CHANCE WEFT_SECOND

struct weft_attempt {
	size_t turn;	   /* the index of the route being tried */
	bool turn_over;	   /* its transport has failed; the timer moves on */
	bool self;	   /* the peer is this endpoint */
	bool unasked;	   /* no operation waits for the result */
	bool was_reset;	   /* the peer accepted a socket, and then closed it */
	bool none_here;	   /* no Unix socket had its name */
	uint64_t serial;   /* for HELLO */
	uint64_t deadline; /* for a peer that is not listening yet */
	uint64_t pause;	   /* nanoseconds before the next connect(2) */
	int socket_error;  /* negative once no socket will reach the peer */
	char socket_why[WEFT_REASON_SIZE];
	char reasons[WEFT_ATTEMPT_REASONS]; /* why each route has failed */
};

static void advance(struct weft_peer *peer);

static void record(struct weft_peer *peer, const char *why)
{
	struct weft_attempt *attempt = peer->attempt;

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

static struct weft_hello hello_to(const struct weft_peer *peer)
{
	const struct weft_ep *ep = peer->ep;
	struct weft_hello hello = {.to = peer->name,
				   .from = ep->listener.name,
				   .incarnation = ep->listener.incarnation,
				   .serial = peer->attempt->serial,
				   .auth_key_size = ep->listener.auth_key_size};

	memcpy(hello.auth_key, ep->listener.auth_key, sizeof(hello.auth_key));
	return hello;
}

static void pause_attempt(struct weft_peer *peer)
{
	struct weft_attempt *attempt = peer->attempt;

	weft_peer_close_sock(peer);
	weft_peer_set_timer(peer, weft_now() + attempt->pause);
	attempt->pause = weft_min(2 * attempt->pause, LONGEST_PAUSE);
}

/* Returns whether the socket will be tried again. */
static bool socket_failed(struct weft_peer *peer, int status, const char *why)
{
	struct weft_attempt *attempt = peer->attempt;
	/* A server may not be up yet, but it is waited for only once, and a
	 * name with a secret is never used twice.  A full backlog says that the
	 * peer is there. */
	bool may_come = status == -FI_ECONNRESET ||
			(peer->name.by_service && status == -FI_ECONNREFUSED &&
			 !attempt->was_reset && !peer->has_failed);

	/* Either side may have been stopped until now. */
	if (status == -FI_ECONNRESET && !attempt->was_reset) {
		attempt->was_reset = true;
		attempt->deadline =
			weft_now() + peer->ep->domain->settings.timeout;
	}
	if (status == -FI_EAGAIN ||
	    (may_come && weft_now() < attempt->deadline)) {
		pause_attempt(peer);
		return true;
	}
	weft_peer_close_sock(peer);
	attempt->socket_error = weft_explain(
		attempt->socket_why, status, "%s%s", why,
		may_come ? " (tried for as long as FI_WEFT_TIMEOUT allows)"
			 : "");
	return false;
}

static int connect_socket(struct weft_peer *peer, bool *local, int *pid,
			  char *why)
{
	int fd = weft_connect_unix(&peer->name, why);

	peer->attempt->none_here = fd == -ECONNREFUSED;
	*local = fd >= 0 && weft_unix_is_ours(fd, pid);
	if (*local || fd == -EAGAIN || fd == -EMFILE || fd == -ENFILE ||
	    fd == -ENOMEM)
		return fd;
	weft_fd_close(fd);
	if (!peer->name.port)
		return weft_explain(why, -FI_ECONNREFUSED,
				    "no such endpoint of this user is on this "
				    "host, and it does not listen on TCP");
	*pid = 0;
	fd = weft_connect_tcp(&peer->name, why);
	if (fd >= 0)
		weft_tcp_keep_alive(fd, peer->ep->domain->settings.timeout);
	return fd;
}

/* These two return whether there is something to wait for. */
static bool adopt_socket(struct weft_peer *peer, int fd, bool local, int pid)
{
	peer->sock =
		weft_cm_sock_new(fd, peer->ep->epoll_fd, WEFT_SOCK_CONNECTING);
	if (!peer->sock)
		return socket_failed(peer, -FI_ENOMEM, "out of memory");
	peer->sock->owner = peer;
	peer->sock->local = local;
	peer->sock->pid = pid;
	weft_peer_set_timer(peer,
			    weft_now() + peer->ep->domain->settings.timeout);
	return true;
}

static bool open_socket(struct weft_peer *peer)
{
	char why[WEFT_REASON_SIZE];
	bool local;
	int pid = 0, fd = connect_socket(peer, &local, &pid, why);

	return fd < 0 ? socket_failed(peer, fd, why)
		      : adopt_socket(peer, fd, local, pid);
}

static int dial_directly(struct weft_peer *peer, struct weft_route *route,
			 char *why)
{
	struct weft_location location = {peer->name.endpoint, peer->name.job,
					 peer->name.rank};
	struct weft_hello hello = hello_to(peer);
	struct weft_conn *conn;
	int ret = weft_ep_open_route(peer->ep, route, why);

	if (!ret)
		ret = route->ops.dial(route->iface, peer, &location, &hello,
				      sizeof(hello), &conn, why);
	if (ret)
		return ret;
	weft_peer_close_sock(peer);
	weft_connection_attach(peer, route, conn);
	peer->incarnation = peer->name.endpoint;
	weft_connection_send_open(peer);
	return 0;
}

static int make_offer(struct weft_peer *peer, struct weft_route *route,
		      char *why)
{
	struct weft_offer offer;
	int ret = weft_offer_prepare(peer, route, &offer, why);

	if (!ret && peer->attempt->self) {
		offer.pid = getpid();
		ret = route->ops.connect(peer->conn.handle, &offer, why);
		if (!ret)
			weft_connection_send_open(peer);
	} else if (!ret) {
		peer->sock->round++;
		peer->sock->state = WEFT_SOCK_OFFERED;
		ret = weft_offer_send(peer, WEFT_CM_OFFER, &offer, why);
	}
	weft_offer_close(&offer);
	return ret;
}

/* Returns 0 if there is something to wait for. */
static int take_turn(struct weft_peer *peer, struct weft_route *route,
		     char *why)
{
	struct weft_attempt *attempt = peer->attempt;

	if (route->loaded && route->ops.dial && peer->name.job)
		return dial_directly(peer, route, why);
	if (route->loaded && route->ops.dial && !peer->name.by_service &&
	    !peer->ep->domain->selection.needs_socket)
		return weft_explain(why, -FI_EHOSTUNREACH,
				    "the peer's address names no job: it does "
				    "not list this transport");
	if (attempt->self || peer->sock)
		return make_offer(peer, route, why);
	if (!attempt->socket_error && open_socket(peer))
		return 0;
	return weft_explain(why, attempt->socket_error, "%s",
			    attempt->socket_why);
}

static bool is_outage(int error)
{
	return error == -ETIMEDOUT || error == -EHOSTUNREACH ||
	       error == -ENETUNREACH || error == -ENETDOWN ||
	       error == -EHOSTDOWN;
}

static void advance(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;
	struct weft_attempt *attempt = peer->attempt;
	char why[WEFT_REASON_SIZE];

	while (attempt->turn < ep->domain->selection.count) {
		if (!take_turn(peer, &ep->routes.all[attempt->turn], why))
			return;
		end_turn(peer, why);
	}
	peer->reconnect &= is_outage(attempt->socket_error);
	weft_peer_fail(peer, -FI_EHOSTUNREACH, "no transport reaches it: %s",
		       attempt->reasons);
}

void weft_handshake_connect(struct weft_peer *peer, bool unasked)
{
	struct weft_attempt *attempt = calloc(1, sizeof(*attempt));

	peer->state = WEFT_PEER_CONNECTING;
	peer->attempt = attempt;
	if (!attempt) {
		weft_peer_fail(peer, -FI_ENOMEM, "out of memory");
		return;
	}
	attempt->self = weft_name_equal(&peer->name, &peer->ep->listener.name);
	attempt->deadline = weft_now() + peer->ep->domain->settings.timeout;
	attempt->pause = FIRST_PAUSE;
	attempt->unasked = unasked;
	attempt->serial = peer->was_connected ? ++peer->ep->attempts : 0;
	if (weft_now() < peer->next_attempt)
		weft_peer_set_timer(peer, peer->next_attempt);
	else
		advance(peer);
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
		if (peer->sock && peer->sock->state == WEFT_SOCK_CONNECTING) {
			weft_handshake_end_attempt(peer);
			weft_peer_close_sock(peer);
			peer->state = WEFT_PEER_IDLE;
		}
	}
	weft_peer_reset(peer);
	if (peer->state == WEFT_PEER_IDLE)
		weft_handshake_connect(peer, false);
}

static void sock_failed(struct weft_peer *peer, int status, const char *why)
{
	weft_connection_detach(peer);
	peer->attempt->turn_over = false;
	weft_peer_set_timer(peer, WEFT_NEVER);
	if (!socket_failed(peer, status, why))
		advance(peer);
}

/* A local server may have come up between the calls to its two sockets. */
static bool moved_to_local_socket(struct weft_peer *peer)
{
	char why[WEFT_REASON_SIZE];
	int pid, fd;

	if (!peer->name.by_service || !peer->attempt->none_here)
		return false;
	peer->attempt->none_here = false;
	fd = weft_connect_unix(&peer->name, why);
	if (fd < 0 || !weft_unix_is_ours(fd, &pid)) {
		weft_fd_close(fd);
		return false;
	}
	weft_peer_close_sock(peer);
	if (!adopt_socket(peer, fd, true, pid))
		advance(peer);
	return true;
}

static void greet(struct weft_peer *peer)
{
	struct weft_hello hello = hello_to(peer);
	char why[WEFT_REASON_SIZE];
	int ret = weft_cm_sock_connected(peer->sock);

	if (!ret && moved_to_local_socket(peer))
		return;
	if (!ret)
		ret = weft_cm_sock_send(peer->sock, WEFT_CM_HELLO, &hello,
					sizeof(hello), NULL, 0);
	/* If it has hung up, reading finds that out, and why. */
	if (ret && ret != -EPIPE && ret != -ECONNRESET) {
		errno = -ret;
		sock_failed(peer, weft_explain_errno(why, "connect to it"),
			    why);
		return;
	}
	/* Its kernel took the call.  If it is stopped, we wait for it. */
	weft_peer_set_timer(peer, WEFT_NEVER);
}

static bool handle_reception(struct weft_peer *peer)
{
	struct weft_cm_sock *sock = peer->sock;

	if (sock->msg.type == WEFT_CM_WELCOME &&
	    sock->msg.length == sizeof(struct weft_welcome)) {
		struct weft_welcome welcome;

		memcpy(&welcome, sock->body, sizeof(welcome));
		peer->incarnation = welcome.incarnation;
		peer->serial = welcome.serial;
		advance(peer);
	} else if (sock->msg.type == WEFT_CM_BUSY) {
		/* Its own call is on the way; the timer is a safety net. */
		peer->attempt->pause = LONGEST_PAUSE;
		pause_attempt(peer);
	} else if (sock->msg.type == WEFT_CM_SELF) {
		weft_peer_close_sock(peer);
		peer->attempt->self = true;
		advance(peer);
	} else if (sock->msg.type == WEFT_CM_REJECT) {
		char why[WEFT_REASON_SIZE];

		weft_explain(why, 0, "it refused us: %s", sock->body);
		sock_failed(peer, -FI_EACCES, why);
	} else {
		return false;
	}
	return true;
}

static bool handle_answer(struct weft_peer *peer)
{
	struct weft_cm_sock *sock = peer->sock;
	char why[WEFT_REASON_SIZE];

	if (sock->msg.type == WEFT_CM_PONG && sock->state == WEFT_SOCK_PINGED &&
	    !peer->attempt->turn_over) {
		sock->state = WEFT_SOCK_PONGED;
		weft_peer_set_timer(peer, weft_now() + LAST_CHANCE);
	}
	if (sock->msg.type != WEFT_CM_DECLINE &&
	    sock->msg.type != WEFT_CM_ANSWER)
		return weft_peer_handle_cm_msg(peer);
	if (sock->msg.round != sock->round || peer->attempt->turn_over)
		return true;
	if (sock->msg.type == WEFT_CM_DECLINE) {
		weft_explain(why, 0, "at the peer, %s", sock->body);
	} else if (sock->state != WEFT_SOCK_OFFERED) {
		return false;
	} else if (!weft_offer_take(peer, why)) {
		sock->state = WEFT_SOCK_PROVING;
		if (!peer->attempt->turn_over)
			weft_peer_set_timer(
				peer,
				weft_now() +
					peer->ep->domain->settings.timeout);
		weft_connection_send_open(peer);
		return true;
	}
	end_turn(peer, why);
	advance(peer);
	return true;
}

void weft_handshake_read_reply(struct weft_peer *peer)
{
	struct weft_cm_sock *sock = peer->sock;
	char why[WEFT_REASON_SIZE];
	int ret;

	if (sock->state == WEFT_SOCK_CONNECTING) {
		greet(peer);
		return;
	}
	if (sock->state >= WEFT_SOCK_PROVING && peer->conn.route &&
	    !weft_handshake_is_pending(peer))
		return;
	ret = weft_cm_sock_read(sock, why);
	if (!ret &&
	    !(sock->state == WEFT_SOCK_HELLO_SENT ? handle_reception(peer)
						  : handle_answer(peer)))
		ret = weft_explain(why, -FI_ECONNABORTED,
				   "it broke the handshake");
	if (ret && ret != -FI_EAGAIN)
		sock_failed(peer, ret, why);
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
		end_turn(peer, "it connects, but no frame came through within "
			       "FI_WEFT_TIMEOUT");
		advance(peer);
	} else if (peer->sock) {
		sock_failed(peer, -FI_ETIMEDOUT,
			    "its host did not answer within FI_WEFT_TIMEOUT");
	} else {
		advance(peer);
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
