#include "base/idle.h"

#include <limits.h>
#include <sched.h>

enum {
	LEAST_PATIENCE = 2,
	MOST_PATIENCE = 2048
};

void weft_idle_init(struct weft_idle *idle, bool yield)
{
	atomic_init(&idle->misses, 0);
	atomic_init(&idle->patience, yield ? MOST_PATIENCE : UINT_MAX);
}

/*
 * The length of a yield tells who else wants the core.  Nobody: it returns at
 * once.  Other pollers: they hand it back soon, and spinning only delays them.
 * A computation: it keeps a whole time slice, so spinning is the better bet.
 */
void weft_idle_yield(struct weft_idle *idle)
{
	uint64_t patience =
		atomic_load_explicit(&idle->patience, memory_order_relaxed);
	uint64_t start = weft_now(), took;

	sched_yield();
	took = weft_now() - start;
	if (took > 3 * WEFT_US / 2 && took < 500 * WEFT_US)
		patience = weft_max(patience / 4, LEAST_PATIENCE);
	else
		patience = weft_min(patience * 4, MOST_PATIENCE);
	atomic_store_explicit(&idle->patience, (unsigned int)patience,
			      memory_order_relaxed);
	weft_idle_reset(idle);
}
