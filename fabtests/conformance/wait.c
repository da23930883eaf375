/* Sleeping: every wake-up comes, and waiting costs no CPU. */
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

enum {
	ROUNDS = 120
};

/* A wait that lasts this long has lost its wake-up. */
static int patience(void)
{
	return (int)test_options.timeout * 1000 / 2;
}

static void check_woken(double began)
{
	if ((test_seconds() - began) * 1000 >= patience())
		test_fail("a wake-up was lost");
}

static void sleep_in_sread(struct node *node, uint64_t completions)
{
	struct fi_cq_tagged_entry entry;
	double began = test_seconds();

	RETURNS(fi_cq_sread(node->rx, &entry, 1, NULL, patience()), 1);
	check_woken(began);
}

static void sleep_in_counter(struct node *node, uint64_t completions)
{
	double began = test_seconds();

	OK(fi_cntr_wait(node_counter(node, FI_RECV), completions, patience()));
	check_woken(began);
}

/* Returns whether the descriptor became ready within `timeout` ms. */
static bool block_on(struct node *node, struct fid *fid, int timeout)
{
	struct epoll_event event = {.events = EPOLLIN};
	int status = fi_trywait(node->fabric, &fid, 1);
	int fd;

	if (status == -FI_EAGAIN)
		return true;
	test_status("fi_trywait", status, 0);
	OK(fi_control(fid, FI_GETWAIT, &fd));
	int poller = epoll_create1(EPOLL_CLOEXEC);
	bool ready = epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0 &&
		     epoll_wait(poller, &event, 1, timeout) == 1;

	close(poller);
	return ready;
}

static void sleep_in_epoll(struct node *node, uint64_t completions)
{
	struct completion completion;

	while (!completion_poll(node->rx, &completion))
		if (!block_on(node, &node->rx->fid, patience()))
			test_fail("a wake-up was lost");
	EQUAL(completion.entry.err, 0);
}

static void sleep_on_condition(struct node *node, uint64_t completions)
{
	struct fid *fid = &node->rx->fid;
	struct completion completion;
	struct fi_mutex_cond object;

	OK(fi_control(fid, FI_GETWAIT, &object));
	while (!completion_poll(node->rx, &completion)) {
		struct timespec until = {.tv_sec = time(NULL) +
						   patience() / 1000};
		int status;

		pthread_mutex_lock(object.mutex);
		status = fi_trywait(node->fabric, &fid, 1);
		if (!status)
			status = pthread_cond_timedwait(object.cond,
							object.mutex, &until);
		pthread_mutex_unlock(object.mutex);
		CHECK(!status || status == -FI_EAGAIN);
	}
	EQUAL(completion.entry.err, 0);
}

static void sleep_on_counter_fd(struct node *node, uint64_t completions)
{
	struct fid_cntr *counter = node_counter(node, FI_RECV);

	while (fi_cntr_read(counter) < completions)
		if (!block_on(node, &counter->fid, patience()))
			test_fail("a wake-up was lost");
}

/* Replies come after random delays, to land at every stage of falling asleep.
 * A large send must move on while its sender sleeps for the reply. */
static void volley(enum fi_wait_obj wait, enum fi_progress progress,
		   void (*await)(struct node *node, uint64_t completions))
{
	struct node *node = START(.caps = FI_MSG, .wait = wait,
				  .progress = progress, .counted = FI_RECV);
	uint64_t random = test_options.seed + job_rank;

	for (uint64_t round = 1; round <= ROUNDS; round++) {
		size_t size = round % 20 ? SMALL : LARGE;
		struct op *receive = receive_blank(node, OP_RECV, 0, size);

		test_note("round %d", (int)round);
		if (job_rank == 1)
			await(node, round);
		if (test_random(&random, 3))
			test_sleep(test_random(&random, 400) * 1e-6);
		send_pattern(node, OP_SEND, OTHER, round, size);
		if (job_rank == 0)
			await(node, round);
		buffer_check(receive->buf, size, round);
	}
}

TEST(wait, sread, 2)
{
	volley(FI_WAIT_UNSPEC, FI_PROGRESS_UNSPEC, sleep_in_sread);
}

TEST(wait, sread_with_manual_progress, 2)
{
	volley(FI_WAIT_FD, FI_PROGRESS_MANUAL, sleep_in_sread);
}

TEST(wait, sread_yielding, 2)
{
	volley(FI_WAIT_YIELD, FI_PROGRESS_UNSPEC, sleep_in_sread);
}

TEST(wait, counter, 2)
{
	volley(FI_WAIT_UNSPEC, FI_PROGRESS_UNSPEC, sleep_in_counter);
}

TEST(wait, epoll, 2)
{
	volley(FI_WAIT_FD, FI_PROGRESS_UNSPEC, sleep_in_epoll);
}

TEST(wait, epoll_with_manual_progress, 2)
{
	volley(FI_WAIT_FD, FI_PROGRESS_MANUAL, sleep_in_epoll);
}

TEST(wait, condition_variable, 2, .weft_only = true)
{
	volley(FI_WAIT_MUTEX_COND, FI_PROGRESS_UNSPEC, sleep_on_condition);
}

TEST(wait, epoll_on_counter, 2)
{
	volley(FI_WAIT_FD, FI_PROGRESS_UNSPEC, sleep_on_counter_fd);
}

TEST(wait, timeout, 1)
{
	struct node *node = START(.caps = FI_MSG, .wait = FI_WAIT_UNSPEC);
	struct fi_cq_tagged_entry entry;
	double began = test_seconds();
	fi_addr_t source;

	RETURNS(fi_cq_sread(node->rx, &entry, 1, NULL, 0), -FI_EAGAIN);
	RETURNS(fi_cq_sreadfrom(node->rx, &entry, 1, &source, NULL, 50),
		-FI_EAGAIN);
	CHECK(test_seconds() - began > 0.048);
}

TEST(wait, trywait_sees_completions, 1)
{
	struct node *node = START(.caps = FI_MSG, .wait = FI_WAIT_FD);
	struct op *op = receive_blank(node, OP_RECV, 0, SMALL);
	struct fid *fid = &node->rx->fid;
	struct fi_cq_tagged_entry entry;

	OK(fi_cancel(&node->ep->fid, op));
	RETURNS(fi_trywait(node->fabric, &fid, 1), -FI_EAGAIN);
	RETURNS(fi_cq_sread(node->rx, &entry, 1, NULL, -1), -FI_EAVAIL);
}

struct sleeper {
	struct node *node;
	atomic_int stage;
};

static void sleep_thrice(struct sleeper *sleeper)
{
	struct fid_cntr *counter = node_counter(sleeper->node, FI_RECV);
	struct fi_cq_tagged_entry entry;
	double began = test_seconds();

	RETURNS(fi_cq_sread(sleeper->node->rx, &entry, 1, NULL, patience()),
		-FI_EAGAIN);
	sleeper->stage++;
	OK(fi_cntr_wait(counter, 1, patience()));
	sleeper->stage++;
	RETURNS(fi_cntr_wait(counter, UINT64_MAX, patience()), -FI_EAVAIL);
	sleeper->stage++;
	check_woken(began);
}

static void sleep_or_wake(int index, void *argument)
{
	struct sleeper *sleeper = argument;
	struct fid_cntr *counter = node_counter(sleeper->node, FI_RECV);

	if (index == 0)
		sleep_thrice(sleeper);
	for (unsigned int turns = 0; sleeper->stage < 3;) {
		int stage = sleeper->stage;

		test_sleep(SETTLE);
		if (stage == 0)
			OK(fi_cq_signal(sleeper->node->rx));
		else
			OK((stage == 1 ? fi_cntr_add : fi_cntr_adderr)(counter,
								       1));
		test_pause(&turns, "the sleeper");
	}
}

TEST(wait, woken_by_another_thread, 1)
{
	struct sleeper sleeper = {
		.node = START(.caps = FI_MSG, .wait = FI_WAIT_UNSPEC,
			      .counted = FI_RECV, .threading = FI_THREAD_SAFE)};

	test_threads(2, sleep_or_wake, &sleeper);
}

/* Each rank idles in its own way; all its threads count. */
static double idle_share(struct node *node, int milliseconds)
{
	struct fi_cq_tagged_entry entry;
	double cpu = test_cpu_seconds();
	double began = test_seconds();

	if (job_rank == 0)
		RETURNS(fi_cq_sread(node->rx, &entry, 1, NULL, milliseconds),
			-FI_EAGAIN);
	else if (job_rank == 1)
		RETURNS(fi_cntr_wait(node_counter(node, FI_RECV), 99,
				     milliseconds),
			-FI_ETIMEDOUT);
	while ((test_seconds() - began) * 1000 < milliseconds) {
		RETURNS(fi_cq_read(node->rx, &entry, 1), -FI_EAGAIN);
		block_on(node, &node->rx->fid, milliseconds);
	}
	return (test_cpu_seconds() - cpu) / (test_seconds() - began);
}

static void expect_cheap_idling(struct node *node)
{
	/* Falling asleep has a fixed cost, which a slow machine needs longer to
	 * spread. */
	double share = idle_share(node, 400);

	if (share >= 0.01)
		share = idle_share(node, 3000);
	if (share >= 0.01)
		test_fail("idling took %.1f%% of a core", 100 * share);
}

TEST(wait, idle_costs_no_cpu, 3, .weft_only = true)
{
	struct node *node =
		START(.caps = FI_MSG, .wait = FI_WAIT_FD, .counted = FI_RECV);

	send_pattern(node, OP_SEND, (job_rank + 1) % job_size, 0, SMALL);
	WAIT(receive_blank(node, OP_RECV, 0, SMALL));
	job_barrier();
	expect_cheap_idling(node);
}

/* A transport's set-up for atomics must not wait for ranks that use none. */
TEST(wait, idle_after_atomics_of_some, 4, .weft_only = true)
{
	struct node *node = START(.caps = FI_MSG | FI_ATOMIC,
				  .wait = FI_WAIT_FD, .counted = FI_RECV);
	struct region *region = region_start(node, 8);

	for (int i = 1; i < job_size; i++) {
		send_pattern(node, OP_SEND, (job_rank + i) % job_size, 0,
			     SMALL);
		WAIT(receive_blank(node, OP_RECV, 0, SMALL));
	}
	for (int i = 0; job_rank == 0 && i < 8; i++)
		RUN(node, OP_FETCH, .peer = 1, .len = 8, .region = region,
		    .datatype = FI_UINT64, .atomic = FI_SUM,
		    .buf = buffer_of_word(1), .result = buffer_new(8));
	job_barrier();
	expect_cheap_idling(node);
}

static void do_nothing(int number)
{
}

static void interrupt_sread(int flags)
{
	const struct itimerval often = {{0, 20000}, {0, 20000}};
	struct node *node = START(.caps = FI_MSG, .wait = FI_WAIT_UNSPEC);
	struct fi_cq_tagged_entry entry;
	double began = test_seconds();
	struct sigaction before;
	ssize_t status;

	OK(sigaction(SIGALRM,
		     &(struct sigaction){.sa_handler = do_nothing,
					 .sa_flags = flags},
		     &before));
	OK(setitimer(ITIMER_REAL, &often, NULL));
	status = fi_cq_sread(node->rx, &entry, 1, NULL, patience());
	OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
	OK(sigaction(SIGALRM, &before, NULL));
	RETURNS(status, -FI_EAGAIN);
	check_woken(began);
}

/* A launcher's libraries have threads that may take the signal. */
TEST(wait, ended_by_a_signal, 1, .weft_only = true, .fatal = true)
{
	interrupt_sread(0);
	interrupt_sread(SA_RESTART);
}
