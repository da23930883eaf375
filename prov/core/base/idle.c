#include "base/idle.h"

#include <limits.h>
#include <sched.h>

enum {
	LEAST_PATIENCE = 2,
	CROWDED_PATIENCE = 32,
	MOST_PATIENCE = 2048
};

/* A yield that takes this long has let another poller run. */
#define SWITCH_MIN (3 * WEFT_US / 2)
#define SWITCH_MAX (500 * WEFT_US)

static atomic_bool crowded;

bool weft_idle_is_crowded(void)
{
	return atomic_load_explicit(&crowded, memory_order_relaxed);
}

void weft_idle_init(struct weft_idle *idle, bool yield)
{
	atomic_init(&idle->misses, 0);
	atomic_init(&idle->looked, 0);
	atomic_init(&idle->yielded, 0);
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
	uint64_t start = weft_now(), end = start;
	uint64_t between =
		(start -
		 atomic_load_explicit(&idle->looked, memory_order_relaxed)) /
		(patience + 1);

	/* Polls this far apart probably have a yield of the application's
	 * between them, and another would only delay the next. */
	bool yields = between > SWITCH_MIN && patience <= CROWDED_PATIENCE;

	if (!yields ||
	    start - atomic_load_explicit(&idle->yielded, memory_order_relaxed) >
		    SWITCH_MAX) {
		sched_yield();
		end = weft_now();
		atomic_store_explicit(&idle->yielded, end,
				      memory_order_relaxed);
	}
	if (yields || (end - start > SWITCH_MIN && end - start < SWITCH_MAX))
		patience = weft_max(patience / 4, LEAST_PATIENCE);
	else
		patience = weft_min(patience * 4, MOST_PATIENCE);
	if (weft_idle_is_crowded() != (patience <= CROWDED_PATIENCE))
		atomic_store_explicit(&crowded, patience <= CROWDED_PATIENCE,
				      memory_order_relaxed);
	atomic_store_explicit(&idle->looked, end, memory_order_relaxed);
	atomic_store_explicit(&idle->patience, (unsigned int)patience,
			      memory_order_relaxed);
	weft_idle_reset(idle);
}
