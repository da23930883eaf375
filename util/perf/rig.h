/* A provider, opened and connected as one variant of a test needs it. */
#ifndef WEFT_PERF_RIG_H
#define WEFT_PERF_RIG_H

#include "tests.h"

struct rig;

/* Returns NULL in both processes if the provider lacks something in either. */
struct rig *rig_open(const char *provider, const struct test *test,
		     enum variant variant, const struct buffers *buffers);
void rig_close(struct rig *rig);

size_t rig_threads(const struct rig *rig);
/* Each thread does the whole job.  Returns the leader's nanoseconds. */
uint64_t rig_run(struct rig *rig, const struct job *job);
/* Checks the data that the last run brought to this process. */
void rig_check(struct rig *rig, const struct job *job);

/* The buffer that `threads` threads need for operations of `size` bytes. */
size_t rig_buffer_size(size_t size, size_t threads);

#endif
