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
 */
#ifndef WEFT_EP_PARK_H
#define WEFT_EP_PARK_H

#include "ep/ep.h"

/* Returns false if the connection is not idle. */
bool weft_park_ask(struct weft_peer *peer);
void weft_park_on_frame(struct weft_peer *peer, const struct weft_frame *frame);
/* The peer's BYE has come. */
void weft_park_on_bye(struct weft_peer *peer);
/* From the peer's timer, in WEFT_PARKING_DONE.  It may free the peer. */
void weft_park_finish(struct weft_peer *peer);

#endif
