#include "target.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

uint8_t *map(void *at, size_t length)
{
	long address = syscall(
		SYS_mmap, at, length, PROT_READ | PROT_WRITE,
		MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);

	assert_true(address != -1);
	return (uint8_t *)address; /* NOLINT(performance-no-int-to-ptr) */
}

struct target target_open_as(struct pair pair, struct weft_reg reg)
{
	struct target target = {.base = map(NULL, reg.length),
				.length = reg.length,
				.pd = pair.far->route->info.pd};
	struct weft_packed_key packed;
	char why[WEFT_REASON_SIZE];

	reg.base = target.base;
	reg.dmabuf = reg.dmabuf ? reg.dmabuf : -1;
	if (mock_transport->reg(target.pd, &reg, &target.memory, &packed, why))
		fail_msg("%s", why);
	assert_int_equal(mock_transport->unpack(pair.near->conn, packed.data,
						packed.length, &target.key),
			 0);
	return target;
}

struct target target_open(struct pair pair, size_t length)
{
	return target_open_as(pair,
			      (struct weft_reg){.length = length,
						.access = WEFT_ACCESS_READ |
							  WEFT_ACCESS_WRITE |
							  WEFT_ACCESS_ATOMIC});
}

void target_close(struct pair pair, struct target target)
{
	mock_transport->release(pair.near->route->iface, target.key);
	if (target.memory)
		mock_transport->dereg(target.pd, target.memory);
	munmap(target.base, target.length);
}

struct weft_rma target_rma(struct target target, void *local, size_t length,
			   struct weft_op *op)
{
	return (struct weft_rma){.local = local,
				 .length = length,
				 .remote = (uintptr_t)target.base,
				 .key = target.key,
				 .op = op};
}

void start(struct pair pair, mover *how, struct target target, void *local,
	   size_t length, struct weft_op *op)
{
	const struct weft_rma rma = target_rma(target, local, length, op);

	assert_int_equal(how(pair.near->conn, &rma), WEFT_POSTED);
}

void await(struct pair pair, const struct weft_op *op, int completions)
{
	while (op->completions < completions && !pair.near->failure)
		fixture_step();
	assert_int_equal(op->completions, completions);
}

void move(struct pair pair, mover *how, struct target target, void *local,
	  size_t length)
{
	struct weft_op op = {0};

	start(pair, how, target, local, length, &op);
	await(pair, &op, 1);
	assert_true(!memcmp(local, target.base, length));
}
