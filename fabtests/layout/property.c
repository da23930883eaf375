/*
 * Random nested layouts, cut at random offsets, against the naive loops.
 *
 * Usage: layout-property MEMORY ROUNDS [SEED]
 */
#include <stdio.h>

#include "../unit/unit.h"
#include "device.h"
#include "memory/kind.h"
#include "memory/layout.h"
#include "memory/pack.h"
#include "naive.h"
#include "sample.h"

static const struct device *device;
static unsigned long rounds;
static uint64_t state;
static struct weft_kinds kinds;
static struct sample sample;

struct trial {
	struct weft_layout *layout;
	size_t misalignment;
	char *memory; /* on the device */
	uint8_t *image, *packed, *found;
	size_t start, length;
};

static size_t below(size_t bound)
{
	return sample_random(&state, (uint32_t)bound);
}

static void upload(struct trial *trial, const uint8_t *image)
{
	assert_false(sample.span &&
		     device->copy(trial->memory + trial->misalignment, image,
				  sample.span));
}

static void open_slice(const struct trial *trial, struct weft_buffer *slice)
{
	uintptr_t lowest = (uintptr_t)trial->memory + trial->misalignment;
	struct weft_buffer whole;

	assert_false(weft_buffer_set_layout(&whole,
					    (void *)(lowest - sample.low),
					    trial->layout, sample.count));
	assert_int_equal(whole.length, sample.bytes);
	assert_false(weft_buffer_classify(&whole, &kinds));
	weft_buffer_slice(&whole, trial->start, trial->length, slice);
	assert_false(weft_buffer_finish(&whole));
}

/* Pieces in rising order, now and then going back. */
static void move_in_pieces(const struct trial *trial, uint8_t *packed,
			   bool write)
{
	size_t most = 1 + below(below(2) ? trial->length + 1 : 65536);
	size_t grain = below(2) ? 1 : 64;
	struct weft_buffer slice;
	int setbacks = 2;

	open_slice(trial, &slice);
	if (!slice.count)
		slice.view.bypass = below(2);
	most = weft_max(most, trial->length / 200);
	for (size_t at = 0; at < trial->length;) {
		size_t piece = weft_min((below(most) / grain + 1) * grain,
					trial->length - at);

		assert_false(write ? weft_buffer_write(&slice, at, packed + at,
						       piece)
				   : weft_buffer_read(&slice, at, packed + at,
						      piece));
		at += piece;
		if (!below(8) && setbacks-- > 0)
			at -= below(2) ? piece : below(at);
	}
	assert_false(weft_buffer_finish(&slice));
	assert_false(weft_buffer_finish(&slice));
}

/* cmocka would print every byte that differs. */
static void compare(const void *found, const void *wanted, size_t size,
		    const char *what)
{
	if (memcmp(found, wanted, size) != 0)
		fail_msg("%s differs from the naive loop's", what);
}

static void check_both_ways(struct trial *trial)
{
	trial->start = below(2) ? 0 : below(sample.bytes + 1);
	trial->length = sample.bytes - trial->start;
	if (below(2))
		trial->length -= below(trial->length / 2 + 1);
	sample_fill(&sample, state, trial->image);
	sample_pack(&sample, trial->image, trial->packed);
	upload(trial, trial->image);
	move_in_pieces(trial, trial->found, false);
	compare(trial->found, trial->packed + trial->start, trial->length,
		"the packed data");

	memset(trial->image, SAMPLE_GAP, sample.span);
	upload(trial, trial->image);
	move_in_pieces(trial, trial->packed + trial->start, true);
	sample_unpack(&sample, trial->packed, trial->start,
		      trial->start + trial->length, trial->image);
	assert_false(sample.span &&
		     device->copy(trial->found,
				  trial->memory + trial->misalignment,
				  sample.span));
	compare(trial->found, trial->image, sample.span, "the unpacked memory");
}

/* Half of the layouts go through their encoding first. */
static struct weft_layout *commit(void)
{
	struct weft_layout *layout, *decoded;
	char why[WEFT_REASON_SIZE];
	size_t bytes, length;
	uint64_t span;
	int64_t low;

	assert_false(weft_layout_commit(sample.pattern, &layout, why));
	if (below(2)) {
		const void *encoding = weft_layout_encoding(layout, &length);

		assert_false(
			weft_layout_decode(encoding, length, &decoded, why));
		weft_layout_drop(layout);
		layout = decoded;
	}
	assert_false(
		weft_layout_span(layout, sample.count, &low, &span, &bytes));
	assert_int_equal(bytes, sample.bytes);
	assert_int_equal(span, sample.span);
	assert_int_equal(low, sample.low);
	if (bytes)
		assert_int_equal(layout->extent, naive_extent(sample.pattern));
	return layout;
}

static void check_sample(void)
{
	const struct weft_loops *best = weft_loops;
	struct trial trial = {.layout = commit(),
			      .misalignment = below(2) ? 16 : 1 + below(64)};

	trial.memory = device->alloc(trial.misalignment + sample.span);
	trial.image = malloc(sample.span + 1);
	trial.packed = malloc(sample.bytes + 1);
	trial.found = malloc(weft_max(sample.span, sample.bytes) + 1);
	if (!trial.memory || !trial.image || !trial.packed || !trial.found)
		abort();
	if (!below(3) && sample.bytes < 16 << 20)
		weft_loops = &weft_portable_loops;
	check_both_ways(&trial);
	weft_loops = best;
	assert_int_equal(trial.layout->references, 1);
	weft_layout_drop(trial.layout);
	device->free(trial.memory);
	free(trial.image);
	free(trial.packed);
	free(trial.found);
}

static void small_layouts(void **unused)
{
	for (unsigned long i = 0; i < rounds; i++) {
		sample_draw(&sample, &state, 0, 16384);
		check_sample();
	}
}

static void staged_layouts(void **unused)
{
	for (unsigned long i = 0; i < rounds / 100; i++) {
		sample_draw(&sample, &state, 100 << 10, 3 << 20);
		check_sample();
	}
}

static void check_matrix(size_t item, size_t rows, size_t columns)
{
	sample.pattern[0] = (struct fi_weft_pattern){
		.type = FI_WEFT_VECTOR,
		.item_size = item,
		.count = rows,
		.block = 1,
		.stride = (ptrdiff_t)(columns + below(3)),
		.extent = item};
	sample.count = columns;
	sample_measure(&sample);
	check_sample();
}

static void transposes(void **unused)
{
	static const size_t items[] = {8, 4, 8, 4, 16, 1, 2, 12};

	for (unsigned long i = 0; i < rounds / 200; i++)
		check_matrix(items[i % weft_count(items)], 2 + below(700),
			     2 + below(500));
	/* Columns of which a lane holds few, and not even two. */
	check_matrix(8, 40000, 7);
	check_matrix(8, 70000, 3);
}

/* Enough for the stores that bypass the cache. */
static void huge_blocks(void **unused)
{
	if (device != &device_host)
		skip();
	for (size_t item = 1025; item < 100000; item *= 11) {
		sample.pattern[0] =
			(struct fi_weft_pattern){.type = FI_WEFT_BYTE_VECTOR,
						 .item_size = item,
						 .count = (25 << 20) / item,
						 .block = 1,
						 .stride = (ptrdiff_t)item + 6};
		sample.count = 1;
		sample_measure(&sample);
		check_sample();
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_layouts),
		cmocka_unit_test(staged_layouts),
		cmocka_unit_test(transposes),
		cmocka_unit_test(huge_blocks),
	};
	const char *obstacle;
	int failures;

	device = argc > 2 ? device_find(argv[1]) : NULL;
	if (!device) {
		fprintf(stderr, "usage: %s MEMORY ROUNDS [SEED]\n", argv[0]);
		return 2;
	}
	rounds = strtoul(argv[2], NULL, 10);
	state = argc > 3 ? strtoull(argv[3], NULL, 10) : 1;
	obstacle = device->start();
	if (obstacle) {
		printf("skipped: no %s memory here: %s\n", argv[1], obstacle);
		return 77;
	}
	weft_kinds_init(&kinds, device->caps & FI_HMEM);
	if (device->kind && weft_kinds_add(&kinds, device->kind))
		return 1;
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	weft_kinds_destroy(&kinds);
	return failures;
}
