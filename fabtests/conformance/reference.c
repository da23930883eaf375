#include <string.h>

#include "reference.h"

union cell {
	wide bits;
	float f[2];
	double d[2];
	long double l[2];
};

static bool is_integer(enum fi_datatype type)
{
	return type <= FI_UINT64 || type == FI_INT128 || type == FI_UINT128;
}

static bool is_signed(enum fi_datatype type)
{
	return type == FI_INT8 || type == FI_INT16 || type == FI_INT32 ||
	       type == FI_INT64 || type == FI_INT128;
}

static bool is_complex(enum fi_datatype type)
{
	return type == FI_FLOAT_COMPLEX || type == FI_DOUBLE_COMPLEX ||
	       type == FI_LONG_DOUBLE_COMPLEX;
}

bool reference_defined(enum fi_datatype type, enum fi_op op)
{
	if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP)
		return is_integer(type);
	if (op <= FI_MAX || op >= FI_CSWAP_LE)
		return !is_complex(type);
	return true;
}

/* Keeps the part of a number that the type holds. */
static struct number narrow(enum fi_datatype type, struct number value)
{
	if (!is_integer(type))
		return (struct number){.real = is_complex(type)
						       ? value.real
						       : creall(value.real)};
	size_t width = 8 * datatype_size(type);
	wide above = width == 128 ? 0 : ~(wide)0 << width;
	bool negative = is_signed(type) && (value.bits >> (width - 1) & 1);

	return (struct number){.bits = negative ? value.bits | above
						: value.bits & ~above};
}

struct number reference_sample(enum fi_datatype type, uint64_t *random)
{
	int small = (int)test_random(random, 4) - 1;
	struct number value = {(wide)small,
			       small * 1.5 + test_random(random, 2) * I};

	for (int i = test_random(random, 3) ? 0 : 4; i; i--)
		value.bits = value.bits << 32 | test_random(random, UINT32_MAX);
	return narrow(type, value);
}

bool reference_equal(struct number a, struct number b)
{
	return a.bits == b.bits && a.real == b.real;
}

static bool less(enum fi_datatype type, struct number a, struct number b)
{
	wide sign = (wide)is_signed(type) << 127;

	return is_integer(type) ? (a.bits ^ sign) < (b.bits ^ sign)
				: creall(a.real) < creall(b.real);
}

static bool truth(struct number a)
{
	return !reference_equal(a, (struct number){0});
}

static struct number logical(bool value)
{
	return (struct number){value, value};
}

/* Whether an operation that stores its operand or nothing stores it. */
static bool stores(enum fi_datatype type, enum fi_op op, struct number target,
		   struct number tested)
{
	bool below = less(type, tested, target);
	bool same = reference_equal(tested, target);
	const bool outcome[] = {
		[FI_MIN] = below,
		[FI_MAX] = !below && !same,
		[FI_ATOMIC_READ] = false,
		[FI_ATOMIC_WRITE] = true,
		[FI_CSWAP] = same,
		[FI_CSWAP_NE] = !same,
		[FI_CSWAP_LE] = below || same,
		[FI_CSWAP_LT] = below,
		[FI_CSWAP_GE] = !below,
		[FI_CSWAP_GT] = !below && !same,
	};

	return outcome[op];
}

static struct number combine(enum fi_datatype type, enum fi_op op,
			     struct number a, struct number b, struct number c)
{
	switch (op) {
	case FI_SUM:
		return (struct number){a.bits + b.bits, a.real + b.real};
	case FI_PROD:
		return (struct number){a.bits * b.bits, a.real * b.real};
	case FI_LOR:
		return logical(truth(a) || truth(b));
	case FI_LAND:
		return logical(truth(a) && truth(b));
	case FI_LXOR:
		return logical(truth(a) != truth(b));
	case FI_BOR:
		return (struct number){.bits = a.bits | b.bits};
	case FI_BAND:
		return (struct number){.bits = a.bits & b.bits};
	case FI_BXOR:
		return (struct number){.bits = a.bits ^ b.bits};
	case FI_MSWAP:
		return (struct number){.bits = (b.bits & c.bits) |
					       (a.bits & ~c.bits)};
	default:
		return stores(type, op, a, op >= FI_CSWAP ? c : b) ? b : a;
	}
}

struct number reference_apply(enum fi_datatype type, enum fi_op op,
			      struct number target, struct number operand,
			      struct number compare)
{
	return narrow(type, combine(type, op, target, operand, compare));
}

/* Integers are taken to be little-endian. */
struct number reference_load(enum fi_datatype type, const void *buffer)
{
	union cell cell;
	struct number value = {0};

	memset(&cell, 0, sizeof(cell));
	buffer_load(buffer, &cell, datatype_size(type));
	if (is_integer(type))
		value.bits = cell.bits;
	else if (type == FI_FLOAT || type == FI_FLOAT_COMPLEX)
		value.real = cell.f[0] + cell.f[1] * I;
	else if (type == FI_DOUBLE || type == FI_DOUBLE_COMPLEX)
		value.real = cell.d[0] + cell.d[1] * I;
	else
		value.real = cell.l[0] + cell.l[1] * I;
	return narrow(type, value);
}

void reference_store(enum fi_datatype type, struct number value, void *buffer)
{
	const long double parts[] = {creall(value.real), cimagl(value.real)};
	union cell cell;

	memset(&cell, 0, sizeof(cell));
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		if (is_integer(type))
			cell.bits = value.bits;
		else if (type == FI_FLOAT || type == FI_FLOAT_COMPLEX)
			cell.f[i] = (float)parts[i];
		else if (type == FI_DOUBLE || type == FI_DOUBLE_COMPLEX)
			cell.d[i] = (double)parts[i];
		else
			cell.l[i] = parts[i];
	}
	buffer_store(buffer, &cell, datatype_size(type));
}
