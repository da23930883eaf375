/*
 * What the follower does while the leader works on it: poll, or with --busy
 * compute.  Both processes call both functions; the follower spends the
 * leader's work inside the second.
 */
#ifndef WEFT_PERF_TARGET_H
#define WEFT_PERF_TARGET_H

#include "lane.h"

void target_begin(struct lane *lane);
void target_end(struct lane *lane);

#endif
