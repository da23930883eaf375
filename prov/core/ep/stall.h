/* Logging what has waited for longer than FI_WEFT_STALL_WARNING. */
#ifndef WEFT_EP_STALL_H
#define WEFT_EP_STALL_H

#include "ep/ep.h"

/* Starts a new age, and sets ep->async.age_due. */
void weft_stall_check(struct weft_ep *ep, uint64_t now);

#endif
