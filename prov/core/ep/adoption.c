#include "ep/adoption.h"

#include <sys/socket.h>

#include "base/fork.h"
#include "base/log.h"
#include "ep/control.h"
#include "ep/peer_cm.h"
#include "ep/rails.h"

#define SILENCE_CHECK_LEAST (250 * WEFT_MS)

static int lend_loop(struct weft_peer *peer, char *why)
{
	int *loop = peer->conn.loop;

	if (weft_fd_adopt_pair(loop))
		return weft_explain_errno(why, "make a socket pair");
	return weft_peer_transport(peer)->adopt(peer->conn.handle, loop[0],
						loop[1], why);
}

int weft_peer_lend_sock(struct weft_peer *peer, char *why)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);
	struct weft_cm_sock *sock = peer->sock;
	int ret;

	if (!ops->adopt)
		return 0;
	if (!sock)
		return lend_loop(peer, why);
	ret = ops->adopt(peer->conn.handle, sock->fd, sock->fd, why);
	if (ret)
		return ret;
	weft_cm_sock_ignore(sock);
	sock->adopted = true;
	return 0;
}

void weft_peer_reclaim_sock(struct weft_peer *peer)
{
	weft_fd_close(peer->conn.loop[0]);
	weft_fd_close(peer->conn.loop[1]);
	if (weft_peer_is_lent(peer) && peer->state == WEFT_PEER_CONNECTING)
		weft_cm_sock_reclaim(peer->sock);
}

void weft_peer_end_stream(struct weft_peer *peer, int status, const char *why)
{
	/* The handshake reads the end for itself, outside this callback. */
	if (peer->state == WEFT_PEER_CONNECTING) {
		shutdown(peer->sock->fd, SHUT_RDWR);
		weft_cm_sock_reclaim(peer->sock);
		return;
	}
	weft_peer_lose_sock(peer, status, why);
	if (peer->state == WEFT_PEER_DRAINING)
		weft_peer_stop_draining(peer);
}

void weft_peers_plan_silence_check(struct weft_ep *ep, uint64_t within)
{
	within = weft_min(within, weft_max(ep->domain->settings.timeout / 8,
					   SILENCE_CHECK_LEAST));
	ep->silence_due = weft_min(ep->silence_due, weft_now() + within);
	weft_control_wake_by(ep, ep->silence_due);
}

static void plan_silence_check(struct weft_peer *peer)
{
	weft_peers_plan_silence_check(peer->ep, weft_peer_can_fail_over(peer)
							? WEFT_RAIL_CHECK
							: WEFT_NEVER);
}

void weft_peer_establish_sock(struct weft_peer *peer)
{
	peer->sock->state = WEFT_SOCK_ESTABLISHED;
	if (!weft_peer_is_lent(peer) || peer->sock->local)
		return;
	weft_tcp_allow_stalls(peer->sock->fd,
			      peer->ep->domain->settings.timeout);
	plan_silence_check(peer);
}

/* Returns 0, or why the peer's socket or sockets are of no more use. */
static int check_sockets(struct weft_peer *peer)
{
	uint64_t timeout = peer->ep->domain->settings.timeout;

	if (weft_peer_can_fail_over(peer))
		return weft_rails_check_sockets(peer->conn.handle, timeout);
	return weft_tcp_is_silent(peer->sock->fd, timeout, &peer->sock->news)
		       ? -FI_ETIMEDOUT
		       : 0;
}

void weft_peers_check_silence(struct weft_ep *ep)
{
	struct weft_peer *peer;

	ep->silence_due = WEFT_NEVER;
	TAILQ_FOREACH(peer, &ep->cache.connected, cached.link) {
		int ret;

		if (weft_peer_lost_sock(peer))
			weft_peer_check_pulse(peer);
		if (!weft_peer_is_lent(peer) || peer->sock->local)
			continue;
		plan_silence_check(peer);
		ret = check_sockets(peer);
		if (ret == -FI_ECONNRESET)
			weft_peer_end_stream(peer, ret,
					     "it closed its endpoint, or died");
		if (ret != -FI_ETIMEDOUT)
			continue;
		/* What we report as lost must not turn up later. */
		weft_tcp_discard_at_close(peer->sock->fd);
		weft_peer_fail(
			peer, -FI_ETIMEDOUT,
			"its host did not answer within FI_WEFT_TIMEOUT");
	}
}
