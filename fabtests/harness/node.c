#include <stdatomic.h>
#include <string.h>

#include "internal.h"

static struct node *nodes;

struct fi_info *node_hints(const struct node_config *config)
{
	struct fi_info *hints = fi_allocinfo();

	CHECK(hints);
	test_own_info(hints);
	hints->caps = config->caps | test_options.device->caps;
	hints->addr_format = config->addr_format;
	hints->ep_attr->type = config->type ? config->type : FI_EP_RDM;
	hints->ep_attr->tx_ctx_cnt = config->contexts;
	hints->ep_attr->rx_ctx_cnt = config->contexts;
	hints->tx_attr->msg_order = FI_ORDER_SAS | config->order;
	hints->rx_attr->msg_order = FI_ORDER_SAS | config->order;
	hints->tx_attr->op_flags = config->tx_op_flags;
	hints->rx_attr->op_flags = config->rx_op_flags;

	struct fi_domain_attr *domain = hints->domain_attr;

	domain->threading =
		config->threading ? config->threading : test_options.threading;
	domain->data_progress =
		config->progress ? config->progress : test_options.progress;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->av_type = config->av_type;
	domain->mr_mode = config->mr_mode;
	if (!test_options.weft && !config->mr_mode)
		domain->mr_mode =
			FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	return hints;
}

static void find_provider(struct node *node)
{
	const struct node_config *config = &node->config;
	uint64_t flags = config->host || config->service ? FI_SOURCE : 0;
	char caps[256];

	if (fi_getinfo(NODE_API, config->host, config->service, flags,
		       node_hints(config), &node->info) == 0) {
		test_own_info(node->info);
		return;
	}
	if (fi_getinfo(NODE_API, NULL, NULL, 0, NULL, &node->info))
		test_fail("libfabric has no usable provider '%s'; check "
			  "FI_PROVIDER_PATH, or run with FI_LOG_LEVEL=info",
			  test_options.provider);
	test_own_info(node->info);
	fi_tostr_r(caps, sizeof(caps), &config->caps, FI_TYPE_CAPS);
	strncat(caps, " with this case's attributes",
		sizeof(caps) - strlen(caps) - 1);
	test_lacks(caps);
}

static void open_domain(struct node *node)
{
	OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	test_own(&node->fabric->fid);
	OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	test_own(&node->domain->fid);
	OK(device_attach(test_options.device, node->domain));
}

static struct fid_cq *open_cq(struct node *node)
{
	const struct node_config *config = &node->config;
	struct fi_cq_attr attr = {
		.format = config->format ? config->format : FI_CQ_FORMAT_TAGGED,
		.wait_obj = config->wait,
		.size = config->cq_size};
	struct fid_cq *cq;
	int status = fi_cq_open(node->domain, &attr, &cq, NULL);

	if (status && config->wait)
		test_lacks("this wait object for completion queues");
	test_status("fi_cq_open", status, 0);
	test_own(&cq->fid);
	return cq;
}

static bool is_connected(const struct node *node)
{
	return node->info->ep_attr->type == FI_EP_MSG;
}

static void open_av(struct node *node)
{
	const struct node_config *config = &node->config;
	struct fi_av_attr attr = {
		.type = config->av_type,
		.rx_ctx_bits = config->contexts ? NODE_RX_CTX_BITS : 0,
		.name = config->av_name,
		.flags = config->av_flags};

	OK(fi_av_open(node->domain, &attr, &node->av, NULL));
	test_own(&node->av->fid);
}

static void open_eq(struct node *node)
{
	struct fi_eq_attr attr = {.wait_obj = node->config.wait};

	OK(fi_eq_open(node->fabric, &attr, &node->eq, NULL));
	test_own(&node->eq->fid);
}

static void open_queues(struct node *node)
{
	node->tx = open_cq(node);
	node->rx = node->config.one_cq ? node->tx : open_cq(node);
}

struct fid_cntr *node_new_counter(struct node *node)
{
	struct fi_cntr_attr attr = {.events = FI_CNTR_EVENTS_COMP,
				    .wait_obj = node->config.wait};
	struct fid_cntr *counter;

	if (fi_cntr_open(node->domain, &attr, &counter, NULL))
		test_lacks("counters with this wait object");
	test_own(&counter->fid);
	return counter;
}

struct fid_ep *node_receiver(const struct node *node)
{
	return node->receiver ? node->receiver : node->ep;
}

static void bind_queues(struct node *node)
{
	const uint64_t inward = FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE;
	uint64_t flags = node->config.selective ? FI_SELECTIVE_COMPLETION : 0;

	OK(fi_ep_bind(node->ep, &node->tx->fid, FI_TRANSMIT | flags));
	OK(fi_ep_bind(node_receiver(node), &node->rx->fid, FI_RECV | flags));
	for (size_t bit = 0; bit < COUNT_OF(node->counters); bit++) {
		if (!(node->config.counted >> bit & 1))
			continue;
		node->counters[bit] = node_new_counter(node);
		OK(fi_ep_bind(inward >> bit & 1 ? node_receiver(node)
						: node->ep,
			      &node->counters[bit]->fid, 1ULL << bit));
	}
}

static void open_endpoint(struct node *node)
{
	if (node->config.contexts)
		OK(fi_scalable_ep(node->domain, node->info, &node->ep, NULL));
	else
		OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	test_own(&node->ep->fid);
	if (node->av)
		OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	if (node->eq)
		OK(fi_ep_bind(node->ep, &node->eq->fid, 0));
	if (!node->config.contexts)
		bind_queues(node);
	if (!node->config.disabled)
		OK(fi_enable(node->ep));
}

static struct node *enlist(struct node *node)
{
	if (test_on_main_thread()) {
		node->next = nodes;
		nodes = node;
	}
	return node;
}

struct node *node_open(const struct node_config *config)
{
	struct node *node = test_alloc(sizeof(*node));
	const struct node *sibling =
		config->queues_of ? config->queues_of : config->domain_of;

	node->config = *config;
	node->info = config->info;
	if (!node->info)
		find_provider(node);
	if (sibling) {
		node->fabric = sibling->fabric;
		node->domain = sibling->domain;
	} else {
		open_domain(node);
	}
	if (config->queues_of) {
		node->av = sibling->av;
		node->tx = sibling->tx;
		node->rx = sibling->rx;
	} else {
		if (!is_connected(node))
			open_av(node);
		open_queues(node);
	}
	if (is_connected(node) || config->caps & FI_COLLECTIVE)
		open_eq(node);
	if (!config->bare)
		open_endpoint(node);
	return enlist(node);
}

struct node *node_context(struct node *scalable, int index)
{
	struct node *node = test_alloc(sizeof(*node));

	*node = *scalable;
	open_queues(node);
	OK(fi_rx_context(scalable->ep, index, NULL, &node->receiver, NULL));
	test_own(&node->receiver->fid);
	OK(fi_tx_context(scalable->ep, index, NULL, &node->ep, NULL));
	test_own(&node->ep->fid);
	bind_queues(node);
	OK(fi_enable(node->receiver));
	OK(fi_enable(node->ep));
	return enlist(node);
}

void node_aim(struct node *context, int index)
{
	for (int rank = 0; rank < job_size; rank++)
		context->peer[rank] = fi_rx_addr(
			context->peer[rank] & UINT64_MAX >> NODE_RX_CTX_BITS,
			index, NODE_RX_CTX_BITS);
}

void node_close_domain(struct node *node)
{
	test_close(&node->ep->fid);
	test_close(&node->tx->fid);
	test_close(&node->rx->fid);
	test_close(&node->av->fid);
	test_close(&node->domain->fid);
}

struct node_name node_name(const struct node *node)
{
	struct node_name name = {.length = sizeof(name.bytes)};

	OK(fi_getname(&node->ep->fid, name.bytes, &name.length));
	return name;
}

fi_addr_t node_insert(struct node *node, const struct node_name *name)
{
	fi_addr_t address = FI_ADDR_NOTAVAIL;

	RETURNS(fi_av_insert(node->av, name->bytes, 1, &address, 0, NULL), 1);
	return address;
}

void node_join(struct node *node)
{
	struct node_name mine = node_name(node);
	struct node_name all[JOB_MAX];

	job_gather(&mine, sizeof(mine), all);
	for (int rank = 0; rank < job_size; rank++)
		node->peer[rank] = node_insert(node, &all[rank]);
	job_barrier();
}

struct node *node_start(const struct node_config *config)
{
	struct node *node = node_open(config);

	node_join(node);
	return node;
}

struct fid_cntr *node_counter(const struct node *node, uint64_t flag)
{
	return node->counters[__builtin_ctzll(flag)];
}

void node_await_count(struct node *node, struct fid_cntr *counter,
		      uint64_t value)
{
	for (unsigned int turns = 0; fi_cntr_read(counter) < value;) {
		node_progress(node);
		test_pause(&turns, "a counter");
	}
	EQUAL(fi_cntr_read(counter), value);
}

static void drive(struct node *node)
{
	if (!node->ep)
		return;
	fi_cq_read(node->tx, NULL, 0);
	fi_cq_read(node->rx, NULL, 0);
}

void node_progress(struct node *node)
{
	if (!test_on_main_thread()) {
		drive(node);
		return;
	}
	for (node = nodes; node; node = node->next)
		drive(node);
}

void node_linger(struct node *node, double seconds)
{
	double end = test_seconds() + seconds;

	for (unsigned int turns = 0; test_seconds() < end;) {
		node_progress(node);
		test_pause(&turns, "time to pass");
	}
}

/* ThreadSanitizer sees an endpoint's lock, which fi_cancel takes without
 * polling. */
void node_show_order(void)
{
#ifdef __SANITIZE_THREAD__
	for (struct node *node = nodes; node; node = node->next)
		if (node->ep && test_on_main_thread()) {
			fi_cancel(&node->ep->fid, node);
			fi_cancel(&node_receiver(node)->fid, node);
		}
#endif
}

void node_check_drained(void)
{
	for (struct node *node = nodes; node; node = node->next)
		if (node->ep)
			op_collect(node);
}

void node_forget(const struct fid *fid)
{
	if (!test_on_main_thread())
		return;
	for (struct node *node = nodes; node; node = node->next) {
		if (node->ep && &node->ep->fid == fid)
			node->ep = NULL;
		if (node->receiver && &node->receiver->fid == fid)
			node->receiver = NULL;
	}
}

void node_forget_all(void)
{
	nodes = NULL;
}

struct region *region_register(struct node *node, char *data, size_t size,
			       uint64_t access)
{
	/* Middleware uses all 64 bits of its keys. */
	static atomic_ullong keys = 0x8000000100000001;
	struct region *region = test_alloc(sizeof(*region));
	const struct fi_domain_attr *domain = node->info->domain_attr;
	uint64_t key = keys++;

	if (domain->mr_key_size < sizeof(key))
		key &= UINT16_MAX;
	OK(fi_mr_reg(node->domain, data, size, access, 0, key, 0, &region->mr,
		     NULL));
	test_own(&region->mr->fid);
	region->data = data;
	region->size = size;
	region->local.key = fi_mr_key(region->mr);
	if (domain->mr_mode & (FI_MR_VIRT_ADDR | FI_MR_BASIC))
		region->local.addr = (uintptr_t)data;
	return region;
}

void region_share(struct region *region)
{
	job_gather(&region->local, sizeof(region->local), region->at);
}

struct region *region_start(struct node *node, size_t size)
{
	struct region *region = region_register(
		node, buffer_new(size), size, FI_REMOTE_READ | FI_REMOTE_WRITE);

	region_share(region);
	return region;
}
