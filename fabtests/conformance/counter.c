/* Counters on endpoints and on regions. */
#include "common.h"

#define ONE_SIDED (FI_RMA | FI_ATOMIC)

TEST(counter, by_hand, 1)
{
	struct node *node = START(.caps = FI_MSG, .wait = FI_WAIT_UNSPEC);
	struct fid_cntr *counter = node_new_counter(node);

	EQUAL(fi_cntr_read(counter), 0);
	OK(fi_cntr_set(counter, 1ULL << 40));
	OK(fi_cntr_add(counter, 2));
	OK(fi_cntr_wait(counter, (1ULL << 40) + 2, 0));
	RETURNS(fi_cntr_wait(counter, 1ULL << 41, 5), -FI_ETIMEDOUT);
	OK(fi_cntr_seterr(counter, 5));
	OK(fi_cntr_adderr(counter, 1));
	EQUAL(fi_cntr_readerr(counter), 6);
	EQUAL(fi_cntr_read(counter), (1ULL << 40) + 2);
}

/* Injects count too, and no operation counts twice. */
TEST(counter, messages, 2)
{
	struct node *node =
		START(.caps = FI_MSG | FI_TAGGED, .counted = FI_SEND | FI_RECV);
	uint64_t count = 0;

	for (enum op_kind send = OP_SEND; send <= OP_TSEND; send += 2) {
		EACH_SIZE(size, three_sizes) {
			struct op *op = receive_blank(node, send + 1, 1, size);

			POST(node, send,
			     size == SMALL ? FORM_INJECT : FORM_PLAIN,
			     .peer = OTHER, .tag = 1, .len = size,
			     .buf = buffer_filled(size, 1));
			count++;
			node_await_count(node, node_counter(node, FI_RECV),
					 count);
			buffer_check(op->buf, size, 1);
			node_await_count(node, node_counter(node, FI_SEND),
					 count);
		}
	}
}

/* One round is 4 writes and 3 reads, as counters see them. */
static void access_round(struct node *node, const struct region *region)
{
	const struct op round[] = {
		{.kind = OP_WRITE, .len = 8},
		{.kind = OP_WRITE, FORM_INJECT, .len = 8},
		{.kind = OP_WRITE, .len = 70000},
		{.kind = OP_ATOMIC, .len = 8},
		{.kind = OP_READ, .len = 8},
		{.kind = OP_READ, .len = 70000},
		{.kind = OP_FETCH, .len = 8},
	};

	for (size_t i = 0; i < COUNT_OF(round); i++) {
		struct op op = round[i];

		op.peer = OTHER;
		op.region = region;
		op.buf = buffer_new(op.len);
		op.result = buffer_new(8);
		op.datatype = FI_UINT64;
		op.atomic = op.kind == OP_FETCH ? FI_ATOMIC_READ : FI_SUM;
		op_wait(op_post(node, &op));
	}
}

static void count_rounds(struct node *node, const struct region *region,
			 struct fid_cntr *writes, struct fid_cntr *reads)
{
	for (uint64_t round = 1; round <= 8; round++) {
		job_barrier();
		access_round(node, region);
		node_await_count(node, writes, 4 * round);
		if (reads)
			node_await_count(node, reads, 3 * round);
	}
	job_barrier();
	EQUAL(fi_cntr_read(writes), 32);
	EQUAL(fi_cntr_readerr(writes), 0);
}

TEST(counter, initiator, 2)
{
	struct node *node =
		START(.caps = ONE_SIDED, .counted = FI_WRITE | FI_READ);

	count_rounds(node, region_start(node, LARGE),
		     node_counter(node, FI_WRITE), node_counter(node, FI_READ));
}

TEST(counter, target, 2)
{
	struct node *node = START(.caps = ONE_SIDED | FI_RMA_EVENT,
				  .counted = FI_REMOTE_WRITE | FI_REMOTE_READ);

	count_rounds(node, region_start(node, LARGE),
		     node_counter(node, FI_REMOTE_WRITE),
		     node_counter(node, FI_REMOTE_READ));
}

static struct region *counted_region(struct node *node,
				     struct fid_cntr *counter)
{
	struct region *region =
		region_register(node, buffer_new(LARGE), LARGE,
				FI_REMOTE_READ | FI_REMOTE_WRITE);

	if (fi_mr_bind(region->mr, &counter->fid, FI_REMOTE_WRITE))
		test_lacks("counters on regions");
	if (test_options.weft)
		OK(fi_mr_enable(region->mr));
	region_share(region);
	return region;
}

TEST(counter, region, 2)
{
	struct node *node = START(.caps = ONE_SIDED | FI_RMA_EVENT);
	struct fid_cntr *counter = node_new_counter(node);
	struct region *region = counted_region(node, counter);

	access_round(node, region_start(node, LARGE));
	count_rounds(node, region, counter, NULL);
}

TEST(counter, data_precedes_count, 2)
{
	struct node *node = START(.caps = FI_RMA | FI_RMA_EVENT);
	struct fid_cntr *counter = node_new_counter(node);
	struct region *region = counted_region(node, counter);

	for (uint64_t i = 1; i <= 12; i++) {
		size_t size = three_sizes[i % 3];

		POST(node, OP_WRITE, .peer = OTHER, .region = region,
		     .buf = buffer_filled(size, i), .len = size);
		node_await_count(node, counter, i);
		buffer_check(region->data, size, i);
		job_barrier();
	}
}

/* As MPICH does. */
TEST(counter, one_for_reads_and_writes, 2)
{
	struct node *node = OPEN(.caps = ONE_SIDED, .disabled = true);
	struct fid_cntr *counter = node_new_counter(node);

	OK(fi_ep_bind(node->ep, &counter->fid, FI_READ | FI_WRITE));
	OK(fi_enable(node->ep));
	node_join(node);
	access_round(node, region_start(node, LARGE));
	node_await_count(node, counter, 7);
}

TEST(counter, errors, 2)
{
	struct node *node =
		START(.caps = FI_MSG | FI_RMA, .counted = FI_RECV | FI_READ);
	struct region *region = region_start(node, 8);
	struct op *receive = receive_blank(node, OP_RECV, 0, 1);

	job_barrier();
	send_pattern(node, OP_SEND, OTHER, 0, SMALL);
	EQUAL(op_status(receive), FI_ETRUNC);
	CHECK(op_status(POST(node, OP_READ, .peer = OTHER, .region = region,
			     .buf = buffer_new(SMALL), .len = SMALL)));
	job_barrier();
	EQUAL(fi_cntr_readerr(node_counter(node, FI_RECV)), 1);
	EQUAL(fi_cntr_readerr(node_counter(node, FI_READ)), 1);
	EQUAL(fi_cntr_read(node_counter(node, FI_RECV)), 0);
	EQUAL(fi_cntr_read(node_counter(node, FI_READ)), 0);
}

TEST(counter, reading_drives_progress, 2)
{
	struct node *node = START(.caps = FI_MSG, .counted = FI_SEND | FI_RECV,
				  .progress = FI_PROGRESS_MANUAL);
	struct fid_cntr *counter =
		node_counter(node, job_rank ? FI_RECV : FI_SEND);
	struct op *op = job_rank ? receive_blank(node, OP_RECV, 0, LARGE)
				 : send_pattern(node, OP_SEND, 1, 0, LARGE);

	for (unsigned int turns = 0; !fi_cntr_read(counter);)
		test_pause(&turns, "the counter");
	buffer_check(op->buf, LARGE, 0);
}
