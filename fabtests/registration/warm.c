/* Once warm, transfers register nothing.  For any transport that pins. */
#include <stdlib.h>

#include "common.h"

enum {
	WARM_UP = 16,
	TRANSFERS = 1000,
	EMULATED_TRANSFERS = 120,
	WINDOW = 8,
	ALL_ACCESS = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ |
		     FI_REMOTE_WRITE,
};

/* Inline, eager, by RDMA, and in several pieces. */
static const size_t sizes[] = {8, 12 * KIB, 66 * KIB, 1100 * KIB};
#define LONGEST (1100 * KIB)

static const struct op kinds[] = {
	{.kind = OP_TSEND},
	{.kind = OP_WRITE},
	{.kind = OP_WRITE, .form = FORM_DATA, .data = 7},
	{.kind = OP_READ},
};

/* One side's part in so many transfers. */
static void repeat(struct node *node, const struct op *transfer, int count)
{
	struct op op = *transfer, *window[WINDOW];

	if (job_rank == 1 && op.form == FORM_DATA)
		for (int i = 0; i < count; i++)
			EQUAL(completion_next(node, node->rx).entry.data, 7);
	op.kind = job_rank == 1 && op.kind == OP_TSEND ? OP_TRECV : op.kind;
	for (; count && (job_rank == 0 || op.kind == OP_TRECV);
	     count -= WINDOW) {
		for (int i = 0; i < WINDOW; i++)
			window[i] = op_post(node, &op);
		for (int i = 0; i < WINDOW; i++)
			WAIT(window[i]);
	}
}

static void count_kind(struct node *node, struct op op, char *target, int count)
{
	char *own = job_rank == 1 && op.kind != OP_TSEND ? target : op.buf;
	uint64_t seed = op.len + op.kind + op.form;
	size_t before, bare;

	test_note("kind %d, form %d, %zu bytes", op.kind, op.form, op.len);
	repeat(node, &op, WARM_UP);
	job_barrier();
	if (job_rank == (op.kind == OP_READ))
		buffer_fill(own, op.len, seed);
	job_barrier();
	before = pins.calls;
	bare = pins.bare;
	repeat(node, &op, count);
	job_barrier();
	EQUAL(pins.calls - before, 0);
	CHECK(pins.bare == bare || op.len < (op.desc ? 4 : 32) * KIB);
	buffer_check(own, op.len, seed);
	job_barrier();
}

static void count_all(struct node *node, char *buffer, void *desc)
{
	/* An emulated device would take minutes over a gigabyte. */
	bool is_slow = getenv("WEFT_TEST_SLOW_DEVICE");
	int count = is_slow ? EMULATED_TRANSFERS : TRANSFERS;
	struct region *target = region_start(node, LONGEST);

	for (size_t k = 0; k < COUNT_OF(kinds); k++)
		for (size_t s = 0; s < COUNT_OF(sizes); s++) {
			struct op op = kinds[k];

			op.peer = !job_rank;
			op.region = target;
			op.buf = buffer;
			op.desc = desc;
			op.len = sizes[s];
			count_kind(node, op, target->data,
				   is_slow && op.len == LONGEST ? WINDOW
								: count);
		}
	CHECK(pins.calls > 0);
	check_zero_copy(node, count * sizes[2]);
	CHECK(job_rank == 1 ||
	      (stats_total("native_writes") > 2 * (uint64_t)count &&
	       stats_total("native_reads") > (uint64_t)count));
}

TEST(warm, registered_buffers, 2)
{
	struct node *node = start_with_cache("0");
	struct region *own = region_register(
		node, buffer_new(LONGEST), LONGEST,
		ALL_ACCESS & ~(FI_REMOTE_READ | FI_REMOTE_WRITE));

	count_all(node, own->data, fi_mr_desc(own->mr));
}

TEST(warm, unregistered_buffers, 2)
{
	char *buffer = map(LONGEST);

	count_all(start(), buffer, NULL);
	unmap(buffer, LONGEST);
}

static void write_often(struct node *node, const struct region *region)
{
	for (int i = 0; i < WARM_UP; i++)
		RUN(node, OP_WRITE, .peer = !job_rank, .region = region,
		    .buf = region->data, .len = LONG,
		    .desc = fi_mr_desc(region->mr));
	job_barrier();
}

/* And in fi_mr_reg, not when a peer comes. */
TEST(warm, region_is_registered_once_for_the_domain, 2)
{
	struct node *first = start_with_cache("0");
	struct node *second =
		connected(START(.caps = FI_MSG | FI_RMA, .domain_of = first));
	struct region *spare =
		region_register(first, buffer_new(LONG), LONG, ALL_ACCESS);
	struct region *region;
	size_t before, bytes;

	region_share(spare);
	write_often(first, spare);
	write_often(second, spare);
	bytes = pins.bytes;
	region = region_register(first, buffer_new(LONG), LONG, ALL_ACCESS);
	CHECK(pins.bytes >= bytes + LONG);
	before = pins.calls;
	region_share(region);
	pass(first, region->data, LONG, fi_mr_desc(region->mr));
	pass(second, region->data, LONG, fi_mr_desc(region->mr));
	job_barrier();
	write_often(first, region);
	write_often(second, region);
	EQUAL(pins.calls - before, 0);
	test_close(&region->mr->fid);
	EQUAL(pins.bytes, bytes);
}
