/* The host's kind: walks a shape, and hands its innermost loops to pack.h. */
#include "memory/pack.h"

#include "memory/kind.h"
#include "memory/layout.h"

enum {
	/* Columns transposed together.  Their packed lines stay in the first
	 * level of the cache. */
	BAND_COLUMNS = 64,
};

struct walk {
	struct weft_shape shape;
	const struct weft_run *table;
	char *packed; /* advances */
	bool unpack;
	unsigned int hints;
};

const struct weft_loops *weft_loops = &weft_portable_loops;

#ifdef __x86_64__
/* On Zen 3, AVX2 adds 30% to a 2 MB transpose and 35% to a 128 MB vector. */
__attribute__((constructor)) static void choose_loops(void)
{
	__builtin_cpu_init();
	if (__builtin_cpu_supports("avx2"))
		weft_loops = &weft_avx2_loops;
}
#endif

WEFT_INLINE void move_bytes(struct walk *walk, char *memory, size_t length)
{
	char *to = walk->unpack ? memory : walk->packed;
	const char *from = walk->unpack ? walk->packed : memory;

	walk->packed += length;
	if (length <= 64)
		weft_copy_short(to, from, length);
	else
		weft_loops->copy(to, from, length, walk->hints);
}

static void move_blocks(struct walk *walk, char *memory, size_t count)
{
	const struct weft_level *level = &walk->shape.level[0];
	ptrdiff_t block = (ptrdiff_t)level->item;
	struct weft_blocks blocks = {walk->packed,  memory, block,
				     level->stride, block,  count};

	if (walk->unpack)
		blocks = (struct weft_blocks){memory,	     walk->packed,
					      level->stride, block,
					      block,	     count};
	walk->packed += count * block;
	weft_loops->blocks(&blocks, walk->hints);
}

/* Whether the items of level 1 are neighbouring columns of a matrix, which
 * share its cache lines. */
static bool transposes(const struct weft_shape *shape)
{
	const struct weft_level *level = shape->level;

	return shape->depth > 1 && !level[0].runs &&
	       level[0].item < WEFT_CACHE_LINE &&
	       level[1].stride == (int64_t)level[0].item &&
	       level[1].count > level[1].runs;
}

static void move_columns(struct walk *walk, char *memory, size_t count)
{
	const struct weft_level *level = &walk->shape.level[0];
	struct weft_matrix matrix = {.memory = memory,
				     .stride = level->stride,
				     .rows = level->count,
				     .item = level->item,
				     .unpack = walk->unpack};

	for (; count; count -= matrix.columns) {
		matrix.packed = walk->packed;
		matrix.columns = weft_min(count, BAND_COLUMNS);
		weft_loops->transpose(&matrix);
		matrix.memory += matrix.columns * matrix.item;
		walk->packed += matrix.columns * matrix.rows * matrix.item;
	}
}

static void move_range(struct walk *walk, size_t depth, char *memory,
		       size_t position, size_t length);

static void move_items(struct walk *walk, size_t depth, char *memory,
		       size_t count)
{
	const struct weft_level *level = &walk->shape.level[depth - 1];

	if (depth == 1) {
		move_blocks(walk, memory, count);
	} else if (depth == 2 && count > 1 && transposes(&walk->shape)) {
		move_columns(walk, memory, count);
	} else {
		for (size_t i = 0; i < count; i++)
			move_range(walk, depth - 1,
				   memory + (ptrdiff_t)i * level->stride, 0,
				   level->item);
	}
}

/* A range of evenly spaced items: part of one, whole ones, part of one. */
static void move_strided(struct walk *walk, size_t depth, char *memory,
			 size_t position, size_t length)
{
	const struct weft_level *level = &walk->shape.level[depth - 1];
	ptrdiff_t index = (ptrdiff_t)weft_divide(position, level->item);
	size_t into = position - index * level->item, whole;

	if (into) {
		size_t head = weft_min(length, level->item - into);

		move_range(walk, depth - 1, memory + index++ * level->stride,
			   into, head);
		length -= head;
	}
	whole = weft_divide(length, level->item);
	if (whole)
		move_items(walk, depth, memory + index * level->stride, whole);
	index += (ptrdiff_t)whole;
	length -= whole * level->item;
	if (length)
		move_range(walk, depth - 1, memory + index * level->stride, 0,
			   length);
}

/* `size` is a constant. */
WEFT_INLINE void gather_fixed(struct walk *walk, char *memory,
			      const struct weft_run *run, size_t count,
			      size_t size)
{
	char *packed = walk->packed;

	walk->packed += count * size;
	if (walk->unpack) {
		for (size_t i = 0; i < count; i++)
			memcpy(memory + run[i].offset, packed + i * size, size);
	} else {
		for (size_t i = 0; i < count; i++)
			memcpy(packed + i * size, memory + run[i].offset, size);
	}
}

/* Moves the whole runs in `length` of an index of single scalars, and returns
 * how many: none, if the innermost level is anything else. */
static size_t gather(struct walk *walk, char *memory,
		     const struct weft_run *run, size_t length)
{
	const struct weft_level *level = &walk->shape.level[0];

	if (level->runs != level->count)
		return 0;
	if (level->item == 4)
		gather_fixed(walk, memory, run, length / 4, 4);
	else if (level->item == 8)
		gather_fixed(walk, memory, run, length / 8, 8);
	else
		return 0;
	return length / level->item;
}

static void move_runs(struct walk *walk, size_t depth, char *memory,
		      size_t position, size_t length)
{
	const struct weft_level *level = &walk->shape.level[depth - 1];
	const struct weft_run *run =
		weft_level_find(level, walk->table, position);
	bool dense = depth == 1 && level->stride == (int64_t)level->item;
	size_t end = position + length;

	if (dense && position == run->start) {
		run += gather(walk, memory, run, length);
		position = run->start;
	}
	for (; position < end; position = (++run)->start) {
		size_t part = weft_min(end, run[1].start) - position;
		size_t into = position - run->start;

		__builtin_prefetch(memory + run[1].offset);
		if (dense)
			move_bytes(walk, memory + run->offset + into, part);
		else
			move_strided(walk, depth, memory + run->offset, into,
				     part);
	}
}

/* A nonempty range of what the innermost `depth` levels place at `memory`. */
static void move_range(struct walk *walk, size_t depth, char *memory,
		       size_t position, size_t length)
{
	if (!depth)
		move_bytes(walk, memory + position, length);
	else if (walk->shape.level[depth - 1].runs)
		move_runs(walk, depth, memory, position, length);
	else
		move_strided(walk, depth, memory, position, length);
}

static int host_move(const struct weft_view *view, const struct weft_move *move,
		     struct weft_staging_buf *staging)
{
	struct walk walk;
	bool uncached;
	int ret = weft_layout_shape(view->layout, view->copies, &walk.shape);

	if (ret)
		return ret;
	uncached = walk.shape.bytes >= WEFT_UNCACHED_MIN;
	walk.table = view->layout->table;
	walk.packed = move->packed;
	walk.unpack = move->unpack;
	walk.hints = move->unpack || uncached ? WEFT_COPY_AHEAD : 0;
	if (move->unpack ? uncached : view->bypass && !staging)
		walk.hints |= WEFT_COPY_BYPASS;
	move_range(&walk, walk.shape.depth,
		   (char *)((uintptr_t)view->base + walk.shape.origin),
		   view->skip + move->offset, move->length);
	if (walk.hints & WEFT_COPY_BYPASS)
		weft_loops->fence();
	return 0;
}

/* Only a transpose gains: a window of whole columns uses each line of memory
 * once, where a piece would use one item of it.  Windows end where a line of
 * the first row does, if they are that wide. */
static size_t host_window(const struct weft_view *view, size_t offset,
			  size_t length)
{
	size_t start = view->skip + offset, column, columns, end, excess;
	struct weft_shape shape;
	uint64_t adjacent;
	uintptr_t address;

	if (weft_layout_shape(view->layout, view->copies, &shape) ||
	    !transposes(&shape))
		return 0;
	column = shape.level[1].item;
	columns = weft_min(WEFT_STAGING_SIZE / column,
			   weft_max(BAND_COLUMNS, (64 << 10) / column));
	if (columns < 2 || column * BAND_COLUMNS < 4096)
		return 0;
	end = (start / column + columns) * column;
	if (end >= shape.bytes)
		return length;
	address =
		(uintptr_t)view->base +
		weft_shape_locate(&shape, view->layout->table, end, &adjacent);
	excess = address % WEFT_CACHE_LINE / shape.level[0].item;
	if (excess < columns / 2)
		end -= excess * column;
	return end - view->skip;
}

static const struct weft_kind_ops host_ops = {.move = host_move,
					      .window = host_window};

struct weft_kind weft_host_kind = {.ops = &host_ops};
