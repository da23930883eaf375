/*
 * Copying from another process's GPU memory.  Opening an allocation is slow, so
 * mappings are kept.  Each message names its allocation afresh, by an id that
 * the owner's driver never reuses: a mapping of freed memory cannot match.
 */
#include <unistd.h>

#include "base/log.h"
#include "memory/cuda/gpu.h"

struct handle {
	struct weft_ipc_allocation allocation;
	uint64_t offset;
};

static_assert(sizeof(struct handle) == WEFT_HANDLE_SIZE, "handle");

int weft_gpu_export(struct weft_kind *kind, const void *memory, void *handle)
{
	CUpointer_attribute wanted[] = {
		CU_POINTER_ATTRIBUTE_BUFFER_ID,
		CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
		CU_POINTER_ATTRIBUTE_RANGE_SIZE,
		CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
	struct handle made = {.allocation.process = (uint64_t)getpid()};
	struct weft_ipc_allocation *allocation = &made.allocation;
	int capable = 0;
	void *answers[] = {&allocation->id, &allocation->base,
			   &allocation->size, &capable};
	int ret = weft_gpu_enter(weft_gpu_of(kind));

	if (ret)
		return ret;
	ret = WEFT_CUDA(cuPointerGetAttributes, weft_count(wanted), wanted,
			answers, (uintptr_t)memory);
	if (!ret)
		ret = capable ? WEFT_CUDA(cuIpcGetMemHandle, &allocation->ipc,
					  allocation->base)
			      : -FI_EOPNOTSUPP;
	weft_gpu_leave();
	made.offset = (uintptr_t)memory - allocation->base;
	memcpy(handle, &made, sizeof(made));
	return ret;
}

/* It stays if the closer is too far behind. */
static void unmap(struct weft_gpu *gpu, struct weft_mapping *mapping)
{
	if (mapping->base && weft_closer_add(&gpu->closer, mapping->base))
		*mapping = (struct weft_mapping){0};
}

void weft_gpu_forget_peers(struct weft_gpu *gpu)
{
	for (size_t i = 0; i < WEFT_MAPPINGS_MAX; i++) {
		if (gpu->mappings[i].base)
			WEFT_CUDA(cuIpcCloseMemHandle, gpu->mappings[i].base);
	}
}

/* If two allocations of a process overlap, the older one has been freed. */
static bool replaces(const struct weft_ipc_allocation *a,
		     const struct weft_ipc_allocation *b)
{
	return a->process == b->process &&
	       (a->base - b->base < b->size || b->base - a->base < a->size);
}

/* The mapping of an allocation, or else an empty place for it, or NULL. */
static struct weft_mapping *
look_up(struct weft_gpu *gpu, const struct weft_ipc_allocation *allocation)
{
	struct weft_mapping *oldest = gpu->mappings;

	for (size_t i = 0; i < WEFT_MAPPINGS_MAX; i++) {
		struct weft_mapping *mapping = &gpu->mappings[i];

		if (!memcmp(&mapping->allocation, allocation,
			    sizeof(*allocation)))
			return mapping;
		if (replaces(allocation, &mapping->allocation))
			unmap(gpu, mapping);
		if (mapping->used < oldest->used)
			oldest = mapping;
	}
	unmap(gpu, oldest);
	return oldest->base ? NULL : oldest;
}

/* Freed memory that we still map may be in the way: first the mappings that are
 * being closed, and then any. */
static CUresult open_handle(struct weft_gpu *gpu, CUipcMemHandle handle,
			    CUdeviceptr *base)
{
	for (int attempt = 0;; attempt++) {
		CUresult result = weft_driver.cuIpcOpenMemHandle(
			base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);

		if (result != CUDA_ERROR_ALREADY_MAPPED || attempt == 2)
			return result;
		for (size_t i = 0; attempt && i < WEFT_MAPPINGS_MAX; i++)
			unmap(gpu, &gpu->mappings[i]);
		weft_closer_await(&gpu->closer);
	}
}

static int map(struct weft_gpu *gpu,
	       const struct weft_ipc_allocation *allocation,
	       struct weft_mapping *mapping)
{
	CUdeviceptr base, start;
	size_t size;
	CUresult result = open_handle(gpu, allocation->ipc, &base);

	/* It is usual for our own memory, and between some pairs of GPUs. */
	if (result != CUDA_SUCCESS) {
		weft_inform("staging through the host: cuIpcOpenMemHandle "
			    "failed with %d",
			    (int)result);
		return -FI_EOPNOTSUPP;
	}
	mapping->base = base;
	if (WEFT_CUDA(cuMemGetAddressRange, &start, &size, base)) {
		unmap(gpu, mapping);
		return -FI_EIO;
	}
	mapping->size = weft_min(allocation->size, start + size - base);
	mapping->allocation = *allocation;
	return 0;
}

int weft_gpu_import(const void *handle, size_t span,
		    const struct weft_view *from, const struct weft_view *to,
		    size_t length)
{
	struct weft_gpu *gpu = weft_gpu_of(to->kind);
	struct weft_view source = *from;
	struct weft_mapping *mapping;
	struct handle got;
	int ret = weft_gpu_lock(gpu);

	if (ret)
		return ret;
	memcpy(&got, handle, sizeof(got));
	mapping = look_up(gpu, &got.allocation);
	if (!mapping) {
		weft_gpu_unlock(gpu);
		return -FI_EBUSY;
	}
	if (!mapping->base)
		ret = map(gpu, &got.allocation, mapping);
	if (!ret)
		mapping->used = ++gpu->clock;
	if (!ret &&
	    (got.offset > mapping->size || span > mapping->size - got.offset))
		ret = -FI_EINVAL;
	source.base = (char *)(uintptr_t)(mapping->base + got.offset +
					  (uintptr_t)from->base);
	if (!ret)
		ret = weft_gpu_drain(gpu->own,
				     weft_gpu_queue_copy(gpu, gpu->own, &source,
							 to, length));
	weft_gpu_unlock(gpu);
	return ret;
}
