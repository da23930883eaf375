/* Tagged messages. */
#include <sys/param.h>
#include <sys/socket.h>

#include "link.h"
#include "loops.h"

/* Each side posts its next receive while its own message is under way. */
uint64_t loop_ping_pong(struct lane *lane, const struct job *job)
{
	const struct buffers buffers = lane->port->site->buffers;
	const size_t size = job->size;
	struct group *group = &lane->groups[1];
	uint64_t began;

	if (!leader)
		lane_receive(lane, group, buffers.sink, size, TAG_DATA);
	lane_meet(lane);
	began = now_ns();
	if (!leader)
		lane_wait(lane, group);
	for (size_t left = job->iterations; left--;) {
		lane_send(lane, group, buffers.source, size);
		if (left || leader)
			lane_receive(lane, group, buffers.sink, size, TAG_DATA);
		lane_wait(lane, group);
	}
	began = now_ns() - began;
	lane_meet(lane);
	return began;
}

/*
 * Two windows of receives are posted at a time, and the receiver returns a
 * credit for each window that it has got.  So the sender neither outruns the
 * receives nor waits for a round trip.
 */
static void send_stream(struct lane *lane, struct job job)
{
	const char *source = lane->port->site->buffers.source;
	const size_t window = lane_window(lane, job.size);

	for (size_t turn = 0; job.iterations; turn ^= 1) {
		struct group *group = &lane->groups[turn];
		size_t count = MIN(window, job.iterations);

		lane_wait(lane, group);
		lane_receive(lane, group, NULL, 0, TAG_CREDIT);
		for (job.iterations -= count; count; count--) {
			lane_send(lane, group, source + job.offset, job.size);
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
		send_stream(lane, *job);
		elapsed = now_ns() - began;
	} else {
		receive_stream(lane, *job);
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
