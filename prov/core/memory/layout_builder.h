/* Building a shape from the inside out, in its simplest form at every step.
 * Sizes and offsets past WEFT_SHAPE_LIMIT give -FI_EOVERFLOW. */
#ifndef WEFT_MEMORY_LAYOUT_BUILDER_H
#define WEFT_MEMORY_LAYOUT_BUILDER_H

#include "base/common.h"
#include "memory/shape.h"

int weft_shape_init(struct weft_shape *shape, uint64_t block);
void weft_shape_copy(struct weft_shape *to, const struct weft_shape *from);
int weft_shape_shift(struct weft_shape *shape, int64_t distance);
/* Makes it `count` copies of itself. */
int weft_shape_repeat(struct weft_shape *shape, uint64_t count, int64_t stride);

/* A shape with its table, which is the caller's to free. */
struct weft_layout_builder {
	struct weft_shape shape;
	struct weft_run *table;
	size_t used;

	/* The level between weft_layout_builder_begin and
	 * weft_layout_builder_end. */
	struct weft_level open;
	int64_t low, high; /* of its items' offsets */
	int64_t next;	   /* where an item would continue the last run */
};

/* Makes it copies of itself in up to `most` runs, each given by one add. */
int weft_layout_builder_begin(struct weft_layout_builder *builder, size_t most,
			      int64_t stride);
int weft_layout_builder_add(struct weft_layout_builder *builder, int64_t offset,
			    uint64_t items);
int weft_layout_builder_end(struct weft_layout_builder *builder);

#endif
