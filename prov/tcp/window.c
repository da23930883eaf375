/*
 * Which frames have left this host.  What the kernel still holds is lost if the
 * process dies and the peer then sends anything.  Asking costs a system call,
 * so the answer also says how much more will leave at once.
 */
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "tcp.h"

/* An idle connection's congestion window falls back to this. */
enum {
	INITIAL_SEGMENTS = 10
};

static uint64_t room_in(const struct tcp_info *info)
{
	uint64_t segments = info->tcpi_snd_cwnd < INITIAL_SEGMENTS
				    ? info->tcpi_snd_cwnd
				    : INITIAL_SEGMENTS;
	uint64_t window = segments * info->tcpi_snd_mss;
	uint64_t used = (uint64_t)info->tcpi_unacked * info->tcpi_snd_mss;

	if (info->tcpi_snd_wnd < used + window)
		return info->tcpi_snd_wnd > used ? info->tcpi_snd_wnd - used
						 : 0;
	return window;
}

static void ask_kernel(struct weft_conn *conn)
{
	struct tcp_window *window = &conn->window;
	struct tcp_info info = {0};

	/* A Unix socket holds nothing on this side. */
	if (getsockopt(conn->output, IPPROTO_TCP, TCP_INFO, &info,
		       &(socklen_t){sizeof(info)}))
		window->open_until = UINT64_MAX;
	else if (info.tcpi_notsent_bytes)
		window->open_until = window->written - info.tcpi_notsent_bytes;
	else
		window->open_until = window->written + room_in(&info);
}

size_t tcp_window_unsent(struct weft_conn *conn)
{
	struct tcp_window *window = &conn->window;

	if (window->written > window->open_until)
		ask_kernel(conn);
	if (window->written <= window->open_until) {
		window->frames_left = window->frames_written;
	} else if (window->mark <= window->open_until) {
		if (window->frames_at_mark > window->frames_left)
			window->frames_left = window->frames_at_mark;
		window->mark = window->written;
		window->frames_at_mark = window->frames_written;
	}
	return window->frames_written - window->frames_left;
}
