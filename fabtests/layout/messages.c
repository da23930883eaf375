/* Sends and receives with layouts. */
#include <sys/resource.h>

#include "side.h"

/* The layouts are released while the operations are under way. */
LAYOUT_TEST(random_messages)
{
	struct node *node = side_start();
	uint64_t state = test_options.seed;

	for (int round = 0; round < 36; round++) {
		struct side *drawn = side_draw(&state, round);
		struct side *mine = job_rank ? side_counterpart(drawn) : drawn;
		bool sending = job_rank == round / 6 % 2, early = round % 5 < 2;
		enum op_kind kind = round % 4 < 2 ? OP_SEND : OP_TSEND;

		side_place(node, mine, sending);
		if (sending != early)
			job_barrier();
		struct op *op = layout_post(
			node,
			OP(kind + !sending, .peer = !job_rank, .tag = round),
			mine->data, NOWHERE);

		side_release(node, mine);
		if (sending == early)
			job_barrier();
		WAIT(op);
		if (!sending)
			EQUAL(op->completion.entry.len, mine->sample.bytes);
		side_expect(mine, mine->sample.bytes);
	}
}

LAYOUT_TEST(ordinary_peer)
{
	struct node *node = side_start();
	uint64_t state = test_options.seed + 1;

	for (int round = 0; round < 12; round++) {
		struct side *side = side_draw(&state, round);
		size_t bytes = side->sample.bytes;

		if (job_rank) {
			char *plain = buffer_new(bytes);

			RUN(node, OP_RECV, .buf = plain, .len = bytes);
			expect_bytes(plain, side->packed, bytes);
			RUN(node, OP_SEND, .buf = plain, .len = bytes);
			continue;
		}
		for (enum op_kind kind = OP_SEND; kind <= OP_RECV; kind++) {
			side_place(node, side, kind == OP_SEND);
			WAIT(layout_post(node, OP(kind, .peer = 1), side->data,
					 NOWHERE));
			side_release(node, side);
		}
		side_expect(side, bytes);
	}
}

LAYOUT_TEST(peek_and_claim)
{
	struct node *node = side_start();
	struct side *side = side_spaced(20000, 8, 8);
	struct fi_weft_layout_attr attr = {.size = sizeof(attr)};
	struct op *op = OP(OP_TRECV, .tag = 3, .flags = FI_PEEK | FI_CLAIM);

	side_place(node, side, job_rank == 0);
	OK(layout_ops(node)->query(side->data.layout, &attr));
	EQUAL(attr.span, side->sample.span);
	if (job_rank == 0) {
		op = layout_post(node, OP(OP_TSEND, .peer = 1, .tag = 3),
				 side->data, NOWHERE);
	} else {
		for (unsigned int turns = 0;; test_pause(&turns, "a peek")) {
			OK(layout_try(node, op, side->data, NOWHERE));
			if (!op_status(op))
				break;
		}
		EQUAL(op->completion.entry.len, attr.bytes);
		op->flags = FI_CLAIM;
		OK(layout_try(node, op, side->data, NOWHERE));
	}
	side_release(node, side);
	WAIT(op);
	side_expect(side, attr.bytes);
}

static void send_unequal(struct node *node, size_t sent, size_t room)
{
	struct side *longer = side_spaced(sent > room ? sent : room, 8, 8);
	struct side *mine = side_spaced(job_rank ? room : sent, 8, 16);

	mine->packed = longer->packed;
	side_place(node, mine, job_rank == 0);
	struct op *op =
		layout_post(node, OP(OP_SEND + job_rank, .peer = !job_rank),
			    mine->data, NOWHERE);

	side_release(node, mine);
	EQUAL(op_status(op), job_rank && sent > room ? FI_ETRUNC : 0);
	side_expect(mine, 8 * (job_rank && room < sent ? room : sent));
}

LAYOUT_TEST(short_and_truncated)
{
	struct node *node = side_start();

	send_unequal(node, 5, 9);
	send_unequal(node, 9, 5);
	send_unequal(node, 30001, 50000);
	send_unequal(node, 50000, 30001);
}

LAYOUT_TEST(inject_data_and_cancel)
{
	struct node *node = side_start();
	struct side *side = side_spaced(100, 8, 8);
	struct op *op;

	side_place(node, side, job_rank == 0);
	if (job_rank == 0) {
		op = layout_post(node,
				 OP(OP_SEND, .peer = 1, .data = 77,
				    .flags = FI_INJECT | FI_REMOTE_CQ_DATA),
				 side->data, NOWHERE);
		buffer_clear(side->memory, side->sample.span);
		WAIT(op);
	} else {
		op = layout_post(node, OP(OP_TRECV), side->data, NOWHERE);
		OK(fi_cancel(&node->ep->fid, op));
		EQUAL(op_status(op), FI_ECANCELED);
		side_expect(side, 0);
		op = WAIT(layout_post(node, OP(OP_RECV), side->data, NOWHERE));
		EQUAL(op->completion.entry.data, 77);
		side_expect(side, side->sample.bytes);
		/* Closing the endpoint must drop this one's layout. */
		layout_post(node, OP(OP_TRECV), side->data, NOWHERE);
	}
	side_release(node, side);
}

static long peak_kib(void)
{
	struct rusage usage;

	OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_maxrss;
}

/* 128 MiB from and into the same 64 KiB. */
LAYOUT_TEST(bounded_memory)
{
	struct node *node = side_start();
	char *memory =
		job_rank ? buffer_new(64 * KIB) : buffer_filled(64 * KIB, 9);
	struct fi_weft_layout *layout = layout_commit(
		node, &(struct fi_weft_pattern){.type = FI_WEFT_BYTE_VECTOR,
						.item_size = 64 * KIB,
						.count = 2048,
						.block = 1});
	long before = peak_kib();

	WAIT(layout_post(node, OP(OP_SEND + job_rank, .peer = !job_rank),
			 DATA(memory, layout, 1), NOWHERE));
	CHECK(peak_kib() - before < 48 << 10);
	buffer_check(memory, 64 * KIB, 9);
	layout_ops(node)->release(layout);
}
