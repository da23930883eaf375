/* The three families of calls in fi_atomic(3). */
#ifndef WEFT_FABRIC_ATOMIC_H
#define WEFT_FABRIC_ATOMIC_H

#include <rdma/fi_endpoint.h>

#include "memory/arithmetic.h"

/* In the order of enum fi_op_type. */
enum family {
	BASE,
	FETCH,
	COMPARE
};

/* The size of an element, or 0 if the call does not take the pairing. */
static inline size_t size_in(enum family family, enum fi_datatype type,
			     enum fi_op op)
{
	if (weft_op_compares(op) != (family == COMPARE) ||
	    (family == BASE && op == FI_ATOMIC_READ))
		return 0;
	return weft_pairing_size(type, op);
}

int weft_base_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		    size_t *count);
int weft_fetch_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		     size_t *count);
int weft_compare_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		       size_t *count);

#endif
