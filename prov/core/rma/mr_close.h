/* Taking a memory region back from peers.  These take the locks that they need.
 */
#ifndef WEFT_RMA_MR_CLOSE_H
#define WEFT_RMA_MR_CLOSE_H

#include "ep/ep.h"

/* Revokes every rkey of a region, and returns once no access that began before
 * can land. */
void weft_mr_revoke(struct weft_domain *domain, struct weft_mr *mr);

/* The same once a counter must see every access: atomics pass to the CPU. */
void weft_mr_withdraw(struct weft_mr *mr);
/* That for each region that peers have used through the endpoint. */
void weft_mr_withdraw_all(struct weft_ep *ep);

/* Revokes for good.  -FI_EBUSY if a stopped peer could still reach the memory;
 * it may be called again then. */
int weft_mr_quiesce(struct weft_domain *domain, struct weft_mr *mr);

#endif
