/* An endpoint, and the handles by which the application has it. */
#ifndef WEFT_FABRIC_EP_H
#define WEFT_FABRIC_EP_H

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "fabric/ep_list.h"

/* In ep.c.  `scalable` is NULL unless it is to be that member of one. */
int weft_ep_create(struct weft_domain *domain, const struct fi_info *info,
		   struct weft_scalable *scalable, unsigned int member,
		   struct weft_ep **result);
void weft_ep_destroy(struct weft_ep *ep);
void weft_ep_drop(struct weft_ep *ep);
/* Enables it for a handle that has these of FI_TRANSMIT and FI_RECV.  Call it
 * again after a later binding. */
int weft_ep_start(struct weft_handle *handle, uint64_t directions);
/* Whether it has a queue or counter for that direction. */
bool weft_ep_can_report(const struct weft_ep *ep,
			enum weft_direction direction);
/* The address that `info` asks for, or a blank one. */
int weft_info_source(const struct fi_info *info, uint32_t format,
		     struct weft_name *name);

/* In ep_bind.c. */
int weft_ep_bind(struct weft_ep *ep, struct fid *other, uint64_t flags);
/* Closes the endpoint, and leaves all that the endpoint is bound to. */
void weft_ep_unbind(struct weft_ep *ep);
/* Leaves the queue and counters of one direction, which has let go of them. */
void weft_ep_unbind_context(struct weft_ep *ep, enum weft_direction direction);
/* Gives `to` the queue and counters that `from` has for transmitting. */
int weft_ep_copy_tx(struct weft_ep *from, struct weft_ep *to);

/* In handle.c. */
void weft_handle_init(struct weft_handle *handle, struct weft_ep *ep,
		      size_t class, struct fi_ops *ops, void *context);
/* NULL unless `fid` is one. */
struct weft_handle *weft_handle_check(struct fid *fid);
/* The commands that every handle takes. */
int weft_handle_control(struct fid *fid, int command, void *argument);
void weft_handle_update_detours(struct weft_handle *handle);
/* Returns 0 if it is to be closed, 1 if it is a parent process's. */
int weft_handle_may_close(const struct weft_handle *handle);
/* In forward.c: gives it those data calls. */
void weft_handle_forward(struct weft_handle *handle);

WEFT_INLINE struct weft_handle *weft_handle_of(void *fid)
{
	return fid;
}

/* Its flags for the calls that take none. */
WEFT_INLINE uint64_t *weft_handle_flags(struct weft_handle *handle,
					enum weft_direction direction)
{
	return handle->alias_flags
		       ? &handle->alias_flags[direction]
		       : &weft_ep_ctx(handle->ep, direction)->op_flags;
}

/* In shared.c.  False unless `fid` is such a context of the endpoint's
 * domain, and otherwise sets *status. */
bool weft_ep_bind_shared(struct weft_ep *ep, struct fid *fid, int *status);
/* With its lock held: a shared context reads addresses as its first sharer
 * does. */
void weft_srx_adopt_addressing(const struct weft_ep *sharer);
/* The endpoint has closed. */
void weft_ep_unbind_shared(struct weft_ep *ep);
/* It is being freed. */
void weft_ep_drop_shared(struct weft_ep *ep);

/* In scalable.c. */
int weft_tx_context(struct fid_ep *fid, int index, struct fi_tx_attr *attr,
		    struct fid_ep **result, void *context);
int weft_rx_context(struct fid_ep *fid, int index, struct fi_rx_attr *attr,
		    struct fid_ep **result, void *context);

/* In cm.c: answers fi_getname or fi_getpeer. */
int weft_give_name(uint32_t format, const struct weft_name *name, void *address,
		   size_t *size);
/* And reads fi_setname's. */
int weft_take_name(uint32_t format, const void *address, size_t size,
		   struct weft_name *name);
/* In ep_option.c: answers fi_getopt. */
int weft_give_option(const void *known, size_t length, void *value,
		     size_t *size);

/* In pep.c.  info->handle may be a passive endpoint, whose address the endpoint
 * gets, or a request that it is to accept. */
void weft_pep_inherit(struct weft_ep *ep, const struct fid *handle);
/* Takes that request, if it is still there. */
bool weft_pep_take_request(struct weft_ep *ep,
			   struct weft_conn_request *request);
/* It closes without having accepted.  The request stays while its passive
 * endpoint does. */
void weft_pep_unclaim(struct weft_ep *ep);

/* In collective.c. */
int weft_join(struct fid_ep *fid, const void *address, uint64_t flags,
	      struct fid_mc **result, void *context);

extern struct fi_ops_ep weft_option_ops;
extern struct fi_ops_cm weft_cm_ops;
extern struct fi_ops_msg weft_msg_ops;
extern struct fi_ops_tagged weft_tagged_ops;
extern struct fi_ops_rma weft_rma_ops;
extern struct fi_ops_atomic weft_atomic_ops;
extern struct fi_ops_collective weft_collective_ops;

#endif
