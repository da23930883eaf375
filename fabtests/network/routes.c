/* Which transport is loaded and taken, and what is said when none will do. */
#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "../faults/process.h"
#include "common.h"

TEST(routes, one_host_loads_no_network_transport, 2)
{
	struct node *node;

	enter_host(1);
	node = START(.caps = FI_TAGGED);
	exchange(node, MIB);
	CHECK(is_loaded("libweft-shm"));
	CHECK(!is_loaded("libweft-ucx") && !is_loaded("libweft-tcp"));
	finish(node);
	EQUAL(sends_by("shm"), 2);
}

static struct node *start_apart(void)
{
	enter_host(1 + job_rank);
	return START(.caps = FI_TAGGED);
}

static void check_pair_is_remote(struct node *node)
{
	exchange(node, 8);
	exchange(node, MIB);
	finish(node);
	EQUAL(sends_by("shm"), 2);
	EQUAL(sends_by("tcp"), 2);
}

/* Both see the same shared memory, but no wake-up would cross. */
TEST(routes, another_namespace_is_not_local, 2)
{
	struct node *node = start_apart();
	struct region *region;

	check_pair_is_remote(node);
	node = START(.caps = FI_RMA, .progress = FI_PROGRESS_AUTO);
	region = region_start(node, 8);
	for (int i = 0; job_rank == 0 && i < 3; i++) {
		test_sleep(0.1);
		RUN(node, OP_READ, .peer = 1, .region = region,
		    .buf = buffer_new(8), .len = 8);
	}
	job_barrier_passive();
}

TEST(routes, another_user_is_not_local, 2)
{
	enter_host(1);
	if (job_rank == 1)
		process_become_nobody();
	if (job_rank == 1 && !geteuid())
		test_skip("only the real root can become another user");
	check_pair_is_remote(START(.caps = FI_TAGGED));
}

/* UCX's TCP is not taken even if it is all that UCX is allowed. */
TEST(routes, default_list_leaves_ucx_its_rdma_lanes, 2)
{
	setenv("UCX_TLS", "tcp", 1);
	check_pair_is_remote(start_apart());
}

static void check_unreachable(struct node *node, const char *cause)
{
	struct op *op = POST(node, OP_TSEND, .peer = 1 - job_rank,
			     .buf = buffer_new(8), .len = 8);
	const char *text = op->completion.text;

	EQUAL(op_status(op), FI_EHOSTUNREACH);
	if (!strstr(text, "shm: ") || !strstr(text, "verbs: ") ||
	    !strstr(text, "ucx: ") || !strstr(strstr(text, "ucx: "), cause))
		test_fail("a transport or \"%s\" is missing from: %s", cause,
			  text);
}

TEST(ucx, unreachable_peer_names_each_transport, 2)
{
	struct node *node;

	setenv("UCX_TLS", "sm", 1);
	node = start_apart();
	if (job_rank == 0)
		check_unreachable(node, "UCX cannot reach");
}

/* UCX is loaded for the first peer, but the list is the one that the domain
 * opened with. */
TEST(ucx, stays_named_when_the_variable_changes, 2)
{
	struct node *node = start_apart();

	unsetenv("FI_WEFT_TRANSPORT");
	exchange(node, 8);
	finish(node);
	EQUAL(sends_by("ucx"), 1);
}

TEST(ucx, wrong_ucx_setting_is_named, 2)
{
	struct node *node;

	setenv("UCX_RNDV_THRESH", job_rank == 0 ? "plenty" : "auto", 1);
	node = start_apart();
	if (job_rank == 0)
		check_unreachable(node, "RNDV_THRESH");
}

/* Lays an empty file over the UCX library that this process would load. */
static void remove_ucx(void)
{
	char path[PATH_MAX] = "";
	FILE *ldd = popen( // NOLINT(cert-env33-c)
		"ldd \"$FI_PROVIDER_PATH/libweft-ucx.so\" | "
		"sed -n 's/.*libucp.* => \\(.*\\) (.*/\\1/p'",
		"r");

	CHECK(ldd && fgets(path, sizeof(path), ldd));
	pclose(ldd);
	path[strcspn(path, "\n")] = '\0';
	OK(mount("/dev/null", path, NULL, MS_BIND, NULL));
}

TEST(ucx, missing_ucx_stops_nothing_else, 2)
{
	struct node *node;

	enter_host(1 + job_rank);
	if (job_rank == 0)
		remove_ucx();
	node = START(.caps = FI_TAGGED);
	if (job_rank == 1)
		return;
	check_unreachable(node, "libucp");
	RUN(node, OP_TSEND, .peer = 0, .buf = buffer_filled(8, 1), .len = 8);
	buffer_check(RUN(node, OP_TRECV, .buf = buffer_new(8), .len = 8)->buf,
		     8, 1);
}

/* What a guest in the process must leave alone. */
struct belongings {
	void (*handlers[NSIG])(int);
	void *signal_stack;
	sigset_t blocked;
	char **environment;
	uint8_t mmap_code[32];
};

static void list_belongings(struct belongings *list)
{
	struct sigaction action;
	stack_t stack;

	memset(list, 0, sizeof(*list));
	for (int number = 1; number <= SIGSYS; number++)
		if (!sigaction(number, NULL, &action))
			list->handlers[number] = action.sa_handler;
	OK(sigaltstack(NULL, &stack));
	list->signal_stack = stack.ss_sp;
	OK(pthread_sigmask(SIG_BLOCK, NULL, &list->blocked));
	list->environment = environ;
	memcpy(list->mmap_code, dlsym(RTLD_NEXT, "mmap"),
	       sizeof(list->mmap_code));
}

static void on_signal(int number)
{
}

/* A thread that did not block it would die of it, and the process too. */
static void check_signal_waits_for_us(void)
{
	sigset_t set;
	int number;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
	OK(kill(getpid(), SIGUSR1));
	OK(sigwait(&set, &number));
}

TEST(ucx, ucx_leaves_the_process_as_it_was, 2)
{
	struct belongings before, after;
	struct node *node;

	enter_host(1 + job_rank);
	node = OPEN(.caps = FI_TAGGED);
	if (job_rank == 0) {
		signal(SIGSEGV, on_signal);
		signal(SIGHUP, on_signal);
	}
	CHECK(!is_loaded("libweft-ucx"));
	list_belongings(&before);
	node_join(node);
	exchange(node, MIB);
	CHECK(is_loaded("libweft-ucx"));
	list_belongings(&after);

	for (int number = 1; number <= SIGSYS; number++)
		CHECK(after.handlers[number] == before.handlers[number]);
	CHECK(after.signal_stack == before.signal_stack);
	CHECK(after.environment == before.environment);
	CHECK(!memcmp(&after.blocked, &before.blocked, sizeof(after.blocked)));
	CHECK(!memcmp(after.mmap_code, before.mmap_code,
		      sizeof(after.mmap_code)));
	check_signal_waits_for_us();
}
