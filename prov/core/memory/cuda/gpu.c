/* Moves between a GPU and the host, on streams of our own. */
#include "memory/cuda/gpu.h"

#include "base/log.h"
#include "memory/cuda/kernel.h"
#include "memory/cuda/kernel_ptx.h"
#include "memory/custom.h"
#include "memory/layout.h"
#include "memory/stage.h"

int weft_gpu_enter(struct weft_gpu *gpu)
{
	return WEFT_CUDA(cuCtxPushCurrent, gpu->context);
}

void weft_gpu_leave(void)
{
	CUcontext ours;

	WEFT_CUDA(cuCtxPopCurrent, &ours);
}

static struct weft_gpu_staging *staging_of(struct weft_staging_buf *staging)
{
	return weft_container(staging, struct weft_gpu_staging, staging);
}

static struct weft_gpu_staging *create_staging(void)
{
	struct weft_gpu_staging *staging = calloc(1, sizeof(*staging));
	void *memory;

	if (!staging)
		return NULL;
	/* The default stream may be running a kernel that waits for us. */
	if (WEFT_CUDA(cuStreamCreate, &staging->stream, CU_STREAM_NON_BLOCKING))
		goto free_memory;
	if (WEFT_CUDA(cuMemHostAlloc, &memory, WEFT_STAGING_SIZE,
		      CU_MEMHOSTALLOC_DEVICEMAP))
		goto destroy_stream;
	staging->staging.memory = memory;
	return staging;

destroy_stream:
	WEFT_CUDA(cuStreamDestroy, staging->stream);
free_memory:
	free(staging);
	return NULL;
}

static struct weft_staging_buf *alloc_staging(struct weft_kind *kind)
{
	struct weft_gpu_staging *staging;

	if (weft_gpu_enter(weft_gpu_of(kind)))
		return NULL;
	staging = create_staging();
	weft_gpu_leave();
	return staging ? &staging->staging : NULL;
}

/* What a destroyed context held is gone with it. */
static bool enter_if_alive(struct weft_gpu *gpu)
{
	unsigned long long id;

	return weft_driver.cuCtxGetId(gpu->context, &id) == CUDA_SUCCESS &&
	       id == gpu->context_id && !weft_gpu_enter(gpu);
}

static void free_staging(struct weft_kind *kind,
			 struct weft_staging_buf *closing)
{
	struct weft_gpu_staging *staging = staging_of(closing);

	if (enter_if_alive(weft_gpu_of(kind))) {
		for (size_t i = 0; i < weft_count(staging->table); i++) {
			if (staging->table[i].memory)
				WEFT_CUDA(cuMemFree, staging->table[i].memory);
		}
		WEFT_CUDA(cuMemFreeHost, closing->memory);
		WEFT_CUDA(cuStreamDestroy, staging->stream);
		weft_gpu_leave();
	}
	free(staging);
}

void weft_gpu_release(struct weft_gpu *gpu)
{
	weft_stage_free_bufs(&gpu->kind);
	if (gpu->own)
		free_staging(&gpu->kind, &gpu->own->staging);
	if (!enter_if_alive(gpu))
		return;
	weft_gpu_forget_peers(gpu);
	if (gpu->module)
		WEFT_CUDA(cuModuleUnload, gpu->module);
	weft_gpu_leave();
}

int weft_gpu_lock(struct weft_gpu *gpu)
{
	int ret = weft_gpu_enter(gpu);

	if (ret)
		return ret;
	pthread_mutex_lock(&gpu->mutex);
	if (!gpu->own)
		gpu->own = create_staging();
	if (gpu->own)
		return 0;
	weft_gpu_unlock(gpu);
	return -FI_ENOMEM;
}

void weft_gpu_unlock(struct weft_gpu *gpu)
{
	pthread_mutex_unlock(&gpu->mutex);
	weft_gpu_leave();
}

int weft_gpu_drain(struct weft_gpu_staging *staging, int status)
{
	int ret = WEFT_CUDA(cuStreamSynchronize, staging->stream);

	return status ? status : ret;
}

static CUfunction find_kernel(struct weft_gpu *gpu)
{
	pthread_mutex_lock(&gpu->kernel_mutex);
	if (!gpu->kernel_tried &&
	    (WEFT_CUDA(cuModuleLoadData, &gpu->module, weft_kernel_ptx) ||
	     WEFT_CUDA(cuModuleGetFunction, &gpu->kernel, gpu->module,
		       WEFT_KERNEL_NAME)))
		weft_warn("layouts on this GPU take a copy for each block; "
			  "build Weft with a toolkit that is no newer than the "
			  "driver and supports the GPU");
	gpu->kernel_tried = true;
	pthread_mutex_unlock(&gpu->kernel_mutex);
	return gpu->kernel;
}

/* The stream orders the upload after the kernels that use the old contents. */
static int upload(struct weft_gpu_staging *staging,
		  struct weft_gpu_table *table,
		  const struct weft_layout *layout)
{
	size_t size = layout->table_length * sizeof(*layout->table);
	int ret = 0;

	if (!size || table->layout == layout->id)
		return 0;
	if (size > table->size) {
		ret = weft_gpu_drain(staging, 0);
		if (table->memory)
			WEFT_CUDA(cuMemFree, table->memory);
		*table = (struct weft_gpu_table){0};
		if (!ret)
			ret = WEFT_CUDA(cuMemAlloc, &table->memory, 2 * size);
		if (ret)
			return ret;
		table->size = 2 * size;
	}
	ret = WEFT_CUDA(cuMemcpyAsync, table->memory, (uintptr_t)layout->table,
			size, staging->stream);
	table->layout = ret ? 0 : layout->id;
	return ret;
}

static int launch(CUfunction kernel, struct weft_gpu_staging *staging,
		  const struct weft_view *view, const struct weft_move *move)
{
	struct weft_gpu_table *table = &staging->table[move->unpack];
	struct weft_kernel_job job = {.base = view->base,
				      .packed = move->packed,
				      .position = view->skip + move->offset,
				      .length = move->length,
				      .unpack = move->unpack};
	int ret = weft_layout_shape(view->layout, view->copies, &job.shape);
	uint64_t bits, block;

	if (!ret)
		ret = upload(staging, table, view->layout);
	if (ret)
		return ret;
	job.table = (const void *)(uintptr_t)table->memory;
	bits = sizeof(struct weft_unit) | job.shape.grain | job.position |
	       job.length | (uintptr_t)job.packed |
	       ((uintptr_t)job.base + job.shape.origin);
	job.width = (uint32_t)(bits & -bits);
	block = (uint64_t)WEFT_KERNEL_THREADS * WEFT_KERNEL_UNITS * job.width;
	return WEFT_CUDA(cuLaunchKernel, kernel,
			 (unsigned int)((job.length + block - 1) / block), 1, 1,
			 WEFT_KERNEL_THREADS, 1, 1, 0, staging->stream,
			 (void *[]){&job}, NULL);
}

static int copy_blocks(void *stream, const struct weft_move *move,
		       const struct iovec *blocks, size_t count)
{
	CUdeviceptr packed = (uintptr_t)move->packed;
	int ret = 0;

	for (size_t i = 0; i < count && !ret; packed += blocks[i++].iov_len) {
		CUdeviceptr memory = (uintptr_t)blocks[i].iov_base;

		ret = WEFT_CUDA(cuMemcpyAsync, move->unpack ? memory : packed,
				move->unpack ? packed : memory,
				blocks[i].iov_len, stream);
	}
	return ret;
}

int weft_gpu_queue(struct weft_gpu *gpu, struct weft_gpu_staging *staging,
		   const struct weft_view *view, const struct weft_move *move)
{
	CUfunction kernel = view->layout ? find_kernel(gpu) : NULL;

	return kernel ? launch(kernel, staging, view, move)
		      : weft_view_visit(view, move, copy_blocks,
					staging->stream);
}

/* For packed bytes that are not pinned. */
static int move_now(struct weft_gpu *gpu, const struct weft_view *view,
		    const struct weft_move *move)
{
	int ret = weft_gpu_lock(gpu);

	if (ret)
		return ret;
	for (size_t at = 0; at < move->length && !ret;
	     at += WEFT_STAGING_SIZE) {
		struct weft_move part = {
			gpu->own->staging.memory, move->offset + at,
			weft_min(move->length - at, WEFT_STAGING_SIZE),
			move->unpack};

		if (part.unpack)
			memcpy(part.packed, move->packed + at, part.length);
		ret = weft_gpu_drain(
			gpu->own, weft_gpu_queue(gpu, gpu->own, view, &part));
		if (!part.unpack && !ret)
			memcpy(move->packed + at, part.packed, part.length);
	}
	weft_gpu_unlock(gpu);
	return ret;
}

static int gpu_move(const struct weft_view *view, const struct weft_move *move,
		    struct weft_staging_buf *staging)
{
	struct weft_gpu *gpu = weft_gpu_of(view->kind);
	int ret;

	if (!staging)
		return move_now(gpu, view, move);
	ret = weft_gpu_enter(gpu);
	if (ret)
		return ret;
	ret = weft_gpu_queue(gpu, staging_of(staging), view, move);
	weft_gpu_leave();
	return ret;
}

static int gpu_wait(struct weft_kind *kind, struct weft_staging_buf *staging)
{
	int ret = weft_gpu_enter(weft_gpu_of(kind));

	if (ret)
		return ret;
	ret = weft_gpu_drain(staging_of(staging), 0);
	weft_gpu_leave();
	return ret;
}

/* Nothing overlaps the first window of a read or the last of a write, so keep
 * them a small part of the whole. */
static size_t gpu_window(const struct weft_view *view, size_t offset,
			 size_t length)
{
	size_t size = (length / 8 / WEFT_STAGE_MIN + 1) * WEFT_STAGE_MIN;

	return offset + weft_min(size, WEFT_STAGING_SIZE);
}

const struct weft_kind_ops weft_gpu_ops = {
	.cuda = true,
	.move = gpu_move,
	.window = gpu_window,
	.alloc_staging = alloc_staging,
	.free_staging = free_staging,
	.wait = gpu_wait,
	.export = weft_gpu_export,
	.import = weft_gpu_import,
	.locate = weft_gpu_locate,
	.dmabuf = weft_gpu_dmabuf,
};
