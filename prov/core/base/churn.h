/*
 * Telling from the kernel's count of switches that a thread shares its core.
 * The yields of idle.c cannot tell: a busy thread makes none.
 */
#ifndef WEFT_BASE_CHURN_H
#define WEFT_BASE_CHURN_H

#include <pthread.h>

#include "base/common.h"

/* Starts zeroed.  The count is that of `thread` at the time `counted`. */
struct weft_churn {
	pthread_t thread;
	uint64_t counted, switches;
	bool high;
};

/* Whether the calling thread has lately been switched out many times. */
bool weft_churn_is_high(struct weft_churn *churn, uint64_t now);

#endif
