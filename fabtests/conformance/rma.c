/* Reads and writes that succeed.  Rank 0 initiates and rank 1 is the target. */
#include <sys/param.h>

#include "common.h"

/* Often enough for a provider to switch to a faster path. */
enum {
	REPEATS = 40
};

static void write_and_read(struct node *node, const struct region *region,
			   int target, size_t size)
{
	char *back = buffer_new(size + GUARD);

	if (job_rank == 0)
		RUN(node, OP_WRITE, .flags = FI_DELIVERY_COMPLETE,
		    .peer = target, .region = region, .offset = GUARD + 1,
		    .buf = buffer_filled(size, size), .len = size);
	job_barrier();
	if (job_rank == target) {
		buffer_check_blank(region->data, GUARD + 1);
		buffer_check(region->data + GUARD + 1, size, size);
		buffer_check_blank(region->data + GUARD + 1 + size, GUARD);
		buffer_fill(region->data + GUARD + 1, size, size + 1);
	}
	job_barrier();
	if (job_rank == 0) {
		RUN(node, OP_READ, .peer = target, .region = region,
		    .offset = GUARD + 1, .buf = back, .len = size);
		buffer_check(back, size, size + 1);
		buffer_check_blank(back + size, GUARD);
	}
}

static void sweep(struct node *node, const size_t *sizes)
{
	struct region *region = region_start(node, MIB + 4 * GUARD);

	EACH_SIZE(size, sizes)
		write_and_read(node, region, job_size - 1, size);
}

TEST(rma, sizes, 2)
{
	sweep(START(.caps = FI_RMA), boundary_sizes);
}

TEST(rma, to_self, 1)
{
	sweep(START(.caps = FI_RMA), boundary_sizes);
}

TEST(rma, virtual_addresses, 2)
{
	struct node *node = START(.caps = FI_RMA, .mr_mode = FI_MR_BASIC);

	sweep(node, three_sizes);
}

TEST(rma, fresh_regions, 2)
{
	struct node *node = START(.caps = FI_RMA);

	EACH_SIZE(size, three_sizes)
		write_and_read(node, region_start(node, size + 3 * GUARD), 1,
			       size);
}

static void expect_remote_data(struct node *node, uint64_t data)
{
	struct fi_cq_err_entry entry = completion_next(node, node->rx).entry;
	const uint64_t flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;

	EQUAL(entry.err, 0);
	EQUAL(entry.flags & flags, flags);
	EQUAL(entry.data, data);
	CHECK(!entry.op_context);
}

/* An injected write has no completion: read until it shows. */
static void await_word(struct node *node, const struct region *region,
		       uint64_t offset, uint64_t value)
{
	char *back = buffer_new(8);

	for (unsigned int turns = 0; buffer_word(back) != value;) {
		RUN(node, OP_READ, .peer = 1, .region = region,
		    .offset = offset, .buf = back, .len = 8);
		test_pause(&turns, "an injected write");
	}
}

TEST(rma, every_call, 2)
{
	struct node *node =
		START(.caps = FI_RMA, .tx_op_flags = FI_DELIVERY_COMPLETE);
	struct region *region = region_start(node, MEDIUM);

	for (enum op_form form = 0; job_rank == 0 && form <= FORM_MSG; form++) {
		test_note("form %d", form);
		RUN(node, OP_WRITE, form, .peer = 1, .region = region,
		    .buf = buffer_filled(MEDIUM, form), .len = MEDIUM);
		buffer_check(RUN(node, OP_READ, form, .peer = 1,
				 .region = region, .buf = buffer_new(MEDIUM),
				 .len = MEDIUM)
				     ->buf,
			     MEDIUM, form);
	}
}

TEST(rma, inject_frees_buffer, 2)
{
	struct node *node = START(.caps = FI_RMA);
	struct region *region = region_start(node, REPEATS * sizeof(uint64_t));
	char *word = buffer_new(8);

	for (uint64_t i = 1; job_rank == 0 && i < REPEATS; i++) {
		buffer_store(word, &i, 8);
		POST(node, OP_WRITE, i % 2 ? FORM_MSG : FORM_INJECT,
		     i % 2 ? FI_INJECT : 0, .peer = 1, .region = region,
		     .offset = 8 * i, .buf = word, .len = 8);
		buffer_clear(word, 8);
		await_word(node, region, 8 * i, i);
	}
}

/* The data is in place by the time that the target sees the completion. */
static void write_with_data(struct node *node, const struct region *region,
			    enum op_form form, size_t size)
{
	const uint64_t data = 0x8000000000000000 + form + size;

	test_note("form %d, %zu bytes", form, size);
	if (job_rank == 0) {
		RUN(node, OP_WRITE, form,
		    form == FORM_MSG ? FI_REMOTE_CQ_DATA : 0, .peer = 1,
		    .region = region, .data = data,
		    .buf = buffer_filled(size, data), .len = size);
	} else {
		expect_remote_data(node, data);
		buffer_check(region->data, size, data);
	}
	job_barrier();
}

TEST(rma, remote_data, 2)
{
	struct node *node = START(.caps = FI_RMA | FI_MSG);
	struct region *region = region_start(node, LARGE);

	write_with_data(node, region, FORM_DATA, 0);
	for (int round = 0; round < 4; round++) {
		write_with_data(node, region, FORM_INJECT_DATA, SMALL);
		EACH_SIZE(size, three_sizes) {
			write_with_data(node, region, FORM_DATA, size);
			write_with_data(node, region, FORM_MSG, size);
		}
	}
}

/* Local and remote pieces are cut differently, and lie in several regions. */
static void scatter(struct node *node, size_t size, size_t locals,
		    size_t remotes)
{
	struct iovec *here = buffer_pieces(size, remotes);
	struct iovec *source = buffer_pieces(size, locals);
	struct iovec *back = buffer_pieces(size, locals);
	struct fi_rma_iov there[OP_IOV_MAX];

	for (size_t i = 0; i < remotes; i++) {
		struct region *region =
			region_register(node, here[i].iov_base, here[i].iov_len,
					FI_REMOTE_READ | FI_REMOTE_WRITE);

		region_share(region);
		there[i] = (struct fi_rma_iov){region->at[OTHER].addr,
					       here[i].iov_len,
					       region->at[OTHER].key};
	}
	buffer_fill_pieces(source, locals, size);
	RUN(node, OP_WRITE, .flags = FI_DELIVERY_COMPLETE, .peer = OTHER,
	    .iov = source, .iov_count = locals, .rma_iov = there,
	    .rma_count = remotes);
	RUN(node, OP_READ, .peer = OTHER, .iov = back, .iov_count = locals,
	    .rma_iov = there, .rma_count = remotes);
	job_barrier();
	buffer_check_pieces(here, remotes, size);
	buffer_check_pieces(back, locals, size);
}

TEST(rma, iovecs, 2)
{
	struct node *node = START(.caps = FI_RMA);
	size_t locals = MIN(node->info->tx_attr->iov_limit, 4);
	size_t remotes = MIN(node->info->tx_attr->rma_iov_limit, 4);

	EACH_SIZE(size, three_sizes) {
		scatter(node, size, locals, 1);
		scatter(node, size, 1, remotes);
		scatter(node, size, MAX(locals - 1, 1), remotes);
	}
}

TEST(rma, many_in_flight, 2)
{
	enum {
		COUNT = 600
	};
	const size_t size = 520;
	struct node *node =
		START(.caps = FI_RMA, .tx_op_flags = FI_DELIVERY_COMPLETE);
	struct region *region = region_start(node, COUNT * size);
	struct op *ops[COUNT];

	for (enum op_kind kind = OP_WRITE; kind <= OP_READ; kind++) {
		for (size_t i = 0; i < COUNT; i++)
			ops[i] = POST(
				node, kind, .peer = OTHER, .region = region,
				.offset = i * size, .len = size,
				.buf = kind == OP_WRITE ? buffer_filled(size, i)
							: buffer_new(size));
		for (size_t i = 0; i < COUNT; i++)
			buffer_check(WAIT(ops[i])->buf, size, i);
	}
}

/* Neither a message nor a read that is fenced overtakes an earlier write. */
TEST(rma, fence, 2)
{
	struct node *node = START(.caps = FI_RMA | FI_MSG | FI_FENCE);
	struct region *region = region_start(node, LARGE);
	char *back = buffer_new(LARGE);

	for (uint64_t round = 0; round < 18; round++) {
		size_t size = three_sizes[round % 3];
		bool reading = round % 2;

		test_note("round %d, %zu bytes", (int)round, size);
		if (job_rank == 0) {
			struct op *put = POST(
				node, OP_WRITE, .peer = 1, .region = region,
				.buf = buffer_filled(size, round), .len = size);

			RUN(node, reading ? OP_READ : OP_SEND,
			    .flags = FI_FENCE, .peer = 1, .region = region,
			    .buf = back, .len = reading ? size : 0);
			buffer_check(back, reading ? size : 0, round);
			WAIT(put);
		} else if (!reading) {
			RUN(node, OP_RECV);
			buffer_check(region->data, size, round);
		}
		job_barrier();
	}
}

static void count_transfers(enum op_kind kind, enum stats_kind counted)
{
	struct node *node = START(.caps = FI_RMA);
	struct region *region = region_start(node, LARGE);
	char *buffer = buffer_new(LARGE);

	for (int i = 0; job_rank == 0 && i < REPEATS; i++)
		RUN(node, kind, .peer = 1, .region = region, .buf = buffer,
		    .len = LARGE);
	job_barrier();
	test_close(&node->ep->fid);
	if (job_rank == 0)
		stats_check(counted, REPEATS);
}

TEST(stats, writes, 2, .weft_only = true)
{
	count_transfers(OP_WRITE, STATS_WRITE);
	EQUAL(stats_total("native_write_bytes") +
		      stats_total("emulated_write_bytes"),
	      job_rank ? 0 : REPEATS * LARGE);
}

TEST(stats, reads, 2, .weft_only = true)
{
	count_transfers(OP_READ, STATS_READ);
	EQUAL(stats_total("native_read_bytes") +
		      stats_total("emulated_read_bytes"),
	      job_rank ? 0 : REPEATS * LARGE);
}
