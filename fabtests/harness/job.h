/* The processes of a case, and out-of-band exchange between them. */
#ifndef HARNESS_JOB_H
#define HARNESS_JOB_H

#include <stddef.h>
#include <sys/types.h>

enum {
	JOB_MAX = 16,
	JOB_SLOT_SIZE = 256,
};

extern int job_rank;
extern int job_size;

/* Waits for every process, and polls this one's endpoints meanwhile. */
void job_barrier(void);
/* The same barrier, with no libfabric call. */
void job_barrier_passive(void);
/* Goes between two requests to the same memory through different endpoints of a
 * peer, of which only the initiator knows the order.  See node_show_order. */
void job_show_order(void);
/* Collects up to JOB_SLOT_SIZE bytes from each process, in order of rank. */
void job_gather(const void *mine, size_t size, void *all);

/* Valid after a barrier. */
pid_t job_pid(int rank);
/* From now on barriers pass without `rank`, and its death is no failure. */
void job_excuse(int rank);

#endif
