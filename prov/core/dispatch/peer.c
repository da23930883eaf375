#include "dispatch/peer.h"

#include <stdarg.h>
#include <stdio.h>

#include "dispatch/handshake.h"

/* Frames on a network may trail the news of their sender's death. */
#define NETWORK_GRACE (100 * WEFT_MS)
/* Those that its kernel still holds take longer: one may have to be resent. */
#define SOCKET_GRACE WEFT_SECOND
/* Between calls to a peer that does not answer.  Posts wait it out, so it is
 * short. */
#define FIRST_BACK_OFF WEFT_MS
#define LONGEST_BACK_OFF (16 * WEFT_MS)
#define CALL_BACK_PAUSE WEFT_SECOND

enum {
	DRAIN_POLLS = 1024,
	NOTE_BATCH = 256
};

struct weft_peer *weft_peer_find(struct weft_station *station,
				 const struct weft_name *name)
{
	struct weft_peer *peer;

	HASH_FIND(hh, station->table, name, sizeof(*name), peer);
	return peer;
}

struct weft_peer *weft_peer_new(struct weft_station *station,
				const struct weft_name *name)
{
	bool listed = !weft_peer_find(station, name);
	struct weft_peer *peer =
		station->hooks->create(station, listed ? name : NULL);

	if (!peer)
		return NULL;
	peer->station = station;
	peer->name = *name;
	peer->due = WEFT_NEVER;
	peer->listed = listed;
	if (peer->listed) {
		HASH_ADD(hh, station->table, name, sizeof(*name), peer);
		if (!peer->hh.tbl) {
			station->hooks->destroy(peer);
			return NULL;
		}
	}
	LIST_INSERT_HEAD(&station->peers, peer, all);
	return peer;
}

void weft_peer_drop(struct weft_peer *peer)
{
	if (--peer->references ||
	    (peer->state != WEFT_PEER_IDLE && peer->state != WEFT_PEER_FAILED))
		return;
	weft_peer_set_timer(peer, WEFT_NEVER);
	if (peer->listed)
		HASH_DEL(peer->station->table, peer);
	LIST_REMOVE(peer, all);
	free(peer->why);
	peer->station->hooks->destroy(peer);
}

void weft_peer_set_timer(struct weft_peer *peer, uint64_t due)
{
	if (peer->due != WEFT_NEVER)
		LIST_REMOVE(peer, timed);
	peer->due = due;
	if (due == WEFT_NEVER)
		return;
	LIST_INSERT_HEAD(&peer->station->timed, peer, timed);
	weft_station_wake_by(peer->station, due);
}

void weft_peer_attach(struct weft_peer *peer, struct weft_route *route,
		      struct weft_conn *conn)
{
	peer->route = route;
	peer->conn = conn;
	peer->flags = route->info.flags;
	peer->farewell = (struct weft_farewell){0};
	peer->send = route->ops.send;
	route->connections++;
	/* The service thread has not armed it for this connection. */
	weft_client_kick(peer->station->client);
}

void weft_peer_detach(struct weft_peer *peer)
{
	struct weft_route *route = peer->route;
	struct weft_conn *conn = peer->conn;

	peer->conn = NULL;
	if (route) {
		route->ops.disconnect(conn);
		route->connections--;
	}
	peer->station->hooks->detached(peer);
	peer->route = NULL;
}

void weft_peer_drop_link(struct weft_peer *peer)
{
	if (peer->link)
		weft_link_free(peer->link);
	peer->link = NULL;
}

void weft_peer_end_attempt(struct weft_peer *peer)
{
	free(peer->attempt);
	peer->attempt = NULL;
	weft_peer_set_timer(peer, WEFT_NEVER);
}

bool weft_peer_still_meeting(struct weft_peer *peer)
{
	struct weft_route *route = peer->route;

	for (int i = 0; peer->state == WEFT_PEER_MEETING && i < DRAIN_POLLS;
	     i++)
		if (route->ops.poll(route->iface) <= 0)
			break;
	return peer->state == WEFT_PEER_MEETING;
}

void weft_peer_proved(struct weft_peer *peer)
{
	char text[WEFT_NAME_TEXT];

	weft_peer_end_attempt(peer);
	peer->state = WEFT_PEER_READY;
	peer->was_ready = true;
	peer->failed_calls = 0;
	peer->call_back = peer->pinged = false;
	if (peer->route->ops.flags)
		peer->flags |= peer->route->ops.flags(peer->conn) &
			       WEFT_TRANSPORT_SOCKET;
	if (peer->link)
		peer->link->state = WEFT_LINK_SETTLED;
	weft_inform("peer %s is reached by %s",
		    weft_name_print(FI_FORMAT_UNSPEC, &peer->name, text),
		    peer->route->name);
}

static void back_off(struct weft_peer *peer)
{
	uint64_t pause = FIRST_BACK_OFF << weft_min(peer->failed_calls++, 16);

	peer->next_call = weft_now() + weft_min(pause, LONGEST_BACK_OFF);
}

void weft_peer_fail(struct weft_peer *peer, int status, const char *format, ...)
{
	char why[WEFT_ATTEMPT_REASONS], text[WEFT_NAME_TEXT];
	bool trailing = peer->state == WEFT_PEER_READY && peer->link &&
			status != -FI_ESHUTDOWN && status != -FI_ETIMEDOUT &&
			!(peer->flags & WEFT_TRANSPORT_SEND_DELIVERS);
	va_list arguments;
	int used;

	if (peer->state >= WEFT_PEER_DYING)
		return;
	used = snprintf(why, sizeof(why), "peer %s: ",
			weft_name_print(FI_FORMAT_UNSPEC, &peer->name, text));
	va_start(arguments, format);
	vsnprintf(why + used, sizeof(why) - used, format, arguments);
	va_end(arguments);
	peer->why = strdup(why);
	/* Posts return it, so it must not ask for another try. */
	peer->error = status < 0 && status != -FI_EAGAIN ? status : -FI_EIO;
	if (peer->state == WEFT_PEER_MEETING)
		back_off(peer);
	peer->has_failed = true;
	peer->state = WEFT_PEER_DYING;
	if (status == -FI_ESHUTDOWN)
		weft_inform("%s", why);
	else
		weft_warn("%s", why);
	weft_peer_set_timer(peer, weft_now() + (trailing ? NETWORK_GRACE : 0));
	peer->station->hooks->dying(peer);
}

void weft_peer_stop_trailing(struct weft_peer *peer)
{
	peer->trailing_until = 0;
	weft_peer_set_timer(peer, 0);
}

void weft_peer_route_failed(struct weft_peer *peer, int status, const char *why)
{
	/* From disconnect. */
	if (peer->route && !peer->conn)
		return;
	if (peer->trailing_until)
		weft_peer_stop_trailing(peer);
	if (peer->state != WEFT_PEER_MEETING)
		weft_peer_fail(peer, status, "%s: %s",
			       peer->route ? peer->route->name : "transport",
			       why);
	else if (peer->attempt)
		weft_dial_route_failed(peer, why);
	else if (peer->link)
		weft_link_send_text(peer->link, WEFT_NOTE_DECLINE, why);
	else
		weft_peer_fail(peer, status, "%s", why);
}

void weft_peer_bury(struct weft_peer *peer)
{
	weft_peer_hold(peer);
	for (int i = 0; peer->route && i < DRAIN_POLLS; i++)
		if (peer->route->ops.poll(peer->route->iface) <= 0)
			break;
	if (peer->link && peer->link->state == WEFT_LINK_SETTLED)
		weft_peer_read_link(peer);
	peer->state = WEFT_PEER_FAILED;
	peer->trailing_until = 0;
	peer->station->hooks->ending(peer);
	weft_peer_end_attempt(peer);
	weft_peer_detach(peer);
	weft_peer_drop_link(peer);
	if (peer->call_back)
		weft_peer_set_timer(peer, weft_now() + CALL_BACK_PAUSE);
	weft_peer_drop(peer);
}

/* Frames in a socket are waited for as long as they keep coming. */
static bool is_trailing(struct weft_peer *peer)
{
	uint64_t now = weft_now(),
		 received = peer->station->hooks->received(peer);

	if (peer->trailing_until && received != peer->trailed)
		peer->trailing_until = now + peer->station->settings->timeout;
	peer->trailed = received;
	return now < peer->trailing_until;
}

void weft_peer_on_timer(struct weft_peer *peer)
{
	if (peer->state == WEFT_PEER_FAILED) {
		weft_peer_revive(peer);
		weft_peer_dial(peer, true);
	} else if (peer->state != WEFT_PEER_DYING) {
		weft_dial_timer(peer);
	} else if (is_trailing(peer)) {
		weft_peer_set_timer(peer, weft_now() + NETWORK_GRACE);
	} else {
		weft_peer_bury(peer);
	}
}

void weft_peer_revive(struct weft_peer *peer)
{
	if (peer->state != WEFT_PEER_FAILED)
		return;
	weft_peer_set_timer(peer, WEFT_NEVER);
	peer->state = WEFT_PEER_IDLE;
	peer->hung_up = false;
	peer->farewell = (struct weft_farewell){0};
	peer->error = 0;
	peer->incarnation = 0;
	free(peer->why);
	peer->why = NULL;
}

const char *weft_peer_why(const struct weft_peer *peer)
{
	return peer->why ? peer->why : fi_strerror(-peer->error);
}

void weft_peer_doorbell(struct weft_peer *peer)
{
	/* A full socket is already ringing. */
	if (peer->link)
		weft_link_send(peer->link, WEFT_NOTE_DOORBELL, NULL, 0, NULL,
			       0);
	else
		weft_client_kick(peer->station->client);
}

int weft_peer_has_hung_up(struct weft_peer *peer)
{
	return peer->hung_up || (peer->link && weft_link_is_closed(peer->link));
}

void weft_peer_ping(struct weft_peer *peer)
{
	if (peer->link && peer->state == WEFT_PEER_READY && !peer->pinged)
		peer->pinged =
			!weft_link_send_text(peer->link, WEFT_NOTE_PING, "");
}

void weft_peer_say_farewell(struct weft_peer *peer,
			    const struct weft_farewell *farewell)
{
	if (peer->link && peer->link->state == WEFT_LINK_SETTLED)
		weft_link_send(peer->link, WEFT_NOTE_FAREWELL, farewell,
			       sizeof(*farewell), NULL, 0);
}

void weft_peer_hear_farewell(struct weft_peer *peer,
			     const struct weft_farewell *farewell)
{
	if (farewell->leaving >= peer->farewell.leaving &&
	    farewell->leaving <= WEFT_CLOSED)
		peer->farewell = *farewell;
	/* The transport or the socket may have told us first, and less
	 * precisely. */
	if (peer->state == WEFT_PEER_DYING &&
	    farewell->leaving == WEFT_CLOSED && peer->error != -FI_ESHUTDOWN) {
		peer->state = WEFT_PEER_READY;
		free(peer->why);
		peer->why = NULL;
		weft_peer_fail(peer, -FI_ESHUTDOWN, "it closed its endpoint");
	}
}

bool weft_peer_handle_note(struct weft_peer *peer)
{
	struct weft_link *link = peer->link;
	struct weft_farewell farewell;

	switch (link->note.type) {
	case WEFT_NOTE_PARCEL:
		return !weft_link_keep_parcel(link);
	case WEFT_NOTE_PING:
		weft_link_send_text(link, WEFT_NOTE_PONG, "");
		return true;
	case WEFT_NOTE_PONG:
		peer->pinged = false;
		peer->pong_at = weft_now();
		return true;
	case WEFT_NOTE_FAREWELL:
		if (link->note.length != sizeof(farewell))
			return false;
		memcpy(&farewell, link->body, sizeof(farewell));
		weft_peer_hear_farewell(peer, &farewell);
		return true;
	default:
		return link->note.type == WEFT_NOTE_DOORBELL;
	}
}

static void lose_link(struct weft_peer *peer, int status, const char *why)
{
	bool was_ready = peer->state == WEFT_PEER_READY;

	/* The peer takes our closing to mean that we have disconnected. */
	weft_link_ignore(peer->link);
	peer->hung_up |= status == -FI_ECONNRESET;
	if (peer->farewell.leaving == WEFT_CLOSED)
		weft_peer_fail(peer, -FI_ESHUTDOWN, "it closed its endpoint");
	else
		weft_peer_fail(peer, status, "%s", why);
	/* Even a peer that closed may have frames on the way.  One that only
	 * disconnected has given them up. */
	if (!was_ready || !peer->hung_up ||
	    peer->farewell.leaving == WEFT_DISCONNECTED ||
	    peer->flags & WEFT_TRANSPORT_SEND_DELIVERS)
		return;
	weft_peer_set_timer(peer, weft_now() + NETWORK_GRACE);
	if (peer->flags & WEFT_TRANSPORT_SOCKET)
		peer->trailing_until = weft_now() + SOCKET_GRACE;
	peer->trailed = peer->station->hooks->received(peer);
}

void weft_peer_read_link(struct weft_peer *peer)
{
	char why[WEFT_REASON_SIZE];
	int ret = 0;

	for (int i = 0; !ret && i < NOTE_BATCH; i++) {
		ret = weft_link_read(peer->link, why);
		if (!ret && !weft_peer_handle_note(peer))
			ret = weft_explain(why, -FI_ECONNABORTED,
					   "it broke off with note %u",
					   peer->link->note.type);
	}
	if (ret && ret != -FI_EAGAIN)
		lose_link(peer, ret, why);
}

int weft_peer_send_parcel(struct weft_peer *peer, const int *fds, int count)
{
	if (!peer->link || !peer->link->local)
		return -FI_ENOSYS;
	return weft_link_send(peer->link, WEFT_NOTE_PARCEL, NULL, 0, fds,
			      count);
}

bool weft_peer_take_parcel(struct weft_peer *peer, struct weft_parcel *parcel)
{
	for (int i = 0; peer->link && i < NOTE_BATCH; i++) {
		if (weft_link_take_parcel(peer->link, parcel))
			return true;
		weft_peer_read_link(peer);
	}
	return false;
}
