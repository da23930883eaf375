#include "lan.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static void await_running(const char *name)
{
	process_shell("until ip link show %s | grep -q 'state UP'; "
		      "do sleep 0.02; done",
		      name);
}

void lan_enter(void)
{
	process_unshare(CLONE_NEWNET | CLONE_NEWNS);
	if (mount("none", "/sys", "sysfs", MS_RDONLY, NULL))
		test_skip("cannot mount a /sys that shows this host");
	unsetenv("FI_WEFT_IFACE");
	unsetenv("UCX_NET_DEVICES");
	process_shell("ip link set lo up");
	job_barrier();
}

void lan_join(bool ipv6)
{
	/* Interfaces are listed in the order of their making. */
	job_barrier();
	if (job_rank == 0)
		process_shell("ip link add wire type bridge");
	for (int rank = 1; job_rank == 0 && rank < job_size; rank++)
		process_shell("ip link add port%d type veth peer name wire "
			      "netns %d; ip link set port%d master wire up",
			      rank, job_pid(rank), rank);
	job_barrier();
	process_shell(ipv6 ? "ip address add 2001:db8::%d/64 dev wire nodad"
			   : "ip address add 192.0.2.%d/24 dev wire",
		      job_rank + 1);
	process_shell("ip link set wire up");
	await_running("wire");
	job_barrier();
}

void lan_add_dead_end(const char *name, const char *format, ...)
{
	char address[64];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(address, sizeof(address), format, arguments);
	va_end(arguments);
	process_shell("ip link add %s type veth peer name %s-end; "
		      "ip link set %s arp off; ip address add %s dev %s%s; "
		      "ip link set %s up; ip link set %s-end up",
		      name, name, name, address, name,
		      strchr(address, ':') ? " nodad" : "", name, name);
	await_running(name);
}

static noreturn void relay(int near, const struct sockaddr_in *to)
{
	int far = socket(AF_INET, SOCK_STREAM, 0);
	struct pollfd ends[] = {{near, POLLIN, 0}, {far, POLLIN, 0}};
	static char bytes[64 * KIB];

	if (connect(far, (const struct sockaddr *)to, sizeof(*to)))
		_exit(0);
	while (poll(ends, 2, -1) > 0) {
		int from = !ends[0].revents;
		ssize_t count = read(ends[from].fd, bytes, sizeof(bytes));

		if (count <= 0 ||
		    send(ends[!from].fd, bytes, count, MSG_NOSIGNAL) != count)
			break;
	}
	_exit(0);
}

static bool fork_a_servant(void)
{
	if (fork())
		return false;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return true;
}

void lan_forward(int port, const char *to_host, int to_port)
{
	struct sockaddr_in here = {AF_INET, htons(port), {INADDR_ANY}, {0}};
	struct sockaddr_in to = {
		AF_INET, htons(to_port), {inet_addr(to_host)}, {0}};
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), fd;

	OK(bind(listener, (struct sockaddr *)&here, sizeof(here)));
	OK(listen(listener, SOMAXCONN));
	if (fork_a_servant()) {
		while ((fd = accept(listener, NULL, NULL)) >= 0) {
			if (fork_a_servant())
				relay(fd, &to);
			close(fd);
		}
		_exit(0);
	}
	close(listener);
}

struct node *lan_open_server(const char *service)
{
	return OPEN(.caps = ALL_CAPS | FI_SOURCE, .addr_format = FI_SOCKADDR_IN,
		    .host = "0.0.0.0", .service = service);
}

void lan_insert(struct node *node, int rank, const char *host,
		const char *service)
{
	RETURNS(fi_av_insertsvc(node->av, host, service, &node->peer[rank], 0,
				NULL),
		1);
}
