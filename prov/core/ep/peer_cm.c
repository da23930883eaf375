#include "ep/peer_cm.h"

#include "base/log.h"
#include "cm/interfaces.h"
#include "cm/network.h"
#include "ep/adoption.h"
#include "ep/frame.h"
#include "ep/park.h"
#include "ep/rails.h"

/* Frames that a dead peer's kernel still holds may have to be resent. */
#define SOCKET_GRACE WEFT_SECOND

enum {
	READ_BATCH = 256
};

void weft_peer_close_sock(struct weft_peer *peer)
{
	if (peer->sock)
		weft_cm_sock_free(peer->sock);
	peer->sock = NULL;
}

/* Returns whether it was sent. */
static bool send_msg(struct weft_peer *peer, enum weft_cm_msg_type type,
		     const void *body, size_t length)
{
	struct weft_header header = weft_frame(WEFT_FRAME_CM, 0, type, 0, 0);

	/* The socket may be dead, and not yet missed. */
	if (peer->sock && type != WEFT_CM_BYE && weft_peer_may_lose_sock(peer))
		weft_frame_send_control(peer, header, body, length);
	if (peer->sock && !weft_peer_is_lent(peer))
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
	if (weft_peer_is_lent(peer))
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
	if ((peer->sock || weft_peer_lost_sock(peer)) &&
	    peer->state == WEFT_PEER_CONNECTED && !peer->pinged)
		peer->pinged = send_msg(peer, WEFT_CM_PING, NULL, 0);
}

void weft_peer_send_bye(struct weft_peer *peer, const struct weft_bye *bye)
{
	if ((peer->sock || weft_peer_lost_sock(peer)) && peer->conn.sent_open)
		send_msg(peer, WEFT_CM_BYE, bye, sizeof(*bye));
	if (bye->reason == WEFT_BYE_PARK && weft_peer_may_lose_sock(peer))
		weft_peer_repeat_bye(peer, bye);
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
	case WEFT_CM_DOORBELL:
		peer->ep->async.rung = true;
		return true;
	default:
		return false;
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
	uint32_t type = weft_frame_id(frame->header);

	if (type == WEFT_CM_SOCKET_LOST && weft_peer_on_sock_lost(peer))
		return;
	if (!(weft_peer_is_lent(peer) || peer->conn.flags & WEFT_ON_RAILS) ||
	    !handle_msg(peer, type, frame->payload, frame->length))
		weft_peer_reject(peer, "a malformed handshake message");
}

void weft_peer_lose_sock(struct weft_peer *peer, int status, const char *why)
{
	bool was_connected = peer->state == WEFT_PEER_CONNECTED;

	/* The peer takes our closing to mean that we have disconnected. */
	weft_cm_sock_ignore(peer->sock);
	if (was_connected && peer->conn.parking == WEFT_PARKING_DONE)
		return;
	if (weft_error_is_outage(status) && weft_peer_outlive_sock(peer, why))
		return;
	peer->hung_up |= status == -FI_ECONNRESET;
	if (peer->bye.reason == WEFT_BYE_CLOSE)
		weft_peer_fail(peer, -FI_ESHUTDOWN, "it closed its endpoint");
	else
		weft_peer_fail(peer, status, "%s",
			       peer->bye.reason == WEFT_BYE_EXIT
				       ? "its process exited"
				       : why);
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

	for (int i = 0; !ret && !weft_peer_is_lent(peer) && i < READ_BATCH;
	     i++) {
		ret = weft_cm_sock_read(peer->sock, why);
		if (!ret && !weft_peer_handle_cm_msg(peer))
			ret = weft_explain(
				why, -FI_ECONNABORTED,
				"it broke off with handshake message %u",
				peer->sock->msg.type);
	}
	if (ret && ret != -FI_EAGAIN)
		weft_peer_lose_sock(peer, ret, why);
}

int weft_peer_send_fds(struct weft_peer *peer, const int *fds, int count)
{
	if (!peer->sock || !peer->sock->local || weft_peer_is_lent(peer))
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
