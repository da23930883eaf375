/*
 * Closing an idle connection by agreement.  The peer and its stream stay, and
 * the next operation connects again.
 *
 *     ASK               ->
 *                       <-          AGREE, or REFUSE
 *     BYE, and close    ->
 *
 * A side that has asked or agreed starts nothing more.  Frames keep their
 * order, so AGREE shows that all has arrived one way, and BYE the other.  If
 * both ask at once, the lower incarnation's request goes ahead.
 *
 * A long send that waits for its receive does not keep a connection open: the
 * receive may depend on a peer for which there is no room.  Both sides keep its
 * RTS, and whichever acts on it next connects again.
 */
#ifndef WEFT_EP_PARK_H
#define WEFT_EP_PARK_H

#include "ep/ep.h"

/* Returns false if the connection is not idle. */
bool weft_park_ask(struct weft_peer *peer);
void weft_park_on_frame(struct weft_peer *peer, const struct weft_frame *frame);
/* The peer's BYE has come. */
void weft_park_on_bye(struct weft_peer *peer);
/* The transport has failed since we agreed, as it may when the peer lets go. */
void weft_park_await_bye(struct weft_peer *peer);
/* From WEFT_PARKING_AGREED on.  These two may free the peer. */
void weft_park_on_timer(struct weft_peer *peer);
/* In WEFT_PARKING_DONE. */
void weft_park_finish(struct weft_peer *peer);

/* Whether frames about an RTS must wait for the next connection. */
static inline bool weft_peer_is_paused(const struct weft_peer *peer)
{
	return peer->conn.parking || peer->state < WEFT_PEER_CONNECTED;
}

/* weft_frame_send_control for such a frame, of at most WEFT_RANGE_FIXED bytes.
 */
void weft_park_send(struct weft_peer *peer, struct weft_header header,
		    const void *payload, size_t length);
/* The connection has opened, and those frames can go. */
void weft_park_resume(struct weft_peer *peer);
/* The peer has failed. */
void weft_park_abandon(struct weft_peer *peer);

#endif
