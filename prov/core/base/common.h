/* Small things that every layer uses. */
#ifndef WEFT_BASE_COMMON_H
#define WEFT_BASE_COMMON_H

#include <assert.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <rdma/fabric.h>
#include <weft/transport.h>

#include "common/clock.h"
#include "common/compiler.h"
#include "common/explain.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#define weft_container(pointer, type, field)                                   \
	((type *)(void *)((char *)(pointer)-offsetof(type, field)))
#define weft_count(array) (sizeof(array) / sizeof((array)[0]))

enum {
	WEFT_CACHE_LINE = 64
};

static inline uint64_t weft_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t weft_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* Spreads every bit of `value` over the upper half of the result. */
static inline uint32_t weft_hash(uint64_t value)
{
	return (uint32_t)(((value ^ value >> 32) * 0x9e3779b97f4a7c15) >> 32);
}

uint64_t weft_hash_bytes(const void *bytes, size_t length, uint64_t seed);
/* Zeroed, and on cache lines of its own.  NULL without memory. */
void *weft_calloc_lines(size_t size);
void weft_nap(uint64_t duration);
/* When a libfabric timeout, in milliseconds or negative for none, runs out. */
uint64_t weft_deadline(int timeout);

#endif
