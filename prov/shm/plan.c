/* Choosing how a long payload moves: through the pool if the sender finds that
 * our cores share a cache, and otherwise by system call.  See placement.c. */
#include "shm.h"

enum {
	/* At 64 KiB the two are level, and at 256 KiB system calls gain 30%. */
	CMA_MIN = 128 << 10,
	/* The sender probes only while it uses the pool.  So that gets the last
	 * few laps of each period, which costs about 1%. */
	PROBE_BYTES = 4 * SHM_CHUNKS * SHM_CHUNK,
	PROBE_PERIOD = 32 * PROBE_BYTES,
};

static bool prefers_cma(struct weft_conn *conn, size_t length)
{
	uint64_t before = conn->planned;

	if (length < CMA_MIN || !(shm_peer_state(conn) & SHM_FAR))
		return false;
	conn->planned += length < PROBE_BYTES ? length : PROBE_BYTES;
	return before % PROBE_PERIOD < PROBE_PERIOD - PROBE_BYTES;
}

enum weft_bulk shm_plan(struct weft_conn *conn, size_t length)
{
	enum shm_method method = conn->iface->method;

	if (method == SHM_BY_POOL || conn->cma == SHM_CMA_DENIED ||
	    shm_peer_state(conn) & SHM_NO_CMA ||
	    (method == SHM_BY_EITHER && !prefers_cma(conn, length)))
		return WEFT_BULK_FRAMES;
	return shm_cma_works(conn) ? WEFT_BULK_SPLIT : WEFT_BULK_FRAMES;
}
