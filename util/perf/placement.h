/* Where the two processes run. */
#ifndef WEFT_PERF_PLACEMENT_H
#define WEFT_PERF_PLACEMENT_H

#include <stddef.h>

enum placement {
	PLACEMENT_CORE, /* two threads of one core */
	PLACEMENT_CACHE,
	PLACEMENT_APART,
	PLACEMENT_MIXED, /* it changed, or there is no bare loop to tell */
};

extern const char *const placement_names[];

/* Judges a sample by the bare latencies around it, in nanoseconds. */
enum placement placement_of(double before, double after);

/* Settles the CPUs to use, and pins the calling thread as thread 0. */
void placement_init(void);
/* Pins the caller, which is one of `threads` that this process runs. */
void placement_pin(size_t thread, size_t threads);

#endif
