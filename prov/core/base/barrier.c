#include "base/barrier.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

bool weft_barrier_enable(enum weft_barrier_scope scope)
{
	return membarrier(scope == WEFT_BARRIER_HOST
				  ? MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED
				  : MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

bool weft_barrier_heavy(enum weft_barrier_scope scope)
{
	if (membarrier(scope == WEFT_BARRIER_HOST
			       ? MEMBARRIER_CMD_GLOBAL_EXPEDITED
			       : MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		return true;
	/* No store stays in a core's buffer for two scheduler ticks. */
	weft_nap(20 * WEFT_MS);
	return false;
}
