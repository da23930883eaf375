#include "children.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/common.h"
#include "pair.h"

enum {
	CHILDREN_MAX = 2,
	GRACE = 1,   /* seconds for the other to say what it saw */
	BURIAL = 10, /* and for a killed one to leave a driver */
};

int meet_rank;
static int sockets[CHILDREN_MAX];
static pid_t children[CHILDREN_MAX]; /* 0 for one that has ended */
static FILE *output;

void meet_swap(void *bytes, size_t size)
{
	if (send(sockets[meet_rank], bytes, size, 0) != (ssize_t)size ||
	    recv(sockets[meet_rank], bytes, size, 0) != (ssize_t)size)
		err(EXIT_FAILURE, "cannot reach the other process");
}

void *children_share(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	return memory;
}

static pid_t start(int rank, int log, void (*work)(void *), void *argument)
{
	pid_t parent = getpid(), child = fork();

	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (child)
		return child;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(EXIT_FAILURE);
	/* A library of libfabric's would turn a crash into an exit. */
	signal(SIGSEGV, SIG_DFL);
	signal(SIGBUS, SIG_DFL);
	signal(SIGILL, SIG_DFL);
	signal(SIGABRT, SIG_DFL);
	dup2(log, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	meet_rank = rank;
	work(argument);
	exit(EXIT_SUCCESS);
}

int children_running(struct ending *ending)
{
	int running = 0, status;

	for (int i = 0; i < CHILDREN_MAX; i++) {
		if (!children[i] || !waitpid(children[i], &status, WNOHANG)) {
			running += !!children[i];
			continue;
		}
		children[i] = 0;
		if (!status || *ending->failure)
			continue;
		weft_append(ending->failure, sizeof(ending->failure), "%s%s",
			    WIFSIGNALED(status) ? "crashed: " : CHILD_ERROR,
			    WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
						: "");
	}
	return running;
}

bool children_await(double duration, struct ending *ending)
{
	double deadline = seconds() + duration;
	bool failed = *ending->failure;

	while (children_running(ending)) {
		if (seconds() > deadline || (!failed && *ending->failure))
			return false;
		weft_nap(2 * WEFT_MS);
	}
	return true;
}

/* Leaves out libfabric's remarks on its other providers. */
static void read_tail(FILE *log, char *text, size_t size)
{
	char line[2048];

	*text = '\0';
	rewind(log);
	while (fgets(line, sizeof(line), log)) {
		if (strstr(line, "libfabric:") == line &&
		    !strstr(line, ":weft:") && !strstr(line, "libweft"))
			continue;
		while (strlen(text) + strlen(line) >= size) {
			const char *rest = strchrnul(text, '\n');

			rest += !!*rest;
			memmove(text, rest, strlen(rest) + 1);
		}
		weft_append(text, size, "%s", line);
	}
}

void children_start(int count, void (*work)(void *argument), void *argument,
		    struct ending *ending)
{
	output = fdopen(memfd_create("log", MFD_CLOEXEC), "a+");
	if (!output ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
		err(EXIT_FAILURE, "cannot prepare a process");
	*ending->failure = '\0';
	/* Ignored, as it may have been inherited, it leaves no exit status. */
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);
	for (int i = 0; i < count; i++)
		children[i] = start(i, fileno(output), work, argument);
}

int children_socket(void)
{
	return sockets[1];
}

void children_read_log(struct ending *ending)
{
	read_tail(output, ending->log, sizeof(ending->log));
}

void children_finish(struct ending *ending)
{
	struct ending killed = {.failure = "killed"};

	for (int i = 0; i < CHILDREN_MAX; i++)
		if (children[i])
			kill(children[i], SIGKILL);
	children_await(BURIAL, &killed);
	memset(children, 0, sizeof(children));
	children_read_log(ending);
	fclose(output);
	close(sockets[0]);
	close(sockets[1]);
}

void children_run(int count, void (*work)(void *argument), void *argument,
		  unsigned int timeout, struct ending *ending)
{
	bool ended;

	children_start(count, work, argument, ending);
	ended = children_await(timeout, ending);
	if (!ended && *ending->failure)
		children_await(GRACE, ending);
	else if (!ended)
		weft_append(ending->failure, sizeof(ending->failure),
			    "hung: stopped after %u s", timeout);
	children_finish(ending);
}
