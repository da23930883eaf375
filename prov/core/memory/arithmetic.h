/* The operations of fi_atomic(3), done by the CPU. */
#ifndef WEFT_MEMORY_ARITHMETIC_H
#define WEFT_MEMORY_ARITHMETIC_H

#include <float.h>

#include "base/common.h"

#include <rdma/fi_domain.h>

enum {
	WEFT_ATOMIC_BYTES = 2048,  /* the most in one frame */
	WEFT_ATOMIC_MAX = 1 << 20, /* and in one call */
	WEFT_ELEMENT_MAX = 32,
};

/* An operation on `count` elements.  Only the target need be aligned. */
struct weft_update {
	enum fi_datatype type;
	enum fi_op op;
	size_t count;
	const void *operand; /* unless FI_ATOMIC_READ */
	const void *compare; /* if weft_op_compares */
	void *result;	     /* gets the old values; may be NULL */
};

static inline bool weft_op_compares(enum fi_op op)
{
	return op >= FI_CSWAP;
}

static inline bool weft_type_is_integer(enum fi_datatype type)
{
	return type <= FI_UINT64 || type >= FI_INT128;
}

/* The size of an element, or 0 if the man page does not define the pairing.
 * Any values may be passed. */
size_t weft_pairing_size(unsigned int type, unsigned int op);
size_t weft_type_alignment(enum fi_datatype type);

/* Changes one element in private memory.  Returns false if it stays as is. */
bool weft_compute(enum fi_datatype type, enum fi_op op, void *value,
		  const void *operand, const void *compare);

/* Whether weft_apply is atomic across processes, and not only across the
 * threads of this one. */
static inline bool weft_apply_is_lock_free(const void *target, size_t size)
{
	return size <= sizeof(uint64_t) && !((uintptr_t)target & (size - 1));
}

void weft_apply(void *target, const struct weft_update *update);

/* weft_apply for one 64-bit integer, if a single instruction does it. */
WEFT_INLINE bool weft_apply_word(void *target, enum fi_op op,
				 const void *operand, const void *compare,
				 void *result)
{
	_Atomic uint64_t *word = target;
	uint64_t value, old;

	if (op == FI_ATOMIC_READ) {
		old = atomic_load(word);
	} else if (op == FI_SUM) {
		memcpy(&value, operand, sizeof(value));
		old = atomic_fetch_add(word, value);
	} else if (op == FI_ATOMIC_WRITE) {
		memcpy(&value, operand, sizeof(value));
		old = atomic_exchange(word, value);
	} else if (op == FI_CSWAP && compare) {
		memcpy(&value, operand, sizeof(value));
		memcpy(&old, compare, sizeof(old));
		atomic_compare_exchange_strong(word, &old, value);
	} else {
		return false;
	}
	if (result)
		memcpy(result, &old, sizeof(old));
	return true;
}

/* Turns a datatype into its code on the wire, and back.  A long double that is
 * not x87's has the same size, so it gets a code that is no datatype there. */
static inline unsigned int weft_wire_datatype(unsigned int type)
{
	enum {
		FOREIGN = 0x10
	};

	return LDBL_MANT_DIG != 64 &&
			       ((type & ~FOREIGN) == FI_LONG_DOUBLE ||
				(type & ~FOREIGN) == FI_LONG_DOUBLE_COMPLEX)
		       ? type ^ FOREIGN
		       : type;
}

#endif
