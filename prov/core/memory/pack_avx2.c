/* Packing loops for x86-64 CPUs that have AVX2. */
#include "memory/pack.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

enum {
	LINE = WEFT_CACHE_LINE,
	/* In a shorter block the partial lines at the ends cost more than
	 * streaming saves. */
	STREAM_BLOCK_MIN = 1024,
	/* From here the C library moves strings, which takes lines from a
	 * distant cache without reading them first. */
	LIBRARY_MIN = 2048,
	FETCH_AHEAD = 3072,
};

AVX2 WEFT_INLINE __m256i load(const char *from)
{
	return _mm256_loadu_si256((const void *)from);
}

AVX2 WEFT_INLINE void store(char *to, __m256i value)
{
	_mm256_storeu_si256((void *)to, value);
}

AVX2 WEFT_INLINE void copy_line(char *to, const char *from, bool stream)
{
	__m256i low = load(from), high = load(from + 32);

	if (stream) {
		_mm256_stream_si256((void *)to, low);
		_mm256_stream_si256((void *)(to + 32), high);
	} else {
		store(to, low);
		store(to + 32, high);
	}
}

/* More than a line's worth.  Between the ends, stores fill whole lines. */
AVX2 WEFT_INLINE void copy_long(char *to, const char *from, size_t length,
				bool stream, bool ahead)
{
	size_t at = -(uintptr_t)to % LINE;

	if (at && stream)
		weft_copy_short(to, from, at);
	else if (at)
		copy_line(to, from, false);
#pragma GCC unroll 2
	for (; at + LINE <= length; at += LINE) {
		if (ahead)
			__builtin_prefetch(from + at + FETCH_AHEAD);
		copy_line(to + at, from + at, stream);
	}
	if (at < length && stream)
		weft_copy_short(to + at, from + at, length - at);
	else if (at < length)
		copy_line(to + length - LINE, from + length - LINE, false);
}

AVX2 static void copy(char *to, const char *from, size_t length,
		      unsigned int hints)
{
	bool ahead = hints & WEFT_COPY_AHEAD;

	if (length <= LINE)
		weft_copy_short(to, from, length);
	else if (hints & WEFT_COPY_BYPASS && length >= STREAM_BLOCK_MIN)
		copy_long(to, from, length, true, ahead);
	else if (ahead)
		copy_long(to, from, length, false, true);
	else if (length >= LIBRARY_MIN)
		memcpy(to, from, length);
	else
		copy_long(to, from, length, false, false);
}

AVX2 static void copy_blocks(const struct weft_blocks *blocks,
			     unsigned int hints)
{
	struct weft_blocks b = *blocks;

	if (b.block <= LINE) {
		weft_portable_loops.blocks(blocks, 0);
		return;
	}
	for (ptrdiff_t i = 0; i < (ptrdiff_t)b.count; i++) {
		const char *from = b.from + i * b.from_stride;
		char *to = b.to + i * b.to_stride;

		/* The CPU's own prefetching stops at each gap. */
		if (i + 1 < (ptrdiff_t)b.count) {
			__builtin_prefetch(from + b.from_stride);
			__builtin_prefetch(from + b.from_stride + LINE);
		}
		copy(to, from, b.block, hints);
	}
}

/* Half a register from each of two rows: loads do the crossing of halves. */
AVX2 WEFT_INLINE __m256 load_pair(const char *low, const char *high)
{
	return _mm256_loadu2_m128((const void *)high, (const void *)low);
}

/* 4 x 4 items of 8 bytes. */
AVX2 WEFT_INLINE void tile8(char *to, ptrdiff_t to_stride, const char *from,
			    ptrdiff_t stride)
{
#pragma GCC unroll 2
	for (int half = 0; half < 2; half++) {
		const char *at = from + 16 * half;
		__m256d a = _mm256_castps_pd(load_pair(at, at + 2 * stride));
		__m256d b = _mm256_castps_pd(
			load_pair(at + stride, at + 3 * stride));

		store(to + 2 * half * to_stride,
		      _mm256_castpd_si256(_mm256_unpacklo_pd(a, b)));
		store(to + (2 * half + 1) * to_stride,
		      _mm256_castpd_si256(_mm256_unpackhi_pd(a, b)));
	}
}

/* 8 x 8 items of 4 bytes. */
AVX2 WEFT_INLINE void tile4(char *to, ptrdiff_t to_stride, const char *from,
			    ptrdiff_t stride)
{
#pragma GCC unroll 2
	for (int half = 0; half < 2; half++) {
		const char *at = from + 16 * half;
		char *out = to + 4 * half * to_stride;
		__m256 a = load_pair(at, at + 4 * stride);
		__m256 b = load_pair(at + stride, at + 5 * stride);
		__m256 c = load_pair(at + 2 * stride, at + 6 * stride);
		__m256 d = load_pair(at + 3 * stride, at + 7 * stride);
		__m256i ab0 = _mm256_castps_si256(_mm256_unpacklo_ps(a, b));
		__m256i ab1 = _mm256_castps_si256(_mm256_unpackhi_ps(a, b));
		__m256i cd0 = _mm256_castps_si256(_mm256_unpacklo_ps(c, d));
		__m256i cd1 = _mm256_castps_si256(_mm256_unpackhi_ps(c, d));

		store(out, _mm256_unpacklo_epi64(ab0, cd0));
		store(out + to_stride, _mm256_unpackhi_epi64(ab0, cd0));
		store(out + 2 * to_stride, _mm256_unpacklo_epi64(ab1, cd1));
		store(out + 3 * to_stride, _mm256_unpackhi_epi64(ab1, cd1));
	}
}

/* `item` and `unpack` are constants. */
AVX2 WEFT_INLINE void transpose_tiles(struct weft_matrix m, size_t item,
				      bool unpack)
{
	size_t side = 32 / item, row = 0;
	size_t columns = m.columns - m.columns % side;
	ptrdiff_t pitch = (ptrdiff_t)(m.rows * item);

	for (; row + side <= m.rows; row += side) {
		for (size_t i = 0; i < side; i++)
			weft_prefetch_row(&m, row + WEFT_ROWS_AHEAD + i);
		for (size_t column = 0; column < columns; column += side) {
			char *memory = m.memory + (ptrdiff_t)row * m.stride +
				       column * item;
			char *packed = m.packed + column * pitch + row * item;

			if (item == 8 && unpack)
				tile8(memory, m.stride, packed, pitch);
			else if (item == 8)
				tile8(packed, pitch, memory, m.stride);
			else if (unpack)
				tile4(memory, m.stride, packed, pitch);
			else
				tile4(packed, pitch, memory, m.stride);
		}
	}
	weft_transpose_rest(&m, 0, columns);
	m.columns = columns;
	weft_transpose_rest(&m, row, 0);
}

AVX2 static void transpose(const struct weft_matrix *matrix)
{
	if (matrix->item == 8 && matrix->unpack)
		transpose_tiles(*matrix, 8, true);
	else if (matrix->item == 8)
		transpose_tiles(*matrix, 8, false);
	else if (matrix->item == 4 && matrix->unpack)
		transpose_tiles(*matrix, 4, true);
	else if (matrix->item == 4)
		transpose_tiles(*matrix, 4, false);
	else
		weft_transpose_rest(matrix, 0, 0);
}

static void fence(void)
{
	_mm_sfence();
}

const struct weft_loops weft_avx2_loops = {
	.copy = copy,
	.blocks = copy_blocks,
	.transpose = transpose,
	.fence = fence,
};
#endif
