#include "common/clock.h"

uint64_t weft_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * WEFT_SECOND + (uint64_t)now.tv_nsec;
}
