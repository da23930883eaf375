/* Scalable endpoints, and their transmit and receive contexts. */
#include "common.h"

#define SCALABLE(count)                                                        \
	.contexts = (count), .caps = FI_MSG | FI_TAGGED | FI_NAMED_RX_CTX

enum {
	CONTEXTS = 2
};

static void open_contexts(struct node *scalable, struct node **contexts)
{
	for (int i = 0; i < CONTEXTS; i++)
		contexts[i] = node_context(scalable, i);
	job_barrier();
}

static void each_to_each(bool one_cq)
{
	struct node *scalable =
		START(SCALABLE(CONTEXTS) | FI_SOURCE, .one_cq = one_cq);
	struct node *contexts[CONTEXTS];
	struct op *receives[CONTEXTS];

	open_contexts(scalable, contexts);
	for (int from = 0; from < CONTEXTS; from++) {
		size_t size = from ? LARGE : SMALL;

		for (int to = 0; to < CONTEXTS; to++)
			receives[to] =
				receive_blank(contexts[to], OP_RECV, 0, size);
		for (int to = CONTEXTS; to--;) {
			node_aim(contexts[from], to);
			WAIT(send_pattern(contexts[from], OP_SEND, OTHER,
					  (uint64_t)to, size));
			EQUAL(expect_pattern(receives[to], (uint64_t)to, size)
				      ->completion.source,
			      scalable->peer[OTHER]);
		}
	}
}

TEST(scalable, each_to_each, 2)
{
	each_to_each(true);
}

TEST(scalable, each_to_each_with_queues_apart, 2)
{
	each_to_each(false);
}

TEST(scalable, one_sided, 2)
{
	struct node *scalable =
		START(SCALABLE(CONTEXTS) | FI_RMA | FI_ATOMIC, .one_cq = true);
	struct node *contexts[CONTEXTS];

	open_contexts(scalable, contexts);
	exercise_memory(contexts[1], OTHER);
	node_aim(contexts[1], 1);
	exercise_memory(contexts[1], OTHER);
}

/* A source is an endpoint, whichever of its contexts has sent. */
TEST(scalable, directed_receives, 2)
{
	struct node *scalable =
		START(SCALABLE(CONTEXTS) | FI_DIRECTED_RECV, .one_cq = true);
	struct node *contexts[CONTEXTS];
	struct op *own, *early;

	open_contexts(scalable, contexts);
	own = POST(contexts[0], OP_TRECV, .directed = true, .peer = job_rank,
		   .ignore = UINT64_MAX);
	early = POST(contexts[0], OP_TRECV, .directed = true, .peer = OTHER,
		     .tag = 1, .buf = buffer_new(SMALL), .len = SMALL);
	job_barrier();
	WAIT(send_pattern(contexts[1], OP_TSEND, OTHER, 2, SMALL));
	WAIT(send_pattern(contexts[1], OP_TSEND, OTHER, 1, SMALL));
	expect_pattern(early, 1, SMALL);
	expect_pattern(POST(contexts[0], OP_TRECV, .directed = true,
			    .peer = OTHER, .tag = 2, .buf = buffer_new(SMALL),
			    .len = SMALL),
		       2, SMALL);
	op_cancel(own);
	EQUAL(op_status(own), FI_ECANCELED);
}

TEST(scalable, with_an_ordinary_endpoint, 2)
{
	struct node *node = job_rank
				    ? START(.caps = FI_MSG | FI_TAGGED)
				    : START(SCALABLE(CONTEXTS), .one_cq = true);

	exercise_messages(job_rank ? node : node_context(node, 0), OTHER);
}

static void converse(int index, void *contexts)
{
	struct node *node = ((struct node **)contexts)[index];

	node_aim(node, index);
	for (uint64_t i = 0; i < 100; i++) {
		uint64_t tag = i * CONTEXTS + (uint64_t)index;
		struct op *receive = receive_blank(node, OP_RECV, 0, SMALL);

		WAIT(send_pattern(node, OP_SEND, OTHER, tag, SMALL));
		expect_pattern(receive, tag, SMALL);
	}
}

TEST(scalable, a_thread_for_each_context, 2)
{
	struct node *contexts[CONTEXTS];

	open_contexts(START(SCALABLE(CONTEXTS), .one_cq = true,
			    .threading = FI_THREAD_COMPLETION),
		      contexts);
	test_threads(CONTEXTS, converse, contexts);
}

TEST(scalable, counters_of_their_own, 2)
{
	struct node *contexts[CONTEXTS];

	open_contexts(START(SCALABLE(CONTEXTS), .counted = FI_SEND | FI_RECV),
		      contexts);
	exchange_message(contexts[1], contexts[0], 1, SMALL);
	node_await_count(contexts[1], node_counter(contexts[1], FI_SEND), 1);
	node_await_count(contexts[0], node_counter(contexts[0], FI_RECV), 1);
	EQUAL(fi_cntr_read(node_counter(contexts[0], FI_SEND)), 0);
	EQUAL(fi_cntr_read(node_counter(contexts[1], FI_RECV)), 0);
}

TEST(scalable, contexts_out_of_range, 2, .weft_only = true)
{
	struct node *scalable = START(SCALABLE(CONTEXTS), .one_cq = true);
	struct node *node = node_context(scalable, 0);
	struct fid_ep *ep;

	RETURNS(fi_tx_context(scalable->ep, CONTEXTS, NULL, &ep, NULL),
		-FI_EINVAL);
	RETURNS(fi_rx_context(scalable->ep, -1, NULL, &ep, NULL), -FI_EINVAL);
	RETURNS(fi_rx_context(scalable->ep, 0, NULL, &ep, NULL), -FI_EBUSY);
	RETURNS(fi_close(&scalable->ep->fid), -FI_EBUSY);
	node_aim(node, CONTEXTS);
	CHECK(op_status(send_pattern(node, OP_SEND, OTHER, 1, LARGE)));
	node_aim(node, 0);
	exchange_message(node, node, 1, SMALL);
}

/* A closed context lets go of the application's buffers, and its neighbour goes
 * on. */
TEST(scalable, context_closed_with_a_receive_posted, 2, .weft_only = true)
{
	struct node *scalable = START(SCALABLE(CONTEXTS), .one_cq = true);
	struct node *contexts[CONTEXTS];
	struct op *forgotten, *send;

	open_contexts(scalable, contexts);
	forgotten = receive_blank(contexts[1], OP_TRECV, 1, SMALL);
	test_close(&contexts[1]->receiver->fid);
	test_close(&contexts[1]->ep->fid);
	job_barrier();
	exchange_message(contexts[0], contexts[0], 2, MEDIUM);
	node_aim(contexts[0], 1);
	send = send_pattern(contexts[0], OP_TSEND, OTHER, 1, SMALL);
	job_barrier();
	contexts[1] = node_context(scalable, 1);
	expect_pattern(receive_blank(contexts[1], OP_TRECV, 1, SMALL), 1,
		       SMALL);
	WAIT(send);
	buffer_check_blank(forgotten->buf, SMALL);
}

/* The first context that we meet says goodbye before another's messages are in.
 */
TEST(scalable, messages_outlast_their_sender, 2, .weft_only = true)
{
	enum {
		COUNT = 20
	};
	struct node *scalable =
		START(SCALABLE(CONTEXTS) | FI_DIRECTED_RECV, .one_cq = true);
	struct node *contexts[CONTEXTS];
	struct op *receives[COUNT + 1] = {0};

	open_contexts(scalable, contexts);
	pass_message(contexts[!job_rank], 1, SMALL);
	for (int i = 0; job_rank == 1 && i <= COUNT; i++)
		receives[i] =
			POST(contexts[0], OP_RECV, .directed = true, .peer = 0);
	job_barrier();
	for (int i = 0; job_rank == 1 && i <= COUNT; i++)
		EQUAL(op_status(receives[i]), i < COUNT ? 0 : FI_ESHUTDOWN);
	if (job_rank == 1)
		return;
	for (int i = 0; i < COUNT; i++)
		RUN(contexts[0], OP_SEND, FORM_INJECT, .peer = 1);
	for (int i = 0; i < CONTEXTS; i++) {
		test_close(&contexts[i]->receiver->fid);
		test_close(&contexts[i]->ep->fid);
	}
	test_close(&scalable->ep->fid);
}

TEST(scalable, to_itself_by_socket_address, 1, .weft_only = true)
{
	struct node *scalable =
		START(SCALABLE(CONTEXTS), .addr_format = FI_SOCKADDR);
	struct node *contexts[CONTEXTS];
	size_t least = 0, size = sizeof(least);

	OK(fi_setopt(&scalable->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
		     &(size_t){1000}, size));
	open_contexts(scalable, contexts);
	OK(fi_getopt(&contexts[1]->receiver->fid, FI_OPT_ENDPOINT,
		     FI_OPT_MIN_MULTI_RECV, &least, &size));
	EQUAL(least, 1000);
	WAIT(send_pattern(contexts[1], OP_SEND, 0, 1, SMALL));
	expect_pattern(receive_blank(contexts[0], OP_RECV, 0, SMALL), 1, SMALL);
}
