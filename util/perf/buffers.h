/* The data that is moved, and its check. */
#ifndef WEFT_PERF_BUFFERS_H
#define WEFT_PERF_BUFFERS_H

#include <stddef.h>
#include <sys/param.h>

/* `source` holds the same bytes in both processes, none of them zero.  Data
 * moves to the same offset of a `sink`, which is zero between samples. */
struct buffers {
	char *source;
	char *sink;
	size_t size;
};

/* What one sample moves. */
struct job {
	size_t iterations;
	size_t size;
	size_t offset; /* of the first operation */
	size_t stride; /* 0 to use one buffer throughout */
	size_t span;   /* where offsets wrap */
	size_t stamp; /* picks the bytes that sends rewrite; 0 not to rewrite */
};

static inline size_t job_next(const struct job *job, size_t offset)
{
	offset += job->stride;
	return offset < job->span ? offset : 0;
}

/* Rewritten messages in flight lie side by side, and share no cache line. */
static inline size_t slot_offset(size_t size, size_t slot)
{
	return roundup(size, 128) * slot;
}

/* Lays two buffers of `size` bytes out in `memory`. */
struct buffers buffers_init(void *memory, size_t size);
/* Writes every byte of a message, as the job's stamp says. */
void buffers_rewrite(char *message, const struct job *job);
/* Fails unless the sink got all the job's data, and clears it. */
void buffers_check(const struct buffers *buffers, const struct job *job);

#endif
