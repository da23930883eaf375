#include "summary.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "options.h"
#include "report.h"

/* A placement with fewer samples than this is not worth a row. */
enum {
	LEAST_SAMPLES = 3
};

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static bool belongs(const struct sample *sample, enum placement placement)
{
	return placement == PLACEMENT_MIXED || sample->placement == placement;
}

size_t summary_depth(const struct series *series, size_t count,
		     enum placement placement)
{
	size_t depth = SIZE_MAX;

	for (size_t i = 0; i < count; i++) {
		size_t found = 0;

		for (size_t j = 0; j < series[i].count; j++)
			found += belongs(&series[i].samples[j], placement);
		depth = MIN(depth, found);
	}
	return depth;
}

static void set_value(struct row *row, enum metric metric, double ns)
{
	row->added_ns = NAN;
	row->unit = "ns";
	switch (metric) {
	case METRIC_ONE_WAY:
		row->value = ns / 2;
		row->added_ns = row->value - row->bare_ns;
		break;
	case METRIC_ROUND_TRIP:
		row->value = ns;
		row->added_ns = row->value - 2 * row->bare_ns;
		break;
	case METRIC_RATE:
		row->value = 1e3 / ns;
		row->unit = "M/s";
		break;
	case METRIC_BANDWIDTH:
		row->value = (double)row->size / ns;
		row->unit = "GB/s";
		break;
	case METRIC_BOTH_WAYS:
		row->value = 2 * (double)row->size / ns;
		row->unit = "GB/s";
		break;
	case METRIC_STARTUP:
		row->value = ns / 1e6;
		row->unit = "ms";
		break;
	}
}

static struct row summarise(const struct test *test, size_t size,
			    const struct series *series,
			    enum placement placement)
{
	double *ns = allocate(2 * series->count, sizeof(*ns));
	double *bare_ns = ns + series->count;
	struct row row = {
		.test = test->name,
		.size = size,
		.provider = series->name,
		.variant = variant_names[series->variant],
		.placement = placement_names[placement],
		.ratio = NAN,
		.added_ratio = NAN,
		.variant_ratio = NAN,
	};

	for (size_t i = 0; i < series->count; i++) {
		if (belongs(&series->samples[i], placement)) {
			ns[row.samples] = series->samples[i].ns;
			bare_ns[row.samples++] = series->samples[i].bare_ns;
		}
	}
	row.bare_ns = median(bare_ns, row.samples);
	set_value(&row, test->metric, median(ns, row.samples));
	if (!series->is_provider)
		row.added_ns = NAN;
	free(ns);
	return row;
}

/* The same provider may be listed twice, so names compare by address. */
static void relate(struct row *row, const struct series *series,
		   const struct row *other_row, const struct series *other)
{
	const struct words *providers = &options.providers;

	if (other->name == providers->word[providers->count - 1] &&
	    other->variant == series->variant) {
		row->ratio = row->value / other_row->value;
		if (other_row->added_ns > 0)
			row->added_ratio = row->added_ns / other_row->added_ns;
	}
	if (other->name == series->name && other->variant == VARIANT_PLAIN)
		row->variant_ratio = row->value / other_row->value;
}

static void report_placement(const struct test *test, size_t size,
			     const struct series *series, size_t count,
			     enum placement placement)
{
	struct row *rows = allocate(count, sizeof(*rows));

	for (size_t i = 0; i < count; i++)
		rows[i] = summarise(test, size, &series[i], placement);
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < count; j++)
			if (j != i)
				relate(&rows[i], &series[i], &rows[j],
				       &series[j]);
		report_row(&rows[i]);
	}
	free(rows);
}

void summary_report(const struct test *test, size_t size,
		    const struct series *series, size_t count)
{
	size_t least = MIN((size_t)LEAST_SAMPLES, options.samples);
	bool reported = false;

	for (enum placement place = 0; place < PLACEMENT_MIXED; place++) {
		if (summary_depth(series, count, place) >= least) {
			report_placement(test, size, series, count, place);
			reported = true;
		}
	}
	if (!reported)
		report_placement(test, size, series, count, PLACEMENT_MIXED);
}
