/* The choice of method follows what is measured, and the setting. */
#include <string.h>

#include "mock.h"

enum {
	MIB = 1 << 20,
	PAYLOADS = 4096,
};

/* Simulates payloads that take the given nanoseconds for each KiB, except that
 * some are interrupted.  Returns the percentage that are split. */
static int simulate(struct weft_conn *conn, size_t length, uint64_t pool,
		    uint64_t copy)
{
	int splits = 0;

	for (int i = 1; i <= PAYLOADS; i++) {
		bool split = shm_plan(conn, length) == WEFT_BULK_SPLIT;
		uint64_t took = (split ? copy : pool) * (length >> 10);

		shm_plan_record(conn, split ? SHM_BY_COPY : SHM_BY_POOL, length,
				i % 37 ? took : 100 * took);
		splits += split;
	}
	return 100 * splits / PAYLOADS;
}

static void the_faster_method_is_used_as_placement_changes(void **state)
{
	struct pair pair;

	mock_need_copying();
	pair_open(&pair, NULL);
	for (int move = 0; move < 3; move++) {
		assert_in_range(simulate(pair.a.conn, MIB, 37, 46), 1, 8);
		assert_in_range(simulate(pair.a.conn, MIB, 95, 49), 92, 99);
	}
	pair_close(&pair);
}

static void each_size_has_its_own_choice(void **state)
{
	struct pair pair;

	mock_need_copying();
	pair_open(&pair, NULL);
	for (int round = 0; round < 2; round++) {
		assert_in_range(simulate(pair.a.conn, SHM_BULK_MIN, 40, 90), 1,
				3);
		assert_in_range(simulate(pair.a.conn, 1 << 30, 90, 40), 96, 99);
	}
	pair_close(&pair);
}

static void real_transfers_are_measured(void **state)
{
	static char from[MIB / 2], to[MIB / 2];
	const struct weft_rma half = {.local = to,
				      .length = sizeof(to),
				      .remote = (uintptr_t)from,
				      .key = MOCK_FIRST_KEY};
	size_t length = SHM_CHUNK;
	struct pair pair;

	mock_need_copying();
	pair_open(&pair, NULL);
	shm_plan(pair.b.conn, MIB);
	mock_fill(shm_reserve(pair.a.conn, length, &length), SHM_CHUNK, 0);
	shm_commit(pair.a.conn,
		   &(struct weft_header){{0, length, ~UINT64_C(0)}}, length);
	mock_drain(&pair.b);
	assert_int_not_equal(pair.b.conn->planned->cost[SHM_BY_POOL], 0);
	assert_int_equal(pair.b.conn->planned->cost[SHM_BY_COPY], 0);
	assert_int_equal(shm_get(pair.b.conn, &half), WEFT_DONE);
	assert_int_not_equal(pair.b.conn->planned->cost[SHM_BY_COPY], 0);
	pair_close(&pair);
}

static void the_setting_forces_a_method(void **state)
{
	struct weft_transport_info info = {0};
	char why[WEFT_REASON_SIZE];
	struct pair pair;

	mock_need_copying();
	mock_bulk_setting = "POOL";
	pair_open(&pair, NULL);
	assert_int_equal(simulate(pair.a.conn, MIB, 90, 10), 0);
	pair_close(&pair);

	mock_bulk_setting = "Copy";
	pair_open(&pair, NULL);
	assert_int_equal(simulate(pair.a.conn, MIB, 10, 90), 100);
	pair_close(&pair);

	mock_bulk_setting = "banana";
	assert_int_equal(weft_transport.query(&mock_host, &info, why),
			 -FI_EINVAL);
	assert_non_null(strstr(why, "FI_WEFT_SHM_BULK"));
	mock_bulk_setting = NULL;
}

int run_plan_tests(void)
{
	const struct CMUnitTest plan[] = {
		cmocka_unit_test(
			the_faster_method_is_used_as_placement_changes),
		cmocka_unit_test(each_size_has_its_own_choice),
		cmocka_unit_test(real_transfers_are_measured),
		cmocka_unit_test(the_setting_forces_a_method),
	};

	return cmocka_run_group_tests(plan, NULL, NULL);
}
