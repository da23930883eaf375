/* Chunks are shared fairly, and come back. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"

static size_t resident_bytes(void *base, size_t size)
{
	size_t page = (size_t)getpagesize(), bytes = 0;
	unsigned char present[sizeof(struct shm_ep_segment) / 4096];

	assert_int_equal(mincore(base, size, present), 0);
	for (size_t i = 0; i * page < size; i++)
		bytes += present[i] & 1 ? page : 0;
	return bytes;
}

static void assert_ring_is_small(struct weft_peer *peer)
{
	if (getpagesize() == 4096)
		assert_true(resident_bytes(peer->conn->in,
					   sizeof(struct shm_ring)) <=
			    24 << 10);
}

static void short_frames_leave_the_pool_untouched(void **state)
{
	struct pair pair;

	pair_open(&pair, NULL);
	for (size_t length = 0; length <= 512; length += 8) {
		mock_flood(&pair.a, length);
		mock_drain(&pair.b);
	}
	assert_ring_is_small(&pair.b);
	assert_int_equal(resident_bytes(pair.a.iface->segment,
					sizeof(struct shm_ep_segment)),
			 getpagesize());
	pair_close(&pair);
}

static void the_chunk_free_for_longest_is_lent_next(void **state)
{
	struct pair pair;

	pair_open(&pair, NULL);
	for (int i = 0; i < 3 * SHM_CHUNKS; i++) {
		assert_ptr_equal(shm_pool_peek(pair.a.conn),
				 pair.a.iface->segment->pool[i % SHM_CHUNKS]);
		assert_int_equal(mock_send(&pair.a, 2000), WEFT_DONE);
		mock_drain(&pair.b);
		shm_pool_collect_all(pair.a.iface);
	}
	pair_close(&pair);
}

static void stopped_peers_starve_nobody(void **state)
{
	struct weft_iface *hub = mock_open();
	struct pair stopped[8], live;
	size_t length = SHM_CHUNK;

	for (size_t i = 0; i < COUNT(stopped); i++) {
		pair_open(&stopped[i], hub);
		mock_flood(&stopped[i].a, SHM_CHUNK);
	}
	assert_int_equal(stopped[0].a.sent, SHM_CONN_CHUNKS);
	assert_int_equal(hub->free_count, 0);

	pair_open(&live, hub);
	for (size_t size = SHM_CHUNK; size > 1000; size -= 997) {
		assert_true(mock_flood(&live.a, size) > 0);
		mock_drain(&live.b);
	}
	assert_int_equal(live.b.received, live.a.sent);
	assert_ring_is_small(&live.b);
	assert_non_null(shm_reserve(live.a.conn, 100, &length));
	assert_in_range(length, 100, SHM_DATA / 2);

	for (size_t i = 0; i < COUNT(stopped); i++) {
		mock_drain(&stopped[i].b);
		assert_int_equal(stopped[i].b.received, stopped[i].a.sent);
	}
	assert_int_equal(mock_flood(&live.a, SHM_CHUNK), SHM_CONN_CHUNKS);
	for (size_t i = 0; i < COUNT(stopped); i++)
		pair_close(&stopped[i]);
	pair_close(&live);
	shm_iface_close(hub);
}

static bool is_mapped_in(const void *address)
{
	off_t page = (off_t)((uintptr_t)address / (size_t)getpagesize());
	int fd = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry = 0;

	assert_int_equal(pread(fd, &entry, 8, 8 * page), 8);
	close(fd);
	return entry >> 63;
}

static void only_the_pools_of_regulars_stay_resident(void **state)
{
	struct weft_iface *hub = mock_open();
	struct pair pairs[2 * SHM_RESIDENT_POOLS];

	for (size_t i = 0; i < COUNT(pairs); i++)
		pair_open(&pairs[i], hub);
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < COUNT(pairs); i++) {
			mock_flood(&pairs[i].b, 8192);
			mock_drain(&pairs[i].a);
		}
		for (size_t i = 0; i < COUNT(pairs); i++)
			assert_int_equal(
				is_mapped_in(pairs[i].a.conn->segment
						     ->pool[round *
							    SHM_CONN_CHUNKS]),
				round || i >= SHM_RESIDENT_POOLS);
	}
	for (size_t i = 0; i < COUNT(pairs); i++)
		pair_close(&pairs[i]);
	shm_iface_close(hub);
}

static void never_poll(struct weft_peer *peer)
{
	pause();
}

static void a_dead_peers_chunks_come_back(void **state)
{
	struct weft_iface *hub = mock_open();
	struct weft_peer peer;
	pid_t child = mock_fork(&peer, hub, never_poll);

	assert_int_equal(mock_flood(&peer, SHM_CHUNK), SHM_CONN_CHUNKS);
	mock_kill(child);
	mock_close(&peer);
	assert_int_equal(hub->free_count, SHM_CHUNKS);
	assert_true(LIST_EMPTY(&hub->orphans));
	shm_iface_close(hub);
}

/* Leaves `dropped->b` with unread chunks, and then reuses every free one. */
static void drop_and_churn(struct weft_iface *hub, struct pair *dropped)
{
	struct pair other;

	mock_flood(&dropped->a, SHM_CHUNK);
	mock_disconnect(&dropped->a);
	pair_open(&other, hub);
	other.a.sent = other.b.received = 100;
	for (int round = 0; round < 3; round++) {
		assert_true(mock_flood(&other.a, SHM_CHUNK) > 1);
		mock_drain(&other.b);
	}
	pair_close(&other);
}

/* In another PID namespace too, however long it takes. */
static void a_dropped_peer_still_reads_what_was_sent(void **state)
{
	for (int visible = 0; visible < 2; visible++) {
		struct weft_iface *hub = mock_open();
		struct pair pair;

		pair_open(&pair, hub);
		pair.a.conn->pid *= visible;
		drop_and_churn(hub, &pair);
		mock_drain(&pair.b);
		assert_int_equal(pair.b.received, SHM_CONN_CHUNKS);
		assert_int_equal(pair.b.failure, 0);
		shm_pool_bury_orphans(hub);
		assert_int_equal(hub->free_count, SHM_CHUNKS);
		pair_close(&pair);
		shm_iface_close(hub);
	}
}

static void an_invisible_peers_chunks_come_back_when_it_hangs_up(void **state)
{
	struct weft_iface *hub = mock_open();
	struct pair pair;

	pair_open(&pair, hub);
	pair.a.conn->pid = 0;
	pair.a.hung_up = true;
	assert_int_equal(mock_flood(&pair.a, SHM_CHUNK), SHM_CONN_CHUNKS);
	mock_disconnect(&pair.a);
	assert_int_equal(hub->free_count, SHM_CHUNKS);
	pair_close(&pair);
	shm_iface_close(hub);
}

int run_pool_tests(void)
{
	const struct CMUnitTest pool[] = {
		cmocka_unit_test(short_frames_leave_the_pool_untouched),
		cmocka_unit_test(the_chunk_free_for_longest_is_lent_next),
		cmocka_unit_test(stopped_peers_starve_nobody),
		cmocka_unit_test(only_the_pools_of_regulars_stay_resident),
		cmocka_unit_test(a_dead_peers_chunks_come_back),
		cmocka_unit_test(a_dropped_peer_still_reads_what_was_sent),
		cmocka_unit_test(
			an_invisible_peers_chunks_come_back_when_it_hangs_up),
	};

	return cmocka_run_group_tests(pool, NULL, NULL);
}
