/*
 * Workers send, write, read and count at each other without pause, and check
 * every result.  A supervisor kills, restarts and briefly stops them.
 *
 * A life is one process's time in a worker's seat.  Lives are numbered from 1.
 */
#ifndef SOAK_H
#define SOAK_H

#include <stdnoreturn.h>

#include "../bare.h"

enum {
	WORKERS = 4,
	/* Seconds after which something that has not moved is hung. */
	PATIENCE = 20
};

struct seat {
	/* Zero while `name` changes. */
	atomic_ullong life;
	struct node_name name;
	/* Lives up to this one may have been killed. */
	atomic_ullong doomed;
	/* At the end: one more than the messages sent to each seat. */
	atomic_ullong sent[WORKERS];
	atomic_bool finished;
};

/* In memory that all share. */
struct table {
	struct seat seats[WORKERS];
	atomic_bool ending;
	atomic_ullong messages, accesses, bytes, errors;
};

noreturn void worker_run(struct table *table, int seat, uint64_t life);

double seconds_now(void);
uint64_t scramble(uint64_t value);

#endif
