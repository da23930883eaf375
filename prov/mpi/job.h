/* This process's job and rank, as far as they are known without waiting. */
#ifndef WEFT_MPI_JOB_H
#define WEFT_MPI_JOB_H

#include <stdint.h>

struct job {
	uint32_t id; /* nonzero; different jobs may share one */
	int rank;
};

/* The answer never changes, since it goes into addresses. */
const struct job *job_get(void);

#endif
