/* A domain, and the objects opened on it. */
#ifndef WEFT_FABRIC_DOMAIN_H
#define WEFT_FABRIC_DOMAIN_H

#include <rdma/fi_atomic.h>

#include "ep/ep.h"
#include "fabric/absent.h"
#include "fabric/provider.h"

/* Logs why, and returns -FI_EBUSY, if an object still has users. */
int weft_check_unused(const atomic_uint *users, const char *object,
		      const char *by);
/* Logs why, and returns -FI_EBADFLAGS, if there are others than `known`. */
int weft_check_flags(uint64_t flags, uint64_t known, const char *call);

int weft_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		 struct fid_av **result, void *context);
int weft_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
		 struct fid_cq **result, void *context);
int weft_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr,
		   struct fid_cntr **result, void *context);
int weft_ep_open(struct fid_domain *domain, struct fi_info *info,
		 struct fid_ep **result, void *context);
int weft_scalable_open(struct fid_domain *domain, struct fi_info *info,
		       struct fid_ep **result, void *context);
int weft_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr,
		  struct fid_stx **result, void *context);
int weft_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
		  struct fid_ep **result, void *context);
int weft_collective_query(struct fid_domain *domain, enum fi_collective_op coll,
			  struct fi_collective_attr *attr, uint64_t flags);
int weft_atomic_query(struct fid_domain *domain, enum fi_datatype datatype,
		      enum fi_op op, struct fi_atomic_attr *attr,
		      uint64_t flags);

extern struct fi_ops_mr weft_mr_ops;

/* Registers under exactly attr->requested_key.  Peers call the first byte
 * `start`. */
int weft_mr_create(struct weft_domain *domain, const struct fi_mr_attr *attr,
		   uint64_t start, struct fid_mr **result);

#endif
