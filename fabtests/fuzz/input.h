/* Reading a fuzzer's input as a script.  Past its end every byte is zero. */
#ifndef FUZZ_INPUT_H
#define FUZZ_INPUT_H

#include <stdio.h>

#include "base/common.h"

#define REQUIRE(truth)                                                         \
	((truth) ? (void)0                                                     \
		 : (fprintf(stderr, "%s:%d: %s is false\n", __FILE__,          \
			    __LINE__, #truth),                                 \
		    abort()))

struct input {
	const uint8_t *data;
	size_t size;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void take(struct input *input, void *to, size_t size)
{
	size_t have = weft_min(size, input->size);

	memset(to, 0, size);
	if (!have)
		return;
	memcpy(to, input->data, have);
	input->data += have;
	input->size -= have;
}

/* A number below `bound`, which is at most 256. */
static inline unsigned int choose(struct input *input, unsigned int bound)
{
	uint8_t byte;

	take(input, &byte, 1);
	return byte % bound;
}

#endif
