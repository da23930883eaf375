/* Lanes that are TCP sockets.  The first is the handshake's. */
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "rail/layer.h"

/* A socket is given up after this much silence, if another has been heard from
 * within the second time. */
#define PATIENCE (2 * WEFT_SECOND)
#define RECENT WEFT_SECOND

/* The rail that has our end of the socket, or -1. */
static int rail_of(const struct weft_pd *pd, int fd)
{
	struct in6_addr ip;

	if (!weft_socket_ip(fd, true, &ip))
		return -1;
	for (size_t i = 0; i < pd->count; i++)
		if (!memcmp(pd->rails[i].label.address, &ip, sizeof(ip)))
			return (int)i;
	return -1;
}

static int adopt(struct rail_lane *lane, int input, int output, char *why)
{
	const struct weft_iface *iface = lane->conn->iface;
	int rail = rail_of(iface->pd, input);

	lane->fd = input;
	lane->rail = rail < 0 ? 0 : (uint8_t)rail;
	return iface->inner->adopt(lane->inner, input, output, why);
}

int rail_adopt(struct weft_conn *conn, int input, int output, char *why)
{
	/* A Unix socket crosses no NIC. */
	conn->single |= !weft_socket_ip(input, false, &(struct in6_addr){0});
	conn->handshake_fd = input;
	rail_lane_prove(conn->lanes);
	return adopt(conn->lanes, input, output, why);
}

size_t weft_rails_plan_sockets(const struct weft_conn *conn,
			       struct weft_rail_path *paths)
{
	struct weft_rail_label ours[WEFT_RAILS_MAX],
		theirs[WEFT_RAILS_MAX] = {0};
	const struct weft_pd *pd = conn->iface->pd;
	const struct weft_ips *ips = &conn->peer_ips;
	size_t our_count = 0, their_count = 0, count = 0;
	int partner[WEFT_RAILS_MAX];
	struct in6_addr reached;

	/* Behind a forwarded port its own addresses lead somewhere else. */
	if (conn->single ||
	    !weft_socket_ip(conn->handshake_fd, false, &reached) ||
	    !weft_ips_have(ips, &reached))
		return 0;
	for (size_t i = 0; i < pd->count; i++)
		if (i != conn->lanes->rail)
			ours[our_count++] = pd->rails[i].label;
	for (size_t i = 0; i < ips->count; i++)
		if (!IN6_ARE_ADDR_EQUAL(&ips->ip[i], &reached))
			memcpy(theirs[their_count++].address, &ips->ip[i],
			       sizeof(reached));
	rail_pair(ours, our_count, theirs, their_count, partner);
	for (size_t i = 0; i < our_count; i++) {
		struct weft_rail_path *path = &paths[count];

		if (partner[i] < 0)
			continue;
		memcpy(&path->from, ours[i].address, sizeof(reached));
		memcpy(&path->to, theirs[partner[i]].address, sizeof(reached));
		path->ticket =
			(struct weft_join_ticket){conn->peer_token, ++count};
	}
	return count;
}

void weft_rails_add_socket(struct weft_conn *conn, struct weft_cm_sock *sock,
			   const struct weft_join_ticket *ticket)
{
	uint64_t index = ticket ? ticket->lane : sock->ticket.lane;
	char why[WEFT_REASON_SIZE];
	struct weft_offer offer;
	struct rail_lane *lane;
	int ret;

	if (!conn->iface->pd->sockets || !weft_rails_can_fail_over(conn) ||
	    index >= conn->iface->pd->count || conn->lanes[index].fd >= 0 ||
	    (ticket && ticket->token != conn->token)) {
		weft_inform("dropped a socket that fits no connection's rails");
		weft_cm_sock_free(sock);
		return;
	}
	lane = &conn->lanes[index];
	lane->sock = sock;
	lane->fd = sock->fd;
	weft_cm_sock_ignore(sock);
	/* Such a transport's offer names nothing but its version. */
	ret = rail_lane_prepare(lane, &offer, why);
	if (!ret)
		ret = conn->iface->inner->connect(lane->inner, &offer, why);
	if (!ret)
		ret = adopt(lane, sock->fd, sock->fd, why);
	lane->state = RAIL_UNPROVED;
	if (ret)
		rail_lane_fail(lane, ret, why);
	lane->owes_state = true;
	rail_schedule(conn);
}

/* The core goes on asking the handshake's descriptor whether the peer has hung
 * up and what it has acknowledged.  So once that socket is lost, the descriptor
 * stands for the main lane's. */
void rail_socket_discard(struct rail_lane *lane)
{
	struct weft_conn *conn = lane->conn;

	if (lane->fd < 0)
		return;
	weft_tcp_discard_at_close(lane->fd);
	if (lane->sock)
		weft_cm_sock_free(lane->sock);
	lane->sock = NULL;
	if (!conn->lanes->inner)
		dup3(conn->main->fd, conn->handshake_fd, O_CLOEXEC);
}

static bool is_silent(struct rail_lane *lane, uint64_t timeout)
{
	return weft_tcp_is_silent(lane->fd, timeout, &lane->news);
}

int weft_rails_check_sockets(struct weft_conn *conn, uint64_t timeout)
{
	bool heard = false, hopeless = true;
	unsigned int silent = 0;

	if (conn->owes_news)
		rail_announce(conn);
	RAIL_EACH_LANE(lane, conn) {
		if (lane->state != RAIL_UP)
			continue;
		if (is_silent(lane, PATIENCE))
			silent |= 1U << (lane - conn->lanes);
		else
			hopeless = false;
	}
	if (!silent)
		return 0;
	RAIL_EACH_LANE(lane, conn) {
		if (lane->state != RAIL_UP)
			continue;
		heard |= weft_tcp_quiet_for(lane->fd) < RECENT;
		hopeless &= conn->was_reset || is_silent(lane, timeout);
	}
	if (hopeless) {
		/* What the core reports as lost must not turn up later. */
		RAIL_EACH_LANE(lane, conn)
			if (lane->sock)
				weft_tcp_discard_at_close(lane->fd);
		return conn->was_reset ? -FI_ECONNRESET : -FI_ETIMEDOUT;
	}
	/* If all are silent, the outage may be short and anywhere.  Traffic on
	 * the idle ones finds that out. */
	RAIL_EACH_LANE(lane, conn) {
		if (!(silent >> (lane - conn->lanes) & 1))
			lane->owes_state = true;
		else if (heard)
			rail_lane_fail(lane, -FI_ETIMEDOUT,
				       "nothing has come through it for 2 s");
	}
	rail_schedule(conn);
	return 0;
}
