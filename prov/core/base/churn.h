/*
 * Telling from the kernel's count of switches that a thread shares its core.
 * The yields of idle.c cannot tell: a busy thread makes none.
 */
#ifndef WEFT_BASE_CHURN_H
#define WEFT_BASE_CHURN_H

#include <pthread.h>

#include "base/common.h"

/* Starts zeroed. */
struct weft_churn {
	pthread_t thread;  /* the last to ask the kernel */
	uint64_t counted;  /* when it did */
	uint64_t switches; /* its involuntary context switches by then */
	bool high;	   /* the answer until the next time */
};

/* Whether the calling thread has lately been switched out many times. */
bool weft_churn_is_high(struct weft_churn *churn, uint64_t now);

/* Starts zeroed.  The counts are as at `counted`. */
struct weft_crowding {
	uint64_t counted, cpu_time;
	int64_t forced; /* involuntary switches less voluntary ones */
	bool crowded;
};

/* For one of Weft's threads: whether the process has lately had under two
 * thirds of a core, and not because its other threads slept. */
bool weft_process_is_crowded(struct weft_crowding *crowding, uint64_t now);

#endif
