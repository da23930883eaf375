/* Runs a case in processes of its own, which a crash or a hang cannot outlast.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "internal.h"

/* How long a process has to leave a case that has ended, in seconds. */
enum {
	GRACE = 5
};

struct child {
	pid_t pid;
	int capture;
};

static void start(const struct test_case *test, int rank, struct child *child)
{
	child->capture = memfd_create("stderr", MFD_CLOEXEC);
	child->pid = fork();
	if (child->pid < 0)
		board_conclude(VERDICT_FAIL, "fork: %s", strerror(errno));
	if (child->pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	job_rank = rank;
	stats_capture = child->capture;
	test_run(test);
	exit(EXIT_SUCCESS);
}

static bool has_ended(int rank, struct child *child)
{
	int status;

	if (child->pid <= 0)
		return true;
	if (waitpid(child->pid, &status, WNOHANG) != child->pid)
		return false;
	child->pid = 0;
	if (board->left[rank])
		return true;
	if (WIFSIGNALED(status))
		board_conclude(VERDICT_FAIL, "process %d died: %s", rank,
			       strsignal(WTERMSIG(status)));
	else if (WEXITSTATUS(status))
		board_conclude(VERDICT_FAIL, "process %d exited with status %d",
			       rank, WEXITSTATUS(status));
	return true;
}

/* It seldom wakes, since each wake-up costs an emulated guest dearly. */
static void supervise(struct child *children)
{
	static const struct timespec period = {.tv_nsec = 200000000};
	double limit = test_seconds() + test_options.timeout + GRACE;
	sigset_t endings;

	sigemptyset(&endings);
	sigaddset(&endings, SIGCHLD);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	for (int running = job_size; running;) {
		double now = test_seconds();

		if (board->verdict == VERDICT_FAIL && limit > now + GRACE)
			limit = now + GRACE;
		running = 0;
		for (int rank = 0; rank < job_size; rank++) {
			if (has_ended(rank, &children[rank]))
				continue;
			running++;
			if (now < limit)
				continue;
			board_conclude(VERDICT_FAIL,
				       "process %d hung inside a call", rank);
			kill(children[rank].pid, SIGKILL);
		}
		if (running)
			sigtimedwait(&endings, NULL, &period);
	}
	sigprocmask(SIG_UNBLOCK, &endings, NULL);
}

void forked_run(const struct test_case *test)
{
	struct child children[JOB_MAX] = {0};

	if (!board)
		board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (board == MAP_FAILED) {
		perror("mmap");
		exit(EXIT_FAILURE);
	}
	memset(board, 0, sizeof(*board));
	job_size = test->processes;
	for (int rank = 0; rank < job_size; rank++)
		start(test, rank, &children[rank]);
	supervise(children);
	for (int rank = 0; rank < job_size; rank++) {
		/* The last words of a process that died closing an endpoint. */
		stats_forward(children[rank].capture);
		close(children[rank].capture);
	}
}
