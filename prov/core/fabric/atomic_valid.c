/* Which atomics are offered. */
#include "fabric/atomic.h"
#include "fabric/domain.h"

static int valid(enum family family, enum fi_datatype type, enum fi_op op,
		 size_t *count)
{
	size_t size = size_in(family, type, op);

	if (!size)
		return -FI_EOPNOTSUPP;
	if (count)
		*count = WEFT_ATOMIC_MAX / size;
	return 0;
}

int weft_base_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		    size_t *count)
{
	return valid(BASE, type, op, count);
}

int weft_fetch_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		     size_t *count)
{
	return valid(FETCH, type, op, count);
}

int weft_compare_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		       size_t *count)
{
	return valid(COMPARE, type, op, count);
}

int weft_atomic_query(struct fid_domain *domain, enum fi_datatype type,
		      enum fi_op op, struct fi_atomic_attr *attr,
		      uint64_t flags)
{
	enum family family = flags == FI_COMPARE_ATOMIC ? COMPARE
			     : flags			? FETCH
							: BASE;
	int ret;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return -FI_EBADFLAGS;
	ret = valid(family, type, op, attr ? &attr->count : NULL);
	if (!ret && attr)
		attr->size = size_in(family, type, op);
	return ret;
}
