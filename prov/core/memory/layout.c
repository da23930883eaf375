#include "memory/layout.h"

#include "base/log.h"

static_assert(WEFT_LEVELS_MAX == 2 * FI_WEFT_DEPTH_MAX + 1, "levels");
static_assert((int)FI_WEFT_REASON_SIZE == (int)WEFT_REASON_SIZE, "reasons");

int weft_layout_create(const struct weft_layout_builder *builder,
		       uint64_t extent, struct weft_layout **layout)
{
	static atomic_uint_fast64_t last_id;
	struct weft_layout *made = malloc(sizeof(*made));

	if (!made)
		return -FI_ENOMEM;
	atomic_init(&made->references, 1);
	made->id = atomic_fetch_add(&last_id, 1) + 1;
	made->extent = extent;
	made->table = builder->table;
	made->table_length = builder->used;
	made->encoding = NULL;
	made->encoding_length = 0;
	weft_shape_copy(&made->shape, &builder->shape);
	*layout = made;
	return 0;
}

void weft_layout_hold(struct weft_layout *layout)
{
	atomic_fetch_add_explicit(&layout->references, 1, memory_order_relaxed);
}

void weft_layout_drop(struct weft_layout *layout)
{
	/* Acquire and release: every other holder's reads precede the free. */
	if (!layout || atomic_fetch_sub_explicit(&layout->references, 1,
						 memory_order_acq_rel) > 1)
		return;
	free(layout->encoding);
	free(layout->table);
	free(layout);
}

static int wrap_vector(struct weft_shape *shape,
		       const struct fi_weft_pattern *pattern, int64_t step)
{
	int64_t stride = pattern->stride;
	int ret;

	if (!pattern->count)
		return weft_shape_init(shape, 0);
	if (pattern->type == FI_WEFT_VECTOR &&
	    __builtin_mul_overflow(pattern->stride, step, &stride))
		return -FI_EOVERFLOW;
	ret = weft_shape_repeat(shape, pattern->block, step);
	return ret ? ret : weft_shape_repeat(shape, pattern->count, stride);
}

static int wrap_indexed(struct weft_layout_builder *builder,
			const struct fi_weft_pattern *pattern, int64_t step)
{
	int ret = weft_layout_builder_begin(builder, pattern->count, step);

	for (size_t i = 0; !ret && i < pattern->count; i++) {
		int64_t offset;

		if (__builtin_mul_overflow(pattern->offsets[i], step, &offset))
			return -FI_EOVERFLOW;
		ret = weft_layout_builder_add(
			builder, offset,
			pattern->blocks ? pattern->blocks[i] : pattern->block);
	}
	return ret ? ret : weft_layout_builder_end(builder);
}

/* Turns the builder of an item, and its extent, into those of the pattern. */
static int wrap(struct weft_layout_builder *builder,
		const struct fi_weft_pattern *pattern, uint64_t *extent)
{
	struct weft_shape *shape = &builder->shape;
	int64_t step = (int64_t)*extent, span = shape->high - shape->low;
	int ret;

	if (pattern->type == FI_WEFT_CONTIGUOUS)
		ret = weft_shape_repeat(shape, pattern->count, step);
	else if (pattern->type == FI_WEFT_INDEXED)
		ret = wrap_indexed(builder, pattern, step);
	else
		ret = wrap_vector(shape, pattern, step);
	if (ret)
		return ret;
	if (pattern->extent || !shape->bytes)
		*extent = pattern->extent;
	else
		*extent += (uint64_t)(shape->high - shape->low - span);
	return *extent > WEFT_SHAPE_LIMIT ? -FI_EOVERFLOW : 0;
}

static const char *fault_of(const struct fi_weft_pattern *pattern)
{
	bool indexed = pattern->type == FI_WEFT_INDEXED;

	if ((unsigned int)pattern->type > FI_WEFT_INDEXED)
		return "has an unknown type";
	if (!pattern->inner == !pattern->item_size)
		return "needs exactly one of `inner` and `item_size`";
	if (indexed && pattern->count && !pattern->offsets)
		return "is indexed but has no `offsets`";
	if (!indexed && (pattern->offsets || pattern->blocks))
		return "has `offsets` or `blocks` but is not FI_WEFT_INDEXED";
	if (pattern->type == FI_WEFT_CONTIGUOUS &&
	    (pattern->block || pattern->stride))
		return "has a `block` or `stride` but is FI_WEFT_CONTIGUOUS";
	return NULL;
}

static int build(struct weft_layout_builder *builder,
		 const struct fi_weft_pattern *pattern, int depth,
		 uint64_t *extent, char *why)
{
	int ret;

	if (depth > FI_WEFT_DEPTH_MAX)
		return weft_explain(why, -FI_E2BIG,
				    "patterns are nested more than %d deep",
				    FI_WEFT_DEPTH_MAX);
	if (fault_of(pattern))
		return weft_explain(why, -FI_EINVAL,
				    "the pattern at depth %d %s", depth,
				    fault_of(pattern));
	if (pattern->inner) {
		ret = build(builder, pattern->inner, depth + 1, extent, why);
		if (ret)
			return ret;
	} else {
		*extent = pattern->item_size;
		ret = weft_shape_init(&builder->shape, *extent);
	}
	if (!ret)
		ret = wrap(builder, pattern, extent);
	if (!ret)
		return 0;
	return weft_explain(why, ret, "the pattern at depth %d %s", depth,
			    ret == -FI_ENOMEM
				    ? "has more blocks than memory holds"
				    : "overflows: sizes and offsets end at "
				      "2^60 bytes, and lists at 2^32 blocks");
}

int weft_layout_commit(const struct fi_weft_pattern *pattern,
		       struct weft_layout **layout, char *why)
{
	struct weft_layout_builder builder = {0};
	struct weft_layout *made;
	uint64_t extent = 0;
	int ret = build(&builder, pattern, 1, &extent, why);

	if (ret) {
		free(builder.table);
		return ret;
	}
	if (weft_layout_create(&builder, extent, &made)) {
		free(builder.table);
	} else if (weft_layout_encode(made)) {
		weft_layout_drop(made);
	} else {
		*layout = made;
		return 0;
	}
	return weft_explain(why, -FI_ENOMEM, "no memory for a layout");
}

int weft_layout_shape(const struct weft_layout *layout, size_t count,
		      struct weft_shape *shape)
{
	weft_shape_copy(shape, &layout->shape);
	return weft_shape_repeat(shape, count, (int64_t)layout->extent);
}

int weft_layout_span(const struct weft_layout *layout, size_t count,
		     int64_t *low, uint64_t *length, size_t *bytes)
{
	struct weft_shape shape;
	int ret = weft_layout_shape(layout, count, &shape);

	if (ret)
		return ret;
	*low = shape.low;
	*length = (uint64_t)(shape.high - shape.low);
	*bytes = shape.bytes;
	return 0;
}

int weft_buffer_set_layout(struct weft_buffer *buffer, void *base,
			   struct weft_layout *layout, size_t count)
{
	struct weft_shape shape;
	uintptr_t lowest, end;

	if (weft_layout_shape(layout, count, &shape) ||
	    __builtin_add_overflow((uintptr_t)base, shape.low, &lowest) ||
	    __builtin_add_overflow((uintptr_t)base, shape.high, &end))
		return -FI_EOVERFLOW;
	weft_buffer_set(buffer, (void *)lowest, shape.bytes);
	if (!shape.depth)
		return 0;
	weft_layout_hold(layout);
	buffer->count = 0;
	buffer->view = (struct weft_view){
		.base = base, .layout = layout, .copies = count};
	return 0;
}
