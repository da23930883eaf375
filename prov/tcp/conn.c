/* Making and ending connections. */
#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "tcp.h"

enum {
	NEAR_MICROSECONDS = 1000
};

static const uint32_t version = TCP_VERSION;

int tcp_prepare(struct weft_iface *iface, struct weft_peer *peer,
		struct weft_offer *offer, struct weft_conn **result, char *why)
{
	struct weft_conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return weft_explain_memory(why, "allocate a connection");
	conn->iface = iface;
	conn->peer = peer;
	conn->input = conn->output = -1;
	memcpy(offer->data, &version, sizeof(version));
	offer->length = sizeof(version);
	*result = conn;
	return 0;
}

int tcp_connect(struct weft_conn *conn, const struct weft_offer *offer,
		char *why)
{
	if (offer->length != sizeof(version) ||
	    memcmp(offer->data, &version, sizeof(version)) != 0)
		return weft_explain(why, -FI_EINVAL,
				    "the peer's offer is malformed, or from "
				    "another version or architecture");
	return 0;
}

/* BBR paces its packets with a timer, for the sake of long paths.  On a short
 * one Reno, which needs no privilege, has 20 to 30% more bandwidth.  Its window
 * opens more slowly, so connections without long transfers stay as they are. */
void tcp_conn_suit_bulk(struct weft_conn *conn)
{
	const int fd = conn->output;
	static const char reno[] = "reno";
	struct tcp_info info = {0};
	char name[16] = "";

	if (conn->suits_bulk || conn->iface->keep_bbr)
		return;
	conn->suits_bulk = true;
	if (!getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name,
			&(socklen_t){sizeof(name) - 1}) &&
	    !strncmp(name, "bbr", 3) &&
	    !getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info,
			&(socklen_t){sizeof(info)}) &&
	    info.tcpi_min_rtt < NEAR_MICROSECONDS)
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, reno, strlen(reno));
}

int tcp_adopt(struct weft_conn *conn, int input, int output, char *why)
{
	int ret;

	conn->input = input;
	conn->output = output;
	conn->iface->watched++;
	ret = tcp_watch(conn);
	errno = -ret;
	return ret ? weft_explain_memory(why, "watch the socket") : 0;
}

static void end(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	if (conn->ended || conn->input < 0)
		return;
	conn->ended = true;
	if (iface->hot == conn)
		iface->hot = NULL;
	else
		iface->watched--;
	tcp_watch(conn);
}

void tcp_conn_fail(struct weft_conn *conn, int status, const char *why)
{
	end(conn);
	conn->iface->host->fail(conn->peer, status, why);
}

void tcp_disconnect(struct weft_conn *conn)
{
	end(conn);
	tcp_outbox_close(conn);
	free(conn->parser.payload);
	free(conn);
}
