/* Endpoints that are named by node and service, and known by another address
 * than the one they would give. */
#include <stdlib.h>
#include <sys/resource.h>

#include "lan.h"

static const char *const on_wire[] = {"192.0.2.1", "192.0.2.2", "192.0.2.3"};

static struct op *receive_from(struct node *node, int rank, uint64_t tag)
{
	return POST(node, OP_TRECV, .peer = rank, .directed = true, .tag = tag,
		    .buf = buffer_new(LARGE + GUARD), .len = LARGE);
}

/* One wildcard receive that names its source, and one that is directed. */
static void hear_from(struct node *node, int rank)
{
	struct op *op = expect_pattern(receive_blank(node, OP_TRECV, 1, SMALL),
				       1, SMALL);

	EQUAL(op->completion.source, node->peer[rank]);
	expect_pattern(receive_from(node, rank, 2), 2, LARGE);
}

static void speak_to(struct node *node, int rank)
{
	WAIT(send_pattern(node, OP_TSEND, rank, 1, SMALL));
	WAIT(send_pattern(node, OP_TSEND, rank, 2, LARGE));
}

static void converse(struct node *node)
{
	for (int speaker = 0; speaker < 2; speaker++) {
		job_barrier();
		(job_rank == speaker ? speak_to : hear_from)(node, OTHER);
	}
}

/* Its name is 198.51.100.x, where nobody can reach it. */
static struct node *open_multihomed(void)
{
	lan_enter();
	lan_add_dead_end("mgmt0", "198.51.100.%d/24", job_rank + 1);
	lan_join(false);
	return lan_open_server("7471");
}

LAN_CASE(identity, by_its_second_address, 2)
{
	struct node *node = open_multihomed();

	lan_insert(node, OTHER, on_wire[OTHER], "7471");
	converse(node);
}

LAN_CASE(identity, when_both_dial_at_once, 2)
{
	struct node *node = open_multihomed();
	struct op *receive;

	lan_insert(node, OTHER, on_wire[OTHER], "7471");
	job_barrier();
	receive = receive_from(node, OTHER, 3);
	WAIT(send_pattern(node, OP_TSEND, OTHER, 3, LARGE));
	expect_pattern(receive, 3, LARGE);
	converse(node);
}

LAN_CASE(identity, inserted_after_it_called, 2)
{
	struct node *node = open_multihomed();

	if (job_rank == 0) {
		lan_insert(node, 1, on_wire[1], "7471");
		RUN(node, OP_TSEND, .peer = 1, .flags = FI_DELIVERY_COMPLETE);
	} else {
		RUN(node, OP_TRECV, .tag = 0);
		lan_insert(node, 0, on_wire[0], "7471");
	}
	converse(node);
}

LAN_CASE(identity, inserted_after_it_left, 2)
{
	struct node *node = open_multihomed();

	if (job_rank == 0) {
		lan_insert(node, 1, on_wire[1], "7471");
		WAIT(send_pattern(node, OP_TSEND, 1, 2, SMALL));
		test_close(&node->ep->fid);
	}
	job_barrier();
	if (job_rank == 1) {
		lan_insert(node, 0, on_wire[0], "7471");
		expect_pattern(receive_from(node, 0, 2), 2, SMALL);
	}
}

/* Both addresses lead to it, and it calls from the first. */
static struct node *open_with_two_addresses(void)
{
	lan_enter();
	lan_join(false);
	process_shell("ip address add 192.0.2.%d/24 dev wire", job_rank + 101);
	return lan_open_server("7471");
}

LAN_CASE(identity, by_an_address_that_it_does_not_call_from, 2)
{
	struct node *node = open_with_two_addresses();

	lan_insert(node, OTHER, job_rank ? "192.0.2.101" : "192.0.2.102",
		   "7471");
	converse(node);
}

LAN_CASE(identity, inserted_under_two_addresses, 2)
{
	struct node *node = open_with_two_addresses();
	struct op *ops[2];

	lan_insert(node, OTHER, on_wire[OTHER], "7471");
	lan_insert(node, 2, job_rank ? "192.0.2.101" : "192.0.2.102", "7471");
	job_barrier();
	ops[0] = receive_from(node, 2, 3);
	ops[1] = receive_from(node, OTHER, 4);
	WAIT(send_pattern(node, OP_TSEND, OTHER, 3, LARGE));
	WAIT(send_pattern(node, OP_TSEND, 2, 4, LARGE));
	expect_pattern(ops[0], 3, LARGE);
	expect_pattern(ops[1], 4, LARGE);
}

/* The address that was in use before is the second to be dialled. */
LAN_CASE(identity, under_two_addresses_after_a_restart, 2)
{
	struct node *node = open_with_two_addresses();

	node->expects_loss = true;
	lan_insert(node, 1, on_wire[1], "7471");
	lan_insert(node, 2, "192.0.2.102", "7471");
	pass_message(node, 1, SMALL);
	job_barrier();
	if (job_rank == 1) {
		test_close(&node->ep->fid);
		node = lan_open_server("7471");
	}
	job_barrier();
	node_linger(node, 0.2);
	for (int rank = 2; rank > 0; rank--)
		if (job_rank == 0)
			WAIT(send_pattern(node, OP_TSEND, rank, 2, LARGE));
		else
			expect_pattern(receive_blank(node, OP_TRECV, 2, LARGE),
				       2, LARGE);
}

/* Rank 2 forwards a port to each of the others, which have no way of their own.
 */
static struct node *open_behind_forwarder(void)
{
	lan_enter();
	lan_join(false);
	if (job_rank == 2) {
		lan_forward(9000, on_wire[0], 7471);
		lan_forward(9001, on_wire[1], 7471);
		job_barrier();
		return NULL;
	}
	process_shell("ip route add blackhole %s", on_wire[OTHER]);
	job_barrier();
	return lan_open_server("7471");
}

LAN_CASE(identity, through_forwarded_ports, 3)
{
	struct node *node = open_behind_forwarder();

	if (node)
		lan_insert(node, OTHER, on_wire[2], job_rank ? "9000" : "9001");
	job_barrier();
	if (job_rank == 0) {
		WAIT(send_pattern(node, OP_TSEND, 1, 3, SMALL));
		WAIT(send_pattern(node, OP_TSEND, 1, 4, LARGE));
	}
	/* It has called by now, from an address that nobody has inserted. */
	if (job_rank == 1) {
		expect_pattern(receive_blank(node, OP_TRECV, 3, SMALL), 3,
			       SMALL);
		expect_pattern(receive_from(node, 0, 4), 4, LARGE);
	}
	for (int speaker = 0; speaker < 2; speaker++) {
		job_barrier();
		if (node)
			(job_rank == speaker ? speak_to : hear_from)(node,
								     OTHER);
	}
	job_barrier();
}

/* The server can answer only on the client's connection, so it keeps that
 * when the address is removed, and when it is short of descriptors. */
LAN_CASE(identity, client_behind_nat, 3)
{
	struct node *node = open_behind_forwarder();
	rlim_t tight = (rlim_t)process_descriptors() + 16;

	if (job_rank == 0) {
		lan_insert(node, 1, on_wire[2], "9001");
		WAIT(send_pattern(node, OP_TSEND, 1, 3, SMALL));
		hear_from(node, 1);
	} else if (job_rank == 1) {
		expect_pattern(receive_blank(node, OP_TRECV, 3, SMALL), 3,
			       SMALL);
		lan_insert(node, 0, on_wire[0], "7471");
		OK(fi_av_remove(node->av, &node->peer[0], 1, 0));
		node_linger(node, 0.2);
		lan_insert(node, 0, on_wire[0], "7471");
		OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){tight, tight}));
		lan_insert(node, 2, on_wire[2], "1");
		op_cancel(send_pattern(node, OP_TSEND, 2, 0, SMALL));
		node_linger(node, 0.3);
		speak_to(node, 0);
	}
	job_barrier();
}

/* Rank 2 has rank 1's address on an interface of its own, and so its name. */
static void face_an_impostor(bool connected)
{
	struct node *node;

	lan_enter();
	if (job_rank == 2)
		lan_add_dead_end("eth0", "192.0.2.2/32");
	lan_join(false);
	process_shell("echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore");
	node = OPEN(.caps = ALL_CAPS | FI_SOURCE, .addr_format = FI_SOCKADDR_IN,
		    .host = on_wire[!!job_rank], .service = "7471");
	lan_insert(node, !job_rank, on_wire[!job_rank], "7471");
	job_barrier();
	if (connected && job_rank < 2)
		pass_message(node, 5, SMALL);
	job_barrier();
	if (job_rank == 2)
		expect_failure(send_pattern(node, OP_TSEND, 0, 1, SMALL),
			       "another live peer");
	for (int speaker = 0; speaker < 2; speaker++) {
		job_barrier();
		if (job_rank < 2)
			(job_rank == speaker ? speak_to : hear_from)(node,
								     OTHER);
	}
}

LAN_CASE(identity, impostor_of_a_connected_peer, 3)
{
	face_an_impostor(true);
}

LAN_CASE(identity, impostor_of_a_peer_not_yet_met, 3)
{
	face_an_impostor(false);
}
