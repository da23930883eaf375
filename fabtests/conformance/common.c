#include "common.h"

const size_t three_sizes[] = {SMALL, MEDIUM, LARGE, SIZE_MAX};

const size_t boundary_sizes[] = {
	0,     1,     7,     8,	     9,	      31,      32,    33,    40,
	41,    63,    64,    65,     255,     1024,    1025,  2049,  4095,
	4096,  4097,  8191,  8192,   8193,    16384,   16385, 32768, 32769,
	65535, 65536, 65537, 262145, MIB + 3, SIZE_MAX};

struct op *send_pattern(struct node *node, enum op_kind kind, int peer,
			uint64_t tag, size_t size)
{
	return op_post(node, OP(kind, .peer = peer, .tag = tag,
				.buf = buffer_filled(size, tag), .len = size));
}

struct op *receive_blank(struct node *node, enum op_kind kind, uint64_t tag,
			 size_t size)
{
	return op_post(node, OP(kind, .tag = tag,
				.buf = buffer_new(size + GUARD), .len = size));
}

struct op *expect_pattern(struct op *receive, uint64_t tag, size_t size)
{
	const struct fi_cq_err_entry *entry =
		&op_wait(receive)->completion.entry;

	test_equal("the length received", (int64_t)entry->len, (int64_t)size);
	if (receive->kind == OP_TRECV)
		test_equal("the tag received", (int64_t)entry->tag,
			   (int64_t)tag);
	buffer_check(receive->buf, size, tag);
	buffer_check_blank((char *)receive->buf + size, receive->len - size);
	return receive;
}

void pass_message(struct node *node, uint64_t tag, size_t size)
{
	if (job_rank == 0)
		op_wait(send_pattern(node, OP_TSEND, 1, tag, size));
	else if (job_rank == 1)
		expect_pattern(receive_blank(node, OP_TRECV, tag, size), tag,
			       size);
}

void flush_messages(struct node *node)
{
	const uint64_t tag = 0x7fffffff;
	struct op *receive = receive_blank(node, OP_TRECV, tag, 1);

	op_wait(send_pattern(node, OP_TSEND, OTHER, tag, 1));
	op_wait(receive);
	job_barrier();
}

void exchange_message(struct node *sender, struct node *receiver, uint64_t tag,
		      size_t size)
{
	struct op *receive = receive_blank(receiver, OP_TRECV, tag, size);

	op_wait(send_pattern(sender, OP_TSEND, OTHER, tag, size));
	expect_pattern(receive, tag, size);
}

void exercise_messages(struct node *node, int peer)
{
	EACH_SIZE(size, three_sizes) {
		struct op *tagged = send_pattern(node, OP_TSEND, peer, 1, size);
		struct op *plain = send_pattern(node, OP_SEND, peer, 2, size);

		expect_pattern(receive_blank(node, OP_RECV, 0, size), 2, size);
		expect_pattern(receive_blank(node, OP_TRECV, 1, size), 1, size);
		op_wait(tagged);
		op_wait(plain);
	}
	RUN(node, OP_TSEND, FORM_INJECT_DATA, .peer = peer, .tag = 3,
	    .data = 77, .buf = buffer_filled(SMALL, 3), .len = SMALL);
	EQUAL(expect_pattern(receive_blank(node, OP_TRECV, 3, SMALL), 3, SMALL)
		      ->completion.entry.data,
	      77);
}

void exercise_memory(struct node *node, int peer)
{
	struct region *region = region_start(node, LARGE);
	char *old = buffer_new(8);

	RUN(node, OP_ATOMIC, .peer = peer, .region = region,
	    .buf = buffer_of_word(5), .len = 8, .datatype = FI_UINT64,
	    .atomic = FI_SUM, .flags = FI_DELIVERY_COMPLETE);
	RUN(node, OP_COMPARE, .peer = peer, .region = region,
	    .buf = buffer_of_word(9), .len = 8, .compare = buffer_of_word(5),
	    .result = old, .datatype = FI_UINT64, .atomic = FI_CSWAP);
	EQUAL(buffer_word(old), 5);
	RUN(node, OP_FETCH, .peer = peer, .region = region,
	    .buf = buffer_of_word(1), .len = 8, .result = old,
	    .datatype = FI_UINT64, .atomic = FI_SUM);
	EQUAL(buffer_word(old), 9);
	EACH_SIZE(size, three_sizes) {
		RUN(node, OP_WRITE, .peer = peer, .region = region,
		    .buf = buffer_filled(size, size), .len = size,
		    .flags = FI_DELIVERY_COMPLETE);
		buffer_check(RUN(node, OP_READ, .peer = peer, .region = region,
				 .buf = buffer_new(size), .len = size)
				     ->buf,
			     size, size);
	}
	job_barrier();
	buffer_check(region->data, LARGE, LARGE);
}
