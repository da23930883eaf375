/* The MPI library: what it is, what it can do, starting and stopping it. */
#ifndef WEFT_MPI_LIBRARY_H
#define WEFT_MPI_LIBRARY_H

#include <pthread.h>
#include <stdbool.h>

#include <mpi.h>
#include <weft/transport.h>

#include "common/clock.h"
#include "common/explain.h"
#include "common/thread.h"

struct settings {
	uint64_t timeout;
	uint64_t attachments;
	int threads, window, mixed_atomics, cuda;
};

extern const struct weft_host *_Atomic host;

/* The same for an MPI call that returned `code`.  Returns -FI_EIO. */
int explain_mpi(char *why, const char *call, int code);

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
/* Whether the running MPI says that it takes pointers to CUDA memory. */
bool library_has_cuda(void);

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
