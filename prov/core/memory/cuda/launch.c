/* Queueing copies on a GPU: by the kernel if a layout is involved. */
#include "base/log.h"
#include "memory/cuda/gpu.h"
#include "memory/cuda/kernel.h"
#include "memory/cuda/kernel_fatbin.h"
#include "memory/custom.h"
#include "memory/layout.h"

enum {
	/* The largest GPUs run about so many at once. */
	WARPS_WANTED = 8192,
	TILE_UNITS_MAX = 16 * WEFT_KERNEL_WARP,
};

CUfunction weft_gpu_kernel(struct weft_gpu *gpu)
{
	pthread_mutex_lock(&gpu->setup_mutex);
	if (!gpu->kernel_tried &&
	    (WEFT_CUDA(cuModuleLoadData, &gpu->module, weft_kernel_fatbin) ||
	     WEFT_CUDA(cuModuleGetFunction, &gpu->kernel, gpu->module,
		       WEFT_KERNEL_NAME)))
		weft_warn("layouts on this GPU take a copy for each block; "
			  "build Weft with a toolkit that supports the GPU and "
			  "has the driver's major version");
	gpu->kernel_tried = true;
	pthread_mutex_unlock(&gpu->setup_mutex);
	return gpu->kernel;
}

/* In the stream's order, since cuMemAlloc and cuMemFree may wait for the
 * application's kernels. */
static int grow(struct weft_gpu_table *table, size_t size, CUstream stream)
{
	int ret;

	if (table->memory)
		WEFT_CUDA(cuMemFreeAsync, table->memory, stream);
	*table = (struct weft_gpu_table){0};
	ret = WEFT_CUDA(cuMemAllocAsync, &table->memory, 2 * size, stream);
	table->size = ret ? 0 : 2 * size;
	return ret;
}

/* The table that holds a layout, or else the least recently used. */
static struct weft_gpu_table *find_table(struct weft_gpu_staging *staging,
					 const struct weft_layout *layout)
{
	struct weft_gpu_table *oldest = staging->tables;

	for (size_t i = 0; i < weft_count(staging->tables); i++) {
		if (staging->tables[i].layout == layout->id)
			return &staging->tables[i];
		if (staging->tables[i].used < oldest->used)
			oldest = &staging->tables[i];
	}
	return oldest;
}

/* The stream orders the upload after the kernels that use the old contents. */
static int upload(struct weft_gpu_staging *staging,
		  const struct weft_layout *layout,
		  const struct weft_run **runs)
{
	size_t size = layout->table_length * sizeof(*layout->table);
	struct weft_gpu_table *table = find_table(staging, layout);
	int ret = size > table->size ? grow(table, size, staging->stream) : 0;

	if (!ret && table->layout != layout->id)
		ret = WEFT_CUDA(cuMemcpyAsync, table->memory,
				(uintptr_t)layout->table, size,
				staging->stream);
	table->layout = ret ? 0 : layout->id;
	table->used = ++staging->clock;
	if (!ret)
		*runs = (const void *)(uintptr_t)table->memory;
	return ret;
}

static int describe(struct weft_gpu_staging *staging,
		    const struct weft_view *view, size_t length,
		    struct weft_kernel_side *side)
{
	int ret;

	side->base = view->base;
	side->position = view->skip;
	if (!view->layout) {
		side->shape.bytes = view->skip + length;
		side->shape.high = (int64_t)side->shape.bytes;
		return 0;
	}
	ret = weft_layout_shape(view->layout, view->copies, &side->shape);
	return ret || !view->layout->table_length
		       ? ret
		       : upload(staging, view->layout, &side->table);
}

static uint64_t alignment_bits(const struct weft_kernel_side *side)
{
	return side->shape.grain | side->position |
	       ((uintptr_t)side->base + side->shape.origin);
}

static int launch(CUfunction kernel, struct weft_gpu_staging *staging,
		  const struct weft_view *from, const struct weft_view *to,
		  size_t length)
{
	struct weft_kernel_job job = {.length = length};
	int ret = describe(staging, from, length, &job.from);
	uint64_t bits, block;

	if (!ret)
		ret = describe(staging, to, length, &job.to);
	if (ret)
		return ret;
	bits = sizeof(struct weft_unit) | length | alignment_bits(&job.from) |
	       alignment_bits(&job.to);
	job.width = (uint32_t)(bits & -bits);
	/* Longer tiles need fewer look-ups, but first fill the GPU. */
	job.tile = WEFT_KERNEL_WARP * job.width;
	while (job.tile < TILE_UNITS_MAX * job.width &&
	       length / job.tile > WARPS_WANTED)
		job.tile *= 2;
	block = (uint64_t)WEFT_KERNEL_THREADS / WEFT_KERNEL_WARP * job.tile;
	return WEFT_CUDA(cuLaunchKernel, kernel,
			 (unsigned int)((length + block - 1) / block), 1, 1,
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

int weft_gpu_queue_copy(struct weft_gpu *gpu, struct weft_gpu_staging *staging,
			const struct weft_view *from,
			const struct weft_view *to, size_t length)
{
	const struct weft_view *flat = from->layout ? to : from;
	CUfunction kernel =
		from->layout || to->layout ? weft_gpu_kernel(gpu) : NULL;

	/* Not every GPU can allocate a table in the stream's order. */
	if (kernel && !launch(kernel, staging, from, to, length))
		return 0;
	if (flat->layout)
		return -FI_EOPNOTSUPP;
	return weft_view_visit(flat == from ? to : from,
			       &(struct weft_move){flat->base + flat->skip, 0,
						   length, flat == from},
			       copy_blocks, staging->stream);
}

int weft_gpu_queue_move(struct weft_gpu *gpu, struct weft_gpu_staging *staging,
			const struct weft_view *view,
			const struct weft_move *move)
{
	struct weft_view packed = {.base = move->packed}, part = *view;

	part.skip += move->offset;
	return weft_gpu_queue_copy(gpu, staging, move->unpack ? &packed : &part,
				   move->unpack ? &part : &packed,
				   move->length);
}
