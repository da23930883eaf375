#include "cm/cm_sock.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/fork.h"
#include "base/log.h"

enum {
	FDS_QUEUE_MAX = 1024
};

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(WEFT_OFFER_FDS * sizeof(int))];
};

static int watch(struct weft_cm_sock *sock, int operation)
{
	struct epoll_event event = {
		.events = sock->state == WEFT_SOCK_CONNECTING ||
					  sock->state == WEFT_SOCK_FORWARDED
				  ? EPOLLOUT
				  : EPOLLIN,
		.data.ptr = sock,
	};

	return sock->epoll_fd < 0
		       ? 0
		       : epoll_ctl(sock->epoll_fd, operation, sock->fd, &event);
}

struct weft_cm_sock *weft_cm_sock_new(int fd, int epoll_fd,
				      enum weft_cm_sock_state state)
{
	struct weft_cm_sock *sock = calloc(1, sizeof(*sock));

	if (sock) {
		sock->fd = fd;
		sock->epoll_fd = epoll_fd;
		sock->state = state;
		STAILQ_INIT(&sock->fds_queue);
		if (!watch(sock, EPOLL_CTL_ADD))
			return sock;
	}
	free(sock);
	weft_fd_close(fd);
	return NULL;
}

void weft_fds_close(struct weft_fds *fds)
{
	while (fds->count)
		weft_fd_close(fds->fds[--fds->count]);
	fds->lost = false;
}

static void drop_msg(struct weft_cm_sock *sock)
{
	weft_fds_close(&sock->fds);
	free(sock->body);
	sock->body = NULL;
	sock->received = 0;
}

void weft_cm_sock_ignore(struct weft_cm_sock *sock)
{
	watch(sock, EPOLL_CTL_DEL);
}

int weft_cm_sock_move(struct weft_cm_sock *sock, int epoll_fd,
		      enum weft_cm_sock_state state)
{
	watch(sock, EPOLL_CTL_DEL);
	sock->epoll_fd = epoll_fd;
	sock->state = state;
	return watch(sock, EPOLL_CTL_ADD) ? -errno : 0;
}

void weft_cm_sock_reclaim(struct weft_cm_sock *sock)
{
	sock->adopted = false;
	watch(sock, EPOLL_CTL_ADD);
}

bool weft_cm_sock_is_closed(const struct weft_cm_sock *sock)
{
	struct pollfd event = {.fd = sock->fd, .events = POLLRDHUP};

	return poll(&event, 1, 0) > 0;
}

void weft_cm_sock_free(struct weft_cm_sock *sock)
{
	struct weft_fds fds;

	drop_msg(sock);
	while (weft_cm_sock_take_fds(sock, &fds))
		weft_fds_close(&fds);
	/* Closing is not enough while a child between vfork and exec has it. */
	watch(sock, EPOLL_CTL_DEL);
	weft_fd_close(sock->fd);
	free(sock->shortage);
	free(sock);
}

int weft_cm_sock_connected(struct weft_cm_sock *sock)
{
	socklen_t length = sizeof(int);
	int error = 0;

	sock->state = WEFT_SOCK_HELLO_SENT;
	if (getsockopt(sock->fd, SOL_SOCKET, SO_ERROR, &error, &length) ||
	    watch(sock, EPOLL_CTL_MOD))
		return -errno;
	return -error;
}

int weft_cm_sock_send(struct weft_cm_sock *sock, enum weft_cm_msg_type type,
		      const void *body, size_t length, const int *fds,
		      int fd_count)
{
	struct weft_cm_msg msg = {WEFT_CM_MAGIC, WEFT_WIRE_VERSION,
				  (uint8_t)type, sock->round, (uint32_t)length};
	struct iovec iov[] = {{&msg, sizeof(msg)}, {(void *)body, length}};
	struct msghdr message = {.msg_iov = iov, .msg_iovlen = 2};
	size_t bytes = (size_t)fd_count * sizeof(int);
	union control control = {0};
	ssize_t sent;

	if (fd_count) {
		control.header.cmsg_len = CMSG_LEN(bytes);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, bytes);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(bytes);
	}
	sent = sendmsg(sock->fd, &message, MSG_NOSIGNAL);
	if (sent < 0)
		return -errno;
	if ((size_t)sent == sizeof(msg) + length)
		return 0;
	/* Messages are few and small, so the peer has long stopped reading. */
	shutdown(sock->fd, SHUT_RDWR);
	return -FI_ENOBUFS;
}

int weft_cm_sock_send_text(struct weft_cm_sock *sock,
			   enum weft_cm_msg_type type, const char *text)
{
	return weft_cm_sock_send(sock, type, text, strlen(text), NULL, 0);
}

static void collect(struct weft_cm_sock *sock, struct msghdr *message)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);
	struct weft_fds *fds = &sock->fds;

	fds->lost |= !!(message->msg_flags & MSG_CTRUNC);
	if (!header || header->cmsg_type != SCM_RIGHTS)
		return;
	for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len;
	     at += sizeof(int)) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
		fd = weft_fd_adopt(fd);
		if (fd >= 0 && sock->local && fds->count < WEFT_OFFER_FDS) {
			fds->fds[fds->count++] = fd;
		} else {
			weft_fd_close(fd);
			fds->lost = true;
		}
	}
}

/* Never reads past the message, so descriptors stay with the one they came in.
 */
static int receive(struct weft_cm_sock *sock, void *to, size_t length,
		   char *why)
{
	union control control;
	struct iovec iov = {to, length};
	struct msghdr message = {.msg_iov = &iov,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control)};
	ssize_t got = recvmsg(sock->fd, &message, MSG_CMSG_CLOEXEC);

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return -FI_EAGAIN;
	if (got < 0 && errno != ECONNRESET)
		return weft_explain_errno(why, "reach its host");
	if (got <= 0)
		return weft_explain(why, -FI_ECONNRESET,
				    "it closed its endpoint, or died");
	collect(sock, &message);
	sock->received += (size_t)got;
	return 0;
}

static int check_header(const struct weft_cm_msg *msg, char *why)
{
	if (msg->magic != WEFT_CM_MAGIC)
		return weft_explain(
			why, -FI_ECONNABORTED,
			"it sent a malformed message, not Weft's handshake");
	if (msg->version != WEFT_WIRE_VERSION)
		return weft_explain(why, -FI_ENOPROTOOPT,
				    "one side speaks wire version %u and the "
				    "other %u",
				    msg->version, WEFT_WIRE_VERSION);
	if (msg->length > WEFT_CM_MSG_MAX)
		return weft_explain(why, -FI_ECONNABORTED,
				    "it sent a malformed message of %u bytes",
				    msg->length);
	return 0;
}

int weft_cm_sock_read(struct weft_cm_sock *sock, char *why)
{
	const size_t header = sizeof(sock->msg);
	int ret = 0;

	if (sock->body && sock->received == header + sock->msg.length)
		drop_msg(sock);
	while (!ret && sock->received < header)
		ret = receive(sock, (char *)&sock->msg + sock->received,
			      header - sock->received, why);
	if (!ret && !sock->body) {
		ret = check_header(&sock->msg, why);
		sock->body = ret ? NULL : calloc(1, sock->msg.length + 1);
		if (!ret && !sock->body)
			ret = weft_explain_errno(why, "read its handshake");
	}
	while (!ret && sock->received < header + sock->msg.length)
		ret = receive(sock, sock->body + (sock->received - header),
			      header + sock->msg.length - sock->received, why);
	return ret;
}

int weft_cm_sock_queue_fds(struct weft_cm_sock *sock)
{
	struct weft_fds *fds =
		sock->fds_count < FDS_QUEUE_MAX ? malloc(sizeof(*fds)) : NULL;

	if (!fds)
		return -FI_ENOMEM;
	*fds = sock->fds;
	sock->fds.count = 0;
	STAILQ_INSERT_TAIL(&sock->fds_queue, fds, link);
	sock->fds_count++;
	return 0;
}

bool weft_cm_sock_take_fds(struct weft_cm_sock *sock, struct weft_fds *fds)
{
	struct weft_fds *oldest = STAILQ_FIRST(&sock->fds_queue);

	if (!oldest)
		return false;
	STAILQ_REMOVE_HEAD(&sock->fds_queue, link);
	sock->fds_count--;
	*fds = *oldest;
	free(oldest);
	return true;
}
