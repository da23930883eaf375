/* The application forks, takes signals and exits as it pleases. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bare.h"
#include "scene.h"

#define GUEST(title) TEST(guest, title, 2, .weft_only = true, .fatal = true)

static atomic_int caught, caught_elsewhere;

static void await_exit(struct node *node, pid_t child)
{
	int status;

	for (unsigned int turns = 0;
	     waitpid(child, &status, WNOHANG) != child;) {
		node_progress(node);
		test_pause(&turns, "the child to exit");
	}
	EQUAL(status, 0);
}

static void fork_and(int (*child_does)(const struct scene *scene))
{
	struct scene scene = scene_start();

	for (int round = 0; round < 2; round++) {
		struct work work;
		pid_t child;

		if (job_rank == 0)
			work = work_post(&scene, 1);
		child = fork();
		if (!child)
			exit(child_does(&scene));
		await_exit(scene.node, child);
		if (job_rank == 0)
			work_succeeds(&work);
		else
			work_serve(&scene, 0);
		scene_exercise(&scene, OTHER);
	}
}

static int just_exit(const struct scene *scene)
{
	return 0;
}

GUEST(child_exits)
{
	fork_and(just_exit);
}

/* As the exit handlers that it inherits would. */
static int close_everything(const struct scene *scene)
{
	struct node *node = scene->node;

	return fi_close(&scene->region->mr->fid) || fi_close(&node->ep->fid) ||
	       fi_close(&node->tx->fid) || fi_close(&node->rx->fid) ||
	       fi_close(&node->av->fid) || fi_close(&node->domain->fid) ||
	       fi_close(&node->fabric->fid);
}

GUEST(child_closes_what_it_inherits)
{
	fork_and(close_everything);
}

/* UCX leaves epoll sets of its own open. */
static int run_a_program(const struct scene *scene)
{
	return execlp("sh", "sh", "-c",
		      "! ls -l /proc/$$/fd/ | grep -e weft -e $0",
		      transport_is("ucx") ? "weft" : "anon_inode", NULL);
}

GUEST(child_runs_a_program)
{
	fork_and(run_a_program);
}

static int talk_to_itself(const struct scene *scene)
{
	struct completion completion;
	struct node node = {0};
	struct node_name name;
	char got = 0;

	unsetenv("FI_WEFT_STATS");
	if (bare_open(&node, NULL))
		return 1;
	name = node_name(&node);
	fi_tinject(node.ep, "x", 1, node_insert(&node, &name), 0);
	fi_trecv(node.ep, &got, 1, NULL, FI_ADDR_UNSPEC, 0, 0, NULL);
	alarm(test_options.timeout);
	while (!bare_poll(&node, &completion))
		test_sleep(1e-3);
	return got != 'x' || bare_close(&node);
}

static int hear_why_not(const struct scene *scene)
{
	struct node node = {0};

	log_capture();
	return !bare_open(&node, NULL) || !strstr(log_take(), "forked");
}

GUEST(child_opens_its_own)
{
	fork_and(transport_is("ucx") ? hear_why_not : talk_to_itself);
}

GUEST(child_does_not_hide_a_death)
{
	struct scene scene = scene_start();
	pid_t child = 0, children[2];
	struct work work;

	scene_exercise(&scene, OTHER);
	if (job_rank == VICTIM && !(child = fork())) {
		close(STDOUT_FILENO);
		sleep(10);
		_exit(0);
	}
	job_gather(&child, sizeof(child), children);
	if (job_rank == VICTIM)
		await_death(scene.node);
	process_stop(VICTIM);
	work = work_post(&scene, VICTIM);
	process_kill(VICTIM);
	work_fails(&work, PROMPTLY, true);
	CHECK(children[VICTIM] > 0);
	OK(kill(children[VICTIM], SIGKILL));
}

static void count_signal(int number)
{
	caught++;
	caught_elsewhere += gettid() != getpid();
}

/* Without SA_RESTART, so system calls are interrupted. */
GUEST(storm_of_signals)
{
	const struct itimerval often = {{0, 500}, {0, 500}};
	struct scene scene;

	OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal},
		     NULL));
	OK(setitimer(ITIMER_REAL, &often, NULL));
	scene = scene_start();
	for (int round = 0; round < 5; round++) {
		scene_exercise(&scene, OTHER);
		job_barrier();
		test_close(&scene.region->mr->fid);
		scene = scene_around(scene.node);
	}
	job_barrier();
	test_close(&scene.node->ep->fid);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
	CHECK(caught);
	EQUAL(caught_elsewhere, 0);
}

GUEST(handlers_are_untouched)
{
	static const int numbers[] = {SIGHUP,  SIGINT, SIGILL,	SIGABRT,
				      SIGBUS,  SIGFPE, SIGUSR1, SIGPIPE,
				      SIGTERM, SIGSEGV};
	const struct sigaction ours = {.sa_handler = count_signal,
				       .sa_flags = SA_RESETHAND};
	struct sigaction before[NSIG] = {0}, after;
	struct scene scene;
	sigset_t set;

	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		OK(sigaction(numbers[i], &ours, NULL));
	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &before[number]);
	scene = scene_start();
	scene_exercise(&scene, OTHER);
	for (int number = 1; number < NSIG; number++) {
		test_note("signal %d", number);
		CHECK(sigaction(number, NULL, &after) ||
		      after.sa_handler == before[number].sa_handler);
	}
	/* A signal that the application blocks finds no other thread. */
	OK(sigprocmask(SIG_BLOCK, NULL, &set));
	CHECK(!sigismember(&set, SIGUSR1));
	sigaddset(&set, SIGUSR1);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
	OK(kill(getpid(), SIGUSR1));
	scene_exercise(&scene, OTHER);
	EQUAL(caught, 0);
}

static void leave_from_handler(int number)
{
	exit(0); /* NOLINT(bugprone-signal-handler): applications do. */
}

/* Rank 1 is a child, so that its exit status can be checked. */
static void exit_without_closing(bool from_handler)
{
	pid_t child = job_rank == VICTIM ? fork() : 0;
	struct scene scene;
	int status;

	if (child) {
		EQUAL(waitpid(child, &status, 0), child);
		EQUAL(status, 0);
		return;
	}
	scene = scene_start();
	scene_exercise(&scene, OTHER);
	job_barrier();
	if (job_rank == VICTIM) {
		POST(scene.node, OP_TSEND, FORM_INJECT, .peer = SURVIVOR,
		     .tag = 1, .buf = buffer_filled(SMALL, 1), .len = SMALL);
		work_post(&scene, SURVIVOR);
		if (!from_handler)
			exit(0);
		signal(SIGALRM, leave_from_handler);
		ualarm(20000, 0);
		for (;;)
			node_progress(scene.node);
	}
	/* The sends of its work that were only announced. */
	scene.node->expects_loss = true;
	expect_failure(
		POST(scene.node, OP_TRECV, .peer = VICTIM, .directed = true),
		"");
	expect_pattern(receive_blank(scene.node, OP_TRECV, 1, SMALL), 1, SMALL);
}

GUEST(exits_without_closing)
{
	exit_without_closing(false);
}

GUEST(exits_from_a_signal_handler)
{
	exit_without_closing(true);
}

static atomic_bool switching;

/* Takes the place of the C library's, to feign a busy core. */
int getrusage(__rusage_who_t who, struct rusage *usage)
{
	static atomic_long switches;
	int ret = (int)syscall(SYS_getrusage, who, usage);

	if (switching)
		usage->ru_nivcsw = atomic_fetch_add(&switches, 1000000);
	return ret;
}

/* On shm that is a reason to fetch a message.  On TCP it would cost a round
 * trip. */
GUEST(busy_core_changes_nothing_on_tcp)
{
	struct node *node = START(.caps = FI_TAGGED);

	if (!transport_is_tcp() || transport_is("tcp"))
		test_skip("it is about UCX's TCP");
	switching = true;
	for (int i = 0; i < 10; i++) {
		pass_message(node, 1, 100 * KIB);
		test_sleep(SETTLE / 4);
	}
	job_barrier();
	test_close(&node->ep->fid);
	EQUAL(stats_total("zero_copy_bytes"), 0);
}
