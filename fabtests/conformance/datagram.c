/* Datagram endpoints, which drop what they have no room for. */
#include "common.h"

#define DATAGRAM .type = FI_EP_DGRAM, .caps = FI_MSG | FI_TAGGED

TEST(datagram, sizes, 2)
{
	struct node *node = START(DATAGRAM | FI_SOURCE);
	size_t most = node->info->ep_attr->max_msg_size;
	const size_t sizes[] = {0, SMALL, most, SIZE_MAX};

	EACH_SIZE(size, sizes) {
		struct op *receive = receive_blank(node, OP_RECV, 0, most);

		job_barrier();
		WAIT(send_pattern(node, OP_SEND, OTHER, size, size));
		EQUAL(expect_pattern(receive, size, size)->completion.source,
		      node->peer[OTHER]);
	}
	RETURNS(op_try(node, OP(OP_SEND, .peer = OTHER,
				.buf = buffer_new(most + 1), .len = most + 1)),
		-FI_EMSGSIZE);
}

TEST(datagram, truncation, 2)
{
	struct node *node = START(DATAGRAM);
	struct op *receive = receive_blank(node, OP_RECV, 0, SMALL);

	job_barrier();
	WAIT(send_pattern(node, OP_SEND, OTHER, 1, 2 * SMALL));
	EQUAL(op_status(receive), FI_ETRUNC);
	buffer_check(receive->buf, SMALL, 1);
	buffer_check_blank((char *)receive->buf + SMALL, GUARD);
}

/* The sender is never held up, the oldest are kept, and the rest are dropped.
 */
TEST(datagram, without_a_receive, 2, .weft_only = true)
{
	enum {
		COUNT = 150,
		SIZE = 4000,
		LAST = 1
	};
	struct node *node = START(DATAGRAM);
	size_t room = node->info->rx_attr->total_buffered_recv, kept = 0;
	struct op *op =
		job_rank ? receive_blank(node, OP_TRECV, LAST, 0) : NULL;

	job_barrier();
	if (job_rank == 0) {
		for (uint64_t i = 0; i < COUNT; i++)
			WAIT(send_pattern(node, OP_SEND, 1, i, SIZE));
		WAIT(send_pattern(node, OP_TSEND, 1, LAST, 0));
	} else {
		WAIT(op);
		for (;; kept++) {
			op = receive_blank(node, OP_RECV, 0, SIZE);
			op_collect(node);
			if (!op->done)
				break;
			expect_pattern(op, kept, SIZE);
		}
		CHECK(kept * SIZE <= room && kept * SIZE > room / 2);
	}
	job_barrier();
	if (job_rank == 0)
		WAIT(send_pattern(node, OP_SEND, 1, 999, SIZE));
	else
		expect_pattern(op, 999, SIZE);
}

TEST(datagram, to_an_endpoint_that_has_closed, 2, .weft_only = true)
{
	struct node *node = START(DATAGRAM);

	pass_message(node, 1, SMALL);
	job_barrier();
	if (job_rank == 1) {
		receive_blank(node, OP_RECV, 0, SMALL);
		test_close(&node->ep->fid);
	}
	job_barrier();
	for (int i = 0; job_rank == 0 && i < 3; i++) {
		WAIT(send_pattern(node, OP_SEND, 1, 1, SMALL));
		node_linger(node, SETTLE);
	}
}
