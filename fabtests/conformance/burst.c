/* Short operations that reach a target in a backlog, and may be taken
 * together. */
#include <unistd.h>

#include "common.h"

enum {
	COUNT = 300,
	LONGEST = 33,
	/* One operation in this many is unlike its neighbours. */
	ODD = 23,
};

static size_t length_of(size_t number)
{
	return number % (LONGEST + 1);
}

/* Rank 1 stays away while rank 0 starts posting. */
static void let_backlog_form(void)
{
	job_barrier();
	if (job_rank == 1)
		usleep((useconds_t)(SETTLE * 1e6));
}

static bool is_untagged(size_t number)
{
	return number % ODD == 5;
}

static bool has_data(size_t number)
{
	return number % ODD >= 15;
}

static bool is_cut(size_t number)
{
	return number % ODD == 10 && length_of(number);
}

static void check_received(struct op *op, size_t number)
{
	const struct fi_cq_err_entry *entry = &op->completion.entry;

	test_note("message %zu", number);
	if (is_cut(number)) {
		EQUAL(op_status(op), FI_ETRUNC);
		EQUAL(entry->olen, 1);
		buffer_check_blank((char *)op->buf + op->len, GUARD);
		return;
	}
	expect_pattern(op, number, length_of(number));
	EQUAL(!!(entry->flags & FI_REMOTE_CQ_DATA), has_data(number));
	if (has_data(number))
		EQUAL(entry->data, ~number);
}

TEST(burst, messages, 2)
{
	struct node *node = START(.caps = FI_MSG | FI_TAGGED);
	struct op *ops[COUNT] = {0};
	size_t bytes = 0;

	pass_message(node, COUNT, 0);
	for (size_t i = 0; job_rank == 1 && i < COUNT; i++)
		ops[i] = receive_blank(node,
				       is_untagged(i) ? OP_RECV : OP_TRECV, i,
				       is_cut(i) ? length_of(i) - 1 : LONGEST);
	let_backlog_form();
	for (size_t i = 0; job_rank == 0 && i < COUNT; i++)
		ops[i] = POST(node, is_untagged(i) ? OP_SEND : OP_TSEND,
			      .form = has_data(i) ? FORM_DATA : FORM_PLAIN,
			      .peer = 1, .tag = i, .data = ~i,
			      .buf = buffer_filled(length_of(i), i),
			      .len = length_of(i));
	for (size_t i = 0; i < COUNT; i++) {
		CHECK(ops[i]);
		if (job_rank == 0)
			WAIT(ops[i]);
		else
			check_received(ops[i], i);
		bytes += length_of(i);
	}
	job_barrier();
	test_close(&node->ep->fid);
	if (test_options.weft) {
		EQUAL(stats_total(job_rank ? "receives" : "sends"), COUNT + 1);
		EQUAL(stats_total(job_rank ? "receive_bytes" : "send_bytes"),
		      bytes);
	}
}

/* Runs of messages differ in their payloads alone, so a transport may describe
 * them once.  From one run to the next, only the tag or only the data changes.
 */
TEST(burst, repeated_tags, 2)
{
	struct node *node = START(.caps = FI_TAGGED);
	const size_t run = 7;

	pass_message(node, COUNT, 0);
	let_backlog_form();
	for (size_t i = 0; i < COUNT; i++) {
		uint64_t tag = i / (2 * run), data = (i + run) / (2 * run);
		struct op *op;

		test_note("message %zu", i);
		if (job_rank == 0) {
			RUN(node, OP_TSEND, .form = FORM_DATA, .peer = 1,
			    .tag = tag, .data = data,
			    .buf = buffer_filled(length_of(i), i),
			    .len = length_of(i));
			continue;
		}
		op = RUN(node, OP_TRECV, .ignore = UINT32_MAX,
			 .buf = buffer_new(LONGEST), .len = LONGEST);
		EQUAL(op->completion.entry.tag, tag);
		EQUAL(op->completion.entry.data, data);
		EQUAL(op->completion.entry.len, length_of(i));
		buffer_check(op->buf, length_of(i), i);
	}
}

/* Each refusal reaches the write that earned it. */
TEST(burst, writes, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_RMA | FI_TAGGED | FI_FENCE);
	struct region *region = region_start(node, COUNT * GUARD);
	struct op *ops[COUNT] = {0};

	pass_message(node, 0, 0);
	let_backlog_form();
	for (size_t i = 0; job_rank == 0 && i < COUNT; i++)
		ops[i] = POST(node, OP_WRITE, .peer = 1, .region = region,
			      .offset = i % ODD == 7 ? region->size : i * GUARD,
			      .buf = buffer_filled(length_of(i) + 1, i),
			      .len = length_of(i) + 1);
	for (size_t i = 0; job_rank == 0 && i < COUNT; i++) {
		test_note("write %zu", i);
		EQUAL(op_status(ops[i]), i % ODD == 7 ? FI_EACCES : 0);
	}
	if (job_rank == 0)
		RUN(node, OP_READ, .peer = 1, .region = region,
		    .flags = FI_FENCE, .buf = buffer_new(1), .len = 1);
	job_barrier();
	for (size_t i = 0; job_rank == 1 && i < COUNT; i++) {
		size_t length = i % ODD == 7 ? 0 : length_of(i) + 1;

		buffer_check(region->data + i * GUARD, length, i);
		buffer_check_blank(region->data + i * GUARD + length,
				   GUARD - length);
	}
}
