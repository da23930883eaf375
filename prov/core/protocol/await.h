/* The calls that wait for peers.  They take the locks that they need. */
#ifndef WEFT_PROTOCOL_AWAIT_H
#define WEFT_PROTOCOL_AWAIT_H

#include <rdma/fi_rma.h>

#include "protocol/engine.h"

/* As in struct fi_weft_ep_ops. */
int weft_await_flush(struct weft_engine *engine, fi_addr_t address);
int weft_await_connect(struct weft_engine *engine, fi_addr_t address);
int weft_await_pointer(struct weft_engine *engine, fi_addr_t address,
		       const struct fi_rma_iov *range, void **pointer);

/* Calls in every key to a region, and returns once no access that began before
 * can land. */
void weft_await_withdrawal(struct weft_realm *realm,
			   struct weft_region *region);

/* The same for good.  -FI_EBUSY if a stopped peer could still reach the memory;
 * it may be called again then. */
int weft_await_closure(struct weft_realm *realm, struct weft_region *region);

#endif
