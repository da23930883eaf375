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
	SHIFTS = 4093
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
