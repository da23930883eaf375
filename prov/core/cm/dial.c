#include "cm/dial.h"

#include <stdio.h>

#include "base/fork.h"
#include "base/log.h"
#include "cm/network.h"

/* How long an address is tried alone: while it connects, and once it has. */
#define STAGGER (100 * WEFT_MS)
#define STAGGER_CONNECTED WEFT_SECOND
/* For the others, once one has refused.  It covers a SYN that is sent again. */
#define AFTER_REFUSAL (2 * WEFT_SECOND)

static struct weft_dial_target *target_of(struct weft_dial *dial,
					  const struct weft_cm_sock *sock)
{
	struct weft_dial_target *target = dial->targets;

	while (target->sock != sock)
		target++;
	return target;
}

static void fail(struct weft_dial *dial, struct weft_dial_target *target,
		 int status, const char *why)
{
	if (target->sock)
		weft_cm_sock_free(target->sock);
	target->sock = NULL;
	target->error = status;
	snprintf(target->why, sizeof(target->why), "%.*s",
		 (int)sizeof(target->why) - 1, why);
	dial->next_start = 0;
	if (status == -FI_ECONNREFUSED)
		dial->deadline =
			weft_min(dial->deadline, weft_now() + AFTER_REFUSAL);
}

static void fail_with(struct weft_dial *dial, struct weft_dial_target *target,
		      int status)
{
	char why[WEFT_REASON_SIZE];

	weft_explain(why, 0, "%s", strerror(-status));
	fail(dial, target, weft_explain_limit(why, status), why);
}

static void greet(struct weft_dial *dial, struct weft_dial_target *target)
{
	int ret = dial->greet(target->sock);

	dial->next_start = weft_now() + STAGGER_CONNECTED;
	/* If it has hung up, reading finds that out, and why. */
	if (ret && ret != -EPIPE && ret != -ECONNRESET)
		fail_with(dial, target, ret);
}

static bool attach(struct weft_dial *dial, struct weft_dial_target *target,
		   int fd, enum weft_cm_sock_state state)
{
	target->sock =
		fd < 0 ? NULL : weft_cm_sock_new(fd, dial->epoll_fd, state);
	if (target->sock)
		target->sock->owner = dial->owner;
	else
		fail_with(dial, target, fd < 0 ? fd : -FI_ENOMEM);
	return target->sock;
}

/* Returns whether the Unix socket is the way, for better or worse. */
static bool dial_locally(struct weft_dial *dial)
{
	struct weft_dial_target *target = dial->targets;
	int pid = 0, fd = weft_connect_unix(&dial->name);

	dial->none_here = fd == -ECONNREFUSED;
	if (fd < 0 ? fd != -EAGAIN && fd != -EMFILE && fd != -ENFILE &&
			     fd != -ENOMEM
		   : (dial->wants_tcp && dial->name.port) ||
			     !weft_unix_is_ours(fd, &pid)) {
		weft_fd_close(fd);
		return false;
	}
	weft_dial_stop(dial);
	dial->local = true;
	dial->count = dial->started = 1;
	*target = (struct weft_dial_target){0};
	if (attach(dial, target, fd, WEFT_SOCK_HELLO_SENT)) {
		target->sock->local = true;
		target->sock->pid = pid;
		greet(dial, target);
	}
	return true;
}

static void add_target(struct weft_dial *dial, const struct in6_addr *ip)
{
	if (dial->count < WEFT_DIAL_TARGETS)
		dial->targets[dial->count++] =
			(struct weft_dial_target){.ip = *ip};
}

void weft_dial_start(struct weft_dial *dial)
{
	struct weft_ips ips;

	weft_dial_stop(dial);
	dial->local = false;
	dial->next_start = 0;
	dial->deadline = weft_now() + dial->timeout;
	if (dial_locally(dial))
		return;
	weft_name_ips(&dial->name, &ips);
	if (weft_ips_have(&ips, &dial->first))
		add_target(dial, &dial->first);
	for (size_t i = 0; i < ips.count; i++)
		if (!IN6_ARE_ADDR_EQUAL(&ips.ip[i], &dial->first))
			add_target(dial, &ips.ip[i]);
}

void weft_dial_stop(struct weft_dial *dial)
{
	for (size_t i = 0; i < dial->count; i++)
		if (dial->targets[i].sock)
			weft_cm_sock_free(dial->targets[i].sock);
	dial->count = dial->started = 0;
}

static void start_target(struct weft_dial *dial,
			 struct weft_dial_target *target)
{
	/* Many hosts have the same docker0.  A lone address may be a port that
	 * is forwarded from here. */
	if (dial->none_here && dial->count > 1 &&
	    weft_network_is_local(&target->ip)) {
		fail(dial, target, -FI_EADDRNOTAVAIL,
		     "that is this host, which has no such endpoint");
		return;
	}
	dial->next_start = weft_now() + STAGGER;
	if (attach(dial, target, weft_connect_tcp(&target->ip, dial->name.port),
		   WEFT_SOCK_CONNECTING)) {
		target->sock->ip = target->ip;
		weft_tcp_keep_alive(target->sock->fd, dial->timeout);
	}
}

uint64_t weft_dial_run(struct weft_dial *dial)
{
	uint64_t now = weft_now();

	while (dial->started < dial->count && dial->next_start <= now)
		start_target(dial, &dial->targets[dial->started++]);
	if (dial->started < dial->count)
		return dial->next_start;
	/* A listener whose kernel has taken the call may be stopped, and is
	 * waited for. */
	if (!weft_dial_has(dial, WEFT_SOCK_CONNECTING))
		return WEFT_NEVER;
	if (now < weft_max(dial->deadline, dial->next_start))
		return weft_max(dial->deadline, dial->next_start);
	for (size_t i = 0; i < dial->count; i++) {
		struct weft_dial_target *target = &dial->targets[i];

		if (target->sock && target->sock->state == WEFT_SOCK_CONNECTING)
			fail(dial, target, -FI_ETIMEDOUT,
			     "its host did not answer within FI_WEFT_TIMEOUT");
	}
	return WEFT_NEVER;
}

void weft_dial_connected(struct weft_dial *dial, struct weft_cm_sock *sock)
{
	struct weft_dial_target *target = target_of(dial, sock);
	int ret = weft_cm_sock_connected(sock);

	if (ret)
		fail_with(dial, target, ret);
	/* A local server may have come up between the calls to its sockets. */
	else if (!(dial->name.by_service && dial->none_here &&
		   dial_locally(dial)))
		greet(dial, target);
}

void weft_dial_drop(struct weft_dial *dial, struct weft_cm_sock *sock,
		    int status, const char *why)
{
	fail(dial, target_of(dial, sock), status, why);
}

void weft_dial_take(struct weft_dial *dial, struct weft_cm_sock *sock)
{
	target_of(dial, sock)->sock = NULL;
	weft_dial_stop(dial);
}

bool weft_dial_has(const struct weft_dial *dial, enum weft_cm_sock_state state)
{
	for (size_t i = 0; i < dial->count; i++)
		if (dial->targets[i].sock &&
		    dial->targets[i].sock->state == state)
			return true;
	return false;
}

/* What may pass counts most, and then what shows that the host is there. */
static int weight(int error)
{
	if (error == -EMFILE || error == -ENFILE || error == -EAGAIN)
		return 4;
	if (error == -ECONNRESET)
		return 3;
	if (error == -ECONNREFUSED)
		return 2;
	return weft_error_is_outage(error);
}

int weft_dial_failure(const struct weft_dial *dial, char *why)
{
	int status = dial->targets->error;
	char text[WEFT_IP_TEXT];

	if (!dial->count)
		return weft_explain(why, -FI_ECONNREFUSED,
				    "no such endpoint of this user is on this "
				    "host, and it does not listen on TCP");
	for (size_t i = 0; i < dial->count; i++) {
		if (!dial->targets[i].error)
			return 0;
		if (weight(dial->targets[i].error) > weight(status))
			status = dial->targets[i].error;
	}
	if (dial->local)
		return weft_explain(why, status, "on this host, %s",
				    dial->targets->why);
	weft_explain(why, 0,
		     "no address leads to it (its FI_WEFT_IFACE can name the "
		     "network to use)");
	for (size_t i = 0; i < dial->count; i++)
		weft_append(why, WEFT_REASON_SIZE, "%s %s: %s", i ? ";" : ":",
			    weft_ip_print(&dial->targets[i].ip, dial->name.port,
					  text),
			    dial->targets[i].why);
	return status;
}
