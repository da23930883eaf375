/*
 * The initiator's keys to a peer's regions.  A key in repeated use is asked
 * for. The answer lets us use the transport's one-sided calls, or maps the
 * memory, or says that frames must go on doing the work.  See use.h for the
 * other side.
 */
#ifndef WEFT_PROTOCOL_GRANT_H
#define WEFT_PROTOCOL_GRANT_H

#include "memory/gate.h"
#include "protocol/engine.h"

enum {
	WEFT_GRANTS_MAX = 16384
}; /* for one peer */

struct weft_grant {
	uint64_t key;
	char *mapped;
	/* What holds `mapped`, unless the region is our own. */
	struct weft_peer_file *mapping;
	struct weft_bounds bounds;
	struct weft_words words;
	struct weft_key *native;
	uint64_t remote; /* the address of the first byte in the peer */
	bool asked;	 /* and not answered yet */
	bool framed;	 /* the answer is that frames do all the work */
	bool atomics;
	bool revoked, pointed_at;
	int refusal; /* of atomics, for good */
	size_t users;
	LIST_ENTRY(weft_grant) kept;
	UT_hash_handle hh;
};

static inline uint64_t weft_grant_address(const struct weft_grant *grant,
					  uint64_t address)
{
	return grant->remote + (address - grant->bounds.start);
}

/* The gate is the channel's.  Returns false if accesses must go by frame. */
WEFT_INLINE bool weft_gate_pass(struct weft_gate *gate,
				const struct weft_channel *channel,
				uint64_t key)
{
	atomic_store_explicit(&gate->inside, key, memory_order_relaxed);
	weft_barrier_light();
	if (likely(atomic_load_explicit(&gate->revocations,
					memory_order_acquire) ==
		   channel->revocations))
		return true;
	atomic_store_explicit(&gate->inside, WEFT_GATE_EMPTY,
			      memory_order_relaxed);
	return false;
}

/* Returns the mapped bytes, or NULL if the access must go by frame. */
WEFT_INLINE char *weft_gate_enter(struct weft_channel *channel,
				  const struct weft_grant *grant,
				  uint64_t address, size_t length,
				  uint64_t rights)
{
	if (unlikely(!weft_bounds_allow(&grant->bounds, address, length,
					rights) ||
		     !weft_gate_pass(channel->gate, channel, grant->key)))
		return NULL;
	return grant->mapped + (address - grant->bounds.start);
}

WEFT_INLINE void weft_gate_leave(struct weft_gate *gate)
{
	/* Release: pairs with the acquire in weft_gate_is_inside. */
	atomic_store_explicit(&gate->inside, WEFT_GATE_EMPTY,
			      memory_order_release);
}

struct weft_grant *weft_grant_find(struct weft_channel *channel, uint64_t key);
struct weft_grant *weft_grant_seek(struct weft_channel *channel, uint64_t key,
				   bool insist);

/* Counts a use of the key, and asks for it if that is worthwhile or `insist`.
 * NULL if it has not been asked for. */
WEFT_INLINE struct weft_grant *weft_grant_use(struct weft_channel *channel,
					      uint64_t key, bool insist)
{
	struct weft_grant *grant = channel->last_grant;

	return grant && grant->key == key
		       ? grant
		       : weft_grant_seek(channel, key, insist);
}

/* An operation is through with it. */
void weft_grant_drop(struct weft_channel *channel, struct weft_grant *grant);
/* GRANT or DENY. */
void weft_grant_on_answer(struct weft_channel *channel,
			  const struct weft_frame *frame);
void weft_grant_on_revoke(struct weft_channel *channel,
			  const struct weft_frame *frame);
void weft_grant_abandon(struct weft_channel *channel);
/* Unmaps what the application was given pointers to. */
void weft_grant_clear(struct weft_engine *engine);

/* Whether the peer is this very endpoint, on a route that maps memory. */
static inline bool weft_channel_is_self(const struct weft_channel *channel)
{
	return !channel->peer.link &&
	       weft_channel_has(channel, WEFT_TRANSPORT_LOCAL) &&
	       !weft_channel_ops(channel)->dial &&
	       channel->peer.state == WEFT_PEER_READY;
}

#endif
