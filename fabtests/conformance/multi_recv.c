/* FI_MULTI_RECV: rank 0 sends and rank 1 receives. */
#include "common.h"

static struct node *start(size_t minimum, bool selective)
{
	struct node *node =
		OPEN(.caps = FI_MSG | FI_MULTI_RECV,
		     .selective = selective && job_rank == 1, .disabled = true);

	OK(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
		     &minimum, sizeof(minimum)));
	OK(fi_enable(node->ep));
	node_join(node);
	return node;
}

static struct op *post_buffer(struct node *node, size_t size)
{
	return op_post(node, OP(OP_RECV, .flags = FI_MULTI_RECV,
				.buf = buffer_new(size + GUARD), .len = size));
}

/* Takes a buffer's completions, in any order, up to its release. */
static void expect_packed(struct op *op, uint64_t first, size_t count,
			  size_t size)
{
	size_t seen = 0;

	for (uint64_t flags = 0; !(flags & FI_MULTI_RECV);) {
		struct fi_cq_err_entry entry =
			completion_next(op->node, op->node->rx).entry;

		EQUAL(entry.err, 0);
		CHECK(entry.op_context == op);
		flags = entry.flags;
		if (!(flags & FI_RECV))
			continue;
		size_t place = (size_t)((char *)entry.buf - (char *)op->buf);

		CHECK(place + size <= op->len);
		EQUAL(entry.len, size);
		buffer_check(entry.buf, size, first + place / size);
		seen++;
	}
	EQUAL(seen, count);
	buffer_check_blank((char *)op->buf + op->len, GUARD);
}

static void pack(bool early)
{
	enum {
		EACH = 5,
		MINIMUM = 16
	};
	const size_t sizes[] = {64, 4096, 96 * KIB, SIZE_MAX};
	struct node *node = start(MINIMUM, false);

	EACH_SIZE(size, sizes) {
		size_t room = EACH * size + MINIMUM / 2;
		struct op *op = job_rank && early ? post_buffer(node, room) : 0;
		struct op *sends[2 * EACH] = {0};

		job_barrier();
		for (size_t i = 0; job_rank == 0 && i < COUNT_OF(sends); i++)
			sends[i] = send_pattern(node, OP_SEND, 1, i, size);
		if (job_rank == 0) {
			for (size_t i = 0; i < COUNT_OF(sends); i++)
				WAIT(sends[i]);
			continue;
		}
		node_linger(node, SETTLE);
		expect_packed(op ? op : post_buffer(node, room), 0, EACH, size);
		expect_packed(post_buffer(node, room), EACH, EACH, size);
	}
}

TEST(multi_recv, expected, 2)
{
	pack(true);
}

TEST(multi_recv, unexpected, 2)
{
	pack(false);
}

/* The release is reported even when the messages are not. */
TEST(multi_recv, selective, 2)
{
	struct node *node = start(32, true);

	for (uint64_t i = 0; job_rank == 0 && i < 4; i++)
		WAIT(send_pattern(node, OP_SEND, 1, i, 64));
	if (job_rank == 0)
		return;
	struct op *op = post_buffer(node, 256);

	CHECK(completion_next(node, node->rx).entry.flags & FI_MULTI_RECV);
	for (size_t i = 0; i < 4; i++)
		buffer_check((char *)op->buf + 64 * i, 64, i);
}

TEST(multi_recv, cancel, 1)
{
	struct node *node = start(32, false);
	struct op *op = post_buffer(node, MEDIUM);

	OK(fi_cancel(&node->ep->fid, op));
	EQUAL(op_status(op), FI_ECANCELED);
}
