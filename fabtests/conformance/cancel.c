/* Cancelling operations other than receives. */
#include "common.h"

#define CASE(title) TEST(cancel, title, 2, .weft_only = true)

enum {
	ROUNDS = 30
};

/* The receive passes over the cancelled message and takes the next. */
static void cancel_waiting_send(size_t size, uint64_t flags)
{
	struct node *node = START(.caps = FI_TAGGED, .counted = FI_SEND);
	struct op *op = NULL;

	flush_messages(node);
	if (job_rank == 0)
		op = POST(node, OP_TSEND, .peer = 1, .flags = flags, .tag = 1,
			  .buf = buffer_filled(size, 99), .len = size);
	flush_messages(node);
	if (op) {
		op_cancel(op);
		EQUAL(op_status(op), FI_ECANCELED);
		EQUAL(fi_cntr_readerr(node_counter(node, FI_SEND)), 1);
		buffer_clear(op->buf, size);
	}
	flush_messages(node);
	pass_message(node, 1, size);
}

CASE(send_waiting_for_its_receive)
{
	cancel_waiting_send(LARGE, 0);
}

CASE(send_waiting_to_be_matched)
{
	cancel_waiting_send(SMALL, FI_MATCH_COMPLETE);
}

/* A message is cancelled or received whole, and never both. */
CASE(send_racing_its_receive)
{
	struct node *node = START(.caps = FI_TAGGED);
	uint64_t dice = test_options.seed + job_rank;

	for (uint64_t tag = 1; tag <= ROUNDS; tag++) {
		int mine = 0, status[2];
		struct op *op =
			job_rank ? NULL
				 : send_pattern(node, OP_TSEND, 1, tag, LARGE);

		flush_messages(node);
		node_linger(node, test_random(&dice, 100) * 1e-6);
		if (op) {
			op_cancel(op);
			mine = op_status(op);
			buffer_clear(op->buf, LARGE);
		} else {
			op = receive_blank(node, OP_TRECV, tag, LARGE);
		}
		job_gather(&mine, sizeof(mine), status);
		CHECK(!status[0] || status[0] == FI_ECANCELED);
		if (job_rank == 1 && status[0]) {
			op_cancel(op);
			CHECK(op_status(op));
		} else if (job_rank == 1) {
			expect_pattern(op, tag, LARGE);
		}
	}
}

CASE(send_that_has_completed)
{
	struct node *node = START(.caps = FI_TAGGED, .counted = FI_SEND);

	if (job_rank == 0) {
		struct op *op = send_pattern(node, OP_TSEND, 1, 1, SMALL);

		node_await_count(node, node_counter(node, FI_SEND), 1);
		op_cancel(op);
		WAIT(op);
	} else {
		expect_pattern(receive_blank(node, OP_TRECV, 1, SMALL), 1,
			       SMALL);
	}
}

/* Mercury cancels what has timed out, and then expects nothing else. */
CASE(failure_not_yet_read)
{
	struct node *node = START(.caps = FI_RMA, .counted = FI_READ);
	struct region *region = region_start(node, SMALL);
	struct op *ops[3];

	region->at[OTHER].key ^= 1ULL << 40;
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		ops[i] = POST(node, OP_READ, .peer = OTHER, .region = region,
			      .buf = buffer_new(SMALL), .len = SMALL);
	for (unsigned int turns = 0;
	     fi_cntr_readerr(node_counter(node, FI_READ)) < COUNT_OF(ops);) {
		node_progress(node);
		test_pause(&turns, "the failures");
	}
	op_cancel(ops[1]);
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		EQUAL(op_status(ops[i]), i == 1 ? FI_ECANCELED : FI_ENOKEY);
}
