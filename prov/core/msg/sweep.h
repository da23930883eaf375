/* Going through an endpoint's posted receives, to end or redirect them. */
#ifndef WEFT_MSG_SWEEP_H
#define WEFT_MSG_SWEEP_H

#include "ep/ep.h"

/* Fails the receives that name a lost peer, and drops the messages whose data
 * it had not sent. */
void weft_recv_abandon(struct weft_peer *peer, int status);
/* Cancels the application's receives that wait in the endpoint's own queues. */
void weft_recv_cancel_all(struct weft_ep *ep);
/* Drops all receives in those queues, and its peers' unexpected messages. */
void weft_recv_clear(struct weft_ep *ep);

/* weft_protocol.visit_ops: the posted receives. */
void weft_recv_visit(struct weft_ep *ep,
		     void (*visit)(struct weft_ep *ep, struct weft_op *op));
void weft_recv_cancel_directed(struct weft_peer *peer);
/* Has the receives that name `from` name `into`. */
void weft_recv_redirect(struct weft_peer *from, struct weft_peer *into);

#endif
