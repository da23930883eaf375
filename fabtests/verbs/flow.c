/* The verbs transport's credit and doorbells. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "target.h"

enum {
	SENDERS = 16,
	LONG_FRAME = 32 * KIB,
};

static long not_ready_count(void)
{
	long count = spy_not_ready_count();

	if (count < 0)
		skip();
	return count;
}

/* How many frames the near end can send to a far end that is not polled. */
static int window_of(struct pair pair)
{
	uint64_t before = pair.near->sent;

	pair.far->route->stopped = true;
	do
		while (mock_transport->unsent(pair.near->conn))
			fixture_step();
	while (fixture_send(pair.near, 8));
	pair.far->route->stopped = false;
	stream(pair, 0, 0);
	return (int)(pair.near->sent - before);
}

/* What is owed may be up to half of it. */
static void expect_deep_window(struct pair pair, int least)
{
	stream(pair, 600, 8);
	assert_in_range(window_of(pair), least / 2, 256);
}

/* Anything that can take a receive buffer, or might be thought to. */
static void act_at_random(struct pair pair, struct target target,
			  struct weft_op *op, unsigned int *seed)
{
	static const size_t lengths[] = {0, 8, 8, 8, 8, 500, 9000, LONG_FRAME};
	struct weft_rma rma = target_rma(target, seed, sizeof(*seed), op);
	unsigned int choice = rand_r(seed) % (COUNT(lengths) + 4);

	if (choice < COUNT(lengths))
		fixture_send(pair.near, lengths[choice]);
	else if (choice == COUNT(lengths))
		mock_transport->unsent(pair.near->conn);
	else if (choice == COUNT(lengths) + 1)
		fixture_send(pair.far, 8);
	else
		mock_transport->put_data(pair.near->conn, &rma,
					 (uint64_t)1 << choice % 2 * 32);
}

static void flood(int rounds)
{
	struct weft_route *receiver = fixture_open(), *senders[2];
	long before = not_ready_count();
	struct pair pairs[SENDERS];
	struct weft_op op = {0};
	struct target target;
	unsigned int seed = 1;

	for (size_t i = 0; i < COUNT(senders); i++)
		senders[i] = fixture_open();
	for (int i = 0; i < SENDERS; i++)
		pairs[i] = join(senders[i % 2], receiver);
	target = target_open(pairs[0], 8);
	for (int round = 0; round < rounds; round++) {
		for (int i = 0; i < 2 * SENDERS; i++)
			act_at_random(pairs[i / 2], target, &op, &seed);
		receiver->stopped = round % 4;
		fixture_step();
	}
	receiver->stopped = false;
	for (int i = 0; i < SENDERS; i++) {
		assert_true(pairs[i].far->received > 0);
		stream(pairs[i], 1, LONG_FRAME);
		stream((struct pair){pairs[i].far, pairs[i].near}, 1, 8);
		while (mock_transport->unsent(pairs[i].near->conn))
			fixture_step();
	}
	assert_true(op.completions > 0);
	assert_int_equal(not_ready_count(), before);
	target_close(pairs[0], target);
}

static void incast_finds_buffers_ready(void **state)
{
	flood(300);
}

static void so_it_does_with_the_smallest_queues(void **state)
{
	set_smallest_queues();
	flood(300);
}

static void one_stream_gets_a_deep_window(void **state)
{
	mock_set("verbs_rx_depth", 256);
	expect_deep_window(open_pair(), 128);
}

static void idle_peers_give_their_loans_back(void **state)
{
	struct weft_route *receiver, *sender;
	struct pair idle[12], busy;

	mock_set("verbs_rx_depth", 256);
	receiver = fixture_open();
	sender = fixture_open();
	for (size_t i = 0; i < COUNT(idle); i++) {
		idle[i] = join(sender, receiver);
		stream(idle[i], 100, 8);
	}
	busy = join(sender, receiver);
	run_for(0.2);
	expect_deep_window(busy, 64);
	assert_in_range(window_of(idle[0]), 1, 3);
	for (size_t i = 0; i < COUNT(idle); i++)
		stream(idle[i], 10, LONG_FRAME);
}

/* As reads and atomics are, when the processor serves them. */
static void answered_frames_earn_a_loan(void **state)
{
	struct weft_route *receiver, *sender;
	struct pair busy;

	mock_set("verbs_rx_depth", 256);
	receiver = fixture_open();
	sender = fixture_open();
	for (int i = 0; i < SENDERS; i++)
		stream(join(sender, receiver), 1, 8);
	busy = join(sender, receiver);
	run_for(0.1);
	busy.far->echoes = true;
	while (busy.near->sent < 330) {
		stream(busy, 1, 8);
		stream((struct pair){busy.far, busy.near}, 0, 0);
	}
	busy.far->echoes = false;
	assert_in_range(window_of(busy), 32, 256);
}

static void stopped_peers_keep_only_their_own_loans(void **state)
{
	struct weft_route *receiver, *stopped;
	struct pair pair;

	mock_set("verbs_rx_depth", 256);
	receiver = fixture_open();
	stopped = fixture_open();
	pair = join(stopped, receiver);
	stream(pair, 600, 8);
	stopped->stopped = true;
	run_for(0.2);
	expect_deep_window(join(fixture_open(), receiver), 64);
	stopped->stopped = false;
	stream(pair, 200, 8);
}

static void credit_wakes_a_sleeping_sender(void **state)
{
	struct pair pair = open_pair();
	struct weft_route *near = pair.near->route;
	struct epoll_event event;

	pair.far->route->stopped = true;
	do
		while (mock_transport->unsent(pair.near->conn))
			fixture_step();
	while (fixture_send(pair.near, 8));
	while (mock_transport->arm(near->iface))
		mock_poll(near->iface);
	assert_int_equal(epoll_wait(near->epoll, &event, 1, 0), 0);
	while (pair.far->received < pair.near->sent)
		mock_poll(pair.far->route->iface);
	assert_int_equal(epoll_wait(near->epoll, &event, 1, 30000), 1);
	assert_true(mock_poll(near->iface) > 0);
	assert_true(fixture_send(pair.near, 8));
}

/* The last fragment waits for credit. */
static void a_frame_is_unsent_until_all_of_it_has_gone(void **state)
{
	struct pair pair;

	mock_set("verbs_rx_depth", 2);
	pair = open_pair();
	pair.far->route->stopped = true;
	assert_true(fixture_send(pair.near, LONG_FRAME));
	run_for(0.1);
	assert_true(mock_transport->unsent(pair.near->conn) > 0);
	assert_false(fixture_send(pair.near, 0));
	pair.far->route->stopped = false;
	while (mock_transport->unsent(pair.near->conn))
		fixture_step();
	mock_disconnect(pair.near);
	stream(pair, 0, 0);
}

static void lone_frames_go_at_once(void **state)
{
	struct pair pair = open_pair();

	stream(pair, 300, 8);
	run_for(0.05);
	spy_forget();
	for (int i = 1; i <= 20; i++) {
		assert_true(fixture_send(pair.near, 8));
		assert_int_equal(spy.doorbells, i);
	}
	spy_forget();
	assert_true(fixture_send(pair.near, LONG_FRAME));
	assert_int_equal(spy.requests, 4);
	assert_int_equal(spy.doorbells, 1);
}

static void a_backlog_shares_doorbells(void **state)
{
	struct pair pair = open_pair();

	spy_forget();
	stream(pair, 2000, 8);
	print_message("# %d doorbells for %d requests\n", spy.doorbells,
		      spy.requests);
	assert_true(4 * spy.doorbells < spy.requests);
}

static void sleeping_leaves_nothing_unposted(void **state)
{
	struct pair pair;

	mock_set("verbs_tx_depth", 20);
	pair = open_pair();
	while (fixture_send(pair.near, 8))
		;
	usleep(100000);
	assert_int_equal(mock_poll(pair.near->route->iface), 2);
	spy_forget();
	for (int i = 0; i < 5; i++)
		assert_true(fixture_send(pair.near, 8));
	assert_int_equal(spy.requests, 1);
	assert_true(pair.near->route->needs_poll);
	mock_transport->arm(pair.near->route->iface);
	assert_int_equal(spy.requests, 5);
	assert_int_equal(spy.doorbells, 2);
}

static void replies_share_a_doorbell(void **state)
{
	struct pair pair = open_pair();

	pair.far->echoes = true;
	for (int i = 0; i < 10; i++)
		assert_true(fixture_send(pair.near, 8));
	while (mock_transport->unsent(pair.near->conn))
		mock_poll(pair.near->route->iface);
	spy_forget();
	assert_int_equal(mock_poll(pair.far->route->iface), 10);
	assert_int_equal(spy.requests, 10);
	assert_int_equal(spy.doorbells, 1);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest cases[] = {
		CASE(incast_finds_buffers_ready),
		CASE(so_it_does_with_the_smallest_queues),
		CASE(one_stream_gets_a_deep_window),
		CASE(idle_peers_give_their_loans_back),
		CASE(answered_frames_earn_a_loan),
		CASE(stopped_peers_keep_only_their_own_loans),
		CASE(credit_wakes_a_sleeping_sender),
		CASE(a_frame_is_unsent_until_all_of_it_has_gone),
		CASE(lone_frames_go_at_once),
		CASE(a_backlog_shares_doorbells),
		CASE(sleeping_leaves_nothing_unposted),
		CASE(replies_share_a_doorbell),
	};

	fixture_load(argc, argv);
	return cmocka_run_group_tests(cases, NULL, NULL);
}
