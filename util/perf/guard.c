#include "guard.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	TICK_MS = 250,
	GRACE_SECONDS = 2,
	PAGE = 4096
};

static pthread_mutex_t step_lock = PTHREAD_MUTEX_INITIALIZER;
static char step[256];
static _Atomic uint64_t step_began;
static atomic_bool failed, released;
static int watched;
static _Atomic double timeout;

__attribute__((format(printf, 2, 0))) static void
say(bool with_step, const char *format, va_list arguments)
{
	char text[1024];

	vsnprintf(text, sizeof(text), format, arguments);
	pthread_mutex_lock(&step_lock);
	with_step = with_step && step[0];
	fprintf(stderr, "weft-perf: %s%s%s\n", with_step ? step : "",
		with_step ? ": " : "", text);
	pthread_mutex_unlock(&step_lock);
}

void note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(false, format, arguments);
	va_end(arguments);
}

/* Only the first failure is news: the rest follow from it. */
PRINTF_LIKE static void report_failure(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!atomic_exchange(&failed, true))
		say(true, format, arguments);
	va_end(arguments);
}

/* Providers remove their files at exit, but not safely under a thread that is
 * still inside them. */
static _Noreturn void leave(void)
{
	if (gettid() == getpid())
		exit(EXIT_FAILURE);
	_exit(EXIT_FAILURE);
}

void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!atomic_exchange(&failed, true))
		say(true, format, arguments);
	va_end(arguments);
	leave();
}

void fail_usage(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(false, format, arguments);
	va_end(arguments);
	exit(EXIT_USAGE);
}

void *allocate(size_t count, size_t size)
{
	void *memory;

	if (posix_memalign(&memory, PAGE, count * size))
		fail("cannot allocate %zu bytes", count * size);
	return memset(memory, 0, count * size);
}

static void *watch(void *unused)
{
	struct pollfd link = {.fd = watched, .events = POLLRDHUP};

	while (!failed) {
		int hung_up = poll(&link, 1, TICK_MS);
		uint64_t began = step_began;

		if (released)
			return NULL;
		if (hung_up > 0)
			report_failure("the other process ended");
		else if ((double)(now_ns() - began) > timeout)
			report_failure("not finished after %g s (--timeout)",
				       timeout / 1e9);
	}
	sleep(GRACE_SECONDS);
	_exit(EXIT_FAILURE);
}

void guard_start(int fd, double timeout_ns)
{
	pthread_t thread;
	int error;

	watched = fd;
	timeout = timeout_ns;
	step_began = now_ns();
	error = pthread_create(&thread, NULL, watch, NULL);
	if (error)
		fail("cannot start a thread: %s", strerror(error));
	pthread_detach(thread);
}

void guard_set_timeout(double timeout_ns)
{
	timeout = timeout_ns;
}

void guard_step(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	pthread_mutex_lock(&step_lock);
	vsnprintf(step, sizeof(step), format, arguments);
	pthread_mutex_unlock(&step_lock);
	va_end(arguments);
	step_began = now_ns();
}

void guard_release(void)
{
	released = true;
}

void guard_check(void)
{
	if (failed)
		leave();
}

void guard_yield(void)
{
	guard_check();
	sched_yield();
}
