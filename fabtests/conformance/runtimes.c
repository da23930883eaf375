/* The calls of LCI, GASNet-EX and aws-ofi-nccl, each in its order. */
#include "common.h"

#define BASIC (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

enum {
	/* From API 1.20. */
	OPT_SHARED_MEMORY_PERMITTED = 11,
};

static struct fi_info *ask(uint32_t version, const struct node_config *config)
{
	struct fi_info *hints = node_hints(config), *info;

	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	OK(fi_getinfo(version, NULL, NULL, 0, hints, &info));
	test_own_info(info);
	return info;
}

/* Rank 0 writes with CQ data, and rank 1 sees the data with the completion. */
static void write_with_data(struct node *node, size_t size, uint64_t data)
{
	struct region *region = region_start(node, size + GUARD);
	struct fi_cq_err_entry entry;

	if (job_rank == 0) {
		RUN(node, OP_WRITE, FORM_DATA, .peer = 1, .region = region,
		    .buf = buffer_filled(size, data), .len = size,
		    .data = data);
	} else {
		entry = completion_next(node, node->rx).entry;
		OK(entry.err);
		CHECK(entry.flags & FI_REMOTE_WRITE);
		EQUAL(entry.data, data);
		EQUAL(entry.len, size);
		buffer_check(region->data, size, data);
	}
	job_barrier();
}

/* It keeps a name in six words, and passes them without a length. */
TEST(libraries, lci, 2, .weft_only = true)
{
	struct node *node =
		OPEN(.info = ask(FI_VERSION(1, 6),
				 &(struct node_config){
					 .caps = FI_RMA | FI_MSG,
					 .mr_mode = BASIC | FI_MR_LOCAL |
						    FI_MR_ENDPOINT}),
		     .format = FI_CQ_FORMAT_DATA, .one_cq = true);
	uint64_t mine[6] = {0}, all[JOB_MAX][6];
	struct op *receive;
	size_t length = 0;

	RETURNS(fi_getname(&node->ep->fid, NULL, &length), -FI_ETOOSMALL);
	CHECK(length <= sizeof(mine));
	OK(fi_getname(&node->ep->fid, mine, &length));
	job_gather(mine, sizeof(mine), all);
	for (int rank = 0; rank < job_size; rank++)
		RETURNS(fi_av_insert(node->av, all[rank], 1, &node->peer[rank],
				     0, NULL),
			1);
	receive = receive_blank(node, OP_RECV, 0, MEDIUM);
	POST(node, OP_SEND, FORM_INJECT_DATA, .peer = OTHER, .data = 5,
	     .buf = buffer_filled(SMALL, 1), .len = SMALL);
	EQUAL(WAIT(receive)->completion.entry.data, 5);
	buffer_check(receive->buf, SMALL, 1);
	job_barrier();
	write_with_data(node, SMALL, 6);
	write_with_data(node, LARGE, 7);
}

/* An active message goes to one of two endpoints that have multi-receive
 * buffers, and RMA to a third.  At exit it cancels the buffers, and closes
 * without reading the queues. */
TEST(libraries, gasnet, 2, .weft_only = true)
{
	struct fi_info *info = ask(
		FI_VERSION(1, 5),
		&(struct node_config){.caps = FI_MSG | FI_MULTI_RECV | FI_RMA,
				      .mr_mode = BASIC | FI_MR_ENDPOINT});
	struct node *rma = START(.info = info, .format = FI_CQ_FORMAT_DATA);
	struct node *active[2];
	struct op *buffers[2];
	struct region *segment = region_start(rma, LARGE);

	for (int i = 0; i < 2; i++) {
		active[i] = START(.info = info, .domain_of = rma,
				  .format = FI_CQ_FORMAT_DATA);
		buffers[i] = POST(active[i], OP_RECV, .flags = FI_MULTI_RECV,
				  .buf = buffer_new(LARGE), .len = LARGE);
	}
	RUN(rma, OP_WRITE, .peer = OTHER, .region = segment,
	    .buf = buffer_filled(LARGE, 3), .len = LARGE,
	    .flags = FI_DELIVERY_COMPLETE);
	for (int i = 0; i < 2; i++) {
		struct fi_cq_err_entry entry;

		POST(active[i], OP_SEND, FORM_INJECT_DATA, .peer = OTHER,
		     .buf = buffer_filled(SMALL, i), .len = SMALL,
		     .data = LARGE);
		entry = completion_next(active[i], active[i]->rx).entry;
		CHECK(!entry.err && entry.op_context == buffers[i]);
		buffer_check(entry.buf, SMALL, i);
		node_show_order();
		buffer_check(segment->data, entry.data, 3);
	}
	job_barrier();
	for (int i = 0; i < 2; i++)
		OK(fi_cancel(&active[i]->ep->fid, buffers[i]));
	test_close(&active[1]->ep->fid);
	test_close(&active[0]->ep->fid);
	test_close(&segment->mr->fid);
	test_close(&rma->ep->fid);
}

/* Any other answer to the option ends its start-up. */
static struct node *start_nccl(uint64_t caps)
{
	struct node *node =
		OPEN(.info = ask(FI_VERSION(1, 6),
				 &(struct node_config){
					 .caps = caps | FI_LOCAL_COMM |
						 FI_REMOTE_COMM,
					 .mr_mode = BASIC | FI_MR_LOCAL |
						    FI_MR_ENDPOINT}),
		     .one_cq = true, .disabled = true);
	int status = fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT,
			       OPT_SHARED_MEMORY_PERMITTED, &(bool){false},
			       sizeof(bool));

	CHECK(!status || status == -FI_EOPNOTSUPP);
	OK(fi_enable(node->ep));
	CHECK(node_name(node).length <= 56);
	return node;
}

/* Only the listener's name is handed round.  The caller's comes in a message,
 * from a peer that is not yet in the address vector. */
static void connect_nccl(struct node *node)
{
	struct node_name mine = node_name(node), all[JOB_MAX], caller;
	struct op *request;

	job_gather(&mine, sizeof(mine), all);
	if (job_rank == 0) {
		node->peer[1] = node_insert(node, &all[1]);
		RUN(node, OP_SEND, .peer = 1, .len = sizeof(mine),
		    .buf = buffer_copy_of(&mine, sizeof(mine)));
		WAIT(receive_blank(node, OP_RECV, 0, 0));
		return;
	}
	request = WAIT(receive_blank(node, OP_RECV, 0, sizeof(caller)));
	buffer_load(request->buf, &caller, sizeof(caller));
	node->peer[0] = node_insert(node, &caller);
	RUN(node, OP_SEND, .peer = 0);
}

TEST(libraries, nccl_send_and_receive, 2, .weft_only = true)
{
	struct node *node = start_nccl(FI_MSG | FI_TAGGED);

	connect_nccl(node);
	pass_message(node, 1, 0);
	pass_message(node, 1, LARGE);
	job_barrier();
	/* It closes with receives posted. */
	receive_blank(node, OP_TRECV, 2, SMALL);
	test_close(&node->ep->fid);
}

TEST(libraries, nccl_rdma, 2, .weft_only = true)
{
	struct node *node = start_nccl(FI_MSG | FI_RMA);

	CHECK(node->info->domain_attr->cq_data_size >= 4);
	connect_nccl(node);
	job_barrier();
	write_with_data(node, 0, 1);
	write_with_data(node, LARGE, UINT32_MAX);
}
