/*
 * The thread that writes the end of a burst if the application makes no further
 * call.  It starts with the interface's first burst, and sleeps on a timer.  An
 * application that goes on sending and polling keeps putting the timer off, so
 * the thread does not run.
 */
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/thread.h"
#include "tcp.h"

/* The promise is 200 us, which leaves time for the thread to wake and write. */
#define DELAY (120 * WEFT_US)
/* A timer that is nearer than this would fire in the middle of the burst. */
#define LEAST_DELAY (40 * WEFT_US)
#define SLICE (100 * WEFT_US)

/* From Linux 6.12, a thread with a short slice preempts a computation as it
 * wakes.  The C library has no wrapper before 2.41. */
static void ask_for_short_slices(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes = {0};

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) ||
	    attributes.policy != SCHED_OTHER)
		return;
	attributes.runtime = SLICE;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *run(void *argument)
{
	struct weft_iface *iface = argument;
	bool stopping = false;
	uint64_t expirations;

	ask_for_short_slices();
	while (!stopping) {
		if (read(iface->flusher.timer_fd, &expirations,
			 sizeof(expirations)) < 0 &&
		    errno != EINTR)
			break;
		pthread_mutex_lock(&iface->mutex);
		tcp_write_held(iface);
		stopping = iface->flusher.stopping;
		pthread_mutex_unlock(&iface->mutex);
	}
	return NULL;
}

static bool start(struct weft_iface *iface)
{
	struct tcp_flusher *flusher = &iface->flusher;

	flusher->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (flusher->timer_fd < 0)
		return false;
	if (weft_thread_start(&flusher->thread, run, iface)) {
		close(flusher->timer_fd);
		flusher->timer_fd = -1;
		return false;
	}
	pthread_setname_np(flusher->thread, "weft-tcp");
	return true;
}

static void set_timer(struct tcp_flusher *flusher, uint64_t due)
{
	const struct itimerspec time = {
		.it_value = {(time_t)(due / WEFT_SECOND),
			     (long)(due % WEFT_SECOND)}};

	flusher->due = due;
	timerfd_settime(flusher->timer_fd, TFD_TIMER_ABSTIME, &time, NULL);
}

bool tcp_flusher_promise(struct weft_iface *iface, uint64_t now)
{
	struct tcp_flusher *flusher = &iface->flusher;

	if (flusher->awaited)
		return true;
	if (flusher->timer_fd < 0 && !start(iface))
		return false;
	if (flusher->due < now + LEAST_DELAY)
		set_timer(flusher, now + DELAY);
	flusher->awaited = true;
	return true;
}

void tcp_flusher_stop(struct weft_iface *iface)
{
	struct tcp_flusher *flusher = &iface->flusher;

	if (flusher->timer_fd < 0)
		return;
	pthread_mutex_lock(&iface->mutex);
	flusher->stopping = true;
	set_timer(flusher, 1);
	pthread_mutex_unlock(&iface->mutex);
	pthread_join(flusher->thread, NULL);
	close(flusher->timer_fd);
}
