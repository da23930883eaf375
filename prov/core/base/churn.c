#include "base/churn.h"

#include <sys/resource.h>

/* The count costs a system call, so an answer stands this long. */
#define INTERVAL (4000 * WEFT_US)
/* Acting on this makes a 64 KiB all-to-all of 8 ranks on two cores 1.2 to 1.3
 * times as fast.  Timers, and neighbours that keep whole time slices, switch
 * less often. */
#define LONGEST_TURN (500 * WEFT_US)

bool weft_churn_is_high(struct weft_churn *churn, uint64_t now)
{
	uint64_t elapsed = now - churn->counted;
	struct rusage usage;

	if (elapsed < INTERVAL || getrusage(RUSAGE_THREAD, &usage))
		return churn->high;
	churn->high =
		churn->counted &&
		pthread_equal(churn->thread, pthread_self()) &&
		usage.ru_nivcsw - churn->switches >= elapsed / LONGEST_TURN;
	churn->thread = pthread_self();
	churn->counted = now;
	churn->switches = usage.ru_nivcsw;
	return churn->high;
}

static uint64_t nanoseconds(struct timeval time)
{
	return (uint64_t)time.tv_sec * WEFT_SECOND +
	       (uint64_t)time.tv_usec * WEFT_US;
}

bool weft_process_is_crowded(struct weft_crowding *crowding, uint64_t now)
{
	struct weft_crowding before = *crowding;
	struct rusage all, own;

	if (now - before.counted < INTERVAL || getrusage(RUSAGE_SELF, &all) ||
	    getrusage(RUSAGE_THREAD, &own))
		return before.crowded;
	crowding->counted = now;
	crowding->cpu_time =
		nanoseconds(all.ru_utime) + nanoseconds(all.ru_stime);
	crowding->forced =
		all.ru_nivcsw - own.ru_nivcsw - (all.ru_nvcsw - own.ru_nvcsw);
	crowding->crowded = before.counted &&
			    crowding->forced > before.forced &&
			    3 * (crowding->cpu_time - before.cpu_time) <
				    2 * (now - before.counted);
	return crowding->crowded;
}
