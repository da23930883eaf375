/* Random nested patterns, and what moving them must do by the naive loops. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <weft/fi_ext_weft.h>

enum {
	SAMPLE_DEPTH = 5,
	SAMPLE_BLOCKS = 1024,
	SAMPLE_GAP = 0xee,
};

struct sample {
	struct fi_weft_pattern pattern[SAMPLE_DEPTH]; /* outermost first */
	ptrdiff_t offsets[SAMPLE_DEPTH][SAMPLE_BLOCKS];
	size_t blocks[SAMPLE_DEPTH][SAMPLE_BLOCKS];
	size_t count;
	size_t bytes, span;
	ptrdiff_t low;
};

uint32_t sample_random(uint64_t *state, uint32_t bound);
/* One with from `least` to `most` bytes of data.  Its blocks may overlap. */
void sample_draw(struct sample *sample, uint64_t *state, size_t least,
		 size_t most);
/* Fills in bytes, span and low from the pattern and the count. */
void sample_measure(struct sample *sample);

/* `memory` is the `span` bytes from the lowest one touched. */
void sample_fill(const struct sample *sample, uint64_t seed, uint8_t *memory);
void sample_pack(const struct sample *sample, const uint8_t *memory,
		 uint8_t *packed);
/* Writes the packed bytes from `start` to `end`, and SAMPLE_GAP elsewhere. */
void sample_unpack(const struct sample *sample, const uint8_t *packed,
		   size_t start, size_t end, uint8_t *memory);

#endif
