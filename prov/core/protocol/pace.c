#include "protocol/pace.h"

bool weft_pace_choose(struct weft_pace *pace, size_t length)
{
	unsigned int turn = pace->turn++ % WEFT_PACE_CYCLE;

	if (!turn) {
		pace->length = length;
		pace->best[0] = pace->best[1] = 0;
	}
	if (turn / WEFT_PACE_TRIAL == 1)
		return !pace->bypass;
	/* A tie goes to the cache, which spares the memory bus. */
	if (turn == 2 * WEFT_PACE_TRIAL && pace->best[0] && pace->best[1])
		pace->bypass =
			pace->best[1] < pace->best[0] - pace->best[0] / 16;
	return pace->bypass;
}

void weft_pace_record(struct weft_pace *pace, size_t length, bool bypass,
		      uint64_t nanoseconds)
{
	uint64_t *best = &pace->best[bypass];

	if (length == pace->length && (!*best || nanoseconds < *best))
		*best = nanoseconds;
}
