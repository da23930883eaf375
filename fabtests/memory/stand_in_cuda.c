/*
 * A libcuda.so.1 with no GPU behind it.  It checks the rules of the driver API
 * and nothing about hardware:
 *
 *  - Device pointers have a bit set that makes a direct access crash.
 *  - Queued work happens only when its stream is synchronised.
 *  - So do cuMemcpy and cuMemsetD8 on the default stream, unless SYNC_MEMOPS is
 *    set on their memory or their context.
 *  - Calls fail without a current context, and copies outside an allocation.
 *  - While `busy`, calls that may wait for a running kernel fail, and closing
 * an IPC handle does wait.  While `capturing`, unsafe calls fail.
 *  - The kernel is Weft's own, run thread by thread on the CPU.
 *
 * Device memory is ranges of one file, which another process maps for IPC.
 */
#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include <cuda.h>

#include "memory/cuda/kernel.h"
#include "stand_in.h"

enum origin {
	OWN,
	PINNED,
	MAPPED
};

struct range {
	CUdeviceptr base;
	size_t size;
	enum origin origin;
	bool synced;
	struct identity {
		int pid, fd;
		size_t offset, size;
	} identity;
	LIST_ENTRY(range) link;
};

/* A copy; without `from`, a fill with `value`; or with `threads` a kernel. */
struct work {
	CUdeviceptr to, from;
	size_t size, threads;
	unsigned char value;
	struct weft_kernel_job job;
	STAILQ_ENTRY(work) link;
};

struct CUstream_st {
	STAILQ_HEAD(, work) queue;
};

struct stand_in stand_in;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, range) ranges;
static int arena = -1;
static size_t arena_used;
static _Thread_local int pushed;
static _Thread_local CUstreamCaptureMode capture_mode;
static unsigned int context_flags;
static struct CUstream_st default_stream = {
	STAILQ_HEAD_INITIALIZER(default_stream.queue)};
static char the_only; /* context, module and function */

static int lock(void)
{
	pthread_mutex_lock(&mutex);
	stand_in.calls++;
	return 0;
}

static void unlock(const int *unused)
{
	pthread_mutex_unlock(&mutex);
}

/* Holds the mutex until the function returns. */
#define LOCK()                                                                 \
	__attribute__((cleanup(unlock), unused)) const int locked = lock()
#define ENTER()                                                                \
	LOCK();                                                                \
	if (!pushed)                                                           \
	return CUDA_ERROR_INVALID_CONTEXT

static CUresult offend(CUresult result)
{
	stand_in.offences++;
	return result;
}

#define OUTSIDE_CAPTURE()                                                      \
	if (stand_in.capturing &&                                              \
	    capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)                    \
	return offend(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
#define WHEN_IDLE()                                                            \
	OUTSIDE_CAPTURE();                                                     \
	if (stand_in.busy)                                                     \
	return offend(CUDA_ERROR_NOT_READY)

static char *on_host(CUdeviceptr pointer)
{
	return (char *)(uintptr_t)(pointer & ~DEVICE_BIT);
}

static void run(CUstream stream)
{
	struct work *work;

	while ((work = STAILQ_FIRST(&stream->queue))) {
		STAILQ_REMOVE_HEAD(&stream->queue, link);
		if (!work->threads && work->from)
			memcpy(on_host(work->to), on_host(work->from),
			       work->size);
		else if (!work->threads)
			memset(on_host(work->to), work->value, work->size);
		while (work->threads--)
			weft_kernel_thread(&work->job, work->threads);
		free(work);
	}
}

static struct range *find(CUdeviceptr pointer, size_t size)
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
	run(&default_stream);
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

CUresult cuInit(unsigned int Flags)
{
	LOCK();
	if (arena < 0 && !getenv("STAND_IN_NO_GPU"))
		arena = memfd_create("stand-in-gpu", MFD_CLOEXEC);
	return arena < 0 ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
	*pStr = "refused by the stand-in";
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return ordinal ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	LOCK();
	*count = arena >= 0;
	return arena < 0 ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
	LOCK();
	*pctx = pushed ? (CUcontext)&the_only : NULL;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned int *flags)
{
	ENTER();
	*flags = context_flags;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetFlags(unsigned int flags)
{
	ENTER();
	context_flags = flags;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
	LOCK();
	*pctx = (CUcontext)&the_only;
	stand_in.objects++;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned int *flags,
				    int *active)
{
	LOCK();
	*flags = 0;
	*active = !stand_in.inactive;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
	LOCK();
	stand_in.objects--;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId)
{
	LOCK();
	*ctxId = 1;
	return ctx ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
	LOCK();
	/* Only a caller that forgot to pop gets here with one pushed. */
	if (ctx != (CUcontext)&the_only || pushed++)
		abort();
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
	if (!pushed--)
		abort();
	*pctx = (CUcontext)&the_only;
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

static void answer(const struct range *range, CUpointer_attribute attribute,
		   void *data)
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
		*(unsigned long long *)data = range->identity.offset + 1;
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
		answer(range, attributes[i], data[i]);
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
	run(&default_stream);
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

static bool usable(CUdeviceptr pointer, size_t size)
{
	return !(pointer & DEVICE_BIT) || find(pointer, size);
}

static CUresult queue(CUstream stream, const struct work *work)
{
	struct work *queued = malloc(sizeof(*queued));

	if (!queued)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*queued = *work;
	STAILQ_INSERT_TAIL(&stream->queue, queued, link);
	if (stream != &default_stream && !(work->to & work->from & DEVICE_BIT))
		stand_in.host_bytes += work->size;
	return CUDA_SUCCESS;
}

static bool is_synced(CUdeviceptr pointer)
{
	return !(pointer & DEVICE_BIT) || context_flags & CU_CTX_SYNC_MEMOPS ||
	       find(pointer, 1)->synced;
}

static CUresult queue_by_default(const struct work *work)
{
	CUresult result = queue(&default_stream, work);

	if (is_synced(work->to) || (work->from && is_synced(work->from)))
		run(&default_stream);
	return result;
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount)
{
	ENTER();
	if (!usable(dst, ByteCount) || !usable(src, ByteCount))
		return CUDA_ERROR_INVALID_VALUE;
	return ByteCount ? queue_by_default(&(struct work){
				   .to = dst, .from = src, .size = ByteCount})
			 : CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N)
{
	ENTER();
	if (!find(dstDevice, N))
		return CUDA_ERROR_INVALID_VALUE;
	return queue_by_default(
		&(struct work){.to = dstDevice, .size = N, .value = uc});
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount,
		       CUstream hStream)
{
	ENTER();
	if (!usable(dst, ByteCount) || !usable(src, ByteCount))
		return CUDA_ERROR_INVALID_VALUE;
	stand_in.copies++;
	return queue(hStream,
		     &(struct work){.to = dst, .from = src, .size = ByteCount});
}

/* Makes it the CPU's.  A kernel cannot reach pageable memory. */
static CUdeviceptr translate(struct weft_kernel_side *side)
{
	CUdeviceptr lowest = (uintptr_t)side->base + side->shape.low;

	if (!find(lowest, side->shape.high - side->shape.low) ||
	    (side->table && !find((uintptr_t)side->table, 1)))
		return 0;
	side->base = on_host(lowest) - side->shape.low;
	side->table = (const void *)on_host((uintptr_t)side->table);
	return lowest;
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX,
			unsigned int gridDimY, unsigned int gridDimZ,
			unsigned int blockDimX, unsigned int blockDimY,
			unsigned int blockDimZ, unsigned int sharedMemBytes,
			CUstream hStream, void **kernelParams, void **extra)
{
	const struct weft_kernel_job *job = kernelParams[0];
	struct work work = {.size = job->length,
			    .threads = (size_t)gridDimX * blockDimX,
			    .job = *job};

	ENTER();
	work.from = translate(&work.job.from);
	work.to = translate(&work.job.to);
	if (!work.from || !work.to)
		return CUDA_ERROR_ILLEGAL_ADDRESS;
	stand_in.launches++;
	stand_in.blocks += gridDimX;
	return queue(hStream, &work);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode old = capture_mode;

	capture_mode = *mode;
	*mode = old;
	return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags)
{
	ENTER();
	*phStream = malloc(sizeof(**phStream));
	if (!*phStream)
		return CUDA_ERROR_OUT_OF_MEMORY;
	STAILQ_INIT(&(*phStream)->queue);
	stand_in.objects++;
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	bool own = hStream && hStream != CU_STREAM_LEGACY;

	ENTER();
	OUTSIDE_CAPTURE();
	run(own ? hStream : &default_stream);
	return own && stand_in.fail_streams ? CUDA_ERROR_LAUNCH_FAILED
					    : CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
	ENTER();
	if (!STAILQ_EMPTY(&hStream->queue))
		abort();
	free(hStream);
	stand_in.objects--;
	return CUDA_SUCCESS;
}

/* Like a driver that is older than the toolkit, it takes no PTX: the fatbin
 * must hold a cubin, which is an ELF file. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	const struct {
		uint32_t magic, version;
		uint64_t size;
	} *fatbin = image;

	ENTER();
	WHEN_IDLE();
	if (stand_in.refuse_kernel || fatbin->magic != 0xba55ed50 ||
	    !memmem(fatbin + 1, fatbin->size, ELFMAG, SELFMAG))
		return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
	*module = (CUmodule)&the_only;
	stand_in.objects++;
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	*hfunc = (CUfunction)&the_only;
	return strcmp(name, WEFT_KERNEL_NAME) ? CUDA_ERROR_NOT_FOUND
					      : CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
	ENTER();
	stand_in.objects--;
	return CUDA_SUCCESS;
}
