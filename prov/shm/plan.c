/*
 * Choosing how a large payload moves.  The pool wins between cores that share a
 * cache, and copying by system call wins between cores that do not.  The
 * scheduler may change that at any time, so each size class keeps timing the
 * method in use, and now and then gives the other a short trial.
 */
#include <sys/param.h>

#include "shm.h"

enum {
	/* The first payload of a trial finds the caches set for the other. */
	TRIAL_PAYLOADS = 3,
	TRIAL_BYTES = 1 << 20,
	/* One payload in this many is part of a trial. */
	TRIAL_SHARE = 64,
	/* The first trial waits for the pool's pages to have been touched. */
	FIRST_TRIAL = 2,
};

static size_t class_of(size_t length)
{
	size_t doublings =
		(size_t)(63 - __builtin_clzll(length / SHM_BULK_MIN | 1));

	return MIN(doublings, (size_t)SHM_SIZE_CLASSES - 1);
}

static enum shm_method best_of(const struct shm_size_class *class)
{
	return class->cost[SHM_BY_COPY] && class->cost[SHM_BY_COPY] <
						   class->cost[SHM_BY_POOL]
		       ? SHM_BY_COPY
		       : SHM_BY_POOL;
}

static enum shm_method choose(struct weft_conn *conn, size_t length)
{
	size_t index = class_of(length);
	struct shm_size_class *class = &conn->classes[index];
	uint32_t trial =
		MAX(TRIAL_BYTES / SHM_BULK_MIN >> index, (int)TRIAL_PAYLOADS);
	uint32_t turn = class->turn++ % (TRIAL_SHARE * trial);

	conn->planned = class;
	if (turn == FIRST_TRIAL * trial) {
		class->on_trial = best_of(class) == SHM_BY_POOL ? SHM_BY_COPY
								: SHM_BY_POOL;
		class->stale = true;
	}
	return turn / trial == FIRST_TRIAL ? class->on_trial : best_of(class);
}

enum weft_bulk shm_plan(struct weft_conn *conn, size_t length)
{
	enum shm_method method = conn->iface->method;

	if (method == SHM_BY_POOL || conn->reach == SHM_REACH_DENIED ||
	    shm_peer_state(conn) & SHM_NO_CROSS)
		return WEFT_BULK_FRAMES;
	if (method == SHM_BY_EITHER)
		method = choose(conn, length);
	return method == SHM_BY_COPY && shm_cross_reaches(conn)
		       ? WEFT_BULK_SPLIT
		       : WEFT_BULK_FRAMES;
}

/* Credits the class last planned.  A slow sample may be an interruption or a
 * page fault, so costs fall fast and rise slowly. */
void shm_plan_record(struct weft_conn *conn, enum shm_method method,
		     size_t length, uint64_t nanoseconds)
{
	struct shm_size_class *class = conn->planned;
	uint64_t sample, cost;

	if (!class || !length)
		return;
	sample = MIN((nanoseconds << 20) / length + 1, UINT32_MAX);
	cost = class->cost[method];
	if (class->stale && method == class->on_trial) {
		class->stale = false;
		cost = 0;
	}
	if (!cost || sample < cost / 2)
		cost = sample;
	else if (sample < cost)
		cost = (cost + sample) / 2;
	else
		cost += MIN(sample - cost, cost) / 8;
	class->cost[method] = (uint32_t)cost;
}
