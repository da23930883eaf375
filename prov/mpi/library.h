/* The MPI library: what it is, what it can do, starting and stopping it. */
#ifndef WEFT_MPI_LIBRARY_H
#define WEFT_MPI_LIBRARY_H

#include <pthread.h>
#include <stdbool.h>

#include <mpi.h>
#include <weft/transport.h>

#define SECOND 1000000000ull /* times are in nanoseconds */

struct settings {
	uint64_t timeout;
	uint64_t attachments;
	int threads, window, mixed_atomics;
};

extern const struct weft_host *_Atomic host;

/* Writes `why` and returns `status`. */
int explain(char *why, int status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The same for an MPI call that returned `code`.  Returns -FI_EIO. */
int explain_mpi(char *why, const char *call, int code);

uint64_t clock_now(void);
/* Starts a thread that takes no signals.  Returns an errno. */
int thread_spawn(pthread_t *thread, void *(*run)(void *));

int library_settings(struct settings *settings, char *why);
/* Fills what follows from the library and the settings.  Starts nothing. */
void library_describe(const struct settings *settings,
		      struct weft_transport_info *info);
/* Fails if using MPI from this call would abort or hang the process. */
int library_check(char *why);
bool library_running(void);
/* Whether threads of Weft's may call the running MPI, under the world's lock.
 */
bool library_allows_thread(void);

/* What the thread that initialises MPI does for its caller. */
struct duties {
	void (*join)(int code); /* MPI_Init_thread's */
	void (*leave)(void);	/* at exit, before MPI_Finalize */
};

/* Starts initialising MPI, and finalises it at exit.  Waits until `join` has
 * returned, or for `patience`.  Call it once. */
int library_start(const struct settings *settings, const struct duties *duties,
		  uint64_t patience, char *why);

#endif
