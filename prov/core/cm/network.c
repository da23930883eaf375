#include "cm/network.h"

#include <inttypes.h>
#include <linux/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"

/* From Linux 6.15. */
#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44
#endif

/* TCP probes in whole seconds, and two probes must go unanswered. */
#define SHORTEST_SILENCE (2 * WEFT_SECOND)

static int new_socket(int family, int type)
{
	return weft_fd_adopt(
		socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static void set_option(int fd, int level, int option, int value)
{
	setsockopt(fd, level, option, &value, sizeof(value));
}

static socklen_t to_socket(const struct weft_name *name,
			   union weft_address *address)
{
	return (socklen_t)weft_name_export(FI_SOCKADDR, name, address);
}

/* Explains errno, and closes the descriptor. */
static int give_up(int fd, const char *verb, const struct weft_name *name,
		   char *why)
{
	char action[2 * WEFT_NAME_TEXT] = "", text[WEFT_NAME_TEXT];
	int error = errno;

	weft_append(action, sizeof(action), "%s %s", verb,
		    weft_name_print(FI_FORMAT_UNSPEC, name, text));
	weft_fd_close(fd);
	errno = error;
	return weft_explain_errno(why, action);
}

bool weft_network_is_local(const struct in6_addr *ip)
{
	struct weft_name name = weft_name_at(ip, 0);
	union weft_address address;
	socklen_t length = to_socket(&name, &address);
	int fd = new_socket(weft_ip_family(ip), SOCK_DGRAM);
	/* Under ip_nonlocal_bind any address binds, but has no route out. */
	bool local = fd >= 0 && !bind(fd, &address.socket.any, length) &&
		     !connect(fd, &address.socket.any, length);

	weft_fd_close(fd);
	return local;
}

bool weft_network_is_remote(const struct weft_name *name,
			    struct in6_addr *local)
{
	struct weft_ips ips;

	weft_name_ips(name, &ips);
	if (!ips.count || weft_ip_is_loopback(ips.ip) ||
	    IN6_ARE_ADDR_EQUAL(ips.ip, local))
		return false;
	if (!weft_network_is_local(ips.ip))
		return true;
	*local = ips.ip[0];
	return false;
}

/* Connecting a datagram socket looks up the route and sends nothing. */
bool weft_network_source(const struct weft_name *towards, struct in6_addr *ip)
{
	struct weft_name first = *towards;
	union weft_address address;
	struct weft_ips ips;
	socklen_t length;
	bool found;
	int fd;

	weft_name_ips(towards, &ips);
	if (ips.count)
		first.ip = ips.ip[0];
	length = to_socket(&first, &address);
	fd = new_socket(address.socket.any.sa_family, SOCK_DGRAM);
	found = fd >= 0 && !connect(fd, &address.socket.any, length) &&
		weft_socket_ip(fd, true, ip);
	weft_fd_close(fd);
	return found;
}

bool weft_socket_ip(int fd, bool ours, struct in6_addr *ip)
{
	struct sockaddr_storage address = {0};
	socklen_t length = sizeof(address);
	struct weft_name name;

	if (ours ? getsockname(fd, (struct sockaddr *)&address, &length)
		 : getpeername(fd, (struct sockaddr *)&address, &length))
		return false;
	if (!weft_name_import(FI_SOCKADDR, &address, length, &name))
		return false;
	*ip = name.ip;
	return true;
}

static int listen_on(struct weft_name *name, char *why)
{
	union weft_address address;
	socklen_t length = to_socket(name, &address);
	int fd = new_socket(address.socket.any.sa_family, SOCK_STREAM);
	struct weft_name bound;

	if (fd >= 0) {
		set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
		set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
		/* A caller is accepted with its HELLO, or after a second. */
		set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, 1);
	}
	if (fd < 0 || bind(fd, &address.socket.any, length) ||
	    listen(fd, SOMAXCONN) ||
	    getsockname(fd, &address.socket.any, &length) ||
	    !weft_name_import(FI_SOCKADDR, &address, length, &bound))
		return give_up(fd, "listen at", name, why);
	name->port = bound.port;
	return fd;
}

int weft_listen_tcp(const struct weft_settings *settings,
		    struct weft_name *name, uint64_t offset, char *why)
{
	uint64_t count = settings->last_port - settings->first_port + 1;

	if (name->port || !settings->first_port)
		return listen_on(name, why);
	for (uint64_t i = 0; i < count; i++) {
		int fd;

		name->port = (uint16_t)(settings->first_port +
					(offset % count + i) % count);
		fd = listen_on(name, why);
		if (fd != -EADDRINUSE)
			return fd;
	}
	return weft_explain(why, -FI_EADDRINUSE,
			    "every port of FI_WEFT_PORT_RANGE, %u-%u, is in "
			    "use: each endpoint needs one",
			    settings->first_port, settings->last_port);
}

/* In the abstract namespace, which leaves no file and, like a port, belongs to
 * one network namespace. */
static socklen_t to_unix(const struct weft_name *name,
			 struct sockaddr_un *address)
{
	char *path = address->sun_path + 1;
	size_t size = sizeof(address->sun_path) - 1;
	char text[WEFT_NAME_TEXT];

	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	if (name->by_service)
		weft_append(path, size, "%s",
			    weft_name_print(FI_FORMAT_UNSPEC, name, text));
	else
		weft_append(path, size, "weft/%016" PRIx64,
			    name->endpoint & ~(uint64_t)WEFT_MEMBER_MASK);
	return (socklen_t)(path + strlen(path) - (char *)address);
}

int weft_listen_unix(const struct weft_name *name, char *why)
{
	struct sockaddr_un address;
	socklen_t length = to_unix(name, &address);
	int fd = new_socket(AF_UNIX, SOCK_STREAM);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) ||
	    listen(fd, SOMAXCONN))
		return give_up(fd, "listen on this host as", name, why);
	return fd;
}

/* Closes the descriptor, and returns the error from before that. */
static int close_failed(int fd)
{
	int error = errno;

	weft_fd_close(fd);
	return -error;
}

static int bind_source(int fd, const struct in6_addr *ip)
{
	struct weft_name name = weft_name_at(ip, 0);
	union weft_address address;
	socklen_t length = to_socket(&name, &address);

	/* Otherwise each socket would need a port to itself. */
	set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
	return bind(fd, &address.socket.any, length);
}

int weft_connect_tcp(const struct in6_addr *ip, uint16_t port)
{
	return weft_connect_tcp_from(NULL, ip, port);
}

int weft_connect_tcp_from(const struct in6_addr *from,
			  const struct in6_addr *ip, uint16_t port)
{
	struct weft_name name = weft_name_at(ip, port);
	union weft_address address;
	socklen_t length = to_socket(&name, &address);
	int fd = new_socket(weft_ip_family(ip), SOCK_STREAM);

	if (fd < 0 || (from && bind_source(fd, from)) ||
	    (connect(fd, &address.socket.any, length) && errno != EINPROGRESS))
		return close_failed(fd);
	return fd;
}

static int connect_unix(int fd, const struct weft_name *name)
{
	struct sockaddr_un address;
	socklen_t length = to_unix(name, &address);

	return connect(fd, (struct sockaddr *)&address, length);
}

int weft_connect_unix(const struct weft_name *name)
{
	struct weft_name wildcard = *name;
	int fd = new_socket(AF_UNIX, SOCK_STREAM);

	if (fd >= 0 && !connect_unix(fd, name))
		return fd;
	if (fd >= 0 && errno == ECONNREFUSED && name->by_service) {
		/* It may be listening on every address of this host. */
		wildcard.ip = weft_ip_wildcard(weft_ip_family(&name->ip));
		if (!weft_network_is_local(&name->ip))
			errno = ECONNREFUSED;
		else if (!connect_unix(fd, &wildcard))
			return fd;
	}
	return close_failed(fd);
}

void weft_tcp_keep_alive(int fd, uint64_t timeout)
{
	int probe = (int)weft_max(timeout / WEFT_SECOND / 4, 1);

	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, probe);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, probe);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)(timeout / WEFT_MS));
}

void weft_tcp_allow_stalls(int fd, uint64_t timeout)
{
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
	set_option(fd, IPPROTO_TCP, TCP_RTO_MAX_MS,
		   (int)(weft_max(timeout / 4, WEFT_SECOND) / WEFT_MS));
}

static struct tcp_info read_info(int fd)
{
	struct tcp_info info = {0};

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info,
		   &(socklen_t){sizeof(info)});
	return info;
}

/* One probe of a shut window may just be on its way.  The other host's own
 * probes show only in the count of segments. */
bool weft_tcp_is_silent(int fd, uint64_t timeout, struct weft_tcp_news *news)
{
	const struct tcp_info info = read_info(fd);
	uint64_t now = weft_now();

	if (info.tcpi_segs_in != news->segments)
		*news = (struct weft_tcp_news){info.tcpi_segs_in, now};
	timeout = weft_max(timeout, SHORTEST_SILENCE);
	return (info.tcpi_retransmits || info.tcpi_probes > 1) &&
	       now - news->changed_at >= timeout / 4 * 3 &&
	       weft_min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) >=
		       timeout / WEFT_MS;
}

uint64_t weft_tcp_quiet_for(int fd)
{
	const struct tcp_info info = read_info(fd);

	return weft_min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) *
	       WEFT_MS;
}

uint64_t weft_tcp_acknowledged(int fd, bool *more)
{
	const struct tcp_info info = read_info(fd);

	*more = info.tcpi_unacked || info.tcpi_notsent_bytes;
	return info.tcpi_bytes_acked;
}

void weft_tcp_discard_at_close(int fd)
{
	const struct linger at_once = {.l_onoff = 1};

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

bool weft_unix_is_ours(int fd, int *pid)
{
	struct ucred other;
	socklen_t length = sizeof(other);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &length))
		return false;
	*pid = other.pid;
	return other.uid == geteuid();
}
