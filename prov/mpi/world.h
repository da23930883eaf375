/* The communicators and the window that all endpoints of a process share. */
#ifndef WEFT_MPI_WORLD_H
#define WEFT_MPI_WORLD_H

#include "library.h"
#include "lock.h"

struct world {
	/* False before joining and once MPI is being finalised.  While false,
	 * no MPI handle may be used. */
	bool active;
	int rank, size;
	MPI_Comm stream, bodies;
	uint64_t token;		  /* tells this job from any other */
	struct settings settings; /* as all ranks agreed */
};

extern __attribute__((visibility("hidden"))) struct world world;

/* Collective the first time; later calls repeat that answer.  Call it without
 * the lock. */
int world_join(char *why);

#endif
