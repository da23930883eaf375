/* Moves between a GPU and the host, on streams of our own. */
#include "memory/cuda/gpu.h"

#include "base/log.h"
#include "memory/cuda/kernel.h"
#include "memory/cuda/kernel_ptx.h"
#include "memory/custom.h"
#include "memory/layout.h"
#include "memory/stage.h"

static int enter(struct weft_gpu *gpu)
{
	return WEFT_CUDA(cuCtxPushCurrent, gpu->context);
}

static void leave(void)
{
	CUcontext ours;

	WEFT_CUDA(cuCtxPopCurrent, &ours);
}

static struct weft_gpu_lane *lane_of(struct weft_lane *lane)
{
	return weft_container(lane, struct weft_gpu_lane, lane);
}

static struct weft_gpu_lane *create_lane(void)
{
	struct weft_gpu_lane *lane = calloc(1, sizeof(*lane));
	void *memory;

	if (!lane)
		return NULL;
	/* The default stream may be running a kernel that waits for us. */
	if (WEFT_CUDA(cuStreamCreate, &lane->stream, CU_STREAM_NON_BLOCKING))
		goto free_lane;
	if (WEFT_CUDA(cuMemHostAlloc, &memory, WEFT_LANE_SIZE,
		      CU_MEMHOSTALLOC_DEVICEMAP))
		goto destroy_stream;
	lane->lane.memory = memory;
	return lane;

destroy_stream:
	WEFT_CUDA(cuStreamDestroy, lane->stream);
free_lane:
	free(lane);
	return NULL;
}

static struct weft_lane *open_lane(struct weft_kind *kind)
{
	struct weft_gpu_lane *lane;

	if (enter(weft_gpu_of(kind)))
		return NULL;
	lane = create_lane();
	leave();
	return lane ? &lane->lane : NULL;
}

/* What a destroyed context held is gone with it. */
static bool enter_if_alive(struct weft_gpu *gpu)
{
	unsigned long long id;

	return weft_driver.cuCtxGetId(gpu->context, &id) == CUDA_SUCCESS &&
	       id == gpu->context_id && !enter(gpu);
}

static void close_lane(struct weft_kind *kind, struct weft_lane *closing)
{
	struct weft_gpu_lane *lane = lane_of(closing);

	if (enter_if_alive(weft_gpu_of(kind))) {
		for (size_t i = 0; i < weft_count(lane->table); i++) {
			if (lane->table[i].memory)
				WEFT_CUDA(cuMemFree, lane->table[i].memory);
		}
		WEFT_CUDA(cuMemFreeHost, closing->memory);
		WEFT_CUDA(cuStreamDestroy, lane->stream);
		leave();
	}
	free(lane);
}

void weft_gpu_release(struct weft_gpu *gpu)
{
	weft_stage_close_lanes(&gpu->kind);
	if (gpu->own)
		close_lane(&gpu->kind, &gpu->own->lane);
	if (!enter_if_alive(gpu))
		return;
	weft_gpu_forget_peers(gpu);
	if (gpu->module)
		WEFT_CUDA(cuModuleUnload, gpu->module);
	leave();
}

int weft_gpu_lock(struct weft_gpu *gpu)
{
	int ret = enter(gpu);

	if (ret)
		return ret;
	pthread_mutex_lock(&gpu->mutex);
	if (!gpu->own)
		gpu->own = create_lane();
	if (gpu->own)
		return 0;
	weft_gpu_unlock(gpu);
	return -FI_ENOMEM;
}

void weft_gpu_unlock(struct weft_gpu *gpu)
{
	pthread_mutex_unlock(&gpu->mutex);
	leave();
}

int weft_gpu_drain(struct weft_gpu_lane *lane, int status)
{
	int ret = WEFT_CUDA(cuStreamSynchronize, lane->stream);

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
static int upload(struct weft_gpu_lane *lane, struct weft_gpu_table *table,
		  const struct weft_layout *layout)
{
	size_t size = layout->table_length * sizeof(*layout->table);
	int ret = 0;

	if (!size || table->layout == layout->id)
		return 0;
	if (size > table->size) {
		ret = weft_gpu_drain(lane, 0);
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
			size, lane->stream);
	table->layout = ret ? 0 : layout->id;
	return ret;
}

static int launch(CUfunction kernel, struct weft_gpu_lane *lane,
		  const struct weft_view *view, const struct weft_move *move)
{
	struct weft_gpu_table *table = &lane->table[move->unpack];
	struct weft_kernel_job job = {.base = view->base,
				      .packed = move->packed,
				      .position = view->skip + move->offset,
				      .length = move->length,
				      .unpack = move->unpack};
	int ret = weft_layout_shape(view->layout, view->copies, &job.shape);
	uint64_t bits, block;

	if (!ret)
		ret = upload(lane, table, view->layout);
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
			 WEFT_KERNEL_THREADS, 1, 1, 0, lane->stream,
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

int weft_gpu_queue(struct weft_gpu *gpu, struct weft_gpu_lane *lane,
		   const struct weft_view *view, const struct weft_move *move)
{
	CUfunction kernel = view->layout ? find_kernel(gpu) : NULL;

	return kernel ? launch(kernel, lane, view, move)
		      : weft_view_visit(view, move, copy_blocks, lane->stream);
}

/* For packed bytes that are not pinned. */
static int move_now(struct weft_gpu *gpu, const struct weft_view *view,
		    const struct weft_move *move)
{
	int ret = weft_gpu_lock(gpu);

	if (ret)
		return ret;
	for (size_t at = 0; at < move->length && !ret; at += WEFT_LANE_SIZE) {
		struct weft_move part = {
			gpu->own->lane.memory, move->offset + at,
			weft_min(move->length - at, WEFT_LANE_SIZE),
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
		    struct weft_lane *lane)
{
	struct weft_gpu *gpu = weft_gpu_of(view->kind);
	int ret;

	if (!lane)
		return move_now(gpu, view, move);
	ret = enter(gpu);
	if (ret)
		return ret;
	ret = weft_gpu_queue(gpu, lane_of(lane), view, move);
	leave();
	return ret;
}

static int gpu_wait(struct weft_kind *kind, struct weft_lane *lane)
{
	int ret = enter(weft_gpu_of(kind));

	if (ret)
		return ret;
	ret = weft_gpu_drain(lane_of(lane), 0);
	leave();
	return ret;
}

/* Nothing overlaps the first window of a read or the last of a write, so keep
 * them a small part of the whole. */
static size_t gpu_window(const struct weft_view *view, size_t offset,
			 size_t length)
{
	size_t size = (length / 8 / WEFT_STAGE_MIN + 1) * WEFT_STAGE_MIN;

	return offset + weft_min(size, WEFT_LANE_SIZE);
}

const struct weft_kind_ops weft_gpu_ops = {
	.cuda = true,
	.move = gpu_move,
	.window = gpu_window,
	.open_lane = open_lane,
	.close_lane = close_lane,
	.wait = gpu_wait,
	.export = weft_gpu_export,
	.import = weft_gpu_import,
};
