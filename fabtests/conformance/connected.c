/* Connected endpoints, as in fi_cm(3). */
#include <netinet/in.h>
#include <string.h>

#include "common.h"

#define DATA_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)

enum {
	SERVER,
	CLIENT,
};

static void expect_data(struct event event, const char *data, size_t size)
{
	EQUAL(event.size, size);
	CHECK(!memcmp(event.data, data, size));
}

static struct node *dial(const struct listener *listener, const char *data,
			 size_t size)
{
	struct node *node = listener_node(listener, NULL);

	OK(fi_connect(node->ep, listener->name.bytes, data, size));
	return node;
}

TEST(connected, every_operation, 2)
{
	struct node *node = CONNECT(.caps = DATA_CAPS);

	exercise_messages(node, OTHER);
	exercise_memory(node, OTHER);
}

TEST(connected, private_data, 2)
{
	struct listener *listener = LISTEN(SERVER, .caps = FI_MSG);
	size_t most = 0, size = sizeof(most);
	char data[EVENT_DATA_MAX];
	struct node *node;

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (char)(i % 251);
	if (job_rank == CLIENT) {
		node = listener_node(listener, NULL);
		OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT,
			     FI_OPT_CM_DATA_SIZE, &most, &size));
		CHECK(most >= 56 && most < sizeof(data));
		/* What is beyond the limit is cut off. */
		OK(fi_connect(node->ep, listener->name.bytes, data, most + 1));
		expect_data(event_expect(node, FI_CONNECTED), data + 1, 5);
	} else {
		struct event request = event_expect(listener->node, FI_CONNREQ);

		OK(fi_getopt(&listener->pep->fid, FI_OPT_ENDPOINT,
			     FI_OPT_CM_DATA_SIZE, &most, &size));
		expect_data(request, data, most);
		node = listener_node(listener, request.info);
		OK(fi_accept(node->ep, data + 1, 5));
		expect_data(event_expect(node, FI_CONNECTED), "", 0);
	}
	job_barrier();
}

TEST(connected, rejected_then_accepted, 2)
{
	struct listener *listener = LISTEN(SERVER, .caps = FI_TAGGED);
	struct node *node;

	if (job_rank == CLIENT) {
		struct node *refused = dial(listener, "let me in", 9);
		struct event event =
			event_expect_error(refused, FI_ECONNREFUSED);

		CHECK(event.fid == &refused->ep->fid);
		expect_data(event, "not yet", 7);
		RETURNS(op_try(refused, OP(OP_TSEND)), -FI_ENOTCONN);
		node = listener_connect(listener);
	} else {
		struct fi_info *request =
			event_expect(listener->node, FI_CONNREQ).info;

		/* As a server does that fails to set its endpoint up. */
		test_close(&listener_node(listener, request)->ep->fid);
		OK(fi_reject(listener->pep, request->handle, "not yet", 7));
		node = listener_accept(listener);
	}
	pass_message(node, 1, MEDIUM);
}

TEST(connected, nobody_listens, 2)
{
	struct listener *listener = LISTEN(SERVER, .caps = FI_MSG);

	if (job_rank == SERVER)
		test_close(&listener->pep->fid);
	job_barrier();
	if (job_rank == CLIENT)
		event_expect_error(dial(listener, NULL, 0), FI_ECONNREFUSED);
}

TEST(connected, listener_closes_with_a_request_waiting, 2)
{
	struct listener *listener = LISTEN(SERVER, .caps = FI_MSG);

	if (job_rank == CLIENT) {
		event_expect_error(dial(listener, NULL, 0), FI_ECONNREFUSED);
	} else {
		event_expect(listener->node, FI_CONNREQ);
		test_close(&listener->pep->fid);
	}
}

TEST(connected, client_gives_up_before_the_answer, 2, .weft_only = true)
{
	struct listener *listener = LISTEN(SERVER, .caps = FI_MSG);
	struct node *node =
		job_rank == CLIENT
			? dial(listener, NULL, 0)
			: listener_node(listener,
					event_expect(listener->node, FI_CONNREQ)
						.info);
	struct event event;

	job_barrier();
	if (job_rank == CLIENT)
		test_close(&node->ep->fid);
	job_barrier();
	if (job_rank == CLIENT)
		return;
	OK(fi_accept(node->ep, NULL, 0));
	event = event_next(node);
	CHECK(event.error && event.fid == &node->ep->fid);
}

TEST(connected, backlog, 2, .weft_only = true)
{
	struct listener *listener = LISTEN(SERVER, .caps = FI_MSG);
	struct event event;

	if (job_rank == SERVER)
		OK(fi_control(&listener->pep->fid, FI_BACKLOG, &(int){1}));
	job_barrier();
	if (job_rank == SERVER)
		event_expect(listener->node, FI_CONNREQ);
	else
		dial(listener, NULL, 0);
	job_barrier();
	if (job_rank == CLIENT) {
		event = event_expect_error(dial(listener, NULL, 0),
					   FI_ECONNREFUSED);
		CHECK(strstr(event.text, "backlog is full"));
	}
	job_barrier();
	CHECK(job_rank == CLIENT || !event_poll(listener->node, &event));
}

TEST(connected, out_of_turn, 2, .weft_only = true)
{
	struct listener *listener = LISTEN(SERVER, .caps = FI_TAGGED);
	struct node *idle = listener_node(listener, NULL), *node;
	struct node_name name = {.length = sizeof(name.bytes)};

	RETURNS(op_try(idle, OP(OP_TSEND)), -FI_ENOTCONN);
	RETURNS(fi_getpeer(idle->ep, name.bytes, &name.length), -FI_ENOTCONN);
	RETURNS(fi_accept(idle->ep, NULL, 0), -FI_EINVAL);
	RETURNS(fi_connect(idle->ep, name.bytes, NULL, 0), -FI_EINVAL);
	node = job_rank == SERVER ? listener_accept(listener)
				  : listener_connect(listener);
	RETURNS(fi_connect(node->ep, listener->name.bytes, NULL, 0),
		-FI_EISCONN);
	if (job_rank == SERVER)
		RETURNS(fi_reject(listener->pep, node->info->handle, NULL, 0),
			-FI_EINVAL);
	pass_message(node, 1, SMALL);
}

TEST(connected, receives_posted_first, 2)
{
	struct listener *listener = LISTEN(SERVER, .caps = FI_MSG);
	struct node *node = listener_node(
		listener,
		job_rank == SERVER
			? event_expect(listener->node, FI_CONNREQ).info
			: NULL);
	struct op *receive = receive_blank(node, OP_RECV, 0, MEDIUM);

	OK(job_rank == SERVER
		   ? fi_accept(node->ep, NULL, 0)
		   : fi_connect(node->ep, listener->name.bytes, NULL, 0));
	event_expect(node, FI_CONNECTED);
	WAIT(send_pattern(node, OP_SEND, OTHER, 7, MEDIUM));
	expect_pattern(receive, 7, MEDIUM);
}

TEST(connected, socket_addresses, 2)
{
	struct listener *listener =
		LISTEN(SERVER, .caps = FI_TAGGED, .addr_format = FI_SOCKADDR);
	struct node *node = job_rank == SERVER ? listener_accept(listener)
					       : listener_connect(listener);
	struct node_name own = node_name(node), names[2];
	struct node_name peer = {.length = sizeof(peer.bytes)};

	job_gather(&own, sizeof(own), names);
	OK(fi_getpeer(node->ep, peer.bytes, &peer.length));
	CHECK(peer.length == sizeof(struct sockaddr_in) ||
	      peer.length == sizeof(struct sockaddr_in6));
	CHECK(!memcmp(peer.bytes, names[OTHER].bytes, peer.length));
	CHECK(job_rank == SERVER ||
	      !memcmp(peer.bytes, listener->name.bytes, peer.length));
	pass_message(node, 1, SMALL);
}

/* Each connection is a stream of its own, though they share queues. */
TEST(connected, several_to_one_listener, 2)
{
	struct listener *listener = LISTEN(SERVER, .caps = FI_MSG);
	struct node *nodes[3];
	struct op *ops[3];

	listener->node->config.queues_of = listener->node;
	for (int i = 0; i < 3; i++) {
		nodes[i] = job_rank == SERVER ? listener_accept(listener)
					      : listener_connect(listener);
		ops[i] = receive_blank(nodes[i], OP_RECV, 0, SMALL);
	}
	for (int i = 3; i--;)
		WAIT(send_pattern(nodes[i], OP_SEND, OTHER, (uint64_t)i,
				  SMALL));
	for (int i = 0; i < 3; i++)
		expect_pattern(ops[i], (uint64_t)i, SMALL);
}

/* What was sent before the end still arrives, and what waits in vain ends. */
static void end_connection(int ender, bool closes)
{
	struct node *node = CONNECT(.caps = FI_TAGGED);
	struct op *in_vain = receive_blank(node, OP_TRECV, 9, SMALL);
	struct op *last = receive_blank(node, OP_TRECV, 1, MEDIUM);

	job_barrier();
	if (job_rank == ender) {
		WAIT(send_pattern(node, OP_TSEND, OTHER, 1, MEDIUM));
		RUN(node, OP_TSEND, FORM_INJECT, .peer = OTHER, .tag = 2,
		    .buf = buffer_filled(SMALL, 2), .len = SMALL);
		if (closes) {
			test_close(&node->ep->fid);
			return;
		}
		OK(fi_shutdown(node->ep, 0));
		EQUAL(op_status(last), FI_ECANCELED);
	} else {
		CHECK(event_expect(node, FI_SHUTDOWN).fid == &node->ep->fid);
		expect_pattern(last, 1, MEDIUM);
		expect_pattern(receive_blank(node, OP_TRECV, 2, SMALL), 2,
			       SMALL);
	}
	EQUAL(op_status(in_vain), FI_ECANCELED);
	RETURNS(op_try(node, OP(OP_TSEND)), -FI_ENOTCONN);
}

TEST(connected, client_shuts_down, 2, .weft_only = true)
{
	end_connection(CLIENT, false);
}

TEST(connected, server_closes, 2, .weft_only = true)
{
	end_connection(SERVER, true);
}

TEST(connected, both_shut_down_with_work_pending, 2, .weft_only = true)
{
	struct node *node = CONNECT(.caps = FI_TAGGED);
	struct op *unwanted = send_pattern(node, OP_TSEND, OTHER, 1, LARGE);

	/* The side that is slower hears that the other's send is lost. */
	node->expects_loss = true;
	job_barrier();
	OK(fi_shutdown(node->ep, 0));
	CHECK(op_status(unwanted));
	event_expect(node, FI_SHUTDOWN);
}

/* Neither side polls: each sleeps in its event queue. */
TEST(connected, blocking_reads, 2)
{
	struct listener *listener =
		LISTEN(SERVER, .caps = FI_MSG, .wait = FI_WAIT_UNSPEC);
	struct node *node = job_rank == CLIENT ? dial(listener, NULL, 0) : NULL;
	struct fi_eq_cm_entry entry;
	uint32_t type;

	if (!node) {
		RETURNS(fi_eq_sread(listener->node->eq, &type, &entry,
				    sizeof(entry), 30000, 0),
			sizeof(entry));
		test_own_info(entry.info);
		node = listener_node(listener, entry.info);
		OK(fi_accept(node->ep, NULL, 0));
	}
	RETURNS(fi_eq_sread(node->eq, &type, &entry, sizeof(entry), 30000, 0),
		sizeof(entry));
	EQUAL(type, FI_CONNECTED);
	job_barrier_passive();
	if (job_rank == CLIENT) {
		OK(fi_shutdown(node->ep, 0));
		return;
	}
	RETURNS(fi_eq_sread(node->eq, &type, &entry, sizeof(entry), 30000, 0),
		sizeof(entry));
	EQUAL(type, FI_SHUTDOWN);
}
