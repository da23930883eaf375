#include "drain_thread.h"

#include <stdlib.h>
#include <unistd.h>

#include "stream.h"

enum {
	ROUND_MICROSECONDS = 20000
};

static struct {
	bool wanted, running, exiting;
	pid_t pid; /* nonzero once the exit handler is set */
} drain_thread;

static void *drain_thread_run(void *unused)
{
	world_lock();
	while (drain_thread.wanted && !drain_thread.exiting && world.active) {
		stream_drain();
		world_unlock();
		usleep(ROUND_MICROSECONDS);
		world_lock();
	}
	drain_thread.running = false;
	world_unlock();
	return NULL;
}

/* A process that exits without finalising tears MPI down under the
 * thread.  If the lock is not free soon, exit was called from inside MPI. */
static void stop_at_exit(void)
{
	if (getpid() != drain_thread.pid || !world_lock_within(WEFT_SECOND / 5))
		return;
	drain_thread.exiting = true;
	world_unlock();
}

void drain_thread_resume(void)
{
	pthread_t thread;

	if (!drain_thread.wanted || drain_thread.running || !world.active ||
	    !library_allows_thread())
		return;
	if (!drain_thread.pid) {
		drain_thread.pid = getpid();
		atexit(stop_at_exit);
	}
	drain_thread.running =
		!weft_thread_start(&thread, drain_thread_run, NULL);
	if (drain_thread.running)
		pthread_detach(thread);
}

void drain_thread_start(void)
{
	drain_thread.wanted = true;
	drain_thread_resume();
}

void drain_thread_dismiss(void)
{
	drain_thread.wanted = false;
}
