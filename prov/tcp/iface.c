/* An endpoint's interface: polling its sockets, and sleeping on them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tcp.h"

enum {
	EVENT_BATCH = 16,
	/* While the hot connection has news, epoll is asked at one poll in so
	 * many. */
	EPOLL_SHARE = 4,
	/* After such a streak the hot connection leaves the epoll set, which
	 * spares its packets the wake-up call: 5% of the latency. */
	UNWATCHED_STREAK = 32,
};

int tcp_open(struct weft_route *route, uint64_t endpoint,
	     struct weft_transport_info *info, struct weft_iface **result,
	     char *why)
{
	struct weft_iface *iface = malloc(sizeof(*iface));
	int ret;

	if (!iface)
		return weft_explain_memory(why, "allocate an interface");
	memset(iface, 0, offsetof(struct weft_iface, inbox));
	iface->route = route;
	iface->host = info->host;
	iface->flusher.timer_fd = -1;
	iface->host->setting_switch("tcp_keep_bbr", &iface->keep_bbr, why);
	iface->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (iface->epoll_fd < 0) {
		ret = weft_explain_memory(why, "make an epoll set");
		free(iface);
		return ret;
	}
	pthread_mutex_init(&iface->mutex, NULL);
	tcp_process_add(iface);
	ret = iface->host->watch(route, iface->epoll_fd);
	if (ret) {
		tcp_close(iface);
		return weft_explain(why, ret, "cannot sleep on its sockets");
	}
	*result = iface;
	return 0;
}

void tcp_close(struct weft_iface *iface)
{
	tcp_process_remove(iface);
	tcp_flusher_stop(iface);
	iface->host->unwatch(iface->route, iface->epoll_fd);
	close(iface->epoll_fd);
	pthread_mutex_destroy(&iface->mutex);
	free(iface->spare);
	free(iface);
}

static int set_events(struct weft_conn *conn, int fd, uint32_t *current,
		      uint32_t wanted)
{
	struct epoll_event event = {.events = wanted, .data.ptr = conn};
	int operation = !wanted	   ? EPOLL_CTL_DEL
			: *current ? EPOLL_CTL_MOD
				   : EPOLL_CTL_ADD;

	if (wanted == *current)
		return 0;
	if (epoll_ctl(conn->iface->epoll_fd, operation, fd, &event))
		return errno == ENOSPC ? -FI_ENOMEM : -errno;
	*current = wanted;
	return 0;
}

int tcp_watch(struct weft_conn *conn)
{
	const struct weft_iface *iface = conn->iface;
	bool unwatched =
		conn == iface->hot && iface->streak >= UNWATCHED_STREAK;
	uint32_t input = conn->ended || unwatched ? 0 : EPOLLIN;
	uint32_t output = conn->blocked && !conn->ended ? EPOLLOUT : 0;
	int ret;

	if (conn->input == conn->output)
		return set_events(conn, conn->input, &conn->input_events,
				  input | output);
	ret = set_events(conn, conn->input, &conn->input_events, input);
	return ret ? ret
		   : set_events(conn, conn->output, &conn->output_events,
				output);
}

/* Has epoll tell of the hot connection again. */
static void end_streak(struct weft_iface *iface)
{
	int ret;

	iface->streak = 0;
	ret = iface->hot ? tcp_watch(iface->hot) : 0;
	if (ret)
		tcp_conn_fail(iface->hot, ret, "cannot watch its socket");
}

static void make_hot(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	end_streak(iface);
	iface->watched -= !iface->hot;
	iface->hot = conn;
}

static WEFT_NOINLINE int poll_watched(struct weft_iface *iface)
{
	struct epoll_event events[EVENT_BATCH];
	int count = epoll_wait(iface->epoll_fd, events, EVENT_BATCH, 0);
	int found = 0;

	for (int i = 0; i < count; i++) {
		struct weft_conn *conn = events[i].data.ptr;

		if (conn->blocked && events[i].events & ~EPOLLIN)
			found += tcp_flush(conn);
		if (conn->ended || !(events[i].events & ~EPOLLOUT))
			continue;
		if (conn != iface->hot)
			make_hot(conn);
		found += tcp_receive(conn);
	}
	return found;
}

static int poll_hot(struct weft_iface *iface)
{
	int found = tcp_receive(iface->hot);

	if (found && iface->streak < UNWATCHED_STREAK &&
	    ++iface->streak == UNWATCHED_STREAK && iface->hot)
		tcp_watch(iface->hot);
	return found;
}

int tcp_poll(struct weft_iface *iface)
{
	int found = 0, heard;

	iface->polls++;
	iface->polling = true;
	if (!LIST_EMPTY(&iface->dirty))
		found = tcp_flush_dirty(iface);
	heard = iface->hot ? poll_hot(iface) : 0;
	if ((iface->watched || (iface->hot && iface->hot->blocked)) &&
	    (!heard || iface->polls % EPOLL_SHARE == 0))
		heard += poll_watched(iface);
	if (!LIST_EMPTY(&iface->dirty))
		found += tcp_flush_dirty(iface);
	iface->polling = false;
	return found + heard;
}

int tcp_arm(struct weft_iface *iface)
{
	if (!LIST_EMPTY(&iface->dirty))
		return WEFT_RETRY;
	end_streak(iface);
	return 0;
}
