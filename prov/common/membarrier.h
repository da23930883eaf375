/* membarrier(2), for the core's asymmetric barriers and for shm's. */
#ifndef WEFT_COMMON_MEMBARRIER_H
#define WEFT_COMMON_MEMBARRIER_H

#include <stdbool.h>

#include "common/clock.h"

enum weft_barrier_scope {
	WEFT_BARRIER_PROCESS,
	WEFT_BARRIER_HOST,
};

/* No store stays in a core's buffer for two scheduler ticks. */
#define WEFT_STORE_DRAIN_TIME (20 * WEFT_MS)

/* Has the barriers of that scope reach this process.  Both return false, with
 * errno set, if the system call is denied. */
bool weft_membarrier_register(enum weft_barrier_scope scope);
bool weft_membarrier(enum weft_barrier_scope scope);

#endif
