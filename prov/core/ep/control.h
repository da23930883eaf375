/* Control progress: the events of an endpoint's sockets, and its timers. */
#ifndef WEFT_EP_CONTROL_H
#define WEFT_EP_CONTROL_H

#include "ep/ep.h"

struct weft_ep;

/* Handles all that is ready.  Not from a transport's callback. */
void weft_control_run(struct weft_ep *ep);
/* Has that called by `due` at the latest. */
void weft_control_wake_by(struct weft_ep *ep, uint64_t due);

#endif
