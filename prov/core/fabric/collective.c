/* fi_collective(3) is not offered. */
#include "fabric/ep.h"

static ssize_t no_barrier(struct fid_ep *ep, fi_addr_t group, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_barrier2(struct fid_ep *ep, fi_addr_t group, uint64_t flags,
			   void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_broadcast(struct fid_ep *ep, void *buffer, size_t count,
			    void *desc, fi_addr_t group, fi_addr_t root,
			    enum fi_datatype type, uint64_t flags,
			    void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_exchange(struct fid_ep *ep, const void *buffer, size_t count,
			   void *desc, void *result, void *result_desc,
			   fi_addr_t group, enum fi_datatype type,
			   uint64_t flags, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_allreduce(struct fid_ep *ep, const void *buffer, size_t count,
			    void *desc, void *result, void *result_desc,
			    fi_addr_t group, enum fi_datatype type,
			    enum fi_op op, uint64_t flags, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_reduce(struct fid_ep *ep, const void *buffer, size_t count,
			 void *desc, void *result, void *result_desc,
			 fi_addr_t group, fi_addr_t root, enum fi_datatype type,
			 enum fi_op op, uint64_t flags, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_rooted(struct fid_ep *ep, const void *buffer, size_t count,
			 void *desc, void *result, void *result_desc,
			 fi_addr_t group, fi_addr_t root, enum fi_datatype type,
			 uint64_t flags, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_msg(struct fid_ep *ep, const struct fi_msg_collective *msg,
		      struct fi_ioc *results, void **result_desc, size_t count,
		      uint64_t flags)
{
	return -FI_ENOSYS;
}

struct fi_ops_collective weft_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = no_barrier,
	.broadcast = no_broadcast,
	.alltoall = no_exchange,
	.allreduce = no_allreduce,
	.allgather = no_exchange,
	.reduce_scatter = no_allreduce,
	.reduce = no_reduce,
	.scatter = no_rooted,
	.gather = no_rooted,
	.msg = no_msg,
	.barrier2 = no_barrier2,
};
