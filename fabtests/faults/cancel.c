/* Cancelling what waits for a peer that does not run. */
#include <stdlib.h>

#include "scene.h"

#define CANCEL(title) TEST(cancel, title, 2, .weft_only = true, .fatal = true)

/* The promised bound, for a transport that must end the connection. */
#define BOUND (2 + PROMPTLY)

/* With an rkey, a one-sided operation may succeed without the peer. */
static void cancel_work(const struct work *work, bool rkey_cached)
{
	double start = test_seconds();

	for (size_t i = 0; i < COUNT_OF(work->ops); i++)
		op_cancel(work->ops[i]);
	for (size_t i = 0; i < COUNT_OF(work->ops); i++) {
		struct op *op = work->ops[i];

		test_note("operation %zu", i);
		if (op_status(op) || !rkey_cached || op->kind < OP_WRITE)
			EQUAL(op_status(op), FI_ECANCELED);
	}
	CHECK(test_seconds() < start + BOUND);
}

/* The survivor clears its buffers once they are its own again.  Nothing may be
 * written to them, and the victim must not read them. */
static void with_a_stopped_peer(bool acquainted)
{
	struct scene scene = scene_start();
	struct node *node = scene.node;
	struct work work;

	node->expects_loss = true;
	if (acquainted)
		scene_exercise(&scene, OTHER);
	buffer_fill(scene.region->data, scene.region->size, 5);
	job_barrier();
	if (job_rank == SURVIVOR) {
		process_stop(VICTIM);
		work = work_post(&scene, VICTIM);
		node_linger(node, SETTLE);
		cancel_work(&work, acquainted);
		work_clear(&work);
		process_resume(VICTIM);
	} else {
		struct op *ops[] = {
			receive_blank(node, OP_TRECV, WORK_TAG, LARGE),
			receive_blank(node, OP_TRECV, WORK_TAG, LARGE)};

		job_barrier();
		node_linger(node, 5 * SETTLE);
		for (size_t i = 0; i < COUNT_OF(ops); i++) {
			op_cancel(ops[i]);
			if (!op_status(ops[i]))
				buffer_check(ops[i]->buf,
					     ops[i]->completion.entry.len,
					     WORK_TAG);
		}
	}
	if (job_rank == SURVIVOR)
		job_barrier();
	/* The connection may have been ended, and one side not know yet. */
	while (op_status(POST(node, OP_READ, .peer = OTHER,
			      .region = scene.region, .buf = buffer_new(8),
			      .len = 8)))
		continue;
	job_barrier();
	scene_exercise(&scene, OTHER);
	if (job_rank == SURVIVOR)
		work_check_blank(&work);
}

CANCEL(before_the_connection)
{
	with_a_stopped_peer(false);
}

CANCEL(in_flight_to_a_stopped_peer)
{
	with_a_stopped_peer(true);
}

CANCEL(waiting_for_a_server)
{
	const char *service = reserve_service();
	struct node *node = OPEN(.caps = ALL_CAPS);
	struct op *op;

	insert_service(node, 0, service);
	op = send_pattern(node, OP_TSEND, 0, 1, SMALL);
	node_linger(node, SETTLE);
	op_cancel(op);
	EQUAL(op_status(op), FI_ECANCELED);
}

/* Every other one is cancelled, if it still waits.  The rest keep their order.
 */
CANCEL(waiting_for_credit)
{
	enum {
		SENDS = 600
	};
	struct op *sends[SENDS] = {0};
	struct node *node;

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "64k", 1);
	node = START(.caps = ALL_CAPS);
	flush_messages(node);
	if (job_rank == SURVIVOR) {
		process_stop(VICTIM);
		for (int i = 0; i < SENDS; i++)
			sends[i] =
				send_pattern(node, OP_TSEND, VICTIM, i, MEDIUM);
		for (int i = SENDS / 2; i < SENDS; i += 2) {
			op_cancel(sends[i]);
			EQUAL(op_status(sends[i]), FI_ECANCELED);
		}
		process_resume(VICTIM);
	}
	for (int i = 0; i < SENDS; i += i < SENDS / 2 - 1 ? 1 : 2) {
		if (job_rank == SURVIVOR)
			WAIT(sends[i]);
		else
			expect_pattern(
				POST(node, OP_TRECV, .ignore = UINT64_MAX,
				     .buf = buffer_new(MEDIUM), .len = MEDIUM),
				i, MEDIUM);
	}
}

/* The index of contexts exists once anything has been cancelled. */
CANCEL(inject_that_awaits_delivery)
{
	struct node *node = START(.caps = ALL_CAPS);
	struct op *op;

	flush_messages(node);
	if (job_rank == VICTIM)
		return;
	process_stop(VICTIM);
	OK(fi_cancel(&node->ep->fid, node));
	op = POST(node, OP_TSEND, .peer = VICTIM,
		  .flags = FI_INJECT | FI_DELIVERY_COMPLETE);
	node->expects_loss = true;
	op_cancel(op);
	EQUAL(op_status(op), FI_ECANCELED);
	process_resume(VICTIM);
}

/* A long message has begun to arrive in it.  On shm the receiver may finish
 * that by itself. */
static void cancel_multi_receive(size_t size)
{
	struct node *node = START(.caps = FI_MSG | FI_TAGGED | FI_MULTI_RECV);
	struct completion completion;
	struct op *op = NULL;

	node->expects_loss = true;
	if (job_rank == VICTIM)
		op = send_pattern(node, OP_SEND, SURVIVOR, 1, LARGE);
	flush_messages(node);
	if (op) {
		op_status(op);
		return;
	}
	process_stop(VICTIM);
	op = POST(node, OP_RECV, .flags = FI_MULTI_RECV,
		  .buf = buffer_new(size), .len = size);
	op_cancel(op);
	do
		completion = completion_next(node, node->rx);
	while (!(completion.entry.flags & FI_MULTI_RECV));
	buffer_clear(op->buf, size);
	process_resume(VICTIM);
	node_linger(node, 5 * SETTLE);
	buffer_check_blank(op->buf, size);
}

CANCEL(multi_receive)
{
	cancel_multi_receive(2 * LARGE);
}

CANCEL(multi_receive_that_is_used_up)
{
	cancel_multi_receive(LARGE);
}
