/* The listener checks who is calling, and answers its offers. */
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/fork.h"
#include "dispatch/handshake.h"
#include "dispatch/network.h"

#define LONGEST_SILENCE (10 * WEFT_SECOND)
#define ACCEPT_PAUSE (100 * WEFT_MS)

enum {
	STRANGER_MAX = 128,
	ACCEPT_BATCH = 32
};

static void unlist(struct weft_station *station, struct weft_link *stranger)
{
	TAILQ_REMOVE(&station->strangers, stranger, stranger);
	station->stranger_count--;
}

void weft_answer_dismiss(struct weft_station *station,
			 struct weft_link *stranger)
{
	unlist(station, stranger);
	weft_link_free(stranger);
}

static void drop(struct weft_station *station, struct weft_link *stranger,
		 const char *why)
{
	weft_warn("dropped a connection: %s", why);
	weft_answer_dismiss(station, stranger);
}

static void reject(struct weft_station *station, struct weft_link *stranger,
		   const char *why)
{
	weft_link_send_text(stranger, WEFT_NOTE_REJECT, why);
	drop(station, stranger, why);
}

static struct weft_link *admit(struct weft_station *station, int fd,
			       bool unix_socket)
{
	uint64_t patience =
		weft_min(station->settings->timeout, LONGEST_SILENCE);
	struct weft_link *link =
		weft_link_new(fd, station->epoll_fd, WEFT_LINK_STRANGER);

	if (!link)
		return NULL;
	if (unix_socket)
		link->local = weft_unix_is_ours(fd, &link->pid);
	else
		weft_tcp_keep_alive(fd, station->settings->timeout);
	if (station->stranger_count == STRANGER_MAX)
		drop(station, TAILQ_FIRST(&station->strangers),
		     "it is the oldest of too many that are silent");
	link->deadline = weft_now() + patience;
	TAILQ_INSERT_TAIL(&station->strangers, link, stranger);
	station->stranger_count++;
	weft_station_wake_by(station, link->deadline);
	return link;
}

static int accept_one(int listener)
{
	return weft_fd_adopt(
		accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

/* Left in the backlog, the dialler would take us for stopped and wait. */
static bool turn_away(struct weft_station *station, int listener)
{
	char why[WEFT_REASON_SIZE];
	struct weft_link *link;
	int fd;

	weft_explain_errno(why, "accept a connection");
	weft_fd_close(station->spare_fd);
	fd = accept_one(listener);
	link = fd < 0 ? NULL : admit(station, fd, listener == station->unix_fd);
	if (link)
		reject(station, link, why);
	station->spare_fd = weft_fd_adopt(eventfd(0, EFD_CLOEXEC));
	return link;
}

/* Returns when to try again. */
static uint64_t accept_all(struct weft_station *station, int listener)
{
	for (int i = 0; listener >= 0; i++) {
		struct weft_link *link;
		int fd;

		if (i == ACCEPT_BATCH)
			return 0;
		fd = accept_one(listener);
		if (fd < 0 && errno == EAGAIN)
			break;
		if (fd < 0 && errno == EMFILE && turn_away(station, listener))
			continue;
		if (fd < 0)
			return weft_now() + ACCEPT_PAUSE;
		link = admit(station, fd, listener == station->unix_fd);
		if (link)
			weft_answer_read(station, link);
	}
	return WEFT_NEVER;
}

void weft_answer_accept(struct weft_station *station)
{
	uint64_t due = accept_all(station, station->unix_fd);

	station->accept_due =
		weft_min(due, accept_all(station, station->tcp_fd));
	weft_station_wake_by(station, station->accept_due);
}

uint64_t weft_answer_timers(struct weft_station *station)
{
	uint64_t now = weft_now();
	struct weft_link *oldest;

	if (station->accept_due <= now)
		weft_answer_accept(station);
	while ((oldest = TAILQ_FIRST(&station->strangers)) &&
	       oldest->deadline <= now)
		drop(station, oldest, "it stayed silent");
	return weft_min(station->accept_due,
			oldest ? oldest->deadline : WEFT_NEVER);
}

/* Returns what is wrong with it, or NULL. */
static const char *check_hello(const struct weft_station *station,
			       const void *bytes, size_t length,
			       struct weft_hello *hello)
{
	uint64_t difference;

	if (length != sizeof(*hello))
		return "its greeting is garbage";
	memcpy(hello, bytes, length);
	if (!weft_name_is_valid(&hello->from) || !hello->incarnation)
		return "its greeting is garbage";
	if (hello->to.endpoint != station->name.endpoint)
		return "it is meant for another endpoint";
	if (hello->to.secret != station->name.secret)
		return "it has the wrong secret";
	/* In constant time. */
	difference = hello->auth_key_size ^ station->auth_key_size;
	for (size_t i = 0; i < WEFT_AUTH_KEY_MAX; i++)
		difference |= hello->auth_key[i] ^ station->auth_key[i];
	return difference ? "it has the wrong auth_key" : NULL;
}

/* Whether we have met this very process under its name, or are meeting it. */
static bool is_engaged(const struct weft_peer *peer,
		       const struct weft_hello *hello)
{
	return (peer->state == WEFT_PEER_MEETING ||
		peer->state == WEFT_PEER_READY) &&
	       peer->incarnation == hello->incarnation &&
	       (peer->link || peer->route);
}

/* When both sides dial, the call of the lower incarnation goes ahead.  A call
 * that is newer than our connection means that the peer has lost that. */
static bool our_call_wins(const struct weft_peer *peer,
			  const struct weft_hello *hello)
{
	if (is_engaged(peer, hello))
		return hello->serial <= peer->serial;
	return peer->attempt && peer->state == WEFT_PEER_MEETING &&
	       peer->link && peer->link->state == WEFT_LINK_GREETED &&
	       peer->station->incarnation < hello->incarnation;
}

/* Makes way for the caller's connection. */
static void clear(struct weft_peer *peer, const struct weft_hello *hello)
{
	weft_peer_hold(peer);
	if (peer->state == WEFT_PEER_READY)
		weft_peer_fail(
			peer, -FI_ECONNRESET,
			peer->incarnation == hello->incarnation
				? "it lost the connection, and called again"
				: "it restarted");
	if (peer->state == WEFT_PEER_DYING)
		weft_peer_bury(peer);
	peer->given_up = peer->state == WEFT_PEER_FAILED;
	weft_peer_revive(peer);
	peer->state = WEFT_PEER_MEETING;
	weft_peer_detach(peer);
	weft_peer_end_attempt(peer);
	weft_peer_drop_link(peer);
	peer->incarnation = hello->incarnation;
	peer->serial = hello->serial;
	weft_peer_drop(peer);
}

static void handle_hello(struct weft_station *station, struct weft_link *link)
{
	struct weft_hello hello;
	struct weft_peer *peer;
	const char *fault = link->note.type == WEFT_NOTE_HELLO
				    ? check_hello(station, link->body,
						  link->note.length, &hello)
				    : "it sent garbage instead of a greeting";
	bool self;

	if (fault) {
		reject(station, link, fault);
		return;
	}
	self = hello.incarnation == station->incarnation;
	peer = weft_peer_find(station, &hello.from);
	/* One that knows us by another of this host's addresses takes us for a
	 * second endpoint, and needs a connection of its own. */
	if (peer && our_call_wins(peer, &hello) &&
	    !weft_name_equal(&hello.to, &station->name))
		peer = NULL;
	if (self || (peer && our_call_wins(peer, &hello))) {
		weft_link_send_text(link,
				    self ? WEFT_NOTE_SELF : WEFT_NOTE_BUSY, "");
		weft_answer_dismiss(station, link);
		return;
	}
	peer = peer ? peer : weft_peer_new(station, &hello.from);
	if (!peer) {
		reject(station, link, "the listener is out of memory");
		return;
	}
	clear(peer, &hello);
	unlist(station, link);
	link->state = WEFT_LINK_WELCOMED;
	link->peer = peer;
	peer->link = link;

	weft_link_send(
		link, WEFT_NOTE_WELCOME,
		&(struct weft_welcome){station->incarnation, station->calls},
		sizeof(struct weft_welcome), NULL, 0);
}

/* Our own user could read the secret from our memory anyway. */
static void tell_name(struct weft_station *station, struct weft_link *link)
{
	weft_link_send(link, WEFT_NOTE_NAME, &station->name,
		       sizeof(station->name), NULL, 0);
	weft_answer_dismiss(station, link);
}

static int answer_offer(struct weft_peer *peer, char *why)
{
	struct weft_station *station = peer->station;
	struct weft_route *route = NULL;
	struct weft_offer offer;
	int ret;

	for (size_t i = 0; i < station->selection->count; i++)
		if (!strcmp(station->routes[i].name, peer->link->body))
			route = &station->routes[i];
	if (!route)
		return weft_explain(why, -FI_ENOENT,
				    "FI_WEFT_TRANSPORT does not list it");
	ret = weft_offer_prepare(peer, route, &offer, why);
	if (!ret)
		ret = weft_offer_take(peer, why);
	if (!ret)
		ret = weft_offer_send(peer, WEFT_NOTE_ANSWER, &offer, why);
	weft_offer_close(&offer);
	return ret;
}

static void handle_offer(struct weft_peer *peer)
{
	struct weft_link *link = peer->link;
	char why[WEFT_REASON_SIZE];
	int ret;

	weft_peer_detach(peer);
	link->round = link->note.round;
	ret = answer_offer(peer, why);
	if (!ret)
		return;
	weft_peer_detach(peer);
	weft_link_send_text(link, WEFT_NOTE_DECLINE, why);
	if (ret == -FI_ENOENT || ret == -FI_EHOSTUNREACH)
		return;
	weft_warn("declined an offer of %.31s: %s", link->body, why);
	if (!link->shortage)
		link->shortage = strdup(why);
}

/* The caller hung up.  It may be trying a transport that needs no socket, and
 * what we have queued for it deserves a call of our own.  Two that have given
 * up on each other would call back for ever. */
static void hung_up(struct weft_peer *peer, int status, const char *why)
{
	bool same_job =
		peer->name.job && peer->name.job == peer->station->name.job;

	if (peer->link->shortage && !same_job)
		weft_peer_fail(peer, -FI_EHOSTUNREACH,
			       "we declined its call: %s",
			       peer->link->shortage);
	weft_peer_drop_link(peer);
	if (peer->state == WEFT_PEER_MEETING && peer->references &&
	    status == -FI_ECONNRESET && !peer->name.chosen &&
	    (!peer->given_up || same_job)) {
		weft_peer_detach(peer);
		weft_peer_dial(peer, false);
	} else {
		weft_peer_fail(peer, status, "during the handshake, %s", why);
	}
}

void weft_answer_read(struct weft_station *station, struct weft_link *link)
{
	struct weft_peer *peer = link->peer;
	char why[WEFT_REASON_SIZE];
	int ret;

	if (peer && peer->route && !weft_peer_still_meeting(peer))
		return;
	ret = weft_link_read(link, why);
	if (ret == -FI_EAGAIN)
		return;
	if (peer && ret)
		hung_up(peer, ret, why);
	else if (peer && link->note.type == WEFT_NOTE_OFFER)
		handle_offer(peer);
	else if (peer && !weft_peer_handle_note(peer))
		hung_up(peer, -FI_ECONNABORTED, "it sent garbage");
	else if (!peer && !ret && link->local &&
		 link->note.type == WEFT_NOTE_WHO)
		tell_name(station, link);
	else if (!peer && !ret)
		handle_hello(station, link);
	else if (!peer && ret == -FI_ECONNRESET && !link->received)
		weft_answer_dismiss(station, link);
	else if (!peer)
		reject(station, link, why);
}

struct weft_peer *weft_station_accept(struct weft_route *route,
				      struct weft_conn *conn,
				      const void *greeting, size_t length)
{
	struct weft_station *station = route->station;
	struct weft_peer *peer = NULL;
	struct weft_hello hello;
	const char *fault = check_hello(station, greeting, length, &hello);

	if (fault)
		weft_warn("dropped a connection on %s: %s", route->name, fault);
	if (fault || !station->listening)
		return NULL;
	peer = weft_peer_find(station, &hello.from);
	/* This is a callback: only a handshake on another route can be torn
	 * down. */
	if (peer && (peer->state == WEFT_PEER_READY ||
		     peer->state == WEFT_PEER_DYING || peer->route == route))
		return NULL;
	peer = peer ? peer : weft_peer_new(station, &hello.from);
	if (!peer)
		return NULL;
	clear(peer, &hello);

	weft_peer_attach(peer, route, conn);
	return peer;
}
