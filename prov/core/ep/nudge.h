/*
 * Ringing the doorbell of a local peer that leaves our frames unread while we
 * wait for it.  Its application has stopped polling, which its service thread
 * would take milliseconds to notice.
 */
#ifndef WEFT_EP_NUDGE_H
#define WEFT_EP_NUDGE_H

#include "ep/ep.h"

enum {
	WEFT_NUDGE_POLLS = 64 /* between calls of weft_nudge_check */
};

void weft_nudge_note_slow(struct weft_peer *peer);

/* An operation with the peer has begun, or has got further. */
WEFT_INLINE void weft_nudge_note(struct weft_peer *peer)
{
	if (unlikely(peer->conn.nudge.state > WEFT_NUDGE_ACTIVE))
		weft_nudge_note_slow(peer);
}

void weft_nudge_check(struct weft_ep *ep);
/* Its connection has begun, or is ending. */
void weft_nudge_open(struct weft_peer *peer);
void weft_nudge_close(struct weft_peer *peer);

#endif
