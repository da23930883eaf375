/*
 * A complete Weft transport with only the required slots.
 *
 * Each side of a connection makes a pair of Unix packet sockets, keeps the
 * writing end and offers the reading end.  One packet is one frame.  The kernel
 * keeps packets in order and pushes back when the reader falls behind.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <weft/transport.h>

enum {
	MAX_FRAME = 32768,
	BATCH = 16,
};

struct weft_iface {
	int epoll_fd; /* holds every connection's reading end */
	struct {
		struct weft_header header;
		char payload[MAX_FRAME];
	} frame;
};

struct weft_conn {
	struct weft_iface *iface;
	struct weft_peer *peer;
	int write_fd, read_fd;
};

/* Atomic because threads may query at once. */
static const struct weft_host *_Atomic host;

/* FI_E* codes that have an errno's name have its value. */
static int explain_errno(char *why, const char *call)
{
	int error = errno;

	snprintf(why, WEFT_REASON_SIZE, "%s: %s", call, strerror(error));
	return -error;
}

static int example_query(const struct weft_host *services,
			 struct weft_transport_info *info, char *why)
{
	host = services;
	info->flags = WEFT_TRANSPORT_SEND_DELIVERS;
	info->max_frame = MAX_FRAME;
	info->eager_limit = MAX_FRAME;
	snprintf(info->detail, sizeof(info->detail), "Unix packet sockets");
	return 0;
}

static int example_open(struct weft_route *route, uint64_t endpoint,
			struct weft_transport_info *info,
			struct weft_iface **result, char *why)
{
	struct weft_iface *iface = malloc(sizeof(*iface));

	if (!iface)
		return explain_errno(why, "malloc");
	iface->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (iface->epoll_fd < 0) {
		int status = explain_errno(why, "epoll_create1");

		free(iface);
		return status;
	}
	*result = iface;
	return 0;
}

static void example_close(struct weft_iface *iface)
{
	close(iface->epoll_fd);
	free(iface);
}

static int example_prepare(struct weft_iface *iface, struct weft_peer *peer,
			   struct weft_offer *offer, struct weft_conn **result,
			   char *why)
{
	struct weft_conn *conn = malloc(sizeof(*conn));
	int ends[2];

	if (!conn)
		return explain_errno(why, "malloc");
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
		int status = explain_errno(why, "socketpair");

		free(conn);
		return status;
	}
	*conn = (struct weft_conn){.iface = iface,
				   .peer = peer,
				   .write_fd = ends[0],
				   .read_fd = -1};
	offer->length = 0;
	offer->fds[0] = ends[1]; /* now the core's to close */
	offer->fd_count = 1;
	*result = conn;
	return 0;
}

/* After a failure the core calls disconnect, and tries the next transport. */
static int example_connect(struct weft_conn *conn,
			   const struct weft_offer *offer, char *why)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = conn};

	if (offer->fd_count != 1) {
		snprintf(why, WEFT_REASON_SIZE,
			 "the peer is on another host, or another user's");
		return -FI_EHOSTUNREACH;
	}
	conn->read_fd = fcntl(offer->fds[0], F_DUPFD_CLOEXEC, 0);
	if (conn->read_fd < 0)
		return explain_errno(why, "dup");
	if (epoll_ctl(conn->iface->epoll_fd, EPOLL_CTL_ADD, conn->read_fd,
		      &event))
		return explain_errno(why, "epoll_ctl");
	return 0;
}

static void example_disconnect(struct weft_conn *conn)
{
	if (conn->read_fd >= 0) {
		/* Closing is not enough if a forked child has a copy. */
		epoll_ctl(conn->iface->epoll_fd, EPOLL_CTL_DEL, conn->read_fd,
			  NULL);
		close(conn->read_fd);
	}
	close(conn->write_fd);
	free(conn);
}

static void fail_with_errno(struct weft_conn *conn, const char *call)
{
	char why[WEFT_REASON_SIZE];

	host->fail(conn->peer, explain_errno(why, call), why);
}

static int example_send(struct weft_conn *conn,
			const struct weft_header *header, const void *payload,
			size_t length)
{
	struct iovec parts[] = {
		{(void *)header, sizeof(*header)},
		{(void *)payload, length},
	};
	struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};

	if (sendmsg(conn->write_fd, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
		return WEFT_DONE;
	/* A closed peer is left for poll to report, after its last frames. */
	if (errno != EAGAIN && errno != EPIPE && errno != ECONNRESET)
		fail_with_errno(conn, "sendmsg");
	return WEFT_RETRY;
}

/* Returns 1 if it delivered a frame. */
static int receive(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;
	ssize_t size = recv(conn->read_fd, &iface->frame, sizeof(iface->frame),
			    MSG_DONTWAIT);

	if (size >= (ssize_t)sizeof(iface->frame.header)) {
		host->deliver(conn->peer, &iface->frame.header,
			      iface->frame.payload,
			      size - sizeof(iface->frame.header));
		return 1;
	}
	if (size >= 0)
		host->fail(conn->peer, -FI_ECONNRESET, "the peer has closed");
	else if (errno != EAGAIN)
		fail_with_errno(conn, "recv");
	return 0;
}

static int example_poll(struct weft_iface *iface)
{
	struct epoll_event events[BATCH];
	int ready = epoll_wait(iface->epoll_fd, events, BATCH, 0);
	int count = 0;

	for (int i = 0; i < ready; i++)
		for (int n = 0; n < BATCH && receive(events[i].data.ptr); n++)
			count++;
	return count;
}

const struct weft_transport_ops weft_transport = {
	.abi = WEFT_TRANSPORT_ABI,
	.size = sizeof(struct weft_transport_ops),
	.query = example_query,
	.open = example_open,
	.close = example_close,
	.prepare = example_prepare,
	.connect = example_connect,
	.disconnect = example_disconnect,
	.send = example_send,
	.poll = example_poll,
};
