#include "memory/layout_builder.h"

static bool fits(int64_t offset)
{
	return offset >= -WEFT_SHAPE_LIMIT && offset <= WEFT_SHAPE_LIMIT;
}

/* Whether count * step is within the limit. */
static bool scale(uint64_t count, int64_t step, int64_t *product)
{
	return !__builtin_mul_overflow(count, step, product) && fits(*product);
}

int weft_shape_init(struct weft_shape *shape, uint64_t block)
{
	if (block > WEFT_SHAPE_LIMIT)
		return -FI_EOVERFLOW;
	shape->bytes = block;
	shape->origin = shape->low = 0;
	shape->high = (int64_t)block;
	shape->grain = shape->depth = 0;
	return 0;
}

void weft_shape_copy(struct weft_shape *to, const struct weft_shape *from)
{
	memcpy(to, from,
	       offsetof(struct weft_shape, level) +
		       from->depth * sizeof(from->level[0]));
}

static int widen(struct weft_shape *shape, int64_t low, int64_t high)
{
	shape->low += low;
	shape->high += high;
	return fits(shape->low) && fits(shape->high) ? 0 : -FI_EOVERFLOW;
}

int weft_shape_shift(struct weft_shape *shape, int64_t distance)
{
	if (!fits(distance))
		return -FI_EOVERFLOW;
	if (!shape->bytes)
		return 0;
	shape->origin += distance;
	return widen(shape, distance, distance);
}

static int push(struct weft_shape *shape, const struct weft_level *level)
{
	if (shape->depth == WEFT_LEVELS_MAX)
		return -FI_E2BIG;
	shape->level[shape->depth++] = *level;
	shape->grain |= level->item | (uint64_t)level->stride;
	return 0;
}

/* Whether copies at `stride` carry the outermost level on, or the block. */
static bool continues(const struct weft_shape *shape, int64_t stride)
{
	const struct weft_level *top;
	int64_t next;

	if (!shape->depth)
		return stride == (int64_t)shape->bytes;
	top = &shape->level[shape->depth - 1];
	return !top->runs && scale(top->count, top->stride, &next) &&
	       next == stride;
}

int weft_shape_repeat(struct weft_shape *shape, uint64_t count, int64_t stride)
{
	struct weft_level level = {shape->bytes, count, stride, 0, 0};
	int64_t bytes, last;
	int ret = 0;

	if (!count || !shape->bytes)
		return weft_shape_init(shape, 0);
	if (count == 1)
		return 0;
	if (!scale(count, (int64_t)shape->bytes, &bytes) ||
	    !scale(count - 1, stride, &last) ||
	    widen(shape, last < 0 ? last : 0, last > 0 ? last : 0))
		return -FI_EOVERFLOW;
	if (!continues(shape, stride))
		ret = push(shape, &level);
	else if (shape->depth)
		shape->level[shape->depth - 1].count *= count;
	shape->bytes = (uint64_t)bytes;
	return ret;
}

int weft_layout_builder_begin(struct weft_layout_builder *builder, size_t most,
			      int64_t stride)
{
	struct weft_run *table;

	if (most >= UINT32_MAX - builder->used || !fits(stride))
		return -FI_EOVERFLOW;
	table = reallocarray(builder->table, builder->used + most + 1,
			     sizeof(*table));
	if (!table)
		return -FI_ENOMEM;
	builder->table = table;
	builder->open =
		(struct weft_level){.item = builder->shape.bytes,
				    .stride = stride,
				    .first_run = (uint32_t)builder->used};
	builder->low = INT64_MAX;
	builder->high = INT64_MIN;
	return 0;
}

static void include(struct weft_layout_builder *builder, int64_t offset)
{
	if (offset < builder->low)
		builder->low = offset;
	if (offset > builder->high)
		builder->high = offset;
}

int weft_layout_builder_add(struct weft_layout_builder *builder, int64_t offset,
			    uint64_t items)
{
	struct weft_level *level = &builder->open;
	int64_t last, bytes;

	if (!items || !level->item)
		return 0;
	if (items > WEFT_SHAPE_LIMIT || !fits(offset) ||
	    !scale(items - 1, level->stride, &last) ||
	    !scale(level->count + items, (int64_t)level->item, &bytes))
		return -FI_EOVERFLOW;
	if (!level->runs || offset != builder->next)
		builder->table[level->first_run + level->runs++] =
			(struct weft_run){offset, level->count * level->item};
	level->count += items;
	include(builder, offset);
	include(builder, offset + last);
	builder->next = offset + last + level->stride;
	return 0;
}

static bool equally_long(const struct weft_run *run, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		if (run[i + 1].start - run[i].start != run[1].start)
			return false;
	}
	return true;
}

static bool evenly_spaced(const struct weft_run *run, size_t count)
{
	for (size_t i = 2; i < count; i++) {
		if (run[i].offset - run[i - 1].offset != run[1].offset)
			return false;
	}
	return true;
}

/* Runs of one length become an inner level, and each run a single item. */
static int factor(struct weft_layout_builder *builder, uint64_t run_bytes)
{
	struct weft_level *level = &builder->open;
	int ret = weft_shape_repeat(&builder->shape, run_bytes / level->item,
				    level->stride);

	level->item = run_bytes;
	level->count = level->runs;
	level->stride = (int64_t)run_bytes;
	return ret;
}

int weft_layout_builder_end(struct weft_layout_builder *builder)
{
	struct weft_shape *shape = &builder->shape;
	struct weft_level *level = &builder->open;
	struct weft_run *run = builder->table + level->first_run;
	int64_t low = shape->low, high = shape->high, first;
	int ret;

	if (!level->runs)
		return weft_shape_init(shape, 0);
	first = run[0].offset;
	for (size_t i = 0; i < level->runs; i++)
		run[i].offset -= first;
	run[level->runs] = (struct weft_run){0, level->count * level->item};
	if (equally_long(run, level->runs)) {
		ret = factor(builder, run[1].start);
		if (!ret && evenly_spaced(run, level->runs)) {
			ret = weft_shape_repeat(shape, level->runs,
						run[1].offset);
			return ret ? ret : weft_shape_shift(shape, first);
		}
		if (ret)
			return ret;
	}
	for (size_t i = 0; i < level->runs; i++)
		shape->grain |= (uint64_t)run[i].offset;
	builder->used += level->runs + 1;
	shape->bytes = run[level->runs].start;
	shape->origin += first;
	shape->low = low;
	shape->high = high;
	ret = widen(shape, builder->low, builder->high);
	return ret ? ret : push(shape, level);
}
