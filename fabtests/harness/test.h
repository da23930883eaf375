/* Declaring cases, and ending them. */
#ifndef HARNESS_TEST_H
#define HARNESS_TEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdnoreturn.h>

#include <rdma/fabric.h>

#include "device.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

struct test_case {
	const char *name;
	void (*body)(void);
	int processes;
	/* Checks a promise of Weft's that the man pages leave open. */
	bool weft_only;
	/* Ends a process, so it cannot run in a launcher's job. */
	bool fatal;
	struct test_case *next;
};

/* TEST(group, name, processes, more fields of struct test_case) { body } */
#define TEST(group, title, ...)                                                \
	static void group##_##title##_body(void);                              \
	__attribute__((constructor)) static void group##_##title##_add(void)   \
	{                                                                      \
		static struct test_case self = {                               \
			.name = #group "." #title,                             \
			.body = group##_##title##_body,                        \
			.processes = __VA_ARGS__};                             \
		test_register(&self);                                          \
	}                                                                      \
	static void group##_##title##_body(void)

void test_register(struct test_case *test);

struct test_options {
	const char *provider;
	const char *transport;	     /* NULL: the provider's choice */
	const struct device *device; /* where buffers are */
	bool weft;
	unsigned int native; /* a bit for each enum stats_kind */
	enum fi_progress progress;
	enum fi_threading threading;
	unsigned int timeout; /* seconds for each case */
	unsigned int seed;
};

extern struct test_options test_options;

/* These end the case in every process.  Any thread may call them. */
noreturn void test_fail(const char *format, ...)
	__attribute__((format(printf, 1, 2)));
noreturn void test_skip(const char *format, ...)
	__attribute__((format(printf, 1, 2)));
/* Skips the case for another provider, and fails it for Weft. */
noreturn void test_lacks(const char *feature);

/* A failure quotes the thread's latest note, and the latest line it reached. */
void test_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void test_reach(const char *file, int line);
#define AT_LINE(value) (test_reach(__FILE__, __LINE__), (value))

void test_equal(const char *text, int64_t actual, int64_t expected);
void test_status(const char *text, int64_t actual, int64_t expected);

#define CHECK(truth)                                                           \
	(AT_LINE(truth) ? (void)0 : test_fail("%s is false", #truth))
#define EQUAL(actual, expected)                                                \
	test_equal(#actual, (int64_t)AT_LINE(actual), (int64_t)(expected))
#define RETURNS(call, status) test_status(#call, AT_LINE(call), (status))
#define OK(call) test_status(#call, AT_LINE(call), 0)

/* Zeroed host memory, and libfabric objects, that last as long as the case. */
void *test_alloc(size_t size);
void test_own(struct fid *fid);
void test_own_buffer(void *buffer);
void test_own_info(struct fi_info *info);
/* Closes an owned object early. */
void test_close(struct fid *fid);

/* Runs body(0, argument) to body(count - 1, argument) at once. */
void test_threads(int count, void (*body)(int index, void *argument),
		  void *argument);

double test_seconds(void);
/* What all threads of the process have used. */
double test_cpu_seconds(void);
void test_sleep(double seconds);
/* A number below `bound`, from a sequence that depends only on *state. */
uint32_t test_random(uint64_t *state, uint32_t bound);

/* One turn of a waiting loop.  It rests more as *turns grows from 0, and leaves
 * the case if that has ended or run out of time.  A wait for another process
 * passes NULL and lasts longer, so that the one that is stuck reports first. */
void test_pause(unsigned int *turns, const char *awaited);

#endif
