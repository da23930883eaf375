/* A libfabric program that knows nothing of MPI.  `run` launches it. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_endpoint.h>

#include "node.h"

static struct party party;
static atomic_int weft_sockets;

/* MPI makes sockets too, so only the caller tells whose one is. */
int socket(int domain, int type, int protocol)
{
	Dl_info caller;

	if (dladdr(__builtin_return_address(0), &caller) &&
	    strstr(caller.dli_fname, "libweft-"))
		weft_sockets++;
	return (int)syscall(SYS_socket, domain, type, protocol);
}

static void join(struct node *node, const char *name, uint32_t address_format)
{
	node_enable(node, &party, name, address_format);
	node_insert_all(node);
}

static void run_traffic(uint32_t address_format)
{
	struct sigaction before, after;
	struct node node;

	sigaction(SIGSEGV, NULL, &before);
	join(&node, "main", address_format);
	traffic_all(&node);
	node_close(&node);
	sigaction(SIGSEGV, NULL, &after);
	REQUIRE(before.sa_handler == after.sa_handler);
	fprintf(stderr, "sockets made by Weft: %d\n", weft_sockets);
}

static void traffic(void)
{
	run_traffic(FI_FORMAT_UNSPEC);
}

static void sockaddr(void)
{
	run_traffic(FI_SOCKADDR_IN);
}

static void narrow_atomics(void)
{
	struct node node;

	join(&node, "main", FI_FORMAT_UNSPEC);
	traffic_atomics(&node, FI_UINT32);
	node_close(&node);
}

static void *thread_main(void *name)
{
	struct node node;

	join(&node, name, FI_FORMAT_UNSPEC);
	traffic_messages(&node);
	traffic_rma(&node);
	node_close(&node);
	return NULL;
}

static void threads(void)
{
	static char names[][8] = {"first", "second", "third"};
	pthread_t thread[3];

	for (int i = 0; i < 3; i++)
		REQUIRE(!pthread_create(&thread[i], NULL, thread_main,
					names[i]));
	for (int i = 0; i < 3; i++)
		pthread_join(thread[i], NULL);
}

/* Exits with the endpoint open and its service thread running. */
static void abandon(void)
{
	static struct node node;

	join(&node, "main", FI_FORMAT_UNSPEC);
	traffic_messages(&node);
}

/* Process 0 sends to an endpoint that process 1 has not opened, though it is
 * receiving from MPI through another. */
static void late(void)
{
	struct node early, slow;
	int value = 0;

	join(&early, "early", FI_FORMAT_UNSPEC);
	node_enable(&slow, &party, "slow", FI_FORMAT_UNSPEC);
	if (party.index == 0) {
		value = 42;
		node_insert_all(&slow);
		REQUIRE(!fi_inject(slow.ep, &value, sizeof(value), 1));
	}
	traffic_messages(&early);
	if (party.index == 1) {
		node_insert_all(&slow);
		REQUIRE(!fi_recv(slow.ep, &value, sizeof(value), NULL, 0,
				 NULL));
		REQUIRE(!node_wait(&slow));
	}
	REQUIRE(value == 42);
	node_barrier(&slow);
	node_close(&slow);
	node_close(&early);
}

/* Process 1 opens MPI only after process 0 has inserted, sent and polled. */
static void latecomer(void)
{
	struct node node;
	int value = 42;

	node_enable(&node, &party, "main", FI_FORMAT_UNSPEC);
	if (party.index == 0) {
		node_insert_all(&node);
		REQUIRE(!fi_inject(node.ep, &value, sizeof(value), 1));
		fi_cq_read(node.cq, NULL, 0);
		party_announce(&party, "sent");
		party_await(&party, "received", 1);
	} else {
		value = 0;
		party_await(&party, "sent", 0);
		node_insert_all(&node);
		REQUIRE(!fi_recv(node.ep, &value, sizeof(value), NULL, 0,
				 NULL));
		REQUIRE(!node_wait(&node) && value == 42);
		party_announce(&party, "received");
	}
	traffic_all(&node);
	node_close(&node);
}

/* Process 0 sends to an endpoint that has closed.  Others carry on. */
static void closed(void)
{
	struct node lasting, brief;

	join(&lasting, "lasting", FI_FORMAT_UNSPEC);
	join(&brief, "brief", FI_FORMAT_UNSPEC);
	if (party.index == 1)
		node_close(&brief);
	node_barrier(&lasting);
	if (party.index == 0) {
		node_send_in_vain(&brief, 1);
		node_close(&brief);
	}
	traffic_messages(&lasting);
	node_close(&lasting);
}

/* Process 0 sends to process 1, which only has an address. */
static void unreachable(void)
{
	struct node node;

	node_enable(&node, &party, "main", FI_FORMAT_UNSPEC);
	if (party.index == 0) {
		node_insert_all(&node);
		node_send_in_vain(&node, 1);
		party_announce(&party, "done");
	}
	party_await(&party, "done", 0);
	node_close(&node);
}

static void forked(void)
{
	struct fi_info *info;
	struct node node;
	pid_t child;
	int status;

	join(&node, "main", FI_FORMAT_UNSPEC);
	node_barrier(&node);
	child = fork();
	if (!child)
		_exit(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, node.info,
				 &info) != -FI_ENODATA);
	REQUIRE(waitpid(child, &status, 0) == child && !status);
	traffic_messages(&node);
	node_close(&node);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = {
		{"traffic", traffic},	  {"sockaddr", sockaddr},
		{"threads", threads},	  {"narrow-atomics", narrow_atomics},
		{"abandon", abandon},	  {"late", late},
		{"latecomer", latecomer}, {"closed", closed},
		{"forked", forked},	  {"unreachable", unreachable},
	};

	party = party_from(argc, argv);
	for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (strcmp(argv[1], scenarios[i].name) != 0)
			continue;
		scenarios[i].run();
		fprintf(stderr, "process %d passed\n", party.index);
		return 0;
	}
	fprintf(stderr, "no scenario is named %s\n", argv[1]);
	return 2;
}
