/* What committing reduces and refuses, and sharing the result. */
#include <pthread.h>

#include "../unit/unit.h"
#include "matrix.h"
#include "memory/kind.h"
#include "memory/layout.h"

#define PATTERN(...) (&(struct fi_weft_pattern){.type = __VA_ARGS__})
#define OFFSETS(...) .offsets = ((ptrdiff_t[]){__VA_ARGS__})
#define BLOCKS(...) .blocks = ((size_t[]){__VA_ARGS__})

static char why[WEFT_REASON_SIZE];

static struct weft_layout *commit(const struct fi_weft_pattern *pattern)
{
	struct weft_layout *layout = NULL;

	assert_int_equal(weft_layout_commit(pattern, &layout, why), 0);
	return layout;
}

static void reduces_to(size_t depth, size_t table_length,
		       const struct fi_weft_pattern *pattern)
{
	struct weft_layout *layout = commit(pattern);

	assert_int_equal(layout->shape.depth, depth);
	assert_int_equal(layout->table_length, table_length);
	weft_layout_drop(layout);
}

static void refused(int status, const char *cause,
		    const struct fi_weft_pattern *pattern)
{
	struct weft_layout *layout = NULL;

	assert_int_equal(weft_layout_commit(pattern, &layout, why), status);
	assert_null(layout);
	if (!strstr(why, cause))
		fail_msg("'%s' lacks '%s'", why, cause);
}

static void simplest_form(void **unused)
{
	const struct fi_weft_pattern *spaced =
		PATTERN(FI_WEFT_VECTOR, .item_size = 8, .count = 5, .block = 1,
			.stride = 3, .extent = 120);

	reduces_to(0, 0,
		   PATTERN(FI_WEFT_VECTOR, .item_size = 8, .count = 9,
			   .block = 4, .stride = 4));
	reduces_to(0, 0,
		   PATTERN(FI_WEFT_INDEXED, .item_size = 4, .count = 4,
			   OFFSETS(2, 99, 5, 6), BLOCKS(3, 0, 1, 7)));
	reduces_to(1, 0,
		   PATTERN(FI_WEFT_INDEXED, .item_size = 4, .count = 3,
			   .block = 2, OFFSETS(20, 11, 2)));
	reduces_to(1, 0,
		   PATTERN(FI_WEFT_CONTIGUOUS, .inner = spaced, .count = 7));
	reduces_to(1, 0,
		   PATTERN(FI_WEFT_BYTE_VECTOR, .inner = spaced, .count = 1,
			   .block = 1, .stride = 999));
	reduces_to(1, 3,
		   PATTERN(FI_WEFT_INDEXED, .item_size = 1, .count = 3,
			   OFFSETS(0, 2, 9), BLOCKS(2, 2, 1)));
}

static void contiguous_is_plain(void **unused)
{
	struct weft_layout *layout =
		commit(PATTERN(FI_WEFT_INDEXED, .item_size = 8, .count = 1,
			       .block = 2, OFFSETS(3)));
	struct weft_buffer buffer;
	char memory[128];

	assert_false(weft_buffer_set_layout(&buffer, memory, layout, 5));
	assert_true(weft_buffer_is_plain(&buffer));
	assert_ptr_equal(weft_buffer_base(&buffer), memory + 24);
	assert_int_equal(buffer.length, 80);
	weft_layout_drop(layout);
}

static void malformed(void **unused)
{
	const struct fi_weft_pattern *byte =
		PATTERN(FI_WEFT_CONTIGUOUS, .item_size = 1, .count = 1);

	refused(-FI_EINVAL, "unknown type", PATTERN(9, .item_size = 1));
	refused(-FI_EINVAL, "depth 2 needs exactly one",
		PATTERN(FI_WEFT_CONTIGUOUS, .inner = PATTERN(FI_WEFT_VECTOR)));
	refused(-FI_EINVAL, "exactly one",
		PATTERN(FI_WEFT_CONTIGUOUS, .inner = byte, .item_size = 1));
	refused(-FI_EINVAL, "no `offsets`",
		PATTERN(FI_WEFT_INDEXED, .inner = byte, .count = 1));
	refused(-FI_EINVAL, "not FI_WEFT_INDEXED",
		PATTERN(FI_WEFT_VECTOR, .inner = byte, OFFSETS(1)));
	refused(-FI_EINVAL, "is FI_WEFT_CONTIGUOUS",
		PATTERN(FI_WEFT_CONTIGUOUS, .inner = byte, .stride = 2));
}

/* Each of these takes two levels, and the count one more. */
static void depth(void **unused)
{
	struct fi_weft_pattern chain[FI_WEFT_DEPTH_MAX + 1];
	struct weft_layout *layout;
	struct weft_shape shape;

	for (int i = 0; i <= FI_WEFT_DEPTH_MAX; i++)
		chain[i] = *PATTERN(FI_WEFT_BYTE_VECTOR, .inner = &chain[i + 1],
				    .count = 2, .block = 2, .stride = 3,
				    .extent = 7);
	chain[FI_WEFT_DEPTH_MAX].inner = chain;
	refused(-FI_E2BIG, "nested more than 16", chain);
	chain[FI_WEFT_DEPTH_MAX] =
		*PATTERN(FI_WEFT_VECTOR, .item_size = 1, .count = 2, .block = 1,
			 .stride = 2, .extent = 7);
	refused(-FI_E2BIG, "nested more than 16", chain);
	layout = commit(&chain[1]);
	assert_false(weft_layout_shape(layout, 2, &shape));
	assert_int_equal(shape.depth, 2 * FI_WEFT_DEPTH_MAX);
	weft_layout_drop(layout);
}

static void overflow(void **unused)
{
	const struct fi_weft_pattern *const huge[] = {
		PATTERN(FI_WEFT_CONTIGUOUS, .item_size = SIZE_MAX, .count = 1),
		PATTERN(FI_WEFT_CONTIGUOUS, .item_size = 8, .count = 1UL << 61),
		PATTERN(FI_WEFT_CONTIGUOUS, .item_size = 1, .count = 1,
			.extent = SIZE_MAX),
		PATTERN(FI_WEFT_VECTOR, .item_size = 8, .count = 2, .block = 1,
			.stride = PTRDIFF_MAX),
		PATTERN(FI_WEFT_VECTOR, .item_size = 1, .count = 1UL << 32,
			.block = 1UL << 32),
		PATTERN(FI_WEFT_BYTE_VECTOR, .item_size = 1, .count = 3,
			.block = 1, .stride = PTRDIFF_MIN),
		PATTERN(FI_WEFT_INDEXED, .item_size = 8, .count = 1, .block = 1,
			OFFSETS(PTRDIFF_MAX / 4)),
		PATTERN(FI_WEFT_INDEXED, .item_size = 1, .count = 2,
			OFFSETS(0, 5), BLOCKS(2, SIZE_MAX)),
		PATTERN(FI_WEFT_INDEXED, .item_size = 1, .count = SIZE_MAX,
			OFFSETS(0)),
	};
	struct weft_layout *layout =
		commit(PATTERN(FI_WEFT_VECTOR, .item_size = 8, .count = 2,
			       .block = 1, .stride = -2));
	struct weft_buffer buffer;

	for (size_t i = 0; i < weft_count(huge); i++)
		refused(-FI_EOVERFLOW, "overflows", huge[i]);
	assert_int_equal(weft_buffer_set_layout(&buffer, why, layout, SIZE_MAX),
			 -FI_EOVERFLOW);
	assert_int_equal(weft_buffer_set_layout(&buffer, NULL, layout, 1),
			 -FI_EOVERFLOW);
	weft_layout_drop(layout);
}

static void triangle_encodes_small(void **unused)
{
	static struct matrix matrix;
	struct weft_layout *layout, *decoded;
	const void *encoding;
	size_t length;

	matrix_describe(&matrix, MATRIX_LOWER,
			&(struct matrix_size){.length = 4000, .count = 1});
	layout = commit(&matrix.pattern);
	encoding = weft_layout_encoding(layout, &length);
	assert_in_range(length, 1, 40);
	for (size_t cut = 0; cut < length; cut++)
		assert_true(weft_layout_decode(encoding, cut, &decoded, why) <
			    0);
	assert_false(weft_layout_decode(encoding, length, &decoded, why));
	assert_int_equal(decoded->shape.bytes, 4000 * 4001 / 2 * 8);
	weft_layout_drop(decoded);
	weft_layout_drop(layout);
}

enum {
	SIDE = 96,
	THREADS = WEFT_STAGING_MAX + 4
};

static double square[SIDE][SIDE];
static pthread_barrier_t all_reading;

/* Returns NULL if it saw the transpose. */
static void *read_transposed(void *layout)
{
	struct weft_buffer buffer;
	double column[SIDE];
	int wrong = weft_buffer_set_layout(&buffer, square, layout, SIDE);

	weft_layout_drop(layout);
	for (size_t i = 0; i < SIDE; i++) {
		wrong |= weft_buffer_read(&buffer, i * sizeof(column), column,
					  sizeof(column));
		for (size_t row = 0; row < SIDE; row++)
			wrong |= column[row] != square[row][i];
		if (i == 0)
			pthread_barrier_wait(&all_reading);
	}
	return wrong | weft_buffer_finish(&buffer) ? square : NULL;
}

/* More readers than staging buffers, twice; one of them frees the layout. */
static void threads_share(void **unused)
{
	pthread_t threads[THREADS];

	for (size_t i = 0; i < SIDE * SIDE; i++)
		square[i / SIDE][i % SIDE] = (double)i;
	pthread_barrier_init(&all_reading, NULL, THREADS);
	for (int round = 0; round < 2; round++) {
		struct weft_layout *layout = commit(
			PATTERN(FI_WEFT_VECTOR, .item_size = 8, .count = SIDE,
				.block = 1, .stride = SIDE, .extent = 8));

		for (size_t i = 0; i < THREADS; i++) {
			weft_layout_hold(layout);
			assert_false(pthread_create(&threads[i], NULL,
						    read_transposed, layout));
		}
		weft_layout_drop(layout);
		for (size_t i = 0; i < THREADS; i++) {
			void *wrong;

			pthread_join(threads[i], &wrong);
			assert_null(wrong);
		}
		assert_int_equal(weft_host_kind.staging_count,
				 WEFT_STAGING_MAX);
	}
	pthread_barrier_destroy(&all_reading);
}

UNIT_MAIN(cmocka_unit_test(threads_share), cmocka_unit_test(simplest_form),
	  cmocka_unit_test(contiguous_is_plain), cmocka_unit_test(malformed),
	  cmocka_unit_test(depth), cmocka_unit_test(overflow),
	  cmocka_unit_test(triangle_encodes_small))
