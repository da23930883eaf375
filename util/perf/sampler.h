#ifndef WEFT_PERF_SAMPLER_H
#define WEFT_PERF_SAMPLER_H

#include "tests.h"

/* Samples the test's providers and bare loops in turn, at each size, and
 * reports.  Both processes call it. */
void sampler_run(const struct test *test);

#endif
