/*
 * The completions that one endpoint has written for one completion queue.  The
 * endpoint's lock guards it, so endpoints that share a queue share no lock to
 * write.  It grows instead of overflowing.
 */
#ifndef WEFT_BASE_RING_H
#define WEFT_BASE_RING_H

#include "base/multimap.h"
#include "base/waiter.h"

/* The rest of an error completion. */
struct weft_error {
	struct weft_keyed by_context; /* key 0 unless fi_cancel may change it */
	int code;		      /* a positive FI_E* */
	size_t overflow;	      /* bytes cut off a truncated message */
	size_t size;		      /* of `data` */
	char data[]; /* a text, or an address for FI_EADDRNOTAVAIL */
};

struct weft_cq_entry {
	struct fi_cq_tagged_entry cq;
	fi_addr_t source;
	struct weft_error *error; /* NULL for a success */
};

struct weft_ring {
	struct weft_cq_entry *entries; /* those from head to tail are unread */
	size_t head, tail;
	/* a push is slow from here: near the capacity, or 0 while a thread
	 * waits to be woken */
	size_t limit;
	size_t capacity;
	size_t errors; /* among the unread */
	struct weft_waiter *waiter;
	struct weft_multimap failures; /* unread errors, by context */
	struct weft_cq_entry lost; /* written when there is no memory to grow */
};

int weft_ring_init(struct weft_ring *ring, struct weft_waiter *waiter);
void weft_ring_destroy(struct weft_ring *ring);
struct weft_cq_entry *weft_ring_push_slow(struct weft_ring *ring);

/* The caller fills every field. */
WEFT_INLINE struct weft_cq_entry *weft_ring_push(struct weft_ring *ring)
{
	if (unlikely(ring->tail >= ring->limit))
		return weft_ring_push_slow(ring);
	return &ring->entries[ring->tail++];
}

/* Adds an entry that has an error. */
void weft_ring_push_error(struct weft_ring *ring,
			  const struct weft_cq_entry *entry);
/* Removes the first entry, which has one, and hands its error over. */
void weft_ring_consume_error(struct weft_ring *ring);
/* Makes an unread failure with that context FI_ECANCELED, if there is one. */
bool weft_ring_cancel(struct weft_ring *ring, const void *context);

static inline bool weft_ring_empty(const struct weft_ring *ring)
{
	return ring->head == ring->tail;
}

static inline bool weft_ring_head_failed(const struct weft_ring *ring)
{
	return !weft_ring_empty(ring) && ring->entries[ring->head].error;
}

static inline void weft_ring_consume(struct weft_ring *ring, size_t count)
{
	ring->head += count;
	if (ring->head == ring->tail)
		ring->head = ring->tail = 0;
}

/* The next push wakes the ring's waiter. */
static inline void weft_ring_arm(struct weft_ring *ring)
{
	ring->limit = 0;
}

/* Wakes the waiter now, if the ring is armed. */
void weft_ring_wake(struct weft_ring *ring);

/* Never fails: without memory, the error says so. */
struct weft_error *weft_error_new(int code, size_t overflow, const void *data,
				  size_t size);
void weft_error_free(struct weft_error *error);

#endif
