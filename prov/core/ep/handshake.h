/*
 * The handshake, by which two endpoints agree on a transport and connect.
 * cm/cm_msg.h has its messages, and cm/listener.h authenticates the requests.
 */
#ifndef WEFT_EP_HANDSHAKE_H
#define WEFT_EP_HANDSHAKE_H

#include "cm/dial.h"
#include "ep/ep.h"

enum {
	WEFT_ATTEMPT_REASONS = 4 * WEFT_REASON_SIZE
};

/* The connecting side, in handshake_connect.c and handshake_dial.c. */

/* Connects, unless that is under way or done.  A peer that has failed is tried
 * again, after a back-off. */
void weft_handshake_start(struct weft_peer *peer);
/* Begins an attempt now.  With `unasked`, no operation waits for the result. */
void weft_handshake_connect(struct weft_peer *peer, bool unasked);
/* Goes on with a socket on which the peer's application has accepted us. */
void weft_handshake_continue(struct weft_peer *peer, struct weft_cm_sock *sock);
/* The cache has given a peer that waited its turn. */
void weft_handshake_resume(struct weft_peer *peer);
void weft_handshake_end_attempt(struct weft_peer *peer);
/* Closes the peer's socket, and any that race to be it. */
void weft_handshake_hang_up(struct weft_peer *peer);
/* Whether our HELLO is out and unanswered. */
bool weft_handshake_has_called(const struct weft_peer *peer);
/* When both sides dial, the call of the lower incarnation goes ahead. */
bool weft_handshake_outranks(struct weft_peer *peer,
			     const struct weft_hello *hello);
void weft_handshake_read_reply(struct weft_peer *peer,
			       struct weft_cm_sock *sock);
void weft_handshake_on_timer(struct weft_peer *peer);
void weft_handshake_transport_failed(struct weft_peer *peer, const char *why);

/* The accepting side, in handshake_accept.c. */

/* weft_listener.on_request. */
void weft_handshake_accept(struct weft_listener *listener,
			   struct weft_conn_request *request);
/* Takes the request's socket, and awaits the first offer.  The caller answers.
 */
void weft_handshake_admit(struct weft_peer *peer,
			  const struct weft_conn_request *request);
void weft_handshake_read_offer(struct weft_peer *peer);
/* weft_host.accept, for a transport that needs no socket. */
struct weft_peer *weft_handshake_accept_direct(struct weft_route *route,
					       struct weft_conn *conn,
					       const void *greeting,
					       size_t length);

/* Both sides, in handshake.c. */

/* Sets up a dial from the endpoint, but for its name, owner and greeting. */
void weft_handshake_init_dial(const struct weft_ep *ep, struct weft_dial *dial);

/* Polls the route first: the peer may have sent its first frames and closed. */
bool weft_handshake_is_pending(struct weft_peer *peer);
/* The peer's first frame has come, so the route works. */
void weft_handshake_finish(struct weft_peer *peer);
/* Ends the peer's connection or handshake, and leaves it connecting. */
void weft_handshake_make_way(struct weft_peer *peer);
/* The first step of that, for a peer that is held.  It polls the transport, so
 * an accepted call may end the attempt of any other peer. */
void weft_handshake_end_connection(struct weft_peer *peer);

/* Opens the route and attaches a new connection.  Close the offer afterwards.
 */
int weft_offer_prepare(struct weft_peer *peer, struct weft_route *route,
		       struct weft_offer *offer, char *why);
void weft_offer_close(struct weft_offer *offer);
int weft_offer_send(struct weft_peer *peer, enum weft_cm_msg_type type,
		    const struct weft_offer *offer, char *why);
/* The transport's connect.  It may change the offer's data. */
int weft_offer_connect(struct weft_peer *peer, struct weft_offer *offer,
		       char *why);
/* Connects with the offer in the socket's current message. */
int weft_offer_take(struct weft_peer *peer, char *why);
/* Whether one of those failed for want of something that may come free.  Its
 * connection is detached by now. */
bool weft_offer_met_shortage(const struct weft_route *route, int status);
/* Makes room.  Returns false if that has not helped for FI_WEFT_TIMEOUT. */
bool weft_offer_relieve(struct weft_ep *ep, const struct weft_route *route,
			int status);

#endif
