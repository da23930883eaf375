/* Registered memory, by key.  This table is the authority on remote access. */
#ifndef WEFT_MEMORY_REGION_H
#define WEFT_MEMORY_REGION_H

#include <pthread.h>

#include "base/counter.h"
#include "memory/buffer.h"
#include "memory/gate.h"

/* What a key allows. */
struct weft_bounds {
	uint64_t start; /* what peers call the first byte */
	uint64_t length;
	uint64_t rights; /* FI_REMOTE_READ, FI_REMOTE_WRITE */
};

/* Who may do atomics on a region.  The first to decide speaks for every
 * endpoint of the domain, since two mechanisms do not see each other. */
enum weft_mechanism {
	WEFT_MECHANISM_UNDECIDED,
	WEFT_MECHANISM_CPU,
	WEFT_MECHANISM_TRANSPORT,
};

struct weft_region {
	uint64_t key;
	struct weft_bounds bounds;
	struct weft_buffer memory;
	struct weft_counter *_Atomic write_counter, *_Atomic read_counter;
	atomic_int mechanism;
	atomic_bool closing;
	/* Peers that were dropped in the middle of a mapped access. */
	struct weft_straggler *_Atomic stragglers;
	atomic_bool untracked_straggler; /* there was no memory to list one */
	bool listed; /* these two are under the table's mutex */
	bool found;  /* some endpoint may know of it */
	UT_hash_handle hh;
};

struct weft_regions {
	pthread_mutex_t mutex;
	struct weft_region *table;
	uint64_t next_key;
};

static inline bool weft_bounds_allow(const struct weft_bounds *bounds,
				     uint64_t address, uint64_t length,
				     uint64_t rights)
{
	uint64_t offset = address - bounds->start;

	return offset <= bounds->length && length <= bounds->length - offset &&
	       !(rights & ~bounds->rights);
}

void weft_regions_init(struct weft_regions *regions);
void weft_regions_destroy(struct weft_regions *regions);
/* A key that the domain has not chosen before. */
uint64_t weft_regions_choose_key(struct weft_regions *regions);
/* -FI_ENOKEY if the key is taken. */
int weft_regions_add(struct weft_regions *regions, struct weft_region *region);
/* Returns whether weft_regions_find ever returned it.  If so, every endpoint
 * must be made to forget it before it is freed. */
bool weft_regions_remove(struct weft_regions *regions,
			 struct weft_region *region);
struct weft_region *weft_regions_find(struct weft_regions *regions,
				      uint64_t key);

/* Whether peers may know of a listed region that overlaps the range. */
bool weft_regions_overlap(struct weft_regions *regions, const char *start,
			  const char *end);

/* Takes over the mapping of a dropped peer's gate. */
void weft_region_add_straggler(struct weft_region *region,
			       struct weft_gate *gate);
/* Whether one of them is still inside. */
bool weft_region_has_stragglers(const struct weft_region *region);
void weft_region_forget_stragglers(struct weft_region *region);

#endif
