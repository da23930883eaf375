/*
 * A lock that costs its owner no locked instruction.
 *
 * The owner is whichever thread the application lets into an endpoint.  It
 * sets `inside` and then reads `wanted`.  Anyone else takes the mutex, sets
 * `wanted`, runs a heavy barrier and waits for `inside` to clear.  An owner
 * that finds `wanted` set takes the mutex too, and clears the flag.
 *
 * Without bias `wanted` stays set, so everyone takes the mutex and any number
 * of threads may enter.  Several such locks may share one mutex.
 */
#ifndef WEFT_BASE_LOCK_H
#define WEFT_BASE_LOCK_H

#include <pthread.h>

#include "base/barrier.h"

struct weft_lock {
	atomic_bool inside;   /* the owner is in, without the mutex */
	atomic_bool wanted;   /* the owner must take the mutex */
	bool owner_has_mutex; /* and must unlock it to leave */
	union {
		struct {
			bool biased; /* the owner may clear `wanted` */
			bool shared; /* `held` is another's */
		};
		uint16_t special; /* either */
	};
	pthread_mutex_t *held; /* the mutex that excludes */
	pthread_mutex_t mutex;
};

void weft_lock_init(struct weft_lock *lock, bool biased);
void weft_lock_destroy(struct weft_lock *lock);
/* From now on it is held by holding `mutex`, which is recursive and outlives
 * it. It has no bias, and the caller does not hold it. */
void weft_lock_share(struct weft_lock *lock, pthread_mutex_t *mutex);
void weft_lock_enter_slow(struct weft_lock *lock);
void weft_lock_leave_slow(struct weft_lock *lock);

/* Enters only if that needs no mutex.  Leave with weft_lock_leave_fast. */
WEFT_INLINE bool weft_lock_enter_fast(struct weft_lock *lock)
{
	atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
	weft_barrier_light();
	/* Whoever set the flag left through the mutex, and the owner took that
	 * to clear it, so no acquire is needed here. */
	if (likely(!atomic_load_explicit(&lock->wanted, memory_order_relaxed)))
		return true;
	atomic_store_explicit(&lock->inside, false, memory_order_release);
	return false;
}

WEFT_INLINE void weft_lock_leave_fast(struct weft_lock *lock)
{
	/* Release: pairs with the acquire in weft_lock_seize_by. */
	atomic_store_explicit(&lock->inside, false, memory_order_release);
}

WEFT_INLINE void weft_lock_enter(struct weft_lock *lock)
{
	if (unlikely(!weft_lock_enter_fast(lock)))
		weft_lock_enter_slow(lock);
}

WEFT_INLINE void weft_lock_leave(struct weft_lock *lock)
{
	if (unlikely(lock->owner_has_mutex))
		weft_lock_leave_slow(lock);
	else
		weft_lock_leave_fast(lock);
}

/* For the service thread and for control calls, which the application need
 * not serialise with data calls. */
void weft_lock_seize(struct weft_lock *lock);
bool weft_lock_seize_by(struct weft_lock *lock, uint64_t deadline);
void weft_lock_release(struct weft_lock *lock);

#endif
