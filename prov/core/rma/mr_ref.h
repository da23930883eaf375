/*
 * An endpoint's reference to one of its domain's memory regions: the rendezvous
 * under way on it, and the peers that hold its rkey.  Looking keys up here
 * spares the data path the domain's mutex.
 */
#ifndef WEFT_RMA_MR_REF_H
#define WEFT_RMA_MR_REF_H

#include "ep/registration.h"

struct weft_mr_ref {
	uint64_t key;
	struct weft_mr *mr;
	/* the region's, within the endpoint's rights */
	struct weft_bounds bounds;
	bool direct; /* no counter must tick, so a peer may access it unseen */
	/* If so and it is host memory, its first byte, for the fast path. */
	char *direct_base;
	size_t users; /* rendezvous operations under way */
	bool closing; /* revoked, and in ep->rma.closing_mr_refs */
	LIST_HEAD(, weft_rkey_holder) holders;
	/* Held, by route, and by whether the connection pins memory. */
	struct weft_registration *registrations[WEFT_ROUTE_MAX][2];
	LIST_ENTRY(weft_mr_ref) link;
	UT_hash_handle hh;
};

static inline struct weft_registration **
weft_mr_ref_registration(struct weft_mr_ref *ref, const struct weft_peer *peer)
{
	return &ref->registrations[peer->conn.route->index]
				  [weft_peer_pd(peer) != NULL];
}

int weft_mr_ref_look_up(struct weft_ep *ep, uint64_t key);

/* Leaves it in ep->rma.last_mr_ref. */
WEFT_INLINE int weft_mr_ref_find(struct weft_ep *ep, uint64_t key)
{
	return likely(ep->rma.last_mr_ref && ep->rma.last_mr_ref->key == key)
		       ? 0
		       : weft_mr_ref_look_up(ep, key);
}

/* Whether peers could access the region directly if they counted their writes.
 */
bool weft_mr_needs_only_a_tally(const struct weft_ep *ep,
				const struct weft_mr *mr);
/* Every peer is lost by now, and the transports are still open. */
void weft_mr_ref_clear(struct weft_ep *ep);

/* Stops new accesses to the region through this endpoint, and revokes its
 * rkeys.  Returns whether mapped ones are among them. */
bool weft_mr_ref_revoke(struct weft_ep *ep, struct weft_mr *mr);

/* What shows that a holder of a mapping can access it no more. */
enum weft_revoke_wait {
	WEFT_AWAIT_ANSWERS, /* its RKEY_RELEASE */
	WEFT_AWAIT_GATES,  /* or an empty gate, since a heavy barrier has run */
	WEFT_AWAIT_NOBODY, /* time is up: those that remain are disconnected */
};

/* Returns whether no access can land any more. */
bool weft_mr_ref_settle(struct weft_ep *ep, struct weft_mr *mr,
			enum weft_revoke_wait wait);

#endif
