#include "base/ring.h"

#include "base/log.h"

enum {
	FIRST_CAPACITY = 256
};

static struct weft_error no_memory = {.code = FI_ENOMEM};
static struct weft_error overrun = {.code = FI_EOVERRUN};

int weft_ring_init(struct weft_ring *ring, struct weft_waiter *waiter)
{
	*ring = (struct weft_ring){.capacity = FIRST_CAPACITY,
				   .waiter = waiter};
	ring->entries = aligned_alloc(WEFT_CACHE_LINE,
				      FIRST_CAPACITY * sizeof(*ring->entries));
	return ring->entries ? 0 : -FI_ENOMEM;
}

void weft_ring_destroy(struct weft_ring *ring)
{
	while (!weft_ring_empty(ring)) {
		struct weft_error *error = ring->entries[ring->head].error;

		if (error)
			weft_ring_consume_error(ring);
		else
			weft_ring_consume(ring, 1);
		weft_error_free(error);
	}
	weft_error_free(ring->lost.error);
	free(ring->entries);
}

void weft_ring_wake(struct weft_ring *ring)
{
	if (ring->limit)
		return;
	/* The last entry is kept for reporting an overrun. */
	ring->limit = ring->capacity - 1;
	if (ring->waiter)
		weft_waiter_wake(ring->waiter);
}

static bool make_room(struct weft_ring *ring)
{
	struct weft_cq_entry *grown = NULL;

	if (ring->head < ring->capacity / 2)
		grown = reallocarray(ring->entries, 2 * ring->capacity,
				     sizeof(*grown));
	if (grown) {
		ring->entries = grown;
		ring->capacity *= 2;
		ring->limit = ring->capacity - 1;
		return true;
	}
	ring->tail -= ring->head;
	memmove(ring->entries, ring->entries + ring->head,
		ring->tail * sizeof(*ring->entries));
	ring->head = 0;
	return ring->tail < ring->limit;
}

struct weft_cq_entry *weft_ring_push_slow(struct weft_ring *ring)
{
	weft_ring_wake(ring);
	if (ring->tail < ring->limit || make_room(ring))
		return &ring->entries[ring->tail++];

	if (ring->tail < ring->capacity) {
		weft_warn("no memory to hold more than %zu unread completions",
			  ring->limit);
		ring->entries[ring->tail++] = (struct weft_cq_entry){
			.source = FI_ADDR_NOTAVAIL, .error = &overrun};
		ring->errors++;
	}
	weft_error_free(ring->lost.error);
	return &ring->lost;
}

/* The other codes tell of a message that was taken, or of a peek. */
static bool is_failure(const struct weft_error *error)
{
	return error != &no_memory && error->code != FI_ECANCELED &&
	       error->code != FI_ETRUNC && error->code != FI_EADDRNOTAVAIL &&
	       error->code != FI_ENOMSG;
}

void weft_ring_push_error(struct weft_ring *ring,
			  const struct weft_cq_entry *entry)
{
	struct weft_cq_entry *place = weft_ring_push(ring);

	*place = *entry;
	ring->errors += place != &ring->lost;
	if (place != &ring->lost && entry->cq.op_context &&
	    is_failure(entry->error))
		weft_multimap_add(&ring->failures, &entry->error->by_context,
				  (uintptr_t)entry->cq.op_context);
}

void weft_ring_consume_error(struct weft_ring *ring)
{
	struct weft_error *error = ring->entries[ring->head].error;

	if (error->by_context.key)
		weft_multimap_remove(&ring->failures, &error->by_context);
	ring->errors--;
	weft_ring_consume(ring, 1);
}

bool weft_ring_cancel(struct weft_ring *ring, const void *context)
{
	struct weft_keyed *found =
		weft_multimap_first(&ring->failures, (uintptr_t)context);
	struct weft_error *error;

	if (!found)
		return false;
	weft_multimap_remove(&ring->failures, found);
	error = weft_container(found, struct weft_error, by_context);
	error->code = FI_ECANCELED;
	error->size = 0;
	return true;
}

struct weft_error *weft_error_new(int code, size_t overflow, const void *data,
				  size_t size)
{
	struct weft_error *error = malloc(sizeof(*error) + size);

	if (!error)
		return &no_memory;
	error->by_context.key = 0;
	error->code = code;
	error->overflow = overflow;
	error->size = size;
	if (size)
		memcpy(error->data, data, size);
	return error;
}

void weft_error_free(struct weft_error *error)
{
	if (error != &no_memory && error != &overrun)
		free(error);
}
