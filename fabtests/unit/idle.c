/* The kernel is a stand-in whose yields are slow, and may or may not switch. */
#include "base/idle.h"

#include <sched.h>
#include <sys/resource.h>

#include "unit.h"

enum {
	POLLS = 1 << 17
};

static bool core_is_shared;
static long yields, switches;

int sched_yield(void)
{
	uint64_t start = weft_now();

	while (weft_now() - start < 3 * WEFT_US)
		;
	yields++;
	switches += core_is_shared;
	return 0;
}

int getrusage(__rusage_who_t who, struct rusage *usage)
{
	*usage = (struct rusage){.ru_nivcsw = switches};
	return 0;
}

/* Returns after how many of the polls the next yield was near. */
static unsigned int poll_in_vain(struct weft_idle *idle)
{
	unsigned int crowded = 0;

	yields = 0;
	for (unsigned int i = 0; i < POLLS; i++) {
		weft_idle_miss(idle);
		crowded += idle->patience <= 32;
	}
	return crowded;
}

static void slow_yields_alone_stay_rare(void **state)
{
	struct weft_idle idle;

	weft_idle_init(&idle, true);
	assert_int_equal(poll_in_vain(&idle), 0);
	assert_in_range(yields, 1, POLLS / 2048);
}

static void follows_a_neighbour_that_comes_and_goes(void **state)
{
	struct weft_idle idle;

	weft_idle_init(&idle, true);
	core_is_shared = true;
	assert_true(poll_in_vain(&idle) > POLLS / 2);
	core_is_shared = false;
	assert_true(poll_in_vain(&idle) < POLLS / 2);
}

static void can_be_turned_off(void **state)
{
	struct weft_idle idle;

	weft_idle_init(&idle, false);
	poll_in_vain(&idle);
	assert_int_equal(yields, 0);
}

UNIT_MAIN(cmocka_unit_test(slow_yields_alone_stay_rare),
	  cmocka_unit_test(follows_a_neighbour_that_comes_and_goes),
	  cmocka_unit_test(can_be_turned_off))
