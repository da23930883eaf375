#include "base/lock.h"

void weft_lock_init(struct weft_lock *lock, bool biased)
{
	atomic_init(&lock->inside, false);
	atomic_init(&lock->wanted, true);
	lock->owner_has_mutex = false;
	lock->biased = biased;
	pthread_mutex_init(&lock->mutex, NULL);
}

void weft_lock_destroy(struct weft_lock *lock)
{
	pthread_mutex_destroy(&lock->mutex);
}

void weft_lock_enter_slow(struct weft_lock *lock)
{
	pthread_mutex_lock(&lock->mutex);
	lock->owner_has_mutex = true;
	if (lock->biased)
		atomic_store_explicit(&lock->wanted, false,
				      memory_order_relaxed);
}

void weft_lock_leave_slow(struct weft_lock *lock)
{
	lock->owner_has_mutex = false;
	pthread_mutex_unlock(&lock->mutex);
}

/* The owner may share our core, so waiting must give it up. */
static bool wait_a_little(unsigned int *rounds, uint64_t deadline)
{
	if (++*rounds > 200)
		weft_nap(10 * WEFT_US);
	return deadline == WEFT_NEVER || weft_now() < deadline;
}

bool weft_lock_seize_by(struct weft_lock *lock, uint64_t deadline)
{
	unsigned int rounds = 0;

	if (deadline == WEFT_NEVER) {
		pthread_mutex_lock(&lock->mutex);
	} else {
		while (pthread_mutex_trylock(&lock->mutex))
			if (!wait_a_little(&rounds, deadline))
				return false;
	}
	if (atomic_load_explicit(&lock->wanted, memory_order_relaxed))
		return true;

	atomic_store(&lock->wanted, true);
	lock->biased = weft_barrier_heavy(WEFT_BARRIER_PROCESS);
	while (atomic_load_explicit(&lock->inside, memory_order_acquire)) {
		if (!wait_a_little(&rounds, deadline)) {
			atomic_store(&lock->wanted, false);
			pthread_mutex_unlock(&lock->mutex);
			return false;
		}
	}
	return true;
}

void weft_lock_seize(struct weft_lock *lock)
{
	weft_lock_seize_by(lock, WEFT_NEVER);
}

void weft_lock_release(struct weft_lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}
