/* The communicators and the window that all endpoints of a process share. */
#ifndef WEFT_MPI_WORLD_H
#define WEFT_MPI_WORLD_H

#include <pthread.h>

#include "library.h"

#define unlikely(condition) __builtin_expect(!!(condition), 0)

struct world {
	/* Guards all of the transport's state and every MPI call on it.  It is
	 * never held while calling deliver, complete, accept or fail. */
	pthread_mutex_t mutex;
	/* False before joining and once MPI is being finalised.  While false,
	 * no MPI handle may be used. */
	bool active;
	int rank, size;
	MPI_Comm stream, bodies;
	uint64_t token;		  /* tells this job from any other */
	struct settings settings; /* as all ranks agreed */
};

extern struct world world;

static inline void world_lock(void)
{
	pthread_mutex_lock(&world.mutex);
}

static inline void world_unlock(void)
{
	pthread_mutex_unlock(&world.mutex);
}

/* Collective the first time; later calls repeat that answer.  Call it without
 * the lock. */
int world_join(char *why);

#endif
