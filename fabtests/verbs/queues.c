/* The verbs transport's queues and buffers, in states that an application
 * cannot bring about at will. */
#include <malloc.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "fixture.h"

static void frames_of_every_kind(void **state)
{
	struct pair pair = open_pair();
	const size_t lengths[] = {
		0,    1,    196,   197,	  4096,
		8424, 8425, 16872, 16873, pair.near->route->info.max_frame};

	for (size_t i = 0; i < COUNT(lengths); i++)
		stream(pair, lengths[i] > 4096 ? 40 : 150, lengths[i]);
}

static void smallest_queues(void **state)
{
	struct pair pair;

	set_smallest_queues();
	pair = open_pair();
	stream(pair, 40, 8);
	stream(pair, 10, pair.near->route->info.max_frame);
}

/* Soft-RoCE would take any number of unsignalled requests. */
static void send_queue_fills(void **state)
{
	struct pair pair;

	mock_set("verbs_tx_depth", 20);
	mock_set("verbs_inline", 1024); /* more than Soft-RoCE takes */
	pair = open_pair();
	while (fixture_send(pair.near, 8))
		assert_true(pair.near->sent <= 20);
	assert_int_equal(pair.near->sent, 20);
	stream(pair, 100, 8);
}

static void stopped_peers_starve_nobody(void **state)
{
	struct weft_route *sender;
	struct pair stopped[6];

	mock_set("verbs_rx_depth", 2);
	mock_set("verbs_tx_buffers", 8);
	mock_set("verbs_ack_timeout", 14); /* 8 of these are 0.5 s */
	sender = fixture_open();
	for (size_t i = 0; i < COUNT(stopped); i++) {
		stopped[i] = join(sender, fixture_open());
		stopped[i].far->route->stopped = true;
		for (int tries = 0; tries < 50; tries++) {
			fixture_send(stopped[i].near, 16000);
			fixture_step();
		}
		assert_in_range(stopped[i].near->sent, 2, 49);
	}
	stream(join(sender, fixture_open()), 20, 1000);
	run_for(1);
	for (size_t i = 0; i < COUNT(stopped); i++) {
		stopped[i].far->route->stopped = false;
		stream(stopped[i], 1, 1000);
	}
}

/* More peers than the first completion queue has room for. */
static void many_peers_are_cheap(void **state)
{
	struct weft_route *near = fixture_open();
	struct weft_route *far = fixture_open();
	long resident = status_kib("VmRSS:"), pinned = status_kib("VmPin:");
	struct pair pairs[100];

	for (size_t i = 0; i < COUNT(pairs); i++)
		pairs[i] = join(near, far);
	for (size_t i = 0; i < COUNT(pairs); i++)
		assert_true(fixture_send(pairs[i].near, 8));
	for (size_t i = 0; i < COUNT(pairs); i++)
		stream(pairs[i], 1, 1000);
	stream(pairs[COUNT(pairs) - 1], 200, 8);
	resident = (status_kib("VmRSS:") - resident) / (long)(2 * COUNT(pairs));
	pinned = (status_kib("VmPin:") - pinned) / (long)(2 * COUNT(pairs));
	print_message("# for each peer, %ld KiB resident and %ld pinned\n",
		      resident, pinned);
	assert_in_range(resident, 1, 127);
	assert_in_range(pinned, 1, 95);
}

static void endpoint_locks_little(void **state)
{
	long before = status_kib("VmPin:");

	mock_set("verbs_rx_depth", 96); /* the default under a limit of 8 MiB */
	fixture_open();
	assert_in_range(status_kib("VmPin:") - before, 1, 2 * KIB - 1);
}

static void disconnect_returns_buffers(void **state)
{
	struct weft_route *near, *far;
	size_t before;

	mock_set("verbs_rx_depth", 4);
	mock_set("verbs_tx_buffers", 8);
	near = fixture_open();
	far = fixture_open();
	before = mallinfo2().uordblks;
	for (int round = 0; round < 12; round++) {
		struct pair pair = join(near, far);

		while (fixture_send(pair.near, 8000))
			;
		mock_disconnect(pair.far);
		mock_disconnect(pair.near);
		fixture_step();
	}
	/* The 24 connections hold 3 KiB each until they are destroyed. */
	while (mallinfo2().uordblks > before + 16 * (size_t)KIB)
		fixture_step();
	stream(join(near, far), 50, 8000);
}

/* Nobody polls an interface whose connections have all gone. */
static void draining_queue_pairs_count_and_go(void **state)
{
	static struct weft_offer offer;
	struct weft_route *near, *far = fixture_open();
	struct weft_peer extra = {0};
	long pinned;

	mock_set("verbs_queue_pairs", 2);
	near = fixture_open();
	pinned = status_kib("VmPin:");
	for (int round = 0; round < 5; round++) {
		struct pair pairs[] = {join(near, far), join(near, far)};

		assert_int_equal(mock_transport->prepare(near->iface, &extra,
							 &offer, &extra.conn,
							 extra.why),
				 -FI_ENOSPC);
		for (int i = 0; i < 2; i++) {
			stream((struct pair){pairs[i].far, pairs[i].near}, 150,
			       8);
			mock_disconnect(pairs[i].near);
			mock_disconnect(pairs[i].far);
		}
		usleep(10000);
	}
	assert_in_range(status_kib("VmPin:") - pinned, 0, 256);
}

static void arm_announces_a_frame(void **state)
{
	struct pair pair = open_pair();
	struct weft_route *far = pair.far->route;
	struct epoll_event event;

	for (int round = 0; round < 5; round++) {
		assert_int_equal(mock_transport->arm(far->iface), 0);
		assert_int_equal(epoll_wait(far->epoll, &event, 1, 0), 0);
		assert_true(fixture_send(pair.near, 8));
		assert_int_equal(epoll_wait(far->epoll, &event, 1, 30000), 1);
		assert_int_equal(mock_transport->arm(far->iface), WEFT_RETRY);
		assert_int_equal(mock_transport->poll(far->iface), 1);
		assert_int_equal(pair.far->received, round + 1);
	}
}

static void malformed_offers(void **state)
{
	static struct weft_offer good, bad;
	struct pair self;
	char why[WEFT_REASON_SIZE];

	self.near = self.far = fixture_prepare(fixture_open(), &good);
	for (int kind = 0; kind < 4; kind++) {
		bad = good;
		if (kind < 2)
			bad.length = kind ? sizeof(bad.data) : 0;
		else
			memset(bad.data, kind == 2 ? 0 : 0xff, bad.length);
		assert_int_equal(
			mock_transport->connect(self.near->conn, &bad, why),
			-FI_EINVAL);
		assert_non_null(strstr(why, "malformed"));
	}
	assert_int_equal(mock_transport->connect(self.near->conn, &good, why),
			 0);
	stream(self, 10, 8);
}

static void malformed_frames(void **state)
{
	/* Immediate data has the kind in its top byte. */
	const struct {
		uint32_t immediate;
		const char *why;
	} faults[] = {
		{0x01000000, "malformed fragment"}, /* that never end */
		{0x03000000, "malformed frame"},    /* a long notice */
		{0x06fff000, "credit"},		    /* more than it had */
		{0xff000000, "malformed frame"},
	};
	struct pair good = open_pair();

	for (size_t i = 0; i < COUNT(faults); i++) {
		struct pair pair = join(good.near->route, good.far->route);

		spy.immediate = faults[i].immediate;
		for (int frames = 0; frames < 5; frames++)
			assert_true(fixture_send(pair.near, 8000));
		spy.immediate = 0;
		while (!pair.far->failure)
			fixture_step();
		assert_non_null(strstr(pair.far->why, faults[i].why));
		assert_int_equal(pair.far->received, 0);
	}
	stream(good, 10, 8);
}

static void silent_peer_fails(void **state)
{
	struct pair pair;

	mock_set("verbs_ack_timeout", 12);
	mock_set("verbs_resends", 3);
	pair = open_pair();
	mock_disconnect(pair.far);
	assert_true(fixture_send(pair.near, 8));
	assert_true(fixture_send(pair.near, 8));
	while (!pair.near->failure)
		fixture_step();
	assert_int_equal(pair.near->failure, -FI_EHOSTUNREACH);
	assert_false(fixture_send(pair.near, 8));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest cases[] = {
		CASE(frames_of_every_kind),
		CASE(smallest_queues),
		CASE(send_queue_fills),
		CASE(stopped_peers_starve_nobody),
		CASE(many_peers_are_cheap),
		CASE(endpoint_locks_little),
		CASE(disconnect_returns_buffers),
		CASE(draining_queue_pairs_count_and_go),
		CASE(arm_announces_a_frame),
		CASE(malformed_offers),
		CASE(malformed_frames),
		CASE(silent_peer_fails),
	};

	fixture_load(argc, argv);
	return cmocka_run_group_tests(cases, NULL, NULL);
}
