/* Combining arrays, with the results that fi_atomic(3) gives for each element.
 */
#include "coll/schedule.h"
#include "memory/arithmetic.h"

/* Through memcpy, since the application's arrays need not be aligned. */
#define LOOP(type, expression)                                                 \
	for (size_t i = 0; i < length; i += sizeof(type)) {                    \
		type a, b;                                                     \
                                                                               \
		memcpy(&a, first + i, sizeof(a));                              \
		memcpy(&b, second + i, sizeof(b));                             \
		a = (type)(expression);                                        \
		memcpy(to + i, &a, sizeof(a));                                 \
	}

/* `wrapping` is the type in which sums and products are made. */
#define KERNEL(name, type, wrapping)                                           \
	static void name(enum fi_op op, char *to, const char *first,           \
			 const char *second, size_t length)                    \
	{                                                                      \
		if (op == FI_SUM)                                              \
			LOOP(type, (wrapping)a + (wrapping)b)                  \
		else if (op == FI_PROD)                                        \
			LOOP(type, (wrapping)a *(wrapping)b)                   \
		else if (op == FI_MIN)                                         \
			LOOP(type, b < a ? b : a)                              \
		else                                                           \
			LOOP(type, b > a ? b : a)                              \
	}

KERNEL(reduce_int8, int8_t, uint32_t)
KERNEL(reduce_uint8, uint8_t, uint32_t)
KERNEL(reduce_int16, int16_t, uint32_t)
KERNEL(reduce_uint16, uint16_t, uint32_t)
KERNEL(reduce_int32, int32_t, uint32_t)
KERNEL(reduce_uint32, uint32_t, uint32_t)
KERNEL(reduce_int64, int64_t, uint64_t)
KERNEL(reduce_uint64, uint64_t, uint64_t)
KERNEL(reduce_float, float, float)
KERNEL(reduce_double, double, double)

static void reduce_bits(enum fi_op op, char *to, const char *first,
			const char *second, size_t length)
{
	if (op == FI_BOR)
		LOOP(uint8_t, a | b)
	else if (op == FI_BAND)
		LOOP(uint8_t, a & b)
	else
		LOOP(uint8_t, a ^ b)
}

static void reduce_each(enum fi_datatype datatype, enum fi_op op, char *to,
			const char *first, const char *second, size_t length)
{
	size_t size = weft_pairing_size(datatype, op);
	char value[WEFT_ELEMENT_MAX];

	for (size_t i = 0; i < length; i += size) {
		memcpy(value, first + i, size);
		weft_compute(datatype, op, value, second + i, NULL);
		memcpy(to + i, value, size);
	}
}

void weft_reduce(enum fi_datatype datatype, enum fi_op op, void *to,
		 const void *first, const void *second, size_t length)
{
	static void (*const kernels[])(enum fi_op op, char *to,
				       const char *first, const char *second,
				       size_t length) = {
		[FI_INT8] = reduce_int8,   [FI_UINT8] = reduce_uint8,
		[FI_INT16] = reduce_int16, [FI_UINT16] = reduce_uint16,
		[FI_INT32] = reduce_int32, [FI_UINT32] = reduce_uint32,
		[FI_INT64] = reduce_int64, [FI_UINT64] = reduce_uint64,
		[FI_FLOAT] = reduce_float, [FI_DOUBLE] = reduce_double};

	if (op <= FI_PROD && (size_t)datatype < weft_count(kernels))
		kernels[datatype](op, to, first, second, length);
	else if (op == FI_BOR || op == FI_BAND || op == FI_BXOR)
		reduce_bits(op, to, first, second, length);
	else
		reduce_each(datatype, op, to, first, second, length);
}
