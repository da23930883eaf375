/* The tcp transport alone, on the mock core. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../prov/tcp/wire.h"
#include "fixture.h"

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_pair, close_pair)

enum {
	BURST = 500,
	IDLE_PEERS = 200,
	LONG = (3 << 20) + 7,
};

static void send_all(size_t length)
{
	while (mock_send(&near, length) != WEFT_DONE) {
		mock_poll(near.iface);
		mock_poll(far.iface);
	}
}

static void frames_keep_their_order_in_any_pieces(void **state)
{
	static const size_t limits[] = {0, 7, 31, 33, 1000, 70000};
	static const size_t lengths[] = {
		0, 1, 8, 16384, 16385, 100, TCP_MAX_FRAME};

	for (size_t i = 0; i < COUNT(limits); i++) {
		write_limit = limits[i];
		for (size_t n = 0; n < 5 * COUNT(lengths); n++)
			send_all(lengths[n % COUNT(lengths)]);
		settle();
		/* The flusher reads the limit. */
		mock_poll(near.iface);
	}
}

static void a_lone_frame_is_not_held(void **state)
{
	for (long i = 1; i <= 20; i++) {
		assert_int_equal(mock_send(&near, 8), WEFT_DONE);
		assert_int_equal(writes, i);
		assert_int_equal(mock_transport->unsent(near.conn), 0);
		/* A poll or a pause, each ends a burst. */
		if (i < 10)
			mock_poll(near.iface);
		else
			usleep(100);
	}
	settle();
}

/* Nobody polls the sender.  A thread that loses its core starts a new burst. */
static void a_burst_leaves_by_itself_in_few_calls(void **state)
{
	struct pollfd arrival = {.fd = far.socket, .events = POLLIN};

	for (int i = 0; i < BURST; i++)
		send_all(8);
	while (far.received < near.sent) {
		assert_int_equal(poll(&arrival, 1, 20000), 1);
		mock_poll(far.iface);
	}
	assert_int_equal(mock_transport->unsent(near.conn), 0);
	assert_in_range(writes, 2, BURST / 5);
}

static void answers_leave_together_at_the_end_of_the_poll(void **state)
{
	for (int i = 0; i < 50; i++)
		send_all(8);
	mock_poll(near.iface);
	far.echoes = true;
	writes = 0;
	mock_poll(far.iface);
	assert_int_equal(far.sent, 50);
	assert_int_equal(writes, 1);
}

static void idle_peers_cost_a_poll_nothing(void **state)
{
	static struct weft_peer ours[IDLE_PEERS], theirs[IDLE_PEERS];

	for (int i = 0; i < IDLE_PEERS; i++) {
		join(&ours[i], &theirs[i]);
		assert_int_equal(mock_send(&ours[i], 8), WEFT_DONE);
	}
	while (mock_poll(far.iface))
		continue;
	reads = epoll_waits = 0;
	assert_int_equal(mock_poll(far.iface), 0);
	assert_int_equal(reads + epoll_waits, 2);
	for (int i = 0; i < IDLE_PEERS; i++) {
		assert_int_equal(theirs[i].received, 1);
		part(&ours[i]);
		part(&theirs[i]);
	}
}

static bool is_awake(const struct weft_peer *side)
{
	return poll(&(struct pollfd){side->route->epoll, POLLIN, 0}, 1, 0) > 0;
}

/* By then the connection has left the epoll set. */
static void a_frame_wakes_an_armed_interface(void **state)
{
	for (int i = 0; i < 100; i++) {
		send_all(8);
		settle();
	}
	assert_int_equal(mock_transport->arm(far.iface), 0);
	assert_false(is_awake(&far));
	send_all(8);
	assert_true(is_awake(&far));
}

static void a_stalled_peer_bounds_memory_and_lets_us_sleep(void **state)
{
	while (mock_send(&near, 1000) == WEFT_DONE)
		assert_true(near.sent < 100000);
	mock_poll(near.iface);
	assert_true(mock_transport->unsent(near.conn) > 0);
	assert_int_equal(mock_transport->arm(near.iface), 0);
	assert_false(is_awake(&near));
	while (mock_poll(far.iface))
		continue;
	assert_true(is_awake(&near));
	settle();
	assert_int_equal(mock_transport->unsent(near.conn), 0);
}

static void frames_come_before_the_failure(void **state)
{
	for (int i = 0; i < 100; i++)
		send_all(100);
	part(&near);
	mock_send(&far, 8);
	while (!far.failure)
		mock_poll(far.iface);
	assert_int_equal(far.received, 100);
	assert_int_equal(far.failure, -FI_ECONNRESET);
}

struct transfer {
	char *source, *sink;
	struct weft_memory *memory;
	struct weft_op op;
	struct weft_rma rma;
};

static void begin(struct transfer *transfer, size_t exposed)
{
	struct weft_packed_key packed;

	*transfer = (struct transfer){.source = malloc(LONG),
				      .sink = calloc(1, LONG + 1)};
	assert_true(transfer->source && transfer->sink);
	for (size_t i = 0; i < LONG; i++)
		transfer->source[i] = (char)(i % 251 + 1);
	assert_int_equal(mock_transport->expose(far.iface, transfer->sink,
						exposed, WEFT_ACCESS_WRITE,
						&transfer->memory, &packed,
						far.why),
			 0);
	transfer->rma = (struct weft_rma){.local = transfer->source,
					  .length = LONG,
					  .remote = (uintptr_t)transfer->sink,
					  .op = &transfer->op};
	assert_int_equal(mock_transport->unpack(near.conn, packed.data,
						packed.length,
						&transfer->rma.key),
			 0);
}

static void put(struct transfer *transfer)
{
	assert_int_equal(mock_transport->put(near.conn, &transfer->rma),
			 WEFT_POSTED);
}

/* Frames pass it meanwhile, and one follows it. */
static void finish(struct transfer *transfer)
{
	while (!transfer->op.completions) {
		mock_send(&near, 8);
		mock_poll(near.iface);
		mock_poll(far.iface);
	}
	send_all(8);
	settle();
}

static void end(struct transfer *transfer)
{
	mock_transport->release(near.iface, transfer->rma.key);
	mock_transport->conceal(far.iface, transfer->memory);
	free(transfer->source);
	free(transfer->sink);
}

static size_t count_landed(const struct transfer *transfer)
{
	size_t count = strlen(transfer->sink);

	assert_memory_equal(transfer->sink, transfer->source, count);
	return count;
}

/* Up to 512 bytes may be read along with the record of each segment. */
static void a_put_is_not_copied(void **state)
{
	for (int side = 0; side < 2; side++) {
		struct transfer transfer;

		begin(&transfer, LONG);
		watched = side ? transfer.sink : transfer.source;
		watched_size = LONG;
		watched_bytes = 0;
		put(&transfer);
		finish(&transfer);
		assert_int_equal(count_landed(&transfer), LONG);
		assert_in_range(watched_bytes, LONG - side * 4 * 512, LONG);
		end(&transfer);
	}
}

static void a_revoked_buffer_takes_no_more(void **state)
{
	struct transfer transfer;
	size_t landed;

	begin(&transfer, LONG);
	put(&transfer);
	mock_poll(far.iface);
	assert_int_equal(mock_transport->revoke(far.conn, transfer.memory),
			 WEFT_DONE);
	landed = count_landed(&transfer);
	finish(&transfer);
	assert_true(landed && landed < LONG);
	assert_int_equal(count_landed(&transfer), landed);
	end(&transfer);
}

static void a_put_out_of_bounds_ends_the_connection(void **state)
{
	struct transfer transfer;

	begin(&transfer, 1000);
	put(&transfer);
	mock_poll(far.iface);
	assert_int_equal(far.failure, -FI_ECONNABORTED);
	assert_int_equal(count_landed(&transfer), 0);
	part(&near);
	assert_int_equal(transfer.op.completions, 0);
	end(&transfer);
}

static void a_malformed_record_ends_the_connection(void **state)
{
	const struct tcp_record record = {.kind = TCP_RECORD_FRAME,
					  .length = TCP_MAX_FRAME + 1};

	send_all(8);
	assert_int_equal(write(near.socket, &record, sizeof(record)),
			 sizeof(record));
	mock_poll(far.iface);
	assert_int_equal(far.received, 1);
	assert_int_equal(far.failure, -FI_ECONNABORTED);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(frames_keep_their_order_in_any_pieces),
		CASE(a_lone_frame_is_not_held),
		CASE(a_burst_leaves_by_itself_in_few_calls),
		CASE(answers_leave_together_at_the_end_of_the_poll),
		CASE(idle_peers_cost_a_poll_nothing),
		CASE(a_frame_wakes_an_armed_interface),
		CASE(a_stalled_peer_bounds_memory_and_lets_us_sleep),
		CASE(frames_come_before_the_failure),
		CASE(a_put_is_not_copied),
		CASE(a_revoked_buffer_takes_no_more),
		CASE(a_put_out_of_bounds_ends_the_connection),
		CASE(a_malformed_record_ends_the_connection),
	};

	if (argc != 2) {
		print_error("usage: %s libweft-tcp.so\n", argv[0]);
		return 2;
	}
	mock_load(argv[1]);
	mock_polls_only = true;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
