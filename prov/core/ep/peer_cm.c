#include "ep/peer_cm.h"

#include <sys/socket.h>

#include "base/fork.h"
#include "base/log.h"
#include "cm/interfaces.h"
#include "cm/network.h"
#include "ep/control.h"
#include "ep/frame.h"
#include "ep/park.h"

/* Frames that a dead peer's kernel still holds may have to be resent. */
#define SOCKET_GRACE WEFT_SECOND
#define SILENCE_CHECK_LEAST (250 * WEFT_MS)

enum {
	READ_BATCH = 256
};

void weft_peer_close_sock(struct weft_peer *peer)
{
	if (peer->sock)
		weft_cm_sock_free(peer->sock);
	peer->sock = NULL;
}

static bool is_lent(const struct weft_peer *peer)
{
	return peer->sock && peer->sock->adopted;
}

/* Returns whether it was sent. */
static bool send_msg(struct weft_peer *peer, enum weft_cm_msg_type type,
		     const void *body, size_t length)
{
	struct weft_header header = weft_frame(WEFT_FRAME_CM, 0, type, 0, 0);

	if (!is_lent(peer))
		return !weft_cm_sock_send(peer->sock, type, body, length, NULL,
					  0);
	/* There is no later chance for a BYE. */
	if (type == WEFT_CM_BYE)
		return weft_frame_send(peer, header, body, length) == WEFT_DONE;
	weft_frame_send_control(peer, header, body, length);
	return true;
}

void weft_peer_doorbell(struct weft_peer *peer)
{
	if (is_lent(peer))
		return;
	/* A full socket is already ringing. */
	if (peer->sock)
		weft_cm_sock_send(peer->sock, WEFT_CM_DOORBELL, NULL, 0, NULL,
				  0);
	else
		weft_client_kick(&peer->ep->async.client);
}

int weft_peer_has_hung_up(struct weft_peer *peer)
{
	return peer->hung_up ||
	       (peer->sock && weft_cm_sock_is_closed(peer->sock));
}

void weft_peer_ping(struct weft_peer *peer)
{
	if (peer->sock && peer->state == WEFT_PEER_CONNECTED && !peer->pinged)
		peer->pinged = send_msg(peer, WEFT_CM_PING, NULL, 0);
}

void weft_peer_send_bye(struct weft_peer *peer, const struct weft_bye *bye)
{
	if (peer->sock && peer->sock->state == WEFT_SOCK_ESTABLISHED)
		send_msg(peer, WEFT_CM_BYE, bye, sizeof(*bye));
}

void weft_peer_on_bye(struct weft_peer *peer, const struct weft_bye *bye)
{
	if (bye->reason == WEFT_BYE_PARK)
		weft_park_on_bye(peer);
	if (bye->reason >= peer->bye.reason && bye->reason <= WEFT_BYE_CLOSE)
		peer->bye = *bye;
	/* The transport or the socket may have told us first, and less
	 * precisely. */
	if (peer->state == WEFT_PEER_DRAINING &&
	    bye->reason == WEFT_BYE_CLOSE && peer->error != -FI_ESHUTDOWN) {
		peer->state = WEFT_PEER_CONNECTED;
		free(peer->why);
		peer->why = NULL;
		weft_peer_fail(peer, -FI_ESHUTDOWN, "it closed its endpoint");
	}
}

static bool handle_msg(struct weft_peer *peer, uint32_t type, const void *body,
		       size_t length)
{
	struct weft_bye bye;

	switch (type) {
	case WEFT_CM_PING:
		send_msg(peer, WEFT_CM_PONG, NULL, 0);
		return true;
	case WEFT_CM_PONG:
		peer->pinged = false;
		peer->pong_at = weft_now();
		return true;
	case WEFT_CM_BYE:
		if (length != sizeof(bye))
			return false;
		memcpy(&bye, body, sizeof(bye));
		weft_peer_on_bye(peer, &bye);
		return true;
	default:
		return type == WEFT_CM_DOORBELL;
	}
}

bool weft_peer_handle_cm_msg(struct weft_peer *peer)
{
	struct weft_cm_sock *sock = peer->sock;

	if (sock->msg.type == WEFT_CM_FDS)
		return !weft_cm_sock_queue_fds(sock);
	return handle_msg(peer, sock->msg.type, sock->body, sock->msg.length);
}

void weft_peer_on_cm_frame(struct weft_peer *peer,
			   const struct weft_frame *frame)
{
	if (!is_lent(peer) || !handle_msg(peer, weft_frame_id(frame->header),
					  frame->payload, frame->length))
		weft_peer_reject(peer, "a malformed handshake message");
}

static void lose_sock(struct weft_peer *peer, int status, const char *why)
{
	bool was_connected = peer->state == WEFT_PEER_CONNECTED;

	/* The peer takes our closing to mean that we have disconnected. */
	weft_cm_sock_ignore(peer->sock);
	if (was_connected && peer->conn.parking == WEFT_PARKING_DONE)
		return;
	peer->hung_up |= status == -FI_ECONNRESET;
	if (peer->bye.reason == WEFT_BYE_CLOSE)
		weft_peer_fail(peer, -FI_ESHUTDOWN, "it closed its endpoint");
	else
		weft_peer_fail(peer, status, "%s", why);
	/* Even a peer that closed may have frames on the way.  One that only
	 * disconnected has given them up. */
	if (!was_connected || !peer->hung_up ||
	    peer->bye.reason == WEFT_BYE_DISCONNECT ||
	    peer->conn.flags & WEFT_TRANSPORT_SEND_DELIVERS)
		return;
	weft_peer_set_timer(peer, weft_now() + WEFT_DRAIN_GRACE);
	if (peer->conn.flags & WEFT_TRANSPORT_SOCKET)
		peer->drain_until = weft_now() + SOCKET_GRACE;
	peer->drain_count = peer->stream.received;
}

void weft_peer_read_sock(struct weft_peer *peer)
{
	char why[WEFT_REASON_SIZE];
	int ret = 0;

	for (int i = 0; !ret && !is_lent(peer) && i < READ_BATCH; i++) {
		ret = weft_cm_sock_read(peer->sock, why);
		if (!ret && !weft_peer_handle_cm_msg(peer))
			ret = weft_explain(
				why, -FI_ECONNABORTED,
				"it broke off with handshake message %u",
				peer->sock->msg.type);
	}
	if (ret && ret != -FI_EAGAIN)
		lose_sock(peer, ret, why);
}

int weft_peer_send_fds(struct weft_peer *peer, const int *fds, int count)
{
	if (!peer->sock || !peer->sock->local || is_lent(peer))
		return -FI_ENOSYS;
	return weft_cm_sock_send(peer->sock, WEFT_CM_FDS, NULL, 0, fds, count);
}

bool weft_peer_take_fds(struct weft_peer *peer, struct weft_fds *fds)
{
	for (int i = 0; peer->sock && i < READ_BATCH; i++) {
		if (weft_cm_sock_take_fds(peer->sock, fds))
			return true;
		weft_peer_read_sock(peer);
	}
	return false;
}

int weft_peer_interface(struct weft_peer *peer, char *name)
{
	const struct weft_ips *ips = &peer->ep->listener.ips;
	struct in6_addr ip = ips->ip[0];

	if (!(peer->sock && weft_socket_ip(peer->sock->fd, true, &ip)) &&
	    !ips->count)
		return -FI_ENODEV;
	return weft_interface_name(&ip, name) ? 0 : -FI_ENODEV;
}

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
	if (is_lent(peer) && peer->state == WEFT_PEER_CONNECTING)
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
	lose_sock(peer, status, why);
	if (peer->state == WEFT_PEER_DRAINING)
		weft_peer_stop_draining(peer);
}

static void plan_silence_check(struct weft_ep *ep)
{
	if (ep->silence_due != WEFT_NEVER)
		return;
	ep->silence_due =
		weft_now() +
		weft_max(ep->domain->settings.timeout / 8, SILENCE_CHECK_LEAST);
	weft_control_wake_by(ep, ep->silence_due);
}

void weft_peer_establish_sock(struct weft_peer *peer)
{
	peer->sock->state = WEFT_SOCK_ESTABLISHED;
	if (!is_lent(peer) || peer->sock->local)
		return;
	weft_tcp_allow_stalls(peer->sock->fd,
			      peer->ep->domain->settings.timeout);
	plan_silence_check(peer->ep);
}

void weft_peers_check_silence(struct weft_ep *ep)
{
	struct weft_peer *peer;

	ep->silence_due = WEFT_NEVER;
	TAILQ_FOREACH(peer, &ep->cache.connected, cached.link) {
		if (!is_lent(peer) || peer->sock->local)
			continue;
		plan_silence_check(ep);
		if (!weft_tcp_is_silent(peer->sock->fd,
					ep->domain->settings.timeout,
					&peer->sock->news))
			continue;
		/* What we report as lost must not turn up later. */
		weft_tcp_discard_at_close(peer->sock->fd);
		weft_peer_fail(
			peer, -FI_ETIMEDOUT,
			"its host did not answer within FI_WEFT_TIMEOUT");
	}
}
