/* Triggered operations and deferred work, as in fi_trigger(3). */
#include "common.h"

#define TRIGGERED (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_TRIGGER)

#define SEND_AFTER(node, counter, value, seed)                                 \
	POST(node, OP_SEND, .peer = OTHER, .buf = buffer_filled(SMALL, seed),  \
	     .len = SMALL, AFTER(counter, value))

/* Collective: none of the receives has been given anything. */
static void expect_nothing(struct node *node, struct op *receive)
{
	flush_messages(node);
	op_collect(node);
	CHECK(!receive->done);
	job_barrier();
}

/* By threshold, and for one threshold in the order of the calls. */
TEST(trigger, order, 2)
{
	struct node *node = START(.caps = TRIGGERED);
	struct fid_cntr *counter = node_new_counter(node);
	struct op *sends[] = {SEND_AFTER(node, counter, 9, 3),
			      SEND_AFTER(node, counter, 2, 0),
			      SEND_AFTER(node, counter, 5, 1),
			      SEND_AFTER(node, counter, 5, 2)};
	struct op *receives[COUNT_OF(sends)];

	for (size_t i = 0; i < COUNT_OF(sends); i++)
		receives[i] = receive_blank(node, OP_RECV, 0, SMALL);
	OK(fi_cntr_add(counter, 1));
	expect_nothing(node, receives[0]);
	OK(fi_cntr_add(counter, 7));
	for (uint64_t i = 0; i < 3; i++)
		expect_pattern(receives[i], i, SMALL);
	expect_nothing(node, receives[3]);
	OK(fi_cntr_set(counter, 9));
	expect_pattern(receives[3], 3, SMALL);
	for (size_t i = 0; i < COUNT_OF(sends); i++)
		WAIT(sends[i]);
	/* This one's threshold has been reached already. */
	WAIT(SEND_AFTER(node, counter, 4, 4));
	expect_pattern(receive_blank(node, OP_RECV, 0, SMALL), 4, SMALL);
}

/* Each waits for the one before, and reads its buffer only then. */
TEST(trigger, chain_of_every_kind, 2)
{
	struct node *node = START(.caps = TRIGGERED,
				  .counted = FI_RECV | FI_READ | FI_WRITE);
	struct fid_cntr *start = node_new_counter(node),
			*writes = node_counter(node, FI_WRITE),
			*reads = node_counter(node, FI_READ);
	struct region *region = region_start(node, LARGE + 16),
		      *words = region_start(node, 8);
	char *received = buffer_new(LARGE), *fetched = buffer_new(8),
	     *swapped = buffer_new(8);
	struct op *ops[] = {
		POST(node, OP_COMPARE, .peer = OTHER, .region = words,
		     .buf = buffer_of_word(1), .len = 8,
		     .compare = buffer_of_word(10), .result = swapped,
		     .datatype = FI_UINT64, .atomic = FI_CSWAP,
		     AFTER(reads, 2)),
		POST(node, OP_FETCH, .peer = OTHER, .region = words,
		     .buf = buffer_of_word(3), .len = 8, .result = fetched,
		     .datatype = FI_UINT64, .atomic = FI_SUM, AFTER(reads, 1)),
		POST(node, OP_READ, .peer = OTHER, .region = region,
		     .offset = LARGE, .buf = buffer_new(16), .len = 16,
		     AFTER(writes, 2)),
		POST(node, OP_ATOMIC, .peer = OTHER, .region = words,
		     .buf = buffer_of_word(7), .len = 8, .datatype = FI_UINT64,
		     .atomic = FI_SUM, AFTER(writes, 1)),
		POST(node, OP_WRITE, .peer = OTHER, .region = region,
		     .buf = received, .len = LARGE,
		     AFTER(node_counter(node, FI_RECV), 1)),
		POST(node, OP_TRECV, .tag = 1, .buf = received, .len = LARGE,
		     AFTER(start, 1)),
		POST(node, OP_TSEND, .peer = OTHER, .tag = 1,
		     .buf = buffer_filled(LARGE, 1), .len = LARGE,
		     AFTER(start, 1)),
	};

	OK(fi_cntr_add(start, 1));
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		WAIT(ops[i]);
	EQUAL(buffer_word(fetched), 7);
	EQUAL(buffer_word(swapped), 10);
	RUN(node, OP_READ, .peer = OTHER, .region = region,
	    .buf = buffer_new(8), .len = 8, .flags = FI_FENCE);
	job_barrier();
	EQUAL(buffer_word(words->data), 1);
	buffer_check(region->data, LARGE, 1);
}

/* Rank 1 makes no call while it answers. */
TEST(trigger, with_no_call, 2)
{
	struct node *node = START(.caps = TRIGGERED, .counted = FI_RECV,
				  .progress = FI_PROGRESS_AUTO);
	char *echo = buffer_new(LARGE);
	struct op *ops[2] = {0};

	flush_messages(node);
	if (job_rank == 1) {
		ops[0] = POST(node, OP_RECV, .buf = echo, .len = LARGE);
		ops[1] = POST(node, OP_SEND, .peer = 0, .buf = echo,
			      .len = LARGE,
			      AFTER(node_counter(node, FI_RECV), 2));
	}
	job_barrier();
	if (job_rank == 0) {
		ops[0] = receive_blank(node, OP_RECV, 0, LARGE);
		ops[1] = send_pattern(node, OP_SEND, 1, 8, LARGE);
		expect_pattern(ops[0], 8, LARGE);
	}
	job_barrier_passive();
	WAIT(ops[0]);
	WAIT(ops[1]);
}

TEST(trigger, on_a_remote_write, 2)
{
	struct node *node = START(.caps = TRIGGERED | FI_RMA_EVENT,
				  .counted = FI_REMOTE_WRITE);
	struct region *region = region_start(node, SMALL);
	struct op *answer = POST(node, OP_SEND, .peer = OTHER,
				 .buf = region->data, .len = SMALL,
				 AFTER(node_counter(node, FI_REMOTE_WRITE), 1));

	RUN(node, OP_WRITE, .peer = OTHER, .region = region,
	    .buf = buffer_filled(SMALL, 4), .len = SMALL);
	expect_pattern(receive_blank(node, OP_RECV, 0, SMALL), 4, SMALL);
	WAIT(answer);
}

TEST(trigger, through_an_alias, 2)
{
	struct node *node = START(.caps = TRIGGERED), alias = *node;
	struct fid_cntr *counter = node_new_counter(node);
	struct op *receive = receive_blank(node, OP_RECV, 0, SMALL), *send;

	OK(fi_ep_alias(node->ep, &alias.ep, FI_TRANSMIT | FI_TRIGGER));
	send = POST(
		&alias, OP_SEND, .peer = OTHER, .buf = buffer_filled(SMALL, 1),
		.len = SMALL,
		.trigger = {FI_TRIGGER_THRESHOLD, {.threshold = {counter, 1}}});
	RETURNS(fi_close(&node->ep->fid), -FI_EBUSY);
	OK(fi_close(&alias.ep->fid));
	send->node = node;
	expect_nothing(node, receive);
	OK(fi_cntr_add(counter, 1));
	WAIT(send);
	expect_pattern(receive, 1, SMALL);
}

TEST(trigger, cancelled_or_closed_while_waiting, 2, .weft_only = true)
{
	struct node *node = START(.caps = TRIGGERED);
	struct fid_cntr *counter = node_new_counter(node);
	struct op *receive = receive_blank(node, OP_RECV, 0, SMALL);
	struct op *send = SEND_AFTER(node, counter, 1, 1);

	SEND_AFTER(node, counter, 2, 2);
	op_cancel(send);
	EQUAL(op_status(send), FI_ECANCELED);
	OK(fi_cntr_add(counter, 1));
	expect_nothing(node, receive);
	RETURNS(fi_close(&counter->fid), -FI_EBUSY);
	test_close(&node->ep->fid);
	OK(fi_cntr_add(counter, 1));
	test_close(&counter->fid);
}

TEST(trigger, refused, 1, .weft_only = true)
{
	struct node *plain = START(.caps = FI_MSG),
		    *node = START(.caps = TRIGGERED);
	struct fid_cntr *foreign = node_new_counter(plain);
	struct fid_cntr *counter = node_new_counter(node);

	RETURNS(op_try(plain, OP(OP_SEND, AFTER(foreign, 1))), -FI_EBADFLAGS);
	RETURNS(op_try(node, OP(OP_SEND, AFTER(foreign, 1))), -FI_EINVAL);
	RETURNS(op_try(node, OP(OP_SEND, AFTER(NULL, 1))), -FI_EINVAL);
	RETURNS(op_try(node, OP(OP_SEND, AFTER(counter, 1),
				.iov = buffer_pieces(64, 5), .iov_count = 5)),
		-FI_EINVAL);
}

static struct fi_deferred_work *queue(struct node *node,
				      struct fi_deferred_work work)
{
	struct fi_deferred_work *kept = test_alloc(sizeof(*kept));

	*kept = work;
	OK(fi_control(&node->domain->fid, FI_QUEUE_WORK, kept));
	return kept;
}

static struct fi_deferred_work *
queue_add(struct node *node, struct fid_cntr *after, uint64_t threshold,
	  struct fid_cntr *counter, uint64_t value)
{
	struct fi_op_cntr *op = test_alloc(sizeof(*op));

	*op = (struct fi_op_cntr){counter, value};
	return queue(node, (struct fi_deferred_work){.threshold = threshold,
						     .triggering_cntr = after,
						     .op_type = FI_OP_CNTR_ADD,
						     .op.cntr = op});
}

/* It writes no completion, and counts on its own counter alone. */
TEST(deferred, receive_then_write_then_count, 2)
{
	struct node *node =
		START(.caps = TRIGGERED, .counted = FI_RECV | FI_WRITE);
	struct fid_cntr *steps = node_new_counter(node),
			*done = node_new_counter(node);
	struct region *region = region_start(node, MEDIUM);
	struct iovec iov = {buffer_new(MEDIUM), MEDIUM};
	struct fi_rma_iov target = {region->at[OTHER].addr, MEDIUM,
				    region->at[OTHER].key};
	struct fi_op_tagged receive = {
		node->ep, {&iov, NULL, 1, FI_ADDR_UNSPEC, .tag = 6}, 0};
	struct fi_op_rma write = {
		node->ep,
		{&iov, NULL, 1, node->peer[OTHER], &target, .rma_iov_count = 1},
		FI_DELIVERY_COMPLETE};

	queue(node, (struct fi_deferred_work){
			    .threshold = 2,
			    .triggering_cntr = steps,
			    .op_type = FI_OP_CNTR_SET,
			    .op.cntr = &(struct fi_op_cntr){done, 40}});
	queue_add(node, steps, 2, done, 2);
	queue(node, (struct fi_deferred_work){.threshold = 1,
					      .triggering_cntr = steps,
					      .completion_cntr = steps,
					      .op_type = FI_OP_WRITE,
					      .op.rma = &write});
	queue(node, (struct fi_deferred_work){.triggering_cntr = steps,
					      .completion_cntr = steps,
					      .op_type = FI_OP_TRECV,
					      .op.tagged = &receive});
	WAIT(send_pattern(node, OP_TSEND, OTHER, 6, MEDIUM));
	node_await_count(node, done, 42);
	job_barrier();
	buffer_check(region->data, MEDIUM, 6);
	EQUAL(fi_cntr_read(node_counter(node, FI_RECV)), 0);
	EQUAL(fi_cntr_read(node_counter(node, FI_WRITE)), 0);
}

/* An error counts towards the threshold, so the work behind it is not stuck. */
TEST(deferred, after_an_error, 2, .weft_only = true)
{
	struct node *node = START(.caps = TRIGGERED);
	struct fid_cntr *steps = node_new_counter(node),
			*done = node_new_counter(node);
	struct iovec iov = {buffer_new(8), 8};
	struct fi_rma_iov nowhere = {0, 8, 12345};
	struct op *op = test_alloc(sizeof(*op));
	struct fi_op_rma read = {
		node->ep,
		{&iov, NULL, 1, node->peer[OTHER], &nowhere, 1, .context = op},
		FI_COMPLETION};

	op->kind = OP_READ;
	op->node = node;
	queue_add(node, steps, 1, done, 1);
	queue(node, (struct fi_deferred_work){.triggering_cntr = steps,
					      .completion_cntr = steps,
					      .op_type = FI_OP_READ,
					      .op.rma = &read});
	CHECK(op_status(op));
	node_await_count(node, done, 1);
	EQUAL(fi_cntr_readerr(steps), 1);
	job_barrier();
}

TEST(deferred, cancel_and_flush, 1)
{
	struct node *node = OPEN(.caps = TRIGGERED);
	struct fid_cntr *first = node_new_counter(node),
			*second = node_new_counter(node),
			*sum = node_new_counter(node);
	struct fi_deferred_work *cancelled = queue_add(node, first, 1, sum, 1);
	struct fi_deferred_work *ran = queue_add(node, first, 1, sum, 10);
	struct fid *domain = &node->domain->fid;

	queue_add(node, second, 1, sum, 100);
	queue_add(node, first, 2, sum, 1000);
	OK(fi_control(domain, FI_CANCEL_WORK, cancelled));
	OK(fi_control(domain, FI_FLUSH_WORK, second));
	OK(fi_cntr_add(second, 1));
	OK(fi_cntr_add(first, 1));
	node_await_count(node, sum, 10);
	RETURNS(fi_control(domain, FI_CANCEL_WORK, ran), -FI_ENOENT);
	OK(fi_control(domain, FI_FLUSH_WORK, NULL));
	OK(fi_cntr_add(first, 1));
	node_linger(node, SETTLE);
	EQUAL(fi_cntr_read(sum), 10);
}

TEST(deferred, receive_cancelled_or_closed, 1, .weft_only = true)
{
	struct node *node = START(.caps = TRIGGERED);
	struct fid_cntr *steps = node_new_counter(node),
			*next = node_new_counter(node);
	struct fi_op_msg receive = {
		node->ep, {.addr = FI_ADDR_UNSPEC, .context = &receive}, 0};
	const struct fi_deferred_work work = {.triggering_cntr = steps,
					      .completion_cntr = steps,
					      .op_type = FI_OP_RECV,
					      .op.msg = &receive};

	queue(node, work);
	OK(fi_cancel(&node->ep->fid, &receive));
	EQUAL(fi_cntr_readerr(steps), 1);
	queue(node, work);
	queue_add(node, steps, 2, next, 1);
	test_close(&node->ep->fid);
	EQUAL(fi_cntr_readerr(steps), 1);
	EQUAL(fi_cntr_read(next), 0);
	OK(fi_control(&node->domain->fid, FI_FLUSH_WORK, NULL));
}
