/* The state of one endpoint.  Its lock guards all of it unless said. */
#ifndef WEFT_PROTOCOL_ENGINE_H
#define WEFT_PROTOCOL_ENGINE_H

#include "base/churn.h"
#include "base/lock.h"
#include "base/ring.h"
#include "dispatch/book.h"
#include "dispatch/station.h"
#include "protocol/channel.h"
#include "protocol/ledger.h"
#include "protocol/realm.h"

/* What a poll must do besides calling the first transport. */
enum weft_chore {
	WEFT_CHORE_BUSY = 1 << 0,   /* channels have something to push */
	WEFT_CHORE_ROUTES = 1 << 1, /* other transports are open */
	WEFT_CHORE_PARKED = 1 << 2, /* the service thread has taken over */
	/* Only the application's threads may call the transports, so they do
	 * the service thread's work. */
	WEFT_CHORE_TETHERED = 1 << 3,
	WEFT_CHORE_COLLECTIVE = 1 << 4, /* a transport is still to be opened */
	WEFT_CHORE_NOTICES = 1 << 5, /* peers wait for the queue to be read */
};

enum weft_counted {
	WEFT_COUNT_SEND,
	WEFT_COUNT_RECV,
	WEFT_COUNT_WRITE,
	WEFT_COUNT_READ,
	WEFT_COUNT_REMOTE_WRITE,
	WEFT_COUNT_REMOTE_READ,
	WEFT_COUNTED,
};

struct weft_engine {
	struct weft_lock lock;
	struct weft_channel **slots; /* by fi_addr_t; NULL until used */
	size_t slot_count;
	int (*poll)(struct weft_iface *iface);
	struct weft_iface *iface;
	_Atomic uint64_t polls; /* the service thread watches it unlocked */
	unsigned int chores;
	bool enabled, exiting;
	bool exotic; /* any buffer may be device memory */
	uint64_t caps;
	uint64_t rights; /* those of `caps` that peers have to regions */
	struct weft_ring *tx, *rx; /* either may be NULL */
	struct weft_ring
		*quick_rx; /* `rx` if no counter is bound, or a full ring */
	struct weft_counter *counters[WEFT_COUNTED];
	struct weft_pool ops;
	struct weft_matcher matchers[2]; /* untagged, tagged */

	TAILQ_HEAD(, weft_channel) busy;
	size_t busy_count;
	struct weft_use *uses, *last_use;
	LIST_HEAD(, weft_use) closing_uses;
	LIST_HEAD(, weft_grant)
	kept; /* mappings that the application points at */
	size_t one_sided;
	int one_sided_error;
	size_t queue_size, min_multi_recv;
	char *bounce; /* WEFT_EAGER_MAX bytes */

	struct weft_multimap claimed; /* arrivals, by the peek's context */
	int64_t held, promised;	      /* bytes of arrivals, and of windows */
	size_t windows;
	LIST_HEAD(, weft_channel) starved;
	LIST_HEAD(, weft_quota) refused[WEFT_RATIONED];

	/* See cancel.c. */
	struct weft_multimap by_context, cancelling;
	size_t index_life; /* posts until `by_context` is given up; 0: it is */
	uint64_t cancel_due;

	/* Messages reported lost, that had no completion to fail. */
	uint64_t lost;
	struct weft_ledger ledger;

	uint32_t *key_uses;	       /* see grant.c */
	struct weft_multimap mappings; /* of peers' heaps, by inode */

	struct weft_realm *realm;
	struct weft_book *book;
	uint32_t format; /* of the application's addresses */
	struct weft_tally retired[WEFT_ROUTE_MAX]; /* of past connections */
	bool used[WEFT_ROUTE_MAX];
	LIST_ENTRY(weft_engine) link; /* under the realm's mutex */

	/* The service thread's. */
	struct weft_client client;
	_Atomic uint64_t handed_over; /* polls when a caller went to sleep */
	atomic_bool control_due;
	uint64_t seen_polls, seen_at;
	uint64_t tick, watched_at, backoff, age_due;
	uint32_t age;
	/* A connection has needed weft_stream_sweep. */
	atomic_bool acknowledges;
	uint64_t sweep_due;

	struct weft_station station;
	struct weft_churn churn;
};

static inline struct weft_engine *weft_engine_of(struct weft_station *station)
{
	return weft_container(station, struct weft_engine, station);
}

/* These take the lock themselves.  The engine starts zeroed. */
int weft_engine_init(struct weft_engine *engine, struct weft_realm *realm,
		     char *why);
/* Leaves the lock for the caller to destroy.  Polling stays harmless. */
void weft_engine_close(struct weft_engine *engine);

/* The engine is listening, and has its book, rings and counters. */
int weft_engine_enable(struct weft_engine *engine, char *why);
void weft_engine_open_collective(struct weft_engine *engine);
/* weft_peer_reach, with the transports open. */
void weft_engine_reach(struct weft_channel *channel);

WEFT_INLINE struct weft_channel *weft_engine_slot(struct weft_engine *engine,
						  fi_addr_t address)
{
	return likely(address < engine->slot_count) ? engine->slots[address]
						    : NULL;
}

int weft_engine_bind_slot(struct weft_engine *engine, fi_addr_t address,
			  struct weft_channel **channel);
/* The address, which had this name, has left the book. */
void weft_engine_clear_slot(struct weft_engine *engine, fi_addr_t address,
			    const struct weft_name *name);

WEFT_INLINE int weft_engine_channel(struct weft_engine *engine,
				    fi_addr_t address,
				    struct weft_channel **channel)
{
	*channel = weft_engine_slot(engine, address);
	return likely(*channel)
		       ? 0
		       : weft_engine_bind_slot(engine, address, channel);
}

/* The peer's place in the address vector, or FI_ADDR_NOTAVAIL. */
fi_addr_t weft_engine_address(struct weft_channel *channel);

/* Finds out what kind of memory a buffer of the application's is. */
WEFT_INLINE int weft_engine_classify(struct weft_engine *engine,
				     struct weft_buffer *buffer)
{
	if (likely(!engine->exotic && weft_buffer_is_plain(buffer) &&
		   !weft_pointer_is_foreign(weft_buffer_base(buffer))))
		return 0;
	return weft_buffer_classify(buffer, &engine->realm->kinds);
}

#endif
