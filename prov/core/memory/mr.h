/* Registered memory, by key.  This table is the authority on remote access. */
#ifndef WEFT_MEMORY_MR_H
#define WEFT_MEMORY_MR_H

#include <pthread.h>

#include <rdma/fi_domain.h>

#include "base/counter.h"
#include "base/multimap.h"
#include "memory/buffer.h"
#include "memory/gate.h"
#include "memory/remap.h"

/* What a key allows. */
struct weft_bounds {
	uint64_t start; /* what peers call the first byte */
	uint64_t length;
	uint64_t rights; /* FI_REMOTE_READ, FI_REMOTE_WRITE */
};

/* Who may do atomics on a region.  The first to decide speaks for every
 * endpoint of the domain, since two mechanisms do not see each other. */
enum weft_atomic_mechanism {
	WEFT_MECHANISM_UNDECIDED,
	WEFT_MECHANISM_CPU,
	WEFT_MECHANISM_TRANSPORT,
};

struct weft_mr {
	struct fid_mr fid;
	struct weft_domain *domain;
	uint64_t key;
	struct weft_bounds bounds;
	uint64_t access; /* all that fi_mr_reg was given */
	struct weft_buffer memory;
	int dmabuf; /* our copy of the application's, or -1 */
	uint64_t dmabuf_offset;
	struct weft_counter *_Atomic write_counter, *_Atomic read_counter;
	atomic_int mechanism; /* enum weft_atomic_mechanism */
	atomic_bool closing;  /* fi_close has begun */
	/* Peers that were dropped in the middle of a mapped access. */
	struct weft_straggler *_Atomic stragglers;
	atomic_bool untracked_straggler; /* there was no memory to list one */

	atomic_bool fileless;	       /* it has no file that peers could map */
	struct weft_remap_watch watch; /* once they have been offered one */
	struct weft_moved *move;       /* that made its pages shared */
	uint64_t offered_at;	       /* when a move was tried, or 0 */

	/* Under the registrar's mutex. */
	TAILQ_HEAD(, weft_registration) registrations; /* with transports */
	unsigned int pinning; /* threads that are making one */
	bool remapped;	      /* some of its pages have been replaced */
	struct weft_keyed by_desc;
	LIST_ENTRY(weft_mr) link;

	/* Under the table's mutex. */
	bool listed;	       /* it is in the table */
	atomic_bool looked_up; /* some endpoint may know of it */
	UT_hash_handle hh;
};

struct weft_mr_table {
	pthread_mutex_t mutex;
	struct weft_mr *table;
	uint64_t next_key;
};

/* Whether it is several pieces of host memory, which no transport registers. */
static inline bool weft_mr_is_scattered(const struct weft_mr *mr)
{
	return mr->memory.count > 1;
}

static inline bool weft_bounds_allow(const struct weft_bounds *bounds,
				     uint64_t address, uint64_t length,
				     uint64_t rights)
{
	uint64_t offset = address - bounds->start;

	return offset <= bounds->length && length <= bounds->length - offset &&
	       !(rights & ~bounds->rights);
}

void weft_mr_table_init(struct weft_mr_table *mrs);
void weft_mr_table_destroy(struct weft_mr_table *mrs);
/* A key that the domain has not chosen before. */
uint64_t weft_mr_table_choose_key(struct weft_mr_table *mrs);
/* -FI_ENOKEY if the key is taken. */
int weft_mr_table_add(struct weft_mr_table *mrs, struct weft_mr *mr);
/* Returns whether weft_mr_table_find ever returned it.  If so, every endpoint
 * must be made to forget it before it is freed. */
bool weft_mr_table_remove(struct weft_mr_table *mrs, struct weft_mr *mr);
struct weft_mr *weft_mr_table_find(struct weft_mr_table *mrs, uint64_t key);

bool weft_mr_overlaps(const struct weft_mr *mr, uintptr_t start, uintptr_t end);
/* Whether peers may know of a listed region that overlaps the range. */
bool weft_mr_table_overlap(struct weft_mr_table *mrs, const char *start,
			   const char *end);

/* Takes over the mapping of a dropped peer's gate.  `pid` is 0 if unknown. */
void weft_mr_add_straggler(struct weft_mr *mr, struct weft_gate *gate, int pid);
/* Whether one of them is alive and still inside. */
bool weft_mr_has_stragglers(const struct weft_mr *mr);
void weft_mr_forget_stragglers(struct weft_mr *mr);

#endif
