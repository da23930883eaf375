/* The life of a case inside one of its processes. */
#include <inttypes.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

struct holding {
	SLIST_ENTRY(holding) link;
	struct fid *fid;
	struct fi_info *info;
	void *memory, *buffer;
};

struct worker {
	pthread_t thread;
	int index;
	void (*body)(int index, void *argument);
	void *argument;
};

static SLIST_HEAD(, holding) holdings;
static pthread_mutex_t holdings_lock = PTHREAD_MUTEX_INITIALIZER;
static jmp_buf case_exit;
static double deadline;

static _Thread_local bool main_thread;
static _Thread_local char note[128];
static _Thread_local const char *reached_file = "the start";
static _Thread_local int reached_line;

bool test_on_main_thread(void)
{
	return main_thread;
}

static noreturn void leave(void)
{
	if (main_thread)
		longjmp(case_exit, 1);
	pthread_exit(NULL);
}

void test_fail(const char *format, ...)
{
	char text[REASON_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	board_conclude(VERDICT_FAIL, "process %d, at or after %s:%d%s%s: %s",
		       job_rank, basename(reached_file), reached_line,
		       note[0] ? ", " : "", note, text);
	leave();
}

void test_skip(const char *format, ...)
{
	char text[REASON_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	board_conclude(VERDICT_SKIP, "%s", text);
	leave();
}

void test_lacks(const char *feature)
{
	if (test_options.weft)
		test_fail("Weft does not offer %s; FI_LOG_LEVEL=info shows why",
			  feature);
	test_skip("%s does not offer %s", test_options.provider, feature);
}

void test_note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(note, sizeof(note), format, arguments);
	va_end(arguments);
}

void test_reach(const char *file, int line)
{
	if (strstr(file, "harness/"))
		return;
	reached_file = file;
	reached_line = line;
}

void test_equal(const char *text, int64_t actual, int64_t expected)
{
	if (actual != expected)
		test_fail("%s is %" PRId64 " (%#" PRIx64 "), not %" PRId64
			  " (%#" PRIx64 ")",
			  text, actual, actual, expected, expected);
}

void test_status(const char *text, int64_t actual, int64_t expected)
{
	if (actual != expected)
		test_fail("%s returned %" PRId64 " (%s), not %" PRId64, text,
			  actual, fi_strerror(actual < 0 ? (int)-actual : 0),
			  expected);
}

static void hold(struct holding what)
{
	struct holding *holding = malloc(sizeof(*holding));

	CHECK(holding);
	*holding = what;
	pthread_mutex_lock(&holdings_lock);
	SLIST_INSERT_HEAD(&holdings, holding, link);
	pthread_mutex_unlock(&holdings_lock);
}

void *test_alloc(size_t size)
{
	void *memory = calloc(1, size ? size : 1);

	CHECK(memory);
	hold((struct holding){.memory = memory});
	return memory;
}

void test_own(struct fid *fid)
{
	hold((struct holding){.fid = fid});
}

void test_own_buffer(void *buffer)
{
	hold((struct holding){.buffer = buffer});
}

void test_own_info(struct fi_info *info)
{
	hold((struct holding){.info = info});
}

static void close_held(struct holding *holding)
{
	struct fid *fid = holding->fid;
	size_t fclass = fid->fclass;

	pthread_mutex_lock(&holdings_lock);
	holding->fid = NULL;
	pthread_mutex_unlock(&holdings_lock);
	node_forget(fid);
	int status = fclass == FI_CLASS_EP || fclass == FI_CLASS_SEP
			     ? stats_close_endpoint(fid)
			     : fi_close(fid);

	if (status)
		board_conclude(VERDICT_FAIL,
			       "process %d: closing an object of class %zu: %s",
			       job_rank, fclass, fi_strerror(-status));
}

void test_close(struct fid *fid)
{
	struct holding *holding;

	pthread_mutex_lock(&holdings_lock);
	SLIST_FOREACH(holding, &holdings, link)
		if (holding->fid == fid)
			break;
	pthread_mutex_unlock(&holdings_lock);
	CHECK(holding);
	close_held(holding);
}

/* Endpoints and regions go first: other objects may be bound to them. */
static void release_all(void)
{
	static const size_t order[] = {
		FI_CLASS_MC,  FI_CLASS_TX_CTX, FI_CLASS_RX_CTX, FI_CLASS_EP,
		FI_CLASS_SEP, FI_CLASS_MR,     FI_CLASS_UNSPEC};
	struct holding *holding;

	for (size_t i = 0; i < COUNT_OF(order); i++)
		SLIST_FOREACH(holding, &holdings, link)
			if (holding->fid && (order[i] == FI_CLASS_UNSPEC ||
					     order[i] == holding->fid->fclass))
				close_held(holding);
	node_forget_all();
	while ((holding = SLIST_FIRST(&holdings))) {
		SLIST_REMOVE_HEAD(&holdings, link);
		fi_freeinfo(holding->info);
		free(holding->memory);
		if (holding->buffer)
			test_options.device->free(holding->buffer);
		free(holding);
	}
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	worker->body(worker->index, worker->argument);
	return NULL;
}

void test_threads(int count, void (*body)(int index, void *argument),
		  void *argument)
{
	struct worker *workers = test_alloc(count * sizeof(*workers));
	int started = 0;

	for (; started < count; started++) {
		struct worker *worker = &workers[started];

		*worker = (struct worker){
			.index = started, .body = body, .argument = argument};
		if (pthread_create(&worker->thread, NULL, work, worker)) {
			board_conclude(VERDICT_FAIL, "cannot start a thread");
			break;
		}
	}
	while (started--)
		pthread_join(workers[started].thread, NULL);
	if (board->verdict != VERDICT_PASS)
		leave();
}

static double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double test_seconds(void)
{
	return seconds_on(CLOCK_MONOTONIC);
}

double test_cpu_seconds(void)
{
	return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

void test_sleep(double seconds)
{
	usleep((useconds_t)(seconds * 1e6));
}

uint32_t test_random(uint64_t *state, uint32_t bound)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (uint32_t)(((*state >> 32) * bound) >> 32);
}

void test_pause(unsigned int *turns, const char *awaited)
{
	enum {
		BURST = 16,
		PATIENCE = 2000 * BURST
	};

	if (++*turns % BURST)
		return;
	if (board->verdict != VERDICT_PASS)
		leave();
	if (test_seconds() > deadline + (awaited ? 0 : 1))
		test_fail("still waiting for %s when the case's %u s ran out",
			  awaited ? awaited : "the other processes",
			  test_options.timeout);
	test_sleep(*turns < PATIENCE ? 10e-6 : 1e-3);
}

void test_run(const struct test_case *test)
{
	main_thread = true;
	note[0] = '\0';
	reached_file = test->name;
	reached_line = 0;
	deadline = test_seconds() + test_options.timeout;
	board->pid[job_rank] = getpid();
	test_set_variables();
	stats_reset();
	if (!setjmp(case_exit)) {
		buffer_start();
		test->body();
		test_note("after the last step");
		job_barrier();
		node_check_drained();
		job_barrier();
	}
	release_all();
}
