/* Parking, sleeping, and doing without membarrier. */
#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture.h"

static void need_membarrier(void)
{
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0,
		    0))
		skip();
}

static void idle_rings_are_parked_and_still_heard(void **state)
{
	static struct pair pairs[3 * SHM_READY_BITS];
	struct weft_iface *hub = mock_open();

	for (size_t i = 0; i < COUNT(pairs); i++)
		pair_open(&pairs[i], hub);
	pair_relax(&pairs[0]);
	assert_int_equal(hub->polled_count, 1);
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < COUNT(pairs); i++) {
			assert_int_equal(mock_send(&pairs[i].b, i), WEFT_DONE);
			assert_int_equal(shm_poll(hub), 1);
			assert_int_equal(pairs[i].a.received, pairs[i].b.sent);
			assert_int_equal(pairs[i].b.doorbells, 0);
		}
		mock_idle(hub);
		assert_true(hub->polled_count <= 1);
	}
	for (size_t i = 0; i < COUNT(pairs); i++)
		pair_close(&pairs[i]);
	shm_iface_close(hub);
}

static void each_peer_rings_once_a_sleep(void **state)
{
	struct weft_iface *hub = mock_open();
	struct pair pairs[2];

	pair_open(&pairs[0], hub);
	pair_open(&pairs[1], hub);
	for (uint64_t sleep_seq = 1; sleep_seq <= 4; sleep_seq++) {
		if (sleep_seq == 3) {
			mock_idle(hub);
			assert_int_equal(hub->polled_count, 0);
		}
		assert_int_equal(shm_arm(hub), 0);
		for (size_t i = 0; i < 6; i++) {
			mock_send(&pairs[i % 2].b, 8);
			assert_int_equal(pairs[i % 2].b.doorbells, sleep_seq);
		}
		assert_int_equal(shm_arm(hub), WEFT_RETRY);
		mock_drain(&pairs[0].a);
	}
	pair_close(&pairs[0]);
	pair_close(&pairs[1]);
	shm_iface_close(hub);
}

static void a_poll_ends_the_sleep(void **state)
{
	struct pair pair;

	pair_open(&pair, NULL);
	assert_int_equal(shm_arm(pair.b.iface), 0);
	assert_int_equal(shm_poll(pair.b.iface), 0);
	mock_send(&pair.a, 8);
	assert_int_equal(pair.a.doorbells, 0);
	pair_close(&pair);
}

static void room_wakes_a_blocked_sender(void **state)
{
	static const size_t lengths[] = {8, 512, SHM_CHUNK};
	struct pair pair;

	pair_open(&pair, NULL);
	for (size_t i = 0; i < COUNT(lengths); i++) {
		pair_relax(&pair);
		mock_flood(&pair.a, lengths[i]);
		assert_int_equal(shm_arm(pair.a.iface), 0);
		mock_drain(&pair.b);
		assert_int_equal(pair.b.doorbells, i + 1);
		assert_int_equal(shm_arm(pair.a.iface), WEFT_RETRY);

		/* It is no longer waiting, so room is no reason to wake it. */
		assert_int_equal(mock_send(&pair.a, lengths[i]), WEFT_DONE);
		assert_int_equal(shm_arm(pair.a.iface), 0);
		mock_drain(&pair.b);
		assert_int_equal(pair.b.doorbells, i + 1);
		mock_drain(&pair.a);
	}
	pair_close(&pair);
}

static void a_busy_pair_stops_fencing(void **state)
{
	struct pair pair;
	uint32_t fences;

	need_membarrier();
	pair_open(&pair, NULL);
	for (uint64_t sleep_seq = 1; sleep_seq <= 3; sleep_seq++) {
		assert_true(pair_relax(&pair));
		fences = pair.a.conn->fences;
		pair_relax(&pair);
		assert_int_equal(pair.a.conn->fences, fences);
		assert_int_equal(shm_arm(pair.b.iface), 0);
		mock_send(&pair.a, 8);
		assert_int_equal(pair.a.doorbells, sleep_seq);
		mock_drain(&pair.b);
	}
	pair_close(&pair);
}

static void sleep_between_frames(void)
{
	struct pair pair;

	pair_open(&pair, NULL);
	pair_relax(&pair);
	assert_int_equal(shm_arm(pair.b.iface), 0);
	mock_deny(SYS_membarrier, EPERM);
	for (uint64_t sleep_seq = 1; sleep_seq <= 1000; sleep_seq++) {
		mock_send(&pair.a, 8);
		assert_int_equal(pair.a.doorbells, sleep_seq);
		mock_drain(&pair.b);
		assert_int_equal(shm_arm(pair.b.iface), 0);
	}
	assert_false(pair.b.iface->barrier_denied);
}

static void sleeping_often_needs_no_membarrier(void **state)
{
	mock_isolate(sleep_between_frames);
}

static void lose_membarrier(void)
{
	struct pair pair;

	pair_open(&pair, NULL);
	assert_true(pair_relax(&pair));
	mock_deny(SYS_membarrier, EPERM);
	while (shm_arm(pair.b.iface))
		assert_int_equal(shm_poll(pair.b.iface), 0);
	assert_true(pair.b.iface->barrier_denied);
	mock_send(&pair.a, 8);
	assert_int_equal(pair.a.doorbells, 1);
	assert_false(pair_relax(&pair));
	assert_true(pair.b.conn->state & SHM_FENCE_FRAMES);
	assert_true(pair.b.conn->state & SHM_FENCE_ROOM);
}

static void membarrier_may_be_denied_midway(void **state)
{
	need_membarrier();
	mock_isolate(lose_membarrier);
}

static void converse_fenced(struct weft_peer *peer)
{
	mock_converse(peer);
	assert_true(peer->conn->state & SHM_FENCE_FRAMES);
	assert_false(peer->iface->barrier_denied);
}

static void converse_without_membarrier(struct weft_peer *peer)
{
	mock_deny(SYS_membarrier, ENOSYS);
	converse_fenced(peer);
}

static void membarrier_may_be_denied_to_one_side(void **state)
{
	struct weft_peer peer;
	pid_t child = mock_fork(&peer, NULL, converse_without_membarrier);

	converse_fenced(&peer);
	assert_false(shm_peer_state(peer.conn) & SHM_REGISTERED);
	mock_join(child);
	mock_close(&peer);
}

int run_wake_tests(void)
{
	const struct CMUnitTest wake[] = {
		cmocka_unit_test(idle_rings_are_parked_and_still_heard),
		cmocka_unit_test(each_peer_rings_once_a_sleep),
		cmocka_unit_test(a_poll_ends_the_sleep),
		cmocka_unit_test(room_wakes_a_blocked_sender),
		cmocka_unit_test(a_busy_pair_stops_fencing),
		cmocka_unit_test(sleeping_often_needs_no_membarrier),
		cmocka_unit_test(membarrier_may_be_denied_midway),
		cmocka_unit_test(membarrier_may_be_denied_to_one_side),
	};

	return cmocka_run_group_tests(wake, NULL, NULL);
}
