/* The choice of method follows the placement, and the setting. */
#include <string.h>

#include "fixture.h"

enum {
	MIB = 1 << 20,
	PAYLOADS = 4096,
};

/* The sender, b, finds that writes through the cache and past it take so long.
 * Returns the percentage of payloads that a then has split. */
static int simulate(struct pair *pair, size_t length, uint64_t through,
		    uint64_t past)
{
	int splits = 0;

	for (int i = 0; i < SHM_PLACEMENT_VOTES; i++)
		shm_placement_vote(pair->b.conn, through, past);
	for (int i = 0; i < PAYLOADS; i++)
		splits += shm_plan(pair->a.conn, length) == WEFT_BULK_SPLIT;
	return 100 * splits / PAYLOADS;
}

static void the_faster_method_is_used_as_placement_changes(void **state)
{
	struct pair pair;

	mock_need_copying();
	pair_open(&pair, NULL);
	for (int move = 0; move < 3; move++) {
		assert_int_equal(simulate(&pair, MIB, 37, 46), 0);
		assert_in_range(simulate(&pair, MIB, 95, 49), 92, 99);
	}
	pair_close(&pair);
}

static void each_size_has_its_own_choice(void **state)
{
	struct pair pair;

	mock_need_copying();
	pair_open(&pair, NULL);
	for (int round = 0; round < 2; round++) {
		assert_int_equal(simulate(&pair, SHM_BULK_MIN, 90, 40), 0);
		assert_in_range(simulate(&pair, 1 << 30, 90, 40), 96, 99);
	}
	pair_close(&pair);
}

static void frames_of_both_kinds_are_probed(void **state)
{
	struct pair pair;

	pair_open(&pair, NULL);
	assert_int_equal(mock_send_in_place(&pair.a, SHM_CHUNK), WEFT_DONE);
	assert_int_equal(mock_send(&pair.a, SHM_CHUNK), WEFT_DONE);
	mock_drain(&pair.b);
#ifdef __x86_64__
	assert_int_equal(pair.a.conn->long_frames, 2);
#endif
	pair_close(&pair);
}

static void the_setting_forces_a_method(void **state)
{
	struct weft_transport_info info = {0};
	char why[WEFT_REASON_SIZE];
	struct pair pair;

	mock_need_copying();
	mock_set_text("shm_bulk", "POOL");
	pair_open(&pair, NULL);
	assert_int_equal(simulate(&pair, MIB, 90, 10), 0);
	pair_close(&pair);

	mock_set_text("shm_bulk", "Copy");
	pair_open(&pair, NULL);
	assert_int_equal(simulate(&pair, MIB, 10, 90), 100);
	pair_close(&pair);

	mock_set_text("shm_bulk", "banana");
	assert_int_equal(weft_transport.query(&mock_host, &info, why),
			 -FI_EINVAL);
	assert_non_null(strstr(why, "FI_WEFT_SHM_BULK"));
	mock_unset_all();
}

int run_plan_tests(void)
{
	const struct CMUnitTest plan[] = {
		cmocka_unit_test(
			the_faster_method_is_used_as_placement_changes),
		cmocka_unit_test(each_size_has_its_own_choice),
		cmocka_unit_test(frames_of_both_kinds_are_probed),
		cmocka_unit_test(the_setting_forces_a_method),
	};

	return cmocka_run_group_tests(plan, NULL, NULL);
}
