/* From samples to medians and ratios, within one placement. */
#ifndef WEFT_PERF_SUMMARY_H
#define WEFT_PERF_SUMMARY_H

#include "placement.h"
#include "tests.h"

struct sample {
	double ns; /* for one iteration */
	double bare_ns;
	enum placement placement;
};

/* The samples of one provider's variant, or of one bare loop, at one size. */
struct series {
	const char *name;
	enum variant variant;
	bool is_provider;
	size_t count;
	struct sample *samples;
};

/* Sorts `values`. */
double median(double *values, size_t count);
/* How many samples of `placement` every series has. */
size_t summary_depth(const struct series *series, size_t count,
		     enum placement placement);
void summary_report(const struct test *test, size_t size,
		    const struct series *series, size_t count);

#endif
