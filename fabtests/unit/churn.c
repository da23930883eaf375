/* The kernel's count of switches is a stand-in, and so is the clock. */
#include "base/churn.h"

#include <sys/resource.h>

#include "unit.h"

static uint64_t now = WEFT_SECOND;
static long switches, calls, preemptions, sleeps, cpu_us;

int getrusage(__rusage_who_t who, struct rusage *usage)
{
	calls++;
	*usage = (struct rusage){.ru_nivcsw = switches};
	if (who == RUSAGE_SELF)
		*usage = (struct rusage){.ru_utime.tv_usec = cpu_us,
					 .ru_nivcsw = switches + preemptions,
					 .ru_nvcsw = sleeps};
	return 0;
}

/* Asks every 10 us for 20 ms, and returns the last answer. */
static bool run(struct weft_churn *churn, unsigned int turn_us)
{
	bool high = false;

	for (unsigned int us = 10; us <= 20000; us += 10) {
		now += 10 * WEFT_US;
		switches += us % turn_us == 0;
		high = weft_churn_is_high(churn, now);
	}
	return high;
}

static void follows_the_length_of_turns(void **state)
{
	struct weft_churn churn = {0};

	assert_false(run(&churn, 3000));
	assert_true(run(&churn, 200));
	assert_false(run(&churn, 1000));
}

static void seldom_asks_the_kernel(void **state)
{
	struct weft_churn churn = {0};

	calls = 0;
	run(&churn, 200);
	assert_in_range(calls, 2, 6);
}

static void *ask(void *churn)
{
	return weft_churn_is_high(churn, now) ? churn : NULL;
}

static void compares_only_one_threads_counts(void **state)
{
	struct weft_churn churn = {0};
	pthread_t other;
	void *high;

	switches += 1000000;
	assert_null(ask(&churn));
	switches += 1000000;
	now += WEFT_SECOND;
	assert_int_equal(pthread_create(&other, NULL, ask, &churn), 0);
	assert_int_equal(pthread_join(other, &high), 0);
	assert_null(high);
}

/* Of 10 ms, for the threads of the process other than the one that asks. */
static bool is_crowded(struct weft_crowding *crowding, long ran_ms,
		       long preempted, long slept)
{
	now += 10 * WEFT_MS;
	cpu_us += ran_ms * 1000;
	preemptions += preempted;
	sleeps += slept;
	switches += 100;
	return weft_process_is_crowded(crowding, now);
}

static void a_process_is_crowded_if_kept_from_its_core(void **state)
{
	struct weft_crowding crowding = {0};

	assert_false(is_crowded(&crowding, 2, 20, 0));
	assert_true(is_crowded(&crowding, 2, 20, 0));
	assert_false(is_crowded(&crowding, 10, 200, 0));
	assert_false(is_crowded(&crowding, 1, 1, 10));
}

UNIT_MAIN(cmocka_unit_test(a_process_is_crowded_if_kept_from_its_core),
	  cmocka_unit_test(follows_the_length_of_turns),
	  cmocka_unit_test(seldom_asks_the_kernel),
	  cmocka_unit_test(compares_only_one_threads_counts))
