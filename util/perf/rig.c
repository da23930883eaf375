#include "rig.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "crowd.h"
#include "link.h"
#include "options.h"

struct rig {
	struct lane lanes[THREADS_MAX];
	struct port ports[THREADS_MAX];
	struct site sites[THREADS_MAX];
	size_t lane_count, port_count, site_count;
	const struct test *test;
	struct crowd *crowd;
	struct op *unmatched;
	atomic_size_t threads_ready;
};

struct worker {
	pthread_t thread;
	struct rig *rig;
	size_t index;
	struct job job;
	uint64_t began, ended;
};

size_t rig_buffer_size(size_t size, size_t threads)
{
	return roundup(size, 4096) * threads;
}

size_t rig_threads(const struct rig *rig)
{
	return rig->lane_count;
}

static enum fi_threading threading_of(const struct test *test,
				      enum variant variant)
{
	if (!test_has_threads(test))
		return options.threading;
	if (variant == VARIANT_SHARED ||
	    (variant == VARIANT_SHARED_RECEIVER && !leader))
		return FI_THREAD_SAFE;
	if (variant == VARIANT_ENDPOINTS || variant == VARIANT_CONTEXT ||
	    variant == VARIANT_CONTEXTS || variant == VARIANT_SHARED_RECEIVER)
		return FI_THREAD_COMPLETION;
	return FI_THREAD_DOMAIN;
}

static bool is_passive(const struct test *test)
{
	return options.passive && test->caps && test->target != TARGET_SPINS;
}

static bool is_busy(const struct test *test)
{
	return options.busy_ns > 0 && test->target == TARGET_MAY_COMPUTE;
}

/* Each has a tag of its own, which no message carries. */
static void post_unmatched(struct rig *rig)
{
	struct lane *lane = rig->lanes;

	rig->unmatched = allocate(options.posted, sizeof(*rig->unmatched));
	for (size_t i = 0; i < options.posted; i++) {
		ssize_t result = fi_trecv(
			lane->port->ep, NULL, 0, NULL, FI_ADDR_UNSPEC,
			i * TAGS_PER_LANE + TAG_UNUSED, 0, &rig->unmatched[i]);

		if (result)
			fail("the provider took only %zu of %zu receives: %s",
			     i, options.posted, fi_strerror((int)-result));
	}
}

static void connect_lanes(struct rig *rig, const struct fi_info *info,
			  const struct buffers *buffers)
{
	size_t sites = rig->site_count, ports = rig->port_count;

	assert(sites && ports);
	for (size_t i = 0; i < sites; i++)
		site_open(&rig->sites[i], info, buffers);
	for (size_t i = 0; i < ports; i++)
		port_open(&rig->ports[i], &rig->sites[i % sites]);
	for (size_t i = 0; i < rig->lane_count; i++) {
		lane_open(&rig->lanes[i], &rig->ports[i % ports], i,
			  ports < rig->lane_count);
		rig->lanes[i].busy = is_busy(rig->test);
		lane_meet(&rig->lanes[i]);
	}
}

struct rig *rig_open(const char *provider, const struct test *test,
		     enum variant variant, const struct buffers *buffers)
{
	enum fi_threading threading = threading_of(test, variant);
	bool scalable =
		variant == VARIANT_CONTEXT || variant == VARIANT_CONTEXTS;
	bool automatic = is_passive(test) || is_busy(test) ||
			 test->target == TARGET_SPINS;
	struct fi_info *info = provider_find(
		provider, (struct needs){FI_TAGGED | test->caps, threading,
					 variant == VARIANT_CONNECTED,
					 scalable ? MAX(options.threads, 2) : 0,
					 automatic});
	struct rig *rig;

	if (!link_agree(info)) {
		fi_freeinfo(info);
		return NULL;
	}
	rig = allocate(1, sizeof(*rig));
	rig->test = test;
	rig->lane_count = variant >= VARIANT_DOMAINS ? options.threads : 1;
	rig->port_count = threading == FI_THREAD_SAFE ? 1 : rig->lane_count;
	rig->site_count = variant == VARIANT_DOMAINS ? rig->lane_count : 1;
	connect_lanes(rig, info, buffers);
	if (variant == VARIANT_POSTED)
		post_unmatched(rig);
	if (variant == VARIANT_PEERS)
		rig->crowd = crowd_open(rig->ports, options.peers);
	fi_freeinfo(info);
	return rig;
}

void rig_close(struct rig *rig)
{
	link_barrier();
	if (rig->crowd)
		crowd_close(rig->crowd);
	for (size_t i = 0; i < rig->port_count; i++)
		port_close(&rig->ports[i]);
	for (size_t i = 0; i < rig->lane_count; i++)
		lane_close(&rig->lanes[i]);
	for (size_t i = 0; i < rig->site_count; i++)
		site_close(&rig->sites[i]);
	free(rig->unmatched);
	free(rig);
}

/* Threads work on different pages. */
static struct job share_of(const struct job *job, size_t thread)
{
	struct job share = *job;

	share.offset += rig_buffer_size(job->size, thread);
	share.span += rig_buffer_size(job->size, thread);
	return share;
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct rig *rig = worker->rig;
	unsigned int spins = 0;
	uint64_t elapsed;

	placement_pin(worker->index, rig->lane_count);
	rig->threads_ready++;
	while (rig->threads_ready < rig->lane_count)
		guard_spin(&spins);
	elapsed = rig->test->loop(&rig->lanes[worker->index], &worker->job);
	worker->ended = rig->lanes[worker->index].finished;
	worker->began = worker->ended - elapsed;
	return NULL;
}

/* From the first thread's start to the last one's end. */
static uint64_t run_threads(struct rig *rig, const struct job *job)
{
	struct worker workers[THREADS_MAX];
	uint64_t began = UINT64_MAX, ended = 0;

	rig->threads_ready = 0;
	for (size_t i = 0; i < rig->lane_count; i++) {
		int error;

		workers[i] = (struct worker){
			.rig = rig, .index = i, .job = share_of(job, i)};
		error = pthread_create(&workers[i].thread, NULL, work,
				       &workers[i]);
		if (error)
			fail("cannot start a thread: %s", strerror(error));
	}
	for (size_t i = 0; i < rig->lane_count; i++) {
		pthread_join(workers[i].thread, NULL);
		began = MIN(began, workers[i].began);
		ended = MAX(ended, workers[i].ended);
	}
	return ended - began;
}

uint64_t rig_run(struct rig *rig, const struct job *job)
{
	bool passive = is_passive(rig->test);
	uint64_t elapsed = 0;

	if (leader || !passive)
		elapsed = rig->lane_count > 1
				  ? run_threads(rig, job)
				  : rig->test->loop(rig->lanes, job);
	if (passive)
		link_barrier();
	return elapsed;
}

void rig_check(struct rig *rig, const struct job *job)
{
	for (size_t i = 0; i < rig->lane_count; i++) {
		const struct site *site = rig->lanes[i].port->site;
		struct job share = share_of(job, i);

		if (rig->test->caps & FI_ATOMIC)
			fetch_add_check(&site->buffers, &share);
		else
			buffers_check(&site->buffers, &share);
	}
}
