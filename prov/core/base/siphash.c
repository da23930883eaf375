#include "base/siphash.h"

static uint64_t rotate(uint64_t word, int bits)
{
	return word << bits | word >> (64 - bits);
}

static void mix(uint64_t *sum, uint64_t *other, int bits)
{
	*sum += *other;
	*other = rotate(*other, bits) ^ *sum;
}

static void run_rounds(uint64_t *v, int count)
{
	while (count--) {
		mix(&v[0], &v[1], 13);
		mix(&v[2], &v[3], 16);
		v[0] = rotate(v[0], 32);
		mix(&v[0], &v[3], 21);
		mix(&v[2], &v[1], 17);
		v[2] = rotate(v[2], 32);
	}
}

uint64_t weft_siphash(const uint64_t key[2])
{
	uint64_t v[] = {
		key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
		key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};

	/* The only block, which holds the length, is zero. */
	run_rounds(v, 2);
	v[2] ^= 0xff;
	run_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}
