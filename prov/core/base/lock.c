#include "base/lock.h"

void weft_lock_init(struct weft_lock *lock, bool biased)
{
	atomic_init(&lock->inside, false);
	atomic_init(&lock->wanted, true);
	lock->owner_has_mutex = false;
	lock->biased = biased;
	lock->shared = false;
	lock->held = &lock->mutex;
	pthread_mutex_init(&lock->mutex, NULL);
}

void weft_lock_destroy(struct weft_lock *lock)
{
	pthread_mutex_destroy(&lock->mutex);
}

void weft_lock_share(struct weft_lock *lock, pthread_mutex_t *mutex)
{
	pthread_mutex_lock(&lock->mutex);
	lock->shared = true;
	lock->held = mutex;
	pthread_mutex_unlock(&lock->mutex);
}

static WEFT_NOINLINE void enter_special(struct weft_lock *lock)
{
	if (lock->shared) {
		pthread_mutex_unlock(&lock->mutex);
		pthread_mutex_lock(lock->held);
	} else {
		atomic_store_explicit(&lock->wanted, false,
				      memory_order_relaxed);
	}
	lock->owner_has_mutex = true;
}

void weft_lock_enter_slow(struct weft_lock *lock)
{
	pthread_mutex_lock(&lock->mutex);
	if (lock->special)
		enter_special(lock);
	else
		lock->owner_has_mutex = true;
}

void weft_lock_leave_slow(struct weft_lock *lock)
{
	lock->owner_has_mutex = false;
	pthread_mutex_unlock(lock->held);
}

/* The owner may share our core, so waiting must give it up. */
static bool wait_a_little(unsigned int *rounds, uint64_t deadline)
{
	if (++*rounds > 200)
		weft_nap(10 * WEFT_US);
	return deadline == WEFT_NEVER || weft_now() < deadline;
}

static bool lock_by(pthread_mutex_t *mutex, unsigned int *rounds,
		    uint64_t deadline)
{
	if (deadline == WEFT_NEVER)
		return !pthread_mutex_lock(mutex);
	while (pthread_mutex_trylock(mutex))
		if (!wait_a_little(rounds, deadline))
			return false;
	return true;
}

bool weft_lock_seize_by(struct weft_lock *lock, uint64_t deadline)
{
	unsigned int rounds = 0;

	if (!lock_by(&lock->mutex, &rounds, deadline))
		return false;
	if (lock->shared) {
		pthread_mutex_unlock(&lock->mutex);
		return lock_by(lock->held, &rounds, deadline);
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
	pthread_mutex_unlock(lock->held);
}
