/* Frames arrive whole, once and in order. */
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "fixture.h"

static void every_length_arrives(void **state)
{
	struct pair pair;

	pair_open(&pair, NULL);
	for (size_t length = 0; length <= SHM_CHUNK;
	     length += length < 2200 || length > SHM_CHUNK - 100 ? 1 : 61) {
		assert_int_equal(mock_send(&pair.a, length), WEFT_DONE);
		assert_int_equal(shm_poll(pair.b.iface), 1);
	}
	assert_int_equal(pair.b.received, pair.a.sent);
	/* The positions have wrapped. */
	assert_true(pair.a.conn->tx.sent < SHM_START);
	pair_close(&pair);
}

static void a_full_ring_retries_and_recovers(void **state)
{
	static const size_t lengths[] = {0, 32, 33, 1000, 2048, 2049, 32768};
	struct pair pair;

	pair_open(&pair, NULL);
	assert_int_equal(mock_flood(&pair.a, 8), SHM_SLOTS);
	for (size_t round = 0; round < 10 * COUNT(lengths); round++) {
		size_t length = lengths[round % COUNT(lengths)];

		mock_drain(&pair.b);
		assert_int_equal(pair.b.received, pair.a.sent);
		assert_true(mock_flood(&pair.a, length) >= 6);
		assert_int_equal(mock_send(&pair.a, length), WEFT_RETRY);
		assert_true(shm_poll(pair.b.iface) > 0);
		mock_flood(&pair.a, length);
	}
	assert_int_equal(pair.a.failure, 0);
	pair_close(&pair);
}

static void byte_counts_wrap(void **state)
{
	struct pair pair;

	pair_open(&pair, NULL);
	pair.a.conn->data_sent = pair.a.conn->data_returned = -(uint32_t)20000;
	pair.b.conn->in->returned.data = pair.a.conn->data_sent;
	for (int round = 0; round < 5; round++) {
		assert_in_range(mock_flood(&pair.a, 500), 30, 31);
		mock_drain(&pair.b);
	}
	assert_int_equal(pair.b.received, pair.a.sent);
	pair_close(&pair);
}

static void a_commit_may_be_shorter_than_its_room(void **state)
{
	static const size_t wanted[] = {1, 32, 33, 512, 513, SHM_CHUNK};
	struct pair pair;

	pair_open(&pair, NULL);
	for (uint64_t number = 0; number < 300; number++) {
		size_t length = wanted[number % COUNT(wanted)];
		void *room = shm_reserve(pair.a.conn, 1, &length);
		struct weft_header header;

		assert_non_null(room);
		assert_int_equal(length, wanted[number % COUNT(wanted)]);
		length = length * (number % 5) / 4;
		mock_fill(room, length, number);
		header = mock_header(number, length);
		shm_commit(pair.a.conn, &header, length);
		assert_int_equal(shm_poll(pair.b.iface), 1);
	}
	pair_close(&pair);
}

static void deliver_may_send(void **state)
{
	struct pair pair;

	pair_open(&pair, NULL);
	pair.b.echoes = true;
	for (size_t length = 1; length <= SHM_CHUNK; length *= 2) {
		for (int i = 0; i < 2; i++)
			assert_int_equal(mock_send(&pair.a, length), WEFT_DONE);
		mock_drain(&pair.b);
		mock_drain(&pair.a);
		assert_int_equal(pair.a.received, pair.a.sent);
	}
	pair_close(&pair);
}

static void an_endpoint_reaches_itself(void **state)
{
	struct weft_offer offer;
	struct weft_peer self;

	mock_prepare(&self, NULL, &offer);
	assert_int_equal(mock_connect(&self, &offer), 0);
	for (size_t length = 1; length <= SHM_CHUNK; length *= 2) {
		assert_true(mock_flood(&self, length) > 0);
		mock_drain(&self);
		assert_int_equal(self.received, self.sent);
	}
	assert_int_equal(shm_arm(self.iface), WEFT_RETRY);
	assert_int_equal(shm_arm(self.iface), 0);
	mock_flood(&self, SHM_CHUNK);
	assert_int_equal(self.doorbells, 1);
	mock_disconnect(&self);
	assert_int_equal(self.iface->free_count, SHM_CHUNKS);
	mock_close(&self);
}

static void frames_wait_for_connect_and_outlive_their_sender(void **state)
{
	struct weft_offer from_a, from_b;
	struct pair pair;

	mock_prepare(&pair.a, NULL, &from_a);
	mock_prepare(&pair.b, NULL, &from_b);
	assert_int_equal(mock_connect(&pair.a, &from_b), 0);
	for (size_t length = 1; length <= SHM_CHUNK; length *= 2)
		assert_int_equal(mock_send(&pair.a, length), WEFT_DONE);
	mock_close(&pair.a);
	mock_idle(pair.b.iface);
	assert_int_equal(mock_connect(&pair.b, &from_a), 0);
	mock_drain(&pair.b);
	assert_int_equal(pair.b.received, pair.a.sent);
	assert_int_equal(pair.b.failure, 0);
	mock_close(&pair.b);
}

static void a_busy_ring_does_not_starve_another(void **state)
{
	struct weft_iface *hub = mock_open();
	struct pair pairs[2];

	for (size_t i = 0; i < COUNT(pairs); i++) {
		pair_open(&pairs[i], hub);
		mock_flood(&pairs[i].b, 8);
	}
	assert_in_range(shm_poll(hub), 2, SHM_SLOTS);
	for (size_t i = 0; i < COUNT(pairs); i++) {
		assert_true(pairs[i].a.received > 0);
		pair_close(&pairs[i]);
	}
	shm_iface_close(hub);
}

static void *converse_in_thread(void *peer)
{
	mock_converse(peer);
	return NULL;
}

/* ThreadSanitizer goes by address, so both ends must use the same mappings. */
static void borrow_mappings(struct weft_peer *peer, struct weft_peer *other)
{
	peer->conn->out = other->conn->in;
	peer->conn->segment = other->iface->segment;
}

static void threads_converse(void **state)
{
	struct weft_conn a, b;
	struct pair pair;
	pthread_t thread;
	int ends[2];

	pair_open(&pair, NULL);
	a = *pair.a.conn;
	b = *pair.b.conn;
	borrow_mappings(&pair.a, &pair.b);
	borrow_mappings(&pair.b, &pair.a);
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	pair.a.socket = ends[0];
	pair.b.socket = ends[1];
	mock_abort_on_failure(true);
	assert_int_equal(
		pthread_create(&thread, NULL, converse_in_thread, &pair.b), 0);
	mock_converse(&pair.a);
	pthread_join(thread, NULL);
	mock_abort_on_failure(false);
	assert_true(pair.a.doorbells + pair.b.doorbells > 0);
	pair.a.conn->out = a.out;
	pair.a.conn->segment = a.segment;
	pair.b.conn->out = b.out;
	pair.b.conn->segment = b.segment;
	pair_close(&pair);
}

static void processes_converse(void **state)
{
	struct weft_peer peer;
	pid_t child = mock_fork(&peer, NULL, mock_converse);

	mock_converse(&peer);
	mock_join(child);
	mock_close(&peer);
}

int run_ring_tests(void)
{
	const struct CMUnitTest ring[] = {
		cmocka_unit_test(every_length_arrives),
		cmocka_unit_test(a_full_ring_retries_and_recovers),
		cmocka_unit_test(byte_counts_wrap),
		cmocka_unit_test(a_commit_may_be_shorter_than_its_room),
		cmocka_unit_test(deliver_may_send),
		cmocka_unit_test(an_endpoint_reaches_itself),
		cmocka_unit_test(
			frames_wait_for_connect_and_outlive_their_sender),
		cmocka_unit_test(a_busy_ring_does_not_starve_another),
		cmocka_unit_test(threads_converse),
		cmocka_unit_test(processes_converse),
	};

	return cmocka_run_group_tests(ring, NULL, NULL);
}
