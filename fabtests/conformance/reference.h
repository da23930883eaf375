/* The arithmetic of fi_atomic(3), done slowly on one wide kind of number. */
#ifndef CONFORMANCE_REFERENCE_H
#define CONFORMANCE_REFERENCE_H

#include <complex.h>

#include "harness.h"

__extension__ typedef unsigned __int128 wide;

struct number {
	wide bits; /* an integer, with its sign extended */
	long double complex real;
};

bool reference_defined(enum fi_datatype type, enum fi_op op);
/* Floating-point samples are small, so that arithmetic on them is exact. */
struct number reference_sample(enum fi_datatype type, uint64_t *random);
struct number reference_apply(enum fi_datatype type, enum fi_op op,
			      struct number target, struct number operand,
			      struct number compare);
bool reference_equal(struct number a, struct number b);

struct number reference_load(enum fi_datatype type, const void *buffer);
void reference_store(enum fi_datatype type, struct number value, void *buffer);

#endif
