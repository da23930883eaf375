#include "base/common.h"

#include <time.h>

/* FNV-1a. */
uint64_t weft_hash_bytes(const void *bytes, size_t length, uint64_t seed)
{
	const uint8_t *byte = bytes;
	uint64_t hash = seed ^ 0xcbf29ce484222325;

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ byte[i]) * 0x100000001b3;
	return hash;
}

void *weft_calloc_lines(size_t size)
{
	size_t whole =
		(size + WEFT_CACHE_LINE - 1) & ~(size_t)(WEFT_CACHE_LINE - 1);
	void *memory = aligned_alloc(WEFT_CACHE_LINE, whole);

	return memory ? memset(memory, 0, whole) : NULL;
}

void weft_nap(uint64_t duration)
{
	struct timespec left = {.tv_sec = (time_t)(duration / WEFT_SECOND),
				.tv_nsec = (long)(duration % WEFT_SECOND)};

	while (nanosleep(&left, &left) && errno == EINTR)
		continue;
}

uint64_t weft_deadline(int timeout)
{
	return timeout < 0 ? WEFT_NEVER
			   : weft_now() + (uint64_t)timeout * WEFT_MS;
}
