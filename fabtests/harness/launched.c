/*
 * Runs every case in the ranks of one job that mpirun started on one host.
 * Rank 0 hands the board to the others through an abstract Unix socket.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "internal.h"

enum {
	GRACE = 10
};

static struct {
	struct board board;
	atomic_uint steps[JOB_MAX];
} * shared;

static int ranks;
static char last_words[256];

static void on_alarm(int number)
{
	_exit(write(STDERR_FILENO, last_words, strlen(last_words)) < 0 ? 2 : 1);
}

static void limit_time(const char *what)
{
	snprintf(last_words, sizeof(last_words), "rank %d hung in %s\n",
		 job_rank, what);
	signal(SIGALRM, on_alarm);
	alarm(test_options.timeout + GRACE);
}

/* A barrier of all ranks, whether or not they take part in the case. */
static void step(void)
{
	unsigned int mine = ++shared->steps[job_rank];

	for (int rank = 0; rank < ranks; rank++)
		while (shared->steps[rank] < mine)
			test_sleep(1e-3);
}

/* Sends `fd`, or receives a descriptor if it is -1. */
static int pass_descriptor(int link, int fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {0};
	char byte = 0;
	struct iovec data = {&byte, 1};
	struct msghdr message = {.msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	struct cmsghdr *header = (struct cmsghdr *)control;

	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	header->cmsg_len = CMSG_LEN(sizeof(fd));
	memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	if ((fd < 0 ? recvmsg(link, &message, MSG_CMSG_CLOEXEC)
		    : sendmsg(link, &message, 0)) != 1)
		err(EXIT_FAILURE, "passing the job's shared memory");
	memcpy(&fd, CMSG_DATA(header), sizeof(fd));
	return fd;
}

static int serve_memory(int listener, const struct sockaddr_un *address)
{
	int memory = memfd_create("board", MFD_CLOEXEC);

	if (memory < 0 || ftruncate(memory, sizeof(*shared)) ||
	    bind(listener, (const void *)address, sizeof(*address)) ||
	    listen(listener, JOB_MAX))
		err(EXIT_FAILURE, "waiting for the other ranks");
	for (int rank = 1; rank < ranks; rank++) {
		int link = accept(listener, NULL, NULL);

		pass_descriptor(link, memory);
		close(link);
	}
	return memory;
}

static void map_board(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const char *job = getenv("PMIX_NAMESPACE");
	int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int memory;

	/* Without PMIx, a job's ranks are known by their common parent. */
	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
		 "weft-test.%d.%s", job ? 0 : getppid(), job ? job : "");
	if (job_rank == 0) {
		memory = serve_memory(link, &address);
	} else {
		while (connect(link, (void *)&address, sizeof(address)))
			test_sleep(10e-3);
		memory = pass_descriptor(link, -1);
	}
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED,
		      memory, 0);
	if (shared == MAP_FAILED)
		err(EXIT_FAILURE, "mapping the job's shared memory");
	board = &shared->board;
	close(memory);
	close(link);
}

void launched_run(const struct test_case *test)
{
	limit_time(test->name);
	step();
	if (job_rank == 0)
		memset(board, 0, sizeof(*board));
	step();
	job_size = test->processes;
	if (test->fatal)
		board_conclude(VERDICT_SKIP, "it would end the launcher's job");
	else if (job_size > ranks)
		board_conclude(VERDICT_SKIP, "it needs %d ranks", job_size);
	else if (job_rank < job_size)
		test_run(test);
	step();
}

/* A transport may wait for every rank the first time that it is used. */
static void greet(void)
{
	node_start(&(struct node_config){.caps = FI_MSG});
}

static bool read_ranks(const char *rank_name, const char *size_name)
{
	const char *rank = getenv(rank_name);
	const char *size = getenv(size_name);

	if (!rank || !size)
		return false;
	job_rank = (int)strtol(rank, NULL, 10);
	ranks = (int)strtol(size, NULL, 10);
	if (ranks > JOB_MAX || job_rank < 0 || job_rank >= ranks)
		errx(2, "%s=%s and %s=%s: a job may have 1 to %d ranks",
		     rank_name, rank, size_name, size, JOB_MAX);
	return true;
}

bool launched_join(void)
{
	if (!read_ranks("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE") &&
	    !read_ranks("PMI_RANK", "PMI_SIZE"))
		return false;
	limit_time("looking for the other ranks, which must be on this host");
	map_board();
	launched_run(&(struct test_case){.name = "opening the first endpoints",
					 .body = greet,
					 .processes = ranks});
	if (job_rank == 0 && board->verdict == VERDICT_FAIL)
		errx(EXIT_FAILURE, "%s", board->reason);
	return true;
}
