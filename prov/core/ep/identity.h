/*
 * Which peer a caller is.
 *
 * A name with an endpoint in it is proved by the caller's credential.  One by
 * node and service cannot be.  The application may have inserted any of the
 * caller's addresses, or a port that is forwarded to it, and the caller may be
 * an impostor.  So such a peer is known by its incarnation once it has been
 * met, and a claim to an inserted address that the call did not come from is
 * checked by calling that address.
 *
 * Whoever calls, a connection is not replaced while it answers.
 */
#ifndef WEFT_EP_IDENTITY_H
#define WEFT_EP_IDENTITY_H

#include "ep/ep.h"

enum weft_verdict {
	WEFT_VERDICT_ACCEPT,
	WEFT_VERDICT_BUSY,  /* we have a connection to it, or ours wins */
	WEFT_VERDICT_LATER, /* we are finding out */
	WEFT_VERDICT_TAKEN, /* the name is a live peer's */
};

/* With WEFT_VERDICT_ACCEPT, *peer is the caller, or NULL without memory. */
enum weft_verdict weft_identify(struct weft_ep *ep,
				const struct weft_conn_request *request,
				struct weft_peer **peer);
/* Keeps what the request shows of the way back to the peer. */
void weft_identity_learn(struct weft_peer *peer,
			 const struct weft_conn_request *request);

/* Whether it has just answered a ping. */
bool weft_peer_has_answered(const struct weft_peer *peer);

void weft_peer_set_incarnation(struct weft_peer *peer, uint64_t incarnation);
/* The peer by node and service that has it, or NULL. */
struct weft_peer *weft_peer_with_incarnation(struct weft_ep *ep,
					     uint64_t incarnation);
/* `from`, which has no connection, has turned out to be `into` at another
 * address.  Moves its addresses and operations.  The caller holds both. */
void weft_peer_merge(struct weft_peer *from, struct weft_peer *into);

#endif
