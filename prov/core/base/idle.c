#include "base/idle.h"

#include <limits.h>
#include <sched.h>
#include <sys/resource.h>

/* No fixed number will do.  With 8 ranks on two cores, an 8-byte all-reduce
 * takes 14 times as long at 2048.  With a core each, 1 KiB latency is 16% to
 * 76% higher at 32. */
enum {
	LEAST_PATIENCE = 2,
	CROWDED_PATIENCE = 32,
	MOST_PATIENCE = 2048
};

/* A yield that takes this long has probably let another poller run. */
#define SWITCH_MIN (3 * WEFT_US / 2)
#define SWITCH_MAX (500 * WEFT_US)

#define GET(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define SET(field, value)                                                      \
	atomic_store_explicit(&(field), value, memory_order_relaxed)

void weft_idle_init(struct weft_idle *idle, bool yield)
{
	*idle = (struct weft_idle){.patience =
					   yield ? MOST_PATIENCE : UINT_MAX};
}

/*
 * A slow kernel makes every yield look like a switch, and yielding more would
 * keep it so.  The kernel's own count tells, but costs a call: it is asked on
 * the way to being crowded, and then only now and again.
 */
static bool suspicion_holds(struct weft_idle *idle, uint64_t now)
{
	uint64_t suspected = GET(idle->suspected) + 1, switches;
	struct rusage usage;

	SET(idle->suspected, suspected);
	if ((GET(idle->patience) <= CROWDED_PATIENCE &&
	     now - GET(idle->counted) < SWITCH_MAX) ||
	    getrusage(RUSAGE_THREAD, &usage))
		return true;
	switches = usage.ru_nivcsw - GET(idle->switches);
	SET(idle->switches, usage.ru_nivcsw);
	SET(idle->suspected, 0);
	SET(idle->counted, now);
	return 2 * switches >= suspected;
}

/*
 * The length of a yield tells who else wants the core.  Nobody: it returns at
 * once.  Other pollers: they hand it back soon, and spinning only delays them.
 * A computation: it keeps a whole time slice, so spinning is the better bet.
 */
void weft_idle_yield(struct weft_idle *idle)
{
	unsigned int patience = GET(idle->patience);
	uint64_t start = weft_now(), end = start;
	uint64_t between = (start - GET(idle->looked)) / (patience + 1ULL);

	/* Polls this far apart probably have a yield of the application's
	 * between them, and another would only delay the next. */
	bool yields = between > SWITCH_MIN && patience <= CROWDED_PATIENCE;

	if (!yields || start - GET(idle->yielded) > SWITCH_MAX) {
		sched_yield();
		end = weft_now();
		SET(idle->yielded, end);
	}
	if (!yields && (end - start <= SWITCH_MIN || end - start >= SWITCH_MAX))
		patience = weft_min(patience * 4ULL, MOST_PATIENCE);
	else if (suspicion_holds(idle, end))
		patience = weft_max(patience / 4, LEAST_PATIENCE);
	else
		patience = MOST_PATIENCE;
	SET(idle->looked, end);
	SET(idle->patience, patience);
	weft_idle_reset(idle);
}
