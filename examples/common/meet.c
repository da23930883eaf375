/* Two processes on one host: the ranks of an mpirun, or parent and child. */
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pair.h"

enum {
	PATIENCE_MS = 60000
};

int meet_rank;

static int sock;
static pid_t child;
static pthread_t watcher;

static const char *launcher_says(const char *open_mpi, const char *mpich)
{
	return getenv(open_mpi) ? getenv(open_mpi) : getenv(mpich);
}

/* The ranks of one host share a parent, whose id names the socket. */
static bool find_sibling(void)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	const struct sockaddr *address = (const void *)&name;
	struct pollfd ready = {socket(AF_UNIX, SOCK_SEQPACKET, 0), POLLIN, 0};

	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1,
		 "weft-example-%d", (int)getppid());
	sock = ready.fd;
	for (int waited = 0; meet_rank && waited < PATIENCE_MS; waited += 10) {
		if (!connect(sock, address, sizeof(name)))
			return true;
		poll(NULL, 0, 10);
	}
	if (meet_rank || bind(ready.fd, address, sizeof(name)) ||
	    listen(ready.fd, 1) || poll(&ready, 1, PATIENCE_MS) != 1)
		return false;
	sock = accept(ready.fd, NULL, NULL);
	close(ready.fd);
	return sock >= 0;
}

static void fork_sibling(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends))
		err(EXIT_FAILURE, "socketpair");
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "fork");
	meet_rank = !child;
	sock = ends[meet_rank];
	close(ends[!meet_rank]);
}

/* A receive from any source would wait for ever for a process that failed. */
static void *watch(void *unused)
{
	struct pollfd gone = {sock, POLLRDHUP, 0};
	char farewell;

	while (poll(&gone, 1, -1) != 1)
		continue;
	if (recv(sock, &farewell, 1, 0) == 1)
		return NULL;
	/* This one may be about to fail for the same cause, and to name it. */
	sleep(2);
	warnx("the other process failed");
	_exit(EXIT_FAILURE);
}

void meet_start(void)
{
	const char *rank = launcher_says("OMPI_COMM_WORLD_RANK", "PMI_RANK");
	const char *size = launcher_says("OMPI_COMM_WORLD_SIZE", "PMI_SIZE");

	if (!rank) {
		fork_sibling();
		return;
	}
	if (!size || strcmp(size, "2") != 0)
		errx(EXIT_USAGE, "launch exactly two processes");
	meet_rank = strcmp(rank, "0") != 0;
	if (!find_sibling())
		errx(EXIT_FAILURE, "the other process is not on this host");
}

void meet_swap(void *bytes, size_t size)
{
	if (send(sock, bytes, size, MSG_NOSIGNAL) != (ssize_t)size ||
	    recv(sock, bytes, size, 0) != (ssize_t)size)
		errx(EXIT_FAILURE, "the other process failed");
	if (pthread_create(&watcher, NULL, watch, NULL))
		errx(EXIT_FAILURE, "cannot start a thread");
}

int meet_finish(void)
{
	int status = 0;

	send(sock, "", 1, MSG_NOSIGNAL);
	shutdown(sock, SHUT_WR);
	pthread_join(watcher, NULL);
	if (child && waitpid(child, &status, 0) != child)
		err(EXIT_FAILURE, "waitpid");
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
