/* fi_trigger(3): triggered operations and deferred work. */
#ifndef WEFT_FABRIC_TRIGGER_H
#define WEFT_FABRIC_TRIGGER_H

#include "fabric/call.h"

/* A call with FI_TRIGGER, whose context says when. */
ssize_t weft_trigger_call(struct weft_ep *ep, const struct weft_call *call);
/* FI_QUEUE_WORK, FI_CANCEL_WORK or FI_FLUSH_WORK. */
int weft_work_control(struct weft_domain *domain, int command, void *argument);

/* These two are called with no lock held.  The first returns whether an
 * operation had that context and had not fired. */
bool weft_trigger_cancel(struct weft_ep *ep, void *context);
/* Drops all that would be posted in that direction. */
void weft_trigger_discard(struct weft_ep *ep, enum weft_direction direction);
/* With the endpoint's lock.  The context that deferred work with that one runs
 * under, if it has started.  Otherwise the same. */
void *weft_work_find(struct weft_ep *ep, void *context);

#endif
