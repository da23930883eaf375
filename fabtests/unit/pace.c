#include "protocol/pace.h"

#include "unit.h"

enum {
	TRIAL = 8,
	CYCLE = WEFT_PACE_CYCLE * TRIAL
};

/* Sends a cycle of messages, and returns how many bypassed the cache.  Every
 * third is shorter and faster, and every fifth is held up. */
static unsigned int cycle(struct weft_pace *pace, uint64_t through,
			  uint64_t past)
{
	unsigned int bypassed = 0;

	for (unsigned int i = 0; i < CYCLE; i++) {
		bool other = i % 3 == 2;
		size_t length =
			other ? WEFT_PACE_MIN : 2 * (size_t)WEFT_PACE_MIN;
		bool bypass = weft_pace_choose(pace, length);
		uint64_t took = other ? 1 : bypass ? past : through;

		weft_pace_record(pace, length, bypass,
				 i % 5 ? took : 100 * took);
		bypassed += bypass;
	}
	return bypassed;
}

static void follows_the_faster_way(void **state)
{
	struct weft_pace pace = {0};

	assert_int_equal(cycle(&pace, 1000, 1500), TRIAL);
	assert_int_equal(cycle(&pace, 2000, 1500), CYCLE - TRIAL);
	assert_int_equal(cycle(&pace, 2000, 1500), CYCLE - TRIAL);
	assert_int_equal(cycle(&pace, 1000, 990), TRIAL);
}

static void notices_a_slowdown_in_mid_cycle(void **state)
{
	struct weft_pace pace = {0};
	bool bypass = false;

	for (unsigned int i = 0; i < 8 * TRIAL; i++) {
		uint64_t through = i < 4 * TRIAL ? 1000 : 2000;

		bypass = weft_pace_choose(&pace, WEFT_PACE_MIN);
		weft_pace_record(&pace, WEFT_PACE_MIN, bypass,
				 bypass ? 1200 : through);
	}
	assert_true(bypass);
}

static void needs_both_ways_timed(void **state)
{
	struct weft_pace pace = {0};

	for (unsigned int i = 0; i < 2 * TRIAL; i++)
		if (!weft_pace_choose(&pace, WEFT_PACE_MIN))
			weft_pace_record(&pace, WEFT_PACE_MIN, false, 1000);
	assert_false(weft_pace_choose(&pace, WEFT_PACE_MIN));
}

static void tries_huge_messages_twice(void **state)
{
	struct weft_pace pace = {0};

	assert_false(weft_pace_choose(&pace, WEFT_PACE_MIN));
	for (unsigned int i = 0; i < 4 * WEFT_PACE_CYCLE; i++)
		assert_int_equal(weft_pace_choose(&pace, 1 << 30),
				 i / 2 % WEFT_PACE_CYCLE != 1);
}

UNIT_MAIN(cmocka_unit_test(tries_huge_messages_twice),
	  cmocka_unit_test(follows_the_faster_way),
	  cmocka_unit_test(notices_a_slowdown_in_mid_cycle),
	  cmocka_unit_test(needs_both_ways_timed))
