/*
 * A lock that is biased to the thread that uses it, and costs that thread no
 * locked instruction.
 *
 * The *owner* sets its `inside` and then checks that it still has the bias.
 * Anyone else takes the mutex, revokes the bias, runs a heavy barrier and waits
 * for that flag to clear.  A thread gets the bias while it holds the mutex: the
 * first at once, and a later one when it has long been the only one to enter.
 *
 * A former owner may still set and clear its flag, before it finds that the
 * bias has gone.  So each thread has its own.
 *
 * Several locks without bias may share one mutex.
 */
#ifndef WEFT_BASE_LOCK_H
#define WEFT_BASE_LOCK_H

#include <pthread.h>

#include "base/barrier.h"

enum {
	/* Entries in a row that earn the bias from another thread.  They take
	 * ten times as long as revoking it does. */
	WEFT_BIAS_STREAK = 4096
};

/* One for each thread that has had the bias.  It lasts as long as the lock. */
struct weft_bias {
	void *thread;
	atomic_bool in_force; /* that thread has the bias now */
	atomic_bool inside;   /* it is in, without the mutex */
	SLIST_ENTRY(weft_bias) link;
};

struct weft_lock {
	struct weft_bias *_Atomic bias; /* the latest owner's */
	bool by_mutex; /* the thread that has entered must unlock to leave */

	/* Under the mutex. */
	bool may_bias;
	unsigned int unearned; /* entries until `last_thread` gets the bias */
	void *last_thread;     /* to enter */
	SLIST_HEAD(, weft_bias) biases;
	pthread_mutex_t *held; /* the mutex that excludes */
	pthread_mutex_t mutex;
};

/* `may_bias` if the process has registered for WEFT_BARRIER_PROCESS. */
void weft_lock_init(struct weft_lock *lock, bool may_bias);
void weft_lock_destroy(struct weft_lock *lock);
/* From now on it is held by holding `mutex`, which is recursive and outlives
 * it. It has no bias, and the caller does not hold it. */
void weft_lock_share(struct weft_lock *lock, pthread_mutex_t *mutex);
void weft_lock_enter_slow(struct weft_lock *lock);
void weft_lock_leave_slow(struct weft_lock *lock);

WEFT_INLINE struct weft_bias *weft_lock_bias(const struct weft_lock *lock)
{
	/* Acquire: pairs with the release in give_bias. */
	return atomic_load_explicit(&lock->bias, memory_order_acquire);
}

/* Enters only if that needs no mutex.  Leave with weft_lock_leave_fast. */
WEFT_INLINE bool weft_lock_enter_fast(struct weft_lock *lock)
{
	struct weft_bias *bias = weft_lock_bias(lock);

	if (unlikely(bias->thread != __builtin_thread_pointer()))
		return false;
	atomic_store_explicit(&bias->inside, true, memory_order_relaxed);
	weft_barrier_light();
	/* The owner got the bias under the mutex, and nobody has been in since,
	 * so no acquire is needed here. */
	if (likely(atomic_load_explicit(&bias->in_force, memory_order_relaxed)))
		return true;
	atomic_store_explicit(&bias->inside, false, memory_order_release);
	return false;
}

WEFT_INLINE void weft_lock_leave_fast(struct weft_lock *lock)
{
	struct weft_bias *bias =
		atomic_load_explicit(&lock->bias, memory_order_relaxed);

	/* Release: pairs with the acquire in revoke_bias. */
	atomic_store_explicit(&bias->inside, false, memory_order_release);
}

WEFT_INLINE void weft_lock_enter(struct weft_lock *lock)
{
	if (unlikely(!weft_lock_enter_fast(lock)))
		weft_lock_enter_slow(lock);
}

WEFT_INLINE void weft_lock_leave(struct weft_lock *lock)
{
	if (unlikely(lock->by_mutex))
		weft_lock_leave_slow(lock);
	else
		weft_lock_leave_fast(lock);
}

/* Only a hint, for a thread that is not inside. */
bool weft_lock_seems_held(struct weft_lock *lock);

/* For the service thread and for control calls, which make no claim to the
 * bias.  The owner has it back at its next entry. */
void weft_lock_seize(struct weft_lock *lock);
bool weft_lock_seize_by(struct weft_lock *lock, uint64_t deadline);
void weft_lock_release(struct weft_lock *lock);

#endif
