#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef OPEN_MPI
#define BUILT_FOR_OPEN_MPI OMPI_MAJOR_VERSION
#else
#define BUILT_FOR_OPEN_MPI 0
#endif

const struct weft_host *_Atomic host;

/*
 * MPI_Init_thread waits for every rank and takes no time limit, so it runs on
 * a thread that the caller can stop waiting for.  MPI wants the same thread to
 * finalise, so it then sleeps until the process exits.
 */
static struct {
	pthread_t thread;
	sem_t started, exiting;
	int level;
	_Atomic pid_t pid; /* nonzero if MPI is Weft's */
	const struct duties *duties;
} owner;

static _Thread_local bool on_owner_thread;

int explain_mpi(char *why, const char *call, int code)
{
	char text[MPI_MAX_ERROR_STRING] = "";
	int length;

	MPI_Error_string(code, text, &length);
	return weft_explain(why, -FI_EIO, "%s failed: %.*s", call,
			    (int)strcspn(text, "\n"), text);
}

/* Our own link to MPI is outside the program's scope. */
static bool program_links_mpi(void)
{
	void *program = dlopen(NULL, RTLD_LAZY);
	bool linked = dlsym(program, "MPI_Init");

	dlclose(program);
	return linked;
}

/* The first line of the library's version, with single spaces. */
static void library_name(char *name, size_t size)
{
	char text[MPI_MAX_LIBRARY_VERSION_STRING] = "";
	size_t used = 0;
	int length;

	MPI_Get_library_version(text, &length);
	text[strcspn(text, ",\n")] = '\0';
	for (const char *c = text; *c && used + 1 < size; c++) {
		if (*c != ' ' && *c != '\t')
			name[used++] = *c;
		else if (used && name[used - 1] != ' ')
			name[used++] = ' ';
	}
	name[used] = '\0';
}

static bool library_is(const char *prefix)
{
	char name[64];

	library_name(name, sizeof(name));
	return !strncmp(name, prefix, strlen(prefix));
}

/*
 * Open MPI's windows hold 32 or 64 ranges, one of them our anchor, and an
 * attachment too many leaves a lock held.  MPICH runs the atomics of a dynamic
 * window at the target, and Open MPI 4 runs 32-bit ones under one lock.  Open
 * MPI 5 gives some operations to the NIC and runs others under a lock.
 */
int library_settings(struct settings *settings, char *why)
{
	bool mpich = library_is("MPICH");

	*settings = (struct settings){
		.timeout = 30 * WEFT_SECOND,
		.attachments = mpich ? 256 : 31,
		.threads = program_links_mpi(),
		.window = true,
		.mixed_atomics = mpich || BUILT_FOR_OPEN_MPI == 4,
		.cuda = !BUILT_FOR_OPEN_MPI,
	};
	if (host->setting_duration("timeout", &settings->timeout, why) ||
	    host->setting_number("mpi_attachments", 0, 65536,
				 &settings->attachments, why) ||
	    host->setting_switch("mpi_threads", &settings->threads, why) ||
	    host->setting_switch("mpi_cuda", &settings->cuda, why) ||
	    host->setting_switch("mpi_window", &settings->window, why) ||
	    host->setting_switch("mpi_mixed_atomics", &settings->mixed_atomics,
				 why))
		return -FI_EINVAL;
	return 0;
}

static bool library_finalised(void)
{
	int finalised;

	MPI_Finalized(&finalised);
	return finalised;
}

bool library_running(void)
{
	int initialised;

	MPI_Initialized(&initialised);
	return initialised && !library_finalised();
}

/* Weft's own calls never overlap, which is enough if nobody else makes any. */
bool library_allows_thread(void)
{
	int level;

	MPI_Query_thread(&level);
	return level >= (owner.pid ? owner.level : MPI_THREAD_MULTIPLE);
}

/* Neither call is standard, and older libraries have none. */
bool library_has_cuda(void)
{
	enum {
		GPU_SUPPORT_CUDA = 0
	};
	int (*query)(void) = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
	int (*query_gpu)(int, int *) =
		dlsym(RTLD_DEFAULT, "MPIX_GPU_query_support");
	int supported = 0;

	if (query)
		return query();
	return query_gpu && !query_gpu(GPU_SUPPORT_CUDA, &supported) &&
	       supported;
}

static void describe_atomics(const struct settings *settings,
			     struct weft_transport_info *info)
{
	/* Open MPI 4.1.4 crashes in a 64-bit compare-and-swap on the caller's
	 * own rank, and takes no lock for one on another. */
	info->atomic_widths =
		BUILT_FOR_OPEN_MPI && BUILT_FOR_OPEN_MPI < 5 ? 4 : 4 | 8;
	/* All that the standard promises: one operation, and reading. */
	info->atomic_ops = 1 << WEFT_ATOMIC_CSWAP | 1 << WEFT_ATOMIC_READ;
	if (settings->mixed_atomics)
		info->atomic_ops |= 1 << WEFT_ATOMIC_ADD |
				    1 << WEFT_ATOMIC_SWAP |
				    1 << WEFT_ATOMIC_AND | 1 << WEFT_ATOMIC_OR |
				    1 << WEFT_ATOMIC_XOR;
}

/* Within a host, a put of Open MPI 5 is up to twice as fast as its get. */
static enum weft_bulk bulk_method(const struct settings *settings)
{
	if (!settings->window)
		return WEFT_BULK_FRAMES;
	return BUILT_FOR_OPEN_MPI >= 5 ? WEFT_BULK_PUT : WEFT_BULK_GET;
}

void library_describe(const struct settings *settings,
		      struct weft_transport_info *info)
{
	info->flags = WEFT_TRANSPORT_COLLECTIVE | WEFT_TRANSPORT_SHARED_FATE;
	if (library_running() && !library_allows_thread())
		info->flags |= WEFT_TRANSPORT_NO_THREAD;
	info->bulk = bulk_method(settings);
	info->atomic_widths = 0;
	info->atomic_ops = 0;
	if (settings->window)
		describe_atomics(settings, info);
	library_name(info->detail, sizeof(info->detail));
}

/* Inside MPI_Init, MPI_Initialized says no, and a second MPI_Init aborts.  Only
 * the stack tells. */
static bool called_by_mpi(void)
{
	void *frames[128];
	int count = backtrace(frames, sizeof(frames) / sizeof(*frames));
	Dl_info library, caller;

	if (!dladdr((void *)PMPI_Init, &library))
		return false;
	for (int i = 0; i < count; i++)
		if (dladdr(frames[i], &caller) &&
		    caller.dli_fbase == library.dli_fbase)
			return true;
	return false;
}

static bool inherited;

static void after_fork(void)
{
	inherited |= owner.pid || library_running();
}

__attribute__((constructor)) static void watch_fork(void)
{
	pthread_atfork(NULL, NULL, after_fork);
}

int library_check(char *why)
{
	if (inherited)
		return weft_explain(why, -FI_EOPNOTSUPP,
				    "this process was forked from an MPI rank, "
				    "and is none itself: list tcp in "
				    "FI_WEFT_TRANSPORT");
	if (on_owner_thread)
		return weft_explain(
			why, -FI_EALREADY,
			"Weft is starting MPI, which therefore cannot "
			"use Weft");
	if (called_by_mpi())
		return weft_explain(
			why, -FI_EOPNOTSUPP,
			"MPI itself is using Weft, which cannot then run "
			"over MPI: take mpi out of FI_WEFT_TRANSPORT, or "
			"tell MPI not to use libfabric");
	if (BUILT_FOR_OPEN_MPI ? library_is("MPICH") : library_is("Open MPI"))
		return weft_explain(
			why, -FI_EINVAL,
			"the application is linked with another MPI "
			"library than libweft-mpi.so: build Weft with "
			"the application's mpicc");
	if (library_finalised())
		return weft_explain(why, -FI_ESHUTDOWN,
				    "the application has finalised MPI");
	return 0;
}

/* Finalising waits for the other ranks, which may be waiting for this one.  A
 * failing process therefore just leaves, and the launcher ends the job. */
static void finalise_at_exit(int status, void *unused)
{
	if (status || getpid() != owner.pid)
		return;
	sem_post(&owner.exiting);
	pthread_join(owner.thread, NULL);
}

static void *owner_run(void *unused)
{
	int provided, code;

	on_owner_thread = true;
	code = MPI_Init_thread(NULL, NULL, owner.level, &provided);
	if (!code)
		on_exit(finalise_at_exit, NULL);
	owner.duties->join(code);
	sem_post(&owner.started);
	while (sem_wait(&owner.exiting))
		;
	if (library_running()) {
		owner.duties->leave();
		MPI_Finalize();
	}
	return NULL;
}

static int owner_start(uint64_t patience)
{
	uint64_t then = weft_now() + patience;
	struct timespec until = {.tv_sec = (time_t)(then / WEFT_SECOND),
				 .tv_nsec = (long)(then % WEFT_SECOND)};
	int error;

	owner.pid = getpid();
	sem_init(&owner.started, 0, 0);
	sem_init(&owner.exiting, 0, 0);
	error = weft_thread_start(&owner.thread, owner_run, NULL);
	while (!error &&
	       sem_clockwait(&owner.started, CLOCK_MONOTONIC, &until) &&
	       errno == EINTR)
		;
	return error;
}

/* MPI libraries begin by installing handlers that print a backtrace.  The
 * application did not ask for MPI, so it keeps its own. */
int library_start(const struct settings *settings, const struct duties *duties,
		  uint64_t patience, char *why)
{
	static const int signals[] = {SIGABRT, SIGBUS,	SIGFPE,
				      SIGILL,  SIGSEGV, SIGHUP};
	enum {
		COUNT = sizeof(signals) / sizeof(*signals)
	};
	struct sigaction saved[COUNT];
	int error;

	owner.level =
		settings->threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED;
	owner.duties = duties;
	for (int i = 0; i < COUNT; i++)
		sigaction(signals[i], NULL, &saved[i]);
	error = owner_start(patience);
	for (int i = 0; i < COUNT; i++)
		sigaction(signals[i], &saved[i], NULL);
	return error ? weft_explain(why, -error,
				    "no thread to initialise MPI on: %s",
				    strerror(error))
		     : 0;
}
