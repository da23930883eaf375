/* Reading frames from our rings. */
#include <sys/mman.h>
#include <sys/param.h>

#include "shm.h"

enum {
	/* A batch ends, and its room is returned, after this many bytes of
	 * slots and payloads. */
	BATCH_BYTES = SHM_LAP / 4,
	FETCH_AHEAD = 12 * SHM_LINE,
	/* Beyond this, the processor's own prefetcher has caught on. */
	FETCH_PAYLOAD = 1 << 10,
};

SHM_ALWAYS_INLINE bool has_frame(const struct weft_conn *conn)
{
	/* Acquire: pairs with the release in send.c's publish(). */
	return atomic_load_explicit(&conn->next->mark, memory_order_acquire) ==
	       conn->received;
}

/* Asks for all the lines at once, while the core is still matching. */
static void fetch(const char *payload, uint32_t length)
{
	const char *end = payload + MIN(length, (uint32_t)FETCH_PAYLOAD);

	for (; payload < end; payload += SHM_LINE)
		__builtin_prefetch(payload);
}

static bool reject(struct weft_conn *conn, const char *what)
{
	shm_wake_watch(conn, SHM_UNWATCHED);
	shm_conn_fail(conn, what);
	return false;
}

static bool take_from_data(struct weft_conn *conn, struct shm_slot *slot,
			   uint32_t length)
{
	uint32_t offset = shm_peek(&slot->where);
	char *data = conn->in->data;

	if (offset > SHM_CHUNK - length)
		return reject(conn, "a payload lies outside it");
	fetch(data + offset, length);
	shm_host->deliver(conn->peer, &slot->header, data + offset, length);
	if (unlikely(offset + length > SHM_DATA))
		madvise(data + SHM_DATA, SHM_CHUNK - SHM_DATA, MADV_REMOVE);
	/* Release: pairs with the acquire in send.c's refresh(). */
	atomic_store_explicit(&conn->in->returned.data, shm_peek(&slot->note),
			      memory_order_release);
	return true;
}

static bool still_lent(struct weft_conn *conn)
{
	if (likely(!(shm_peer_state(conn) & SHM_REVOKED)))
		return true;
	shm_wake_watch(conn, SHM_UNWATCHED);
	shm_host->fail(conn->peer, -FI_ECONNRESET,
		       "it gave up on us, and took back frames that we had "
		       "not finished reading");
	return false;
}

static bool take_from_pool(struct weft_conn *conn, struct shm_slot *slot,
			   uint32_t length)
{
	uint32_t chunk = shm_peek(&slot->where), filled = shm_peek(&slot->note);
	uint64_t start = filled ? shm_now() : 0;

	if (chunk >= SHM_CHUNKS)
		return reject(conn, "a payload lies outside the pool");
	if (!still_lent(conn))
		return false;
	if (unlikely(!conn->has_visited))
		shm_pool_note_visit(conn);
	fetch(conn->home->pool[chunk], length);
	shm_host->deliver(conn->peer, &slot->header, conn->home->pool[chunk],
			  length);
	if (filled) {
		uint64_t emptied = shm_now() - start;

		/* The slower side sets the pace. */
		shm_plan_record(conn, SHM_BY_POOL, length,
				MAX(emptied, filled));
	}
	/* Release: pairs with the acquire in shm_pool_collect(). */
	atomic_store_explicit(&conn->in->returned.chunks,
			      ++conn->chunks_received, memory_order_release);
	/* Acquire: pairs with the fence in pool.c's revoke(). */
	atomic_thread_fence(memory_order_acquire);
	return still_lent(conn);
}

static SHM_NOINLINE bool take_long(struct weft_conn *conn,
				   struct shm_slot *slot, uint32_t size)
{
	uint32_t length = size & SHM_LENGTH_MASK, place = size - length;

	if (place == SHM_IN_DATA && length <= SHM_CHUNK)
		return take_from_data(conn, slot, length);
	if (place == SHM_IN_POOL && length <= SHM_CHUNK)
		return take_from_pool(conn, slot, length);
	return reject(conn, "a frame has an impossible length");
}

/* Delivers the next frame.  Returns its weight in a batch, or 0 on failure. */
SHM_ALWAYS_INLINE uint32_t take(struct weft_conn *conn)
{
	struct shm_slot *slot = conn->next;
	uint32_t size = shm_peek(&slot->size);

	conn->received += SHM_LINE;
	conn->next = shm_slot_at(conn->in, conn->received);
	if (unlikely(size > SHM_INLINE))
		return take_long(conn, slot, size)
			       ? SHM_LINE + (size & SHM_LENGTH_MASK) / 2
			       : 0;
	shm_host->deliver(conn->peer, &slot->header, slot->payload, size);
	return SHM_LINE;
}

SHM_ALWAYS_INLINE void return_room(struct weft_conn *conn)
{
	/* Release: pairs with the acquire in send.c's refresh().  The line
	 * stays in our cache unless the sender is short of room. */
	atomic_store_explicit(&conn->in->returned.position, conn->received,
			      memory_order_release);
	/* The sender's membarrier makes this a full fence: see wake.c. */
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(shm_peek(&conn->out->state) & SHM_FENCE_ROOM))
		shm_wake_for_room(conn);
}

static SHM_NOINLINE int take_batch(struct weft_conn *conn)
{
	uint32_t weight, total = 0;
	int count = 0;

	do {
		__builtin_prefetch(
			shm_slot_at(conn->in, conn->received + FETCH_AHEAD));
		weight = take(conn);
		total += weight;
		count++;
	} while (weight && total < BATCH_BYTES && has_frame(conn));
	return_room(conn);
	return count;
}

/*
 * A frame that ends a silence is delivered alone.  Somebody is probably waiting
 * for it, and looking at the next slot would cost a cache miss first.
 */
SHM_ALWAYS_INLINE int take_frames(struct weft_conn *conn, uint32_t poll)
{
	bool streaming = poll - conn->heard == 1;

	conn->heard = poll;
	if (streaming)
		return take_batch(conn);
	take(conn);
	return_room(conn);
	return 1;
}

static SHM_NOINLINE int poll_from(struct weft_conn *conn, uint32_t poll)
{
	int count = 0;

	/* A connection that fails leaves the list, but keeps its successor. */
	for (; conn; conn = LIST_NEXT(conn, polled))
		if (has_frame(conn))
			count += take_frames(conn, poll);
	return count;
}

static SHM_NOINLINE int poll_last(struct weft_conn *conn, uint32_t poll)
{
	return take_frames(conn, poll);
}

static SHM_NOINLINE int poll_after_chores(struct weft_iface *iface)
{
	shm_wake_answer_knocks(iface);
	if (!(iface->polls % SHM_CHORE_POLLS))
		shm_wake_do_chores(iface);
	return poll_from(LIST_FIRST(&iface->polled), iface->polls);
}

int shm_poll(struct weft_iface *iface)
{
	uint32_t poll = ++iface->polls;
	struct weft_conn *conn;

	if (unlikely(!(poll % SHM_CHORE_POLLS) ||
		     atomic_load_explicit(&iface->home->knocks,
					  memory_order_relaxed)))
		return poll_after_chores(iface);
	LIST_FOREACH(conn, &iface->polled, polled)
		if (has_frame(conn))
			return LIST_NEXT(conn, polled) ? poll_from(conn, poll)
						       : poll_last(conn, poll);
	return 0;
}
