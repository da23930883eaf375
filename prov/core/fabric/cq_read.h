/* fi_cq_read and fi_cq_readfrom.  A queue reads the rings of the endpoints
 * bound to it. */
#ifndef WEFT_FABRIC_CQ_READ_H
#define WEFT_FABRIC_CQ_READ_H

#include "ep/ep.h"
#include "fabric/ep_list.h"

WEFT_INLINE struct weft_cq *weft_cq_from(struct fid_cq *fid)
{
	return weft_container(fid, struct weft_cq, fid);
}

/* Leaves the endpoint's lock after a read of its ring.  A closed endpoint stays
 * in the list only until that is empty. */
static inline void weft_cq_leave(struct weft_cq *cq,
				 struct weft_ep_entry *entry)
{
	if (entry->left && weft_ring_empty(&entry->ring))
		cq->list.changed = true;
	weft_lock_leave(&entry->ep->lock);
}

/* Sets the entry size and both calls, once the list is initialised. */
void weft_cq_choose_reads(struct weft_cq *cq, enum fi_cq_format format);

#endif
