/*
 * A BYE that is stuck behind frames in an adopted socket would be lost with
 * them, and the peer would not learn how many those were.  So it goes on a
 * connection of its own, which the kernel of a stopped peer takes too.
 */
#ifndef WEFT_EP_FAREWELL_H
#define WEFT_EP_FAREWELL_H

#include "ep/ep.h"

/* Does nothing unless frames are stuck.  Waits for the connection until
 * `deadline`. */
void weft_farewell_send(struct weft_peer *peer, enum weft_bye_reason reason,
			uint64_t deadline);
/* Acts on one that the listener has authenticated. */
void weft_farewell_take(struct weft_ep *ep,
			const struct weft_conn_request *request);

#endif
