/* The CPU's loops for packing and unpacking. */
#ifndef WEFT_MEMORY_PACK_H
#define WEFT_MEMORY_PACK_H

#include "base/copy.h"
#include "memory/shape.h"

/* `count` blocks of `block` bytes, with a stride on each side. */
struct weft_blocks {
	char *to;
	const char *from;
	ptrdiff_t to_stride, from_stride;
	size_t block, count;
};

/* A matrix of items that is packed column after column. */
struct weft_matrix {
	char *memory, *packed;
	ptrdiff_t stride; /* from row to row in memory */
	size_t rows, columns, item;
	bool unpack;
};

enum {
	/* This much data does not stay in the cache.  So packing asks for its
	 * lines early, and unpacking need not read those that it overwrites.
	 * On Zen 3 a 128 MB vector gains 14%, or 40% with the cores apart. */
	WEFT_UNCACHED_MIN = 24 << 20
};

enum weft_copy_hint {
	WEFT_COPY_BYPASS = 1, /* write past the cache; fence must follow */
	WEFT_COPY_AHEAD = 2,  /* what follows the source will be read next */
};

/* The loops for one instruction set. */
struct weft_loops {
	void (*copy)(char *to, const char *from, size_t length,
		     unsigned int hints);
	void (*blocks)(const struct weft_blocks *blocks, unsigned int hints);
	void (*transpose)(const struct weft_matrix *matrix);
	void (*fence)(void);
};

extern const struct weft_loops weft_portable_loops;
extern const struct weft_loops weft_avx2_loops; /* on x86-64 */
/* Those in use: from when the library loads, the best that the CPU has. */
extern const struct weft_loops *weft_loops;

/* The part of the matrix that starts at a row and a column, item by item. */
void weft_transpose_rest(const struct weft_matrix *matrix, size_t row,
			 size_t column);

enum {
	/* How many rows ahead a transpose asks for memory.  The CPU does not
	 * foresee strides that cross pages.  On Zen 3, 32 MB and more gain 6%.
	 */
	WEFT_ROWS_AHEAD = 16
};

WEFT_INLINE void weft_prefetch_row(const struct weft_matrix *matrix, size_t row)
{
	size_t width = weft_min(matrix->columns * matrix->item, 512);

	if (row >= matrix->rows)
		return;
	for (size_t at = 0; at < width; at += WEFT_CACHE_LINE)
		__builtin_prefetch(matrix->memory +
				   (ptrdiff_t)row * matrix->stride + at);
}

#endif
