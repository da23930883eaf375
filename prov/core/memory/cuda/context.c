/* Recognising CUDA pointers, and a kind for each context that owns some. */
#include "memory/cuda.h"

#include "base/log.h"
#include "memory/cuda/gpu.h"

enum {
	DEVICES_MAX = 64
};

struct weft_cuda {
	pthread_mutex_t mutex;
	struct weft_gpu *_Atomic gpus;	      /* only grows, under the mutex */
	CUcontext primary[DEVICES_MAX];	      /* retained, by ordinal */
	const struct weft_loopback *loopback; /* under the mutex */
};

struct weft_cuda *weft_cuda_open(void)
{
	struct weft_cuda *cuda =
		weft_driver_load() ? calloc(1, sizeof(*cuda)) : NULL;

	if (cuda)
		pthread_mutex_init(&cuda->mutex, NULL);
	return cuda;
}

void weft_cuda_close(struct weft_cuda *cuda)
{
	for (struct weft_gpu *gpu = cuda->gpus, *next; gpu; gpu = next) {
		next = gpu->next;
		weft_gpu_release(gpu);
		pthread_mutex_destroy(&gpu->setup_mutex);
		pthread_mutex_destroy(&gpu->mutex);
		free(gpu);
	}
	for (int ordinal = 0; ordinal < DEVICES_MAX; ordinal++) {
		CUdevice device;

		if (cuda->primary[ordinal] &&
		    !WEFT_CUDA(cuDeviceGet, &device, ordinal))
			WEFT_CUDA(cuDevicePrimaryCtxRelease, device);
	}
	pthread_mutex_destroy(&cuda->mutex);
	free(cuda);
}

/* For memory from pools and from cuMemMap, which belongs to no context. */
static int find_primary(struct weft_cuda *cuda, int ordinal, CUcontext *context)
{
	CUdevice device;
	int ret = 0;

	if (ordinal < 0 || ordinal >= DEVICES_MAX)
		return weft_driver_status("finding a pointer's GPU",
					  CUDA_ERROR_INVALID_DEVICE);
	pthread_mutex_lock(&cuda->mutex);
	*context = cuda->primary[ordinal];
	if (!*context) {
		ret = WEFT_CUDA(cuDeviceGet, &device, ordinal);
		if (!ret)
			ret = WEFT_CUDA(cuDevicePrimaryCtxRetain, context,
					device);
		if (!ret)
			cuda->primary[ordinal] = *context;
	}
	pthread_mutex_unlock(&cuda->mutex);
	return ret;
}

/* By id, because a new context may have the address of a destroyed one. */
static struct weft_gpu *find_gpu(struct weft_cuda *cuda, unsigned long long id)
{
	struct weft_gpu *gpu = cuda->gpus;

	while (gpu && gpu->context_id != id)
		gpu = gpu->next;
	return gpu;
}

static struct weft_gpu *add_gpu(struct weft_cuda *cuda, CUcontext context,
				unsigned long long id)
{
	struct weft_gpu *gpu = calloc(1, sizeof(*gpu));

	if (!gpu)
		return NULL;
	gpu->kind.ops = &weft_gpu_ops;
	gpu->kind.loopback = cuda->loopback;
	gpu->context = context;
	gpu->context_id = id;
	pthread_mutex_init(&gpu->setup_mutex, NULL);
	pthread_mutex_init(&gpu->mutex, NULL);
	weft_closer_init(&gpu->closer, context);
	gpu->next = cuda->gpus;
	cuda->gpus = gpu;
	return gpu;
}

static int get_gpu(struct weft_cuda *cuda, CUcontext context,
		   struct weft_gpu **gpu)
{
	unsigned long long id;
	int ret = WEFT_CUDA(cuCtxGetId, context, &id);

	if (ret)
		return ret;
	*gpu = find_gpu(cuda, id);
	if (*gpu)
		return 0;
	pthread_mutex_lock(&cuda->mutex);
	*gpu = find_gpu(cuda, id);
	if (!*gpu)
		*gpu = add_gpu(cuda, context, id);
	pthread_mutex_unlock(&cuda->mutex);
	return *gpu ? 0 : -FI_ENOMEM;
}

static void prepare_context(struct weft_cuda *cuda, CUcontext context)
{
	struct weft_gpu *gpu;

	if (!get_gpu(cuda, context, &gpu))
		weft_gpu_prepare(&gpu->kind);
}

static void prepare_primary(struct weft_cuda *cuda, int ordinal)
{
	unsigned int flags;
	CUcontext context;
	CUdevice device;
	int active;

	if (WEFT_CUDA(cuDeviceGet, &device, ordinal) ||
	    WEFT_CUDA(cuDevicePrimaryCtxGetState, device, &flags, &active) ||
	    !active || WEFT_CUDA(cuDevicePrimaryCtxRetain, &context, device))
		return;
	prepare_context(cuda, context);
	WEFT_CUDA(cuDevicePrimaryCtxRelease, device);
}

void weft_cuda_prepare(struct weft_cuda *cuda)
{
	CUcontext current = NULL;
	int count;

	/* It fails in a process that has not initialised CUDA. */
	if (weft_driver.cuDeviceGetCount(&count) != CUDA_SUCCESS)
		return;
	if (!WEFT_CUDA(cuCtxGetCurrent, &current) && current)
		prepare_context(cuda, current);
	for (int ordinal = 0; ordinal < count; ordinal++)
		prepare_primary(cuda, ordinal);
}

void weft_cuda_set_loopback(struct weft_cuda *cuda,
			    const struct weft_loopback *loopback)
{
	pthread_mutex_lock(&cuda->mutex);
	cuda->loopback = loopback;
	for (struct weft_gpu *gpu = cuda->gpus; gpu; gpu = gpu->next)
		gpu->kind.loopback = loopback;
	pthread_mutex_unlock(&cuda->mutex);
}

static int sync_context(struct weft_gpu *gpu)
{
	CUstreamCaptureStatus capture;
	unsigned int flags;
	int ret;

	/* Waiting for the default stream would ruin the capture. */
	if (weft_driver.cuStreamIsCapturing(CU_STREAM_LEGACY, &capture) ==
	    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
		weft_warn("cannot start on cuMemMap memory while a blocking "
			  "stream is being captured; register some first");
		return -FI_EBUSY;
	}
	ret = WEFT_CUDA(cuCtxGetFlags, &flags);
	if (!ret)
		ret = WEFT_CUDA(cuCtxSetFlags, flags | CU_CTX_SYNC_MEMOPS);
	/* Unlike the pointer's attribute, the flag waits for nothing. */
	if (!ret)
		ret = WEFT_CUDA(cuStreamSynchronize, CU_STREAM_LEGACY);
	gpu->syncs_memops = !ret;
	return ret;
}

/*
 * cudaMemcpy and cudaMemset may return before the device has done them, and our
 * streams would overtake them.  SYNC_MEMOPS waits for those that are pending,
 * and makes later ones wait.  Memory from cuMemMap has no such attribute, so
 * its whole context gets one.
 */
static int sync_memops(struct weft_gpu *gpu, const void *memory)
{
	CUresult result;
	int ret;

	if (gpu->syncs_memops)
		return 0;
	ret = weft_gpu_enter(gpu);
	if (ret)
		return ret;
	result = weft_driver.cuPointerSetAttribute(
		&(unsigned int){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
		(uintptr_t)memory);
	ret = result == CUDA_ERROR_NOT_SUPPORTED
		      ? sync_context(gpu)
		      : weft_driver_status("cuPointerSetAttribute", result);
	weft_gpu_leave();
	return ret;
}

int weft_cuda_find(struct weft_cuda *cuda, const void *memory,
		   struct weft_kind **kind)
{
	CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					CU_POINTER_ATTRIBUTE_CONTEXT,
					CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
					CU_POINTER_ATTRIBUTE_SYNC_MEMOPS};
	unsigned int type = 0, synced = 0;
	CUcontext context = NULL;
	int ordinal = 0, ret = 0;
	void *answers[] = {&type, &context, &ordinal, &synced};
	struct weft_gpu *gpu;

	/* It fails in a process that has not initialised CUDA, and so has no
	 * device memory. */
	if (weft_driver.cuPointerGetAttributes(weft_count(wanted), wanted,
					       answers, (uintptr_t)memory) !=
		    CUDA_SUCCESS ||
	    type != CU_MEMORYTYPE_DEVICE)
		return 0;
	if (!context)
		ret = find_primary(cuda, ordinal, &context);
	if (!ret)
		ret = get_gpu(cuda, context, &gpu);
	if (ret)
		return ret;
	*kind = &gpu->kind;
	return synced ? 0 : sync_memops(gpu, memory);
}
