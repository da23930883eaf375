#include "meeting.h"

#include <err.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fork.h"
#include "cm/interfaces.h"
#include "cm/network.h"
#include "options.h"
#include "pair.h"

#define GREETING "weft-info"

enum {
	/* That have yet to greet.  A new one displaces the oldest. */
	CALLERS_MAX = 16,
	TICK_MS = 100,
};

_Static_assert((int)DIAL_REASON_SIZE <= (int)WEFT_REASON_SIZE,
	       "dial writes into our reasons");

struct server {
	size_t listener_count;
	int listeners[WEFT_IPS_MAX];
	size_t calls;			  /* taken so far */
	struct link callers[CALLERS_MAX]; /* a free one has the fd -1 */
};

static void greet(struct link *link)
{
	char version[16];

	snprintf(version, sizeof(version), "%d", LINK_VERSION);
	link_send(link, GREETING, (const char *[]){version, NULL});
}

/* Of the greeting that has just come. */
static void check_version(struct link *link, unsigned int version)
{
	if (!*link->fault && version != LINK_VERSION)
		weft_explain(
			link->fault, 0,
			"speaks version %u of weft-info's protocol, and "
			"this host version %d: install one release on both",
			version, LINK_VERSION);
}

/* What FI_WEFT_IFACE names, in both families.  Without it the list is empty. */
static bool find_addresses(struct weft_ips *ips, char *why)
{
	static const int families[] = {AF_INET, AF_INET6};
	struct weft_settings settings = {0};

	if (weft_setting_text("iface", settings.iface, sizeof(settings.iface),
			      why))
		return false;
	if (!*settings.iface)
		return true;
	if (weft_interfaces_list(&settings, AF_UNSPEC, ips, why))
		return false;
	for (size_t i = 0; i < weft_count(families); i++) {
		struct weft_ips found;

		if (weft_interfaces_list(&settings, families[i], &found, why))
			continue;
		for (size_t j = 0; j < found.count; j++)
			weft_ips_add(ips, &found.ip[j]);
	}
	return true;
}

/* Returns 0 or a negative errno. */
static int listen_at(struct server *server, struct in6_addr ip,
		     unsigned int port, char *why)
{
	struct weft_name name = weft_name_at(&ip, (uint16_t)port);
	int fd = weft_listen_tcp(&(struct weft_settings){0}, &name, 0, why);

	if (fd < 0)
		return fd;
	server->listeners[server->listener_count++] = fd;
	return 0;
}

static void announce(const char *places, const char *host, unsigned int port)
{
	char option[32] = "";

	if (port != DEFAULT_PORT)
		snprintf(option, sizeof(option), " --port %u", port);
	warnx("listening on port %u of %s; on the other host, run: "
	      "weft-info --connect %s%s",
	      port, places, host, option);
}

static bool listen_everywhere(struct server *server, unsigned int port,
			      char *why)
{
	int ret = listen_at(server, weft_ip_wildcard(AF_INET6), port, why);
	char host[HOST_NAME_MAX + 1] = "";

	if (ret && ret != -EADDRINUSE)
		ret = listen_at(server, weft_ip_wildcard(AF_INET), port, why);
	if (ret)
		return false;
	gethostname(host, sizeof(host) - 1);
	announce("every address", host, port);
	return true;
}

static bool start_listening(struct server *server, unsigned int port, char *why)
{
	char places[WEFT_IPS_MAX * WEFT_IP_TEXT] = "", text[WEFT_IP_TEXT];
	const struct in6_addr *first = NULL;
	struct weft_ips ips = {0};

	if (!find_addresses(&ips, why))
		return false;
	if (!ips.count)
		return listen_everywhere(server, port, why);
	for (size_t i = 0; i < ips.count; i++) {
		int ret = listen_at(server, ips.ip[i], port, why);

		/* An IPv6 address is listed before it can be bound. */
		if (ret == -EADDRNOTAVAIL)
			continue;
		if (ret)
			return false;
		weft_append(places, sizeof(places), "%s%s", first ? ", " : "",
			    ip_text(&ips.ip[i], text));
		first = first ? first : &ips.ip[i];
	}
	if (first)
		announce(places, ip_text(first, text), port);
	return first;
}

static void drop(struct link *caller)
{
	warnx("dropped a caller at %s, which %s", caller->address,
	      *caller->fault ? caller->fault : "did not greet");
	link_close(caller);
}

static void take_call(struct server *server, int listener)
{
	struct link *caller = &server->callers[server->calls % CALLERS_MAX];
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0) {
		/* For want of descriptors the call would stay, and spin. */
		weft_nap(10 * WEFT_MS);
		return;
	}
	if (caller->fd >= 0)
		drop(caller);
	link_open(caller, fd);
	server->calls++;
}

/* Returns whether it is a client.  One of another version is told ours. */
static bool hear(struct link *caller)
{
	if (link_poll(caller, GREETING, 1)) {
		unsigned int version = link_number(caller, 0, UINT_MAX);

		greet(caller);
		check_version(caller, version);
		if (!*caller->fault)
			return true;
	}
	if (*caller->fault)
		drop(caller);
	return false;
}

/* Waits for one tick at most, and returns the client if it has come. */
static struct link *attend(struct server *server)
{
	struct pollfd watched[CALLERS_MAX + WEFT_IPS_MAX];
	struct pollfd *listeners = watched + CALLERS_MAX;

	for (size_t i = 0; i < CALLERS_MAX; i++)
		watched[i] = (struct pollfd){server->callers[i].fd, POLLIN, 0};
	for (size_t i = 0; i < server->listener_count; i++)
		listeners[i] = (struct pollfd){server->listeners[i], POLLIN, 0};
	poll(watched, CALLERS_MAX + server->listener_count, TICK_MS);
	for (size_t i = 0; i < CALLERS_MAX; i++)
		if (watched[i].revents && hear(&server->callers[i]))
			return &server->callers[i];
	for (size_t i = 0; i < server->listener_count; i++)
		if (listeners[i].revents)
			take_call(server, listeners[i].fd);
	return NULL;
}

static bool await_client(struct server *server, unsigned int wait,
			 struct link *link, char *why)
{
	double deadline = seconds() + wait;
	struct link *client;

	while (!(client = attend(server))) {
		if (wait && seconds() > deadline) {
			weft_explain(why, 0, "no client came within %u s",
				     wait);
			return false;
		}
	}
	link_open(link, client->fd);
	client->fd = -1;
	return true;
}

bool meeting_serve(unsigned int port, unsigned int wait, struct link *link,
		   char *why)
{
	struct server *server = allocate(sizeof(*server));
	bool met;

	for (size_t i = 0; i < CALLERS_MAX; i++)
		server->callers[i].fd = -1;
	met = start_listening(server, port, why) &&
	      await_client(server, wait, link, why);
	for (size_t i = 0; i < CALLERS_MAX; i++)
		if (server->callers[i].fd >= 0)
			link_close(&server->callers[i]);
	for (size_t i = 0; i < server->listener_count; i++)
		weft_fd_close(server->listeners[i]);
	free(server);
	return met;
}

bool meeting_call(const struct host_port *server, unsigned int wait,
		  unsigned int timeout, struct link *link, char *why)
{
	int fd = dial(server, wait, why);

	if (fd < 0) {
		weft_append(why, WEFT_REASON_SIZE,
			    "; is weft-info --listen running there, and can "
			    "this host reach it?");
		return false;
	}
	link_open(link, fd);
	greet(link);
	if (link_receive(link, GREETING, 1, timeout))
		check_version(link, link_number(link, 0, UINT_MAX));
	if (!*link->fault)
		return true;
	weft_explain(why, 0, "the server at %s %s", link->address, link->fault);
	link_close(link);
	return false;
}
