#include <string.h>
#include <sys/param.h>

#include "harness.h"

enum {
	CHUNK = 4096
};

/* The seed of the pattern that is all zeros. */
static const uint64_t blank = UINT64_MAX;

void buffer_start(void)
{
	static bool started;
	const char *obstacle = started ? NULL : test_options.device->start();

	if (obstacle)
		test_skip("no %s memory here: %s", test_options.device->name,
			  obstacle);
	started = true;
}

char *buffer_new(size_t size)
{
	char *buffer;

	if (test_options.device == &device_host)
		return test_alloc(size);
	buffer = test_options.device->alloc(size ? size : 1);
	CHECK(buffer);
	test_own_buffer(buffer);
	buffer_clear(buffer, size);
	return buffer;
}

static void copy(void *to, const void *from, size_t size)
{
	if (size && test_options.device->copy(to, from, size))
		test_fail("cannot copy %s memory", test_options.device->name);
}

void buffer_store(void *buffer, const void *from, size_t size)
{
	copy(buffer, from, size);
}

void buffer_load(const void *buffer, void *to, size_t size)
{
	copy(to, buffer, size);
}

char *buffer_copy_of(const void *from, size_t size)
{
	char *buffer = buffer_new(size);

	buffer_store(buffer, from, size);
	return buffer;
}

char *buffer_of_word(uint64_t value)
{
	return buffer_copy_of(&value, sizeof(value));
}

uint64_t buffer_word(const void *buffer)
{
	uint64_t value;

	buffer_load(buffer, &value, sizeof(value));
	return value;
}

struct window {
	uint64_t word[CHUNK / 8 + 2];
};

/* Returns up to CHUNK bytes of a pattern, from `position` on. */
static const uint8_t *generate(struct window *window, uint64_t seed,
			       size_t position, size_t size)
{
	for (size_t i = 0; i < size / 8 + 2; i++) {
		uint64_t x = (position / 8 + i + (seed << 32) + seed + 1) *
			     0x9e3779b97f4a7c15ULL;

		x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9ULL;
		window->word[i] =
			seed == blank ? 0 : (x ^ x >> 32) | 0x0101010101010101;
	}
	return (const uint8_t *)window->word + position % 8;
}

static void fill_from(char *buffer, size_t size, uint64_t seed, size_t position)
{
	struct window window;

	for (size_t done = 0; done < size; done += CHUNK) {
		size_t part = MIN(CHUNK, size - done);

		buffer_store(buffer + done,
			     generate(&window, seed, position + done, part),
			     part);
	}
}

static void check_from(const char *buffer, size_t size, uint64_t seed,
		       size_t position)
{
	struct window window = {0};
	uint8_t found[CHUNK];

	for (size_t done = 0; done < size; done += CHUNK) {
		size_t part = MIN(CHUNK, size - done);
		const uint8_t *wanted =
			generate(&window, seed, position + done, part);
		size_t i = 0;

		buffer_load(buffer + done, found, part);
		if (memcmp(found, wanted, part) == 0)
			continue;
		while (i < part - 1 && found[i] == wanted[i])
			i++;
		test_fail("byte %zu of %zu is %#x, not %#x", done + i, size,
			  found[i], wanted[i]);
	}
}

void buffer_fill(void *buffer, size_t size, uint64_t seed)
{
	fill_from(buffer, size, seed, 0);
}

void buffer_check(const void *buffer, size_t size, uint64_t seed)
{
	check_from(buffer, size, seed, 0);
}

void buffer_clear(void *buffer, size_t size)
{
	buffer_fill(buffer, size, blank);
}

void buffer_check_blank(const void *buffer, size_t size)
{
	buffer_check(buffer, size, blank);
}

char *buffer_filled(size_t size, uint64_t seed)
{
	char *buffer = buffer_new(size);

	buffer_fill(buffer, size, seed);
	return buffer;
}

void buffer_fill_pieces(const struct iovec *iov, size_t count, uint64_t seed)
{
	for (size_t i = 0, at = 0; i < count; at += iov[i++].iov_len)
		fill_from(iov[i].iov_base, iov[i].iov_len, seed, at);
}

void buffer_check_pieces(const struct iovec *iov, size_t count, uint64_t seed)
{
	for (size_t i = 0, at = 0; i < count; at += iov[i++].iov_len)
		check_from(iov[i].iov_base, iov[i].iov_len, seed, at);
}

struct iovec *buffer_pieces(size_t size, size_t count)
{
	struct iovec *iov = test_alloc(count * sizeof(*iov));

	for (size_t i = 0; i < count; i++) {
		size_t length = i + 1 == count ? size : size / 3;

		iov[i] = (struct iovec){buffer_new(length), length};
		size -= length;
	}
	return iov;
}
