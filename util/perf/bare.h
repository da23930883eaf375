/* What the hardware allows: loops over shared memory or a socket, with no
 * library. */
#ifndef WEFT_PERF_BARE_H
#define WEFT_PERF_BARE_H

#include <stdbool.h>
#include <stdint.h>

#include "buffers.h"

struct bare_loop {
	const char *name;
	size_t least_size, most_size;
	/* Returns the leader's nanoseconds for all the job's iterations. */
	uint64_t (*run)(const struct buffers *buffers, const struct job *job);
	bool leader_alone; /* the data lands in the leader's own sink */
};

extern const struct bare_loop bare_ping_pong, bare_ring, bare_pool, bare_split,
	bare_memcpy, bare_socket_ping_pong, bare_socket_stream;

/* Shares memory with the other process, if that is on this host. */
void bare_init(void);
bool bare_available(const struct bare_loop *loop);
/* Half a round trip as it is just now, in nanoseconds, or NAN. */
double bare_latency(void);

#endif
