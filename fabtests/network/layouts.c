/* Hosts with interfaces that lead nowhere, or to the wrong host.  Nothing is
 * configured. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../faults/bare.h"
#include "lan.h"

#define LAYOUT(title) LAN_CASE(layouts, title, 2)

static const char *text_of(struct node *node)
{
	struct node_name name = node_name(node);
	size_t size = 256;

	return fi_av_straddr(node->av, name.bytes, test_alloc(size), &size);
}

static void check_first_address(struct node *node, const char *prefix)
{
	if (!strstr(text_of(node), prefix))
		test_fail("%s does not begin with %s", text_of(node), prefix);
}

static void converse(struct node *node)
{
	exchange(node, 8);
	exchange(node, MIB);
	CHECK(!strcmp(route_to(node, OTHER), remote_transport()));
}

static void run(const char *first_address)
{
	struct node *node = START(.caps = FI_TAGGED);

	check_first_address(node, first_address);
	converse(node);
}

LAYOUT(docker_on_both)
{
	lan_enter();
	lan_add_dead_end("docker0", "172.17.0.1/16");
	lan_join(false);
	run("//192.0.2.");
}

LAYOUT(docker_on_one)
{
	lan_enter();
	lan_join(false);
	if (job_rank)
		lan_add_dead_end("docker0", "172.17.0.1/16");
	run("//192.0.2.");
}

LAYOUT(tunnel_listed_first)
{
	lan_enter();
	lan_add_dead_end("tun0", "198.51.100.%d/24", job_rank + 1);
	process_shell("ip route add default dev tun0");
	lan_join(false);
	run("//192.0.2.");
}

LAYOUT(default_route_goes_first)
{
	lan_enter();
	lan_add_dead_end("eth0", "198.51.100.%d/24", job_rank + 1);
	lan_join(false);
	process_shell("ip route add default via 192.0.2.99");
	run("//192.0.2.");
}

LAYOUT(dead_ends_first)
{
	lan_enter();
	lan_add_dead_end("eth0", "198.51.100.%d/24", job_rank + 1);
	lan_add_dead_end("eth1", "10.%d.0.1/24", job_rank);
	lan_join(false);
	run("//198.51.100.");
}

LAYOUT(dead_end_first_on_ipv6)
{
	lan_enter();
	lan_join(true);
	lan_add_dead_end("eth0", "fd00::%d/64", job_rank + 1);
	process_shell("ip -6 route add default dev eth0");
	run("//[fd00::");
}

LAYOUT(best_address_is_ours_too)
{
	lan_enter();
	lan_add_dead_end("eth0", "198.51.100.1/24");
	lan_join(false);
	/* Each has the other's port, and so would reach itself. */
	if (!strcmp(remote_transport(), "tcp"))
		setenv("FI_WEFT_PORT_RANGE", "7000", 1);
	run("//198.51.100.1:");
}

LAYOUT(interface_vanishes)
{
	struct node *node;

	lan_enter();
	lan_add_dead_end("eth0", "198.51.100.%d/24", job_rank + 1);
	lan_join(false);
	node = START(.caps = FI_TAGGED);
	process_shell("ip link delete eth0");
	converse(node);
}

/* Rank 1's best address is, for rank 0, that of rank 2. */
static void meet_the_wrong_host(bool it_runs_weft)
{
	struct sockaddr_in any = {AF_INET, htons(7000), {INADDR_ANY}, {0}};
	struct node *node;
	int fd;

	lan_enter();
	if (job_rank == 1)
		lan_add_dead_end("eth0", "192.0.2.3/32");
	lan_join(false);
	if (job_rank == 1)
		process_shell("echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore");
	if (job_rank == 2 && !it_runs_weft) {
		fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
		OK(bind(fd, (struct sockaddr *)&any, sizeof(any)));
		OK(listen(fd, 8));
	} else {
		setenv("FI_WEFT_PORT_RANGE", "7000-7009", 1);
	}
	node = START(.caps = FI_TAGGED);
	if (job_rank == 1)
		check_first_address(node, "//192.0.2.3:7000");
	if (job_rank < 2)
		pass_message(node, 1, LARGE);
	job_barrier();
}

LAN_CASE(layouts, wrong_host_runs_weft, 3)
{
	meet_the_wrong_host(true);
}

LAN_CASE(layouts, wrong_host_says_nothing, 3)
{
	meet_the_wrong_host(false);
}

LAYOUT(no_way_lists_every_address)
{
	static const char *const parts[] = {
		"FI_WEFT_IFACE", "198.51.100.2:7000: its host did not answer",
		"10.1.0.1:7000: Network is unreachable",
		"172.17.0.1:7000: that is this host"};
	struct node *node;
	struct op *op;

	lan_enter();
	lan_add_dead_end("docker0", "172.17.0.1/16");
	lan_add_dead_end("eth0", "198.51.100.%d/24", job_rank + 1);
	lan_add_dead_end("eth1", "10.%d.0.1/24", job_rank);
	setenv("FI_WEFT_TIMEOUT", "500ms", 1);
	setenv("FI_WEFT_PORT_RANGE", "7000-7009", 1);
	node = START(.caps = FI_TAGGED);
	if (job_rank == 0) {
		op = send_pattern(node, OP_TSEND, 1, 1, SMALL);
		EQUAL(op_status(op), FI_EHOSTUNREACH);
		for (size_t i = 0; i < COUNT_OF(parts); i++)
			expect_failure(op, parts[i]);
	}
	job_barrier();
}

static int be_a_worker(const struct node_name *server)
{
	struct completion completion;
	struct node node = {0};

	alarm(test_options.timeout);
	unsetenv("FI_WEFT_STATS");
	if (bare_open(&node, NULL))
		return 1;
	node.peer[1] = node_insert(&node, server);
	/* A burst, which takes a thread that the child has not inherited. */
	OK(ep_ops(&node)->connect(node.ep, node.peer[1]));
	for (int i = 0; i < 20; i++)
		OK(fi_tinject(node.ep, NULL, 0, node.peer[1], 1));
	OK(fi_tsend(node.ep, buffer_filled(LARGE, 2), LARGE, NULL, node.peer[1],
		    2, NULL));
	while (!bare_poll(&node, &completion))
		test_sleep(1e-3);
	return completion.entry.err || bare_close(&node);
}

LAN_CASE(fork, worker_reaches_another_host, 2)
{
	struct node_name mine, names[2];
	struct scene scene;
	pid_t child = 0;
	int status;

	lan_enter();
	lan_join(false);
	scene = scene_start();
	scene_exercise(&scene, OTHER);
	mine = node_name(scene.node);
	job_gather(&mine, sizeof(mine), names);
	if (job_rank == 0 && !(child = fork()))
		_exit(be_a_worker(&names[1]));
	for (int i = 0; job_rank == 1 && i < 20; i++)
		RUN(scene.node, OP_TRECV, .tag = 1);
	if (job_rank == 1)
		expect_pattern(receive_blank(scene.node, OP_TRECV, 2, LARGE), 2,
			       LARGE);
	else
		CHECK(waitpid(child, &status, 0) == child && !status);
	scene_exercise(&scene, OTHER);
}
