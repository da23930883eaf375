/* What a NIC needs to reach a GPU's memory. */
#include <unistd.h>

#include "base/log.h"
#include "memory/cuda.h"
#include "memory/cuda/gpu.h"

int weft_gpu_identify(const void *memory, uint64_t *allocation)
{
	CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_BUFFER_ID,
					CU_POINTER_ATTRIBUTE_RANGE_SIZE,
					CU_POINTER_ATTRIBUTE_IS_MANAGED};
	size_t size = 0;
	unsigned int managed = 0;
	void *answers[] = {allocation, &size, &managed};
	int ret = WEFT_CUDA(cuPointerGetAttributes, weft_count(wanted), wanted,
			    answers, (uintptr_t)memory);

	if (ret)
		return ret;
	if (!size)
		return -FI_EFAULT;
	/* Its pages move between the GPU and the host. */
	return managed ? -FI_EOPNOTSUPP : 0;
}

int weft_gpu_dmabuf(struct weft_kind *kind, void *base, size_t length,
		    uint64_t *offset)
{
	size_t page = (size_t)getpagesize(), lead = (uintptr_t)base % page;
	CUresult result;
	int fd, ret = weft_gpu_enter(weft_gpu_of(kind));

	if (ret)
		return ret;
	result = weft_driver.cuMemGetHandleForAddressRange(
		&fd, (uintptr_t)base - lead,
		(lead + length + page - 1) / page * page,
		CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
	weft_gpu_leave();
	/* It is usual with NVIDIA's closed kernel module. */
	if (result != CUDA_SUCCESS) {
		weft_inform("no dmabuf for CUDA memory: "
			    "cuMemGetHandleForAddressRange failed with %d",
			    (int)result);
		return -FI_EOPNOTSUPP;
	}
	*offset = lead;
	return fd;
}

static int try_in(CUcontext where, size_t size,
		  int (*trial)(void *context, void *memory), void *context)
{
	CUdeviceptr memory;
	int ret = weft_context_enter(where);

	if (ret)
		return ret;
	ret = WEFT_CUDA(cuMemAlloc, &memory, size);
	weft_gpu_leave();
	if (ret)
		return ret;
	ret = trial(context, (void *)(uintptr_t)memory);
	if (!weft_context_enter(where)) {
		WEFT_CUDA(cuMemFree, memory);
		weft_gpu_leave();
	}
	return ret;
}

/* On the GPU that the caller has chosen, or else the first. */
int weft_cuda_try(size_t size, int (*trial)(void *context, void *memory),
		  void *context)
{
	CUcontext where = NULL;
	CUdevice device;
	int ret = WEFT_CUDA(cuInit, 0);

	if (!ret)
		ret = WEFT_CUDA(cuCtxGetCurrent, &where);
	if (where)
		return try_in(where, size, trial, context);
	if (!ret)
		ret = WEFT_CUDA(cuDeviceGet, &device, 0);
	if (!ret)
		ret = WEFT_CUDA(cuDevicePrimaryCtxRetain, &where, device);
	if (ret)
		return ret;
	ret = try_in(where, size, trial, context);
	WEFT_CUDA(cuDevicePrimaryCtxRelease, device);
	return ret;
}
