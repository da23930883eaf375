/* Ending with a message, whatever goes wrong, and never hanging. */
#ifndef WEFT_PERF_GUARD_H
#define WEFT_PERF_GUARD_H

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

enum {
	EXIT_USAGE = 2
};

PRINTF_LIKE void note(const char *format, ...);
PRINTF_LIKE _Noreturn void fail(const char *format, ...);
PRINTF_LIKE _Noreturn void fail_usage(const char *format, ...);

/* Zeroed and page-aligned.  Fails rather than return NULL. */
void *allocate(size_t count, size_t size);

/* Ends the process when `fd` hangs up or a step outlasts the timeout. */
void guard_start(int fd, double timeout_ns);
void guard_set_timeout(double timeout_ns);
/* Begins a step; the text goes before any failure's message. */
PRINTF_LIKE void guard_step(const char *format, ...);
/* From here on the other process may end. */
void guard_release(void);
/* Ends the process if a failure is known.  For waits that must not yield. */
void guard_check(void);
void guard_yield(void);

/* Call in every turn of a busy wait, with a count that starts at zero. */
static inline void guard_spin(unsigned int *spins)
{
	if (__builtin_expect(++*spins % 4096 == 0, 0))
		guard_yield();
}

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#endif
