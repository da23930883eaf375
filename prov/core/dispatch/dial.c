/* The dialler takes the listed transports in turn until one connects. */
#include <unistd.h>

#include "base/fork.h"
#include "dispatch/handshake.h"
#include "dispatch/network.h"

#define FIRST_PAUSE (2 * WEFT_MS)
#define LONGEST_PAUSE (250 * WEFT_MS)
/* For the first frame, once a listener that was slow has answered a ping. */
#define LAST_CHANCE WEFT_SECOND

struct weft_attempt {
	size_t turn; /* the route being tried */
	bool self;
	bool unasked;	 /* no operation waits for it */
	uint64_t serial; /* for the greeting */
	bool turn_over;	 /* its transport failed; the timer moves on */
	bool was_reset;	 /* it took a call, and then hung up */
	bool none_here;	 /* no local socket had its name */
	uint64_t deadline, pause;
	int socket_error; /* why no socket will ever reach the peer */
	char socket_why[WEFT_REASON_SIZE];
	char reasons[WEFT_ATTEMPT_REASONS];
};

static void advance(struct weft_peer *peer);

static void record(struct weft_peer *peer, const char *why)
{
	struct weft_attempt *attempt = peer->attempt;

	weft_append(attempt->reasons, sizeof(attempt->reasons), "%s%s: %s",
		    *attempt->reasons ? "; " : "",
		    peer->station->routes[attempt->turn].name, why);
}

static void end_turn(struct weft_peer *peer, const char *why)
{
	if (!peer->attempt->turn_over)
		record(peer, why);
	weft_peer_detach(peer);
	weft_peer_set_timer(peer, WEFT_NEVER);
	peer->attempt->turn_over = false;
	peer->attempt->turn++;
}

static struct weft_hello hello_to(const struct weft_peer *peer)
{
	const struct weft_station *station = peer->station;
	struct weft_hello hello = {.to = peer->name,
				   .from = station->name,
				   .incarnation = station->incarnation,
				   .serial = peer->attempt->serial,
				   .auth_key_size = station->auth_key_size};

	memcpy(hello.auth_key, station->auth_key, sizeof(hello.auth_key));
	return hello;
}

static void pause_dialling(struct weft_peer *peer)
{
	struct weft_attempt *attempt = peer->attempt;

	weft_peer_drop_link(peer);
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
			(peer->name.chosen && status == -FI_ECONNREFUSED &&
			 !attempt->was_reset && !peer->has_failed);

	/* Either side may have been stopped until now. */
	if (status == -FI_ECONNRESET && !attempt->was_reset) {
		attempt->was_reset = true;
		attempt->deadline =
			weft_now() + peer->station->settings->timeout;
	}
	if (status == -FI_EAGAIN ||
	    (may_come && weft_now() < attempt->deadline)) {
		pause_dialling(peer);
		return true;
	}
	weft_peer_drop_link(peer);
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
		weft_tcp_keep_alive(fd, peer->station->settings->timeout);
	return fd;
}

/* These two return whether there is something to wait for. */
static bool adopt_socket(struct weft_peer *peer, int fd, bool local, int pid)
{
	peer->link =
		weft_link_new(fd, peer->station->epoll_fd, WEFT_LINK_DIALLING);
	if (!peer->link)
		return socket_failed(peer, -FI_ENOMEM, "out of memory");
	peer->link->peer = peer;
	peer->link->local = local;
	peer->link->pid = pid;
	weft_peer_set_timer(peer,
			    weft_now() + peer->station->settings->timeout);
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
	int ret = weft_route_open(route, why);

	if (!ret)
		ret = route->ops.dial(route->iface, peer, &location, &hello,
				      sizeof(hello), &conn, why);
	if (ret)
		return ret;
	weft_peer_drop_link(peer);
	weft_peer_attach(peer, route, conn);
	peer->incarnation = peer->name.endpoint;
	peer->station->hooks->connected(peer);
	return 0;
}

static int make_offer(struct weft_peer *peer, struct weft_route *route,
		      char *why)
{
	struct weft_offer offer;
	int ret = weft_offer_prepare(peer, route, &offer, why);

	if (!ret && peer->attempt->self) {
		offer.pid = getpid();
		ret = route->ops.connect(peer->conn, &offer, why);
		if (!ret)
			peer->station->hooks->connected(peer);
	} else if (!ret) {
		peer->link->round++;
		peer->link->state = WEFT_LINK_OFFERED;
		ret = weft_offer_send(peer, WEFT_NOTE_OFFER, &offer, why);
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
	if (route->loaded && route->ops.dial && !peer->name.chosen &&
	    !peer->station->selection->needs_socket)
		return weft_explain(why, -FI_EHOSTUNREACH,
				    "the peer's address names no job: it does "
				    "not list this transport");
	if (attempt->self || peer->link)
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
	struct weft_station *station = peer->station;
	struct weft_attempt *attempt = peer->attempt;
	char why[WEFT_REASON_SIZE];

	while (attempt->turn < station->selection->count) {
		if (!take_turn(peer, &station->routes[attempt->turn], why))
			return;
		end_turn(peer, why);
	}
	peer->call_back &= is_outage(attempt->socket_error);
	weft_peer_fail(peer, -FI_EHOSTUNREACH, "no transport reaches it: %s",
		       attempt->reasons);
}

void weft_peer_dial(struct weft_peer *peer, bool unasked)
{
	struct weft_attempt *attempt = calloc(1, sizeof(*attempt));

	peer->state = WEFT_PEER_MEETING;
	peer->attempt = attempt;
	if (!attempt) {
		weft_peer_fail(peer, -FI_ENOMEM, "out of memory");
		return;
	}
	attempt->self = weft_name_equal(&peer->name, &peer->station->name);
	attempt->deadline = weft_now() + peer->station->settings->timeout;
	attempt->pause = FIRST_PAUSE;
	attempt->unasked = unasked;
	attempt->serial = peer->was_ready ? ++peer->station->calls : 0;
	if (weft_now() < peer->next_call)
		weft_peer_set_timer(peer, peer->next_call);
	else
		advance(peer);
}

void weft_peer_reach(struct weft_peer *peer)
{
	struct weft_attempt *attempt = peer->attempt;

	/* Only a chosen name can be used again. */
	if (peer->state == WEFT_PEER_FAILED && !peer->name.chosen &&
	    peer->farewell.leaving == WEFT_CLOSED) {
		peer->state = WEFT_PEER_DYING;
		weft_peer_set_timer(peer, 0);
		return;
	}
	/* A call that began during an outage would give up too soon. */
	if (peer->state == WEFT_PEER_MEETING && attempt && attempt->unasked) {
		attempt->unasked = false;
		if (peer->link && peer->link->state == WEFT_LINK_DIALLING) {
			weft_peer_end_attempt(peer);
			weft_peer_drop_link(peer);
			peer->state = WEFT_PEER_IDLE;
		}
	}
	weft_peer_revive(peer);
	if (peer->state == WEFT_PEER_IDLE)
		weft_peer_dial(peer, false);
}

static void link_failed(struct weft_peer *peer, int status, const char *why)
{
	weft_peer_detach(peer);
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

	if (!peer->name.chosen || !peer->attempt->none_here)
		return false;
	peer->attempt->none_here = false;
	fd = weft_connect_unix(&peer->name, why);
	if (fd < 0 || !weft_unix_is_ours(fd, &pid)) {
		weft_fd_close(fd);
		return false;
	}
	weft_peer_drop_link(peer);
	if (!adopt_socket(peer, fd, true, pid))
		advance(peer);
	return true;
}

static void greet(struct weft_peer *peer)
{
	struct weft_hello hello = hello_to(peer);
	char why[WEFT_REASON_SIZE];
	int ret = weft_link_connected(peer->link);

	if (!ret && moved_to_local_socket(peer))
		return;
	if (!ret)
		ret = weft_link_send(peer->link, WEFT_NOTE_HELLO, &hello,
				     sizeof(hello), NULL, 0);
	/* If it has hung up, reading finds that out, and why. */
	if (ret && ret != -EPIPE && ret != -ECONNRESET) {
		errno = -ret;
		link_failed(peer, weft_explain_errno(why, "connect to it"),
			    why);
		return;
	}
	/* Its kernel took the call.  If it is stopped, we wait for it. */
	weft_peer_set_timer(peer, WEFT_NEVER);
}

static bool handle_reception(struct weft_peer *peer)
{
	struct weft_link *link = peer->link;

	if (link->note.type == WEFT_NOTE_WELCOME &&
	    link->note.length == sizeof(struct weft_welcome)) {
		struct weft_welcome welcome;

		memcpy(&welcome, link->body, sizeof(welcome));
		peer->incarnation = welcome.incarnation;
		peer->serial = welcome.serial;
		advance(peer);
	} else if (link->note.type == WEFT_NOTE_BUSY) {
		/* Its own call is on the way; the timer is a safety net. */
		peer->attempt->pause = LONGEST_PAUSE;
		pause_dialling(peer);
	} else if (link->note.type == WEFT_NOTE_SELF) {
		weft_peer_drop_link(peer);
		peer->attempt->self = true;
		advance(peer);
	} else if (link->note.type == WEFT_NOTE_REJECT) {
		char why[WEFT_REASON_SIZE];

		weft_explain(why, 0, "it refused us: %s", link->body);
		link_failed(peer, -FI_EACCES, why);
	} else {
		return false;
	}
	return true;
}

static bool handle_answer(struct weft_peer *peer)
{
	struct weft_link *link = peer->link;
	char why[WEFT_REASON_SIZE];

	if (link->note.type == WEFT_NOTE_PONG &&
	    link->state == WEFT_LINK_PINGED && !peer->attempt->turn_over) {
		link->state = WEFT_LINK_PONGED;
		weft_peer_set_timer(peer, weft_now() + LAST_CHANCE);
	}
	if (link->note.type != WEFT_NOTE_DECLINE &&
	    link->note.type != WEFT_NOTE_ANSWER)
		return weft_peer_handle_note(peer);
	if (link->note.round != link->round || peer->attempt->turn_over)
		return true;
	if (link->note.type == WEFT_NOTE_DECLINE) {
		weft_explain(why, 0, "at the peer, %s", link->body);
	} else if (link->state != WEFT_LINK_OFFERED) {
		return false;
	} else if (!weft_offer_take(peer, why)) {
		link->state = WEFT_LINK_PROVING;
		if (!peer->attempt->turn_over)
			weft_peer_set_timer(
				peer,
				weft_now() + peer->station->settings->timeout);
		peer->station->hooks->connected(peer);
		return true;
	}
	end_turn(peer, why);
	advance(peer);
	return true;
}

void weft_dial_read(struct weft_peer *peer)
{
	struct weft_link *link = peer->link;
	char why[WEFT_REASON_SIZE];
	int ret;

	if (link->state == WEFT_LINK_DIALLING) {
		greet(peer);
		return;
	}
	if (link->state >= WEFT_LINK_PROVING && peer->route &&
	    !weft_peer_still_meeting(peer))
		return;
	ret = weft_link_read(link, why);
	if (!ret && !(link->state == WEFT_LINK_GREETED ? handle_reception(peer)
						       : handle_answer(peer)))
		ret = weft_explain(why, -FI_ECONNABORTED,
				   "it broke the handshake");
	if (ret && ret != -FI_EAGAIN)
		link_failed(peer, ret, why);
}

void weft_dial_timer(struct weft_peer *peer)
{
	struct weft_link *link = peer->link;
	bool proving = link && link->state >= WEFT_LINK_PROVING &&
		       !peer->attempt->turn_over;

	/* A frame may be waiting for a poll that the application has not made.
	 */
	if (proving &&
	    (!weft_peer_still_meeting(peer) || peer->attempt->turn_over))
		return;
	if (proving && link->state == WEFT_LINK_PROVING) {
		/* Only a running listener's silence is the transport's fault.
		 */
		link->state = WEFT_LINK_PINGED;
		weft_link_send_text(link, WEFT_NOTE_PING, "");
	} else if (peer->route) {
		end_turn(peer, "it connects, but no frame came through within "
			       "FI_WEFT_TIMEOUT");
		advance(peer);
	} else if (peer->link) {
		link_failed(peer, -FI_ETIMEDOUT,
			    "its host did not answer within FI_WEFT_TIMEOUT");
	} else {
		advance(peer);
	}
}

void weft_dial_route_failed(struct weft_peer *peer, const char *why)
{
	if (peer->attempt->turn_over)
		return;
	record(peer, why);
	peer->attempt->turn_over = true;
	weft_peer_set_timer(peer, 0);
}
