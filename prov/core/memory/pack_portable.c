/* Packing loops in plain C, specialised for the common sizes. */
#include "memory/pack.h"

static void copy(char *to, const char *from, size_t length, unsigned int hints)
{
	memcpy(to, from, length);
}

/* `size` is a constant: the block's, or with `ends` at least half of it. */
WEFT_INLINE void copy_fixed(struct weft_blocks b, size_t size, bool ends)
{
#pragma GCC unroll 4
	for (ptrdiff_t i = 0; i < (ptrdiff_t)b.count; i++) {
		char *to = b.to + i * b.to_stride;
		const char *from = b.from + i * b.from_stride;

		if (ends)
			weft_copy_ends(to, from, b.block, size);
		else
			memcpy(to, from, size);
	}
}

static void copy_uneven(struct weft_blocks b)
{
	if (b.block > 64) {
		for (ptrdiff_t i = 0; i < (ptrdiff_t)b.count; i++)
			memcpy(b.to + i * b.to_stride,
			       b.from + i * b.from_stride, b.block);
	} else if (b.block > 32) {
		copy_fixed(b, 32, true);
	} else if (b.block > 16) {
		copy_fixed(b, 16, true);
	} else if (b.block > 8) {
		copy_fixed(b, 8, true);
	} else if (b.block > 4) {
		copy_fixed(b, 4, true);
	} else {
		copy_fixed(b, 2, true);
	}
}

static void copy_blocks(const struct weft_blocks *blocks, unsigned int hints)
{
	switch (blocks->block) {
	case 1:
		copy_fixed(*blocks, 1, false);
		break;
	case 4:
		copy_fixed(*blocks, 4, false);
		break;
	case 8:
		copy_fixed(*blocks, 8, false);
		break;
	case 16:
		copy_fixed(*blocks, 16, false);
		break;
	default:
		copy_uneven(*blocks);
	}
}

/* Row after row, so that each line of memory is visited once. */
void weft_transpose_rest(const struct weft_matrix *matrix, size_t row,
			 size_t column)
{
	ptrdiff_t item = (ptrdiff_t)matrix->item;
	ptrdiff_t pitch = (ptrdiff_t)matrix->rows * item;
	size_t count = matrix->columns - column;

	for (; count && row < matrix->rows; row++) {
		char *memory = matrix->memory +
			       (ptrdiff_t)row * matrix->stride + column * item;
		char *packed = matrix->packed + column * pitch + row * item;
		struct weft_blocks in = {memory, packed, item,
					 pitch,	 item,	 count};
		struct weft_blocks out = {packed, memory, pitch,
					  item,	  item,	  count};

		weft_prefetch_row(matrix, row + WEFT_ROWS_AHEAD);
		copy_blocks(matrix->unpack ? &in : &out, 0);
	}
}

static void transpose(const struct weft_matrix *matrix)
{
	weft_transpose_rest(matrix, 0, 0);
}

static void fence(void)
{
}

const struct weft_loops weft_portable_loops = {
	.copy = copy,
	.blocks = copy_blocks,
	.transpose = transpose,
	.fence = fence,
};
