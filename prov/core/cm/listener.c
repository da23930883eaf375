#include "cm/listener.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/fork.h"
#include "base/log.h"
#include "cm/network.h"

#define LONGEST_SILENCE (10 * WEFT_SECOND)
#define ACCEPT_PAUSE (100 * WEFT_MS)

enum {
	UNAUTHENTICATED_MAX = 128,
	ACCEPT_BATCH = 32
};

int weft_listener_init(struct weft_listener *listener,
		       const struct weft_settings *settings, int epoll_fd,
		       char *why)
{
	listener->settings = settings;
	listener->epoll_fd = epoll_fd;
	listener->unix_fd = listener->tcp_fd = listener->spare_fd = -1;
	listener->accept_due = WEFT_NEVER;
	TAILQ_INIT(&listener->unauthenticated);
	if (getentropy(&listener->incarnation, sizeof(listener->incarnation)))
		return weft_explain_errno(why, "get random bytes");
	listener->incarnation |= 1;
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

static int listen_tcp(struct weft_listener *listener, char *why)
{
	return add_listener(
		listener, &listener->tcp_fd,
		weft_listen_tcp(listener->settings, &listener->name, why), why);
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
	int family = IN6_IS_ADDR_V4MAPPED(&chosen->ip) ? AF_INET : AF_INET6;
	int ret;

	*name = *chosen;
	/* A peer that TCP has answered must find the local socket too. */
	ret = name->port ? listen_unix(listener, why) : 0;
	if (!ret)
		ret = listen_tcp(listener, why);
	if (!ret && listener->unix_fd < 0)
		ret = listen_unix(listener, why);
	if (!ret && weft_name_is_wildcard(name))
		ret = weft_network_choose(listener->settings, family, NULL,
					  name, why);
	return end_listen(listener, ret);
}

int weft_listener_listen(struct weft_listener *listener, bool local, bool tcp,
			 char *why)
{
	struct weft_name *name = &listener->name;
	int ret = 0;

	*name = (struct weft_name){.version = WEFT_NAME_VERSION,
				   .host = weft_network_host(),
				   .endpoint = listener->incarnation};
	/* With no socket, only the job's own ranks can connect. */
	if (local && getentropy(&name->secret, sizeof(name->secret)))
		return weft_explain_errno(why, "get random bytes");
	if (tcp) {
		ret = weft_network_choose(listener->settings, AF_UNSPEC, NULL,
					  name, why);
		/* A host without a network still has local peers. */
		if (ret == -FI_ENETDOWN)
			ret = 0;
		else if (!ret)
			ret = listen_tcp(listener, why);
	}
	if (!ret && local)
		ret = listen_unix(listener, why);
	return end_listen(listener, ret);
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
	listener->listening = false;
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
	weft_cm_sock_send_text(request->sock, WEFT_CM_REJECT, why);
	weft_warn("dropped a connection: %s", why);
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
	struct weft_cm_sock *sock = weft_cm_sock_new(fd, listener->epoll_fd,
						     WEFT_SOCK_UNAUTHENTICATED);

	if (!sock)
		return NULL;
	if (unix_socket)
		sock->local = weft_unix_is_ours(fd, &sock->pid);
	else
		weft_tcp_keep_alive(fd, listener->settings->timeout);
	if (listener->unauthenticated_count == UNAUTHENTICATED_MAX)
		drop(listener, TAILQ_FIRST(&listener->unauthenticated),
		     "it is the oldest of too many that are silent");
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

/* Returns when to try again. */
static uint64_t accept_all(struct weft_listener *listener, int listen_fd)
{
	for (int i = 0; listen_fd >= 0; i++) {
		struct weft_cm_sock *sock;
		int fd;

		if (i == ACCEPT_BATCH)
			return 0;
		fd = accept_one(listen_fd);
		if (fd < 0 && errno == EAGAIN)
			break;
		if (fd < 0 && errno == EMFILE && turn_away(listener, listen_fd))
			continue;
		if (fd < 0)
			return weft_now() + ACCEPT_PAUSE;
		sock = admit(listener, fd, listen_fd == listener->unix_fd);
		if (sock)
			weft_listener_read(listener, sock);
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

const char *weft_listener_check(const struct weft_listener *listener,
				const void *bytes, size_t length,
				struct weft_hello *hello)
{
	uint64_t difference;

	if (length != sizeof(*hello))
		return "its connection request is malformed";
	memcpy(hello, bytes, length);
	if (!weft_name_is_valid(&hello->from) || !hello->incarnation)
		return "its connection request is malformed";
	if (hello->to.endpoint != listener->name.endpoint)
		return "it is meant for another endpoint";
	if (hello->to.secret != listener->name.secret)
		return "it has the wrong secret";
	/* In constant time. */
	difference = hello->auth_key_size ^ listener->auth_key_size;
	for (size_t i = 0; i < WEFT_AUTH_KEY_MAX; i++)
		difference |= hello->auth_key[i] ^ listener->auth_key[i];
	return difference ? "it has the wrong auth_key" : NULL;
}

/* Our own user could read the secret from our memory anyway. */
static void tell_name(struct weft_listener *listener, struct weft_cm_sock *sock)
{
	weft_cm_sock_send(sock, WEFT_CM_NAME, &listener->name,
			  sizeof(listener->name), NULL, 0);
	dismiss(listener, sock);
}

static void take_hello(struct weft_listener *listener,
		       struct weft_cm_sock *sock)
{
	struct weft_conn_request request = {.sock = sock};
	const char *fault =
		sock->msg.type == WEFT_CM_HELLO
			? weft_listener_check(listener, sock->body,
					      sock->msg.length, &request.hello)
			: "its connection request is malformed";

	if (fault) {
		reject(listener, sock, fault);
		return;
	}
	unlist(listener, sock);
	listener->on_request(listener, &request);
}

void weft_listener_read(struct weft_listener *listener,
			struct weft_cm_sock *sock)
{
	char why[WEFT_REASON_SIZE];
	int ret = weft_cm_sock_read(sock, why);

	if (!ret && sock->local && sock->msg.type == WEFT_CM_WHO)
		tell_name(listener, sock);
	else if (!ret)
		take_hello(listener, sock);
	else if (ret == -FI_ECONNRESET && !sock->received)
		dismiss(listener, sock);
	else if (ret != -FI_EAGAIN)
		reject(listener, sock, why);
}
