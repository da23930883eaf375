/* Many peers on verbs, as applications see them. */
#include <glob.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_tagged.h>

#include "harness.h"
#include "spy.h"

enum {
	SENDERS = 16,
	FLOOD = 150,
	PEERS = 200,
	CAP = 16,
	MEMBERS = 14,
	LONG = 20000,
	NAMING = 1000,
	BATCH = 24,
	JOB = 100000,
};

/* All of them in one domain, with one queue. */
static void open_many(struct node **nodes, int count)
{
	for (int i = 0; i < count; i++)
		nodes[i] = OPEN(.caps = FI_TAGGED, .one_cq = true,
				.domain_of = i ? nodes[0] : NULL,
				.queues_of = i ? nodes[0] : NULL);
}

static void await_completions(struct node *node, long count, double pause)
{
	struct fi_cq_tagged_entry entries[16];
	struct fi_cq_err_entry error = {0};

	for (unsigned int turns = 0; count;) {
		ssize_t got =
			fi_cq_read(node->rx, entries, count < 16 ? count : 16);

		if (got == -FI_EAVAIL && fi_cq_readerr(node->rx, &error, 0) > 0)
			test_fail("%s",
				  fi_cq_strerror(node->rx, error.prov_errno,
						 error.err_data, NULL, 0));
		count -= got > 0 ? got : 0;
		test_pause(&turns, "a completion");
		if (pause && count)
			test_sleep(pause);
	}
}

static void *expect(struct node *node, uint64_t tag, size_t length)
{
	void *buffer = buffer_new(length);

	OK(fi_trecv(node->ep, buffer, length, NULL, FI_ADDR_UNSPEC, tag, 0,
		    NULL));
	return buffer;
}

static void send_buffer(struct node *node, fi_addr_t to, uint64_t tag,
			const void *buffer, size_t length)
{
	OK(fi_tsend(node->ep, buffer, length, NULL, to, tag, NULL));
}

/* Collective: rank 0's. */
static struct node_name hub_name(const struct node *hub)
{
	struct node_name mine = {0}, names[JOB_MAX];

	if (job_rank == 0)
		mine = node_name(hub);
	job_gather(&mine, sizeof(mine), names);
	return names[0];
}

static size_t flood_length(int index)
{
	return index % 50 == 49 ? LONG : 8 + index % 3 * 200;
}

TEST(incast, sixteen_senders_and_a_slow_receiver, 2)
{
	long before = spy_not_ready_count();
	struct node *nodes[SENDERS];
	void *buffers[SENDERS][FLOOD];
	struct node_name name;

	if (before < 0)
		test_skip("the device does not count it as Soft-RoCE does");
	open_many(nodes, job_rank ? SENDERS : 1);
	name = hub_name(nodes[0]);
	if (job_rank == 0) {
		for (int i = 0; i < FLOOD; i++)
			for (int from = 0; from < SENDERS; from++)
				buffers[from][i] =
					expect(nodes[0], from, flood_length(i));
		job_barrier();
		await_completions(nodes[0], SENDERS * FLOOD, 0.005);
		for (int i = 0; i < FLOOD; i++)
			for (int from = 0; from < SENDERS; from++)
				buffer_check(buffers[from][i], flood_length(i),
					     from + i);
	} else {
		fi_addr_t hub = node_insert(nodes[0], &name);

		job_barrier();
		for (int i = 0; i < FLOOD; i++)
			for (int from = 0; from < SENDERS; from++)
				send_buffer(nodes[from], hub, from,
					    buffer_filled(flood_length(i),
							  from + i),
					    flood_length(i));
		await_completions(nodes[0], SENDERS * FLOOD, 0);
	}
	job_barrier();
	EQUAL(spy_not_ready_count() - before, 0);
}

TEST(eager, up_to_32_kib, 2)
{
	struct node *node = START(.caps = FI_TAGGED);
	const size_t length = 32 * KIB;

	/* No receive is posted, so only an eager send can complete. */
	if (job_rank == 0)
		RUN(node, OP_TSEND, .peer = 1, .buf = buffer_filled(length, 1),
		    .len = length);
	job_barrier();
	if (job_rank == 1)
		buffer_check(RUN(node, OP_TRECV, .buf = buffer_new(length),
				 .len = length)
				     ->buf,
			     length, 1);
}

/* For the usual limit of 8 MiB. */
TEST(memlock, four_endpoints_fit, 1)
{
	struct node *nodes[4];

	open_many(nodes, COUNT_OF(nodes));
	for (size_t i = 0; i < COUNT_OF(nodes); i++) {
		struct node_name name =
			node_name(nodes[(i + 1) % COUNT_OF(nodes)]);

		expect(nodes[i], 0, LONG);
		send_buffer(nodes[i], node_insert(nodes[0], &name), 0,
			    buffer_new(LONG), LONG);
	}
	await_completions(nodes[0], 2 * COUNT_OF(nodes), 0.002);
	EQUAL(spy.queue_pairs, 2 * COUNT_OF(nodes));
}

/* So that hundreds of endpoints fit in the guest. */
static void make_endpoints_small(const char *queue_pairs)
{
	setenv("FI_WEFT_VERBS_QUEUE_PAIRS", queue_pairs, 1);
	setenv("FI_WEFT_VERBS_RX_DEPTH", "4", 1);
	setenv("FI_WEFT_VERBS_TX_BUFFERS", "4", 1);
	unsetenv("FI_WEFT_STATS");
}

static size_t length_for(uint64_t peer)
{
	return peer % 40 == 0 ? 100000 : peer % 10 == 0 ? LONG : 100;
}

/* Each introduces itself, and then sends back what it gets. */
static void be_peers(const struct node_name *hub_address, int count)
{
	struct node *nodes[PEERS];
	void *buffers[PEERS];
	fi_addr_t hub;

	make_endpoints_small("2");
	open_many(nodes, count);
	hub = node_insert(nodes[0], hub_address);
	for (int i = 0; i < count; i++) {
		struct node_name *name = test_alloc(sizeof(*name));

		*name = node_name(nodes[i]);
		buffers[i] = expect(nodes[i], i, length_for(i));
		send_buffer(nodes[i], hub, NAMING + i, name, sizeof(*name));
	}
	await_completions(nodes[0], 2L * count, 0.05);
	for (int i = 0; i < count; i++)
		send_buffer(nodes[i], hub, i, buffers[i], length_for(i));
	await_completions(nodes[0], count, 0.05);
}

static void be_hub(struct node *node, int count)
{
	void *buffers[PEERS];

	for (int i = 0; i < count; i++)
		buffers[i] = expect(node, NAMING + i, sizeof(struct node_name));
	await_completions(node, count, 0.002);
	for (int i = 0; i < count; i++) {
		fi_addr_t peer = node_insert(node, buffers[i]);

		buffers[i] = expect(node, i, length_for(i));
		send_buffer(node, peer, i, buffer_filled(length_for(i), i),
			    length_for(i));
	}
	await_completions(node, 2L * count, 0.002);
	for (int i = 0; i < count; i++)
		buffer_check(buffers[i], length_for(i), i);
}

TEST(scale, two_hundred_peers_on_sixteen_queue_pairs, 2)
{
	struct node *hub = NULL;
	struct node_name name;

	setenv("FI_WEFT_VERBS_QUEUE_PAIRS", "16", 1);
	if (job_rank == 0)
		open_many(&hub, 1);
	name = hub_name(hub);
	if (hub) {
		be_hub(hub, PEERS);
		test_note("%d queue pairs made", spy.queue_pairs_made);
		EQUAL(spy.most_queue_pairs, CAP);
		CHECK(spy.queue_pairs_made >= PEERS);
	} else {
		be_peers(&name, PEERS);
	}
	job_barrier_passive();
}

/* Everybody is short at once, of the queue pairs that its own calls hold. */
TEST(scale, all_to_all_on_four_queue_pairs_each, 1)
{
	struct node *nodes[MEMBERS];
	void *buffers[MEMBERS][MEMBERS];

	make_endpoints_small("4");
	open_many(nodes, MEMBERS);
	for (int i = 0; i < MEMBERS; i++) {
		struct node_name name = node_name(nodes[i]);

		EQUAL(node_insert(nodes[0], &name), i);
	}
	for (int from = 0; from < MEMBERS; from++)
		for (int to = 0; to < MEMBERS; to++) {
			buffers[from][to] = expect(nodes[to], from, 100);
			send_buffer(nodes[from], to, from,
				    buffer_filled(100, from * MEMBERS + to),
				    100);
		}
	await_completions(nodes[0], 2L * MEMBERS * MEMBERS, 0.002);
	for (int from = 0; from < MEMBERS; from++)
		for (int to = 0; to < MEMBERS; to++)
			buffer_check(buffers[from][to], 100,
				     from * MEMBERS + to);
	test_note("%d queue pairs made", spy.queue_pairs_made);
	CHECK(spy.most_queue_pairs <= 4 * MEMBERS);
}

/* In bytes, but for the last two. */
struct cost {
	long heap, pinned, descriptors, queue_pairs;
};

static struct cost cost_so_far(void)
{
	struct mallinfo2 heap = mallinfo2();
	struct cost cost = {.heap = (long)(heap.uordblks + heap.hblkhd),
			    .queue_pairs = spy.queue_pairs};
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	glob_t files;

	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmPin:", 6))
			cost.pinned = strtol(line + 6, NULL, 10) << 10;
	fclose(status);
	OK(glob("/proc/self/fd/*", 0, NULL, &files));
	cost.descriptors = (long)files.gl_pathc;
	globfree(&files);
	return cost;
}

static struct cost cost_since(struct cost before, const char *what, int count)
{
	struct cost cost = cost_so_far();

	cost.heap -= before.heap;
	cost.pinned -= before.pinned;
	cost.descriptors -= before.descriptors;
	cost.queue_pairs -= before.queue_pairs;
	printf("# each %s: %ld bytes of heap, %ld pinned, %.2f descriptors, "
	       "%.2f queue pairs\n",
	       what, cost.heap / count, cost.pinned / count,
	       (double)cost.descriptors / count,
	       (double)cost.queue_pairs / count);
	fflush(stdout);
	return cost;
}

/* They call one at a time, so that the hub's queues do not grow. */
static void meet_batch(struct node **nodes, int first, struct node_name *names)
{
	bool is_hub = !nodes[1];

	for (int i = first; i < first + BATCH; i++) {
		if (is_hub) {
			OK(fi_trecv(nodes[0]->ep, &names[i], sizeof(*names),
				    NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
		} else {
			names[i] = node_name(nodes[i]);
			send_buffer(nodes[i], 0, 0, &names[i], sizeof(*names));
		}
		await_completions(nodes[0], 1, 0.005);
		if (is_hub)
			OK(fi_tinject(nodes[0]->ep, "", 0,
				      node_insert(nodes[0], &names[i]), 0));
		else
			RUN(nodes[i], OP_TRECV, .len = 0);
	}
	node_linger(nodes[0], 0.3);
	job_barrier();
}

/* What a second batch of peers adds to the first. */
static struct cost cost_of_peers(const char *queue_pairs, const char *what)
{
	struct node_name names[2 * BATCH], hub;
	struct node *nodes[2 * BATCH] = {0};
	struct cost cost;

	setenv("FI_WEFT_VERBS_QUEUE_PAIRS", queue_pairs, 1);
	if (job_rank)
		make_endpoints_small("2");
	open_many(nodes, job_rank ? 2 * BATCH : 1);
	hub = hub_name(nodes[0]);
	if (job_rank)
		node_insert(nodes[0], &hub);
	meet_batch(nodes, 0, names);
	cost = cost_so_far();
	job_barrier();
	meet_batch(nodes, BATCH, names);
	cost = job_rank ? (struct cost){0} : cost_since(cost, what, BATCH);
	job_barrier();
	return cost;
}

TEST(cost, of_a_connected_peer, 2)
{
	struct cost cost = cost_of_peers("896", "connected peer");

	EQUAL(cost.queue_pairs, job_rank ? 0 : BATCH);
	EQUAL(cost.descriptors, cost.queue_pairs);
	CHECK(cost.heap < (24L << 10) * BATCH);
	CHECK(cost.pinned < (80L << 10) * BATCH);
}

TEST(cost, of_a_parked_peer, 2)
{
	struct cost cost = cost_of_peers("4", "parked peer");

	CHECK(cost.queue_pairs < 4 && cost.descriptors < 4);
	CHECK(cost.heap < (4L << 10) * BATCH);
	CHECK(cost.pinned < 128L << 10);
}

/* The last is used, so that tables by address have their full size. */
TEST(cost, of_an_address, 1)
{
	struct node *node = START(.caps = FI_TAGGED);
	struct node_name name = node_name(node);
	fi_addr_t last = node->peer[0];
	struct cost cost;

	OK(fi_tinject(node->ep, "", 0, last, 0));
	RUN(node, OP_TRECV, .len = 0);
	cost = cost_so_far();
	for (int i = 0; i < JOB; i++)
		last = node_insert(node, &name);
	OK(fi_tinject(node->ep, "", 0, last, 0));
	RUN(node, OP_TRECV, .len = 0);
	cost = cost_since(cost, "address", JOB);
	CHECK(cost.heap < 128L * JOB);
	EQUAL(cost.pinned + cost.descriptors + cost.queue_pairs, 0);
}
