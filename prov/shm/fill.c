/*
 * Copying a payload into a chunk.  An ordinary store must first take its line
 * from the last reader, which is slow between cores that share no cache.  A
 * store past the cache need not, but the reader then fetches from memory.  The
 * scheduler decides which is better, so now and then a payload goes half each
 * way, and the faster half gets a vote.
 */
#include <string.h>

#include "shm.h"

#ifdef __x86_64__
#include <emmintrin.h>

enum {
	/* Shorter payloads gain less than the fence costs. */
	BYPASS_MIN = 2 << 10,
};

static void copy_past_cache(char *to, const char *from, size_t length)
{
	size_t whole = length - length % SHM_LINE;

#pragma GCC unroll 4
	for (size_t at = 0; at < whole; at += sizeof(__m128i))
		_mm_stream_si128((void *)(to + at),
				 _mm_loadu_si128((const void *)(from + at)));
	memcpy(to + whole, from + whole, length - whole);
	/* A release does not order such stores. */
	_mm_sfence();
}

static uint64_t now_when_stored(void)
{
	_mm_mfence();
	return shm_now();
}

static void try_both(struct shm_fill *fill, char *to, const char *from,
		     size_t length)
{
	size_t half = length / SHM_APART * SHM_LINE;
	uint64_t start = now_when_stored(), middle;

	memcpy(to, from, half);
	middle = now_when_stored();
	copy_past_cache(to + half, from + half, length - half);
	shm_fill_vote(fill, middle - start, now_when_stored() - middle);
}
#endif

void shm_fill_vote(struct shm_fill *fill, uint64_t through, uint64_t past)
{
	/* Bypassing must also make up for the reader's loss. */
	bool bypass = through > past + past / 4;

	fill->dissent = bypass == fill->bypass ? 0 : fill->dissent + 1;
	if (fill->dissent == SHM_FILL_VOTES)
		*fill = (struct shm_fill){.bypass = bypass};
}

void shm_fill(struct shm_fill *fill, char *chunk, const char *payload,
	      size_t length)
{
#ifdef __x86_64__
	if (length >= BYPASS_MIN && ++fill->turn == SHM_FILL_TRIAL) {
		fill->turn = 0;
		try_both(fill, chunk, payload, length);
		return;
	}
	if (length >= BYPASS_MIN && fill->bypass) {
		copy_past_cache(chunk, payload, length);
		return;
	}
#endif
	memcpy(chunk, payload, length);
}
