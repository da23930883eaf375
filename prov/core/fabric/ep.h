/* An endpoint. */
#ifndef WEFT_FABRIC_EP_H
#define WEFT_FABRIC_EP_H

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "fabric/binding.h"

enum {
	WEFT_TX,
	WEFT_RX
};

struct weft_bond {
	struct weft_hub *hub;	    /* NULL: not bound */
	struct weft_member *member; /* NULL if another bond has it */
};

struct weft_ep {
	struct fid_ep fid;
	/* For calls without flags: op_flags and `always`. */
	uint64_t flags[2];
	uint64_t always[2]; /* FI_COMPLETION, unless completion is selective */
	fi_addr_t
		any_source; /* FI_ADDR_UNSPEC without FI_DIRECTED_RECV, or 0 */
	struct weft_engine engine;

	uint64_t op_flags[2];
	struct weft_domain *domain;
	atomic_uint references; /* the application's, and one for each member */
	struct weft_name chosen;
	struct weft_eq *eq;
	struct weft_bond av, cqs[2], counters[WEFT_COUNTED];
};

static inline struct weft_ep *weft_ep_of(struct fid_ep *fid)
{
	return weft_container(fid, struct weft_ep, fid);
}

/* Takes a name, if it has none yet.  The caller has seized the lock. */
int weft_ep_listen(struct weft_ep *ep);
int weft_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
/* Closes the engine, and leaves all that the endpoint is bound to. */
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
