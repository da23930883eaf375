/* Completion queues, and what a completion means. */
#include <string.h>

#include "common.h"

#define EVERYTHING (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)

static void check_entry(enum fi_cq_format format, const char *bytes,
			size_t size, struct op *const *ops)
{
	struct fi_cq_tagged_entry entry = {0};
	uint64_t i = 0;

	memcpy(&entry, bytes, size);
	while (entry.op_context != ops[i])
		CHECK(++i < 3);
	if (format >= FI_CQ_FORMAT_MSG) {
		EQUAL(entry.flags & (FI_TAGGED | FI_RECV), FI_TAGGED | FI_RECV);
		EQUAL(entry.len, 10 + i);
	}
	if (format >= FI_CQ_FORMAT_DATA)
		EQUAL(entry.data, 20 + i);
	if (format == FI_CQ_FORMAT_TAGGED)
		EQUAL(entry.tag, i);
}

/* Entries are read several at a time, each as long as its format says. */
static void read_format(enum fi_cq_format format, size_t size)
{
	struct node *node = START(.caps = FI_TAGGED, .format = format);
	char *entries = test_alloc(3 * size + 1);
	struct op *ops[3];

	test_note("format %d", format);
	for (uint64_t i = 0; i < 3; i++)
		ops[i] = receive_blank(node, OP_TRECV, i, SMALL);
	job_barrier();
	for (uint64_t i = 0; i < 3; i++)
		RUN(node, OP_TSEND, FORM_DATA, .peer = OTHER, .tag = i,
		    .data = 20 + i, .buf = buffer_new(SMALL), .len = 10 + i);
	entries[3 * size] = 'x';
	for (unsigned int turns = 0, got = 0; got < 3;) {
		ssize_t count =
			fi_cq_read(node->rx, entries + got * size, 3 - got);

		CHECK(count > 0 || count == -FI_EAGAIN);
		got += count > 0 ? count : 0;
		test_pause(&turns, "three completions");
	}
	EQUAL(entries[3 * size], 'x');
	for (size_t i = 0; i < 3; i++)
		check_entry(format, entries + i * size, size, ops);
}

TEST(cq, formats, 2)
{
	read_format(FI_CQ_FORMAT_CONTEXT, sizeof(struct fi_cq_entry));
	read_format(FI_CQ_FORMAT_MSG, sizeof(struct fi_cq_msg_entry));
	read_format(FI_CQ_FORMAT_DATA, sizeof(struct fi_cq_data_entry));
	read_format(FI_CQ_FORMAT_TAGGED, sizeof(struct fi_cq_tagged_entry));
}

TEST(cq, empty, 1)
{
	struct node *node = START(.caps = FI_MSG);
	struct fi_cq_err_entry entry = {0};

	RETURNS(fi_cq_read(node->rx, &entry, 1), -FI_EAGAIN);
	RETURNS(fi_cq_readerr(node->rx, &entry, 0), -FI_EAGAIN);
}

TEST(cq, error_stays_until_read, 1)
{
	struct node *node = START(.caps = FI_MSG);
	struct op *op = receive_blank(node, OP_RECV, 0, SMALL);
	struct fi_cq_err_entry entry = {0};

	OK(fi_cancel(&node->ep->fid, op));
	RETURNS(fi_cq_read(node->rx, &entry, 1), -FI_EAVAIL);
	RETURNS(fi_cq_read(node->rx, &entry, 1), -FI_EAVAIL);
	RETURNS(fi_cq_readerr(node->rx, &entry, 0), 1);
	CHECK(entry.op_context == op);
	CHECK(fi_cq_strerror(node->rx, entry.prov_errno, entry.err_data, NULL,
			     0));
	RETURNS(fi_cq_read(node->rx, &entry, 1), -FI_EAGAIN);
}

/* Successes and errors pile up far beyond the size that was asked for. */
TEST(cq, never_overflows, 2, .weft_only = true)
{
	enum {
		COUNT = 1500
	};
	struct node *node = START(.caps = FI_MSG, .cq_size = 4, .one_cq = true,
				  .counted = FI_SEND | FI_RECV);
	struct op *ops = test_alloc(COUNT * sizeof(*ops));
	char *buffer = buffer_new(8);

	for (size_t i = 0; i < COUNT; i++) {
		ops[i] = (struct op){.kind = OP_SEND + job_rank,
				     .node = node,
				     .peer = 1,
				     .buf = buffer,
				     .len = job_rank && i % 100 == 0 ? 4 : 8};
		for (unsigned int turns = 0; op_call(&ops[i]) == -FI_EAGAIN;) {
			node_progress(node);
			test_pause(&turns, "a post to be accepted");
		}
	}
	node_await_count(node, node_counter(node, job_rank ? FI_RECV : FI_SEND),
			 job_rank ? COUNT - COUNT / 100 : COUNT);
	for (size_t i = 0; i < COUNT; i++)
		EQUAL(op_status(&ops[i]), ops[i].len == 4 ? FI_ETRUNC : 0);
}

static struct op *post_kind(struct node *node, const struct region *region,
			    struct op op)
{
	op.peer = OTHER;
	op.region = region;
	op.buf = buffer_new(op.len);
	op.compare = op.buf;
	op.result = buffer_new(op.len);
	op.datatype = FI_UINT64;
	op.atomic = op.kind == OP_COMPARE ? FI_CSWAP : FI_SUM;
	return op_post(node, &op);
}

/* Calls without flags inherit op_flags; *msg calls do not. */
static void selective(uint64_t op_flags)
{
	struct node *node =
		START(.caps = EVERYTHING, .selective = true,
		      .tx_op_flags = op_flags, .rx_op_flags = op_flags,
		      .counted = FI_SEND | FI_RECV | FI_WRITE | FI_READ);
	struct region *region = region_start(node, LARGE);
	struct op *ops[OP_COMPARE + 1][4];

	for (enum op_kind kind = 0; kind <= OP_COMPARE; kind++) {
		size_t len = kind < OP_ATOMIC ? LARGE : 8;
		const struct op variants[] = {
			{.kind = kind,
			 FORM_PLAIN,
			 .len = 8,
			 .silent = !op_flags},
			{.kind = kind,
			 FORM_VECTOR,
			 .len = len,
			 .silent = !op_flags},
			{.kind = kind, FORM_MSG, .len = len, .silent = true},
			{.kind = kind, FORM_MSG, FI_COMPLETION, .len = 8},
		};

		for (size_t i = 0; i < 4; i++)
			ops[kind][i] = post_kind(node, region, variants[i]);
	}
	node_await_count(node, node_counter(node, FI_SEND), 8);
	node_await_count(node, node_counter(node, FI_RECV), 8);
	node_await_count(node, node_counter(node, FI_WRITE), 8);
	node_await_count(node, node_counter(node, FI_READ), 12);
	for (enum op_kind kind = 0; kind <= OP_COMPARE; kind++)
		for (size_t i = 0; i < 4; i++)
			if (!ops[kind][i]->silent)
				WAIT(ops[kind][i]);
}

TEST(cq, selective, 2)
{
	selective(0);
}

TEST(cq, selective_with_op_flags, 2)
{
	selective(FI_COMPLETION);
}

TEST(cq, selective_reports_errors, 2)
{
	struct node *node = START(.caps = EVERYTHING, .selective = true);
	struct region *region = region_start(node, 8);
	struct op *receive = receive_blank(node, OP_RECV, 0, 1);

	job_barrier();
	send_pattern(node, OP_SEND, OTHER, 0, SMALL)->silent = true;
	EQUAL(op_status(receive), FI_ETRUNC);
	CHECK(op_status(post_kind(node, region,
				  (struct op){.kind = OP_READ, .len = SMALL})));
}

TEST(cq, completion_levels, 2)
{
	const uint64_t levels[] = {FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
				   FI_DELIVERY_COMPLETE};
	struct node *node = START(.caps = FI_TAGGED | FI_RMA);
	struct region *region = region_start(node, LARGE);

	for (size_t i = 0; i < 9; i++) {
		size_t size = three_sizes[i % 3];
		uint64_t level = levels[i / 3];
		struct op *receive = receive_blank(node, OP_TRECV, i, size);

		test_note("level %zu, %zu bytes", i / 3, size);
		job_barrier();
		for (enum op_kind kind = OP_TSEND; kind <= OP_WRITE; kind += 2)
			buffer_clear(RUN(node, kind, .flags = level, .tag = i,
					 .peer = OTHER, .region = region,
					 .buf = buffer_filled(size, i),
					 .len = size)
					     ->buf,
				     size);
		job_barrier();
		if (level == FI_DELIVERY_COMPLETE && size == SMALL)
			buffer_check(receive->buf, size, i);
		if (level == FI_DELIVERY_COMPLETE && test_options.weft)
			buffer_check(region->data, size, i);
		expect_pattern(receive, i, size);
	}
}

/* Once the sender hears of delivery the data is there, with no further call. */
TEST(cq, delivery_waits_for_target, 2, .weft_only = true)
{
	struct node *node =
		START(.caps = FI_TAGGED, .progress = FI_PROGRESS_MANUAL);

	pass_message(node, 1, SMALL);
	EACH_SIZE(size, three_sizes) {
		struct op *op = job_rank
					? receive_blank(node, OP_TRECV, 2, size)
					: NULL;

		job_barrier();
		if (op) {
			test_sleep(SETTLE);
			job_barrier();
			buffer_check(op->buf, size, 2);
			WAIT(op);
			continue;
		}
		RUN(node, OP_TSEND, .flags = FI_DELIVERY_COMPLETE, .peer = 1,
		    .tag = 2, .buf = buffer_filled(size, 2), .len = size);
		job_barrier();
	}
}

/* What completed at this level arrives although its endpoint is gone. */
TEST(cq, transmit_complete_then_close, 2)
{
	struct node *node = START(.caps = FI_TAGGED);

	if (job_rank == 0) {
		RUN(node, OP_TSEND, .flags = FI_TRANSMIT_COMPLETE, .peer = 1,
		    .buf = buffer_filled(MEDIUM, 0), .len = MEDIUM);
		test_close(&node->ep->fid);
	} else {
		node_linger(node, SETTLE);
		expect_pattern(receive_blank(node, OP_TRECV, 0, MEDIUM), 0,
			       MEDIUM);
	}
}

/* The queue outlives its endpoint, with what it holds. */
TEST(cq, read_after_endpoint_closes, 1)
{
	struct node *node = START(.caps = FI_MSG);
	struct op *op = receive_blank(node, OP_RECV, 0, SMALL);

	OK(fi_cancel(&node->ep->fid, op));
	test_close(&node->ep->fid);
	EQUAL(op_status(op), FI_ECANCELED);
}

/* The other endpoint has a new completion before every read. */
TEST(cq, error_is_not_starved, 1, .weft_only = true)
{
	struct node *busy = START(.caps = FI_TAGGED);
	struct node *failing = START(.caps = FI_TAGGED, .queues_of = busy);
	struct op *op = POST(failing, OP_TRECV, .tag = 2);
	struct completion completion;

	for (int reads = 0;; reads++) {
		POST(busy, OP_TSEND, FORM_INJECT);
		POST(busy, OP_TRECV);
		node_linger(busy, SETTLE / 10);
		if (reads == 2)
			op_cancel(op);
		completion = completion_next(busy, busy->rx);
		if (completion.entry.err)
			break;
		CHECK(reads < 6);
	}
	CHECK(completion.entry.op_context == op);
}

/* Programs built for libfabric 1.20 or later have this field. */
TEST(cq, error_has_its_source, 1, .weft_only = true)
{
	const struct node_config config = {.caps = FI_TAGGED | FI_SOURCE};
	struct {
		char before[offsetof(struct fi_cq_err_entry, err_data_size) +
			    sizeof(size_t)];
		fi_addr_t src_addr;
	} entry = {.src_addr = 12345};
	struct fi_info *info;
	struct node *node;
	struct op *op;

	OK(fi_getinfo(fi_version(), NULL, NULL, 0, node_hints(&config), &info));
	test_own_info(info);
	node = START(.info = info);
	op = send_pattern(node, OP_TSEND, 0, 1, SMALL);
	receive_blank(node, OP_TRECV, 1, 1);
	WAIT(op);
	for (unsigned int turns = 0;
	     fi_cq_read(node->rx, &(struct fi_cq_tagged_entry){0}, 1) !=
	     -FI_EAVAIL;)
		test_pause(&turns, "the truncation");
	RETURNS(fi_cq_readerr(node->rx, (void *)&entry, 0), 1);
	EQUAL(entry.src_addr,
	      fi_version() >= FI_VERSION(1, 20) ? node->peer[0] : 12345);
}
