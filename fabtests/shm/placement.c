/* Telling whether two cores share a cache, and filling chunks to suit. */
#include <string.h>

#include "fixture.h"

static void vote(struct weft_conn *conn, int times, uint64_t through,
		 uint64_t past)
{
	while (times--)
		shm_placement_vote(conn, through, past);
}

static void fill_and_check(struct weft_conn *conn, size_t length, size_t skew)
{
	static alignas(SHM_LINE) char chunk[SHM_CHUNK + 1];
	static char payload[SHM_CHUNK + SHM_LINE];

	mock_fill(payload + skew, length, length + skew);
	memset(chunk, '-', length + 1);
	shm_placement_probe(conn, chunk, length);
	shm_fill(conn, chunk, payload + skew, length);
	assert_int_equal(memcmp(chunk, payload + skew, length), 0);
	assert_int_equal(chunk[length], '-');
}

static void every_way_copies_exactly(void **state)
{
	struct pair pair;

	pair_open(&pair, NULL);
	for (size_t length = SHM_CHUNK; length > 1024; length -= 331) {
		struct weft_conn *conn = pair.a.conn;

		conn->long_frames = 0;
		vote(conn, SHM_PLACEMENT_VOTES, 400, 1000);
		fill_and_check(conn, length, length % SHM_LINE);
		vote(conn, SHM_PLACEMENT_VOTES, 3000, 1000);
		fill_and_check(conn, length, length % 7);
		conn->long_frames = SHM_PROBE_INTERVAL - 1;
		fill_and_check(conn, length, 0);
	}
	pair_close(&pair);
}

/* The core and the peer are told the same. */
static bool is_far(struct pair *pair)
{
	bool far = shm_conn_flags(pair->a.conn) & WEFT_TRANSPORT_FAR_READER;

	assert_int_equal(far, !!(shm_peer_state(pair->b.conn) & SHM_FAR));
	return far;
}

static void the_verdict_changes_after_clear_votes_in_a_row(void **state)
{
	struct weft_conn *conn;
	struct pair pair;

	pair_open(&pair, NULL);
	conn = pair.a.conn;
	vote(conn, 10 * SHM_PLACEMENT_VOTES, 1100, 1000);
	assert_false(is_far(&pair));
	for (int i = 0; i < 10; i++) {
		vote(conn, SHM_PLACEMENT_VOTES - 1, 50000, 1000);
		assert_false(is_far(&pair));
		vote(conn, 1, 400, 1000);
	}
	vote(conn, SHM_PLACEMENT_VOTES, 3000, 1000);
	assert_true(is_far(&pair));
	vote(conn, SHM_PLACEMENT_VOTES - 1, 400, 1000);
	assert_true(is_far(&pair));
	vote(conn, 1, 400, 1000);
	assert_false(is_far(&pair));
	pair_close(&pair);
}

int run_placement_tests(void)
{
	const struct CMUnitTest placement[] = {
		cmocka_unit_test(every_way_copies_exactly),
		cmocka_unit_test(
			the_verdict_changes_after_clear_votes_in_a_row),
	};

	return cmocka_run_group_tests(placement, NULL, NULL);
}
