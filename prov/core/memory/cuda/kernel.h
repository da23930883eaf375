/*
 * One thread of the kernel that copies from one layout to another.  It is plain
 * C, so that tests can also run it on the CPU.
 *
 * A warp takes a tile of the packed bytes and its threads take turns at the
 * units in it, so their accesses coalesce.  A thread looks its place up only
 * when it runs off the end of a block, and starts a batch of loads before the
 * first store.
 */
#ifndef WEFT_MEMORY_CUDA_KERNEL_H
#define WEFT_MEMORY_CUDA_KERNEL_H

#include <stddef.h>

#include "../shape.h"

#define WEFT_KERNEL_NAME "weft_copy"

enum {
	WEFT_KERNEL_WARP = 32,
	WEFT_KERNEL_BATCH = 8,
	WEFT_KERNEL_THREADS = 128, /* in a block */
};

struct weft_kernel_side {
	char *base;
	const struct weft_run *table;
	uint64_t position; /* of the first packed byte */
	struct weft_shape shape;
};

struct weft_kernel_job {
	uint64_t length;
	uint32_t
		width; /* of a unit: 1, 2, 4, 8 or 16, dividing all addresses */
	uint32_t tile; /* bytes for each warp */
	struct weft_kernel_side from, to;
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

/* A thread's share of the job.  Offsets count from the start of the tile. */
struct weft_tile {
	uint64_t start;
	uint32_t at, end;
};

/* Where the tile's byte `at` lies, and how far its block goes. */
struct weft_place {
	char *address;
	uint32_t end;
};

WEFT_ANYWHERE void weft_kernel_seek(const struct weft_kernel_side *side,
				    const struct weft_tile *tile,
				    struct weft_place *place)
{
	uint64_t adjacent;

	if (tile->at < place->end)
		return;
	place->address =
		side->base +
		weft_shape_locate(&side->shape, side->table,
				  side->position + tile->start + tile->at,
				  &adjacent);
	place->end = adjacent < tile->end - tile->at
			     ? tile->at + (uint32_t)adjacent
			     : tile->end;
}

/* Copies this thread's units in the next `room` bytes, up to a batch, and
 * returns how far it went.  `width` is a constant. */
WEFT_ANYWHERE uint32_t weft_kernel_batch(char *to, const char *from,
					 uint32_t room, uint32_t width)
{
	const uint32_t step = WEFT_KERNEL_WARP * width;
	const uint32_t most = WEFT_KERNEL_BATCH / (width == 16 ? 2 : 1);
	struct weft_unit units[WEFT_KERNEL_BATCH] = {{0, 0}};

	WEFT_UNROLL
	for (size_t i = 0; i < most; i++) {
		if (i * step < room)
			weft_unit_load(&units[i], from + i * step, width);
	}
	WEFT_UNROLL
	for (size_t i = 0; i < most; i++) {
		if (i * step < room)
			weft_unit_store(to + i * step, &units[i], width);
	}
	return room < most * step ? (room + step - 1) / step * step
				  : most * step;
}

WEFT_ANYWHERE void weft_kernel_tile(const struct weft_kernel_job *job,
				    struct weft_tile tile, uint32_t width)
{
	struct weft_place from = {0, 0}, to = {0, 0};

	while (tile.at < tile.end) {
		uint32_t moved;

		weft_kernel_seek(&job->from, &tile, &from);
		weft_kernel_seek(&job->to, &tile, &to);
		moved = weft_kernel_batch(
			to.address, from.address,
			(from.end < to.end ? from.end : to.end) - tile.at,
			width);
		tile.at += moved;
		from.address += moved;
		to.address += moved;
	}
}

WEFT_ANYWHERE void weft_kernel_thread(const struct weft_kernel_job *job,
				      uint64_t thread)
{
	struct weft_tile tile = {
		thread / WEFT_KERNEL_WARP * job->tile,
		(uint32_t)(thread % WEFT_KERNEL_WARP) * job->width, job->tile};

	if (tile.start >= job->length)
		return;
	if (job->length - tile.start < job->tile)
		tile.end = (uint32_t)(job->length - tile.start);
	if (job->width == 16)
		weft_kernel_tile(job, tile, 16);
	else if (job->width == 8)
		weft_kernel_tile(job, tile, 8);
	else if (job->width == 4)
		weft_kernel_tile(job, tile, 4);
	else if (job->width == 2)
		weft_kernel_tile(job, tile, 2);
	else
		weft_kernel_tile(job, tile, 1);
}

#endif
