/* Allocations, their attributes, and their handles. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

static LIST_HEAD(, range) ranges;
static size_t arena_used;

struct range *find(CUdeviceptr pointer, size_t size)
{
	struct range *range;

	LIST_FOREACH(range, &ranges, link) {
		if (pointer - range->base < range->size)
			return size <= range->base + range->size - pointer
				       ? range
				       : NULL;
	}
	return NULL;
}

static CUresult map(int fd, struct identity identity, enum origin origin,
		    CUdeviceptr *pointer)
{
	void *memory = mmap(NULL, identity.size, PROT_READ | PROT_WRITE,
			    MAP_SHARED, fd, (off_t)identity.offset);
	struct range *range;

	if (memory == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	range = malloc(sizeof(*range));
	if (!range)
		abort();
	*pointer = (uintptr_t)memory | (origin == PINNED ? 0 : DEVICE_BIT);
	*range = (struct range){*pointer, identity.size, origin,
				false,	  identity,	 {0}};
	LIST_INSERT_HEAD(&ranges, range, link);
	stand_in.objects++;
	stand_in.mapped += origin == MAPPED;
	stand_in.pinned_bytes += origin == PINNED ? range->size : 0;
	return CUDA_SUCCESS;
}

/* Addresses are reused, but never a part of the file. */
static CUresult allocate(size_t size, enum origin origin, CUdeviceptr *pointer)
{
	struct identity identity = {getpid(), arena, 0, size};

	ENTER();
	identity.offset = arena_used;
	arena_used += (size | (size_t)(getpagesize() - 1)) + 1;
	if (!size || ftruncate(arena, (off_t)arena_used))
		return CUDA_ERROR_INVALID_VALUE;
	return map(arena, identity, origin, pointer);
}

static CUresult unmap(CUdeviceptr pointer, enum origin origin)
{
	ENTER();
	struct range *range = find(pointer, 1);

	if (!range || range->base != pointer || range->origin != origin)
		abort();
	run_default_stream();
	if (origin != MAPPED)
		madvise(on_host(pointer), range->size, MADV_REMOVE);
	munmap(on_host(pointer), range->size);
	stand_in.objects--;
	stand_in.mapped -= origin == MAPPED;
	stand_in.pinned_bytes -= origin == PINNED ? range->size : 0;
	LIST_REMOVE(range, link);
	free(range);
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
	WHEN_IDLE();
	return allocate(bytesize, OWN, dptr);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
	OUTSIDE_CAPTURE();
	return stand_in.refuse_pools ? CUDA_ERROR_NOT_SUPPORTED
				     : allocate(bytesize, OWN, dptr);
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
	cuStreamSynchronize(hStream);
	return unmap(dptr, OWN);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
	WHEN_IDLE();
	return unmap(dptr, OWN);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned int Flags)
{
	CUdeviceptr pointer = 0;
	CUresult result;

	WHEN_IDLE();
	result = allocate(bytesize, PINNED, &pointer);
	*pp = on_host(pointer);
	return result;
}

CUresult cuMemFreeHost(void *p)
{
	WHEN_IDLE();
	return unmap((uintptr_t)p, PINNED);
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize,
			      CUdeviceptr dptr)
{
	ENTER();
	const struct range *range = find(dptr, 1);

	if (!range)
		return CUDA_ERROR_NOT_FOUND;
	*pbase = range->base;
	*psize = range->size;
	return CUDA_SUCCESS;
}

/* A dmabuf is the file, positioned at the start of the range. */
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr dptr,
				       size_t size,
				       CUmemRangeHandleType handleType,
				       unsigned long long flags)
{
	size_t page = (size_t)getpagesize();
	char path[64];

	ENTER();
	const struct range *range = find(dptr, size - page + 1);

	if (stand_in.refuse_dmabuf)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!range || range->origin != OWN || (dptr | size) % page ||
	    stand_in.managed)
		return CUDA_ERROR_INVALID_VALUE;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", arena);
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return CUDA_ERROR_OPERATING_SYSTEM;
	lseek(fd, (off_t)(range->identity.offset + dptr - range->base),
	      SEEK_SET);
	*(int *)handle = fd;
	stand_in.dmabufs++;
	return CUDA_SUCCESS;
}

static void answer(const struct range *range, CUdeviceptr pointer,
		   CUpointer_attribute attribute, void *data)
{
	if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
		*(unsigned int *)data = range->origin == PINNED
						? CU_MEMORYTYPE_HOST
						: CU_MEMORYTYPE_DEVICE;
	else if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT)
		*(CUcontext *)data =
			stand_in.pooled ? NULL : (CUcontext)&the_only;
	else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
		*(int *)data = 0;
	else if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
		*(unsigned long long *)data =
			range->identity.offset + 1 +
			(stand_in.seam && pointer >= stand_in.seam);
	else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
		*(CUdeviceptr *)data = range->base;
	else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
		*(size_t *)data = range->size;
	else if (attribute == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
		*(bool *)data = !stand_in.pooled;
	else if (attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
		*(unsigned int *)data = range->synced;
	else if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED)
		*(unsigned int *)data = stand_in.managed;
	else
		abort();
}

CUresult cuPointerGetAttributes(unsigned int numAttributes,
				CUpointer_attribute *attributes, void **data,
				CUdeviceptr ptr)
{
	LOCK();
	const struct range *range = find(ptr, 1);

	for (unsigned int i = 0; range && i < numAttributes; i++)
		answer(range, ptr, attributes[i], data[i]);
	return arena < 0 ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
			       CUdeviceptr ptr)
{
	LOCK();
	struct range *range = find(ptr, 1);

	if (!range || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
		return CUDA_ERROR_INVALID_VALUE;
	if (stand_in.pooled)
		return CUDA_ERROR_NOT_SUPPORTED;
	range->synced = *(const unsigned int *)value;
	run_default_stream();
	return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
	ENTER();
	const struct range *range = find(dptr, 1);

	if (!range || range->base != dptr || range->origin != OWN)
		return CUDA_ERROR_INVALID_VALUE;
	memset(pHandle, 0, sizeof(*pHandle));
	memcpy(pHandle, &range->identity, sizeof(range->identity));
	return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle,
			    unsigned int Flags)
{
	struct identity identity;
	char path[64];

	ENTER();
	memcpy(&identity, &handle, sizeof(identity));
	if (stand_in.refuse_ipc || identity.pid == getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	if (stand_in.one_mapping && stand_in.mapped)
		return CUDA_ERROR_ALREADY_MAPPED;
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", identity.pid,
		 identity.fd);
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return CUDA_ERROR_MAP_FAILED;
	CUresult result = map(fd, identity, MAPPED, pdptr);

	close(fd);
	stand_in.opens++;
	return result;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
	while (stand_in.busy)
		usleep(1000);
	return unmap(dptr, MAPPED);
}
