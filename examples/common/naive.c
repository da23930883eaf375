#include "naive.h"

#include <stdbool.h>

static ptrdiff_t item_extent(const struct fi_weft_pattern *pattern)
{
	return (ptrdiff_t)(pattern->inner ? naive_extent(pattern->inner)
					  : pattern->item_size);
}

/* Returns how many items a block has, and where it starts. */
static ptrdiff_t block_at(const struct fi_weft_pattern *pattern, ptrdiff_t i,
			  ptrdiff_t step, ptrdiff_t *start)
{
	if (pattern->type == FI_WEFT_CONTIGUOUS) {
		*start = i * step;
		return 1;
	}
	if (pattern->type == FI_WEFT_INDEXED)
		*start = pattern->offsets[i] * step;
	else if (pattern->type == FI_WEFT_VECTOR)
		*start = i * pattern->stride * step;
	else
		*start = i * pattern->stride;
	return (ptrdiff_t)(pattern->blocks ? pattern->blocks[i]
					   : pattern->block);
}

size_t naive_extent(const struct fi_weft_pattern *pattern)
{
	ptrdiff_t step, start, low = PTRDIFF_MAX, high = PTRDIFF_MIN;

	if (pattern->extent)
		return pattern->extent;
	step = item_extent(pattern);
	for (ptrdiff_t i = 0; i < (ptrdiff_t)pattern->count; i++) {
		ptrdiff_t items = block_at(pattern, i, step, &start);

		if (items && start < low)
			low = start;
		if (items && start + items * step > high)
			high = start + items * step;
	}
	return low < high ? (size_t)(high - low) : 0;
}

static void walk(const struct fi_weft_pattern *pattern, ptrdiff_t base,
		 void (*visit)(void *, ptrdiff_t, size_t), void *context)
{
	ptrdiff_t step = item_extent(pattern), start;

	for (ptrdiff_t i = 0; i < (ptrdiff_t)pattern->count; i++) {
		ptrdiff_t items = block_at(pattern, i, step, &start);

		for (; items--; start += step) {
			if (pattern->inner)
				walk(pattern->inner, base + start, visit,
				     context);
			else
				visit(context, base + start,
				      pattern->item_size);
		}
	}
}

void naive_walk(const struct fi_weft_pattern *pattern, size_t count,
		void (*visit)(void *context, ptrdiff_t offset, size_t size),
		void *context)
{
	size_t extent = naive_extent(pattern);

	for (size_t i = 0; i < count; i++)
		walk(pattern, (ptrdiff_t)(i * extent), visit, context);
}
