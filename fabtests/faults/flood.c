/* Rank 0 sends to rank 1, which posts nothing. */
#include <stdlib.h>
#include <string.h>

#include "bare.h"
#include "scene.h"

#define FLOOD(title) TEST(flood, title, 2, .weft_only = true)

/* What an endpoint needs besides the messages that it holds. */
#define OVERHEAD (8 * MIB)
/* A sender that gets nowhere for this many seconds has been held back. */
#define STALL 0.1

enum {
	SHIFTS = 4093,
	BATCH = 512
};

struct flood {
	size_t total, limit;
	const size_t *sizes;
	size_t size_count;
	bool inject;

	struct node *node;
	char *pattern; /* each message is a different stretch of it */
	uint64_t count, posted, completed;
};

static size_t size_of(const struct flood *flood, uint64_t number)
{
	return flood->sizes[number % flood->size_count];
}

/* Returns whether anything moved. */
static bool pour(struct flood *flood)
{
	uint64_t number = flood->posted, completed = flood->completed;
	const char *from = flood->pattern + number % SHIFTS;
	struct node *node = flood->node;
	struct completion completion;
	ssize_t status = -FI_EAGAIN;

	if (number < flood->count && flood->inject)
		status = fi_tinject(node->ep, from, size_of(flood, number),
				    node->peer[1], number);
	else if (number < flood->count)
		status = fi_tsend(node->ep, from, size_of(flood, number), NULL,
				  node->peer[1], number, flood);
	if (status != -FI_EAGAIN)
		OK(status);
	flood->posted += !status;
	flood->completed += !status && flood->inject;
	for (; bare_poll(node, &completion); flood->completed++)
		EQUAL(completion.entry.err, 0);
	return !status || flood->completed > completed;
}

static void pour_until_held_back(struct flood *flood)
{
	double moved = test_seconds();

	for (unsigned int turns = 0; test_seconds() < moved + STALL;) {
		if (pour(flood))
			moved = test_seconds();
		else
			test_pause(&turns, "the sender to be held back");
	}
	CHECK(flood->completed < flood->count);
}

static void pour_the_rest(struct flood *flood)
{
	for (unsigned int turns = 0; flood->completed < flood->count;) {
		if (pour(flood))
			turns = 0;
		else
			test_pause(&turns, "the sends to complete");
	}
}

static void drain(struct flood *flood)
{
	char *buffer = buffer_new(MIB);
	struct completion got;

	for (uint64_t number = 0; number < flood->count; number++) {
		OK(fi_trecv(flood->node->ep, buffer, MIB, NULL, FI_ADDR_UNSPEC,
			    0, UINT64_MAX, flood));
		for (unsigned int turns = 0; !bare_poll(flood->node, &got);)
			test_pause(&turns, "a message");
		EQUAL(got.entry.err, 0);
		EQUAL(got.entry.tag, number);
		EQUAL(got.entry.len, size_of(flood, number));
		CHECK(!memcmp(buffer, flood->pattern + number % SHIFTS,
			      got.entry.len));
	}
}

static void run(struct flood *flood)
{
	long before, growth;

	flood->node = START(.caps = FI_TAGGED, .one_cq = true);
	flood->pattern = buffer_filled(MIB + SHIFTS, 1);
	for (size_t bytes = 0; bytes < flood->total;)
		bytes += size_of(flood, flood->count++);
	pass_message(flood->node, 1, SMALL);
	before = process_footprint().memory;
	job_barrier();
	if (job_rank == 0)
		pour_until_held_back(flood);
	job_barrier();
	growth = process_footprint().memory - before;
	if (!SANITIZED && growth > (long)(flood->limit + OVERHEAD))
		test_fail("it has grown by %ld KiB", growth / (long)KIB);
	if (job_rank == 1)
		drain(flood);
	else
		pour_the_rest(flood);
}

FLOOD(gigabytes)
{
	static const size_t sizes[] = {8000, 4000, 8192, 100, 7000,
				       8192, 8192, 6000, MIB};

	run(&(struct flood){.total = 2048 * MIB,
			    .limit = 64 * MIB,
			    .sizes = sizes,
			    .size_count = COUNT_OF(sizes)});
}

FLOOD(of_every_size)
{
	static const size_t sizes[] = {0, 8, 4096, 8000, 60000, 300, MIB, 8192};

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1 MiB", 1);
	run(&(struct flood){.total = 256 * MIB,
			    .limit = MIB,
			    .sizes = sizes,
			    .size_count = COUNT_OF(sizes)});
}

/* What is kept of a message counts, however short it is. */
FLOOD(of_tiny_injects)
{
	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1m", 1);
	run(&(struct flood){.total = 400000,
			    .limit = MIB,
			    .sizes = &(size_t){1},
			    .size_count = 1,
			    .inject = true});
}

/* Far more than the limit is sent, and the last is received first. */
static void receive_backwards(const char *limit)
{
	static const size_t sizes[] = {0,    SMALL, MEDIUM, 8000,
				       8192, 70000, LARGE};
	struct op *sends[280] = {0};
	struct node *node;

	setenv("FI_WEFT_UNEXPECTED_LIMIT", limit, 1);
	node = START(.caps = FI_TAGGED);
	for (size_t i = 0; job_rank == 0 && i < COUNT_OF(sends); i++)
		sends[i] = send_pattern(node, OP_TSEND, 1, i,
					sizes[i % COUNT_OF(sizes)]);
	job_barrier();
	for (size_t i = COUNT_OF(sends); i--;) {
		size_t size = sizes[i % COUNT_OF(sizes)];

		if (job_rank == 0)
			WAIT(sends[i]);
		else
			expect_pattern(receive_blank(node, OP_TRECV, i, size),
				       i, size);
	}
}

FLOOD(received_backwards)
{
	receive_backwards("64k");
}

FLOOD(received_backwards_with_no_room)
{
	receive_backwards("0");
}

/* Returns what ended it, with the count of sends in *posted. */
static ssize_t post_sends(struct node *node, const struct op *op,
			  uint64_t count, uint64_t *posted)
{
	struct completion completion;
	struct op send = *op;
	ssize_t status = 0;

	send.node = node;
	for (unsigned int turns = 0;
	     send.tag < count && (!status || status == -FI_EAGAIN);) {
		status = op_call(&send);
		send.tag += !status;
		if (status)
			test_pause(&turns, "a send to be accepted");
		while (status && bare_poll(node, &completion))
			EQUAL(completion.entry.err, 0);
	}
	*posted = send.tag;
	return status;
}

/* A batch at a time.  Each context is the tag that the receive must get. */
static void receive_in_order(struct node *node, uint64_t count, size_t size)
{
	char *buffer = buffer_new(size);
	struct completion got;
	uintptr_t posted = 0;

	for (uint64_t done = 0; done < count; done++) {
		for (; posted < count && posted < done + BATCH; posted++)
			OK(fi_trecv(node->ep, buffer, size, NULL,
				    FI_ADDR_UNSPEC, 0, UINT64_MAX,
				    (void *)posted));
		for (unsigned int turns = 0; !bare_poll(node, &got);)
			test_pause(&turns, "a message");
		EQUAL(got.entry.err, 0);
		EQUAL(got.entry.tag, (uintptr_t)got.entry.op_context);
		EQUAL(got.entry.len, size);
	}
}

/* Successful sends write no completion. */
static struct node *start_quietly(void)
{
	return START(.caps = FI_TAGGED, .one_cq = true, .selective = true,
		     .counted = FI_SEND, .rx_op_flags = FI_COMPLETION);
}

/* The receiver needs the sender for each message, so it does not rest. */
static void await_sends(struct node *node, uint64_t count)
{
	uint64_t done = 0, before;

	for (unsigned int turns = 0; done < count;
	     test_pause(&turns, "the sends")) {
		before = done;
		done = fi_cntr_read(node_counter(node, FI_SEND));
		turns = done > before ? 0 : turns;
	}
}

/* The receiver waits for the last message, as in an MPI barrier. */
static void flood_then_barrier(uint64_t count, enum op_form form, size_t size)
{
	struct node *node = start_quietly();
	struct op send = {.kind = OP_TSEND,
			  form,
			  .peer = 1,
			  .buf = buffer_new(size),
			  .len = size};
	uint64_t posted;

	if (job_rank == 0) {
		OK(post_sends(node, &send, count + 1, &posted));
		await_sends(node, posted);
	} else {
		RUN(node, OP_TRECV, .tag = count, .buf = send.buf, .len = size);
		receive_in_order(node, count, size);
	}
}

FLOOD(of_long_sends_and_then_a_barrier)
{
	flood_then_barrier(20000, FORM_PLAIN, 40000);
}

FLOOD(of_injects_and_then_a_barrier)
{
	flood_then_barrier(20000, FORM_INJECT, 4096);
}

FLOOD(million_sends_and_then_a_barrier)
{
	flood_then_barrier(SANITIZED ? 100000 : 1000000, FORM_PLAIN, 1000);
}

FLOOD(past_the_hard_limit)
{
	struct op send = {.kind = OP_TSEND,
			  FORM_INJECT,
			  .peer = 1,
			  .buf = buffer_new(4096),
			  .len = 4096};
	uint64_t posted = 0, both[2];
	struct node *node;

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1m", 1);
	setenv("FI_WEFT_BACKLOG_LIMIT", "6 MiB", 1);
	log_capture();
	unsetenv("FI_LOG_LEVEL");
	node = start_quietly();
	/* Until it is connected, a whole transmit queue of injects may wait. */
	if (job_rank == 0)
		OK(post_sends(node, &send, 1, &posted));
	else
		receive_in_order(node, 1, send.len);
	job_barrier();
	if (job_rank == 0) {
		RETURNS(post_sends(node, &send, UINT64_MAX, &posted),
			-FI_ENOBUFS);
		CHECK(strstr(log_take(), "FI_WEFT_BACKLOG_LIMIT"));
		/* The receiver and the transport hold some too. */
		CHECK(posted * send.len > 4 * MIB &&
		      posted * send.len < 10 * MIB);
	}
	job_gather(&posted, sizeof(posted), both);
	if (job_rank == 1)
		receive_in_order(node, both[0], send.len);
	else
		await_sends(node, 1 + posted);
}

/* The target does not read its queue, but its endpoint goes on serving. */
FLOOD(of_writes_with_data)
{
	enum {
		WRITES = 300000
	};
	struct op op = {.kind = OP_WRITE,
			FORM_INJECT_DATA,
			.peer = 1,
			.buf = buffer_new(8),
			.len = 8};
	struct completion got;
	long before, growth;
	double moved;

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "1m", 1);
	op.node = START(.caps = FI_RMA | FI_TAGGED, .one_cq = true);
	op.region = region_start(op.node, 8);
	flush_messages(op.node);
	before = process_footprint().memory;
	job_barrier();
	for (moved = test_seconds(); job_rank == 0 && op.data < WRITES &&
				     test_seconds() < moved + 5 * STALL;) {
		if (op_call(&op)) {
			node_progress(op.node);
		} else {
			op.data++;
			moved = test_seconds();
		}
	}
	CHECK(op.data < WRITES);
	job_barrier();
	growth = process_footprint().memory - before;
	if (!SANITIZED && job_rank == 1 && growth > (long)(MIB + OVERHEAD))
		test_fail("it has grown by %ld KiB", growth / (long)KIB);
	for (; job_rank == 0 && op.data < WRITES; op.data++)
		OK(op_try(op.node, &op));
	for (uint64_t data = 0; job_rank == 1 && data < WRITES; data++) {
		for (unsigned int turns = 0; !bare_poll(op.node, &got);)
			test_pause(&turns, "a write");
		EQUAL(got.entry.data, data);
	}
}
