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

/* Has the transport adopt the socket, if it is one that does. */
int weft_peer_lend_sock(struct weft_peer *peer, char *why);
/* The transport has disconnected. */
void weft_peer_reclaim_sock(struct weft_peer *peer);
/* The first frame has crossed. */
void weft_peer_establish_sock(struct weft_peer *peer);
void weft_peer_on_cm_frame(struct weft_peer *peer,
			   const struct weft_frame *frame);
/* The transport has read the last from the socket that it adopted. */
void weft_peer_end_stream(struct weft_peer *peer, int status, const char *why);
/* Fails the peers whose adopted socket has heard nothing for FI_WEFT_TIMEOUT.
 */
void weft_peers_check_silence(struct weft_ep *ep);

#endif
