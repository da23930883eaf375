/*
 * Matching compares peers, and a receive names an endpoint.  Usually the two
 * are the same, and a peer is its own *kin*.  Otherwise its messages match as
 * those of another peer, and take the slow path:
 *
 * - Each member of a scalable endpoint is a peer.  The first that we meet
 * stands for the family.
 * - Each sharer of a receive context has its own peers.  The shared context has
 *   one for each endpoint, which never connects.
 */
#ifndef WEFT_EP_KIN_H
#define WEFT_EP_KIN_H

#include "ep/ep.h"

/* For a new peer, which has its name and endpoint.  0 or -FI_ENOMEM. */
int weft_kin_join(struct weft_peer *peer);
/* Makes it its own kin. */
void weft_kin_leave(struct weft_peer *peer);
/* For a peer that a receive names.  A receive of a shared context may outlast
 * the sharer whose peer that is. */
void weft_kin_keep(const struct weft_peer *peer);

/* Another peer of the same kin that has a connection or is making one, or NULL.
 */
struct weft_peer *weft_kin_survivor(const struct weft_peer *lost);

/* The peer that connects, so that the receives that name this one hear of a
 * death. */
static inline struct weft_peer *weft_kin_witness(struct weft_peer *peer)
{
	return peer->kin->ep == peer->ep ? peer->kin : peer;
}

#endif
