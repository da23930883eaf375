#include "memory/arithmetic.h"

#include <complex.h>
#include <pthread.h>

__extension__ typedef unsigned __int128 wide;

#define TYPE(type)                                                             \
	{                                                                      \
		sizeof(type), _Alignof(type)                                   \
	}

static const struct {
	uint8_t size, alignment;
} types[] = {
	[FI_INT8] = TYPE(int8_t),
	[FI_UINT8] = TYPE(uint8_t),
	[FI_INT16] = TYPE(int16_t),
	[FI_UINT16] = TYPE(uint16_t),
	[FI_INT32] = TYPE(int32_t),
	[FI_UINT32] = TYPE(uint32_t),
	[FI_INT64] = TYPE(int64_t),
	[FI_UINT64] = TYPE(uint64_t),
	[FI_FLOAT] = TYPE(float),
	[FI_DOUBLE] = TYPE(double),
	[FI_FLOAT_COMPLEX] = TYPE(float complex),
	[FI_DOUBLE_COMPLEX] = TYPE(double complex),
	[FI_LONG_DOUBLE] = TYPE(long double),
	[FI_LONG_DOUBLE_COMPLEX] = TYPE(long double complex),
	[FI_INT128] = TYPE(wide),
	[FI_UINT128] = TYPE(wide),
};

#define BIT(n) (1U << (n))
#define BITWISE (BIT(FI_BOR) | BIT(FI_BAND) | BIT(FI_BXOR) | BIT(FI_MSWAP))
#define ORDERING                                                               \
	(BIT(FI_MIN) | BIT(FI_MAX) | BIT(FI_CSWAP_LE) | BIT(FI_CSWAP_LT) |     \
	 BIT(FI_CSWAP_GE) | BIT(FI_CSWAP_GT))
#define COMPLEX                                                                \
	(BIT(FI_FLOAT_COMPLEX) | BIT(FI_DOUBLE_COMPLEX) |                      \
	 BIT(FI_LONG_DOUBLE_COMPLEX))
#define SIGNED                                                                 \
	(BIT(FI_INT8) | BIT(FI_INT16) | BIT(FI_INT32) | BIT(FI_INT64) |        \
	 BIT(FI_INT128))

size_t weft_pairing_size(unsigned int type, unsigned int op)
{
	if (type >= weft_count(types) || op > FI_MSWAP ||
	    (BIT(op) & BITWISE && !weft_type_is_integer(type)) ||
	    (BIT(op) & ORDERING && BIT(type) & COMPLEX))
		return 0;
	return types[type].size;
}

size_t weft_type_alignment(enum fi_datatype type)
{
	return types[type].alignment;
}

/* How the operand, or the compare value, stands to the target.  A NaN is none
 * of the three. */
struct order {
	bool less, equal, greater;
};

/* For the operations that store the operand or do nothing. */
static bool stores_operand(enum fi_op op, struct order order)
{
	switch (op) {
	case FI_ATOMIC_WRITE:
		return true;
	case FI_CSWAP:
		return order.equal;
	case FI_CSWAP_NE:
		return !order.equal;
	case FI_MIN:
	case FI_CSWAP_LT:
		return order.less;
	case FI_MAX:
	case FI_CSWAP_GT:
		return order.greater;
	case FI_CSWAP_LE:
		return order.less || order.equal;
	case FI_CSWAP_GE:
		return order.greater || order.equal;
	default:
		return false;
	}
}

/* `v` is the target, `a` the operand, and `order` as above. */
#define COMPUTE(op, v, a, order)                                               \
	do {                                                                   \
		if ((op) == FI_SUM)                                            \
			(v) += (a);                                            \
		else if ((op) == FI_PROD)                                      \
			(v) *= (a);                                            \
		else if ((op) == FI_LOR)                                       \
			(v) = (v) != 0 || (a) != 0;                            \
		else if ((op) == FI_LAND)                                      \
			(v) = (v) != 0 && (a) != 0;                            \
		else if ((op) == FI_LXOR)                                      \
			(v) = ((v) != 0) != ((a) != 0);                        \
		else if (stores_operand(op, order))                            \
			(v) = (a);                                             \
		else                                                           \
			return false;                                          \
	} while (0)

/* Complex numbers are never ordered, so their real parts will do. */
#define COMPUTE_FLOATING(name, type)                                           \
	static bool name(enum fi_op op, void *value, const void *operand,      \
			 const void *other)                                    \
	{                                                                      \
		type v, a, c;                                                  \
                                                                               \
		memcpy(&v, value, sizeof(v));                                  \
		memcpy(&a, operand, sizeof(a));                                \
		memcpy(&c, other, sizeof(c));                                  \
		struct order order = {creall(c) < creall(v), c == v,           \
				      creall(c) > creall(v)};                  \
		COMPUTE(op, v, a, order);                                      \
		memcpy(value, &v, sizeof(v));                                  \
		return true;                                                   \
	}

COMPUTE_FLOATING(compute_float, float)
COMPUTE_FLOATING(compute_double, double)
COMPUTE_FLOATING(compute_long_double, long double)
COMPUTE_FLOATING(compute_float_complex, float complex)
COMPUTE_FLOATING(compute_double_complex, double complex)
COMPUTE_FLOATING(compute_long_double_complex, long double complex)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	       "narrow integers are widened by copying their bytes");

static bool compute_integer(enum fi_datatype type, enum fi_op op, void *value,
			    const void *operand, const void *other)
{
	size_t size = types[type].size;
	/* Flipping the sign bit makes unsigned order agree with signed. */
	wide sign = BIT(type) & SIGNED ? (wide)1 << (8 * size - 1) : 0;
	wide v = 0, a = 0, c = 0;

	memcpy(&v, value, size);
	memcpy(&a, operand, size);
	memcpy(&c, other, size);
	struct order order = {(c ^ sign) < (v ^ sign), c == v,
			      (c ^ sign) > (v ^ sign)};

	if (op == FI_BOR)
		v |= a;
	else if (op == FI_BAND)
		v &= a;
	else if (op == FI_BXOR)
		v ^= a;
	else if (op == FI_MSWAP)
		v = (a & c) | (v & ~c);
	else
		COMPUTE(op, v, a, order);
	memcpy(value, &v, size);
	return true;
}

bool weft_compute(enum fi_datatype type, enum fi_op op, void *value,
		  const void *operand, const void *compare)
{
	const void *other = weft_op_compares(op) ? compare : operand;

	if (op == FI_ATOMIC_READ)
		return false;
	switch (type) {
	case FI_FLOAT:
		return compute_float(op, value, operand, other);
	case FI_DOUBLE:
		return compute_double(op, value, operand, other);
	case FI_LONG_DOUBLE:
		return compute_long_double(op, value, operand, other);
	case FI_FLOAT_COMPLEX:
		return compute_float_complex(op, value, operand, other);
	case FI_DOUBLE_COMPLEX:
		return compute_double_complex(op, value, operand, other);
	case FI_LONG_DOUBLE_COMPLEX:
		return compute_long_double_complex(op, value, operand, other);
	default:
		return compute_integer(type, op, value, operand, other);
	}
}

#define APPLY_LOCK_FREE(name, word)                                            \
	static void name(void *target, const struct weft_update *one)          \
	{                                                                      \
		word old = atomic_load((_Atomic(word) *)target), next;         \
                                                                               \
		do                                                             \
			next = old;                                            \
		while (weft_compute(one->type, one->op, &next, one->operand,   \
				    one->compare) &&                           \
		       !atomic_compare_exchange_weak((_Atomic(word) *)target,  \
						     &old, next));             \
		memcpy(one->result, &old, sizeof(old));                        \
	}

APPLY_LOCK_FREE(apply_1, uint8_t)
APPLY_LOCK_FREE(apply_2, uint16_t)
APPLY_LOCK_FREE(apply_4, uint32_t)
APPLY_LOCK_FREE(apply_8, uint64_t)

static void apply_locked(void *target, const struct weft_update *one)
{
	/* A mutex of zeros is an unlocked one on Linux. */
	static pthread_mutex_t stripes[64];
	pthread_mutex_t *mutex =
		&stripes[weft_hash((uintptr_t)target) % weft_count(stripes)];

	pthread_mutex_lock(mutex);
	memcpy(one->result, target, types[one->type].size);
	weft_compute(one->type, one->op, target, one->operand, one->compare);
	pthread_mutex_unlock(mutex);
}

static void apply_one(void *target, const struct weft_update *one)
{
	size_t size = types[one->type].size;

	if (!weft_apply_is_lock_free(target, size))
		apply_locked(target, one);
	else if (size == 1)
		apply_1(target, one);
	else if (size == 2)
		apply_2(target, one);
	else if (size == 4)
		apply_4(target, one);
	else if (!weft_type_is_integer(one->type) ||
		 !weft_apply_word(target, one->op, one->operand, one->compare,
				  one->result))
		apply_8(target, one);
}

void weft_apply(void *target, const struct weft_update *update)
{
	size_t size = types[update->type].size;
	char unwanted[WEFT_ELEMENT_MAX];
	struct weft_update one = *update;

	for (size_t at = 0; at < update->count * size; at += size) {
		if (update->op != FI_ATOMIC_READ)
			one.operand = (const char *)update->operand + at;
		if (weft_op_compares(update->op))
			one.compare = (const char *)update->compare + at;
		one.result =
			update->result ? (char *)update->result + at : unwanted;
		apply_one((char *)target + at, &one);
	}
}
