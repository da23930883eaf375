/* Flushing, connecting ahead, and looking inside an endpoint. */
#include "extension.h"

#define CASE(title, processes) TEST(flush, title, processes, .weft_only = true)

enum {
	WORDS = 600
};

static void inject_word(struct node *node, int peer,
			const struct region *region, uint64_t index,
			uint64_t value)
{
	POST(node, OP_WRITE, FORM_INJECT, .peer = peer, .region = region,
	     .offset = index * sizeof(value), .buf = buffer_of_word(value),
	     .len = sizeof(value));
}

/* After the flush nobody calls libfabric until the data has been checked. */
static void flush_words(bool everybody)
{
	struct node *node = START(.caps = FI_RMA);
	size_t words = WORDS * sizeof(uint64_t);
	struct region *region = region_start(node, words + LARGE);

	for (int peer = 0; job_rank == 0 && peer < job_size; peer++) {
		for (uint64_t i = 0; i < WORDS; i++)
			inject_word(node, peer, region, i, i + 1);
		POST(node, OP_WRITE, .peer = peer, .region = region,
		     .offset = words, .buf = buffer_filled(LARGE, 9),
		     .len = LARGE);
		if (!everybody)
			OK(ep_ops(node)->flush(node->ep, node->peer[peer]));
	}
	if (everybody)
		OK(ep_ops(node)->flush(node->ep, FI_ADDR_UNSPEC));
	if (job_rank &&
	    node->info->domain_attr->data_progress != FI_PROGRESS_AUTO)
		job_barrier();
	else
		job_barrier_passive();
	for (uint64_t i = 0; i < WORDS; i++)
		EQUAL(buffer_word(region->data + i * sizeof(i)), i + 1);
	buffer_check(region->data + words, LARGE, 9);
}

CASE(each_peer, 3)
{
	flush_words(false);
}

CASE(all_peers, 3)
{
	flush_words(true);
}

CASE(reports_lost_injects, 2)
{
	struct node *node = START(.caps = FI_RMA);
	struct region *region = region_start(node, 64);
	struct fi_weft_ep_ops *ops = ep_ops(node);

	for (int i = 0; i < 20; i++)
		inject_word(node, OTHER, region, i == 10 ? 8 : 0, 1);
	RETURNS(ops->flush(node->ep, node->peer[OTHER]), -FI_EACCES);
	EQUAL(completion_next(node, node->tx).entry.err, FI_EACCES);
	OK(ops->flush(node->ep, node->peer[OTHER]));
	OK(ops->flush(node->ep, FI_ADDR_UNSPEC));
	RETURNS(ops->flush(node->ep, 12345), -FI_EINVAL);
}

/* A send that waits for its receive is no business of a flush. */
CASE(ignores_messages, 2)
{
	struct node *node = START(.caps = FI_RMA | FI_TAGGED);
	struct region *region = region_start(node, 64);
	struct op *send = send_pattern(node, OP_TSEND, OTHER, 1, LARGE);

	inject_word(node, OTHER, region, 0, 7);
	OK(ep_ops(node)->flush(node->ep, FI_ADDR_UNSPEC));
	job_barrier();
	EQUAL(buffer_word(region->data), 7);
	expect_pattern(receive_blank(node, OP_TRECV, 1, LARGE), 1, LARGE);
	WAIT(send);
}

TEST(insight, connect_and_route, 3, .weft_only = true)
{
	struct node *node = START(.caps = FI_TAGGED);
	struct fi_weft_ep_ops *ops = ep_ops(node);
	const char *name;

	for (int rank = 0; job_rank == 0 && rank < job_size; rank++)
		RETURNS(ops->route(node->ep, node->peer[rank], &name),
			-FI_ENOTCONN);
	job_barrier();
	OK(ops->connect(node->ep, FI_ADDR_UNSPEC));
	for (int rank = 0; rank < job_size; rank++) {
		OK(ops->route(node->ep, node->peer[rank], &name));
		CHECK(!test_options.transport ||
		      strcasestr(test_options.transport, name));
	}
	RETURNS(ops->connect(node->ep, 12345), -FI_EINVAL);
	pass_message(node, 1, SMALL);
}

TEST(insight, counts, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_TAGGED);
	struct fi_weft_stats counts,
		old = {.size = offsetof(struct fi_weft_stats, sends),
		       .sends = {77, 77}};
	const struct fi_weft_count *mine =
		job_rank ? &counts.receives : &counts.sends;

	pass_message(node, 1, SMALL);
	pass_message(node, 2, LARGE);
	counts = counts_to(node, OTHER);
	EQUAL(mine->operations, 2);
	EQUAL(mine->bytes, SMALL + LARGE);
	EQUAL(counts.sends.operations + counts.receives.operations, 2);
	/* A caller built against a shorter structure. */
	OK(ep_ops(node)->stats(node->ep, 0, &old));
	CHECK(old.transport[0]);
	EQUAL(old.sends.bytes, 77);
	RETURNS(ep_ops(node)->stats(node->ep, 100, &counts), -FI_ENOENT);
}
