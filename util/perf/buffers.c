#include "buffers.h"

#include <stdint.h>
#include <string.h>

#include "guard.h"

struct buffers buffers_init(void *memory, size_t size)
{
	struct buffers buffers = {memory, (char *)memory + size, size};
	uint64_t *words = memory;

	for (size_t i = 0; i < size / sizeof(*words); i++) {
		uint64_t mixed = (i + 1) * UINT64_C(0x9e3779b97f4a7c15);

		words[i] = (mixed ^ mixed >> 32) | UINT64_C(0x0101010101010101);
	}
	memset(buffers.sink, 0, size);
	return buffers;
}

/* One value to a page is nearly as fast as one memset(), and still shows data
 * that is stale or out of place. */
void buffers_rewrite(char *message, const struct job *job)
{
	const size_t page = 4096;

	for (size_t at = 0; at < job->size; at += page)
		memset(message + at, (int)(1 + (job->stamp + at / page) % 251),
		       MIN(page, job->size - at));
}

static void check_one(const char *source, char *sink, size_t size)
{
	size_t at = 0;

	if (memcmp(source, sink, size) != 0) {
		while (at < size - 1 && source[at] == sink[at])
			at++;
		fail("wrong data: byte %zu of %zu is 0x%02x, not 0x%02x", at,
		     size, (unsigned char)sink[at], (unsigned char)source[at]);
	}
	memset(sink, 0, size);
}

void buffers_check(const struct buffers *buffers, const struct job *job)
{
	size_t offset = job->offset;
	size_t left = job->iterations;

	if (job->stamp)
		buffers_rewrite(buffers->source, job);
	do {
		check_one(buffers->source + offset, buffers->sink + offset,
			  job->size);
		offset = job_next(job, offset);
	} while (--left && offset != job->offset);
}
