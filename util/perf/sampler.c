#include "sampler.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "link.h"
#include "options.h"
#include "rig.h"
#include "summary.h"

enum {
	SUBJECTS_MAX = PROVIDERS_MAX * VARIANTS_MAX + BARE_LOOPS_MAX,
	/* The most rounds, as a multiple of the samples wanted. */
	PATIENCE = 3,
	PATIENCE_FOR_ONE_PLACEMENT = 30,
};

/* A rig, a bare loop or, with neither, a provider's start-up. */
struct subject {
	const char *name;
	enum variant variant;
	struct rig *rig;
	const struct bare_loop *bare;
	size_t iterations;
};

struct bench {
	const struct test *test;
	struct buffers buffers;
	struct job job; /* the next, but for its iterations */
	size_t count;
	struct subject subjects[SUBJECTS_MAX];
};

static bool is_rewritten(const struct test *test)
{
	return options.rewrite && test->flight != FLIGHT_NONE;
}

static uint64_t run(struct bench *bench, const struct subject *subject)
{
	if (subject->rig)
		return rig_run(subject->rig, &bench->job);
	if (subject->bare)
		return subject->bare->run(&bench->buffers, &bench->job);
	return loop_startup(subject->name);
}

static void check(struct bench *bench, const struct subject *subject)
{
	enum destination destination = bench->test->destination;

	if (subject->bare && subject->bare->leader_alone)
		destination = TO_LEADER;
	if (destination == (leader ? TO_FOLLOWER : TO_LEADER))
		return;
	if (subject->rig)
		rig_check(subject->rig, &bench->job);
	else if (subject->bare)
		buffers_check(&bench->buffers, &bench->job);
}

/* Both processes get the leader's figures, and so decide alike. */
static struct sample take_sample(struct bench *bench,
				 const struct subject *subject)
{
	size_t threads = subject->rig ? rig_threads(subject->rig) : 1;
	struct job *job = &bench->job;
	struct {
		double before, elapsed, after;
	} times;

	guard_step("%s of %zu bytes on %s", bench->test->name, job->size,
		   subject->name);
	job->iterations = subject->iterations;
	job->stamp += is_rewritten(bench->test);
	link_barrier();
	times.before = bare_latency();
	times.elapsed = (double)run(bench, subject);
	times.after = bare_latency();
	link_share(&times, sizeof(times));
	check(bench, subject);
	job->offset = (job->offset + job->iterations * job->stride) % job->span;
	return (struct sample){
		.ns = MAX(times.elapsed, 1) /
		      (double)(job->iterations * threads),
		.bare_ns = (times.before + times.after) / 2,
		.placement = placement_of(times.before, times.after),
	};
}

/* Finds how many iterations fill a sample, which also warms everything up. */
static void calibrate(struct bench *bench, struct subject *subject)
{
	size_t threads = subject->rig ? rig_threads(subject->rig) : 1;
	int long_enough = 0;

	subject->iterations = 1;
	if (!subject->rig && !subject->bare)
		return;
	subject->iterations = options.iterations ? options.iterations : 2;
	take_sample(bench, subject);
	/* Thrice, lest page faults or an interruption pass for the loop's own
	 * time. */
	while (!options.iterations && long_enough < 3) {
		double ns = take_sample(bench, subject).ns * (double)threads;
		double filling = MAX(options.sample_ns / ns, 2);
		double most = 16.0 * (double)subject->iterations;

		long_enough += filling <= 1.5 * (double)subject->iterations;
		subject->iterations = (size_t)MIN(filling, most);
	}
	if (!options.iterations && bench->test->flight == FLIGHT_LONE_WINDOW)
		subject->iterations =
			roundup(subject->iterations, options.lone_window);
}

static bool has_enough(const struct series *series, size_t count)
{
	if (isnan(series->samples->bare_ns))
		return series->count >= options.samples;
	for (enum placement place = 0; place < PLACEMENT_MIXED; place++)
		if ((options.placement == PLACEMENT_MIXED ||
		     options.placement == place) &&
		    summary_depth(series, count, place) >= options.samples)
			return true;
	return false;
}

static bool takes_size(const struct subject *subject, size_t size)
{
	return !subject->bare || (size >= subject->bare->least_size &&
				  size <= subject->bare->most_size);
}

static void measure_size(struct bench *bench, size_t size)
{
	size_t rounds =
		options.samples * (options.placement == PLACEMENT_MIXED
					   ? PATIENCE
					   : PATIENCE_FOR_ONE_PLACEMENT);
	struct subject *subjects[SUBJECTS_MAX];
	struct series series[SUBJECTS_MAX];
	size_t count = 0;

	bench->job = (struct job){.size = size, .span = size};
	if (bench->test->rotating) {
		bench->job.stride = roundup(size, 64);
		bench->job.span = bench->buffers.size -
				  bench->buffers.size % bench->job.stride;
	}
	for (size_t i = 0; i < bench->count; i++) {
		struct subject *subject = &bench->subjects[i];

		if (!takes_size(subject, size))
			continue;
		calibrate(bench, subject);
		subjects[count] = subject;
		series[count++] = (struct series){
			subject->name, subject->variant, !subject->bare, 0,
			allocate(rounds, sizeof(struct sample))};
	}
	if (!count)
		return;
	do {
		for (size_t i = 0; i < count; i++)
			series[i].samples[series[i].count++] =
				take_sample(bench, subjects[i]);
	} while (--rounds && !has_enough(series, count));
	if (leader)
		summary_report(bench->test, size, series, count);
	for (size_t i = 0; i < count; i++)
		free(series[i].samples);
}

static void add_provider(struct bench *bench, const char *name,
			 enum variant variant)
{
	const struct test *test = bench->test;
	struct subject subject = {.name = name, .variant = variant};

	guard_step("opening %s for %s", name, test->name);
	if (test->loop)
		subject.rig = rig_open(name, test, variant, &bench->buffers);
	if (subject.rig || !test->loop)
		bench->subjects[bench->count++] = subject;
	else if (leader)
		note("skipping %s%s%s on %s, which lacks what that needs",
		     test->name, variant ? " " : "", variant_names[variant],
		     name);
}

static void add_subjects(struct bench *bench)
{
	const struct test *test = bench->test;
	bool bare_alone = !test->loop && test->bare[0];
	bool with_bare = (options.compare && !is_rewritten(test)) || bare_alone;

	for (size_t p = 0; p < options.providers.count && !bare_alone; p++) {
		const char *name = options.providers.word[p];

		add_provider(bench, name, VARIANT_PLAIN);
		for (const enum variant *v = test->variants; *v; v++)
			add_provider(bench, name, *v);
	}
	for (size_t i = 0; i < BARE_LOOPS_MAX && with_bare; i++)
		if (test->bare[i] && bare_available(test->bare[i]))
			bench->subjects[bench->count++] = (struct subject){
				test->bare[i]->name, .bare = test->bare[i]};
}

/* The memory that messages of `size` bytes are sent from. */
static size_t source_size(const struct test *test, size_t size)
{
	if (options.rewrite && test->flight == FLIGHT_LONE_WINDOW)
		return slot_offset(size, options.lone_window);
	if (options.rewrite && test->flight == FLIGHT_TWO_WINDOWS)
		return slot_offset(size, 2 * window_of(options.window, size));
	return size;
}

static size_t buffer_size(const struct test *test, const struct numbers *sizes)
{
	bool threaded = test_has_threads(test);
	size_t largest = 0;

	for (size_t i = 0; i < sizes->count; i++)
		largest = MAX(largest, source_size(test, sizes->value[i]));
	if (test->rotating)
		return MAX(rig_buffer_size(options.rotation, 1),
			   rig_buffer_size(largest, 2));
	return rig_buffer_size(largest, threaded ? options.threads : 1);
}

void sampler_run(const struct test *test)
{
	struct bench bench = {.test = test};
	struct numbers sizes = options.sizes;
	size_t size;

	if (!sizes.count || test->one_size)
		parse_sizes(test->name, test->sizes, &sizes);
	guard_step("preparing %s", test->name);
	size = buffer_size(test, &sizes);
	bench.buffers = buffers_init(allocate(2, size), size);
	add_subjects(&bench);
	for (size_t i = 0; i < sizes.count; i++)
		measure_size(&bench, sizes.value[i]);
	for (size_t i = 0; i < bench.count; i++) {
		guard_step("closing %s", bench.subjects[i].name);
		if (bench.subjects[i].rig)
			rig_close(bench.subjects[i].rig);
	}
	free(bench.buffers.source);
}
