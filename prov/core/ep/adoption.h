/* Lending a peer's handshake socket to a transport that carries on over it. */
#ifndef WEFT_EP_ADOPTION_H
#define WEFT_EP_ADOPTION_H

#include "ep/ep.h"

static inline bool weft_peer_is_lent(const struct weft_peer *peer)
{
	return peer->sock && peer->sock->adopted;
}

/* Has the transport adopt the socket, if it is one that does. */
int weft_peer_lend_sock(struct weft_peer *peer, char *why);
/* The transport has disconnected. */
void weft_peer_reclaim_sock(struct weft_peer *peer);
/* The first frame has crossed. */
void weft_peer_establish_sock(struct weft_peer *peer);
/* The transport has read the last from the socket that it adopted. */
void weft_peer_end_stream(struct weft_peer *peer, int status, const char *why);
/* Has the next function called within that time. */
void weft_peers_plan_silence_check(struct weft_ep *ep, uint64_t within);
/* Fails the peers whose adopted socket has heard nothing for FI_WEFT_TIMEOUT,
 * and looks after those with rails. */
void weft_peers_check_silence(struct weft_ep *ep);

#endif
