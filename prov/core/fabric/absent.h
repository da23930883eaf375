/* The slots of struct fi_ops, for objects that have nothing to put there. */
#ifndef WEFT_FABRIC_ABSENT_H
#define WEFT_FABRIC_ABSENT_H

#include <stdio.h>

#include "base/common.h"

static inline int weft_absent_bind(struct fid *fid, struct fid *other,
				   uint64_t flags)
{
	return -FI_ENOSYS;
}

static inline int weft_absent_control(struct fid *fid, int command,
				      void *argument)
{
	return -FI_ENOSYS;
}

static inline int weft_absent_ops_open(struct fid *fid, const char *name,
				       uint64_t flags, void **ops,
				       void *context)
{
	return -FI_ENOSYS;
}

static inline int weft_absent_ops_set(struct fid *fid, const char *name,
				      uint64_t flags, void *ops, void *context)
{
	return -FI_ENOSYS;
}

/* fi_tostr shows the buffer whatever this returns. */
static inline int weft_absent_tostr(const struct fid *fid, char *text,
				    size_t size)
{
	snprintf(text, size, "weft object %p", (const void *)fid);
	return 0;
}

#endif
