/* Shared transmit and receive contexts, and endpoints with one queue. */
#include "common.h"

enum {
	SHARERS = 2
};

struct sharing {
	struct fid_stx *stx;
	struct fid_ep *srx;
	struct node *nodes[SHARERS];
};

static struct fi_info *shared_info(const struct node_config *config)
{
	struct fi_info *hints = node_hints(config), *info;

	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt =
		FI_SHARED_CONTEXT;
	if (fi_getinfo(NODE_API, NULL, NULL, 0, hints, &info))
		test_lacks("shared contexts");
	test_own_info(info);
	return info;
}

static struct sharing open_contexts(const struct node *base)
{
	struct sharing sharing;

	OK(fi_stx_context(base->domain, base->info->tx_attr, &sharing.stx,
			  NULL));
	test_own(&sharing.stx->fid);
	OK(fi_srx_context(base->domain, base->info->rx_attr, &sharing.srx,
			  NULL));
	test_own(&sharing.srx->fid);
	return sharing;
}

static struct node *share(const struct sharing *sharing, struct node *node)
{
	OK(fi_ep_bind(node->ep, &sharing->stx->fid, 0));
	OK(fi_ep_bind(node->ep, &sharing->srx->fid, 0));
	OK(fi_enable(node->ep));
	node->receiver = sharing->srx;
	return node;
}

/* Node i of each process has node i of the others as its peers. */
static struct sharing start_sharing(uint64_t caps)
{
	struct fi_info *info = shared_info(&(struct node_config){.caps = caps});
	struct node *base = OPEN(.info = info, .bare = true);
	struct sharing sharing = open_contexts(base);

	for (int i = 0; i < SHARERS; i++) {
		sharing.nodes[i] =
			share(&sharing, OPEN(.info = info, .queues_of = base,
					     .disabled = true));
		node_join(sharing.nodes[i]);
	}
	return sharing;
}

TEST(shared, every_operation, 2)
{
	struct sharing sharing =
		start_sharing(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC);

	exercise_messages(sharing.nodes[1], OTHER);
	exercise_memory(sharing.nodes[0], OTHER);
}

TEST(shared, receives_serve_any_endpoint, 2)
{
	struct sharing sharing = start_sharing(FI_MSG | FI_TAGGED);
	struct node **nodes = sharing.nodes;
	struct op *sends[SHARERS];

	for (int i = 0; i < SHARERS; i++)
		exchange_message(nodes[i], nodes[1 - i], 7, MEDIUM);
	for (int i = 0; i < SHARERS; i++)
		sends[i] = send_pattern(nodes[i], OP_TSEND, OTHER, (uint64_t)i,
					i ? LARGE : SMALL);
	flush_messages(nodes[0]);
	for (int i = SHARERS; i--;)
		expect_pattern(
			receive_blank(nodes[0], OP_TRECV, (uint64_t)i, LARGE),
			(uint64_t)i, i ? LARGE : SMALL);
	for (int i = 0; i < SHARERS; i++)
		WAIT(sends[i]);
}

TEST(shared, peek_claim_and_cancel, 2)
{
	struct sharing sharing = start_sharing(FI_TAGGED | FI_DIRECTED_RECV);
	struct node *node = sharing.nodes[1];
	struct op *op, *send = send_pattern(node, OP_TSEND, OTHER, 3, MEDIUM);

	flush_messages(node);
	op = RUN(node, OP_TRECV, .tag = 3, .flags = FI_PEEK | FI_CLAIM,
		 .directed = true, .peer = OTHER);
	EQUAL(op->completion.entry.len, MEDIUM);
	EQUAL(op_status(POST(node, OP_TRECV, .tag = 3, .flags = FI_PEEK)),
	      FI_ENOMSG);
	op->flags = FI_CLAIM;
	op->buf = buffer_new(op->len = MEDIUM);
	OK(op_try(node, op));
	expect_pattern(op, 3, MEDIUM);
	WAIT(send);
	op = receive_blank(node, OP_TRECV, 4, SMALL);
	op_cancel(op);
	EQUAL(op_status(op), FI_ECANCELED);
}

TEST(shared, receives_outlast_an_endpoint, 2)
{
	struct sharing sharing = start_sharing(FI_TAGGED);
	struct node **nodes = sharing.nodes;
	struct op *receive = receive_blank(nodes[1], OP_TRECV, 1, SMALL);

	/* What had come for the endpoint that closes goes with it. */
	WAIT(send_pattern(nodes[0], OP_TSEND, OTHER, 2, SMALL));
	flush_messages(nodes[0]);
	RETURNS(fi_close(&sharing.srx->fid), -FI_EBUSY);
	test_close(&nodes[0]->ep->fid);
	job_barrier();
	WAIT(send_pattern(nodes[1], OP_TSEND, OTHER, 1, SMALL));
	expect_pattern(receive, 1, SMALL);
	receive_blank(nodes[1], OP_TRECV, 9, SMALL);
}

/* The end of one connection leaves the shared receives to the other. */
TEST(shared, by_connections, 2)
{
	struct listener *listener =
		LISTEN(0, .caps = FI_MSG | FI_DIRECTED_RECV);
	struct node *base = listener->node, *nodes[SHARERS];
	struct sharing sharing = open_contexts(base);
	struct op *receive;

	/* Before there is a connection, and with an address that means nothing.
	 */
	base->receiver = sharing.srx;
	receive = POST(base, OP_RECV, .directed = true,
		       .buf = buffer_new(LARGE), .len = LARGE);
	base->config.queues_of = base;
	base->config.disabled = job_rank == 0;
	for (int i = 0; i < SHARERS; i++) {
		struct fi_info *request;

		if (job_rank) {
			nodes[i] = listener_connect(listener);
			continue;
		}
		request = event_expect(base, FI_CONNREQ).info;
		request->ep_attr->rx_ctx_cnt = request->ep_attr->tx_ctx_cnt =
			FI_SHARED_CONTEXT;
		nodes[i] = share(&sharing, listener_node(listener, request));
		OK(fi_accept(nodes[i]->ep, NULL, 0));
		event_expect(nodes[i], FI_CONNECTED);
	}
	job_barrier();
	if (job_rank)
		OK(fi_shutdown(nodes[0]->ep, 0));
	else
		event_expect(nodes[0], FI_SHUTDOWN);
	node_linger(nodes[1], 3 * SETTLE);
	job_barrier();
	if (job_rank)
		WAIT(send_pattern(nodes[1], OP_SEND, 0, 1, LARGE));
	else
		expect_pattern(receive, 1, LARGE);
}

TEST(one_queue, sender_and_receiver, 2, .weft_only = true)
{
	struct node *node =
		OPEN(.caps = FI_TAGGED, .bare = true, .one_cq = true);

	OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	test_own(&node->ep->fid);
	OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	RETURNS(fi_enable(node->ep), -FI_ENOCQ);
	OK(fi_ep_bind(node->ep, &node->tx->fid,
		      job_rank ? FI_RECV : FI_TRANSMIT));
	OK(fi_enable(node->ep));
	node_join(node);
	RETURNS(op_try(node, OP(job_rank ? OP_TSEND : OP_TRECV)), -FI_ENOCQ);
	EACH_SIZE(size, three_sizes)
		pass_message(node, 1, size);
}
