/* Sandia OpenSHMEM's calls, in its order, from shmem_init to shmem_finalize. */
#include "common.h"

enum {
	DATA_KEY,
	HEAP_KEY,
	HEAP_SIZE = 64 * 1024,
	PUTS = 20,
};

/* What it calls a context. */
struct context {
	struct fid_ep *ep;
	struct fid_cntr *puts, *gets;
};

struct pe {
	struct node *node;
	struct fid_stx *stx;
	struct fid_cntr *arrivals;
	struct region regions[2]; /* by key */
};

static struct fi_info *ask(void)
{
	struct fi_info *hints = node_hints(
		&(struct node_config){.caps = FI_RMA | FI_ATOMIC | FI_RMA_EVENT,
				      .tx_op_flags = FI_DELIVERY_COMPLETE});
	struct fi_info lacking = *hints, *info;

	lacking.rx_attr = NULL;
	hints->tx_attr->msg_order = 0;
	hints->tx_attr->inject_size = sizeof(long double);
	hints->domain_attr->mr_key_size = 1;
	OK(fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, &lacking, &info));
	test_own_info(info);
	return info;
}

/* It edits the answer for each endpoint, and enables the first before it binds
 * anything of a context's. */
static void open_target(struct pe *pe)
{
	struct node *node = pe->node;
	struct fi_info *info = node->info;

	info->caps |= FI_RECV;
	info->tx_attr->op_flags = 0;
	info->tx_attr->caps = FI_RMA | FI_ATOMIC;
	info->rx_attr->caps = info->caps;
	OK(fi_endpoint(node->domain, info, &node->ep, NULL));
	test_own(&node->ep->fid);
	OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	OK(fi_ep_bind(node->ep, &node->tx->fid,
		      FI_SELECTIVE_COMPLETION | FI_TRANSMIT | FI_RECV));
	OK(fi_enable(node->ep));
	pe->arrivals = node_new_counter(node);
	for (int key = HEAP_KEY; key >= DATA_KEY; key--) {
		struct region *region = &pe->regions[key];

		region->data = buffer_new(HEAP_SIZE);
		OK(fi_mr_reg(node->domain, region->data, HEAP_SIZE,
			     FI_REMOTE_READ | FI_REMOTE_WRITE, 0, key, 0,
			     &region->mr, NULL));
		test_own(&region->mr->fid);
		OK(fi_mr_bind(region->mr, &pe->arrivals->fid, FI_REMOTE_WRITE));
	}
}

/* The default context uses the target's endpoint, and others open their own. */
static struct context open_context(const struct pe *pe, struct fid_ep *ep)
{
	struct node *node = pe->node;
	struct context context = {ep, node_new_counter(node),
				  node_new_counter(node)};

	node->info->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	node->info->caps &= ~(FI_REMOTE_READ | FI_REMOTE_WRITE | FI_RMA_EVENT);
	node->info->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	node->info->rx_attr->caps = FI_RECV;
	if (!ep) {
		OK(fi_endpoint(node->domain, node->info, &context.ep, NULL));
		test_own(&context.ep->fid);
	}
	OK(fi_ep_bind(context.ep, &pe->stx->fid, 0));
	OK(fi_ep_bind(context.ep, &context.puts->fid, FI_WRITE));
	OK(fi_ep_bind(context.ep, &context.gets->fid, FI_READ));
	if (ep)
		return context;
	OK(fi_ep_bind(context.ep, &node->rx->fid,
		      FI_SELECTIVE_COMPLETION | FI_TRANSMIT | FI_RECV));
	OK(fi_ep_bind(context.ep, &node->av->fid, 0));
	OK(fi_enable(context.ep));
	return context;
}

/* Puts, a quiet, then a fetch-add and a get.  Only counters tell of their end.
 */
static void communicate(const struct pe *pe, const struct context *context,
			uint64_t round)
{
	struct node *node = pe->node;
	char *word = buffer_of_word(round), *old = buffer_new(8);
	char *back = buffer_new(8), *one = buffer_of_word(1);
	fi_addr_t peer = node->peer[OTHER];

	for (uint64_t i = 0; i < PUTS; i++)
		RETRY(node, fi_inject_write(context->ep, word, 8, peer, 8 * i,
					    HEAP_KEY));
	node_await_count(node, context->puts, PUTS);
	RETRY(node, fi_fetch_atomic(context->ep, one, 1, NULL, old, NULL, peer,
				    0, DATA_KEY, FI_INT64, FI_SUM, NULL));
	RETRY(node, fi_read(context->ep, back, 8, NULL, peer,
			    sizeof(round) * (PUTS - 1), HEAP_KEY, NULL));
	node_await_count(node, context->gets, 2);
	EQUAL(buffer_word(old), round - 1);
	EQUAL(buffer_word(back), round);
	node_await_count(node, pe->arrivals, round * (PUTS + 1));
	job_barrier();
}

TEST(libraries, sandia_openshmem, 2, .weft_only = true)
{
	struct pe pe = {.node = OPEN(.info = ask(), .bare = true)};
	struct context first, second;

	OK(fi_stx_context(pe.node->domain, NULL, &pe.stx, NULL));
	test_own(&pe.stx->fid);
	open_target(&pe);
	first = open_context(&pe, pe.node->ep);
	node_join(pe.node);
	communicate(&pe, &first, 1);
	second = open_context(&pe, NULL);
	node_join(pe.node);
	communicate(&pe, &second, 2);

	test_close(&second.ep->fid);
	test_close(&pe.stx->fid);
	test_close(&pe.regions[HEAP_KEY].mr->fid);
	test_close(&pe.regions[DATA_KEY].mr->fid);
	test_close(&first.ep->fid);
}
