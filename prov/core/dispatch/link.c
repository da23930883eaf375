#include "dispatch/link.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/fork.h"
#include "base/log.h"

enum {
	PARCEL_MAX = 1024
};

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(WEFT_OFFER_FDS * sizeof(int))];
};

static int watch(struct weft_link *link, int operation)
{
	struct epoll_event event = {
		.events =
			link->state == WEFT_LINK_DIALLING ? EPOLLOUT : EPOLLIN,
		.data.ptr = link,
	};

	return epoll_ctl(link->epoll_fd, operation, link->fd, &event);
}

struct weft_link *weft_link_new(int fd, int epoll_fd,
				enum weft_link_state state)
{
	struct weft_link *link = calloc(1, sizeof(*link));

	if (link) {
		link->fd = fd;
		link->epoll_fd = epoll_fd;
		link->state = state;
		STAILQ_INIT(&link->parcels);
		if (!watch(link, EPOLL_CTL_ADD))
			return link;
	}
	free(link);
	weft_fd_close(fd);
	return NULL;
}

void weft_parcel_close(struct weft_parcel *parcel)
{
	while (parcel->count)
		weft_fd_close(parcel->fds[--parcel->count]);
	parcel->lost = false;
}

static void drop_note(struct weft_link *link)
{
	weft_parcel_close(&link->parcel);
	free(link->body);
	link->body = NULL;
	link->received = 0;
}

void weft_link_ignore(struct weft_link *link)
{
	watch(link, EPOLL_CTL_DEL);
}

bool weft_link_is_closed(const struct weft_link *link)
{
	struct pollfd event = {.fd = link->fd, .events = POLLRDHUP};

	return poll(&event, 1, 0) > 0;
}

void weft_link_free(struct weft_link *link)
{
	struct weft_parcel parcel;

	drop_note(link);
	while (weft_link_take_parcel(link, &parcel))
		weft_parcel_close(&parcel);
	/* Closing is not enough while a child between vfork and exec has it. */
	watch(link, EPOLL_CTL_DEL);
	weft_fd_close(link->fd);
	free(link->shortage);
	free(link);
}

int weft_link_connected(struct weft_link *link)
{
	socklen_t length = sizeof(int);
	int error = 0;

	link->state = WEFT_LINK_GREETED;
	if (getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &error, &length) ||
	    watch(link, EPOLL_CTL_MOD))
		return -errno;
	return -error;
}

int weft_link_send(struct weft_link *link, enum weft_note_type type,
		   const void *body, size_t length, const int *fds,
		   int fd_count)
{
	struct weft_note note = {WEFT_NOTE_MAGIC, WEFT_WIRE_VERSION,
				 (uint8_t)type, link->round, (uint32_t)length};
	struct iovec iov[] = {{&note, sizeof(note)}, {(void *)body, length}};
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
	sent = sendmsg(link->fd, &message, MSG_NOSIGNAL);
	if (sent < 0)
		return -errno;
	if ((size_t)sent == sizeof(note) + length)
		return 0;
	/* Notes are few and small, so the peer has long stopped reading. */
	shutdown(link->fd, SHUT_RDWR);
	return -FI_ENOBUFS;
}

int weft_link_send_text(struct weft_link *link, enum weft_note_type type,
			const char *text)
{
	return weft_link_send(link, type, text, strlen(text), NULL, 0);
}

static void collect(struct weft_link *link, struct msghdr *message)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);
	struct weft_parcel *parcel = &link->parcel;

	parcel->lost |= !!(message->msg_flags & MSG_CTRUNC);
	if (!header || header->cmsg_type != SCM_RIGHTS)
		return;
	for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len;
	     at += sizeof(int)) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
		fd = weft_fd_adopt(fd);
		if (fd >= 0 && link->local && parcel->count < WEFT_OFFER_FDS) {
			parcel->fds[parcel->count++] = fd;
		} else {
			weft_fd_close(fd);
			parcel->lost = true;
		}
	}
}

/* Never reads past the note, so descriptors stay with the one they came in. */
static int receive(struct weft_link *link, void *to, size_t length, char *why)
{
	union control control;
	struct iovec iov = {to, length};
	struct msghdr message = {.msg_iov = &iov,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control)};
	ssize_t got = recvmsg(link->fd, &message, MSG_CMSG_CLOEXEC);

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return -FI_EAGAIN;
	if (got < 0 && errno != ECONNRESET)
		return weft_explain_errno(why, "reach its host");
	if (got <= 0)
		return weft_explain(why, -FI_ECONNRESET,
				    "it closed its endpoint, or died");
	collect(link, &message);
	link->received += (size_t)got;
	return 0;
}

static int check_header(const struct weft_note *note, char *why)
{
	if (note->magic != WEFT_NOTE_MAGIC)
		return weft_explain(why, -FI_ECONNABORTED,
				    "it sent garbage, not Weft's handshake");
	if (note->version != WEFT_WIRE_VERSION)
		return weft_explain(why, -FI_ENOPROTOOPT,
				    "one side speaks wire version %u and the "
				    "other %u",
				    note->version, WEFT_WIRE_VERSION);
	if (note->length > WEFT_NOTE_MAX)
		return weft_explain(why, -FI_ECONNABORTED,
				    "it sent garbage: a note of %u bytes",
				    note->length);
	return 0;
}

int weft_link_read(struct weft_link *link, char *why)
{
	const size_t header = sizeof(link->note);
	int ret = 0;

	if (link->body && link->received == header + link->note.length)
		drop_note(link);
	while (!ret && link->received < header)
		ret = receive(link, (char *)&link->note + link->received,
			      header - link->received, why);
	if (!ret && !link->body) {
		ret = check_header(&link->note, why);
		link->body = ret ? NULL : calloc(1, link->note.length + 1);
		if (!ret && !link->body)
			ret = weft_explain_errno(why, "read its handshake");
	}
	while (!ret && link->received < header + link->note.length)
		ret = receive(link, link->body + (link->received - header),
			      header + link->note.length - link->received, why);
	return ret;
}

int weft_link_keep_parcel(struct weft_link *link)
{
	struct weft_parcel *parcel = link->parcel_count < PARCEL_MAX
					     ? malloc(sizeof(*parcel))
					     : NULL;

	if (!parcel)
		return -FI_ENOMEM;
	*parcel = link->parcel;
	link->parcel.count = 0;
	STAILQ_INSERT_TAIL(&link->parcels, parcel, link);
	link->parcel_count++;
	return 0;
}

bool weft_link_take_parcel(struct weft_link *link, struct weft_parcel *parcel)
{
	struct weft_parcel *oldest = STAILQ_FIRST(&link->parcels);

	if (!oldest)
		return false;
	STAILQ_REMOVE_HEAD(&link->parcels, link);
	link->parcel_count--;
	*parcel = *oldest;
	free(oldest);
	return true;
}
