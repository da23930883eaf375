/*
 * One thread's traffic to one peer.  Operations are posted in two groups, so
 * that one can be in flight while the other is awaited.  All that the timed
 * loops use is inline.
 */
#ifndef WEFT_PERF_LANE_H
#define WEFT_PERF_LANE_H

#include <stdalign.h>
#include <stdatomic.h>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "guard.h"
#include "port.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
	POLL_BATCH = 64
};

/* Added to the lane's own tag. */
enum tag {
	TAG_DATA,
	TAG_MEET,
	TAG_CREDIT,
	TAG_UNUSED,
	TAGS_PER_LANE
};

struct op {
	struct fi_context2 context;
	struct group *group;
};

struct group {
	struct op *ops;
	size_t posted;
	atomic_size_t completed;
};

struct lane {
	alignas(128) struct port *port;
	struct remote remote;
	uint64_t tag;
	size_t inject_size;
	size_t window; /* a group has room for two more operations */
	bool shared;   /* other threads read this port's completions */
	bool busy;     /* the follower computes instead of polling */
	struct group groups[2];
	uint64_t finished; /* when the last one-sided loop stopped its clock */
};

/* Both processes open their lanes in the same order. */
void lane_open(struct lane *lane, struct port *port, size_t index, bool shared);
void lane_close(struct lane *lane);
/* Returns once the other end has called it too. */
void lane_meet(struct lane *lane);
/* The same for two lanes whose other ends are each other's counterparts. */
void lane_meet_crosswise(struct lane *one, struct lane *other);
/* Fails unless a post's `result` asks for a retry; then makes progress. */
void lane_retry(struct lane *lane, const char *call, ssize_t result);
_Noreturn void lane_fail(struct lane *lane, ssize_t result);

#define LANE_POST(lane, call, ...)                                             \
	LANE_POST_ON(lane, (lane)->port->ep, call, __VA_ARGS__)

/* For a loop that keeps the lane's endpoint at hand. */
#define LANE_POST_ON(lane, ep, call, ...)                                      \
	do {                                                                   \
		ssize_t result_;                                               \
		while (__builtin_expect(                                       \
			(result_ = call(ep, __VA_ARGS__)) != 0, 0))            \
			lane_retry(lane, #call, result_);                      \
	} while (0)

/* A context for one more operation, good until the group is next awaited. */
ALWAYS_INLINE struct op *group_add(struct group *group)
{
	return &group->ops[group->posted++];
}

ALWAYS_INLINE struct group *group_of(const struct fi_cq_entry *entry)
{
	return ((const struct op *)entry->op_context)->group;
}

ALWAYS_INLINE void lane_poll(struct lane *lane)
{
	struct fi_cq_entry entries[POLL_BATCH];
	ssize_t count = fi_cq_read(lane->port->cq, entries, POLL_BATCH);

	if (__builtin_expect(count < 0 && count != -FI_EAGAIN, 0))
		lane_fail(lane, count);
	for (ssize_t i = 0, first; i < count;) {
		struct group *group = group_of(&entries[i]);

		for (first = i++; i < count && group_of(&entries[i]) == group;)
			i++;
		if (lane->shared)
			atomic_fetch_add(&group->completed, i - first);
		else
			atomic_store_explicit(&group->completed,
					      group->completed + (i - first),
					      memory_order_relaxed);
	}
}

ALWAYS_INLINE void lane_wait(struct lane *lane, struct group *group)
{
	unsigned int spins = 0;

	while (group->completed != group->posted) {
		guard_spin(&spins);
		lane_poll(lane);
	}
	group->posted = 0;
	atomic_store_explicit(&group->completed, 0, memory_order_relaxed);
}

/* Awaits the port's only operation, which no group counts. */
ALWAYS_INLINE void lane_wait_for_sole(struct lane *lane, struct fid_cq *cq,
				      const struct op *op)
{
	struct fi_cq_entry entry;
	unsigned int spins = 0;
	ssize_t count;

	while ((count = fi_cq_read(cq, &entry, 1)) != 1) {
		if (count && count != -FI_EAGAIN)
			lane_fail(lane, count);
		guard_spin(&spins);
	}
	if (entry.op_context != op)
		fail("a completion is of no operation under way");
}

ALWAYS_INLINE void lane_send(struct lane *lane, struct group *group,
			     const void *data, size_t size)
{
	struct op *op;

	if (size <= lane->inject_size) {
		LANE_POST(lane, fi_tinject, data, size, lane->remote.address,
			  lane->tag + TAG_DATA);
		return;
	}
	op = group_add(group);
	LANE_POST(lane, fi_tsend, data, size, lane->port->source.desc,
		  lane->remote.address, lane->tag + TAG_DATA, op);
}

/* Sends an empty message. */
ALWAYS_INLINE void lane_signal(struct lane *lane, enum tag tag)
{
	LANE_POST(lane, fi_tinject, NULL, 0, lane->remote.address,
		  lane->tag + tag);
}

ALWAYS_INLINE void lane_receive(struct lane *lane, struct group *group,
				void *data, size_t size, enum tag tag)
{
	struct op *op = group_add(group);

	LANE_POST_ON(lane, lane->port->receiver, fi_trecv, data, size,
		     lane->port->sink.desc, FI_ADDR_UNSPEC, lane->tag + tag, 0,
		     op);
}

/* How many operations of `size` bytes make a window. */
static inline size_t window_of(size_t most, size_t size)
{
	size_t fitting = (8 << 20) / size + 1;

	return fitting < most ? fitting : most;
}

static inline size_t lane_window(const struct lane *lane, size_t size)
{
	return window_of(lane->window, size);
}

#endif
