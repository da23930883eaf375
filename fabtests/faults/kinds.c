/* Faults of connected, datagram and scalable endpoints, triggers and groups. */
#include <string.h>

#include "scene.h"

#define KINDS(title, processes)                                                \
	TEST(kinds, title, processes, .weft_only = true, .fatal = true)

/* Collective.  Only the survivor returns, once the victim has stopped. */
static void stop_victim(struct node *node)
{
	node->expects_loss = true;
	job_barrier();
	if (job_rank == VICTIM)
		await_death(node);
	process_stop(VICTIM);
}

KINDS(connection_whose_peer_dies, 2)
{
	struct node *node = CONNECT(.caps = FI_MSG | FI_TAGGED);
	struct op *receive, *send;

	exercise_messages(node, OTHER);
	stop_victim(node);
	receive = receive_blank(node, OP_RECV, 0, SMALL);
	send = send_pattern(node, OP_SEND, VICTIM, 1, LARGE);
	process_kill(VICTIM);
	CHECK(event_expect(node, FI_SHUTDOWN).fid == &node->ep->fid);
	CHECK(op_status(send));
	EQUAL(op_status(receive), FI_ECANCELED);
	RETURNS(op_try(node, OP(OP_SEND)), -FI_ENOTCONN);
}

KINDS(server_dies_before_it_answers, 2)
{
	struct listener *listener = LISTEN(VICTIM, .caps = FI_MSG);
	struct node *node = listener_node(listener, NULL);

	if (job_rank == VICTIM)
		event_expect(listener->node, FI_CONNREQ);
	else
		OK(fi_connect(node->ep, listener->name.bytes, NULL, 0));
	stop_victim(node);
	process_kill(VICTIM);
	CHECK(strstr(event_next(node).text, "cannot connect"));
}

/* It dies between the acceptance and the handshake, and the server serves the
 * next. */
KINDS(client_dies_while_it_is_accepted, 3)
{
	struct listener *listener =
		LISTEN(SURVIVOR, .caps = FI_MSG | FI_TAGGED);
	struct node *node = listener_node(
		listener,
		job_rank == SURVIVOR
			? event_expect(listener->node, FI_CONNREQ).info
			: NULL);

	if (job_rank == VICTIM)
		OK(fi_connect(node->ep, listener->name.bytes, NULL, 0));
	job_barrier();
	if (job_rank == VICTIM)
		await_death(node);
	if (job_rank == SURVIVOR) {
		process_stop(VICTIM);
		OK(fi_accept(node->ep, NULL, 0));
		process_kill(VICTIM);
		CHECK(event_next(node).error);
	}
	job_barrier();
	exercise_messages(job_rank == SURVIVOR ? listener_accept(listener)
					       : listener_connect(listener),
			  0);
}

KINDS(datagrams_to_the_dead, 2)
{
	struct node *node = START(.type = FI_EP_DGRAM, .caps = FI_TAGGED);

	exchange_message(node, node, 1, SMALL);
	stop_victim(node);
	process_kill(VICTIM);
	for (int i = 0; i < 5; i++) {
		WAIT(send_pattern(node, OP_TSEND, VICTIM, 1, MEDIUM));
		node_linger(node, SETTLE);
	}
}

static struct op *receive_from_victim(struct node *node)
{
	return POST(node, OP_TRECV, .peer = VICTIM, .directed = true, .tag = 9);
}

/* Every context hears of it, whether or not it had met the victim. */
KINDS(contexts_whose_peer_dies, 2)
{
	struct node *scalable =
		START(.contexts = 2, .caps = ALL_CAPS | FI_NAMED_RX_CTX);
	struct node *contexts[] = {node_context(scalable, 0),
				   node_context(scalable, 1)};
	struct op *ops[4];

	job_barrier();
	exchange_message(contexts[1], contexts[0], 1, SMALL);
	contexts[1]->expects_loss = true;
	stop_victim(contexts[0]);
	for (int i = 0; i < 2; i++) {
		ops[i] = receive_from_victim(contexts[i]);
		ops[2 + i] =
			send_pattern(contexts[i], OP_TSEND, VICTIM, 2, LARGE);
	}
	process_kill(VICTIM);
	for (int i = 0; i < 4; i++)
		CHECK(op_status(ops[i]));
}

/* The context's buffer is free at once, and its neighbour is not disturbed. */
TEST(kinds, context_closed_with_a_send_waiting, 2, .weft_only = true)
{
	struct node *scalable =
		START(.contexts = 2, .caps = ALL_CAPS | FI_NAMED_RX_CTX,
		      .one_cq = true);
	struct node *contexts[] = {node_context(scalable, 0),
				   node_context(scalable, 1)};
	struct op *directed = POST(contexts[0], OP_TRECV, .peer = OTHER,
				   .directed = true, .tag = 4);

	job_barrier();
	exchange_message(contexts[1], contexts[0], 1, SMALL);
	if (job_rank == 0) {
		struct op *op =
			send_pattern(contexts[1], OP_TSEND, 1, 2, LARGE);

		test_close(&contexts[1]->ep->fid);
		buffer_clear(op->buf, LARGE);
	}
	job_barrier();
	exchange_message(contexts[0], contexts[0], 3, LARGE);
	for (unsigned int turns = 0;
	     op_status(POST(contexts[0], OP_TRECV,
			    .tag = 2, .flags = FI_PEEK)) != FI_ENOMSG;)
		test_pause(&turns, "the message to be withdrawn");
	RUN(contexts[0], OP_TSEND, .peer = OTHER, .tag = 4);
	WAIT(directed);
}

KINDS(shared_receives_whose_peer_dies, 2)
{
	struct node *node = OPEN(.caps = ALL_CAPS, .disabled = true);
	struct op *directed, *wildcard;

	OK(fi_srx_context(node->domain, node->info->rx_attr, &node->receiver,
			  NULL));
	test_own(&node->receiver->fid);
	OK(fi_ep_bind(node->ep, &node->receiver->fid, 0));
	OK(fi_enable(node->ep));
	node_join(node);
	stop_victim(node);
	directed = receive_from_victim(node);
	wildcard = receive_blank(node, OP_TRECV, 1, SMALL);
	process_kill(VICTIM);
	CHECK(op_status(directed));
	WAIT(send_pattern(node, OP_TSEND, SURVIVOR, 1, SMALL));
	expect_pattern(wildcard, 1, SMALL);
}

KINDS(trigger_whose_peer_has_died, 2)
{
	struct node *node =
		START(.caps = FI_TAGGED | FI_TRIGGER, .counted = FI_SEND);
	struct fid_cntr *counter = node_new_counter(node);
	struct op *send;

	stop_victim(node);
	send = POST(node, OP_TSEND, .peer = VICTIM, .buf = buffer_new(LARGE),
		    .len = LARGE, AFTER(counter, 1));
	process_kill(VICTIM);
	OK(fi_cntr_add(counter, 1));
	CHECK(op_status(send));
	EQUAL(fi_cntr_readerr(node_counter(node, FI_SEND)), 1);
}

/* Most of five are no neighbour of the victim's, and must be told. */
static void lose_a_member(enum fi_collective_op coll, size_t count)
{
	struct node *node = START(.caps = FI_COLLECTIVE);
	struct group *group = group_join(node, NULL, 0);
	size_t size = 8 * count * (size_t)job_size;
	struct op *op;

	node->expects_loss = true;
	job_barrier();
	if (job_rank == VICTIM)
		await_death(node);
	op = COLLECTIVE(group, coll, FI_UINT64, FI_SUM, count, .root = 3,
			.in = buffer_new(size), .out = buffer_new(size));
	if (job_rank == SURVIVOR) {
		node_linger(node, SETTLE);
		process_kill(VICTIM);
	}
	CHECK(op_status(op));
	CHECK(op_status(COLLECTIVE(group, FI_BARRIER)));
	job_barrier();
	WAIT(COLLECTIVE(group_join(node, (int[]){0, 2, 3, 4}, 4), FI_BARRIER));
}

KINDS(member_dies_before_a_barrier, 5)
{
	lose_a_member(FI_BARRIER, 0);
}

KINDS(member_dies_before_a_long_reduction, 5)
{
	lose_a_member(FI_ALLREDUCE, LARGE / 8);
}

KINDS(member_dies_before_a_broadcast, 5)
{
	lose_a_member(FI_BROADCAST, 1);
}

KINDS(member_dies_before_an_alltoall, 5)
{
	lose_a_member(FI_ALLTOALL, 1000);
}

KINDS(member_dies_before_the_join, 4)
{
	struct node *node = START(.caps = FI_COLLECTIVE);
	struct group *group;
	struct event event;

	node->expects_loss = true;
	if (job_rank == VICTIM)
		await_death(node);
	group = group_open(node, NULL, 0);
	if (job_rank == SURVIVOR)
		process_kill(VICTIM);
	event = event_next(node);
	CHECK(event.error && event.context == group);
}
