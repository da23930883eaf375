/* Giving up the core when polling finds nothing, for oversubscribed hosts. */
#ifndef WEFT_BASE_IDLE_H
#define WEFT_BASE_IDLE_H

#include "base/common.h"

/* Threads may race on it: it only steers. */
struct weft_idle {
	atomic_uint misses;	   /* empty polls in a row */
	atomic_uint patience;	   /* empty polls before a yield */
	_Atomic uint64_t looked;   /* when `misses` last got there */
	_Atomic uint64_t yielded;  /* when sched_yield last returned */
	_Atomic uint64_t switches; /* involuntary context switches */
	_Atomic uint64_t counted;  /* when that was read */
	/* later yields that seem to have switched */
	_Atomic uint64_t suspected;
};

void weft_idle_init(struct weft_idle *idle, bool yield);
void weft_idle_yield(struct weft_idle *idle);

WEFT_INLINE void weft_idle_reset(struct weft_idle *idle)
{
	atomic_store_explicit(&idle->misses, 0, memory_order_relaxed);
}

/* Call with no lock held. */
WEFT_INLINE void weft_idle_miss(struct weft_idle *idle)
{
	unsigned int misses =
		atomic_load_explicit(&idle->misses, memory_order_relaxed) + 1;

	atomic_store_explicit(&idle->misses, misses, memory_order_relaxed);
	if (unlikely(misses > atomic_load_explicit(&idle->patience,
						   memory_order_relaxed)))
		weft_idle_yield(idle);
}

#endif
