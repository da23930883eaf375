/*
 * One thread of the packing kernel.  It is plain C, so that tests can also run
 * it on the CPU.
 *
 * A warp takes a tile of the packed bytes and its threads take turns at the
 * units in it, so their accesses coalesce.  A thread looks its place up only
 * when it runs off the end of a block, and starts a batch of loads before the
 * first store.
 */
#ifndef WEFT_MEMORY_CUDA_KERNEL_H
#define WEFT_MEMORY_CUDA_KERNEL_H

#include "../shape.h"

#define WEFT_KERNEL_NAME "weft_pack"

enum {
	WEFT_KERNEL_WARP = 32,
	WEFT_KERNEL_BATCH = 8,
	WEFT_KERNEL_THREADS = 128, /* in a block */
	WEFT_KERNEL_UNITS = 32,	   /* for each thread */
};

struct weft_kernel_job {
	char *base, *packed;
	const struct weft_run *table;
	uint64_t position, length;
	/* of a unit: 1, 2, 4, 8 or 16, dividing all addresses */
	uint32_t width;
	uint32_t unpack;
	struct weft_shape shape;
};

struct __attribute__((aligned(16))) weft_unit {
	uint64_t low, high;
};

WEFT_ANYWHERE void weft_unit_load(struct weft_unit *unit, const void *from,
				  uint32_t width)
{
	if (width == 16)
		*unit = *(const struct weft_unit *)from;
	else if (width == 8)
		unit->low = *(const uint64_t *)from;
	else if (width == 4)
		unit->low = *(const uint32_t *)from;
	else if (width == 2)
		unit->low = *(const uint16_t *)from;
	else
		unit->low = *(const uint8_t *)from;
}

WEFT_ANYWHERE void weft_unit_store(void *to, const struct weft_unit *unit,
				   uint32_t width)
{
	if (width == 16)
		*(struct weft_unit *)to = *unit;
	else if (width == 8)
		*(uint64_t *)to = unit->low;
	else if (width == 4)
		*(uint32_t *)to = (uint32_t)unit->low;
	else if (width == 2)
		*(uint16_t *)to = (uint16_t)unit->low;
	else
		*(uint8_t *)to = (uint8_t)unit->low;
}

/* Up to `end`, packed byte i is at base + offset + i. */
struct weft_place {
	int64_t offset;
	uint64_t end;
};

WEFT_ANYWHERE char *weft_kernel_address(const struct weft_kernel_job *job,
					struct weft_place *place, uint64_t at)
{
	if (at >= place->end) {
		uint64_t adjacent;

		place->offset =
			weft_shape_locate(&job->shape, job->table,
					  job->position + at, &adjacent) -
			(int64_t)at;
		place->end = at + adjacent;
	}
	return job->base + (place->offset + (int64_t)at);
}

/* `width` is a constant. */
WEFT_ANYWHERE void weft_kernel_batch(const struct weft_kernel_job *job,
				     struct weft_place *place, uint64_t first,
				     uint32_t width)
{
	uint64_t step = (uint64_t)WEFT_KERNEL_WARP * width;
	struct weft_unit units[WEFT_KERNEL_BATCH] = {{0, 0}};
	char *to[WEFT_KERNEL_BATCH] = {0};

	WEFT_UNROLL
	for (int i = 0; i < WEFT_KERNEL_BATCH; i++) {
		uint64_t at = first + i * step;

		if (at < job->length) {
			char *memory = weft_kernel_address(job, place, at);
			char *packed = job->packed + at;

			weft_unit_load(&units[i], job->unpack ? packed : memory,
				       width);
			to[i] = job->unpack ? memory : packed;
		}
	}
	WEFT_UNROLL
	for (int i = 0; i < WEFT_KERNEL_BATCH; i++) {
		if (first + i * step < job->length)
			weft_unit_store(to[i], &units[i], width);
	}
}

WEFT_ANYWHERE void weft_kernel_units(const struct weft_kernel_job *job,
				     uint64_t thread, uint32_t width)
{
	uint64_t turn = thread % WEFT_KERNEL_WARP;
	uint64_t unit = (thread - turn) * WEFT_KERNEL_UNITS + turn;
	struct weft_place place = {0, 0};

	for (int i = 0; i < WEFT_KERNEL_UNITS; i += WEFT_KERNEL_BATCH)
		weft_kernel_batch(job, &place,
				  (unit + i * WEFT_KERNEL_WARP) * width, width);
}

WEFT_ANYWHERE void weft_kernel_thread(const struct weft_kernel_job *job,
				      uint64_t thread)
{
	if (job->width == 16)
		weft_kernel_units(job, thread, 16);
	else if (job->width == 8)
		weft_kernel_units(job, thread, 8);
	else if (job->width == 4)
		weft_kernel_units(job, thread, 4);
	else if (job->width == 2)
		weft_kernel_units(job, thread, 2);
	else
		weft_kernel_units(job, thread, 1);
}

#endif
