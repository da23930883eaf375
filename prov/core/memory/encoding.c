/*
 * A layout as it travels to the target of a put or get: a series of numbers,
 * seven bits to a byte, with the sign in the lowest bit.
 *
 *     extent origin block depth
 *     for each level:  stride 0 count
 *                  or  stride runs {times offset_change items_change}...
 *
 * A run is given by how it differs from the one before, and equal differences
 * are given once, so a triangle of any size takes two groups.
 */
#include "base/log.h"
#include "memory/layout.h"

/* Only counts while `bytes` is NULL. */
struct writer {
	uint8_t *bytes;
	size_t length;
};

struct reader {
	const uint8_t *next, *end;
	bool broken;
};

struct change {
	int64_t offset, items;
};

static void put(struct writer *writer, int64_t number)
{
	uint64_t bits = (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);

	do {
		if (writer->bytes)
			writer->bytes[writer->length] =
				(bits & 0x7f) | (bits > 0x7f ? 0x80 : 0);
		writer->length++;
	} while (bits >>= 7);
}

static int64_t get(struct reader *reader)
{
	uint64_t bits = 0;

	for (int shift = 0; shift < 64 && reader->next < reader->end;
	     shift += 7) {
		bits |= (uint64_t)(*reader->next & 0x7f) << shift;
		if (*reader->next++ < 0x80)
			return (int64_t)(bits >> 1 ^ -(bits & 1));
	}
	reader->broken = true;
	return 0;
}

static struct change change_at(const struct weft_level *level,
			       const struct weft_run *run, size_t i)
{
	int64_t bytes = (int64_t)(run[i + 1].start - run[i].start);

	if (i)
		bytes -= (int64_t)(run[i].start - run[i - 1].start);
	return (struct change){i ? run[i].offset - run[i - 1].offset : 0,
			       bytes / (int64_t)level->item};
}

static void put_runs(struct writer *writer, const struct weft_level *level,
		     const struct weft_run *run)
{
	for (size_t i = 0, times; i < level->runs; i += times) {
		struct change change = change_at(level, run, i);

		for (times = 1; i + times < level->runs; times++) {
			struct change next = change_at(level, run, i + times);

			if (next.offset != change.offset ||
			    next.items != change.items)
				break;
		}
		put(writer, (int64_t)times);
		put(writer, change.offset);
		put(writer, change.items);
	}
}

static void put_layout(struct writer *writer, const struct weft_layout *layout)
{
	const struct weft_shape *shape = &layout->shape;

	put(writer, (int64_t)layout->extent);
	put(writer, shape->origin);
	put(writer, shape->depth ? shape->level[0].item : shape->bytes);
	put(writer, (int64_t)shape->depth);
	for (size_t i = 0; i < shape->depth; i++) {
		const struct weft_level *level = &shape->level[i];

		put(writer, level->stride);
		put(writer, level->runs);
		if (level->runs)
			put_runs(writer, level,
				 layout->table + level->first_run);
		else
			put(writer, (int64_t)level->count);
	}
}

int weft_layout_encode(struct weft_layout *layout)
{
	struct writer writer = {0};

	if (layout->table_length > WEFT_ENCODING_RUNS_MAX)
		return 0;
	put_layout(&writer, layout);
	if (writer.length > WEFT_ENCODING_MAX)
		return 0;
	writer = (struct writer){malloc(writer.length), 0};
	if (!writer.bytes)
		return -FI_ENOMEM;
	put_layout(&writer, layout);
	layout->encoding = writer.bytes;
	layout->encoding_length = writer.length;
	return 0;
}

const void *weft_layout_encoding(const struct weft_layout *layout,
				 size_t *length)
{
	*length = layout->encoding_length;
	return layout->encoding;
}

static int get_runs(struct reader *reader, struct weft_layout_builder *builder,
		    int64_t left)
{
	int64_t offset = 0, items = 0;
	int ret = 0;

	while (left && !ret) {
		int64_t times = get(reader);
		struct change change;

		change.offset = get(reader);
		change.items = get(reader);
		if (times < 1 || times > left)
			return -FI_EINVAL;
		for (left -= times; times && !ret; times--) {
			if (__builtin_add_overflow(offset, change.offset,
						   &offset) ||
			    __builtin_add_overflow(items, change.items, &items))
				return -FI_EOVERFLOW;
			ret = weft_layout_builder_add(builder, offset,
						      (uint64_t)items);
		}
	}
	return ret ? ret : weft_layout_builder_end(builder);
}

/* `budget` is how many more runs the whole layout may have. */
static int get_level(struct reader *reader, struct weft_layout_builder *builder,
		     int64_t *budget)
{
	int64_t stride = get(reader);
	int64_t runs = get(reader);
	int ret;

	if (!runs)
		return weft_shape_repeat(&builder->shape, (uint64_t)get(reader),
					 stride);
	if (runs < 0 || runs > *budget)
		return -FI_E2BIG;
	*budget -= runs;
	ret = weft_layout_builder_begin(builder, (size_t)runs, stride);
	return ret ? ret : get_runs(reader, builder, runs);
}

/* Builds with the same checked steps as committing, so nothing is trusted. */
static int get_layout(struct reader *reader,
		      struct weft_layout_builder *builder,
		      struct weft_layout **layout)
{
	uint64_t extent = (uint64_t)get(reader);
	int64_t origin = get(reader), budget = WEFT_ENCODING_RUNS_MAX;
	int ret = weft_shape_init(&builder->shape, (uint64_t)get(reader));
	uint64_t depth = (uint64_t)get(reader);

	if (depth >= WEFT_LEVELS_MAX)
		return -FI_E2BIG;
	while (!ret && depth--)
		ret = get_level(reader, builder, &budget);
	if (!ret)
		ret = weft_shape_shift(&builder->shape, origin);
	if (ret)
		return ret;
	if (reader->broken || reader->next != reader->end)
		return -FI_EINVAL;
	if (builder->shape.depth == WEFT_LEVELS_MAX)
		return -FI_E2BIG;
	if (extent > WEFT_SHAPE_LIMIT)
		return -FI_EOVERFLOW;
	return weft_layout_create(builder, extent, layout);
}

static const char *describe(int status)
{
	switch (status) {
	case -FI_E2BIG:
		return "is too deeply nested or has too many blocks";
	case -FI_EOVERFLOW:
		return "has a size or offset that overflows";
	case -FI_ENOMEM:
		return "needs more memory than the target has";
	default:
		return "is malformed";
	}
}

int weft_layout_decode(const void *encoding, size_t length,
		       struct weft_layout **layout, char *why)
{
	struct weft_layout_builder builder = {0};
	int ret = length ? -FI_E2BIG : -FI_EINVAL;

	if (length && length <= WEFT_ENCODING_MAX) {
		const uint8_t *bytes = encoding;
		struct reader reader = {bytes, bytes + length, false};

		ret = get_layout(&reader, &builder, layout);
	}
	if (!ret)
		return 0;
	free(builder.table);
	return weft_explain(why, ret, "the remote layout %s", describe(ret));
}
