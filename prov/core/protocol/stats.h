/* Counts of traffic. */
#ifndef WEFT_PROTOCOL_STATS_H
#define WEFT_PROTOCOL_STATS_H

#include "base/common.h"

#include <weft/fi_ext_weft.h>

struct weft_tally {
	struct fi_weft_count sends, receives;
	/* Writes, reads and atomics. */
	struct fi_weft_count native[3], emulated[3];
	uint64_t words[3]; /* more native ones, of 8 bytes; a sum has none */
	uint64_t zero_copy_bytes;
};

enum weft_tallied {
	WEFT_TALLY_WRITE,
	WEFT_TALLY_READ,
	WEFT_TALLY_ATOMIC
};

WEFT_INLINE void weft_tally(struct fi_weft_count *count, size_t bytes)
{
	count->operations++;
	count->bytes += bytes;
}

void weft_tally_add(struct weft_tally *sum, const struct weft_tally *more);

struct weft_engine;

/* -FI_ENOENT past the last listed transport. */
int weft_stats_read(struct weft_engine *engine, size_t index,
		    struct fi_weft_stats *stats);
/* What FI_WEFT_STATS asks for. */
void weft_stats_print(struct weft_engine *engine);

#endif
