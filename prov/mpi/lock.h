/*
 * The world's lock.  It guards all of the transport's state and every MPI call
 * on it, and is never held while calling deliver, complete, accept or fail.
 *
 * Every poll and send takes it, where a pthread mutex costs as much as all the
 * rest of the transport.  So only threads that meet each other use one, to
 * queue.
 */
#ifndef WEFT_MPI_LOCK_H
#define WEFT_MPI_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/compiler.h"

struct lock {
	atomic_bool held;
	atomic_uint waiting; /* while nonzero, newcomers queue too */
};

extern __attribute__((visibility("hidden"))) struct lock lock;

void world_queue(void);
/* Does not queue.  Returns false after `patience` nanoseconds. */
bool world_lock_within(uint64_t patience);

static inline bool world_try_lock(void)
{
	return !atomic_exchange_explicit(&lock.held, true,
					 memory_order_acquire);
}

static inline void world_lock(void)
{
	if (unlikely(
		    atomic_load_explicit(&lock.waiting, memory_order_relaxed) ||
		    !world_try_lock()))
		world_queue();
}

static inline void world_unlock(void)
{
	atomic_store_explicit(&lock.held, false, memory_order_release);
}

#endif
