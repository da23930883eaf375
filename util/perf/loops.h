/*
 * The timed loops over a provider.  Both processes call the same one; it
 * returns the nanoseconds that the leader took for all the job's iterations.
 */
#ifndef WEFT_PERF_LOOPS_H
#define WEFT_PERF_LOOPS_H

#include "lane.h"

typedef uint64_t lane_loop(struct lane *lane, const struct job *job);

lane_loop loop_ping_pong, loop_stream, loop_burst;
lane_loop loop_window, loop_both_ways, loop_send;
lane_loop loop_put, loop_put_stream, loop_get, loop_get_stream, loop_fetch_add;
lane_loop loop_put_spin;

/* Fails unless the target's word holds the job's sum, and clears it. */
void fetch_add_check(const struct buffers *buffers, const struct job *job);

/* One first message, in processes that have never called libfabric. */
uint64_t loop_startup(const char *provider);

#endif
