/* What untagged and tagged messages have in common. */
#include <sys/param.h>

#include "common.h"

/* Declares a case in both groups.  `send` + 1 is the matching receive. */
#define BOTH(name)                                                             \
	static void name(struct node *node, enum op_kind send);                \
	TEST(msg, name, 2)                                                     \
	{                                                                      \
		name(START(.caps = FI_MSG | FI_TAGGED), OP_SEND);              \
	}                                                                      \
	TEST(tagged, name, 2)                                                  \
	{                                                                      \
		name(START(.caps = FI_MSG | FI_TAGGED), OP_TSEND);             \
	}                                                                      \
	static void name(struct node *node, enum op_kind send)

BOTH(expected)
{
	EACH_SIZE(size, boundary_sizes) {
		struct op *receive = NULL;

		if (job_rank == 1)
			receive = receive_blank(node, send + 1, size, size + 9);
		job_barrier();
		if (receive)
			expect_pattern(receive, size, size);
		else
			WAIT(send_pattern(node, send, 1, size, size));
	}
}

BOTH(unexpected)
{
	struct op *sends[64] = {0};
	size_t count = 0;

	if (job_rank == 0)
		EACH_SIZE(size, boundary_sizes)
			sends[count++] =
				send_pattern(node, send, 1, size, size);
	flush_messages(node);
	if (job_rank == 1)
		EACH_SIZE(size, boundary_sizes)
			expect_pattern(
				receive_blank(node, send + 1, size, size), size,
				size);
	while (count)
		WAIT(sends[--count]);
}

/* Both dial at once, and neither has a receive posted. */
BOTH(both_ways)
{
	EACH_SIZE(size, three_sizes) {
		struct op *sent = send_pattern(node, send, OTHER, 5, size);

		expect_pattern(receive_blank(node, send + 1, 5, size), 5, size);
		WAIT(sent);
	}
}

BOTH(to_self)
{
	EACH_SIZE(size, three_sizes) {
		struct op *early = receive_blank(node, send + 1, 1, size);
		struct op *first = send_pattern(node, send, job_rank, 1, size);
		struct op *second = send_pattern(node, send, job_rank, 2, size);

		expect_pattern(early, 1, size);
		expect_pattern(receive_blank(node, send + 1, 2, size), 2, size);
		WAIT(first);
		WAIT(second);
	}
}

static void check_data(const struct op *receive, bool present, uint64_t data)
{
	const struct fi_cq_err_entry *entry = &receive->completion.entry;

	EQUAL(!!(entry->flags & FI_REMOTE_CQ_DATA), present);
	if (present)
		EQUAL(entry->data, data);
}

static void pass_in_form(struct node *node, enum op_kind send,
			 enum op_form form, size_t size)
{
	const uint64_t data = 0xfedcba9876543210 + size;

	test_note("form %d, %zu bytes", form, size);
	if (job_rank == 0) {
		RUN(node, send, form, .peer = 1, .tag = form, .data = data,
		    .buf = buffer_filled(size, form), .len = size);
		return;
	}
	struct op *receive =
		POST(node, send + 1, form % (FORM_MSG + 1), .tag = form,
		     .buf = buffer_new(size), .len = size);

	check_data(expect_pattern(receive, form, size), form >= FORM_DATA,
		   data);
}

BOTH(every_call)
{
	if (node->info->domain_attr->cq_data_size < 8)
		test_lacks("8 bytes of remote CQ data");
	for (enum op_form form = 0; form <= FORM_INJECT_DATA; form++) {
		bool inject = form == FORM_INJECT || form == FORM_INJECT_DATA;

		pass_in_form(node, send, form, 0);
		pass_in_form(node, send, form, SMALL);
		pass_in_form(node, send, form,
			     inject ? node->info->tx_attr->inject_size : LARGE);
	}
}

BOTH(data_flag)
{
	EACH_SIZE(size, three_sizes) {
		if (job_rank == 0)
			RUN(node, send, .flags = FI_REMOTE_CQ_DATA, .peer = 1,
			    .data = size, .buf = buffer_filled(size, 0),
			    .len = size);
		else
			check_data(WAIT(receive_blank(node, send + 1, 0, size)),
				   true, size);
	}
}

/* The first of these are posted before there is a connection. */
BOTH(inject_frees_buffer)
{
	size_t size = node->info->tx_attr->inject_size;
	char *buffer = buffer_new(size);

	for (uint64_t i = 0; i < 100; i++) {
		if (job_rank == 1) {
			expect_pattern(receive_blank(node, send + 1, i, size),
				       i, size);
			continue;
		}
		buffer_fill(buffer, size, i);
		POST(node, send, i % 2 ? FORM_MSG : FORM_INJECT,
		     i % 2 ? FI_INJECT : 0, .peer = 1, .tag = i, .buf = buffer,
		     .len = size);
		buffer_clear(buffer, size);
	}
}

BOTH(iovecs)
{
	size_t limit = MIN(node->info->tx_attr->iov_limit,
			   node->info->rx_attr->iov_limit);
	const size_t sizes[] = {2, SMALL, MEDIUM, 20000, LARGE, SIZE_MAX};

	limit = MIN(limit, 4);
	EACH_SIZE(size, sizes) {
		for (size_t n = 1; n <= limit; n++) {
			size_t count = job_rank ? limit + 1 - n : n;
			struct iovec *iov = buffer_pieces(size, count);

			if (job_rank == 0)
				buffer_fill_pieces(iov, count, n);
			struct op *op =
				RUN(node, send + job_rank,
				    n % 2 ? FORM_VECTOR : FORM_MSG, .peer = 1,
				    .iov = iov, .iov_count = count);

			if (job_rank == 1)
				EQUAL(op->completion.entry.len, size);
			buffer_check_pieces(iov, count, n);
		}
	}
}

BOTH(no_iovec)
{
	struct iovec unused = {0};
	struct op *op = RUN(node, send + job_rank, FORM_MSG, .peer = 1,
			    .iov = &unused, .iov_count = 0);

	if (job_rank == 1)
		EQUAL(op->completion.entry.len, 0);
}

/* Sizes that travel in different ways must still match in order. */
BOTH(order)
{
	enum {
		COUNT = 60
	};
	const size_t sizes[] = {8, 70000, 0, 5000, 9000, 100};
	struct op *ops[COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		size_t size = sizes[i % COUNT_OF(sizes)];

		ops[i] = job_rank ? receive_blank(node, send + 1, 0, 70000)
				  : POST(node, send, .peer = 1, .len = size,
					 .buf = buffer_filled(size, i));
	}
	for (size_t i = 0; i < COUNT; i++) {
		size_t size = sizes[i % COUNT_OF(sizes)];

		test_note("message %zu", i);
		WAIT(ops[i]);
		if (job_rank == 1)
			EQUAL(ops[i]->completion.entry.len, size);
		buffer_check(ops[i]->buf, size, i);
	}
}

static void expect_truncated(struct op *receive, size_t size)
{
	const struct fi_cq_err_entry *entry = &receive->completion.entry;

	EQUAL(op_status(receive), FI_ETRUNC);
	EQUAL(entry->len, receive->len);
	EQUAL(entry->olen, size - receive->len);
	CHECK(entry->flags & FI_RECV);
	if (receive->kind == OP_TRECV)
		EQUAL(entry->tag, 7);
	check_data(receive, true, 99);
	buffer_check(receive->buf, receive->len, 7);
	buffer_check_blank((char *)receive->buf + receive->len, GUARD);
}

static void truncate_one(struct node *node, enum op_kind send, size_t size,
			 size_t room, bool early)
{
	struct op *op = NULL;

	test_note("%zu bytes into %zu, %s", size, room,
		  early ? "expected" : "unexpected");
	if (job_rank == 1 && early)
		op = receive_blank(node, send + 1, 7, room);
	job_barrier();
	if (job_rank == 0)
		op = POST(node, send, FORM_DATA, .peer = 1, .tag = 7,
			  .data = 99, .buf = buffer_filled(size, 7),
			  .len = size);
	flush_messages(node);
	if (job_rank == 0)
		WAIT(op);
	else
		expect_truncated(
			op ? op : receive_blank(node, send + 1, 7, room), size);
}

BOTH(truncation)
{
	EACH_SIZE(size, three_sizes) {
		for (int early = 0; early < 2; early++) {
			truncate_one(node, send, size, 0, early);
			truncate_one(node, send, size, 10, early);
			truncate_one(node, send, size, size - 1, early);
		}
	}
}

BOTH(cancel)
{
	if (job_rank == 1) {
		struct op *first = receive_blank(node, send + 1, 3, SMALL);
		struct op *second = receive_blank(node, send + 1, 3, SMALL);

		OK(fi_cancel(&node->ep->fid, first));
		EQUAL(op_status(first), FI_ECANCELED);
		CHECK(first->completion.entry.flags & FI_RECV);
		job_barrier();
		expect_pattern(second, 3, SMALL);
		buffer_check_blank(first->buf, SMALL);
		/* Too late: this must not complete it again. */
		fi_cancel(&node->ep->fid, second);
	} else {
		job_barrier();
		WAIT(send_pattern(node, send, 1, 3, SMALL));
	}
}

/* More than a ring or a window of credits holds, to a receiver that is late. */
BOTH(flood)
{
	enum {
		COUNT = 3000
	};
	char *word = buffer_new(8);

	if (job_rank == 1)
		test_sleep(SETTLE);
	for (uint64_t i = 0; i < COUNT; i++) {
		if (job_rank == 0) {
			buffer_store(word, &i, 8);
			POST(node, send, FORM_INJECT, .peer = 1, .buf = word,
			     .len = 8);
		} else {
			RUN(node, send + 1, .buf = word, .len = 8);
			EQUAL(buffer_word(word), i);
		}
	}
}

TEST(msg, huge, 2)
{
	pass_message(START(.caps = FI_TAGGED), 1, 17 * MIB + 1);
}

TEST(msg, misaligned, 2)
{
	struct node *node = START(.caps = FI_MSG);

	EACH_SIZE(size, three_sizes) {
		char *start = buffer_new(size + 2 * GUARD);
		size_t skew = job_rank ? 13 : 3;

		if (job_rank == 0)
			buffer_fill(start + skew, size, 1);
		RUN(node, OP_SEND + job_rank, .peer = 1, .buf = start + skew,
		    .len = size);
		buffer_check_blank(start, skew);
		buffer_check(start + skew, size, 1);
		buffer_check_blank(start + skew + size, GUARD);
	}
}

/* A completed send's buffer is the sender's again, whatever the receiver does.
 */
TEST(msg, completion_frees_buffer, 2)
{
	struct node *node = START(.caps = FI_MSG);
	char *buffer = buffer_new(LARGE);

	EACH_SIZE(size, three_sizes) {
		for (uint64_t i = 0; i < 8; i++) {
			if (job_rank == 0)
				buffer_fill(buffer, size, i);
			RUN(node, OP_SEND + job_rank, .peer = 1, .buf = buffer,
			    .len = size);
			buffer_check(buffer, size, i);
			buffer_clear(buffer, size);
		}
	}
}

TEST(msg, all_to_all, 3)
{
	struct node *node = START(.caps = FI_TAGGED);
	struct op *sends[JOB_MAX];

	EACH_SIZE(size, three_sizes) {
		int ranks = job_size;

		for (int to = 0; to < ranks; to++)
			sends[to] = send_pattern(node, OP_TSEND, to, job_rank,
						 size);
		for (int from = 0; from < ranks; from++)
			expect_pattern(
				receive_blank(node, OP_TRECV, from, size), from,
				size);
		for (int to = 0; to < ranks; to++)
			WAIT(sends[to]);
	}
}

TEST(msg, limits_refused, 1, .weft_only = true)
{
	struct node *node = START(.caps = FI_MSG | FI_TAGGED);
	size_t size = node->info->tx_attr->inject_size + 1;
	size_t count = node->info->tx_attr->iov_limit + 1;
	struct iovec *iov = buffer_pieces(MEDIUM, count);

	for (enum op_kind kind = OP_SEND; kind <= OP_TRECV; kind++)
		RETURNS(op_try(node, OP(kind, .iov = iov, .iov_count = count)),
			-FI_EINVAL);
	for (enum op_kind kind = OP_SEND; kind <= OP_TSEND; kind += 2)
		RETURNS(op_try(node, OP(kind, FORM_INJECT, .len = size,
					.buf = buffer_new(size))),
			-FI_EMSGSIZE);
	node->peer[1] = 1000;
	RETURNS(op_try(node, OP(OP_SEND, .peer = 1)), -FI_EINVAL);
}

/* Before API 1.22, fi_mr(3) lets a program leave the descriptors unset. */
TEST(msg, unset_descriptors, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_MSG);
	struct iovec iov = {buffer_filled(8, job_rank), 8};
	const struct fi_msg msg = {&iov, (void **)8, 1, node->peer[!job_rank],
				   &iov, 0};
	ssize_t ret;

	for (unsigned int turns = 0;
	     (ret = job_rank ? fi_recvmsg(node->ep, &msg, 0)
			     : fi_sendmsg(node->ep, &msg, 0)) == -FI_EAGAIN;
	     node_progress(node))
		test_pause(&turns, "room to post");
	OK(ret);
	EQUAL(completion_next(node, job_rank ? node->rx : node->tx).entry.err,
	      0);
	buffer_check(iov.iov_base, 8, 0);
}
