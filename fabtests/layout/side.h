/* One side of a transfer, in whatever memory --memory names. */
#ifndef LAYOUT_SIDE_H
#define LAYOUT_SIDE_H

#include "post.h"
#include "sample.h"

#define LAYOUT_TEST(name) TEST(layout, name, 2, .weft_only = true)

/* A sample, its memory, and the data that it holds when full. */
struct side {
	struct sample sample;
	char *memory;
	uint8_t *packed;
	struct fi_weft_data data;
};

struct node *side_start(void);
void side_place(struct node *node, struct side *side, bool full);
void side_expect(const struct side *side, size_t bytes);
/* Both processes draw the same.  Every sixth is long enough for staging. */
struct side *side_draw(uint64_t *state, int round);
/* Blocks of `block` bytes with a gap after each. */
struct side *side_spaced(size_t count, size_t block, size_t gap);
/* Another arrangement of the same data. */
struct side *side_counterpart(const struct side *of);
void side_release(struct node *node, const struct side *side);
void expect_bytes(const char *buffer, const void *wanted, size_t size);

#endif
