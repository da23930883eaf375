/* Tagged messages. */
#include <sys/param.h>
#include <sys/socket.h>

#include "link.h"
#include "loops.h"
#include "options.h"
#include "target.h"

/* That of osu_bw. */
enum {
	REPLY_SIZE = 4
};

/* Calls a loop that is compiled twice, so that it never tests `rewriting`. */
#define SPECIALISED(loop, lane, job)                                           \
	((job)->stamp ? loop(lane, *(job), true) : loop(lane, *(job), false))

/* The slot's last send must have completed. */
ALWAYS_INLINE const char *rewritten(char *source, struct job job, size_t slot)
{
	char *message = source + slot_offset(job.size, slot);

	buffers_rewrite(message, &job);
	return message;
}

/* Each side posts its next receive while its own message is under way. */
ALWAYS_INLINE uint64_t ping_pong(struct lane *lane, struct job job,
				 bool rewriting)
{
	const struct buffers buffers = lane->port->site->buffers;
	const size_t size = job.size;
	struct group *group = &lane->groups[1];
	uint64_t began;

	if (!leader)
		lane_receive(lane, group, buffers.sink, size, TAG_DATA);
	lane_meet(lane);
	began = now_ns();
	if (!leader)
		lane_wait(lane, group);
	for (size_t left = job.iterations; left--;) {
		lane_send(lane, group,
			  rewriting ? rewritten(buffers.source, job, 0)
				    : buffers.source,
			  size);
		if (left || leader)
			lane_receive(lane, group, buffers.sink, size, TAG_DATA);
		lane_wait(lane, group);
	}
	began = now_ns() - began;
	lane_meet(lane);
	return began;
}

uint64_t loop_ping_pong(struct lane *lane, const struct job *job)
{
	return SPECIALISED(ping_pong, lane, job);
}

/*
 * Two windows of receives are posted at a time, and the receiver returns a
 * credit for each window that it has got.  So the sender neither outruns the
 * receives nor waits for a round trip.
 */
ALWAYS_INLINE void send_stream(struct lane *lane, struct job job,
			       bool rewriting)
{
	char *source = lane->port->site->buffers.source;
	const size_t window = lane_window(lane, job.size);

	for (size_t turn = 0; job.iterations; turn ^= 1) {
		struct group *group = &lane->groups[turn];
		size_t count = MIN(window, job.iterations);
		size_t slot = turn * window;

		lane_wait(lane, group);
		lane_receive(lane, group, NULL, 0, TAG_CREDIT);
		for (job.iterations -= count; count; count--) {
			lane_send(lane, group,
				  rewriting ? rewritten(source, job, slot++)
					    : source + job.offset,
				  job.size);
			job.offset = job_next(&job, job.offset);
		}
	}
	lane_wait(lane, &lane->groups[0]);
	lane_wait(lane, &lane->groups[1]);
}

/* Takes the next window off `job`.  The loop is the receiver's share of every
 * provider's message rate, so it keeps its state in registers. */
static __attribute__((noinline)) void
post_window(struct lane *lane, struct group *group, struct job *job)
{
	char *sink = lane->port->site->buffers.sink;
	size_t count = MIN(lane_window(lane, job->size), job->iterations);
	struct op *op = &group->ops[group->posted], *end = op + count;
	size_t offset = job->offset;

	job->iterations -= count;
	group->posted += count;
	for (; op < end; op++, offset = job_next(job, offset))
		LANE_POST_ON(lane, lane->port->receiver, fi_trecv,
			     sink + offset, job->size, lane->port->sink.desc,
			     FI_ADDR_UNSPEC, lane->tag + TAG_DATA, 0, op);
	job->offset = offset;
}

static void receive_stream(struct lane *lane, struct job job)
{
	post_window(lane, &lane->groups[0], &job);
	post_window(lane, &lane->groups[1], &job);
	lane_signal(lane, TAG_CREDIT);
	for (size_t turn = 0; lane->groups[turn].posted; turn ^= 1) {
		lane_wait(lane, &lane->groups[turn]);
		post_window(lane, &lane->groups[turn], &job);
		lane_signal(lane, TAG_CREDIT);
	}
}

uint64_t loop_stream(struct lane *lane, const struct job *job)
{
	uint64_t elapsed = 0;

	if (leader) {
		uint64_t began;

		lane_receive(lane, lane->groups, NULL, 0, TAG_CREDIT);
		lane_wait(lane, lane->groups);
		began = now_ns();
		SPECIALISED(send_stream, lane, job);
		elapsed = now_ns() - began;
	} else {
		receive_stream(lane, *job);
	}
	lane_meet(lane);
	return elapsed;
}

ALWAYS_INLINE void receive_many(struct lane *lane, struct group *group,
				size_t size, size_t count)
{
	char *sink = lane->port->site->buffers.sink;

	while (count--)
		lane_receive(lane, group, sink, size, TAG_DATA);
}

/* Returns when all have completed. */
ALWAYS_INLINE void send_many(struct lane *lane, struct job job, size_t count,
			     bool rewriting)
{
	char *source = lane->port->site->buffers.source;

	for (size_t slot = 0; slot < count; slot++)
		lane_send(lane, &lane->groups[0],
			  rewriting ? rewritten(source, job, slot) : source,
			  job.size);
	lane_wait(lane, &lane->groups[0]);
}

/* Nothing holds the sender back until the receives are posted, and it posts its
 * own for the reply last. */
ALWAYS_INLINE void windows(struct lane *lane, struct job job, bool rewriting)
{
	const char *source = lane->port->site->buffers.source;
	struct group *group = &lane->groups[1];

	for (size_t count; job.iterations; job.iterations -= count) {
		count = MIN(options.lone_window, job.iterations);
		if (leader) {
			send_many(lane, job, count, rewriting);
			receive_many(lane, group, REPLY_SIZE, 1);
		} else {
			receive_many(lane, group, job.size, count);
			lane_wait(lane, group);
			lane_send(lane, group, source, REPLY_SIZE);
		}
		lane_wait(lane, group);
	}
}

uint64_t loop_window(struct lane *lane, const struct job *job)
{
	uint64_t began;

	lane_meet(lane);
	began = now_ns();
	SPECIALISED(windows, lane, job);
	began = now_ns() - began;
	lane_meet(lane);
	return began;
}

ALWAYS_INLINE void exchange(struct lane *lane, struct job job, bool rewriting)
{
	for (size_t count; job.iterations; job.iterations -= count) {
		count = MIN(options.lone_window, job.iterations);
		receive_many(lane, &lane->groups[1], job.size, count);
		send_many(lane, job, count, rewriting);
		lane_wait(lane, &lane->groups[1]);
	}
}

/* The clock covers the second meeting, since the leader's last window may
 * still be under way when its sends have completed. */
uint64_t loop_both_ways(struct lane *lane, const struct job *job)
{
	uint64_t began;

	lane_meet(lane);
	began = now_ns();
	SPECIALISED(exchange, lane, job);
	lane_meet(lane);
	return now_ns() - began;
}

/* Never injects, so that every message has a completion to wait for. */
static uint64_t send_each(struct lane *lane, size_t size, size_t count)
{
	const struct port *port = lane->port;
	uint64_t began = now_ns();

	while (count--) {
		struct op *op = group_add(lane->groups);

		LANE_POST(lane, fi_tsend, port->site->buffers.source, size,
			  port->source.desc, lane->remote.address,
			  lane->tag + TAG_DATA, op);
		lane_wait(lane, lane->groups);
	}
	return now_ns() - began;
}

/* A busy target cannot post as it goes, so the clock stops between windows. */
uint64_t loop_send(struct lane *lane, const struct job *job)
{
	uint64_t elapsed = 0;

	for (size_t left = job->iterations, count; left; left -= count) {
		count = MIN(lane->window, left);
		if (!leader)
			receive_many(lane, &lane->groups[1], job->size, count);
		target_begin(lane);
		if (leader)
			elapsed += send_each(lane, job->size, count);
		target_end(lane);
		lane_wait(lane, &lane->groups[1]);
	}
	lane_meet(lane);
	return elapsed;
}

/* The clock runs from the last send.  The leader then makes no libfabric call
 * and keeps its core, until the follower says over the link that all have come.
 */
uint64_t loop_burst(struct lane *lane, const struct job *job)
{
	const size_t window = lane_window(lane, job->size);
	const char *source = lane->port->site->buffers.source;
	uint64_t elapsed = 0;
	char byte = 0;

	for (size_t left = job->iterations; left; left--) {
		struct job one = {.iterations = window, .size = job->size};
		unsigned int spins = 0;

		if (!leader)
			post_window(lane, &lane->groups[1], &one);
		lane_meet(lane);
		for (size_t i = 0; leader && i < window; i++)
			lane_send(lane, &lane->groups[1], source, job->size);
		elapsed -= now_ns();
		while (leader &&
		       recv(link_socket(), &byte, 1, MSG_DONTWAIT) != 1)
			guard_spin(&spins);
		elapsed += now_ns();
		lane_wait(lane, &lane->groups[1]);
		if (!leader)
			send(link_socket(), &byte, 1, MSG_NOSIGNAL);
	}
	lane_meet(lane);
	return elapsed;
}
