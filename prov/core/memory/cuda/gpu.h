/* The kind for the memory of one CUDA context, as one domain uses it. */
#ifndef WEFT_MEMORY_CUDA_GPU_H
#define WEFT_MEMORY_CUDA_GPU_H

#include <pthread.h>

#include "memory/cuda/closer.h"
#include "memory/kind.h"

enum {
	WEFT_MAPPINGS_MAX = 64
};

/* The runs of a layout, on the device. */
struct weft_gpu_table {
	CUdeviceptr memory;
	size_t size;
	uint64_t layout; /* its id, or 0 */
	uint64_t used;	 /* the staging buffer's `clock` at its last use */
};

/* Its memory is pinned. */
struct weft_gpu_staging {
	struct weft_staging_buf staging;
	CUstream stream;
	struct weft_gpu_table tables[4];
	uint64_t clock; /* counts uses of tables */
};

/* An allocation, as its owner describes it.  The owner never reuses `id`. */
struct weft_ipc_allocation {
	CUipcMemHandle ipc;
	uint64_t process, id, base, size;
};

struct weft_mapping {
	struct weft_ipc_allocation allocation;
	CUdeviceptr base; /* here, or 0 */
	size_t size;
	uint64_t used; /* the GPU's `clock` at its last use */
};

struct weft_gpu {
	struct weft_kind kind;
	CUcontext context;
	unsigned long long context_id;
	struct weft_gpu *next;
	atomic_bool syncs_memops; /* we have set the context's flag */

	pthread_mutex_t setup_mutex;
	char *pinned; /* for all staging buffers */
	size_t pinned_used;
	bool kernel_tried;
	CUmodule module;
	CUfunction kernel;

	/* For the moves that end before they return, and for all that follows.
	 * Nothing is in flight on `own` while it is unlocked. */
	pthread_mutex_t mutex;
	struct weft_gpu_staging *own;
	struct weft_mapping mappings[WEFT_MAPPINGS_MAX];
	uint64_t clock; /* counts uses of mappings */
	struct weft_closer closer;
};

extern const struct weft_kind_ops weft_gpu_ops;

static inline struct weft_gpu *weft_gpu_of(struct weft_kind *kind)
{
	return weft_container(kind, struct weft_gpu, kind);
}

/* Make the context current, and put the caller's back. */
int weft_context_enter(CUcontext context);
void weft_gpu_leave(void);

static inline int weft_gpu_enter(struct weft_gpu *gpu)
{
	return weft_context_enter(gpu->context);
}

/* Takes the mutex, makes the context current, and provides `own`. */
int weft_gpu_lock(struct weft_gpu *gpu);
void weft_gpu_unlock(struct weft_gpu *gpu);
/* Waits for the staging buffer.  Returns `status` if that is a failure already.
 */
int weft_gpu_drain(struct weft_gpu_staging *staging, int status);
/* Makes the calls that may wait for the application's kernels, so that no
 * transfer has to. */
void weft_gpu_prepare(struct weft_kind *kind);
/* Frees all that it holds in its context. */
void weft_gpu_release(struct weft_gpu *gpu);

/* launch.c, all under the context. */

/* Loads it on first use.  NULL if the driver cannot. */
CUfunction weft_gpu_kernel(struct weft_gpu *gpu);
/* These two queue on the staging buffer's stream.  All of the memory is pinned
 * or on a device. */
int weft_gpu_queue_copy(struct weft_gpu *gpu, struct weft_gpu_staging *staging,
			const struct weft_view *from,
			const struct weft_view *to, size_t length);
int weft_gpu_queue_move(struct weft_gpu *gpu, struct weft_gpu_staging *staging,
			const struct weft_view *view,
			const struct weft_move *move);

/* As in struct weft_kind_ops. */
int weft_gpu_export(struct weft_kind *kind, const void *memory, void *handle);
int weft_gpu_import(const void *handle, size_t span,
		    const struct weft_view *from, const struct weft_view *to,
		    size_t length);
int weft_gpu_identify(const void *memory, uint64_t *allocation);
int weft_gpu_dmabuf(struct weft_kind *kind, void *base, size_t length,
		    uint64_t *offset);
/* Closes the mappings, under the context. */
void weft_gpu_forget_peers(struct weft_gpu *gpu);

#endif
