#include "common/membarrier.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

bool weft_membarrier_register(enum weft_barrier_scope scope)
{
	return membarrier(scope == WEFT_BARRIER_HOST
				  ? MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED
				  : MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

bool weft_membarrier(enum weft_barrier_scope scope)
{
	return membarrier(scope == WEFT_BARRIER_HOST
				  ? MEMBARRIER_CMD_GLOBAL_EXPEDITED
				  : MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}
