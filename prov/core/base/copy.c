/*
 * The C library copies a few KiB or more with a string instruction.  AMD's
 * processors run that 25 times slower where the target lies 1 to 31 bytes
 * further into its page than the source, as a long buffer from malloc does
 * beside a transport's.  In some processes it also reads another core's lines
 * at a third of the speed.  Vector moves have neither fault.  On Zen 3 they
 * give shm 2.6 times the bandwidth at 32 KiB, and take 9% off its latency at 4
 * KiB.
 */
#include "base/copy.h"

#ifdef __x86_64__
#include <immintrin.h>

enum {
	LINE = WEFT_CACHE_LINE,
	FETCH_AHEAD = 1024,
	/* Beyond this, the library knows best when to bypass the cache. */
	VECTORS_MAX = 1 << 20,
};

#define AVX2 __attribute__((target("avx2")))

AVX2 WEFT_INLINE void copy_line(char *to, const char *from)
{
	__m256i low = _mm256_loadu_si256((const void *)from);
	__m256i high = _mm256_loadu_si256((const void *)(from + 32));

	_mm256_storeu_si256((void *)to, low);
	_mm256_storeu_si256((void *)(to + 32), high);
}

/* Asks for nothing beyond the source, where a sender may be writing. */
AVX2 static void copy_by_vectors(char *to, const char *from, size_t length)
{
	size_t at = -(uintptr_t)to % LINE;

	copy_line(to, from);
	for (; at + FETCH_AHEAD < length; at += LINE) {
		__builtin_prefetch(from + at + FETCH_AHEAD);
		copy_line(to + at, from + at);
	}
	for (; at + LINE < length; at += LINE)
		copy_line(to + at, from + at);
	copy_line(to + length - LINE, from + length - LINE);
}
#endif

void weft_copy_long(void *to, const void *from, size_t length)
{
#ifdef __x86_64__
	if (length <= VECTORS_MAX && __builtin_cpu_is("amd") &&
	    __builtin_cpu_supports("avx2")) {
		copy_by_vectors(to, from, length);
		return;
	}
#endif
	memcpy(to, from, length);
}
