/*
 * Whether our core and the peer's share a cache.  The scheduler may change that
 * at any time, and in a virtual machine the topology does not tell.
 *
 * An ordinary store must first take its line from the last reader, which is
 * slow between cores that share no cache.  A store past the cache need not.  So
 * now and then a sender writes to a chunk both ways, and the faster gets a
 * vote.
 *
 * This is the only such test, and three choices follow it.  Gains in bandwidth
 * with the cores apart, on Zen 3:
 *
 *   frames are written past the cache        2.6 times at 32 KiB
 *   the core packs layouts past the cache    1.8 times for a 2 MB vector
 *   long payloads move by system call        a further 1.4 times at 1 MiB
 *
 * On a shared cache the first would lose half, and the last a quarter.  Frames
 * of 4 KiB make a short probe, which often misses that the cores are apart.
 */
#include <string.h>
#include <sys/param.h>

#include "shm.h"

#ifdef __x86_64__
#include <emmintrin.h>

enum {
	/* Shorter payloads gain less than the fence costs. */
	BYPASS_MIN = 2 << 10,
	PROBE_MAX = 8 << 10, /* bytes written each way */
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
	return weft_now();
}

static void probe(struct weft_conn *conn, char *chunk, size_t length)
{
	static const char zeros[PROBE_MAX];
	size_t half = MIN(length / SHM_APART * SHM_LINE, sizeof(zeros));
	uint64_t start, middle;

	for (size_t at = 0; at < half; at += SHM_LINE)
		__builtin_prefetch(zeros + at);
	start = now_when_stored();
	memcpy(chunk, zeros, half);
	middle = now_when_stored();
	copy_past_cache(chunk + half, zeros, half);
	shm_placement_vote(conn, middle - start, now_when_stored() - middle);
}
#endif

void shm_placement_vote(struct weft_conn *conn, uint64_t through, uint64_t past)
{
	/* Bypassing must also make up for the reader's loss. */
	bool far = through > past + past / 4;

	conn->contrary_probes = far == !!(conn->state & SHM_FAR)
					? 0
					: conn->contrary_probes + 1;
	if (conn->contrary_probes < SHM_PLACEMENT_VOTES)
		return;
	conn->contrary_probes = 0;
	shm_set_state(conn, conn->state ^ SHM_FAR);
}

void shm_placement_probe(struct weft_conn *conn, char *chunk, size_t length)
{
#ifdef __x86_64__
	if (length >= BYPASS_MIN && !(++conn->long_frames % SHM_PROBE_INTERVAL))
		probe(conn, chunk, length);
#endif
}

void shm_fill(const struct weft_conn *conn, char *chunk, const char *payload,
	      size_t length)
{
#ifdef __x86_64__
	if (length >= BYPASS_MIN && conn->state & SHM_FAR) {
		copy_past_cache(chunk, payload, length);
		return;
	}
#endif
	memcpy(chunk, payload, length);
}

uint32_t shm_conn_flags(struct weft_conn *conn)
{
	return (conn->state & SHM_FAR ? WEFT_TRANSPORT_FAR_READER : 0) |
	       (shm_peek(&conn->segment->sleep_seq) ? WEFT_TRANSPORT_ASLEEP
						    : 0);
}
