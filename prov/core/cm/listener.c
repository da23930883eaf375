#include "cm/listener.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/fork.h"
#include "base/log.h"
#include "base/siphash.h"
#include "cm/interfaces.h"
#include "cm/network.h"

#define LONGEST_SILENCE (10 * WEFT_SECOND)
#define ACCEPT_PAUSE (100 * WEFT_MS)

enum {
	/* A true caller has nearly always spoken before it is accepted. */
	UNAUTHENTICATED_MAX = 4,
	ACCEPT_BATCH = 32
};

static const char elsewhere[] = "it is meant for another endpoint";

uint64_t weft_incarnation_of(const uint64_t *credential)
{
	return (weft_siphash(credential) & ~(uint64_t)WEFT_MEMBER_MASK) | 1;
}

int weft_listener_init(struct weft_listener *listener,
		       const struct weft_settings *settings, int epoll_fd,
		       char *why)
{
	listener->settings = settings;
	listener->epoll_fd = epoll_fd;
	listener->unix_fd = listener->tcp_fd = listener->spare_fd = -1;
	listener->accept_due = WEFT_NEVER;
	TAILQ_INIT(&listener->unauthenticated);
	if (getentropy(listener->credential, sizeof(listener->credential)))
		return weft_explain_errno(why, "get random bytes");
	listener->incarnation = weft_incarnation_of(listener->credential);
	return 0;
}

static int add_listener(struct weft_listener *listener, int *slot, int fd,
			char *why)
{
	/* Edge-triggered, so that a failing accept does not spin. */
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};

	if (fd < 0)
		return fd;
	*slot = fd;
	if (epoll_ctl(listener->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return weft_explain_errno(why, "watch a listening socket");
	return 0;
}

static int listen_tcp(struct weft_listener *listener, struct weft_name *at,
		      uint64_t offset, char *why)
{
	return add_listener(
		listener, &listener->tcp_fd,
		weft_listen_tcp(listener->settings, at, offset, why), why);
}

static int listen_unix(struct weft_listener *listener, char *why)
{
	listener->spare_fd = weft_fd_adopt(eventfd(0, EFD_CLOEXEC));
	return add_listener(listener, &listener->unix_fd,
			    weft_listen_unix(&listener->name, why), why);
}

static int end_listen(struct weft_listener *listener, int status)
{
	if (status)
		weft_listener_stop(listener);
	listener->listening = !status;
	return status;
}

int weft_listener_listen_at(struct weft_listener *listener,
			    const struct weft_name *chosen, char *why)
{
	struct weft_name *name = &listener->name;
	int ret, family = weft_ip_family(&chosen->ip);
	struct in6_addr loopback = weft_ip_loopback(family);

	*name = *chosen;
	listener->ips = (struct weft_ips){1, {name->ip}};
	/* A peer that TCP has answered must find the local socket too. */
	ret = name->port ? listen_unix(listener, why) : 0;
	/* The port is all that names it, so it avoids its predecessor's. */
	if (!ret)
		ret = listen_tcp(listener, name, listener->incarnation >> 8,
				 why);
	if (!ret && listener->unix_fd < 0)
		ret = listen_unix(listener, why);
	if (!ret && weft_ip_is_wildcard(&name->ip)) {
		ret = weft_interfaces_list(listener->settings, family,
					   &listener->ips, why);
		weft_ips_add(&listener->ips, &loopback);
	}
	name->ip = listener->ips.ip[0];
	return end_listen(listener, ret);
}

/* One port, at every address if there are several. */
static int listen_everywhere(struct weft_listener *listener, char *why)
{
	struct weft_ips *ips = &listener->ips;
	int ret = weft_interfaces_list(listener->settings, AF_UNSPEC, ips, why);
	int family = AF_INET;
	struct weft_name at;

	/* A host without a network still has local peers. */
	if (ret)
		return ret == -FI_ENETDOWN ? 0 : ret;
	for (size_t i = 0; i < ips->count; i++)
		if (weft_ip_family(&ips->ip[i]) == AF_INET6)
			family = AF_INET6;
	at = weft_name_at(ips->ip, 0);
	if (ips->count > 1)
		at.ip = weft_ip_wildcard(family);
	listener->only_at_ips = ips->count > 1 && *listener->settings->iface;
	ret = listen_tcp(listener, &at, 0, why);
	listener->name.port = at.port;
	weft_name_set_ips(&listener->name, ips);
	return ret;
}

int weft_listener_listen(struct weft_listener *listener, bool local, bool tcp,
			 const struct weft_location *location, char *why)
{
	struct weft_name *name = &listener->name;
	int ret;

	*name = (struct weft_name){.version = WEFT_NAME_VERSION,
				   .endpoint = listener->incarnation};
	weft_name_set_job(name, location->job, location->rank);
	/* With no socket, only the job's own ranks can connect. */
	if (local && getentropy(&name->secret, sizeof(name->secret)))
		return weft_explain_errno(why, "get random bytes");
	ret = tcp ? listen_everywhere(listener, why) : 0;
	if (!ret && local)
		ret = listen_unix(listener, why);
	return end_listen(listener, ret);
}

void weft_listener_follow(struct weft_listener *listener,
			  const struct weft_listener *whole,
			  unsigned int member)
{
	memcpy(listener->credential, whole->credential,
	       sizeof(listener->credential));
	listener->incarnation = whole->incarnation | member << 1;
	listener->name = weft_name_of_member(&whole->name, member);
	listener->ips = whole->ips;
	listener->listening = whole->listening;
}

static void unlist(struct weft_listener *listener, struct weft_cm_sock *sock)
{
	TAILQ_REMOVE(&listener->unauthenticated, sock, link);
	listener->unauthenticated_count--;
}

static void dismiss(struct weft_listener *listener, struct weft_cm_sock *sock)
{
	unlist(listener, sock);
	weft_cm_sock_free(sock);
}

void weft_listener_stop(struct weft_listener *listener)
{
	while (!TAILQ_EMPTY(&listener->unauthenticated))
		dismiss(listener, TAILQ_FIRST(&listener->unauthenticated));
	weft_fd_close(listener->unix_fd);
	weft_fd_close(listener->tcp_fd);
	weft_fd_close(listener->spare_fd);
	listener->unix_fd = listener->tcp_fd = listener->spare_fd = -1;
	listener->listening = listener->only_at_ips = false;
}

static void drop(struct weft_listener *listener, struct weft_cm_sock *sock,
		 const char *why)
{
	weft_warn("dropped a connection: %s", why);
	dismiss(listener, sock);
}

void weft_conn_request_reject(struct weft_conn_request *request,
			      const char *why)
{
	weft_cm_sock_send_text(
		request->sock,
		why == elsewhere ? WEFT_CM_ELSEWHERE : WEFT_CM_REJECT, why);
	weft_warn("dropped a connection: %s", why);
	weft_cm_sock_free(request->sock);
}

void weft_conn_request_refuse(struct weft_conn_request *request,
			      const void *data, size_t size)
{
	weft_cm_sock_send(request->sock, WEFT_CM_REFUSE, data,
			  data ? weft_min(size, WEFT_CM_DATA_MAX) : 0, NULL, 0);
	weft_cm_sock_free(request->sock);
}

static void reject(struct weft_listener *listener, struct weft_cm_sock *sock,
		   const char *why)
{
	unlist(listener, sock);
	weft_conn_request_reject(&(struct weft_conn_request){.sock = sock},
				 why);
}

static struct weft_cm_sock *admit(struct weft_listener *listener, int fd,
				  bool unix_socket)
{
	uint64_t patience =
		weft_min(listener->settings->timeout, LONGEST_SILENCE);
	struct weft_cm_sock *sock;
	struct in6_addr ours;

	if (listener->only_at_ips && weft_socket_ip(fd, true, &ours) &&
	    !weft_ips_have(&listener->ips, &ours)) {
		weft_warn("dropped a connection: it came to an address that "
			  "FI_WEFT_IFACE does not list");
		weft_fd_close(fd);
		return NULL;
	}
	sock = weft_cm_sock_new(fd, listener->epoll_fd,
				WEFT_SOCK_UNAUTHENTICATED);
	if (!sock)
		return NULL;
	if (unix_socket)
		sock->local = weft_unix_is_ours(fd, &sock->pid);
	else if (weft_socket_ip(fd, false, &sock->ip))
		weft_tcp_keep_alive(fd, listener->settings->timeout);
	sock->deadline = weft_now() + patience;
	TAILQ_INSERT_TAIL(&listener->unauthenticated, sock, link);
	listener->unauthenticated_count++;
	return sock;
}

static int accept_one(int listen_fd)
{
	return weft_fd_adopt(
		accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

/* Left in the backlog, the connecting side would take us for stopped and wait.
 */
static bool turn_away(struct weft_listener *listener, int listen_fd)
{
	char why[WEFT_REASON_SIZE];
	struct weft_cm_sock *sock;
	int fd;

	errno = EMFILE;
	weft_explain_errno(why, "accept a connection");
	weft_fd_close(listener->spare_fd);
	fd = accept_one(listen_fd);
	sock = fd < 0 ? NULL
		      : admit(listener, fd, listen_fd == listener->unix_fd);
	if (sock)
		reject(listener, sock, why);
	listener->spare_fd = weft_fd_adopt(eventfd(0, EFD_CLOEXEC));
	return sock;
}

static bool has_caller(int listen_fd)
{
	struct pollfd event = {.fd = listen_fd, .events = POLLIN};

	return poll(&event, 1, 0) > 0;
}

/* The oldest gets a last chance to speak. */
static void limit_unauthenticated(struct weft_listener *listener)
{
	if (listener->unauthenticated_count > UNAUTHENTICATED_MAX)
		weft_listener_read(listener,
				   TAILQ_FIRST(&listener->unauthenticated));
	if (listener->unauthenticated_count > UNAUTHENTICATED_MAX)
		drop(listener, TAILQ_FIRST(&listener->unauthenticated),
		     "it is the oldest of too many that are silent");
}

/* Returns when to try again. */
static uint64_t accept_all(struct weft_listener *listener, int listen_fd)
{
	for (int i = 0; listen_fd >= 0 && has_caller(listen_fd); i++) {
		struct weft_cm_sock *sock;
		enum weft_room room;
		int fd;

		if (i == ACCEPT_BATCH)
			return 0;
		room = listener->room ? listener->room(listener)
				      : WEFT_ROOM_NOW;
		if (room == WEFT_ROOM_NEVER && turn_away(listener, listen_fd))
			continue;
		fd = room == WEFT_ROOM_NOW ? accept_one(listen_fd) : -1;
		if (fd < 0)
			return weft_now() + ACCEPT_PAUSE;
		sock = admit(listener, fd, listen_fd == listener->unix_fd);
		if (sock)
			weft_listener_read(listener, sock);
		limit_unauthenticated(listener);
	}
	return WEFT_NEVER;
}

void weft_listener_accept(struct weft_listener *listener)
{
	uint64_t due = accept_all(listener, listener->unix_fd);

	listener->accept_due =
		weft_min(due, accept_all(listener, listener->tcp_fd));
}

void weft_listener_run_timers(struct weft_listener *listener)
{
	uint64_t now = weft_now();
	struct weft_cm_sock *oldest;

	if (listener->accept_due <= now)
		weft_listener_accept(listener);
	while ((oldest = TAILQ_FIRST(&listener->unauthenticated)) &&
	       oldest->deadline <= now)
		drop(listener, oldest, "it stayed silent");
}

uint64_t weft_listener_due(const struct weft_listener *listener)
{
	const struct weft_cm_sock *oldest =
		TAILQ_FIRST(&listener->unauthenticated);

	return weft_min(listener->accept_due,
			oldest ? oldest->deadline : WEFT_NEVER);
}

struct weft_hello weft_listener_hello(const struct weft_listener *listener,
				      const struct weft_name *to)
{
	struct weft_hello hello = {.to = *to,
				   .from = listener->name,
				   .incarnation = listener->incarnation,
				   .auth_key_size = listener->auth_key_size};

	memcpy(hello.credential, listener->credential,
	       sizeof(hello.credential));
	memcpy(hello.auth_key, listener->auth_key, sizeof(hello.auth_key));
	return hello;
}

const char *weft_listener_check(const struct weft_listener *listener,
				const void *bytes, size_t length,
				struct weft_hello *hello)
{
	struct weft_name ours = listener->name;
	uint64_t difference;

	if (length < sizeof(*hello))
		return "its connection request is malformed";
	memcpy(hello, bytes, sizeof(*hello));
	if (!weft_name_is_valid(&hello->from))
		return "its connection request is malformed";
	if (listener->scalable &&
	    weft_name_member(&hello->to) < WEFT_MEMBER_MAX)
		ours = weft_name_of_member(&ours, weft_name_member(&hello->to));
	if (hello->to.endpoint != ours.endpoint ||
	    weft_name_member(&hello->to) != weft_name_member(&ours))
		return elsewhere;
	if (hello->to.secret != listener->name.secret)
		return "it has the wrong secret";
	/* In constant time. */
	difference = hello->auth_key_size ^ listener->auth_key_size;
	for (size_t i = 0; i < WEFT_AUTH_KEY_MAX; i++)
		difference |= hello->auth_key[i] ^ listener->auth_key[i];
	if (difference)
		return "it has the wrong auth_key";
	if (hello->incarnation != (weft_incarnation_of(hello->credential) |
				   weft_name_member(&hello->from) << 1) ||
	    (!hello->from.by_service &&
	     hello->from.endpoint != hello->incarnation))
		return "it claims the name of another endpoint";
	return NULL;
}

/* Our own user could read the secret from our memory anyway. */
static void tell_name(struct weft_listener *listener, struct weft_cm_sock *sock)
{
	weft_cm_sock_send(sock, WEFT_CM_NAME, &listener->name,
			  sizeof(listener->name), NULL, 0);
	dismiss(listener, sock);
}

static void read_ips(struct weft_conn_request *request)
{
	const struct weft_cm_sock *sock = request->sock;
	struct in6_addr ip;

	weft_name_ips(&request->hello.from, &request->ips);
	for (size_t at = sizeof(request->hello);
	     sock->msg.type == WEFT_CM_HELLO &&
	     at + sizeof(ip) <= sock->msg.length;
	     at += sizeof(ip)) {
		memcpy(&ip, sock->body + at, sizeof(ip));
		weft_ips_add(&request->ips, &ip);
	}
}

static const char *check_type(const struct weft_listener *listener,
			      const struct weft_cm_msg *msg)
{
	static const size_t sizes[] = {
		[WEFT_CM_FAREWELL] = sizeof(struct weft_farewell),
		[WEFT_CM_JOIN] = sizeof(struct weft_join),
		[WEFT_CM_CONNECT] = sizeof(struct weft_connect)};

	if (msg->type != WEFT_CM_HELLO &&
	    (msg->type >= weft_count(sizes) || !sizes[msg->type] ||
	     msg->length != sizes[msg->type]))
		return "its connection request is malformed";
	if (listener->passive == (msg->type == WEFT_CM_CONNECT))
		return NULL;
	return listener->passive ? "a passive endpoint takes only fi_connect"
				 : "fi_connect needs a passive endpoint";
}

static void take_hello(struct weft_listener *listener,
		       struct weft_cm_sock *sock)
{
	struct weft_conn_request request = {.sock = sock};
	bool farewell = sock->msg.type == WEFT_CM_FAREWELL;
	const char *fault = check_type(listener, &sock->msg);

	if (!fault)
		fault = weft_listener_check(listener, sock->body,
					    sock->msg.length, &request.hello);
	if (fault) {
		reject(listener, sock, fault);
		return;
	}
	/* It has given up, or has reached us at another address. */
	if (!farewell && weft_cm_sock_is_closed(sock)) {
		dismiss(listener, sock);
		return;
	}
	read_ips(&request);
	unlist(listener, sock);
	listener->on_request(listener, &request);
}

void weft_listener_read(struct weft_listener *listener,
			struct weft_cm_sock *sock)
{
	char why[WEFT_REASON_SIZE];
	int ret = 0;

	if (sock->state == WEFT_SOCK_FORWARDED) {
		TAILQ_INSERT_TAIL(&listener->unauthenticated, sock, link);
		listener->unauthenticated_count++;
		if (weft_cm_sock_move(sock, listener->epoll_fd,
				      WEFT_SOCK_UNAUTHENTICATED))
			ret = weft_explain_errno(why, "watch a socket");
	} else {
		ret = weft_cm_sock_read(sock, why);
	}
	if (!ret && sock->local && sock->msg.type == WEFT_CM_WHO)
		tell_name(listener, sock);
	else if (!ret)
		take_hello(listener, sock);
	else if (ret == -FI_ECONNRESET && !sock->received)
		dismiss(listener, sock);
	else if (ret != -FI_EAGAIN)
		reject(listener, sock, why);
}
