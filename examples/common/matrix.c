#include "matrix.h"

#include <stdbool.h>

#include "naive.h"

const struct matrix_pairing matrix_pairings[] = {
	{"vector", {MATRIX_VECTOR, MATRIX_VECTOR}},
	{"triangle", {MATRIX_LOWER, MATRIX_LOWER}},
	{"triangle-upper", {MATRIX_LOWER, MATRIX_UPPER}},
	{"triangle-contiguous", {MATRIX_LOWER, MATRIX_PACKED}},
	{"transpose", {MATRIX_WHOLE, MATRIX_TRANSPOSED}},
	{0},
};

static void describe_triangle(struct matrix *matrix, size_t length, bool lower)
{
	for (size_t column = 0; column < length; column++) {
		size_t first_row = lower ? column : 0;

		matrix->offsets[column] =
			(ptrdiff_t)(column * length + first_row);
		matrix->blocks[column] = lower ? length - column : column + 1;
	}
	matrix->pattern = (struct fi_weft_pattern){.type = FI_WEFT_INDEXED,
						   .item_size = sizeof(double),
						   .count = length,
						   .offsets = matrix->offsets,
						   .blocks = matrix->blocks};
}

static struct fi_weft_pattern vector(size_t count, size_t block, size_t stride)
{
	return (struct fi_weft_pattern){.type = FI_WEFT_VECTOR,
					.item_size = sizeof(double),
					.count = count,
					.block = block,
					.stride = (ptrdiff_t)stride};
}

static struct fi_weft_pattern contiguous(size_t count)
{
	return (struct fi_weft_pattern){.type = FI_WEFT_CONTIGUOUS,
					.item_size = sizeof(double),
					.count = count};
}

void matrix_describe(struct matrix *matrix, enum matrix_part part,
		     const struct matrix_size *size)
{
	size_t n = size->length;

	switch (part) {
	case MATRIX_WHOLE:
		matrix->pattern = contiguous(n * n);
		break;
	case MATRIX_PACKED:
		matrix->pattern = contiguous(n * (n + 1) / 2);
		break;
	case MATRIX_VECTOR:
		matrix->pattern = vector(n, size->block, size->stride);
		matrix->pattern.extent = n * size->stride * sizeof(double);
		break;
	case MATRIX_TRANSPOSED:
		matrix->row = vector(n, 1, n);
		matrix->pattern =
			(struct fi_weft_pattern){.type = FI_WEFT_BYTE_VECTOR,
						 .inner = &matrix->row,
						 .count = n,
						 .block = 1,
						 .stride = sizeof(double)};
		break;
	default:
		describe_triangle(matrix, n, part == MATRIX_LOWER);
	}
	matrix->count = size->count;
	matrix->doubles =
		size->count * naive_extent(&matrix->pattern) / sizeof(double);
}

struct numbering {
	double *values, last;
};

static void number_item(void *context, ptrdiff_t offset, size_t size)
{
	struct numbering *numbering = context;

	numbering->values[(size_t)offset / size] = ++numbering->last;
}

void matrix_number(const struct matrix *matrix, double gap, double *values)
{
	for (size_t i = 0; i < matrix->doubles; i++)
		values[i] = gap;
	naive_walk(&matrix->pattern, matrix->count, number_item,
		   &(struct numbering){values, 0});
}
