/* Both ways of filling a chunk copy exactly, and the faster one is kept. */
#include <string.h>

#include "mock.h"

static void fill_and_check(struct shm_fill *fill, size_t length, size_t skew)
{
	static alignas(SHM_LINE) char chunk[SHM_CHUNK + 1];
	static char payload[SHM_CHUNK + SHM_LINE];

	mock_fill(payload + skew, length, length + skew);
	memset(chunk, '-', length + 1);
	shm_fill(fill, chunk, payload + skew, length);
	assert_int_equal(memcmp(chunk, payload + skew, length), 0);
	assert_int_equal(chunk[length], '-');
}

static void every_way_copies_exactly(void **state)
{
	for (size_t length = SHM_CHUNK; length > 1024; length -= 331) {
		struct shm_fill through = {0}, past = {.bypass = true};
		struct shm_fill trial = {.turn = SHM_FILL_TRIAL - 1};

		fill_and_check(&through, length, length % SHM_LINE);
		fill_and_check(&past, length, length % 7);
		fill_and_check(&trial, length, 0);
	}
}

static void vote(struct shm_fill *fill, int times, uint64_t through,
		 uint64_t past)
{
	while (times--)
		shm_fill_vote(fill, through, past);
}

static void the_way_changes_after_clear_votes_in_a_row(void **state)
{
	struct shm_fill fill = {0};

	vote(&fill, 10 * SHM_FILL_VOTES, 1100, 1000);
	assert_false(fill.bypass);
	for (int i = 0; i < 10; i++) {
		vote(&fill, SHM_FILL_VOTES - 1, 50000, 1000);
		assert_false(fill.bypass);
		vote(&fill, 1, 400, 1000);
	}
	vote(&fill, SHM_FILL_VOTES, 3000, 1000);
	assert_true(fill.bypass);
	vote(&fill, SHM_FILL_VOTES - 1, 400, 1000);
	assert_true(fill.bypass);
	vote(&fill, 1, 400, 1000);
	assert_false(fill.bypass);
}

int run_fill_tests(void)
{
	const struct CMUnitTest fill[] = {
		cmocka_unit_test(every_way_copies_exactly),
		cmocka_unit_test(the_way_changes_after_clear_votes_in_a_row),
	};

	return cmocka_run_group_tests(fill, NULL, NULL);
}
