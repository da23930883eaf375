/* Getting the last messages across when an endpoint closes or the process
 * exits. */
#ifndef WEFT_EP_LINGER_H
#define WEFT_EP_LINGER_H

#include "ep/ep.h"

/* At exit, a signal handler may have interrupted the lock's holder. */
#define WEFT_EXIT_LOCK_PATIENCE (200 * WEFT_MS)

#define WEFT_CONNECTING_PATIENCE WEFT_SECOND

/* The first step of closing: lets the connections be made that operations wait
 * for.  A peer with several contexts takes our BYE on all that it has for the
 * end of us. */
void weft_linger_connecting(struct weft_ep *ep, uint64_t deadline);
/* Waits while the peers make headway, taking the lock as it needs.  What is
 * left undelivered is reported on standard error and, if it is given, in
 * `ring`. */
void weft_linger(struct weft_ep *ep, bool closing, struct weft_ring *ring);
/* One context closes, and the endpoint stays.  Returns once no operation of
 * that direction uses the application's memory, if need be by cancelling them,
 * or ending connections. */
void weft_linger_context(struct weft_ep *ep, enum weft_direction direction);

#endif
