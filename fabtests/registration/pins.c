/* Counts libibverbs's registrations.  The transports and UCX find these
 * functions first, since the program exports them. */
#include "pins.h"

#include <dlfcn.h>
#include <stdint.h>

/* The start of struct ibv_mr, whose header makes macros of the names below. */
struct mr {
	void *context, *pd, *address;
	size_t length;
};

struct mr *ibv_reg_mr_iova2(void *pd, void *address, size_t length,
			    uint64_t iova, unsigned int access);
struct mr *ibv_reg_mr(void *pd, void *address, size_t length, int access);
int ibv_dereg_mr(struct mr *mr);

struct pins pins;

#define REAL(name)                                                             \
	((__typeof__(name) *)dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #name))

struct mr *ibv_reg_mr_iova2(void *pd, void *address, size_t length,
			    uint64_t iova, unsigned int access)
{
	struct mr *mr =
		REAL(ibv_reg_mr_iova2)(pd, address, length, iova, access);

	pins.calls++;
	if (mr)
		pins_add(&pins, length);
	return mr;
}

struct mr *ibv_reg_mr(void *pd, void *address, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, address, length, (uintptr_t)address,
				(unsigned int)access);
}

int ibv_dereg_mr(struct mr *mr)
{
	pins.bytes -= mr->length;
	return REAL(ibv_dereg_mr)(mr);
}
