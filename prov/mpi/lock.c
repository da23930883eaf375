#include "lock.h"

#include <sched.h>
#include <unistd.h>

#include "library.h"

enum {
	SPINS = 1000,
	YIELDS = 100,
	NAP_MICROSECONDS = 100,
};

struct lock lock;

/* The holder wakes nobody, and may sit in a flush for long. */
static bool take_by(uint64_t deadline)
{
	for (uint64_t tries = 0;; tries++) {
		if (!atomic_load_explicit(&lock.held, memory_order_relaxed) &&
		    world_try_lock())
			return true;
		if (tries < SPINS)
			continue;
		if (tries < SPINS + YIELDS)
			sched_yield();
		else if (weft_now() < deadline)
			usleep(NAP_MICROSECONDS);
		else
			return false;
	}
}

void world_queue(void)
{
	static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER;

	lock.waiting++;
	pthread_mutex_lock(&queue);
	take_by(UINT64_MAX);
	pthread_mutex_unlock(&queue);
	lock.waiting--;
}

bool world_lock_within(uint64_t patience)
{
	return take_by(weft_now() + patience);
}
