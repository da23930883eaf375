/* A peer's handshake socket, once a connection is made.  Its closing tells of
 * the peer's death, and it carries what must not wait behind frames.  If a
 * transport has adopted it, frames carry that too. */
#ifndef WEFT_EP_PEER_CM_H
#define WEFT_EP_PEER_CM_H

#include "ep/ep.h"

void weft_peer_doorbell(struct weft_peer *peer);
/* weft_host.has_hung_up. */
int weft_peer_has_hung_up(struct weft_peer *peer);
/* A peer with a socket that is running answers, which sets `pong_at`. */
void weft_peer_ping(struct weft_peer *peer);
void weft_peer_send_bye(struct weft_peer *peer, const struct weft_bye *bye);
void weft_peer_on_bye(struct weft_peer *peer, const struct weft_bye *bye);
/* Descriptors travel ahead of the frame that speaks of them. */
int weft_peer_send_fds(struct weft_peer *peer, const int *fds, int count);
bool weft_peer_take_fds(struct weft_peer *peer, struct weft_fds *fds);
/* Acts on a message that may come at any time.  Returns false for other
 * messages. */
bool weft_peer_handle_cm_msg(struct weft_peer *peer);
void weft_peer_read_sock(struct weft_peer *peer);
void weft_peer_close_sock(struct weft_peer *peer);
/* weft_host.interface. */
int weft_peer_interface(struct weft_peer *peer, char *name);
void weft_peer_on_cm_frame(struct weft_peer *peer,
			   const struct weft_frame *frame);
/* Fails the peer, whose socket is of no more use. */
void weft_peer_lose_sock(struct weft_peer *peer, int status, const char *why);

#endif
