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

/* Non-contiguous layouts: opened on a domain or an endpoint. */
#define FI_WEFT_LAYOUT_OPS "weft_layout_v1"

enum {
	FI_WEFT_DEPTH_MAX = 16,	   /* patterns in one chain of `inner` */
	FI_WEFT_REASON_SIZE = 512, /* room for the cause of a refusal */
};

enum fi_weft_pattern_type {
	FI_WEFT_CONTIGUOUS,  /* `count` items */
	FI_WEFT_VECTOR,	     /* `count` blocks, `stride` items apart */
	FI_WEFT_BYTE_VECTOR, /* `count` blocks, `stride` bytes apart */
	FI_WEFT_INDEXED,     /* `count` blocks, each `offsets[i]` items in */
};

/* An arrangement of items.  An item is the pattern `inner` or, without one,
 * `item_size` bytes.  Items in a block are one extent of theirs apart. */
struct fi_weft_pattern {
	enum fi_weft_pattern_type type;
	const struct fi_weft_pattern *inner;
	size_t item_size;
	size_t count;
	size_t block; /* items in each block */
	ptrdiff_t stride;
	const ptrdiff_t *offsets;
	const size_t *blocks; /* indexed: if set, replaces `block` */
	/* Bytes from one copy of this pattern to the next.  0: from the start
	 * of its lowest item to the end of its highest. */
	size_t extent;
};

/* A committed pattern.  Any thread may use it, with any domain. */
struct fi_weft_layout;

struct fi_weft_layout_attr {
	size_t size;   /* set by the caller */
	size_t bytes;  /* of data */
	size_t extent; /* from one copy to the next */
	ptrdiff_t low; /* the lowest byte touched, from the base */
	size_t span;   /* from there to the end of the highest */
	size_t depth;  /* loops left after committing; 0 if contiguous */
};

/* `count` copies of a layout from `base`, or `count` bytes without one. */
struct fi_weft_data {
	void *base;
	struct fi_weft_layout *layout;
	size_t count;
};

/* The other fields are those of struct fi_msg_tagged. */
struct fi_weft_msg {
	struct fi_weft_data local;
	fi_addr_t addr;
	uint64_t tag;
	uint64_t ignore;
	void *context;
	uint64_t data;
};

/* Both sides hold the same number of bytes.  Without a remote layout they are
 * contiguous at the target, and `remote_count` is ignored. */
struct fi_weft_msg_rma {
	struct fi_weft_data local;
	fi_addr_t addr;
	uint64_t remote_base;
	uint64_t key;
	struct fi_weft_layout *remote_layout;
	size_t remote_count;
	void *context;
	uint64_t data;
};

struct fi_weft_layout_ops {
	size_t size;

	/* Checks a pattern and reduces it to its simplest form.  The pattern is
	 * not needed afterwards.  `why` is NULL, or FI_WEFT_REASON_SIZE bytes
	 * that get the cause of a refusal. */
	int (*commit)(const struct fi_weft_pattern *pattern,
		      struct fi_weft_layout **layout, char *why);
	/* Operations that were posted with the layout go on. */
	void (*release)(struct fi_weft_layout *layout);
	int (*query)(const struct fi_weft_layout *layout,
		     struct fi_weft_layout_attr *attr);

	/* As fi_sendmsg and fi_recvmsg or, with FI_TAGGED among the flags, as
	 * fi_tsendmsg and fi_trecvmsg.  The peer may use any layout, or an
	 * ordinary call. */
	ssize_t (*send)(struct fid_ep *ep, const struct fi_weft_msg *msg,
			uint64_t flags);
	ssize_t (*recv)(struct fid_ep *ep, const struct fi_weft_msg *msg,
			uint64_t flags);
	/* As fi_writemsg and fi_readmsg. */
	ssize_t (*put)(struct fid_ep *ep, const struct fi_weft_msg_rma *msg,
		       uint64_t flags);
	ssize_t (*get)(struct fid_ep *ep, const struct fi_weft_msg_rma *msg,
		       uint64_t flags);
};

/* Kinds of memory of the application's own: opened on a domain. */
#define FI_WEFT_KIND_OPS "weft_kind_v1"

enum {
	FI_WEFT_KINDS_MAX = 8 /* for one domain */
};

/* Memory that Weft must not dereference.  The functions may be called from
 * several threads at once, Weft's own included, and must not call libfabric.
 * Those that copy return 0 once the bytes are in place, and anything else on
 * failure. */
struct fi_weft_kind {
	size_t size;
	const char *name;
	void *context;

	/* Nonzero if the byte at `memory` is of this kind. */
	int (*recognise)(void *context, const void *memory);
	int (*copy_out)(void *context, void *host, const void *memory,
			size_t length);
	int (*copy_in)(void *context, void *memory, const void *host,
		       size_t length);

	/* Optional: the same for several blocks, back to back on the host. */
	int (*pack)(void *context, void *host, const struct iovec *blocks,
		    size_t count);
	int (*unpack)(void *context, const struct iovec *blocks, size_t count,
		      const void *host);
};

struct fi_weft_kind_ops {
	size_t size;

	/* Copies `kind`, which then serves until the domain closes.  Call it
	 * before the domain's first endpoint or region is opened. */
	int (*add)(struct fid_domain *domain, const struct fi_weft_kind *kind);
};

#ifdef __cplusplus
}
#endif

#endif
