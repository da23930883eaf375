#include "dispatch/peer.h"

#include <stdarg.h>
#include <stdio.h>

#include "dispatch/handshake.h"

/* Frames on a network may trail the news of their sender's death. */
#define NETWORK_GRACE (100 * WEFT_MS)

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
	struct weft_peer *peer = station->hooks->create(station);

	if (!peer)
		return NULL;
	peer->station = station;
	peer->name = *name;
	peer->due = WEFT_NEVER;
	peer->listed = !weft_peer_find(station, name);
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
	if (peer->link)
		peer->link->state = WEFT_LINK_SETTLED;
	weft_inform("peer %s is reached by %s",
		    weft_name_print(FI_FORMAT_UNSPEC, &peer->name, text),
		    peer->route->name);
}

void weft_peer_fail(struct weft_peer *peer, int status, const char *format, ...)
{
	char why[WEFT_ATTEMPT_REASONS], text[WEFT_NAME_TEXT];
	bool trailing =
		peer->state == WEFT_PEER_READY && status != -FI_ESHUTDOWN &&
		!(peer->route->info.flags & WEFT_TRANSPORT_SEND_DELIVERS);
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
	peer->state = WEFT_PEER_DYING;
	if (status == -FI_ESHUTDOWN)
		weft_inform("%s", why);
	else
		weft_warn("%s", why);
	weft_peer_set_timer(peer, weft_now() + (trailing ? NETWORK_GRACE : 0));
	peer->station->hooks->dying(peer);
}

void weft_peer_route_failed(struct weft_peer *peer, int status, const char *why)
{
	/* From disconnect. */
	if (peer->route && !peer->conn)
		return;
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
	peer->state = WEFT_PEER_FAILED;
	weft_peer_end_attempt(peer);
	weft_peer_detach(peer);
	weft_peer_drop_link(peer);
	weft_peer_drop(peer);
}

void weft_peer_revive(struct weft_peer *peer)
{
	if (peer->state != WEFT_PEER_FAILED)
		return;
	peer->state = WEFT_PEER_IDLE;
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

bool weft_peer_handle_note(struct weft_peer *peer)
{
	if (peer->link->note.type == WEFT_NOTE_PARCEL)
		return !weft_link_keep_parcel(peer->link);
	/* The first frame may overtake either of the last two. */
	return peer->link->note.type == WEFT_NOTE_DOORBELL ||
	       peer->link->note.type == WEFT_NOTE_PING ||
	       peer->link->note.type == WEFT_NOTE_PONG;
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
	if (!ret || ret == -FI_EAGAIN)
		return;
	weft_peer_drop_link(peer);
	weft_peer_fail(peer, ret, "%s", why);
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
