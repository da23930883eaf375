/*
 * Where the bytes of a layout lie: a block of bytes inside nested loops.
 *
 *     level[1]  item                      item
 *     level[0]  item   item   item        item   item   item
 *     memory    ####...####...####........####...####...####
 *               |<-stride->|
 *
 * A level places its items at a fixed stride, from one starting point or from
 * each of a list of runs.  A packed position counts data bytes in that order.
 * A shape holds no pointers, and this header is also compiled for the GPU.
 */
#ifndef WEFT_MEMORY_SHAPE_H
#define WEFT_MEMORY_SHAPE_H

#include <stdint.h>

#ifdef __CUDACC__
#define WEFT_ANYWHERE static __device__ __forceinline__
#define WEFT_UNROLL _Pragma("unroll")
#else
#define WEFT_ANYWHERE static inline
#define WEFT_UNROLL
#endif

enum {
	/* Two for each nested pattern, and one for an operation's count. */
	WEFT_LEVELS_MAX = 33
};
/* No size or offset exceeds it, so sums of a few cannot overflow. */
#define WEFT_SHAPE_LIMIT (INT64_C(1) << 60)

struct weft_run {
	int64_t offset; /* in memory, from the level's first run */
	uint64_t start; /* its packed position in the level */
};

struct weft_level {
	uint64_t item;	/* data bytes in one item */
	uint64_t count; /* items in all */
	int64_t stride;
	/* Its part of the layout's table, or 0 runs.  One more entry follows
	 * them, whose `start` is the end. */
	uint32_t first_run, runs;
};

struct weft_shape {
	uint64_t bytes;
	int64_t origin;	   /* of the first byte, from the base */
	int64_t low, high; /* the range touched, from the base */
	uint64_t grain;	   /* every length and stride, ORed together */
	uint64_t depth;	   /* 0: contiguous */
	struct weft_level level[WEFT_LEVELS_MAX]; /* innermost first */
};

/* 64-bit division is several times slower on a GPU. */
WEFT_ANYWHERE uint64_t weft_divide(uint64_t a, uint64_t b)
{
	return (a | b) >> 32 ? a / b : (uint32_t)a / (uint32_t)b;
}

/* The run that holds a packed position of the level. */
WEFT_ANYWHERE const struct weft_run *
weft_level_find(const struct weft_level *level, const struct weft_run *table,
		uint64_t position)
{
	const struct weft_run *run = table + level->first_run;

	if (level->runs == level->count)
		return run + weft_divide(position, level->item);
	for (uint32_t left = level->runs; left > 1; left -= left / 2) {
		if (run[left / 2].start <= position)
			run += left / 2;
	}
	return run;
}

/* The offset from the base of a packed position, and in *adjacent how many
 * bytes are known to be contiguous from there. */
WEFT_ANYWHERE int64_t weft_shape_locate(const struct weft_shape *shape,
					const struct weft_run *table,
					uint64_t position, uint64_t *adjacent)
{
	int64_t offset = shape->origin;
	uint64_t end = shape->bytes;

	for (uint64_t i = shape->depth; i-- > 0;) {
		const struct weft_level *level = &shape->level[i];
		uint64_t index;

		if (level->runs) {
			const struct weft_run *run =
				weft_level_find(level, table, position);

			offset += run->offset;
			position -= run->start;
			end = run[1].start - run->start;
		}
		if (i == 0 && level->stride == (int64_t)level->item)
			break;
		index = weft_divide(position, level->item);
		offset += (int64_t)index * level->stride;
		position -= index * level->item;
		end = level->item;
	}
	*adjacent = end - position;
	return offset + (int64_t)position;
}

#endif
