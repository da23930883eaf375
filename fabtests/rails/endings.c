/* How connections with rails end, and begin again. */
#include <stdlib.h>
#include <unistd.h>

#include "rig.h"

enum {
	NOBODY = 65534,
	LAST_WORDS = 8
};

static struct op *post_long_send(struct node *node)
{
	return POST(node, OP_TSEND, .peer = 1, .len = rig_long_size(),
		    .buf = buffer_filled(rig_long_size(), 1));
}

RAIL_CASE(endings, all_rails_lost)
{
	struct node *node;

	rig_enter();
	setenv("FI_WEFT_TIMEOUT", "3s", 1);
	node = rig_start();
	node->expects_loss = true;
	job_barrier();
	if (job_rank == 0) {
		rig_cut(0);
		rig_cut(1);
		expect_failure(post_long_send(node), "peer");
	}
	job_barrier();
}

/* Rank 0 kills rank 1, which has a send waiting for it. */
static void expect_death(struct node *node, double seconds)
{
	struct op *send;
	double start;

	node->expects_loss = true;
	job_barrier();
	if (job_rank == 1)
		await_death(node);
	send = post_long_send(node);
	node_linger(node, 0.1);
	process_kill(1);
	start = test_seconds();
	expect_failure(send, "peer");
	CHECK(test_seconds() - start < seconds);
}

RAIL_CASE(endings, death)
{
	rig_enter();
	expect_death(rig_start(), PROMPTLY);
}

RAIL_CASE(endings, death_after_a_failover)
{
	struct node *node;

	rig_enter();
	node = rig_start();
	if (job_rank == 0)
		rig_cut(0);
	rig_send(node, 0, rig_long_size());
	expect_death(node, PROMPTLY);
}

/* Nobody has missed the rail yet, so it brings no news of the death. */
RAIL_CASE(endings, death_with_a_silent_rail)
{
	struct node *node;

	rig_enter();
	node = rig_start();
	if (job_rank == 0)
		rig_cut(1);
	expect_death(node, 5 * PROMPTLY);
}

RAIL_CASE(endings, closing_waits_for_the_failover)
{
	struct node *node;

	rig_enter();
	node = rig_start();
	job_barrier();
	if (job_rank == 0)
		rig_jam(0);
	for (uint64_t i = 0; i < LAST_WORDS; i++)
		if (job_rank == 0)
			RUN(node, OP_TSEND, .peer = 1, .buf = buffer_of_word(i),
			    .len = sizeof(i));
		else
			EQUAL(buffer_word(RUN(node, OP_TRECV, .len = sizeof(i),
					      .buf = buffer_new(sizeof(i)))
						  ->buf),
			      i);
	test_close(&node->ep->fid);
}

RAIL_CASE(endings, a_new_connection_takes_the_nics_that_work)
{
	struct node *first, *second, *third;

	rig_enter();
	first = rig_start();
	if (job_rank == 0)
		rig_cut(0);
	job_barrier();
	second = START(.caps = ALL_CAPS, .domain_of = first);
	rig_send(second, 0, 8);
	rig_expect_only(second, 1);
	if (job_rank == 0)
		rig_mend(0);
	job_barrier();
	third = START(.caps = ALL_CAPS, .domain_of = first);
	rig_settle(third);
	rig_expect_both(third);
}

/* Nothing shows which rail is at fault, so none is given up. */
RAIL_CASE(sockets, a_short_outage_of_all)
{
	struct op *transfer;
	struct node *node;

	rig_enter();
	node = rig_start();
	job_barrier();
	for (int n = 0; job_rank == 0 && n < 2; n++)
		rig_jam(n);
	transfer = job_rank ? POST(node, OP_TRECV, .len = rig_long_size(),
				   .buf = buffer_new(rig_long_size()))
			    : post_long_send(node);
	node_linger(node, 3.5);
	CHECK(!transfer->done);
	for (int n = 0; job_rank == 0 && n < 2; n++)
		rig_mend(n);
	buffer_check(WAIT(transfer)->buf, rig_long_size(), 1);
	job_barrier();
}

RAIL_CASE(sockets, a_stopped_peer_loses_no_rail)
{
	size_t size = 64 * KIB;
	struct op *ops[128];
	struct node *node;

	rig_enter();
	node = rig_start();
	job_barrier();
	if (job_rank == 0)
		process_stop(1);
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		ops[i] = POST(node, job_rank ? OP_TRECV : OP_TSEND, .peer = 1,
			      .buf = job_rank ? buffer_new(size)
					      : buffer_filled(size, i),
			      .len = size);
	if (job_rank == 0) {
		node_linger(node, 3.5);
		process_resume(1);
	}
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		buffer_check(WAIT(ops[i])->buf, size, i);
	rig_expect_both(node);
	finish(node);
	EQUAL(stats_total("failovers"), 0);
}

/* Between two users the handshake takes TCP, here on loopback. */
RAIL_CASE(rdma, the_handshake_loses_its_interface)
{
	struct node *node;

	rig_enter();
	setenv("FI_WEFT_TIMEOUT", "4s", 1);
	setenv("FI_LOG_LEVEL", "warn", 1);
	log_capture();
	if (job_rank == 1)
		process_become(NOBODY);
	node = rig_start();
	if (job_rank == 0)
		process_shell("tc qdisc add dev lo root netem loss 100%%");
	node_linger(node, 12);
	if (job_rank == 0)
		process_shell("tc qdisc del dev lo root");
	rig_expect_both(node);
	{
		bool told = strstr(log_take(), "its rails carry on"), all[2];

		job_gather(&told, sizeof(told), all);
		CHECK(all[0] || all[1]);
	}
	expect_death(node, 4 + 2 * PROMPTLY);
}

/* Returns with the handshake's socket dead, long before anybody misses it. */
static struct node *start_and_jam_the_socket(void)
{
	struct node *node;

	rig_enter();
	if (job_rank == 1)
		process_become(NOBODY);
	node = rig_start();
	job_barrier();
	if (job_rank == 0)
		process_shell("tc qdisc add dev lo root netem loss 100%%");
	job_barrier();
	return node;
}

static void mend_the_socket(void)
{
	job_barrier();
	if (job_rank == 0)
		process_shell("tc qdisc del dev lo root");
	job_barrier();
}

/* A send that is claimed cannot be cancelled, and pings show that its receiver
 * runs. */
RAIL_CASE(rdma, cancelling_with_a_dead_socket)
{
	struct node *node = start_and_jam_the_socket();
	struct op *op;

	do
		op = job_rank
			     ? POST(node, OP_TRECV, .flags = FI_PEEK | FI_CLAIM)
			     : post_long_send(node);
	while (job_rank == 1 && op_status(op));
	job_barrier();
	if (job_rank == 0)
		op_cancel(op);
	node_linger(node, 2.5);
	mend_the_socket();
	if (job_rank == 1) {
		op->flags = FI_CLAIM;
		op->len = rig_long_size();
		op->buf = buffer_new(op->len);
		OK(op_try(node, op));
	}
	buffer_check(WAIT(op)->buf, rig_long_size(), 1);
	job_barrier();
}

RAIL_CASE(rdma, parking_with_a_dead_socket)
{
	struct node *node = start_and_jam_the_socket();
	struct node_name name = {.length = sizeof(name.bytes)};
	double start = test_seconds();
	bool parked = job_rank == 0;

	if (job_rank == 0) {
		OK(fi_av_lookup(node->av, node->peer[1], name.bytes,
				&name.length));
		OK(fi_av_remove(node->av, &node->peer[1], 1, 0));
	}
	while (!parked && test_seconds() - start < 5 * PROMPTLY) {
		node_linger(node, 0.01);
		parked = !is_connected(node, 0);
	}
	mend_the_socket();
	CHECK(parked);
	if (job_rank == 0)
		node->peer[1] = node_insert(node, &name);
	rig_send(node, 0, 8);
	rig_send(node, 1, 8);
}
