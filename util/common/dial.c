#include "dial.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
	REDIAL_US = 50000,
	/* For one address to answer, however little time is left. */
	LEAST_WAIT_US = 500000,
};

static bool parse_port(const char *text, unsigned int *port, char *why)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || !number ||
	    number > 65535) {
		snprintf(why, DIAL_REASON_SIZE,
			 "the port: '%.100s' is not a whole number from 1 to "
			 "65535",
			 text);
		return false;
	}
	*port = (unsigned int)number;
	return true;
}

bool host_port_parse(const char *text, struct host_port *where, char *why)
{
	const char *host = text + strspn(text, " \t");
	const char *colon = strrchr(host, ':');
	size_t length = strlen(host);

	/* Several colons without brackets are an IPv6 address alone. */
	if (colon && (colon == strchr(host, ':') || colon[-1] == ']')) {
		if (!parse_port(colon + 1, &where->port, why))
			return false;
		length = colon - host;
	}
	if (length >= 2 && host[0] == '[' && host[length - 1] == ']') {
		host++;
		length -= 2;
	}
	if (!length || length >= sizeof(where->host) ||
	    strcspn(host, "[]") < length) {
		snprintf(why, DIAL_REASON_SIZE,
			 "'%.300s' is not an address such as node1, "
			 "192.0.2.1:5000 or [::1]:5000",
			 text);
		return false;
	}
	snprintf(where->host, sizeof(where->host), "%.*s", (int)length, host);
	return true;
}

struct addrinfo *host_port_resolve(const struct host_port *where, char *why)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found;
	char port[16];
	int error;

	snprintf(port, sizeof(port), "%u", where->port);
	error = getaddrinfo(where->host, port, &hints, &found);
	if (!error)
		return found;
	snprintf(why, DIAL_REASON_SIZE, "cannot resolve '%s': %s", where->host,
		 gai_strerror(error));
	return NULL;
}

static long long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void limit_sending(int fd, long long us)
{
	const struct timeval limit = {us / 1000000, us % 1000000};

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

/* A call to a free port of this host may be given that port as its own. */
static bool reaches_itself(int fd)
{
	struct sockaddr_storage ours = {0}, theirs = {0};
	socklen_t our_length = sizeof(ours), their_length = sizeof(theirs);

	return !getsockname(fd, (struct sockaddr *)&ours, &our_length) &&
	       !getpeername(fd, (struct sockaddr *)&theirs, &their_length) &&
	       !memcmp(&ours, &theirs, our_length);
}

/* Returns a socket, or a negative errno. */
static int call(const struct addrinfo *address, long long wait_us)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const int on = 1;
	int error;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	limit_sending(fd, wait_us > LEAST_WAIT_US ? wait_us : LEAST_WAIT_US);
	if (connect(fd, address->ai_addr, address->ai_addrlen))
		error = errno == EINPROGRESS ? ETIMEDOUT : errno;
	else
		error = reaches_itself(fd) ? ECONNREFUSED : 0;
	limit_sending(fd, 0);
	if (!error)
		return fd;
	close(fd);
	return -error;
}

/* The addresses share the time, so that a silent one does not hide the next.
 * Of their errors a refusal counts most: it shows that the host is there. */
static int call_each(const struct addrinfo *addresses, long long deadline)
{
	bool refused = false;
	int result = -ENOENT, left = 0;

	for (const struct addrinfo *at = addresses; at; at = at->ai_next)
		left++;
	for (; left; addresses = addresses->ai_next, left--) {
		result = call(addresses, (deadline - now_us()) / left);
		if (result >= 0)
			return result;
		refused |= result == -ECONNREFUSED;
	}
	return refused ? -ECONNREFUSED : result;
}

int dial(const struct host_port *where, double seconds, char *why)
{
	struct addrinfo *addresses = host_port_resolve(where, why);
	long long deadline = now_us() + (long long)(seconds * 1e6);
	int result;

	if (!addresses)
		return -1;
	while ((result = call_each(addresses, deadline)) == -ECONNREFUSED &&
	       now_us() < deadline)
		usleep(REDIAL_US);
	freeaddrinfo(addresses);
	if (result >= 0)
		return result;
	snprintf(why, DIAL_REASON_SIZE, "cannot connect to %s, port %u: %s",
		 where->host, where->port, strerror(-result));
	return -1;
}
