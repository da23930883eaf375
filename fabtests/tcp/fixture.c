#include "fixture.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

struct weft_peer near, far;
atomic_long writes, reads, epoll_waits;
size_t write_limit;
const char *watched;
size_t watched_size;
atomic_size_t watched_bytes;

static struct weft_route routes[2];

static ssize_t note_moved(const struct iovec *pieces, ssize_t result)
{
	for (size_t left = result > 0 ? result : 0; left; pieces++) {
		size_t count = left < pieces->iov_len ? left : pieces->iov_len;

		if ((uintptr_t)pieces->iov_base - (uintptr_t)watched <
		    watched_size)
			watched_bytes += count;
		left -= count;
	}
	return result;
}

/* These take the place of the C library's. */

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	struct msghdr shorter = *message;
	size_t room = write_limit ? write_limit : SIZE_MAX;
	struct iovec pieces[4];

	for (size_t i = 0; i < message->msg_iovlen; i++) {
		pieces[i] = message->msg_iov[i];
		if (pieces[i].iov_len > room)
			pieces[i].iov_len = room;
		room -= pieces[i].iov_len;
	}
	shorter.msg_iov = pieces;
	writes++;
	return note_moved(pieces, syscall(SYS_sendmsg, fd, &shorter, flags));
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
	struct iovec piece = {(void *)buf, n};

	return sendmsg(fd, &(struct msghdr){.msg_iov = &piece, .msg_iovlen = 1},
		       flags);
}

ssize_t readv(int fd, const struct iovec *iovec, int count)
{
	reads++;
	return note_moved(iovec, syscall(SYS_readv, fd, iovec, count));
}

ssize_t recv(int fd, void *buf, size_t n, int flags)
{
	return readv(fd, &(struct iovec){buf, n}, 1);
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	epoll_waits++;
	return epoll_pwait(epfd, events, maxevents, timeout, NULL);
}

void join(struct weft_peer *one, struct weft_peer *other)
{
	struct weft_peer *sides[] = {one, other};
	struct weft_offer offers[2] = {0};
	int fds[2];

	assert_int_equal(
		socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
	for (int i = 0; i < 2; i++) {
		*sides[i] = (struct weft_peer){.route = &routes[i],
					       .iface = routes[i].iface,
					       .socket = fds[i]};
		mock_prepare_conn(sides[i], &offers[i]);
	}
	for (int i = 0; i < 2; i++) {
		struct weft_peer *side = sides[i];

		assert_int_equal(mock_transport->connect(
					 side->conn, &offers[!i], side->why),
				 0);
		assert_int_equal(mock_transport->adopt(side->conn, fds[i],
						       fds[i], side->why),
				 0);
	}
}

void part(struct weft_peer *side)
{
	if (!side->conn)
		return;
	mock_disconnect(side);
	close(side->socket);
}

int open_pair(void **state)
{
	for (int i = 0; i < 2; i++)
		mock_route_open(&routes[i], i + 1);
	join(&near, &far);
	writes = reads = epoll_waits = 0;
	write_limit = 0;
	watched_size = 0;
	watched_bytes = 0;
	return 0;
}

int close_pair(void **state)
{
	part(&near);
	part(&far);
	for (int i = 0; i < 2; i++)
		mock_route_close(&routes[i]);
	return 0;
}

void settle(void)
{
	while (far.received < near.sent) {
		mock_poll(near.iface);
		mock_poll(far.iface);
		assert_int_equal(near.failure | far.failure, 0);
	}
}
