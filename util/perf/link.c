#include "link.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dial.h"
#include "guard.h"

enum {
	DEFAULT_PORT = 47593
};

bool leader;
static int link_fd;
static bool forked;
static pid_t follower;

pid_t child_fork(void)
{
	pid_t parent = getpid();
	pid_t child;

	fflush(stdout);
	child = fork();
	if (child < 0)
		fail("cannot start a process: %s", strerror(errno));
	if (!child && (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != parent))
		_exit(EXIT_FAILURE);
	return child;
}

void child_wait(pid_t child)
{
	int status;

	if (waitpid(child, &status, 0) < 0)
		fail("waitpid: %s", strerror(errno));
	if (WIFSIGNALED(status))
		fail("process %d: %s", child, strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		fail("process %d failed", child);
}

int link_fork(void)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		fail("socketpair: %s", strerror(errno));
	forked = true;
	follower = child_fork();
	leader = follower != 0;
	link_fd = pair[leader];
	close(pair[!leader]);
	return link_fd;
}

static struct host_port parse_address(const char *address)
{
	struct host_port where = {.port = DEFAULT_PORT};
	char why[DIAL_REASON_SIZE];

	if (!host_port_parse(address, &where, why))
		fail_usage("%s", why);
	return where;
}

static int open_socket(const struct addrinfo *address)
{
	const int on = 1;
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		fail("socket: %s", strerror(errno));
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	return fd;
}

int link_connect(const char *address, double timeout_ns)
{
	struct host_port where = parse_address(address);
	char why[DIAL_REASON_SIZE];

	link_fd = dial(&where, timeout_ns / 1e9, why);
	if (link_fd < 0)
		fail("%s", why);
	leader = true;
	return link_fd;
}

int link_accept(const char *address)
{
	struct host_port where = parse_address(address);
	char why[DIAL_REASON_SIZE];
	struct addrinfo *local = host_port_resolve(&where, why);
	int listener;

	if (!local)
		fail("%s", why);
	listener = open_socket(local);
	if (bind(listener, local->ai_addr, local->ai_addrlen) ||
	    listen(listener, 1))
		fail("cannot listen on %s: %s", address, strerror(errno));
	freeaddrinfo(local);
	link_fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	if (link_fd < 0)
		fail("accept: %s", strerror(errno));
	close(listener);
	return link_fd;
}

void link_close(void)
{
	link_barrier();
	guard_release();
	link_barrier();
	if (follower)
		child_wait(follower);
}

int link_socket(void)
{
	return link_fd;
}

bool link_is_tcp(void)
{
	return !forked;
}

static void transfer(bool sending, void *data, size_t size)
{
	for (char *at = data; size;) {
		ssize_t moved = sending ? send(link_fd, at, size, MSG_NOSIGNAL)
					: recv(link_fd, at, size, 0);

		if (moved < 0 && errno == EINTR)
			continue;
		if (moved <= 0)
			fail("the other process ended");
		at += moved;
		size -= moved;
	}
}

void link_share(void *data, size_t size)
{
	transfer(leader, data, size);
}

void link_swap(const void *mine, void *theirs, size_t size)
{
	transfer(true, (void *)mine, size);
	transfer(false, theirs, size);
}

bool link_agree(bool yes)
{
	char mine = yes ? 'y' : 'n';
	char theirs;

	link_swap(&mine, &theirs, 1);
	return yes && theirs == 'y';
}

void link_barrier(void)
{
	link_agree(true);
}

bool link_has_input(void)
{
	struct pollfd link = {.fd = link_fd, .events = POLLIN};

	return poll(&link, 1, 0) > 0;
}
