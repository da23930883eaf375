/* Which receive gets which message: tags, sources, peeks and claims. */
#include "common.h"

static struct op *receive_masked(struct node *node, uint64_t tag,
				 uint64_t ignore)
{
	return op_post(node, OP(OP_TRECV, .tag = tag, .ignore = ignore,
				.buf = buffer_new(SMALL), .len = SMALL));
}

static void send_tags(struct node *node, const uint64_t *tags, size_t count)
{
	for (size_t i = 0; job_rank == 0 && i < count; i++)
		send_pattern(node, OP_TSEND, 1, tags[i], SMALL);
	flush_messages(node);
}

TEST(match, every_tag_bit, 2)
{
	struct node *node = START(.caps = FI_TAGGED);
	uint64_t tags[64];
	size_t count =
		64 - __builtin_clzll(node->info->ep_attr->mem_tag_format | 1);

	if (test_options.weft)
		EQUAL(count, 64);
	for (size_t i = 0; i < count; i++)
		tags[i] = 1ULL << i;
	send_tags(node, tags, count);
	while (job_rank == 1 && count--)
		expect_pattern(receive_masked(node, tags[count], 0),
			       tags[count], SMALL);
}

TEST(match, wildcards_take_oldest, 2)
{
	struct node *node = START(.caps = FI_TAGGED);
	const uint64_t tags[] = {0x110, 0x221, 0x122, 0x223, 0x114};

	send_tags(node, tags, COUNT_OF(tags));
	if (job_rank == 0)
		return;
	expect_pattern(receive_masked(node, 0x2ff, 0xff), 0x221, SMALL);
	expect_pattern(receive_masked(node, 0x020, 0xf0f), 0x122, SMALL);
	expect_pattern(receive_masked(node, 0x114, 0), 0x114, SMALL);
	expect_pattern(receive_masked(node, 0, UINT64_MAX), 0x110, SMALL);
	expect_pattern(receive_masked(node, 0, UINT64_MAX), 0x223, SMALL);
}

/* The receive posted first wins, whether it is exact or a wildcard. */
TEST(match, posting_order, 2)
{
	struct node *node = START(.caps = FI_TAGGED);
	struct op *receives[4];

	for (size_t i = 0; i < COUNT_OF(receives); i++)
		receives[i] = receive_masked(node, 5, i % 2 ? 0xf : 0);
	job_barrier();
	for (size_t i = 0; i < COUNT_OF(receives); i++)
		RUN(node, OP_TSEND, .peer = OTHER, .tag = 5,
		    .buf = buffer_filled(SMALL, i), .len = SMALL);
	for (size_t i = 0; i < COUNT_OF(receives); i++)
		buffer_check(WAIT(receives[i])->buf, SMALL, i);
}

TEST(match, many_posted, 2)
{
	enum {
		COUNT = 1000
	};
	struct node *node = START(.caps = FI_TAGGED);
	struct op *ops[COUNT] = {0};

	for (size_t i = 0; job_rank == 1 && i < COUNT; i++)
		ops[i] = receive_masked(node, i << 20, 0);
	job_barrier();
	for (size_t i = COUNT; job_rank == 0 && i--;)
		send_pattern(node, OP_TSEND, 1, i << 20, SMALL);
	for (size_t i = 0; job_rank == 1 && i < COUNT; i++)
		expect_pattern(ops[i], i << 20, SMALL);
}

TEST(match, tagged_and_untagged_apart, 2)
{
	struct node *node = START(.caps = FI_MSG | FI_TAGGED);
	struct op *any_tag = receive_masked(node, 0, UINT64_MAX);

	job_barrier();
	send_pattern(node, OP_SEND, OTHER, 1, SMALL);
	send_pattern(node, OP_TSEND, OTHER, 0, SMALL);
	expect_pattern(any_tag, 0, SMALL);
	expect_pattern(receive_blank(node, OP_RECV, 0, SMALL), 1, SMALL);
}

TEST(match, no_source_unless_asked, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_TAGGED);
	struct op *posted;

	flush_messages(node);
	posted = receive_blank(node, OP_TRECV, 1, SMALL);
	job_barrier();
	send_pattern(node, OP_TSEND, OTHER, 2, SMALL);
	send_pattern(node, OP_TSEND, OTHER, 1, SMALL);
	EQUAL(WAIT(posted)->completion.source, FI_ADDR_NOTAVAIL);
	EQUAL(WAIT(receive_blank(node, OP_TRECV, 2, SMALL))->completion.source,
	      FI_ADDR_NOTAVAIL);
}

static struct op *receive_from(struct node *node, enum op_kind kind, int rank)
{
	return op_post(node, OP(kind, .peer = rank, .directed = true,
				.buf = buffer_new(SMALL), .len = SMALL));
}

/* Ranks 1 and 2 send to rank 0, in that order. */
static void send_in_turn(struct node *node, enum op_kind kind)
{
	for (int rank = 1; rank <= 2; rank++) {
		job_barrier();
		if (job_rank == rank)
			POST(node, kind, .buf = buffer_filled(SMALL, rank),
			     .len = SMALL);
		node_linger(node, SETTLE);
	}
	job_barrier();
}

TEST(match, directed, 3)
{
	struct node *node =
		START(.caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV);

	for (enum op_kind send = OP_SEND; send <= OP_TSEND; send += 2) {
		struct op *early[3] = {0};

		for (int rank = 2; job_rank == 0 && rank; rank--)
			early[rank] = receive_from(node, send + 1, rank);
		send_in_turn(node, send);
		send_in_turn(node, send);
		for (int rank = 2; early[rank]; rank--) {
			buffer_check(WAIT(early[rank])->buf, SMALL, rank);
			buffer_check(
				WAIT(receive_from(node, send + 1, rank))->buf,
				SMALL, rank);
		}
	}
}

TEST(match, source_ignored_unless_directed, 2)
{
	struct node *node = START(.caps = FI_TAGGED);

	if (node->info->caps & FI_DIRECTED_RECV)
		test_lacks("an endpoint without FI_DIRECTED_RECV");
	send_pattern(node, OP_TSEND, OTHER, 0, SMALL);
	expect_pattern(receive_from(node, OP_TRECV, job_rank), 0, SMALL);
}

TEST(match, source_reported, 3)
{
	struct node *node = START(.caps = FI_TAGGED | FI_SOURCE);

	EACH_SIZE(size, three_sizes) {
		struct op *sent =
			send_pattern(node, OP_TSEND, 0, job_rank, size);

		for (int rank = 0; job_rank == 0 && rank < job_size; rank++)
			EQUAL(WAIT(receive_blank(node, OP_TRECV, rank, size))
				      ->completion.source,
			      node->peer[rank]);
		WAIT(sent);
	}
}

/* Rank 0 sends tag 1 then tag 2, and they wait at rank 1. */
static void leave_waiting(struct node *node, size_t size)
{
	struct op *sends[2] = {0};

	/* Or a peek of the last round could find them. */
	job_barrier();
	for (uint64_t tag = 1; job_rank == 0 && tag <= 2; tag++)
		sends[tag - 1] = POST(node, OP_TSEND, FORM_DATA, .peer = 1,
				      .tag = tag, .data = 40 + tag, .len = size,
				      .buf = buffer_filled(size, tag));
	flush_messages(node);
	for (size_t i = 0; i < 2 && sends[i]; i++)
		WAIT(sends[i]);
}

static struct op *peek(struct node *node, uint64_t tag, uint64_t flags)
{
	return op_post(node, OP(OP_TRECV, .flags = FI_PEEK | flags, .tag = tag,
				.ignore = tag ? 0 : 0xff));
}

static struct op *expect_found(struct op *op, uint64_t tag, size_t size)
{
	const struct fi_cq_err_entry *entry = &WAIT(op)->completion.entry;

	EQUAL(entry->tag, tag);
	EQUAL(entry->len, size);
	EQUAL(entry->data, 40 + tag);
	CHECK(entry->flags & FI_REMOTE_CQ_DATA);
	return op;
}

/* A claim is named by the context of its peek. */
static struct op *claim(struct op *op, uint64_t flags, size_t room)
{
	op->flags = FI_CLAIM | flags;
	op->buf = buffer_new(room + GUARD);
	op->len = room;
	OK(op_try(op->node, op));
	return op;
}

TEST(match, peek, 2)
{
	struct node *node = START(.caps = FI_TAGGED | FI_SOURCE);

	EACH_SIZE(size, three_sizes) {
		leave_waiting(node, size);
		if (job_rank == 0)
			continue;
		EQUAL(op_status(peek(node, 3, 0)), FI_ENOMSG);
		expect_found(peek(node, 2, 0), 2, size);
		EQUAL(expect_found(peek(node, 0, 0), 1, size)
			      ->completion.source,
		      node->peer[0]);
		for (uint64_t tag = 1; tag <= 2; tag++)
			expect_pattern(receive_blank(node, OP_TRECV, tag, size),
				       tag, size);
	}
}

TEST(match, claim, 2)
{
	struct node *node = START(.caps = FI_TAGGED);

	EACH_SIZE(size, three_sizes) {
		leave_waiting(node, size);
		if (job_rank == 0)
			continue;
		struct op *first =
			expect_found(peek(node, 0, FI_CLAIM), 1, size);

		EQUAL(op_status(peek(node, 1, 0)), FI_ENOMSG);
		struct op *second =
			expect_found(peek(node, 0, FI_CLAIM), 2, size);

		expect_pattern(claim(second, 0, size), 2, size);
		EQUAL(op_status(claim(first, 0, size - 4)), FI_ETRUNC);
		EQUAL(first->completion.entry.olen, 4);
		buffer_check(first->buf, size - 4, 1);
		buffer_check_blank((char *)first->buf + size - 4, GUARD);
	}
}

TEST(match, discard, 2)
{
	struct node *node = START(.caps = FI_TAGGED);

	EACH_SIZE(size, three_sizes) {
		leave_waiting(node, size);
		if (job_rank == 0)
			continue;
		WAIT(peek(node, 1, FI_DISCARD));
		EQUAL(op_status(peek(node, 1, 0)), FI_ENOMSG);
		struct op *claimed = WAIT(peek(node, 2, FI_CLAIM));

		WAIT(claim(claimed, FI_DISCARD, size));
		buffer_check_blank(claimed->buf, size);
		EQUAL(op_status(peek(node, 2, 0)), FI_ENOMSG);
	}
}

/* Receives wait in the order of posting until one is passed over, or until
 * there are too many.  Either way the oldest that matches must win. */
TEST(match, oldest_wins_in_and_out_of_order, 2)
{
	enum {
		COUNT = 2500,
		AHEAD = 40
	};
	struct node *node = START(.caps = FI_TAGGED);
	struct op **posted = test_alloc(COUNT * sizeof(struct op *));
	struct op *passed = NULL;

	for (size_t ahead = AHEAD; ahead < 2 * COUNT; ahead += COUNT) {
		for (size_t i = 0; job_rank == 1 && i < COUNT; i++) {
			if (i == COUNT / 2)
				passed = receive_blank(node, OP_TRECV, 9, 8);
			posted[i] =
				receive_blank(node, OP_TRECV, i / 3 % 2, 40);
			if (i + 1 == (ahead < COUNT ? ahead : COUNT))
				job_barrier();
			if (i >= ahead)
				op_status(posted[i - ahead]);
		}
		if (job_rank == 0)
			job_barrier();
		for (size_t i = 0; i < COUNT; i++) {
			size_t size = i % 7 < 4 ? 8 : i % 41;

			if (job_rank == 0)
				send_pattern(node, OP_TSEND, 1, i / 3 % 2,
					     size);
			else
				expect_pattern(posted[i], i / 3 % 2, size);
		}
		if (job_rank == 0)
			WAIT(send_pattern(node, OP_TSEND, 1, 9, 8));
		else
			expect_pattern(passed, 9, 8);
	}
}
