#include "side.h"

#include <string.h>

struct node *side_start(void)
{
	return START(.caps = FI_MSG | FI_TAGGED | FI_RMA);
}

static uint8_t *image_of(const struct side *side, size_t bytes)
{
	uint8_t *image = test_alloc(side->sample.span);

	sample_unpack(&side->sample, side->packed, 0, bytes, image);
	return image;
}

/* Packed data that suits the sample even where its blocks overlap. */
static void make_data(struct side *side, uint64_t seed)
{
	uint8_t *image = test_alloc(side->sample.span);

	side->packed = test_alloc(side->sample.bytes);
	sample_fill(&side->sample, seed, image);
	sample_pack(&side->sample, image, side->packed);
}

void side_place(struct node *node, struct side *side, bool full)
{
	const struct sample *sample = &side->sample;

	side->memory = buffer_copy_of(image_of(side, full ? sample->bytes : 0),
				      sample->span);
	side->data = DATA((void *)((uintptr_t)side->memory - sample->low),
			  layout_commit(node, sample->pattern), sample->count);
}

void expect_bytes(const char *buffer, const void *wanted, size_t size)
{
	char *found = test_alloc(size);

	buffer_load(buffer, found, size);
	CHECK(memcmp(found, wanted, size) == 0);
}

void side_expect(const struct side *side, size_t bytes)
{
	expect_bytes(side->memory, image_of(side, bytes), side->sample.span);
}

struct side *side_draw(uint64_t *state, int round)
{
	struct side *side = test_alloc(sizeof(*side));

	test_note("round %d", round);
	if (round % 6 == 5)
		sample_draw(&side->sample, state, 70 * KIB, 1500 * KIB);
	else
		sample_draw(&side->sample, state, round > 0, 16 * KIB);
	make_data(side, *state);
	return side;
}

struct side *side_spaced(size_t count, size_t block, size_t gap)
{
	struct side *side = test_alloc(sizeof(*side));

	side->sample.pattern[0] =
		(struct fi_weft_pattern){.type = FI_WEFT_BYTE_VECTOR,
					 .item_size = block,
					 .count = count,
					 .block = 1,
					 .stride = (ptrdiff_t)(block + gap)};
	side->sample.count = 1;
	sample_measure(&side->sample);
	make_data(side, count);
	return side;
}

struct side *side_counterpart(const struct side *of)
{
	size_t bytes = of->sample.bytes, block = 24;
	struct side *side;

	while (bytes % block)
		block--;
	side = side_spaced(bytes / block, block, 8);
	side->packed = of->packed;
	return side;
}

void side_release(struct node *node, const struct side *side)
{
	layout_ops(node)->release(side->data.layout);
}
