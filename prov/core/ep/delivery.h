/* The fate of a stream's messages on one connection: when a send may complete,
 * and which are reported lost when the connection ends. */
#ifndef WEFT_EP_DELIVERY_H
#define WEFT_EP_DELIVERY_H

#include "ep/ep.h"

void weft_delivery_acknowledge(struct weft_peer *peer, uint64_t count);

/* What opens a connection, and the peer's. */
struct weft_wire_resume weft_delivery_open(struct weft_peer *peer);
void weft_delivery_resume(struct weft_peer *peer,
			  const struct weft_wire_resume *resume);

/* Whether the peer of a connection that has ended may come back to it. */
bool weft_delivery_may_resume(const struct weft_peer *peer);

/* Whether all that was sent will arrive even if this process dies. */
bool weft_delivery_is_safe(struct weft_peer *peer);
/* Completes a send that the transport has taken, once that is so for it. */
void weft_delivery_complete(struct weft_op *op);
/* The same for the latest send, which is known to need watching. */
void weft_delivery_watch(struct weft_op *op);
/* Completes those that were waiting.  Returns whether to come back unasked. */
bool weft_delivery_push(struct weft_peer *peer, int *moved);

/* Acknowledges what each peer sent before it paused.  Returns whether another
 * sweep is needed. */
bool weft_delivery_sweep(struct weft_ep *ep);

struct weft_bye weft_delivery_make_bye(struct weft_peer *peer,
				       enum weft_bye_reason reason);
/* Whether the fate of every message that we sent is known. */
bool weft_delivery_is_settled(const struct weft_peer *peer);
/* How many messages that count as sent may be lost if we leave now. */
uint64_t weft_delivery_unsafe(struct weft_peer *peer);
/* The same with the injects, one-sided ones too, that are still ours to send.
 */
uint64_t weft_delivery_at_risk(struct weft_peer *peer);
/* The connection is ending.  Reports what we sent in vain. */
void weft_delivery_end(struct weft_peer *peer);
/* The same for one that we offered and never opened.  What the peer has sent on
 * it was thrown away, though its transport may count it as taken. */
void weft_delivery_refuse(struct weft_peer *peer);
/* It has ended, and its unexpected RTS frames are dropped.  Reports what we did
 * not get. */
void weft_delivery_close(struct weft_peer *peer);

/* Sends that fail unsent use up their numbers, so the receiver misses them. */
uint64_t weft_delivery_unsent(struct weft_peer *peer);

#endif
