/* Moves between a GPU and the host, on streams of our own. */
#include "memory/cuda/gpu.h"

#include "memory/stage.h"

enum {
	/* One more for `own`. */
	PINNED_SIZE = (WEFT_STAGING_MAX + 1) * WEFT_STAGING_SIZE
};

static _Thread_local CUstreamCaptureMode callers_mode;

/* Unless this thread's mode is relaxed, an allocation or a wait of ours fails
 * while the application captures a graph, and ruins the capture. */
int weft_context_enter(CUcontext context)
{
	int ret = WEFT_CUDA(cuCtxPushCurrent, context);

	if (ret)
		return ret;
	callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	WEFT_CUDA(cuThreadExchangeStreamCaptureMode, &callers_mode);
	return 0;
}

void weft_gpu_leave(void)
{
	CUcontext ours;

	WEFT_CUDA(cuThreadExchangeStreamCaptureMode, &callers_mode);
	WEFT_CUDA(cuCtxPopCurrent, &ours);
}

static struct weft_gpu_staging *staging_of(struct weft_staging_buf *staging)
{
	return weft_container(staging, struct weft_gpu_staging, staging);
}

/* Under the context and setup_mutex. */
static bool pin(struct weft_gpu *gpu)
{
	void *memory;

	if (!gpu->pinned && !WEFT_CUDA(cuMemHostAlloc, &memory, PINNED_SIZE,
				       CU_MEMHOSTALLOC_DEVICEMAP))
		gpu->pinned = memory;
	return gpu->pinned;
}

void weft_gpu_prepare(struct weft_kind *kind)
{
	struct weft_gpu *gpu = weft_gpu_of(kind);

	if (kind->loopback || weft_gpu_enter(gpu))
		return;
	pthread_mutex_lock(&gpu->setup_mutex);
	pin(gpu);
	pthread_mutex_unlock(&gpu->setup_mutex);
	weft_gpu_kernel(gpu);
	weft_gpu_leave();
}

static struct weft_gpu_staging *create_staging(struct weft_gpu *gpu)
{
	struct weft_gpu_staging *staging = calloc(1, sizeof(*staging));

	if (!staging)
		return NULL;
	pthread_mutex_lock(&gpu->setup_mutex);
	/* The default stream may be running a kernel that waits for us. */
	if (pin(gpu) && !WEFT_CUDA(cuStreamCreate, &staging->stream,
				   CU_STREAM_NON_BLOCKING)) {
		staging->staging.memory = gpu->pinned + gpu->pinned_used;
		gpu->pinned_used += WEFT_STAGING_SIZE;
	}
	pthread_mutex_unlock(&gpu->setup_mutex);
	if (staging->staging.memory)
		return staging;
	free(staging);
	return NULL;
}

static struct weft_staging_buf *alloc_staging(struct weft_kind *kind)
{
	struct weft_gpu_staging *staging;

	if (weft_gpu_enter(weft_gpu_of(kind)))
		return NULL;
	staging = create_staging(weft_gpu_of(kind));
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
		for (size_t i = 0; i < weft_count(staging->tables); i++) {
			if (staging->tables[i].memory)
				WEFT_CUDA(cuMemFree, staging->tables[i].memory);
		}
		WEFT_CUDA(cuStreamDestroy, staging->stream);
		weft_gpu_leave();
	}
	free(staging);
}

void weft_gpu_release(struct weft_gpu *gpu)
{
	weft_closer_destroy(&gpu->closer);
	weft_stage_free_bufs(&gpu->kind);
	if (gpu->own)
		free_staging(&gpu->kind, &gpu->own->staging);
	if (!enter_if_alive(gpu))
		return;
	weft_gpu_forget_peers(gpu);
	if (gpu->pinned)
		WEFT_CUDA(cuMemFreeHost, gpu->pinned);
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
		gpu->own = create_staging(gpu);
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
			gpu->own,
			weft_gpu_queue_move(gpu, gpu->own, view, &part));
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
	ret = weft_gpu_queue_move(gpu, staging_of(staging), view, move);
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
	.prepare = weft_gpu_prepare,
	.export = weft_gpu_export,
	.import = weft_gpu_import,
	.identify = weft_gpu_identify,
	.dmabuf = weft_gpu_dmabuf,
};
