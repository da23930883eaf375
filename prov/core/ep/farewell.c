#include "ep/farewell.h"

#include <poll.h>

#include "base/fork.h"
#include "ep/adoption.h"
#include "ep/attempt.h"
#include "ep/delivery.h"
#include "ep/identity.h"
#include "ep/peer_cm.h"

void weft_farewell_send(struct weft_peer *peer, enum weft_bye_reason reason,
			uint64_t deadline)
{
	struct pollfd event = {.events = POLLOUT};
	struct weft_farewell farewell;
	uint64_t now = weft_now();

	if (!weft_peer_is_connected(peer) || !weft_peer_is_lent(peer) ||
	    peer->behind_nat || !weft_peer_transport(peer)->unsent ||
	    !weft_peer_transport(peer)->unsent(peer->conn.handle))
		return;
	farewell = (struct weft_farewell){weft_attempt_hello(peer),
					  weft_delivery_make_bye(peer, reason)};
	event.fd = peer->sock->local ? weft_connect_unix(&peer->dial_name)
				     : weft_connect_tcp(&peer->sock->ip,
							peer->dial_name.port);
	if (event.fd >= 0 &&
	    poll(&event, 1, (int)((weft_max(deadline, now) - now) / WEFT_MS)) >
		    0)
		weft_cm_sock_send(&(struct weft_cm_sock){.fd = event.fd},
				  WEFT_CM_FAREWELL, &farewell, sizeof(farewell),
				  NULL, 0);
	weft_fd_close(event.fd);
}

void weft_farewell_take(struct weft_ep *ep,
			const struct weft_conn_request *request)
{
	const struct weft_hello *hello = &request->hello;
	struct weft_peer *peer =
		weft_peer_with_incarnation(ep, hello->incarnation);
	struct weft_farewell farewell;

	if (!peer)
		peer = weft_peer_named(ep, &hello->from);
	if (!peer)
		return;
	weft_peer_hold(peer);
	memcpy(&farewell, request->sock->body, sizeof(farewell));
	if (peer->stream.incarnation == hello->incarnation) {
		weft_peer_on_bye(peer, &farewell.bye);
		/* The end of its stream has come first. */
		if (!peer->conn.opened)
			weft_delivery_close(peer);
	}
	weft_peer_drop(peer);
}
