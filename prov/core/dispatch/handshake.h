/* The two sides of the handshake that note.h describes. */
#ifndef WEFT_DISPATCH_HANDSHAKE_H
#define WEFT_DISPATCH_HANDSHAKE_H

#include "dispatch/station.h"

enum {
	WEFT_ATTEMPT_REASONS = 4 * WEFT_REASON_SIZE
};

/* The dialler.  weft_peer_dial starts it. */
void weft_dial_read(struct weft_peer *peer);
void weft_dial_timer(struct weft_peer *peer);
void weft_dial_route_failed(struct weft_peer *peer, const char *why);

/* The listener. */
void weft_answer_accept(struct weft_station *station);
void weft_answer_read(struct weft_station *station, struct weft_link *link);
void weft_answer_dismiss(struct weft_station *station,
			 struct weft_link *stranger);
/* Returns when to be called next. */
uint64_t weft_answer_timers(struct weft_station *station);

/* Both sides' dealings with a transport. */

/* Opens the route and attaches a new connection.  Close the offer afterwards.
 */
int weft_offer_prepare(struct weft_peer *peer, struct weft_route *route,
		       struct weft_offer *offer, char *why);
void weft_offer_close(struct weft_offer *offer);
int weft_offer_send(struct weft_peer *peer, enum weft_note_type type,
		    const struct weft_offer *offer, char *why);
/* Connects with the offer in the link's current note. */
int weft_offer_take(struct weft_peer *peer, char *why);

#endif
