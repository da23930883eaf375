/* The extension's one-sided calls that wait for a peer.  They take the lock. */
#ifndef WEFT_RMA_FLUSH_H
#define WEFT_RMA_FLUSH_H

#include <rdma/fi_rma.h>

#include "ep/ep.h"

/* As in struct fi_weft_ep_ops. */
int weft_rma_flush(struct weft_ep *ep, fi_addr_t address);
int weft_rma_pointer(struct weft_ep *ep, fi_addr_t address,
		     const struct fi_rma_iov *range, void **pointer);

#endif
