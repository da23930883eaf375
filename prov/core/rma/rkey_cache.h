/*
 * The rkey cache: what an initiator knows of a peer's memory regions.
 *
 * A request by frame needs only the application's key.  At its third use, the
 * initiator asks for the region's rkey.  That maps the memory, or allows the
 * transport's one-sided calls, or says that frames must go on doing the work.
 * It is cached until the target revokes it.  rkey_holder.h has the other side.
 */
#ifndef WEFT_RMA_RKEY_CACHE_H
#define WEFT_RMA_RKEY_CACHE_H

#include "ep/ep.h"

enum {
	WEFT_RKEYS_MAX = 16384 /* cached for one peer */
};

struct weft_rkey {
	uint64_t key;
	bool asked; /* and not answered yet */

	/* The answer: a mapping, the transport's key, or neither. */
	struct weft_bounds bounds;
	char *mapped; /* the region's first byte, or NULL */
	/* holds it, unless the region is ours */
	struct weft_peer_file *mapping;
	_Atomic uint64_t *tally; /* counts writes to the mapping, or is NULL */
	struct weft_key *native; /* or NULL */
	/* the first byte's address at the peer, or in its file */
	uint64_t remote;
	bool of_file; /* the mapping is of a file of the peer's application */
	bool frames_only; /* it was neither, or a key for when the target sleeps
			   */
	bool atomics;	  /* the transport must do those that it can */
	int refusal;	  /* negative if those cannot be done at all */

	bool revoked;	 /* out of the cache, and released by its last user */
	bool pointed_at; /* the application has a pointer into `mapped` */
	size_t users;	 /* native operations under way */
	LIST_ENTRY(weft_rkey) retained_link;
	UT_hash_handle hh;
};

static inline uint64_t weft_rkey_address(const struct weft_rkey *rkey,
					 uint64_t address)
{
	return rkey->remote + (address - rkey->bounds.start);
}

/* The gate is the peer's.  Returns false if accesses must go by frame. */
WEFT_INLINE bool weft_gate_pass(struct weft_gate *gate,
				const struct weft_peer *peer, uint64_t key)
{
	atomic_store_explicit(&gate->inside, key, memory_order_relaxed);
	weft_barrier_light();
	if (likely(atomic_load_explicit(&gate->revocations,
					memory_order_acquire) ==
		   peer->rma.revocations))
		return true;
	atomic_store_explicit(&gate->inside, WEFT_GATE_EMPTY,
			      memory_order_relaxed);
	return false;
}

/* Returns the mapped bytes, or NULL if the access must go by frame. */
WEFT_INLINE char *weft_gate_enter(struct weft_peer *peer,
				  const struct weft_rkey *rkey,
				  uint64_t address, size_t length,
				  uint64_t rights)
{
	if (unlikely(!weft_bounds_allow(&rkey->bounds, address, length,
					rights) ||
		     !weft_gate_pass(peer->rma.gate, peer, rkey->key)))
		return NULL;
	return rkey->mapped + (address - rkey->bounds.start);
}

WEFT_INLINE void weft_gate_leave(struct weft_gate *gate)
{
	weft_barrier_between_accesses();
	/* Release: pairs with the acquire in weft_gate_is_inside. */
	atomic_store_explicit(&gate->inside, WEFT_GATE_EMPTY,
			      memory_order_release);
}

void weft_rkey_report(struct weft_peer *peer, uint64_t key);

/* Leaves the gate after an access, which the target may be counting. */
WEFT_INLINE void weft_gate_leave_counting(struct weft_peer *peer,
					  const struct weft_rkey *rkey,
					  bool modified)
{
	bool wanted = modified && rkey->tally && weft_tally_add(rkey->tally);

	weft_gate_leave(peer->rma.gate);
	if (unlikely(wanted))
		weft_rkey_report(peer, rkey->key);
}

struct weft_rkey *weft_rkey_find(struct weft_peer *peer, uint64_t key);
struct weft_rkey *weft_rkey_get_slow(struct weft_peer *peer, uint64_t key,
				     bool insist);

/* Counts a use of the key, and asks for it if that is worthwhile or `insist`.
 * NULL if it has not been asked for. */
WEFT_INLINE struct weft_rkey *weft_rkey_get(struct weft_peer *peer,
					    uint64_t key, bool insist)
{
	struct weft_rkey *rkey = peer->rma.last_rkey;

	return rkey && rkey->key == key ? rkey
					: weft_rkey_get_slow(peer, key, insist);
}

void weft_rkey_drop_files(struct weft_peer *peer, uint64_t remaps);

/* The gate stays shut after the peer has remapped a region, until the mappings
 * of its files are given up.  See memory/remap.h. */
static inline void weft_rkey_heed_remaps(struct weft_peer *peer)
{
	uint64_t seen = peer->rma.gate
				? atomic_load(&peer->rma.gate->revocations)
				: peer->rma.revocations;

	if (unlikely((seen ^ peer->rma.revocations) >= WEFT_GATE_REMAP))
		weft_rkey_drop_files(peer, seen & -WEFT_GATE_REMAP);
}

/* Recomputes peer->rma.fast, which depends on the counters that are bound. */
void weft_rkey_update_fast(struct weft_peer *peer);
/* For assertions: whether peer->rma.fast agrees with the cache. */
bool weft_rkey_fast_is_valid(struct weft_peer *peer);

/* It has failed, so a later operation asks for another. */
void weft_rkey_discard(struct weft_peer *peer, struct weft_rkey *rkey);
/* An operation is through with it. */
void weft_rkey_drop(struct weft_peer *peer, struct weft_rkey *rkey);
/* RKEY or RKEY_DENY. */
void weft_rkey_on_answer(struct weft_peer *peer,
			 const struct weft_frame *frame);
void weft_rkey_on_revoke(struct weft_peer *peer,
			 const struct weft_frame *frame);
void weft_rkey_abandon(struct weft_peer *peer);
/* Unmaps what the application was given pointers to. */
void weft_rkey_clear(struct weft_ep *ep);

/* Whether its transport's keys serve only while the target sleeps. */
static inline bool weft_peer_grants_for_sleep(const struct weft_peer *peer)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);

	return (peer->conn.flags &
		(WEFT_TRANSPORT_LOCAL | WEFT_TRANSPORT_GRANTS |
		 WEFT_TRANSPORT_PINS)) == WEFT_TRANSPORT_LOCAL &&
	       ops->expose && ops->revoke && ops->flags && !ops->atomic;
}

bool weft_rkey_is_lone_access(struct weft_peer *peer, uint64_t flags,
			      size_t length);

/* Whether a read or write with such a key should be the transport's own. */
WEFT_INLINE bool weft_rkey_bypasses_sleeper(struct weft_peer *peer,
					    uint64_t flags, size_t length)
{
	return !peer->started[WEFT_VIA_FRAMES] && weft_peer_is_asleep(peer) &&
	       weft_rkey_is_lone_access(peer, flags, length);
}

/* Whether the peer is this very endpoint, on a route that maps memory. */
static inline bool weft_peer_is_self(const struct weft_peer *peer)
{
	return !peer->sock && weft_peer_has(peer, WEFT_TRANSPORT_LOCAL) &&
	       !weft_peer_transport(peer)->dial &&
	       peer->state == WEFT_PEER_CONNECTED;
}

#endif
