/* The CPU's loops for packing and unpacking. */
#ifndef WEFT_MEMORY_PACK_H
#define WEFT_MEMORY_PACK_H

#include "base/common.h"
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

/* The loops for one instruction set.  With `stream` they write past the cache,
 * and fence must follow. */
struct weft_loops {
	void (*copy)(char *to, const char *from, size_t length, bool stream);
	void (*blocks)(const struct weft_blocks *blocks, bool stream);
	void (*transpose)(const struct weft_matrix *matrix);
	void (*fence)(void);
};

extern const struct weft_loops weft_portable_loops;
extern const struct weft_loops weft_avx2_loops; /* on x86-64 */
/* Those in use: from when the library loads, the best that the CPU has. */
extern const struct weft_loops *weft_loops;

/* Copies from `size` to twice as many bytes, as two moves that may overlap. */
WEFT_INLINE void weft_copy_ends(char *to, const char *from, size_t length,
				size_t size)
{
	memcpy(to, from, size);
	memcpy(to + length - size, from + length - size, size);
}

/* Copies from 1 to 64 bytes without a call. */
WEFT_INLINE void weft_copy_short(char *to, const char *from, size_t length)
{
	if (length > 32)
		weft_copy_ends(to, from, length, 32);
	else if (length > 16)
		weft_copy_ends(to, from, length, 16);
	else if (length >= 8)
		weft_copy_ends(to, from, length, 8);
	else if (length >= 4)
		weft_copy_ends(to, from, length, 4);
	else if (length >= 2)
		weft_copy_ends(to, from, length, 2);
	else
		*to = *from;
}

/* The part of the matrix that starts at a row and a column, item by item. */
void weft_transpose_rest(const struct weft_matrix *matrix, size_t row,
			 size_t column);

enum {
	/* How many rows ahead a transpose asks for memory.  The CPU does not
	 * foresee strides that cross pages. */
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
