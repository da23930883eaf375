/* Put, get and atomics, from the leader to the follower. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "link.h"
#include "loops.h"
#include "options.h"
#include "target.h"

static uint64_t initiate(struct lane *lane, const struct job *job,
			 void (*operate)(struct lane *, struct job))
{
	uint64_t elapsed = 0;

	if (!options.passive)
		target_begin(lane);
	if (leader) {
		uint64_t began = now_ns();

		operate(lane, *job);
		lane->finished = now_ns();
		elapsed = lane->finished - began;
	}
	if (!options.passive)
		target_end(lane);
	return elapsed;
}

/* Completes when the data is visible at the target. */
ALWAYS_INLINE void put_delivered(struct lane *lane, struct group *group,
				 const struct job *job, uint64_t flags)
{
	struct port *port = lane->port;
	const struct iovec local = {port->site->buffers.source + job->offset,
				    job->size};
	const struct fi_rma_iov remote = {lane->remote.sink.address +
						  job->offset,
					  job->size, lane->remote.sink.key};
	const struct fi_msg_rma message = {
		.msg_iov = &local,
		.desc = &port->source.desc,
		.iov_count = 1,
		.addr = lane->remote.address,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = group_add(group),
	};

	LANE_POST(lane, fi_writemsg, &message,
		  FI_COMPLETION | FI_DELIVERY_COMPLETE | flags);
}

ALWAYS_INLINE void put(struct lane *lane, struct group *group,
		       const struct job *job)
{
	struct op *op = group_add(group);

	LANE_POST(lane, fi_write,
		  lane->port->site->buffers.source + job->offset, job->size,
		  lane->port->source.desc, lane->remote.address,
		  lane->remote.sink.address + job->offset,
		  lane->remote.sink.key, op);
}

/* A function apart, so that the loop's values stay in registers. */
static __attribute__((noinline)) void
inject_puts(struct lane *lane, const struct job *job, size_t count)
{
	const char *source = lane->port->site->buffers.source + job->offset;
	const uint64_t target = lane->remote.sink.address + job->offset;
	const size_t size = job->size;
	struct fid_ep *ep = lane->port->ep;

	while (count--)
		LANE_POST_ON(lane, ep, fi_inject_write, source, size,
			     lane->remote.address, target,
			     lane->remote.sink.key);
}

ALWAYS_INLINE void get(struct lane *lane, struct group *group,
		       const struct job *job)
{
	struct op *op = group_add(group);

	LANE_POST(lane, fi_read, lane->port->site->buffers.sink + job->offset,
		  job->size, lane->port->sink.desc, lane->remote.address,
		  lane->remote.source.address + job->offset,
		  lane->remote.source.key, op);
}

static void put_each(struct lane *lane, struct job job)
{
	while (job.iterations--) {
		put_delivered(lane, lane->groups, &job, 0);
		lane_wait(lane, lane->groups);
	}
}

static void get_each(struct lane *lane, struct job job)
{
	while (job.iterations--) {
		get(lane, lane->groups, &job);
		lane_wait(lane, lane->groups);
	}
}

/* Two windows are in flight.  A window of puts ends with one that waits for
 * delivery, and the last of all is fenced where the provider has fences. */
ALWAYS_INLINE void stream(struct lane *lane, struct job job, bool putting)
{
	const uint64_t fence = lane->port->site->info->caps & FI_FENCE;
	const size_t window = lane_window(lane, job.size);

	for (size_t turn = 0; job.iterations; turn ^= 1) {
		struct group *group = &lane->groups[turn];
		size_t count = MIN(window, job.iterations);

		lane_wait(lane, group);
		job.iterations -= count;
		if (putting && job.size <= lane->inject_size) {
			inject_puts(lane, &job, count - 1);
			count = 1;
		}
		while (count--) {
			if (!putting)
				get(lane, group, &job);
			else if (count)
				put(lane, group, &job);
			else
				put_delivered(lane, group, &job,
					      job.iterations ? 0 : fence);
		}
	}
	lane_wait(lane, &lane->groups[0]);
	lane_wait(lane, &lane->groups[1]);
}

static void put_stream(struct lane *lane, struct job job)
{
	stream(lane, job, true);
}

static void get_stream(struct lane *lane, struct job job)
{
	stream(lane, job, false);
}

static uint64_t first_word(const char *buffer)
{
	uint64_t word;

	memcpy(&word, buffer, sizeof(word));
	return word;
}

static __attribute__((noinline)) void fetch_add_each(struct lane *lane,
						     struct job job)
{
	const struct port *port = lane->port;
	struct fid_ep *ep = port->ep;
	struct fid_cq *cq = port->cq;
	const struct buffers buffers = port->site->buffers;
	const uint64_t addend = first_word(buffers.source);
	struct op *op = lane->groups->ops;

	for (uint64_t expected = 0; job.iterations--; expected += addend) {
		LANE_POST_ON(lane, ep, fi_fetch_atomic, buffers.source, 1,
			     port->source.desc, buffers.sink, port->sink.desc,
			     lane->remote.address, lane->remote.sink.address,
			     lane->remote.sink.key, FI_UINT64, FI_SUM, op);
		lane_wait_for_sole(lane, cq, op);
		if (first_word(buffers.sink) != expected)
			fail("wrong data: a fetched value is not the sum so "
			     "far");
	}
	memset(buffers.sink, 0, sizeof(addend));
}

void fetch_add_check(const struct buffers *buffers, const struct job *job)
{
	uint64_t expected = first_word(buffers->source) * job->iterations;

	if (first_word(buffers->sink) != expected)
		fail("wrong data: the sum is %" PRIu64 ", not %" PRIu64,
		     first_word(buffers->sink), expected);
	memset(buffers->sink, 0, sizeof(expected));
}

uint64_t loop_put(struct lane *lane, const struct job *job)
{
	return initiate(lane, job, put_each);
}

uint64_t loop_put_stream(struct lane *lane, const struct job *job)
{
	return initiate(lane, job, put_stream);
}

uint64_t loop_get(struct lane *lane, const struct job *job)
{
	return initiate(lane, job, get_each);
}

uint64_t loop_get_stream(struct lane *lane, const struct job *job)
{
	return initiate(lane, job, get_stream);
}

uint64_t loop_fetch_add(struct lane *lane, const struct job *job)
{
	return initiate(lane, job, fetch_add_each);
}

static void put_word(struct lane *lane, const struct job *job, uint64_t word)
{
	memcpy(lane->port->site->buffers.source, &word, sizeof(word));
	put(lane, lane->groups, job);
	lane_wait(lane, lane->groups);
}

/* Neither calls libfabric nor yields. */
static void await_word(const struct lane *lane, uint64_t word)
{
	_Atomic uint64_t *sink = (void *)lane->port->site->buffers.sink;

	while (atomic_load_explicit(sink, memory_order_acquire) != word)
		guard_check();
}

/* The words count down to the source's own, which the check then finds. */
uint64_t loop_put_spin(struct lane *lane, const struct job *job)
{
	const uint64_t last = first_word(lane->port->site->buffers.source);
	uint64_t began;

	lane_meet(lane);
	began = now_ns();
	for (size_t left = job->iterations; left--;) {
		if (leader)
			put_word(lane, job, last + left);
		await_word(lane, last + left);
		if (!leader)
			put_word(lane, job, last + left);
	}
	began = now_ns() - began;
	lane_meet(lane);
	return began;
}
