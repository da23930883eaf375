/* Counts of traffic. */
#ifndef WEFT_EP_STATS_H
#define WEFT_EP_STATS_H

#include <weft/fi_ext_weft.h>

#include "base/common.h"

struct weft_stats {
	struct fi_weft_count sends, receives;
	/* By enum weft_rma_stat: through mappings or the transport's own calls,
	 * and in frames. */
	struct fi_weft_count native[3], emulated[3];
	uint64_t zero_copy_bytes; /* of messages, that no frame carried */
};

enum weft_rma_stat {
	WEFT_STAT_WRITE,
	WEFT_STAT_READ,
	WEFT_STAT_ATOMIC
};

WEFT_INLINE void weft_stats_count(struct fi_weft_count *count, size_t bytes)
{
	count->operations++;
	count->bytes += bytes;
}

/* Adds the traffic of the peer's connection, which has opened. */
void weft_stats_add_peer(struct weft_stats *sum, const struct weft_peer *peer);

struct weft_ep;

/* -FI_ENOENT past the last listed transport. */
int weft_stats_read(struct weft_ep *ep, size_t index,
		    struct fi_weft_stats *stats);
/* What FI_WEFT_STATS asks for. */
void weft_stats_print(struct weft_ep *ep);

#endif
