/* Rank 0 posts many times more sends than its queue holds, and rank 1 wants
 * something that lies behind them before it receives any. */
#include "common.h"

#define CASE(title) TEST(backlog, title, 2, .weft_only = true)

enum {
	QUEUE_SIZE = 64,
	SENDS = 700,
	SIZE = 40000,
	LAST = SENDS
};

struct backlog {
	struct node *node;
	struct region *region;
	struct op *sends[SENDS];
};

static struct backlog *pile_up(void)
{
	const struct node_config config = {.caps = FI_TAGGED | FI_RMA};
	struct backlog *backlog = test_alloc(sizeof(*backlog));
	struct fi_info *hints = node_hints(&config), *info;
	char *data = buffer_filled(SIZE, 1);

	hints->tx_attr->size = QUEUE_SIZE;
	OK(fi_getinfo(NODE_API, NULL, NULL, 0, hints, &info));
	test_own_info(info);
	backlog->node = START(.info = info);
	backlog->region = region_start(backlog->node, sizeof(uint64_t));
	for (uint64_t tag = 0; job_rank == 0 && tag < SENDS; tag++)
		backlog->sends[tag] =
			POST(backlog->node, OP_TSEND, .peer = 1, .tag = tag,
			     .buf = data, .len = SIZE);
	return backlog;
}

static void drain(const struct backlog *backlog)
{
	char *data = buffer_new(SIZE);

	for (uint64_t tag = 0; tag < SENDS; tag++) {
		if (job_rank == 0) {
			WAIT(backlog->sends[tag]);
			continue;
		}
		EQUAL(RUN(backlog->node, OP_TRECV, .ignore = UINT64_MAX,
			  .buf = data, .len = SIZE)
			      ->completion.entry.tag,
		      tag);
		if (tag % QUEUE_SIZE == 0) {
			buffer_check(data, SIZE, 1);
			buffer_clear(data, SIZE);
		}
	}
}

CASE(passed_by_an_awaited_message)
{
	struct backlog *backlog = pile_up();

	pass_message(backlog->node, LAST, SMALL);
	drain(backlog);
}

CASE(passed_by_a_message_that_is_peeked_for)
{
	struct backlog *backlog = pile_up();
	struct node *node = backlog->node;

	if (job_rank == 0)
		WAIT(send_pattern(node, OP_TSEND, 1, LAST, SMALL));
	for (unsigned int turns = 0;
	     job_rank == 1 &&
	     op_status(POST(node, OP_TRECV, .flags = FI_PEEK, .tag = LAST));)
		test_pause(&turns, "a peek to succeed");
	if (job_rank == 1)
		expect_pattern(receive_blank(node, OP_TRECV, LAST, SMALL), LAST,
			       SMALL);
	drain(backlog);
}

CASE(passed_by_a_write)
{
	struct backlog *backlog = pile_up();

	if (job_rank == 0)
		RUN(backlog->node, OP_WRITE, .flags = FI_DELIVERY_COMPLETE,
		    .peer = 1, .region = backlog->region,
		    .buf = buffer_of_word(7), .len = sizeof(uint64_t));
	job_barrier();
	if (job_rank == 1)
		EQUAL(buffer_word(backlog->region->data), 7);
	drain(backlog);
}
