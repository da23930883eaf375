/*
 * What one endpoint does with one of its domain's regions: the transfers under
 * way, and the peers that hold a key.  It also spares the data path the
 * domain's mutex.
 */
#ifndef WEFT_PROTOCOL_USE_H
#define WEFT_PROTOCOL_USE_H

#include "protocol/engine.h"

struct weft_use {
	uint64_t key;
	struct weft_region *region;
	struct weft_bounds bounds;
	char *quiet_base; /* if it is host memory, and no counter must tick */
	size_t users;	  /* transfers */
	bool closing;
	LIST_HEAD(, weft_holder) holders;
	struct weft_exposure *exposures[WEFT_ROUTE_MAX];
	LIST_ENTRY(weft_use) link; /* while closing */
	UT_hash_handle hh;
};

int weft_use_look_up(struct weft_engine *engine, uint64_t key);

/* Leaves it in engine->last_use. */
WEFT_INLINE int weft_use_find(struct weft_engine *engine, uint64_t key)
{
	return likely(engine->last_use && engine->last_use->key == key)
		       ? 0
		       : weft_use_look_up(engine, key);
}

/* Where a request goes that is in order and that nobody need be told of, or
 * NULL.  `use` is the engine's last. */
WEFT_INLINE char *weft_use_quiet_place(const struct weft_use *use,
				       const struct weft_header *header,
				       size_t length, uint64_t rights)
{
	if (unlikely(!use || use->key != header->word[1] || !use->quiet_base ||
		     weft_frame_flags(header) & WEFT_WIRE_DATA ||
		     !weft_bounds_allow(&use->bounds, header->word[2], length,
					rights)))
		return NULL;
	return use->quiet_base + (header->word[2] - use->bounds.start);
}

/* Whether the peer must leave to the transport the atomics that it can do. */
bool weft_use_native_atomics(const struct weft_channel *channel);

void weft_use_on_ask(struct weft_channel *channel,
		     const struct weft_frame *frame);
void weft_use_on_released(struct weft_channel *channel,
			  const struct weft_frame *frame);
/* Forgets what a lost peer held. */
void weft_use_abandon(struct weft_channel *channel);
/* Every peer is lost by now, and the transports are still open. */
void weft_use_clear(struct weft_engine *engine);

/* Stops new accesses to the region through this endpoint, and calls in its
 * keys. Returns whether mapped ones are among them. */
bool weft_use_revoke(struct weft_engine *engine, struct weft_region *region);

enum weft_patience {
	WEFT_AWAIT_ANSWERS,
	WEFT_AWAIT_GATES, /* a heavy barrier has run since the revocation */
	WEFT_AWAIT_NOBODY,
};

/* Returns whether no access can land any more. */
bool weft_use_settle(struct weft_engine *engine, struct weft_region *region,
		     enum weft_patience patience);

#endif
