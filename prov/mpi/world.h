/* The communicators and the window that all endpoints of a process share. */
#ifndef WEFT_MPI_WORLD_H
#define WEFT_MPI_WORLD_H

#include "library.h"
#include "lock.h"

struct world {
	/* False before joining and once MPI is being finalised.  While false,
	 * no MPI handle may be used. */
	bool active;
	bool joining;		 /* still waiting for other ranks */
	bool cuda;		 /* the window takes CUDA memory */
	unsigned int open_count; /* of interfaces */
	int rank, size;
	MPI_Comm stream, bodies;
	uint64_t token;		  /* tells this job from any other */
	struct settings settings; /* the window as all ranks agreed */
};

extern __attribute__((visibility("hidden"))) struct world world;

/* Collective the first time.  In a program that makes no MPI call of its own,
 * it may succeed while world.joining goes on.  Call it without the lock. */
int world_join(char *why);
/* Waits for joining to end, within the timeout.  Call it without the lock. */
int world_await(char *why);
/* Fails, with the reason, unless world.active.  Needs the lock. */
int world_check(char *why);

#endif
