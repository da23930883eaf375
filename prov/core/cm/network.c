#include "cm/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"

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

uint64_t weft_network_host(void)
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	struct stat network = {0};
	char boot[HOST_NAME_MAX + 1] = "";

	if (fd < 0 || read(fd, boot, sizeof(boot) - 1) <= 0)
		gethostname(boot, sizeof(boot) - 1);
	if (fd >= 0)
		close(fd);
	stat("/proc/self/ns/net", &network);
	return weft_hash_bytes(boot, strlen(boot),
			       network.st_ino << 32 | geteuid());
}

bool weft_network_is_local(const struct weft_name *name, uint64_t host)
{
	struct weft_name any_port = *name;
	union weft_address address;
	socklen_t length;
	bool local;
	int fd;

	if (!name->by_service)
		return name->host == host;
	any_port.port = 0;
	length = to_socket(&any_port, &address);
	fd = new_socket(address.socket.any.sa_family, SOCK_DGRAM);
	local = fd >= 0 && !bind(fd, &address.socket.any, length);
	weft_fd_close(fd);
	return local;
}

/* Connecting a datagram socket looks up the route and sends nothing. */
static bool source_towards(const struct weft_name *towards,
			   struct weft_name *name)
{
	union weft_address address;
	socklen_t length = to_socket(towards, &address);
	int fd = new_socket(address.socket.any.sa_family, SOCK_DGRAM);
	bool found = fd >= 0 && !connect(fd, &address.socket.any, length) &&
		     !getsockname(fd, &address.socket.any, &length) &&
		     weft_name_import(FI_SOCKADDR, &address, length, name);

	weft_fd_close(fd);
	return found;
}

/* 0 if the interface's address will not do; otherwise more is better. */
static int score(const struct ifaddrs *iface, const char *wanted, int family,
		 struct weft_name *name)
{
	struct weft_name given;
	char why[WEFT_REASON_SIZE];

	if (!iface->ifa_addr || !(iface->ifa_flags & IFF_UP) ||
	    (family != AF_UNSPEC && family != iface->ifa_addr->sa_family) ||
	    !weft_name_import(FI_SOCKADDR, iface->ifa_addr, SIZE_MAX, name) ||
	    IN6_IS_ADDR_LINKLOCAL(&name->ip))
		return 0;
	if (*wanted && strcasecmp(wanted, iface->ifa_name) != 0 &&
	    (weft_name_resolve(wanted, NULL, family, true, &given, why) ||
	     !weft_name_equal(&given, name)))
		return 0;
	return 1 + (iface->ifa_addr->sa_family == AF_INET) +
	       (iface->ifa_flags & IFF_LOOPBACK ? 0 : 2) +
	       (iface->ifa_flags & IFF_RUNNING ? 4 : 0);
}

int weft_network_choose(const struct weft_settings *settings, int family,
			const struct weft_name *towards, struct weft_name *name,
			char *why)
{
	char names[WEFT_REASON_SIZE / 2] = "";
	struct weft_name candidate;
	struct ifaddrs *list;
	int best = 0;

	if (!*settings->iface && towards &&
	    source_towards(towards, &candidate)) {
		name->ip = candidate.ip;
		return 0;
	}
	if (getifaddrs(&list))
		return weft_explain_errno(why, "list the network interfaces");
	for (const struct ifaddrs *i = list; i; i = i->ifa_next) {
		int points = score(i, settings->iface, family, &candidate);

		if (points > best) {
			best = points;
			name->ip = candidate.ip;
		}
		if (score(i, "", family, &candidate) &&
		    !strstr(names, i->ifa_name))
			weft_append(names, sizeof(names), " %s", i->ifa_name);
	}
	freeifaddrs(list);
	if (best)
		return 0;
	if (!*settings->iface)
		return weft_explain(why, -FI_ENETDOWN,
				    "no network interface is up");
	return weft_explain(why, -FI_EINVAL,
			    "FI_WEFT_IFACE is \"%s\", but it takes the name or "
			    "IP address of an interface that is up:%s",
			    settings->iface, *names ? names : " there is none");
}

static int listen_on(struct weft_name *name, char *why)
{
	union weft_address address;
	socklen_t length = to_socket(name, &address);
	int fd = new_socket(address.socket.any.sa_family, SOCK_STREAM);
	struct weft_name bound;

	if (fd >= 0)
		set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (fd < 0 || bind(fd, &address.socket.any, length) ||
	    listen(fd, SOMAXCONN) ||
	    getsockname(fd, &address.socket.any, &length) ||
	    !weft_name_import(FI_SOCKADDR, &address, length, &bound))
		return give_up(fd, "listen at", name, why);
	name->port = bound.port;
	return fd;
}

int weft_listen_tcp(const struct weft_settings *settings,
		    struct weft_name *name, char *why)
{
	if (name->port || !settings->first_port)
		return listen_on(name, why);
	for (int port = settings->first_port; port <= settings->last_port;
	     port++) {
		int fd;

		name->port = (uint16_t)port;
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
		weft_append(path, size, "weft/%016" PRIx64, name->endpoint);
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

int weft_connect_tcp(const struct weft_name *name, char *why)
{
	union weft_address address;
	socklen_t length = to_socket(name, &address);
	int fd = new_socket(address.socket.any.sa_family, SOCK_STREAM);

	if (fd < 0 ||
	    (connect(fd, &address.socket.any, length) && errno != EINPROGRESS))
		return give_up(fd, "connect to", name, why);
	return fd;
}

static int connect_unix(int fd, const struct weft_name *name)
{
	struct sockaddr_un address;
	socklen_t length = to_unix(name, &address);

	return connect(fd, (struct sockaddr *)&address, length);
}

int weft_connect_unix(const struct weft_name *name, char *why)
{
	struct weft_name wildcard = *name;
	int fd = new_socket(AF_UNIX, SOCK_STREAM);

	if (fd >= 0 && !connect_unix(fd, name))
		return fd;
	if (fd >= 0 && errno == ECONNREFUSED && name->by_service) {
		/* It may be listening on every address of this host. */
		if (IN6_IS_ADDR_V4MAPPED(&name->ip))
			wildcard.ip.s6_addr32[3] = INADDR_ANY;
		else
			wildcard.ip = in6addr_any;
		if (!weft_network_is_local(name, 0))
			errno = ECONNREFUSED;
		else if (!connect_unix(fd, &wildcard))
			return fd;
	}
	return give_up(fd, "connect on this host to", name, why);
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

bool weft_unix_is_ours(int fd, int *pid)
{
	struct ucred other;
	socklen_t length = sizeof(other);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &length))
		return false;
	*pid = other.pid;
	return other.uid == geteuid();
}
