/* The network between two live peers fails, and comes back. */
#include "wire.h"

#define OUTAGE(title) TEST(outage, title, 2, .weft_only = true, .fatal = true)

enum {
	BATCH = 10
};

static void fail_all_work(const struct scene *scene)
{
	struct work work;

	scene->node->expects_loss = true;
	wire_cut();
	work = work_post(scene, OTHER);
	work_fails(&work, WIRE_TIMEOUT + PROMPTLY, false);
}

OUTAGE(before_contact)
{
	struct scene scene = wire_start();

	fail_all_work(&scene);
}

OUTAGE(is_followed_by_a_new_connection)
{
	struct scene scene = wire_start();

	scene_exercise(&scene, OTHER);
	fail_all_work(&scene);
	wire_mend();
	scene_exercise(&scene, OTHER);
}

static void send_batch(struct node *node, uint64_t first)
{
	for (uint64_t tag = first; job_rank == 0 && tag < first + BATCH; tag++)
		RUN(node, OP_TSEND, tag % 2 ? FORM_INJECT : FORM_PLAIN,
		    .peer = 1, .tag = tag, .buf = buffer_filled(SMALL, tag),
		    .len = SMALL);
}

static void receive_batch(struct node *node, uint64_t first)
{
	for (uint64_t tag = first; job_rank == 1 && tag < first + BATCH; tag++)
		expect_pattern(POST(node, OP_TRECV, .ignore = UINT64_MAX,
				    .buf = buffer_new(SMALL), .len = SMALL),
			       tag, SMALL);
}

/* Returns with all acknowledged and the wire cut. */
static struct node *talk_and_cut(void)
{
	struct node *node = wire_start().node;

	send_batch(node, 0);
	receive_batch(node, 0);
	if (job_rank == 0)
		RUN(node, OP_TSEND, .flags = FI_DELIVERY_COMPLETE, .peer = 1,
		    .tag = UINT64_MAX);
	else
		RUN(node, OP_TRECV, .tag = UINT64_MAX);
	node_linger(node, 0.5);
	wire_cut();
	return node;
}

static struct node *lose_a_batch(void)
{
	struct node *node = talk_and_cut();

	node->expects_loss = true;
	send_batch(node, BATCH);
	if (job_rank == 0) {
		await_loss(node, &node->lost_sends, 1);
		EQUAL(node->lost_sends, BATCH);
	} else if (transport_is("ucx")) {
		/* The sender's kernel goes on resending what UCX's socket held,
		 * so the batch could still arrive. */
		await_disconnection(node, OTHER);
	}
	wire_mend();
	return node;
}

static void see_the_gap(struct node *node)
{
	send_batch(node, 2ULL * BATCH);
	receive_batch(node, 2ULL * BATCH);
	EQUAL(node->lost_receives, job_rank ? BATCH : 0);
}

OUTAGE(leaves_no_unseen_gap)
{
	struct node *node = lose_a_batch();

	see_the_gap(node);
}

/* The sender forgets its peer meanwhile, and the receiver never addressed it.
 */
OUTAGE(leaves_no_unseen_gap_across_removal)
{
	struct node *node = lose_a_batch();
	struct node_name name = {.length = sizeof(name.bytes)};

	OK(fi_av_lookup(node->av, node->peer[OTHER], name.bytes, &name.length));
	OK(fi_av_remove(node->av, &node->peer[OTHER], 1, 0));
	node->peer[OTHER] = node_insert(node, &name);
	see_the_gap(node);
}

OUTAGE(is_reported_to_the_receiver_without_another_post)
{
	struct node *node = lose_a_batch();

	if (job_rank == 1) {
		await_loss(node, &node->lost_receives, 1);
		EQUAL(node->lost_receives, BATCH);
	}
	job_barrier();
}

OUTAGE(that_loses_nothing_goes_unnoticed)
{
	struct node *node = talk_and_cut();

	node_linger(node, WIRE_TIMEOUT + PROMPTLY);
	wire_mend();
	send_batch(node, BATCH);
	receive_batch(node, BATCH);
	job_barrier();
}

OUTAGE(that_is_short_loses_nothing)
{
	struct node *node = talk_and_cut();

	send_batch(node, BATCH);
	wire_mend();
	receive_batch(node, BATCH);
	job_barrier();
}
