/* Rows as a table, CSV or JSON. */
#ifndef WEFT_PERF_REPORT_H
#define WEFT_PERF_REPORT_H

#include <stddef.h>

/* A figure that does not apply is NAN. */
struct row {
	const char *test, *provider, *variant, *placement, *unit;
	size_t size, samples;
	double value;
	double bare_ns;	      /* half a round trip of the bare loop */
	double added_ns;      /* above the bare loop */
	double ratio;	      /* to the baseline provider */
	double added_ratio;   /* likewise */
	double variant_ratio; /* to the same provider's plain variant */
};

void report_row(const struct row *row);
/* Fails if there was no row. */
void report_end(void);

#endif
