/* The verbs transport's queues and buffers, in states that an application
 * cannot bring about at will.  Usage: queues LIBWEFT-VERBS.SO [PATTERN] */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture.h"

enum {
	KIB = 1024,
	MIB = 1024 * KIB
};

struct pair {
	struct weft_peer *near, *far;
};

static struct pair join(struct weft_route *near, struct weft_route *far)
{
	struct pair pair;

	fixture_connect(near, far, &pair.near, &pair.far);
	return pair;
}

static struct pair open_pair(void)
{
	struct weft_route *near = fixture_open();

	return join(near, fixture_open());
}

static void stream(struct pair pair, int count, size_t length)
{
	for (int i = 0; i < count; i++)
		while (!fixture_send(pair.near, length))
			fixture_step();
	while (pair.far->received < pair.near->sent)
		fixture_step();
	assert_int_equal(pair.near->failure, 0);
}

static void run_for(double seconds)
{
	for (double end = fixture_seconds() + seconds; fixture_seconds() < end;)
		fixture_step();
}

static long status_kib(const char *field)
{
	FILE *file = fopen("/proc/self/status", "r");
	char line[256];
	long kib = -1;

	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, field, strlen(field)))
			kib = strtol(line + strlen(field), NULL, 10);
	fclose(file);
	assert_true(kib >= 0);
	return kib;
}

static void frames_of_every_kind(void **state)
{
	struct pair pair = open_pair();
	const size_t lengths[] = {0,   1,    196,
				  197, 4096, pair.near->route->info.max_frame};

	for (size_t i = 0; i < COUNT(lengths); i++)
		stream(pair, 150, lengths[i]);
}

static void smallest_queues(void **state)
{
	mock_set("verbs_tx_depth", 2);
	mock_set("verbs_rx_depth", 2);
	mock_set("verbs_tx_buffers", 1);
	mock_set("verbs_inline", 0);
	stream(open_pair(), 40, 8);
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
			fixture_send(stopped[i].near, 1000);
			fixture_step();
		}
		assert_in_range(stopped[i].near->sent, 3, 49);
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
	long before = status_kib("VmRSS:");
	struct pair pairs[100];
	long each;

	for (size_t i = 0; i < COUNT(pairs); i++)
		pairs[i] = join(near, far);
	for (size_t i = 0; i < COUNT(pairs); i++)
		assert_true(fixture_send(pairs[i].near, 8));
	for (size_t i = 0; i < COUNT(pairs); i++)
		stream(pairs[i], 1, 1000);
	stream(pairs[COUNT(pairs) - 1], 200, 8);
	each = (status_kib("VmRSS:") - before) / (long)(2 * COUNT(pairs));
	print_message("# %ld KiB for each peer\n", each);
	assert_in_range(each, 1, 63);
}

static void endpoint_locks_little(void **state)
{
	long before = status_kib("VmPin:");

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

/* Memory at the far end, open to the near end. */
struct target {
	uint8_t *base;
	size_t length;
	struct weft_memory *memory;
	struct weft_key *key;
};

static uint8_t *map(void *at, size_t length)
{
	long address = syscall(
		SYS_mmap, at, length, PROT_READ | PROT_WRITE,
		MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);

	assert_true(address != -1);
	return (uint8_t *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static struct target target_open(struct pair pair, size_t length)
{
	struct target target = {.base = map(NULL, length), .length = length};
	struct weft_packed_key packed;
	char why[WEFT_REASON_SIZE];

	const struct weft_reg reg = {.base = target.base,
				     .length = length,
				     .dmabuf = -1,
				     .access = WEFT_ACCESS_READ |
					       WEFT_ACCESS_WRITE |
					       WEFT_ACCESS_ATOMIC};

	if (mock_transport->reg(pair.far->route->info.pd, &reg, &target.memory,
				&packed, why))
		fail_msg("%s", why);
	assert_int_equal(mock_transport->unpack(pair.near->conn, packed.data,
						packed.length, &target.key),
			 0);
	return target;
}

static void target_close(struct pair pair, struct target target)
{
	mock_transport->release(pair.near->route->iface, target.key);
	if (target.memory)
		mock_transport->dereg(pair.far->route->info.pd, target.memory);
	munmap(target.base, target.length);
}

typedef int mover(struct weft_conn *conn, const struct weft_rma *rma);

static void start(struct pair pair, mover *how, struct target target,
		  void *local, size_t length, struct weft_op *op)
{
	const struct weft_rma rma = {.local = local,
				     .length = length,
				     .remote = (uintptr_t)target.base,
				     .key = target.key,
				     .op = op};

	assert_int_equal(how(pair.near->conn, &rma), WEFT_POSTED);
}

static void move(struct pair pair, mover *how, struct target target,
		 void *local, size_t length)
{
	struct weft_op op = {0};

	start(pair, how, target, local, length, &op);
	while (!op.completions && !pair.near->failure)
		fixture_step();
	assert_int_equal(op.completions, 1);
	assert_true(!memcmp(local, target.base, length));
}

/* Each transfer finds new pages at the old address, mapped by system call. */
static void remapped_buffers(void **state)
{
	const size_t lengths[] = {1,	 220,	221,	       8193,
				  32768, 32769, 3 * MIB + 4097};
	struct pair pair = open_pair();
	struct target target = target_open(pair, lengths[COUNT(lengths) - 1]);
	uint8_t *local = map(NULL, target.length);
	long pinned = status_kib("VmPin:");

	for (size_t i = 0; i < COUNT(lengths); i++) {
		for (size_t at = 0; at < lengths[i]; at++)
			local[at] = 1 + i + at % 241;
		mprotect(local, target.length, PROT_READ);
		move(pair, mock_transport->put, target, local, lengths[i]);
		move(pair, mock_transport->get, target,
		     map(local, target.length), lengths[i]);
		assert_int_equal(local[0], 1 + i);
		map(local, target.length);
	}
	assert_int_equal(status_kib("VmPin:"), pinned);
	munmap(local, target.length);
	target_close(pair, target);
}

static void disconnect_drops_transfers(void **state)
{
	struct pair pair = open_pair();
	struct target target = target_open(pair, 4 * (size_t)MIB);
	uint8_t *local = map(NULL, target.length);
	long pinned = status_kib("VmPin:");
	struct weft_op op = {0};

	start(pair, mock_transport->get, target, local, 100, &op);
	start(pair, mock_transport->get, target, local, target.length, &op);
	mock_disconnect(pair.near);
	assert_int_equal(status_kib("VmPin:"), pinned);
	munmap(local, target.length);
	run_for(0.3);
	assert_int_equal(op.completions, 0);
	target_close(pair, target);
}

static void stale_key_breaks_one_connection(void **state)
{
	struct pair pair = open_pair();
	struct pair other = join(pair.near->route, pair.far->route);
	struct target target = target_open(pair, 8);
	struct weft_op op = {0};
	uint8_t byte = 1;

	mock_transport->dereg(pair.far->route->info.pd, target.memory);
	target.memory = NULL;
	start(pair, mock_transport->put, target, &byte, 1, &op);
	while (!pair.near->failure)
		fixture_step();
	assert_int_equal(op.completions, 0);
	assert_int_equal(target.base[0], 0);
	stream(other, 100, 8);
	target_close(pair, target);
}

static void atomics_keep_order(void **state)
{
	struct pair pair = open_pair();
	struct target target = target_open(pair, 8);
	struct weft_op op = {0};
	uint64_t old[99];

	for (uint64_t i = 0; i < COUNT(old); i++) {
		const uint32_t kinds[] = {WEFT_ATOMIC_ADD, WEFT_ATOMIC_CSWAP,
					  WEFT_ATOMIC_READ};
		/* Each three take the value from i to i + 3. */
		const struct weft_atomic atomic = {
			.kind = kinds[i % 3],
			.width = 8,
			.operand = i % 3 ? i + 2 : 1,
			.compare = i,
			.result = &old[i],
			.remote = (uintptr_t)target.base,
			.key = target.key,
			.op = &op,
		};

		while (mock_transport->atomic(pair.near->conn, &atomic) ==
		       WEFT_RETRY)
			fixture_step();
	}
	while (op.completions < (int)COUNT(old))
		fixture_step();
	for (uint64_t i = 0; i < COUNT(old); i++)
		assert_int_equal(old[i], i % 3 == 2 ? i + 1 : i);
	target_close(pair, target);
}

static void disconnect_drops_an_atomic(void **state)
{
	struct pair pair = open_pair();
	struct target target = target_open(pair, 8);
	struct weft_op op = {0};
	uint64_t old = 7;
	const struct weft_atomic atomic = {
		.kind = WEFT_ATOMIC_READ,
		.width = 8,
		.result = &old,
		.remote = (uintptr_t)target.base,
		.key = target.key,
		.op = &op,
	};

	/* On Soft-RoCE the write holds the atomic back. */
	start(pair, mock_transport->put, target, (uint8_t *)&old, 8, &op);
	assert_int_equal(mock_transport->atomic(pair.near->conn, &atomic),
			 WEFT_POSTED);
	mock_disconnect(pair.near);
	run_for(0.3);
	assert_int_equal(op.completions, 0);
	assert_int_equal(old, 7);
	target_close(pair, target);
}

#define CASE(name) cmocka_unit_test_teardown(name, fixture_clear)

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
		CASE(arm_announces_a_frame),
		CASE(malformed_offers),
		CASE(silent_peer_fails),
		CASE(remapped_buffers),
		CASE(disconnect_drops_transfers),
		CASE(stale_key_breaks_one_connection),
		CASE(atomics_keep_order),
		CASE(disconnect_drops_an_atomic),
	};

	if (argc < 2) {
		fprintf(stderr, "usage: queues LIBWEFT-VERBS.SO [PATTERN]\n");
		return 2;
	}
	mock_load(argv[1]);
	cmocka_set_test_filter(argv[2]);
	return cmocka_run_group_tests(cases, NULL, NULL);
}
