/*
 * Weft's extensions to libfabric.  Each table is fetched with fi_open_ops:
 *
 *     struct fi_weft_ep_ops *ops;
 *     fi_open_ops(&ep->fid, FI_WEFT_EP_OPS, 0, (void **)&ops, NULL);
 *
 * Another provider answers -FI_ENOSYS.  Tables and structures only grow at the
 * end, so FI_CHECK_OP tells whether a release has a call.  Calls return 0 or a
 * negative FI_E* code, and log the cause at FI_LOG_LEVEL=warn.  They follow the
 * threading level of the domain.
 */
#ifndef FI_EXT_WEFT_H
#define FI_EXT_WEFT_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Shared and symmetric memory: opened on a domain. */
#define FI_WEFT_DOMAIN_OPS "weft_domain_v1"

/* The processes that take part in a collective call. */
struct fi_weft_group {
	size_t count;
	/* Gathers `length` bytes from each of `count` processes into `all`, in
	 * the same order everywhere.  Returns 0 on success. */
	int (*allgather)(const void *mine, void *all, size_t length,
			 void *context);
	void *context;
};

struct fi_weft_domain_ops {
	size_t size;

	/* Zeroed memory on cache lines of its own.  Once it is registered,
	 * local peers map it, and their RMA and atomics are plain instructions.
	 * What is not freed goes when the domain closes. */
	int (*alloc)(struct fid_domain *domain, size_t size, void **memory);
	int (*free)(struct fid_domain *domain, void *memory);

	/* Collective.  Allocates at the same address and registers under the
	 * same key in every process.  Undo with fi_close and then free.  If one
	 * process fails, all do. */
	int (*alloc_symmetric)(struct fid_domain *domain,
			       const struct fi_weft_group *group, size_t size,
			       uint64_t access, void **memory,
			       struct fid_mr **mr);
	/* Collective.  Registers any memory under the same key in every
	 * process. Peers address it by offset, whatever the domain's mr_mode.
	 */
	int (*register_symmetric)(struct fid_domain *domain,
				  const struct fi_weft_group *group,
				  void *memory, size_t size, uint64_t access,
				  struct fid_mr **mr);
};

/* Flushing, connecting and looking inside: opened on an endpoint. */
#define FI_WEFT_EP_OPS "weft_ep_v1"

struct fi_weft_count {
	uint64_t operations, bytes;
};

/* One endpoint's traffic on one transport.  RMA and atomics count at the
 * initiator: native if the transport or mapped memory did the work, emulated if
 * the target did. */
struct fi_weft_stats {
	size_t size; /* set by the caller */
	char transport[32];
	struct fi_weft_count sends, receives;
	uint64_t zero_copy_bytes; /* of messages, in both directions */
	struct fi_weft_count native_writes, emulated_writes;
	struct fi_weft_count native_reads, emulated_reads;
	struct fi_weft_count native_atomics, emulated_atomics;
};

/* FI_ADDR_UNSPEC stands for every peer in flush and connect. */
struct fi_weft_ep_ops {
	size_t size;

	/* Waits until every earlier write and atomic, injected ones included,
	 * is visible at its target, and every earlier read has its data.
	 * Returns an error if one of them failed since the last flush. */
	int (*flush)(struct fid_ep *ep, fi_addr_t peer);
	/* Waits until the peer is connected, or has failed. */
	int (*connect)(struct fid_ep *ep, fi_addr_t peer);
	/* A pointer to `length` bytes at `address` in a peer's region.  It
	 * stays mapped until the endpoint closes.  -FI_EOPNOTSUPP unless the
	 * peer is local and the memory is from alloc. */
	int (*pointer)(struct fid_ep *ep, fi_addr_t peer, uint64_t address,
		       size_t length, uint64_t key, void **pointer);
	/* The name of the transport that reaches the peer, valid as long as the
	 * domain.  -FI_ENOTCONN until it is connected. */
	int (*route)(struct fid_ep *ep, fi_addr_t peer, const char **transport);
	/* The counts of the transport at `index` in FI_WEFT_TRANSPORT, or
	 * -FI_ENOENT past the last. */
	int (*stats)(struct fid_ep *ep, size_t index,
		     struct fi_weft_stats *stats);
};

#ifdef __cplusplus
}
#endif

#endif
