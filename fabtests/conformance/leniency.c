/* What the man pages forbid or leave open, and most of libfabric's tcp, shm and
 * sockets providers accept. */
#include "common.h"
#include "extension.h"

#define LENIENCY(title, processes)                                             \
	TEST(leniency, title, processes, .weft_only = true)

enum {
	/* Enough for the initiator to ask for the region's rkey, and get it. */
	WARM_UP = 8,
	ROUNDS = 5,
};

static void put_and_add(struct node *node, struct region *region, int times)
{
	for (int i = 0; i < times; i++) {
		RUN(node, OP_WRITE, .peer = OTHER, .region = region,
		    .offset = 8, .buf = buffer_of_word(i), .len = 8);
		RUN(node, OP_FETCH, .peer = OTHER, .region = region,
		    .buf = buffer_of_word(1), .len = 8, .result = buffer_new(8),
		    .datatype = FI_UINT64, .atomic = FI_SUM);
	}
}

static struct fid_cntr *bind_counter(struct node *node, uint64_t flags)
{
	struct fid_cntr *counter = node_new_counter(node);

	OK(fi_ep_bind(node->ep, &counter->fid, flags));
	return counter;
}

/* Accesses that have been passing the counters by must stop doing so. */
static void count_after_traffic(struct node *node, struct region *region)
{
	struct fid_cntr *sent, *received, *written, *read, *served;

	flush_messages(node);
	put_and_add(node, region, WARM_UP);
	job_barrier();
	written = bind_counter(node, FI_WRITE);
	read = bind_counter(node, FI_READ);
	put_and_add(node, region, ROUNDS);
	node_await_count(node, written, ROUNDS);
	node_await_count(node, read, ROUNDS);
	job_barrier();
	sent = bind_counter(node, FI_SEND);
	received = bind_counter(node, FI_RECV);
	served = bind_counter(node, FI_REMOTE_READ | FI_REMOTE_WRITE);
	job_barrier();
	put_and_add(node, region, ROUNDS);
	exchange_message(node, node, 1, SMALL);
	node_await_count(node, sent, 1);
	node_await_count(node, received, 1);
	node_await_count(node, served, 2 * (uint64_t)ROUNDS);
	job_barrier();
	EQUAL(buffer_word(region->data), WARM_UP + 2 * ROUNDS);
	test_close(&node->ep->fid);
}

#define ALL_KINDS (FI_TAGGED | FI_RMA | FI_ATOMIC | FI_RMA_EVENT)

LENIENCY(counters_bound_after_traffic, 2)
{
	struct node *node = START(.caps = ALL_KINDS);

	count_after_traffic(node, region_start(node, 16));
}

LENIENCY(counters_bound_after_mapped_traffic, 2)
{
	struct node *node = START(.caps = ALL_KINDS);
	struct region *region;
	void *memory;

	if (test_options.device->caps)
		test_skip("the allocator gives host memory");
	OK(domain_ops(node)->alloc(node->domain, 16, &memory));
	region = region_register(node, memory, 16, REMOTE_ACCESS);
	region_share(region);
	count_after_traffic(node, region);
}

LENIENCY(counter_bound_to_an_enabled_context, 2)
{
	struct node *scalable = OPEN(.caps = FI_TAGGED, .contexts = 1);
	struct node *context;
	struct fid_cntr *counter;

	node_join(scalable);
	counter = node_new_counter(scalable);
	context = node_context(scalable, 0);
	OK(fi_ep_bind(context->ep, &counter->fid, FI_SEND));
	exchange_message(context, context, 1, SMALL);
	node_await_count(context, counter, 1);
	job_barrier();
}

LENIENCY(queues_bound_after_enabling, 2)
{
	struct node *node = OPEN(.caps = FI_TAGGED, .bare = true);
	struct fid_eq *eq;

	OK(fi_eq_open(node->fabric, &(struct fi_eq_attr){0}, &eq, NULL));
	test_own(&eq->fid);
	OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	test_own(&node->ep->fid);
	OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	OK(fi_ep_bind(node->ep, &node->rx->fid, FI_RECV));
	/* Without a direction it binds nothing. */
	OK(fi_ep_bind(node->ep, &node->tx->fid, 0));
	OK(fi_enable(node->ep));
	node_join(node);
	RETURNS(op_try(node, OP(OP_TSEND, .peer = OTHER)), -FI_ENOCQ);
	OK(fi_ep_bind(node->ep, &node->tx->fid, FI_TRANSMIT));
	RETURNS(fi_ep_bind(node->ep, &node->rx->fid, FI_TRANSMIT), -FI_EINVAL);
	OK(fi_ep_bind(node->ep, &eq->fid, 0));
	OK(fi_ep_bind(node->ep, &eq->fid, 0));
	exercise_messages(node, OTHER);
	job_barrier();
}

LENIENCY(access_of_no_bytes_needs_no_key, 2)
{
	struct node *node = START(.caps = FI_RMA);
	const struct fi_rma_iov nowhere = {.key = 99};
	struct op *bare = test_alloc(sizeof(*bare));
	struct fi_msg_rma notice = {
		.addr = node->peer[OTHER], .context = bare, .data = 7};

	RUN(node, OP_WRITE, .peer = OTHER, .rma_iov = &nowhere, .rma_count = 1);
	RUN(node, OP_READ, .peer = OTHER, .rma_iov = &nowhere, .rma_count = 1);
	CHECK(op_status(POST(node, OP_WRITE, .peer = OTHER,
			     .rma_iov = &(struct fi_rma_iov){0, 1, 99},
			     .rma_count = 1, .buf = buffer_new(1), .len = 1)));
	job_barrier();
	RETRY(node, fi_writemsg(node->ep, &notice, FI_REMOTE_CQ_DATA));
	EQUAL(completion_next(node, node->rx).entry.data, 7);
	CHECK(completion_next(node, node->tx).entry.op_context == bare);
	job_barrier();
}

LENIENCY(access_of_no_bytes_needs_the_capability, 2)
{
	struct node *node = START(.caps = FI_RMA | FI_READ | FI_WRITE);

	CHECK(op_status(POST(node, OP_WRITE, .peer = OTHER,
			     .rma_iov = &(struct fi_rma_iov){0},
			     .rma_count = 1)));
	job_barrier();
}

LENIENCY(stray_flags_and_offset_of_a_region, 1)
{
	struct node *node = START(.caps = FI_RMA);
	struct region region = {.data = buffer_new(16), .at[0].key = 5};
	struct node_name name = node_name(node);

	OK(fi_mr_reg(node->domain, region.data, 16, FI_REMOTE_WRITE, 8, 5,
		     FI_REMOTE_WRITE | FI_COMPLETION, &region.mr, NULL));
	test_own(&region.mr->fid);
	RETURNS(fi_av_insert(node->av, name.bytes, 1, node->peer, FI_EVENT,
			     NULL),
		1);
	RUN(node, OP_WRITE, .region = &region, .buf = buffer_of_word(9),
	    .len = 8, .flags = FI_DELIVERY_COMPLETE);
	EQUAL(buffer_word(region.data), 9);
	buffer_check_blank(region.data + 8, 8);
}

LENIENCY(careless_control_calls, 1)
{
	struct node *node = START(.caps = FI_MSG);
	const struct fi_eq_entry written = {.data = 3};
	size_t minimum, size = sizeof(minimum);
	struct fi_eq_entry entry;
	struct fid_eq *eq;
	uint32_t event;

	OK(fi_cancel(&node->ep->fid, NULL));
	OK(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
		     &(int){300}, sizeof(int)));
	OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
		     &minimum, &size));
	EQUAL(minimum, 300);
	/* It is not opened with FI_WRITE. */
	OK(fi_eq_open(node->fabric, &(struct fi_eq_attr){0}, &eq, NULL));
	test_own(&eq->fid);
	RETURNS(fi_eq_write(eq, FI_NOTIFY, &written, sizeof(written), 0),
		sizeof(written));
	RETURNS(fi_eq_read(eq, &event, &entry, sizeof(entry), 0),
		sizeof(entry));
	EQUAL(entry.data, 3);
}

LENIENCY(generous_hints, 2)
{
	struct fi_info *hints =
		node_hints(&(struct node_config){.caps = FI_MSG});
	struct fi_info *info;

	hints->tx_attr->caps = hints->rx_attr->caps = FI_MSG | FI_TAGGED;
	hints->domain_attr->mr_key_size = 16;
	hints->domain_attr->cq_cnt = hints->domain_attr->ep_cnt = MIB;
	hints->ep_attr->max_order_waw_size = 16 * MIB;
	OK(fi_getinfo(NODE_API, NULL, NULL, 0, hints, &info));
	test_own_info(info);
	CHECK(info->caps & FI_TAGGED && !(info->caps & FI_RMA));
	EQUAL(info->domain_attr->mr_key_size, 8);
	EQUAL(info->domain_attr->ep_cnt, MIB);
	EQUAL(info->ep_attr->max_order_waw_size, 16 * MIB);
	exercise_messages(START(.info = info), OTHER);
	job_barrier();
}
