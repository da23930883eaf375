/* What TCP allows: loops that poll the link's socket, with no library. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "bare.h"
#include "guard.h"
#include "link.h"

static void move(bool sending, char *data, size_t size)
{
	unsigned int spins = 0;

	while (size) {
		ssize_t moved =
			sending ? send(link_socket(), data, size,
				       MSG_DONTWAIT | MSG_NOSIGNAL)
				: recv(link_socket(), data, size, MSG_DONTWAIT);

		if (moved > 0) {
			data += moved;
			size -= (size_t)moved;
		} else if (moved && (errno == EAGAIN || errno == EINTR)) {
			guard_spin(&spins);
		} else {
			fail("the other process ended");
		}
	}
}

static uint64_t meet(void)
{
	char byte = 0;

	move(true, &byte, 1);
	move(false, &byte, 1);
	return now_ns();
}

static uint64_t run_ping_pong(const struct buffers *buffers,
			      const struct job *job)
{
	uint64_t began = meet();

	for (size_t left = job->iterations; left; left--) {
		if (leader)
			move(true, buffers->source, job->size);
		move(false, buffers->sink, job->size);
		if (!leader)
			move(true, buffers->source, job->size);
	}
	return now_ns() - began;
}

static uint64_t run_stream(const struct buffers *buffers, const struct job *job)
{
	char *data = leader ? buffers->source : buffers->sink;
	size_t offset = job->offset;
	uint64_t began = meet();

	for (size_t left = job->iterations; left; left--) {
		move(leader, data + offset, job->size);
		offset = job_next(job, offset);
	}
	return meet() - began;
}

const struct bare_loop bare_socket_ping_pong = {"bare-socket", 1, SIZE_MAX,
						run_ping_pong, false},
		       bare_socket_stream = {"bare-socket", 1, SIZE_MAX,
					     run_stream, false};
