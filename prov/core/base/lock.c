#include "base/lock.h"

static struct weft_bias nobody;

void weft_lock_init(struct weft_lock *lock, bool may_bias)
{
	*lock = (struct weft_lock){
		.bias = &nobody, .may_bias = may_bias, .held = &lock->mutex};
	pthread_mutex_init(&lock->mutex, NULL);
}

void weft_lock_destroy(struct weft_lock *lock)
{
	struct weft_bias *bias;

	while ((bias = SLIST_FIRST(&lock->biases))) {
		SLIST_REMOVE_HEAD(&lock->biases, link);
		free(bias);
	}
	pthread_mutex_destroy(&lock->mutex);
}

/* The owner may share our core, so waiting must give it up. */
static bool wait_a_little(unsigned int *rounds, uint64_t deadline)
{
	if (++*rounds > 200)
		weft_nap(weft_min(*rounds - 200, 10) * 10 * WEFT_US);
	return deadline == WEFT_NEVER || weft_now() < deadline;
}

static bool lock_by(pthread_mutex_t *mutex, uint64_t deadline)
{
	unsigned int rounds = 0;

	if (deadline == WEFT_NEVER)
		return !pthread_mutex_lock(mutex);
	while (pthread_mutex_trylock(mutex))
		if (!wait_a_little(&rounds, deadline))
			return false;
	return true;
}

static bool has_owner(const struct weft_lock *lock)
{
	return atomic_load_explicit(&weft_lock_bias(lock)->in_force,
				    memory_order_relaxed);
}

/* Leaves the bias as it was if the owner is still inside at the deadline. */
static WEFT_NOINLINE bool revoke_bias(struct weft_lock *lock, uint64_t deadline)
{
	struct weft_bias *bias = weft_lock_bias(lock);
	unsigned int rounds = 0;

	atomic_store(&bias->in_force, false);
	if (bias->thread != __builtin_thread_pointer())
		lock->may_bias = weft_barrier_heavy(WEFT_BARRIER_PROCESS);
	while (atomic_load_explicit(&bias->inside, memory_order_acquire)) {
		if (!wait_a_little(&rounds, deadline)) {
			atomic_store(&bias->in_force, true);
			return false;
		}
	}
	return true;
}

/* Without memory, the thread goes on using the mutex. */
static WEFT_NOINLINE void give_bias(struct weft_lock *lock, void *thread)
{
	struct weft_bias *bias;

	SLIST_FOREACH(bias, &lock->biases, link)
		if (bias->thread == thread)
			break;
	if (!bias) {
		bias = weft_calloc_lines(sizeof(*bias));
		if (!bias)
			return;
		bias->thread = thread;
		SLIST_INSERT_HEAD(&lock->biases, bias, link);
	}
	atomic_store_explicit(&bias->in_force, true, memory_order_relaxed);
	/* Release: pairs with the acquire in weft_lock_bias. */
	atomic_store_explicit(&lock->bias, bias, memory_order_release);
}

/* The caller holds the lock's own mutex. */
static void count_entry(struct weft_lock *lock)
{
	void *thread = __builtin_thread_pointer();

	if (thread != lock->last_thread) {
		lock->unearned = lock->last_thread ? WEFT_BIAS_STREAK : 0;
		lock->last_thread = thread;
	}
	if (lock->unearned)
		lock->unearned--;
	else if (lock->may_bias)
		give_bias(lock, thread);
}

void weft_lock_enter_slow(struct weft_lock *lock)
{
	pthread_mutex_lock(&lock->mutex);
	if (unlikely(lock->held != &lock->mutex)) {
		pthread_mutex_unlock(&lock->mutex);
		pthread_mutex_lock(lock->held);
	} else {
		if (unlikely(has_owner(lock)))
			revoke_bias(lock, WEFT_NEVER);
		count_entry(lock);
	}
	lock->by_mutex = true;
}

void weft_lock_leave_slow(struct weft_lock *lock)
{
	lock->by_mutex = false;
	pthread_mutex_unlock(lock->held);
}

bool weft_lock_seems_held(struct weft_lock *lock)
{
	bool held = pthread_mutex_trylock(&lock->mutex);

	if (held)
		return true;
	held = atomic_load(&weft_lock_bias(lock)->inside);
	pthread_mutex_unlock(&lock->mutex);
	return held;
}

bool weft_lock_seize_by(struct weft_lock *lock, uint64_t deadline)
{
	if (!lock_by(&lock->mutex, deadline))
		return false;
	if (lock->held != &lock->mutex) {
		pthread_mutex_unlock(&lock->mutex);
		return lock_by(lock->held, deadline);
	}
	if (!has_owner(lock) || revoke_bias(lock, deadline))
		return true;
	pthread_mutex_unlock(&lock->mutex);
	return false;
}

void weft_lock_seize(struct weft_lock *lock)
{
	weft_lock_seize_by(lock, WEFT_NEVER);
}

void weft_lock_release(struct weft_lock *lock)
{
	pthread_mutex_unlock(lock->held);
}

void weft_lock_share(struct weft_lock *lock, pthread_mutex_t *mutex)
{
	weft_lock_seize(lock);
	lock->held = mutex;
	pthread_mutex_unlock(&lock->mutex);
}
