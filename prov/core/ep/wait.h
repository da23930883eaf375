/* Data calls that wait for a peer. */
#ifndef WEFT_EP_WAIT_H
#define WEFT_EP_WAIT_H

#include "ep/ep.h"

/* Polls once, and lets other threads have the lock, which the caller holds.
 * *since starts as 0. */
void weft_wait_turn(struct weft_ep *ep, uint64_t *since);
/* Connects to an address.  The caller holds the lock. */
int weft_wait_peer(struct weft_ep *ep, fi_addr_t address,
		   struct weft_peer **peer);
/* fi_weft_ep_ops.connect.  It takes the lock. */
int weft_wait_connected(struct weft_ep *ep, fi_addr_t address);

#endif
