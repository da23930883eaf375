/* Endpoints: their options, their lifetimes, and what they share. */
#include "common.h"

TEST(endpoint, options, 1)
{
	struct node *node =
		OPEN(.caps = FI_MSG | FI_MULTI_RECV, .disabled = true);
	struct fid *fid = &node->ep->fid;
	size_t value = 12345;
	size_t size = sizeof(value);

	OK(fi_setopt(fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value,
		     size));
	value = 0;
	OK(fi_getopt(fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value,
		     &size));
	EQUAL(value, 12345);
	EQUAL(size, sizeof(value));
	RETURNS(fi_getopt(fid, FI_OPT_ENDPOINT, 999, &value, &size),
		-FI_ENOPROTOOPT);
	RETURNS(fi_setopt(fid, FI_OPT_ENDPOINT, 999, &value, size),
		-FI_ENOPROTOOPT);
	RETURNS(fi_setopt(fid, 999, FI_OPT_MIN_MULTI_RECV, &value, size),
		-FI_ENOPROTOOPT);
}

/* Without FI_HMEM nothing calls CUDA, but the option still needs a GPU. */
TEST(endpoint, forbidding_cuda, 1, .weft_only = true)
{
	/* FI_OPT_CUDA_API_PERMITTED, which libfabric 1.17's headers lack. */
	const int option = 10;
	struct node *node = OPEN(.caps = FI_MSG, .disabled = true);
	struct fi_info *hints = fi_dupinfo(node->info), *found = NULL;
	bool permitted = node->info->caps & FI_HMEM, has_gpu;

	CHECK(hints);
	hints->caps |= FI_HMEM;
	has_gpu = !fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &found);
	fi_freeinfo(hints);
	fi_freeinfo(found);
	RETURNS(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, option, &permitted,
			  sizeof(permitted)),
		has_gpu ? 0 : -FI_EINVAL);
}

TEST(endpoint, op_flags, 2)
{
	struct node *node = START(.caps = FI_TAGGED, .selective = true,
				  .rx_op_flags = FI_COMPLETION);
	uint64_t flags = FI_TRANSMIT | FI_COMPLETION;

	if (fi_control(&node->ep->fid, FI_SETOPSFLAG, &flags))
		test_lacks("FI_SETOPSFLAG");
	flags = FI_TRANSMIT;
	OK(fi_control(&node->ep->fid, FI_GETOPSFLAG, &flags));
	CHECK(flags & FI_COMPLETION);
	pass_message(node, 1, SMALL);
}

TEST(endpoint, used_too_early, 1, .weft_only = true)
{
	struct node *node = OPEN(.caps = FI_MSG, .disabled = true);
	struct fid_ep *bare;

	RETURNS(op_try(node, OP(OP_SEND)), -FI_EOPBADSTATE);
	OK(fi_endpoint(node->domain, node->info, &bare, node));
	test_own(&bare->fid);
	CHECK(bare->fid.context == node);
	OK(fi_ep_bind(bare, &node->tx->fid, FI_TRANSMIT | FI_RECV));
	RETURNS(fi_enable(bare), -FI_ENOAV);
}

TEST(endpoint, dialled_before_enable, 2, .weft_only = true)
{
	struct node *node = OPEN(.caps = FI_TAGGED, .disabled = job_rank == 1);
	struct node_name name = node_name(node), all[2];

	job_gather(&name, sizeof(name), all);
	if (job_rank == 1) {
		test_sleep(SETTLE);
		OK(fi_enable(node->ep));
	}
	node->peer[OTHER] = node_insert(node, &all[OTHER]);
	pass_message(node, 1, SMALL);
}

TEST(endpoint, objects_in_use_stay_open, 2)
{
	struct node *node = START(.caps = FI_TAGGED, .counted = FI_SEND);
	struct fid *used[] = {&node->tx->fid, &node->av->fid,
			      &node_counter(node, FI_SEND)->fid,
			      &node->domain->fid, &node->fabric->fid};

	for (size_t i = 0; i < COUNT_OF(used); i++)
		RETURNS(fi_close(used[i]), -FI_EBUSY);
	pass_message(node, 1, SMALL);
}

static void talk_across(struct node **nodes, size_t count)
{
	for (size_t to = 0; to < count; to++) {
		struct node_name mine = node_name(nodes[to]);
		struct node_name all[2];

		job_gather(&mine, sizeof(mine), all);
		for (size_t from = 0; from < count; from++) {
			struct node *node = nodes[from];

			node->peer[1] = from && node->av == nodes[0]->av
						? nodes[0]->peer[1]
						: node_insert(node, &all[1]);
			pass_message(job_rank ? nodes[to] : node, from,
				     three_sizes[(from + to) % 3]);
		}
	}
}

TEST(endpoint, shared_queues, 2)
{
	struct node *nodes[3] = {OPEN(.caps = FI_TAGGED, .one_cq = true)};

	for (size_t i = 1; i < COUNT_OF(nodes); i++)
		nodes[i] = OPEN(.caps = FI_TAGGED, .queues_of = nodes[0]);
	talk_across(nodes, COUNT_OF(nodes));
	job_barrier();
	test_close(&nodes[0]->ep->fid);
	talk_across(nodes + 1, COUNT_OF(nodes) - 1);
}

TEST(endpoint, several_domains, 2)
{
	struct node *nodes[] = {OPEN(.caps = FI_TAGGED),
				OPEN(.caps = FI_TAGGED)};

	talk_across(nodes, COUNT_OF(nodes));
}

/* Every endpoint of a domain serves its regions, even those made earlier. */
TEST(endpoint, shared_region, 2)
{
	struct node *first = START(.caps = FI_RMA);
	struct region *region = region_start(first, MEDIUM);
	struct node *second = START(.caps = FI_RMA, .domain_of = first);

	for (uint64_t i = 0; i < 12; i++) {
		RUN(i % 2 ? first : second, OP_WRITE,
		    .flags = FI_DELIVERY_COMPLETE, .peer = OTHER,
		    .region = region, .buf = buffer_filled(MEDIUM, i),
		    .len = MEDIUM);
		job_show_order();
		buffer_check(RUN(i % 2 ? second : first, OP_READ, .peer = OTHER,
				 .region = region, .buf = buffer_new(MEDIUM),
				 .len = MEDIUM)
				     ->buf,
			     MEDIUM, i);
		job_show_order();
	}
}

TEST(endpoint, close_with_work_pending, 2)
{
	for (int round = 0; round < 3; round++) {
		struct node *node = START(.caps = FI_TAGGED);

		pass_message(node, 1, SMALL);
		receive_blank(node, OP_TRECV, 2, LARGE);
		EACH_SIZE(size, three_sizes)
			send_pattern(node, OP_TSEND, OTHER, 3, size);
		job_barrier();
		test_close(&node->ep->fid);
	}
}

TEST(endpoint, inject_then_close, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_TAGGED);

	if (job_rank == 1) {
		expect_pattern(receive_blank(node, OP_TRECV, 0, SMALL), 0,
			       SMALL);
		return;
	}
	POST(node, OP_TSEND, FORM_INJECT, .peer = 1,
	     .buf = buffer_filled(SMALL, 0), .len = SMALL);
	test_close(&node->ep->fid);
}

TEST(endpoint, peer_closed, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_TAGGED);

	if (job_rank == 1)
		test_close(&node->ep->fid);
	job_barrier();
	if (job_rank == 1)
		return;
	struct op *op = send_pattern(node, OP_TSEND, 1, 0, LARGE);

	CHECK(op_status(op));
	CHECK(op->completion.text[0]);
	CHECK(op_status(POST(node, OP_TSEND, .peer = 1)));
}

TEST(stats, messages, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_TAGGED);

	EACH_SIZE(size, three_sizes)
		pass_message(node, 1, size);
	job_barrier();
	test_close(&node->ep->fid);
	EQUAL(stats_total(job_rank ? "receives" : "sends"), 3);
	EQUAL(stats_total(job_rank ? "receive_bytes" : "send_bytes"),
	      SMALL + MEDIUM + LARGE);
	EQUAL(stats_total(job_rank ? "sends" : "receives"), 0);
}
