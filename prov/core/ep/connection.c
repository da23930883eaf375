#include "ep/connection.h"

#include "ep/adoption.h"
#include "ep/credit.h"
#include "ep/delivery.h"
#include "ep/frame.h"
#include "ep/handshake.h"
#include "ep/native.h"
#include "ep/nudge.h"
#include "ep/park.h"
#include "ep/peer_cm.h"
#include "ep/rails.h"
#include "ep/reply.h"

static struct weft_cell_ring no_room;

void weft_connection_init(struct weft_connection *conn)
{
	*conn = (struct weft_connection){
		.ring = &no_room, .loop = {-1, -1}, .peer_rail = -1};
	STAILQ_INIT(&conn->deferred);
}

void weft_connection_attach(struct weft_peer *peer, struct weft_route *route,
			    struct weft_conn *handle)
{
	peer->conn.route = route;
	peer->conn.handle = handle;
	peer->conn.flags = route->info.flags;
	peer->conn.send = route->ops.send;
	if (route->ops.ring)
		peer->conn.ring = route->ops.ring(handle);
	peer->bye = (struct weft_bye){0};
	route->connections++;
	/* The service thread has not armed it for this connection. */
	weft_client_kick(&peer->ep->async.client);
}

int weft_connection_unpack(struct weft_peer *peer, const void *packed,
			   size_t length, struct weft_key **key)
{
	if (peer->conn.peer_rail >= 0 &&
	    !weft_rails_find_key(peer->conn.peer_rail, &packed, &length))
		return -FI_EINVAL;
	return weft_peer_transport(peer)->unpack(peer->conn.handle, packed,
						 length, key);
}

void weft_connection_send_open(struct weft_peer *peer)
{
	struct weft_wire_resume resume = weft_delivery_open(peer);

	peer->conn.sent_open = true;
	weft_credit_open(peer);
	weft_frame_send_control(peer,
				weft_frame(WEFT_FRAME_OPEN,
					   weft_peer_offers_native_atomics(peer)
						   ? WEFT_WIRE_ATOMICS
						   : 0,
					   0,
					   (uint64_t)peer->conn.credit.window,
					   peer->conn.route->info.max_frame),
				&resume, sizeof(resume));
}

void weft_connection_on_open(struct weft_peer *peer,
			     const struct weft_frame *frame)
{
	const struct weft_route *route = peer->conn.route;
	const struct weft_header *header = frame->header;
	struct weft_wire_resume resume;

	if (peer->state != WEFT_PEER_CONNECTING || !route ||
	    frame->length != sizeof(resume) ||
	    !weft_credit_accept(peer, header->word[1]) ||
	    header->word[2] < WEFT_FRAME_MIN) {
		weft_peer_reject(peer, "a malformed opening frame");
		return;
	}
	memcpy(&resume, frame->payload, sizeof(resume));
	if (peer->kept_rts && !resume.kept_rts) {
		weft_peer_fail(peer, -FI_ECONNRESET,
			       "it has restarted, or has given up the long "
			       "messages that waited");
		return;
	}
	if (peer->ep->datagram)
		peer->conn.eager_limit = WEFT_DATAGRAM_MAX;
	peer->conn.max_frame = weft_min(route->info.max_frame, header->word[2]);
	peer->conn.native_atomics =
		route->ops.atomic &&
		weft_frame_flags(header) & WEFT_WIRE_ATOMICS;
	peer->conn.receiving = peer->conn.opened = peer->has_directed_recvs =
		true;
	weft_quota_open(peer);
	weft_nudge_open(peer);
	weft_delivery_resume(peer, &resume);
	peer->conn.sent_at_open = peer->stream.sent;
	peer->conn.received_at_open = peer->stream.received;
	if (!route->ops.undelivered)
		peer->ep->async.needs_sweep = true;
	peer->ep->route_used[route->index] = true;
	weft_handshake_finish(peer);
	/* Before our answer: servers expect their FI_CONNECTED ahead of the
	 * same client's next FI_CONNREQ. */
	for (const struct weft_protocol *const *each = peer->ep->protocols;
	     *each; each++)
		if ((*each)->peer_connected)
			(*each)->peer_connected(peer);
	if (peer->state == WEFT_PEER_FAILED)
		return;
	if (!peer->conn.sent_open)
		weft_connection_send_open(peer);
	weft_park_resume(peer);
	weft_peer_update_fast(peer);
	weft_queue_resume(peer);
}

void weft_connection_send_bye(struct weft_peer *peer,
			      enum weft_bye_reason reason)
{
	struct weft_bye bye;

	if (peer->conn.sent_bye)
		return;
	peer->conn.sent_bye = true;
	bye = weft_delivery_make_bye(peer, reason);
	weft_reply_flush(peer);
	weft_frame_send_control(
		peer,
		weft_frame(WEFT_FRAME_BYE, 0, reason, bye.sent, bye.received),
		NULL, 0);
}

void weft_connection_on_bye(struct weft_peer *peer,
			    const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;

	/* Otherwise the peer learns from the socket that we have heard it. */
	if (!peer->sock)
		weft_connection_send_bye(peer, WEFT_BYE_DISCONNECT);
	weft_peer_stop_receiving(peer);
	weft_peer_on_bye(peer,
			 &(struct weft_bye){weft_frame_id(header),
					    header->word[1], header->word[2]});
	weft_peer_fail(peer, -FI_ESHUTDOWN, "it closed its endpoint");
	weft_peer_stop_draining(peer);
}

static void close_accounts(struct weft_peer *peer)
{
	weft_stats_add_peer(&peer->ep->past_stats[peer->conn.route->index],
			    peer);
	weft_delivery_close(peer);
}

static void park(struct weft_peer *peer)
{
	struct weft_op *op;

	TAILQ_FOREACH(op, &peer->inflight, link) {
		weft_op_deregister(op);
		op->rndv.exported = false;
	}
	for (const struct weft_protocol *const *each = peer->ep->protocols;
	     *each; each++)
		if ((*each)->peer_parked)
			(*each)->peer_parked(peer);
	close_accounts(peer);
}

/* Ends all that a failed peer had under way. */
static void lose(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;
	uint64_t unsent = weft_delivery_unsent(peer);

	weft_queue_abandon(peer, peer->error);
	for (const struct weft_protocol *const *each = ep->protocols; *each;
	     each++)
		if ((*each)->peer_lost)
			(*each)->peer_lost(peer, peer->error);
	if (peer->conn.opened)
		close_accounts(peer);
	else if (peer->kept_rts)
		weft_delivery_close(peer);
	weft_park_abandon(peer);
	weft_stream_skip(&peer->stream, unsent);
	peer->generation++;
}

void weft_connection_detach(struct weft_peer *peer)
{
	struct weft_connection *conn = &peer->conn;
	struct weft_conn *handle = conn->handle;

	conn->handle = NULL;
	if (conn->route) {
		conn->route->ops.disconnect(handle);
		conn->route->connections--;
	}
	weft_peer_stop_joining(peer);
	weft_peer_reclaim_sock(peer);
	if (conn->opened)
		weft_cache_remove(peer);
	conn->receiving = false;
	weft_frame_discard_deferred(peer);
	weft_credit_close(peer);
	weft_quota_close(peer);
	weft_nudge_close(peer);
	if (peer->state == WEFT_PEER_FAILED)
		lose(peer);
	else if (conn->opened)
		park(peer);
	weft_peer_unschedule(peer);
	weft_connection_init(conn);
	weft_peer_update_fast(peer);
}
