/* Streams, and the copies and kernels that they run. */
#include <elf.h>

#include "driver.h"
#include "memory/cuda/kernel.h"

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

static struct CUstream_st default_stream = {
	STAILQ_HEAD_INITIALIZER(default_stream.queue)};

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

void run_default_stream(void)
{
	run(&default_stream);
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
	if (!own && stand_in.capturing_blocks)
		return offend(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	run(own ? hStream : &default_stream);
	return own && stand_in.fail_streams ? CUDA_ERROR_LAUNCH_FAILED
					    : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream,
			     CUstreamCaptureStatus *captureStatus)
{
	ENTER();
	*captureStatus = CU_STREAM_CAPTURE_STATUS_NONE;
	return hStream == CU_STREAM_LEGACY && stand_in.capturing_blocks
		       ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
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
