#include "porter.h"

#include <stdlib.h>
#include <unistd.h>

#include "stream.h"

enum {
	ROUND_MICROSECONDS = 20000
};

static struct {
	bool wanted, running, exiting;
	pid_t pid; /* nonzero once the exit handler is set */
} porter;

static void *porter_run(void *unused)
{
	world_lock();
	while (porter.wanted && !porter.exiting && world.active) {
		stream_drain();
		world_unlock();
		usleep(ROUND_MICROSECONDS);
		world_lock();
	}
	porter.running = false;
	world_unlock();
	return NULL;
}

/* A process that exits without finalising tears MPI down under the porter.  If
 * the lock is not free soon, exit was called from inside MPI. */
static void stop_at_exit(void)
{
	if (getpid() != porter.pid || !world_lock_within(SECOND / 5))
		return;
	porter.exiting = true;
	world_unlock();
}

void porter_resume(void)
{
	pthread_t thread;

	if (!porter.wanted || porter.running || !world.active ||
	    !library_allows_thread())
		return;
	if (!porter.pid) {
		porter.pid = getpid();
		atexit(stop_at_exit);
	}
	porter.running = !thread_spawn(&thread, porter_run);
	if (porter.running)
		pthread_detach(thread);
}

void porter_start(void)
{
	porter.wanted = true;
	porter_resume();
}

void porter_dismiss(void)
{
	porter.wanted = false;
}
