/* Parts of a matrix of doubles that is stored column after column. */
#ifndef MATRIX_H
#define MATRIX_H

#include <weft/fi_ext_weft.h>

enum {
	MATRIX_LENGTH_MAX = 16384
};

enum matrix_part {
	MATRIX_WHOLE,
	MATRIX_TRANSPOSED, /* row after row */
	MATRIX_VECTOR,	   /* the top `block` rows of `stride` */
	MATRIX_LOWER,
	MATRIX_UPPER,
	MATRIX_PACKED, /* a triangle's worth, contiguous */
};

/* What each of two processes holds.  A null name ends the list. */
extern const struct matrix_pairing {
	const char *name;
	enum matrix_part part[2];
} matrix_pairings[];

struct matrix_size {
	size_t length, block, stride;
	size_t count; /* of matrices, one after another */
};

struct matrix {
	struct fi_weft_pattern pattern, row;
	ptrdiff_t offsets[MATRIX_LENGTH_MAX];
	size_t blocks[MATRIX_LENGTH_MAX];
	size_t count;
	size_t doubles; /* in all the matrices, gaps included */
};

void matrix_describe(struct matrix *matrix, enum matrix_part part,
		     const struct matrix_size *size);
/* Fills `doubles` values: 1, 2, 3... in packed order, and `gap` elsewhere. */
void matrix_number(const struct matrix *matrix, double gap, double *values);

#endif
