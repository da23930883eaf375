#include "protocol/pace.h"

#include "memory/pack.h"

static void begin_cycle(struct weft_pace *pace, size_t length)
{
	/* For data from memory, a wrong guess costs less this way. */
	if (length >= WEFT_UNCACHED_MIN && pace->length < WEFT_UNCACHED_MIN)
		pace->bypass = true;
	*pace = (struct weft_pace){
		.length = length,
		.trial = (unsigned int)weft_min(
			weft_max(WEFT_PACE_TRIAL / length, 2), 8),
		.bypass = pace->bypass};
}

bool weft_pace_choose(struct weft_pace *pace, size_t length)
{
	unsigned int turn;

	/* Much longer messages matter more, and may want the other way. */
	if (pace->turn == WEFT_PACE_CYCLE * pace->trial ||
	    length / 4 > pace->length)
		begin_cycle(pace, length);
	turn = pace->turn++;
	if (turn / pace->trial == 1)
		return !pace->bypass;
	/* A tie goes to the cache, which spares the memory bus. */
	if (turn == 2 * pace->trial && pace->best[0] && pace->best[1])
		pace->bypass =
			pace->best[1] < pace->best[0] - pace->best[0] / 16;
	return pace->bypass;
}

void weft_pace_record(struct weft_pace *pace, size_t length, bool bypass,
		      uint64_t nanoseconds)
{
	uint64_t *best = &pace->best[bypass];

	if (length != pace->length)
		return;
	if (!*best || nanoseconds < *best)
		*best = nanoseconds;
	/* The processes have probably moved: do not wait for the cycle's end.
	 */
	pace->slow = nanoseconds > *best + *best / 2 ? pace->slow + 1 : 0;
	if (pace->slow >= pace->trial && pace->turn > 2 * pace->trial)
		pace->turn = WEFT_PACE_CYCLE * pace->trial;
}
