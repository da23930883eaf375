/* The orders of fi_endpoint(3) between one-sided operations and sends. */
#include "common.h"

enum {
	ROUNDS = 6
};

#define ONE_SIDED (FI_MSG | FI_RMA | FI_ATOMIC)

/* A long operation goes first, since a short one could overtake it by another
 * path. */
static struct op *write_long(struct node *node, struct region *region,
			     uint64_t seed)
{
	return POST(node, OP_WRITE, .peer = OTHER, .region = region,
		    .buf = buffer_filled(LARGE, seed), .len = LARGE);
}

static struct op *access_end(struct node *node, struct region *region,
			     enum op_kind kind, char *buffer)
{
	return POST(node, kind, .peer = OTHER, .region = region,
		    .offset = LARGE - SMALL, .buf = buffer, .len = SMALL);
}

TEST(order, reads_and_writes, 2)
{
	struct node *node = START(.caps = ONE_SIDED, .order = FI_ORDER_RMA_RAW |
							      FI_ORDER_RMA_WAR |
							      FI_ORDER_RMA_WAW);
	struct region *region = region_start(node, LARGE);

	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		struct op *ops[] = {NULL, NULL, NULL, NULL, NULL};

		ops[0] = write_long(node, region, seed);
		ops[1] = access_end(node, region, OP_WRITE,
				    buffer_filled(SMALL, 100));
		ops[2] = POST(node, OP_READ, .peer = OTHER, .region = region,
			      .buf = buffer_new(LARGE), .len = LARGE);
		ops[3] = access_end(node, region, OP_WRITE,
				    buffer_filled(SMALL, 200));
		ops[4] = access_end(node, region, OP_READ, buffer_new(SMALL));
		for (size_t i = 0; i < COUNT_OF(ops); i++)
			WAIT(ops[i]);
		buffer_check(ops[2]->buf, LARGE - SMALL, seed);
		buffer_check((char *)ops[2]->buf + LARGE - SMALL, SMALL, 100);
		buffer_check(ops[4]->buf, SMALL, 200);
	}
	job_barrier();
}

TEST(order, atomic_after_write, 2)
{
	struct node *node =
		START(.caps = ONE_SIDED, .order = FI_ORDER_RAW | FI_ORDER_WAW);
	struct region *region = region_start(node, LARGE);
	const size_t last = LARGE / 8 * 8 - 8;

	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		struct op *write = write_long(node, region, seed);
		struct op *fetch =
			RUN(node, OP_FETCH, .peer = OTHER, .region = region,
			    .offset = last, .buf = buffer_of_word(1), .len = 8,
			    .result = buffer_new(8), .datatype = FI_UINT64,
			    .atomic = FI_SUM);

		EQUAL(buffer_word(fetch->result),
		      buffer_word((char *)WAIT(write)->buf + last));
	}
	job_barrier();
}

TEST(order, send_after_write, 2)
{
	struct node *node = START(.caps = ONE_SIDED, .order = FI_ORDER_SAW);
	struct region *region = region_start(node, LARGE);

	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		struct op *receive = receive_blank(node, OP_RECV, 0, SMALL);
		struct op *write = write_long(node, region, seed);

		RUN(node, OP_SEND, FORM_INJECT, .peer = OTHER,
		    .buf = buffer_new(SMALL), .len = SMALL);
		WAIT(receive);
		buffer_check(region->data, LARGE, seed);
		WAIT(write);
		job_barrier();
	}
}

/* The receiver wants the later message first. */
TEST(order, needs_no_receive, 2)
{
	struct node *node = START(.caps = ONE_SIDED | FI_TAGGED,
				  .order = FI_ORDER_SAW | FI_ORDER_WAS);
	struct region *region = region_start(node, LARGE);
	struct op *ops[] = {NULL, NULL, NULL};

	ops[0] = send_pattern(node, OP_TSEND, OTHER, 1, LARGE);
	ops[1] = write_long(node, region, 3);
	ops[2] = send_pattern(node, OP_TSEND, OTHER, 2, SMALL);
	expect_pattern(receive_blank(node, OP_TRECV, 2, SMALL), 2, SMALL);
	buffer_check(region->data, LARGE, 3);
	expect_pattern(receive_blank(node, OP_TRECV, 1, LARGE), 1, LARGE);
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		WAIT(ops[i]);
}
