#include "base/copy.h"

#include "unit.h"

enum {
	PAGE = 4096,
	LONGEST = 3 * PAGE,
};

static _Alignas(PAGE) unsigned char source[LONGEST + PAGE],
	sink[LONGEST + PAGE];

/* The bytes on either side of the target must stay as they are. */
static void check(size_t to, size_t from, size_t length)
{
	memset(sink, 0, sizeof(sink));
	weft_copy(sink + to, source + from, length);
	assert_int_equal(memcmp(sink + to, source + from, length), 0);
	assert_null(memchr(sink + to, 0, length));
	memset(sink + to, 0, length);
	assert_int_equal(sink[0], 0);
	assert_int_equal(memcmp(sink, sink + 1, sizeof(sink) - 1), 0);
}

static void copies_exactly_at_every_alignment(void **state)
{
	for (size_t i = 0; i < sizeof(source); i++)
		source[i] = (unsigned char)(1 + i % 251);
	for (size_t length = 0; length <= 80; length++)
		check(64 + length % 5, length % 3, length);
	for (size_t to = 64; to < 128; to++) {
		for (size_t more = 0; more < 70; more += 3)
			check(to, 64, WEFT_COPY_LONG + more);
		check(to, to % 9, LONGEST - to);
	}
}

UNIT_MAIN(cmocka_unit_test(copies_exactly_at_every_alignment))
