/* An endpoint. */
#ifndef WEFT_FABRIC_EP_H
#define WEFT_FABRIC_EP_H

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "fabric/ep_list.h"

int weft_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
/* Closes the endpoint, and leaves all that the endpoint is bound to. */
void weft_ep_unbind(struct weft_ep *ep);
void weft_ep_drop(struct weft_ep *ep);

extern struct fi_ops_ep weft_option_ops;
extern struct fi_ops_cm weft_cm_ops;
extern struct fi_ops_msg weft_msg_ops;
extern struct fi_ops_tagged weft_tagged_ops;
extern struct fi_ops_rma weft_rma_ops;
extern struct fi_ops_atomic weft_atomic_ops;
extern struct fi_ops_collective weft_collective_ops;

#endif
