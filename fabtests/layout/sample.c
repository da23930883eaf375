#include "sample.h"

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "naive.h"

uint32_t sample_random(uint64_t *state, uint32_t bound)
{
	*state = *state * 0x5851f42d4c957f2d + 0xda3e39cb94b95bdb;
	return (uint32_t)((*state >> 33) % bound);
}

static bool one_in(uint64_t *state, uint32_t odds)
{
	return sample_random(state, odds) == 0;
}

/* Mostly small, since that is where levels merge and vanish. */
static size_t draw_count(uint64_t *state, size_t most)
{
	if (one_in(state, 60))
		return 0;
	return 1 + sample_random(state, one_in(state, 2) ? 4 : (uint32_t)most);
}

/* Regular and triangular lists as well as arbitrary ones. */
static void draw_blocks(struct fi_weft_pattern *pattern, uint64_t *state,
			ptrdiff_t *offsets, size_t *blocks)
{
	bool equal = one_in(state, 2), even = one_in(state, 2);
	ptrdiff_t at = (ptrdiff_t)sample_random(state, 9) - 4;

	for (size_t i = 0; i < pattern->count; i++) {
		blocks[i] = even ? i % 40 : sample_random(state, 5);
		offsets[i] = at;
		at += even ? pattern->stride
			   : (ptrdiff_t)sample_random(state, 12) - 3;
	}
	pattern->offsets = offsets;
	pattern->blocks = equal ? NULL : blocks;
}

static void draw_pattern(struct sample *sample, uint64_t *state, size_t at,
			 size_t most)
{
	struct fi_weft_pattern *pattern = &sample->pattern[at];
	size_t step = pattern->inner ? naive_extent(pattern->inner)
				     : pattern->item_size;

	pattern->type = sample_random(state, FI_WEFT_INDEXED + 1);
	pattern->count = draw_count(state, most);
	if (pattern->type != FI_WEFT_CONTIGUOUS) {
		pattern->block = one_in(state, 2) ? 1 : draw_count(state, 40);
		pattern->stride =
			(ptrdiff_t)(pattern->block + draw_count(state, 9)) - 1;
	}
	if (pattern->type == FI_WEFT_BYTE_VECTOR)
		pattern->stride = pattern->stride * (ptrdiff_t)step +
				  sample_random(state, 3);
	if (one_in(state, 6))
		pattern->stride = -pattern->stride;
	if (pattern->type == FI_WEFT_INDEXED)
		draw_blocks(pattern, state, sample->offsets[at],
			    sample->blocks[at]);
	if (one_in(state, 6))
		pattern->extent = naive_extent(pattern) + draw_count(state, 20);
}

/* Makes a pattern a row whose copies interleave, as in a transpose. */
static void draw_row(struct fi_weft_pattern *pattern, uint64_t *state,
		     size_t most)
{
	pattern->type = FI_WEFT_VECTOR;
	pattern->count = draw_count(state, most);
	pattern->block = 1;
	pattern->stride = (ptrdiff_t)(most + sample_random(state, 9));
	pattern->extent = pattern->item_size;
}

static size_t items_of(const struct fi_weft_pattern *pattern)
{
	size_t items = pattern->type == FI_WEFT_CONTIGUOUS ? pattern->count : 0;

	for (size_t i = 0; i < pattern->count; i++)
		items += pattern->blocks ? pattern->blocks[i] : pattern->block;
	return items;
}

/* Returns the bytes of data, or SIZE_MAX once they pass `most`. */
static size_t draw_once(struct sample *sample, uint64_t *state, size_t most)
{
	static const size_t sizes[] = {1, 2,  3,  4,  4,  7,  8,   8,
				       8, 12, 16, 24, 48, 65, 200, 1500};
	size_t depth = 1 + sample_random(state, SAMPLE_DEPTH);
	size_t bytes = sizes[sample_random(state, 16)];
	size_t longest = most > 65536 ? SAMPLE_BLOCKS : 40;

	memset(sample->pattern, 0, sizeof(sample->pattern));
	sample->pattern[depth - 1].item_size = bytes;
	for (size_t i = depth; i-- > 0 && bytes <= most;) {
		if (i + 1 < depth)
			sample->pattern[i].inner = &sample->pattern[i + 1];
		if (i + 1 == depth && one_in(state, 3))
			draw_row(&sample->pattern[i], state, longest);
		else
			draw_pattern(sample, state, i, longest);
		bytes *= items_of(&sample->pattern[i]);
		if (naive_extent(&sample->pattern[i]) > 16 * most)
			return SIZE_MAX;
		if (!bytes && i && !one_in(state, 10))
			return SIZE_MAX;
	}
	sample->count = one_in(state, 2) ? 1 : draw_count(state, longest);
	return bytes > most ? SIZE_MAX : bytes * sample->count;
}

void sample_draw(struct sample *sample, uint64_t *state, size_t least,
		 size_t most)
{
	for (;;) {
		size_t bytes = draw_once(sample, state, most);

		if (bytes < least || bytes > most)
			continue;
		sample->bytes = sample->span = 0;
		sample->low = 0;
		if (bytes)
			sample_measure(sample);
		if (sample->span <= 4 * most)
			return;
	}
}

static void measure_item(void *context, ptrdiff_t offset, size_t size)
{
	struct sample *sample = context;
	ptrdiff_t high = offset + (ptrdiff_t)size;

	if (sample->bytes) {
		high = MAX(high, sample->low + (ptrdiff_t)sample->span);
		offset = MIN(offset, sample->low);
	}
	sample->low = offset;
	sample->span = (size_t)(high - offset);
	sample->bytes += size;
}

void sample_measure(struct sample *sample)
{
	sample->bytes = 0;
	naive_walk(sample->pattern, sample->count, measure_item, sample);
}

void sample_fill(const struct sample *sample, uint64_t seed, uint8_t *memory)
{
	for (size_t i = 0; i < sample->span; i += sizeof(seed)) {
		uint64_t word;

		sample_random(&seed, 1);
		word = seed ^ seed >> 32;
		memcpy(memory + i, &word, MIN(sizeof(word), sample->span - i));
	}
}

struct copying {
	uint8_t *memory, *packed;
	ptrdiff_t low;
	size_t at, start, end;
};

static void pack_item(void *context, ptrdiff_t offset, size_t size)
{
	struct copying *c = context;

	memcpy(c->packed + c->at, c->memory + (offset - c->low), size);
	c->at += size;
}

static void unpack_item(void *context, ptrdiff_t offset, size_t size)
{
	struct copying *c = context;
	size_t start = MAX(c->at, c->start), end = MIN(c->at + size, c->end);

	if (start < end)
		memcpy(c->memory + (offset - c->low) + (start - c->at),
		       c->packed + start, end - start);
	c->at += size;
}

void sample_pack(const struct sample *sample, const uint8_t *memory,
		 uint8_t *packed)
{
	struct copying copying = {.memory = (uint8_t *)memory,
				  .packed = packed,
				  .low = sample->low};

	if (sample->bytes)
		naive_walk(sample->pattern, sample->count, pack_item, &copying);
}

void sample_unpack(const struct sample *sample, const uint8_t *packed,
		   size_t start, size_t end, uint8_t *memory)
{
	struct copying copying = {
		memory, (uint8_t *)packed, sample->low, 0, start, end};

	memset(memory, SAMPLE_GAP, sample->span);
	if (sample->bytes)
		naive_walk(sample->pattern, sample->count, unpack_item,
			   &copying);
}
