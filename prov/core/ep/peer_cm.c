#include "ep/peer_cm.h"

#include "base/log.h"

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

void weft_peer_doorbell(struct weft_peer *peer)
{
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
		peer->pinged =
			!weft_cm_sock_send_text(peer->sock, WEFT_CM_PING, "");
}

void weft_peer_send_bye(struct weft_peer *peer, const struct weft_bye *bye)
{
	if (peer->sock && peer->sock->state == WEFT_SOCK_ESTABLISHED)
		weft_cm_sock_send(peer->sock, WEFT_CM_BYE, bye, sizeof(*bye),
				  NULL, 0);
}

void weft_peer_on_bye(struct weft_peer *peer, const struct weft_bye *bye)
{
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

bool weft_peer_handle_cm_msg(struct weft_peer *peer)
{
	struct weft_cm_sock *sock = peer->sock;
	struct weft_bye bye;

	switch (sock->msg.type) {
	case WEFT_CM_FDS:
		return !weft_cm_sock_queue_fds(sock);
	case WEFT_CM_PING:
		weft_cm_sock_send_text(sock, WEFT_CM_PONG, "");
		return true;
	case WEFT_CM_PONG:
		peer->pinged = false;
		peer->pong_at = weft_now();
		return true;
	case WEFT_CM_BYE:
		if (sock->msg.length != sizeof(bye))
			return false;
		memcpy(&bye, sock->body, sizeof(bye));
		weft_peer_on_bye(peer, &bye);
		return true;
	default:
		return sock->msg.type == WEFT_CM_DOORBELL;
	}
}

static void lose_sock(struct weft_peer *peer, int status, const char *why)
{
	bool was_connected = peer->state == WEFT_PEER_CONNECTED;

	/* The peer takes our closing to mean that we have disconnected. */
	weft_cm_sock_ignore(peer->sock);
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

	for (int i = 0; !ret && i < READ_BATCH; i++) {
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
	if (!peer->sock || !peer->sock->local)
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
