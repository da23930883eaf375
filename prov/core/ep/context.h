/*
 * Transmit and receive contexts: what fi_endpoint(3) lets an endpoint have
 * several of, or share.  Each endpoint has one of each, under its lock.
 *
 * A shared receive context is an endpoint that has nothing but its receive
 * context.  The endpoints bound to it, its *sharers*, share its lock, and match
 * the application's messages in its queues.
 */
#ifndef WEFT_EP_CONTEXT_H
#define WEFT_EP_CONTEXT_H

#include "base/counter.h"
#include "base/pool.h"
#include "base/ring.h"
#include "ep/match_queue.h"
#include "ep/quota.h"

/* A receive context's counters are FI_RECV, FI_REMOTE_WRITE and FI_REMOTE_READ.
 * A transmit context's are FI_SEND, FI_WRITE and FI_READ. */
enum weft_cntr_kind {
	WEFT_CNTR_MSG,
	WEFT_CNTR_WRITE,
	WEFT_CNTR_READ,
	WEFT_CNTR_KINDS,
};

/* What both directions have. */
struct weft_ctx {
	uint64_t flags;		/* of calls without flags: the last two, ORed */
	struct weft_ring *ring; /* in the bound completion queue, or NULL */
	struct weft_counter *counters[WEFT_CNTR_KINDS]; /* bound, or NULL */
	struct weft_pool ops;
	uint64_t op_flags; /* as the application set them */
	/* FI_COMPLETION, or 0 if completion is selective */
	uint64_t completion;
};

/* Its pool has every operation but receives. */
struct weft_tx_ctx {
	struct weft_ctx base;
	size_t size; /* tx_attr->size: operations that may wait for one peer */
	/* Peers that have something for the next poll to send. */
	TAILQ_HEAD(, weft_peer) scheduled;
	size_t scheduled_count;
	size_t rma_count; /* RMA and atomics posted and not completed */
	int rma_error;	  /* a failure of one that no flush has returned yet */
	bool unflushed;	  /* some peer's rma.unflushed may be set */
	uint64_t lost;	  /* operations lost that had no completion to fail */
	bool leaving;	  /* see weft_linger_connecting */
	uint64_t lost_before_leaving;
	/* Reports of loss that wait: see grace.h. */
	STAILQ_HEAD(, weft_held_loss) held;
	size_t held_count;
	uint64_t held_until;
	uint64_t unheard; /* lost messages for closing or exiting to print */
};

enum weft_matcher_kind {
	WEFT_MATCHER_UNTAGGED,
	WEFT_MATCHER_TAGGED,
	WEFT_MATCHER_COLLECTIVE, /* coll/'s own messages; it is never shared */
	WEFT_MATCHERS,
};

struct weft_rx_ctx {
	struct weft_ctx base;
	/* base.ring, or a ring with no room if the fast path may not complete
	 * receives: there is no queue, or a counter must tick. */
	struct weft_ring *fast_ring;
	/* ORed into each receive's source: 0 with FI_DIRECTED_RECV, otherwise
	 * FI_ADDR_UNSPEC. */
	fi_addr_t any_source;
	struct weft_matcher matchers[WEFT_MATCHERS];
	/* Whose queues the application's receives wait in: its own endpoint's,
	 * or the shared context's. */
	struct weft_ep *owner;
	bool is_shared; /* this is such a context */
	TAILQ_HEAD(, weft_ep) sharers;
	TAILQ_ENTRY(weft_ep) sharer_link;
	size_t refusals; /* peers that it or its sharers refuse RTS frames */
	bool has_kin;	 /* some peer matches as another: see kin.h */
	bool ended;	 /* its connection has, so no message will come */
	struct weft_multimap claimed; /* by FI_CLAIM, under their context */
	size_t min_multi_recv;	      /* FI_OPT_MIN_MULTI_RECV */

	/* The sum of these two is held to FI_WEFT_UNEXPECTED_LIMIT. */
	int64_t unexpected_bytes; /* the cost of the unexpected queue */
	int64_t window_bytes;	  /* the credit windows given to peers */
	size_t window_count;
	int64_t drop_above; /* datagrams, when unexpected_bytes would be */
	LIST_HEAD(, weft_peer) starved; /* whose credit is being withheld */
	LIST_HEAD(, weft_quota) refused[WEFT_QUOTA_KINDS];
};

/* Each starts zeroed. */
void weft_tx_ctx_init(struct weft_tx_ctx *tx);
void weft_rx_ctx_init(struct weft_ep *ep);
void weft_ctx_update_flags(struct weft_ctx *ctx);
void weft_ctx_destroy(struct weft_ctx *ctx);
/* Lets go of the queue and counters. */
void weft_ctx_unbind(struct weft_ctx *ctx);
bool weft_ctx_has_counter(const struct weft_ctx *ctx);
/* Wakes the threads that sleep on its queue or counters. */
void weft_ctx_wake(struct weft_ctx *ctx);

static inline bool weft_recv_flags_are_plain(uint64_t flags)
{
	return (flags & (FI_MULTI_RECV | FI_COMPLETION)) == FI_COMPLETION;
}

/* Recomputes `fast_ring`, and whether the fast path may post receives. */
void weft_rx_ctx_update_fast(struct weft_ep *ep);
/* For assertions: whether those two allow no more than they should. */
bool weft_rx_ctx_fast_is_valid(const struct weft_ep *ep);

#endif
