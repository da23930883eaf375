/* Automatic progress: one side makes no libfabric call while the other works.
 */
#include <string.h>

#include "common.h"
#include "extension.h"

static struct node *start(enum fi_threading threading)
{
	return START(.caps = FI_TAGGED | FI_RMA | FI_ATOMIC,
		     .tx_op_flags = FI_DELIVERY_COMPLETE,
		     .progress = FI_PROGRESS_AUTO, .threading = threading);
}

static void write_and_read(struct node *node, struct region *region,
			   size_t size, uint64_t seed)
{
	RUN(node, OP_WRITE, .peer = 1, .region = region,
	    .buf = buffer_filled(size, seed), .len = size);
	buffer_check(RUN(node, OP_READ, .peer = 1, .region = region,
			 .buf = buffer_new(size), .len = size)
			     ->buf,
		     size, seed);
}

static void access_passive_target(struct node *node)
{
	struct region *region = region_start(node, LARGE);
	struct region *word = region_start(node, 8);

	for (uint64_t i = 0; job_rank == 0 && i < 12; i++) {
		write_and_read(node, region, three_sizes[i % 3], i);
		EQUAL(buffer_word(RUN(node, OP_FETCH, .peer = 1, .region = word,
				      .datatype = FI_UINT64, .atomic = FI_SUM,
				      .buf = buffer_of_word(1), .len = 8,
				      .result = buffer_new(8))
					  ->result),
		      i);
	}
	job_barrier_passive();
}

TEST(progress, passive_target, 2)
{
	access_passive_target(start(FI_THREAD_SAFE));
}

TEST(progress, passive_target_of_one_thread, 2)
{
	access_passive_target(start(FI_THREAD_DOMAIN));
}

TEST(progress, passive_receiver, 2)
{
	struct node *node = start(FI_THREAD_UNSPEC);

	EACH_SIZE(size, three_sizes) {
		struct op *op = job_rank
					? receive_blank(node, OP_TRECV, 1, size)
					: WAIT(send_pattern(node, OP_TSEND, 1,
							    1, size));

		job_barrier_passive();
		if (job_rank == 1)
			expect_pattern(op, 1, size);
	}
}

/* The first send has to make the connection too. */
TEST(progress, passive_sender, 2)
{
	const size_t sizes[] = {SMALL, 3 * MIB, SIZE_MAX};
	struct node *node = start(FI_THREAD_UNSPEC);

	EACH_SIZE(size, sizes) {
		struct op *op =
			job_rank ? expect_pattern(receive_blank(node, OP_TRECV,
								1, size),
						  1, size)
				 : send_pattern(node, OP_TSEND, 1, 1, size);

		job_barrier_passive();
		WAIT(op);
	}
}

/* The target polls in fits, so progress changes hands again and again. */
TEST(progress, changes_hands, 2)
{
	struct node *node = start(FI_THREAD_DOMAIN);
	struct region *region = region_start(node, 8);
	char *one = buffer_of_word(1);
	uint64_t random = test_options.seed;

	for (uint64_t i = 0; i < 200; i++) {
		if (test_random(&random, 8) == (uint32_t)job_rank)
			test_sleep(3e-3);
		RUN(node, OP_ATOMIC, .peer = OTHER, .region = region,
		    .buf = one, .len = 8, .datatype = FI_UINT64,
		    .atomic = FI_SUM);
	}
	job_barrier();
	EQUAL(buffer_word(region->data), 200);
}

/* MPI is polled on a timer, and an RDMA device may be an emulated one. */
static bool wakes_promptly(void)
{
	const char *transport = test_options.transport;

	return transport &&
	       (!strcmp(transport, "shm") || !strcmp(transport, "tcp"));
}

/* The service thread may be adding to it.  0 for a device's memory. */
static uint64_t word_so_far(const struct region *word)
{
	return test_options.device == &device_host
		       ? __atomic_load_n((uint64_t *)word->data,
					 __ATOMIC_RELAXED)
		       : 0;
}

/* Without the service thread's standby, each request would wait for a poll. */
TEST(progress, target_that_seldom_polls, 2, .weft_only = true)
{
	enum {
		REQUESTS = 400
	};
	struct node *node = start(FI_THREAD_DOMAIN);
	struct region *word = region_start(node, 8);
	struct op *end = job_rank ? receive_blank(node, OP_TRECV, 1, 8) : NULL;
	unsigned int polls_with_news = 0;

	job_barrier();
	for (int i = 0; job_rank == 0 && i < REQUESTS; i++)
		RUN(node, OP_ATOMIC, .peer = 1, .region = word,
		    .buf = buffer_of_word(1), .len = 8, .datatype = FI_UINT64,
		    .atomic = FI_SUM);
	if (job_rank == 0)
		WAIT(send_pattern(node, OP_TSEND, 1, 1, 8));
	while (end && !end->done) {
		uint64_t before;

		test_sleep(0.7e-3);
		before = word_so_far(word);
		op_collect(node);
		polls_with_news += word_so_far(word) != before;
	}
	job_barrier();
	EQUAL(buffer_word(word->data), job_rank ? REQUESTS : 0);
	test_note("%u polls", polls_with_news);
	if (wakes_promptly())
		CHECK(polls_with_news < REQUESTS * 3 / 4);
}

/* Each side polls for its request's end for a while, and then watches memory
 * for the other's.  Its service thread must take over even in mid-wait. */
TEST(progress, waiter_that_stops_polling, 2, .weft_only = true)
{
	const uint64_t rounds = wakes_promptly() ? 300 : 10;
	struct node *node = start(FI_THREAD_DOMAIN);
	struct region *word = region_start(node, 8);
	struct op *last = NULL;

	if (test_options.device != &device_host)
		test_skip("it watches host memory");
	for (uint64_t i = 0; i < rounds; i++) {
		for (unsigned int turns = 0; word_so_far(word) < i + job_rank;)
			test_pause(&turns, "the other's addition");
		last = POST(node, OP_ATOMIC, .peer = OTHER, .region = word,
			    .buf = buffer_of_word(1), .len = 8,
			    .datatype = FI_UINT64, .atomic = FI_SUM);
		for (uint64_t polls = i % 50; polls && !last->done; polls--)
			op_collect(node);
	}
	WAIT(last);
	job_barrier();
	EQUAL(buffer_word(word->data), rounds);
}

/* Whether the kernel may copy to and from rank 1.  Yama, a filter or an
 * emulator may deny it.  The processes are forks. */
static bool kernel_copies(void)
{
	int rank;

	return test_options.device == &device_host && test_options.transport &&
	       !strcmp(test_options.transport, "shm") &&
	       process_vm_readv(
		       job_pid(1), &(struct iovec){&rank, sizeof(rank)}, 1,
		       &(struct iovec){&job_rank, sizeof(rank)}, 1, 0) > 0;
}

/* On shm the initiator makes such accesses itself.  Closing a region must
 * stop them, and only those of that region. */
TEST(progress, access_to_a_sleeping_target, 2, .weft_only = true)
{
	enum {
		ROUNDS = 2,
		READS = 30
	};
	struct node *node = start(FI_THREAD_DOMAIN);
	struct region *kept = region_start(node, MEDIUM), *closed;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		closed = region_start(node, MEDIUM);
		buffer_fill(kept->data, MEDIUM, round);
		job_barrier();
		for (int i = 0; job_rank == 0 && i < READS; i++) {
			test_sleep(1e-3);
			buffer_check(
				RUN(node, OP_READ, .peer = 1, .region = kept,
				    .buf = buffer_new(MEDIUM), .len = MEDIUM)
					->buf,
				MEDIUM, round);
			RUN(node, OP_WRITE, .peer = 1, .region = closed,
			    .buf = buffer_of_word(i), .len = 8);
		}
		job_barrier_passive();
		EQUAL(buffer_word(closed->data), job_rank ? READS - 1 : 0);
		test_close(&closed->mr->fid);
		job_barrier_passive();
		if (job_rank == 0)
			CHECK(op_status(POST(node, OP_WRITE, .peer = 1,
					     .region = closed,
					     .buf = buffer_new(8), .len = 8)));
		job_barrier_passive();
		EQUAL(buffer_word(closed->data), job_rank ? READS - 1 : 0);
	}
	if (job_rank == 0 && kernel_copies()) {
		CHECK(counts_to(node, 1).native_reads.operations > READS);
		CHECK(counts_to(node, 1).native_writes.operations > 0);
	}
	job_barrier_passive();
}

/* OpenSHMEM spins on an int that a peer writes.  Few processors show the
 * kernel's copy tearing one, so this checks that the kernel is not given it. */
TEST(progress, short_integers_of_a_sleeping_target, 2, .weft_only = true)
{
	const size_t sizes[] = {2, 4, 6, 12, SIZE_MAX};
	struct node *node = start(FI_THREAD_DOMAIN);
	struct region *region = region_start(node, 16);

	if (job_rank == 0) {
		const bool by_kernel = kernel_copies();
		struct fi_weft_stats before, after;

		write_and_read(node, region, 8, 0);
		for (uint64_t i = 1;
		     by_kernel && !counts_to(node, 1).native_writes.operations;
		     i++) {
			test_sleep(1e-3);
			write_and_read(node, region, 8, i);
		}
		before = counts_to(node, 1);
		for (uint64_t i = 0; i < 4; i++)
			EACH_SIZE(size, sizes)
				write_and_read(node, region, size, size + i);
		after = counts_to(node, 1);
		if (by_kernel) {
			EQUAL(after.native_writes.bytes,
			      before.native_writes.bytes);
			EQUAL(after.native_reads.bytes,
			      before.native_reads.bytes);
		}
	}
	job_barrier_passive();
}
