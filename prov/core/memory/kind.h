/* Kinds of memory: what each must provide, and telling them apart. */
#ifndef WEFT_MEMORY_KIND_H
#define WEFT_MEMORY_KIND_H

#include <pthread.h>

#include <rdma/fi_domain.h>
#include <weft/fi_ext_weft.h>

#include "memory/buffer.h"

enum {
	WEFT_EXPORT_SIZE = 256,
	WEFT_HANDLE_SIZE = 104,
	WEFT_STAGING_SIZE = 1 << 20,
	WEFT_STAGING_MAX = 16, /* for one kind */
};

/* A copy between a range of a view and contiguous host memory. */
struct weft_move {
	char *packed;
	size_t offset, length;
	bool unpack; /* into the view */
};

/* WEFT_STAGING_SIZE bytes of host memory for staging.  See stage.c. */
struct weft_staging_buf {
	char *memory;
	size_t start, end; /* the range of the view that it holds */
	size_t limit;	   /* the furthest that `end` may go */
	bool writing;	   /* it gathers writes; otherwise it reads ahead */
	bool busy;	   /* a move may still be under way */
};

/* Any thread may call these.  They log the cause of a failure. */
struct weft_kind_ops {
	bool cuda;

	/* Packs or unpacks.  With a staging buffer, whose memory `move` names,
	 * it may go on until wait. */
	int (*move)(const struct weft_view *view, const struct weft_move *move,
		    struct weft_staging_buf *staging);
	/* Where staging that starts at `offset` of a view of `length` bytes
	 * should stop, or 0 if it would gain nothing. */
	size_t (*window)(const struct weft_view *view, size_t offset,
			 size_t length);

	/* Optional, all three: staging buffers that work in the background. */
	struct weft_staging_buf *(*alloc_staging)(struct weft_kind *kind);
	void (*free_staging)(struct weft_kind *kind,
			     struct weft_staging_buf *staging);
	int (*wait)(struct weft_kind *kind, struct weft_staging_buf *staging);

	/* Optional: does now what might block its first transfer. */
	void (*prepare)(struct weft_kind *kind);

	/* Optional, both.  A handle of WEFT_HANDLE_SIZE bytes names a byte to
	 * another process of this host. */
	int (*export)(struct weft_kind *kind, const void *memory, void *handle);
	/* Copies from the `span` bytes at a handle, which may be anything.
	 * from->base is an offset from there. */
	int (*import)(const void *handle, size_t span,
		      const struct weft_view *from, const struct weft_view *to,
		      size_t length);

	/* Optional, both: for registering it with a NIC. */

	/* Gets the id of the allocation around a byte, which changes if the
	 * address is freed and reused.  Fails for memory that a NIC must not be
	 * given. */
	int (*identify)(const void *memory, uint64_t *allocation);
	/* Returns a dmabuf that holds the range, for the caller to close, or a
	 * negative code.  *offset is where `base` lies in it. */
	int (*dmabuf)(struct weft_kind *kind, void *base, size_t length,
		      uint64_t *offset);
};

/* Reaching registered CUDA memory through a NIC, with no call to the driver. */
struct weft_loopback {
	/* The kind of the region that holds a byte, or NULL. */
	struct weft_kind *(*find)(void *context, const void *memory);
	/* As the callback of weft_view_visit. */
	int (*copy)(void *context, const struct weft_move *move,
		    const struct iovec *blocks, size_t count);
	void *context;
};

struct weft_kind {
	const struct weft_kind_ops *ops;
	/* If set, it does every move, and no transfer may call `ops`. */
	const struct weft_loopback *_Atomic loopback;
	atomic_uint staging_count; /* buffers allocated, in use or idle */
	struct weft_staging_buf *_Atomic idle[WEFT_STAGING_MAX];
};

/* A kind that works through the calls of struct fi_weft_kind. */
struct weft_custom {
	struct weft_kind kind;
	struct fi_weft_kind calls;
	char name[32];
};

/* A peer's layout, kept so that a repeated one is decoded and uploaded once. */
struct weft_import {
	struct weft_layout *layout;
	size_t length;
	uint8_t encoding[WEFT_EXPORT_SIZE];
};

/* Those of one domain. */
struct weft_kinds {
	bool hmem;
	atomic_bool closed; /* to additions: see weft_kinds_close */
	size_t count;
	struct weft_custom custom[FI_WEFT_KINDS_MAX];
	struct weft_cuda *cuda; /* NULL without FI_HMEM or without a driver */
	struct weft_loopback loopback;
	atomic_bool cuda_forbidden; /* in the data path: use `loopback` */

	pthread_mutex_t mutex;
	struct weft_import imports[8];
	size_t next_import; /* to be replaced */
};

/* The host's own, for views with a layout. */
extern struct weft_kind weft_host_kind;

void weft_kinds_init(struct weft_kinds *kinds, bool hmem);
void weft_kinds_destroy(struct weft_kinds *kinds);
int weft_kinds_add(struct weft_kinds *kinds, const struct fi_weft_kind *kind);
/* Whether fi_mr_regattr may accept `iface`: 0, or a negative code. */
int weft_kinds_check(struct weft_kinds *kinds, enum fi_hmem_iface iface);

/* Call when an endpoint is enabled. */
void weft_kinds_prepare(struct weft_kinds *kinds);
/* From now on, transfers make no call to the CUDA driver.  There is one. */
void weft_kinds_forbid_cuda(struct weft_kinds *kinds,
			    const struct weft_loopback *loopback);

/* Call when an endpoint or region opens: later additions are refused. */
static inline void weft_kinds_close(struct weft_kinds *kinds)
{
	kinds->closed = true;
}

/* A buffer needs classifying only if one of these two is true. */
static inline bool weft_kinds_any(const struct weft_kinds *kinds)
{
	return kinds->count || kinds->cuda;
}

WEFT_INLINE bool weft_pointer_is_foreign(const void *pointer)
{
	return (uint64_t)(uintptr_t)pointer >> 63;
}

/* Whether it is one piece of CUDA memory, from weft_buffer_base. */
static inline bool weft_buffer_is_cuda(const struct weft_buffer *buffer)
{
	return !buffer->count && !buffer->view.layout && buffer->view.kind &&
	       buffer->view.kind->ops->cuda;
}

/* *kind becomes NULL for host memory. */
int weft_kinds_find(struct weft_kinds *kinds, const void *memory,
		    struct weft_kind **kind);
/* Finds the kind of a buffer that was just set.  After a failure it still needs
 * its finish. */
int weft_buffer_classify(struct weft_buffer *buffer, struct weft_kinds *kinds);
/* The same for the memory of a new region, which may always call the driver. */
int weft_region_classify(struct weft_buffer *memory, struct weft_kinds *kinds);

/* Describes a buffer to a process of this host, in up to WEFT_EXPORT_SIZE
 * bytes.  Returns how many, or 0 if it cannot be done. */
size_t weft_buffer_export(struct weft_buffer *buffer, void *blob);
/* Copies the first `length` bytes of an exported buffer to the start of `to`.
 * On failure frames must do the work. */
int weft_buffer_import(struct weft_kinds *kinds, const void *blob,
		       size_t blob_length, struct weft_buffer *to,
		       size_t length);

#endif
