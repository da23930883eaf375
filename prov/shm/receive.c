/* Reading frames from our rings. */
#include <sys/mman.h>
#include <sys/param.h>

#include "shm.h"

enum {
	/* A batch ends, and its room is returned, after this many bytes of
	 * slots and payloads. */
	BATCH_BYTES = SHM_LAP / 4,
	/* A batch of this many short frames is part of a stream. */
	STREAM_MIN = 8 * SHM_LINE,
	LEAD = 2 * BATCH_BYTES,
	LEAD_NS = 400,
	/* Beyond this, the processor's own prefetcher has caught on. */
	FETCH_PAYLOAD = 1 << 10,
	EXPECTED_MAX = 256,
};

WEFT_INLINE bool is_full(const struct shm_slot *slot, uint32_t position)
{
	/* Acquire: pairs with the release in send.c's publish(). */
	return atomic_load_explicit(&slot->mark, memory_order_acquire) ==
	       position;
}

WEFT_INLINE bool has_frame(const struct weft_conn *conn)
{
	return is_full(conn->next, conn->received);
}

/* Asks for all the lines at once, while the core is still matching.  On Zen 3
 * that takes 10% off the latency at 4 KiB. */
static void fetch(const char *payload, uint32_t length)
{
	shm_prefetch(payload, MIN(length, (uint32_t)FETCH_PAYLOAD), false);
}

static bool reject(struct weft_conn *conn, const char *what)
{
	shm_wake_watch(conn, SHM_UNWATCHED);
	shm_conn_fail(conn, what);
	return false;
}

/* A payload like this one would lie just behind it.  Polls that ask for those
 * lines too find them here when its slot arrives.  On Zen 3 that takes 15% off
 * the latency from 64 to 256 bytes with the cores apart. */
static void expect_payload(struct weft_conn *conn, uint32_t offset,
			   uint32_t length)
{
	uint32_t whole = shm_whole_lines(length);

	conn->expected_length = length <= EXPECTED_MAX ? length : 0;
	conn->expected_offset =
		offset + 2 * whole > SHM_DATA ? 0 : offset + whole;
}

static bool take_from_data(struct weft_conn *conn, struct shm_slot *slot,
			   uint32_t length)
{
	uint32_t offset = shm_peek(&slot->where);
	char *data = conn->in->data;

	if (offset > SHM_CHUNK - length)
		return reject(conn, "a payload lies outside it");
	fetch(data + offset, length);
	expect_payload(conn, offset, length);
	shm_host->deliver(conn->peer, &slot->header, data + offset, length);
	/* Pages above 4 KiB do not start there, and the kernel keeps them. */
	if (unlikely(offset + length > SHM_DATA))
		madvise(data + SHM_DATA, SHM_CHUNK - SHM_DATA, MADV_REMOVE);
	/* Release: pairs with the acquire in send.c's refresh(). */
	atomic_store_explicit(&conn->in->returned.data,
			      shm_peek(&slot->data_end), memory_order_release);
	return true;
}

static bool take_from_pool(struct weft_conn *conn, struct shm_slot *slot,
			   uint32_t length)
{
	uint32_t chunk = shm_peek(&slot->where);

	if (chunk >= SHM_CHUNKS)
		return reject(conn, "a payload lies outside the pool");
	if (unlikely(!conn->has_read_pool))
		shm_pool_first_read(conn);
	fetch(conn->segment->pool[chunk], length);
	shm_host->deliver(conn->peer, &slot->header, conn->segment->pool[chunk],
			  length);

	/* Release: pairs with the acquire in shm_pool_collect(). */
	atomic_store_explicit(&conn->in->returned.chunks,
			      ++conn->chunks_received, memory_order_release);
	return true;
}

static WEFT_NOINLINE bool take_long(struct weft_conn *conn,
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
WEFT_INLINE uint32_t take(struct weft_conn *conn)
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

WEFT_INLINE void return_room(struct weft_conn *conn)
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

/* Whether the sender has filled this much of the ring. */
WEFT_INLINE bool leads_by(const struct weft_conn *conn, uint32_t bytes)
{
	uint32_t position = conn->received + bytes - SHM_LINE;

	return is_full(shm_slot_at(conn->in, position), position);
}

/* Reading just behind a sender takes away the lines that it is about to write,
 * and slows both sides.  So a stream that nobody waits for gets a moment to
 * gain a lead.  On Zen 3 that doubles the rate of 8-byte writes.  For messages
 * in windows of 64 it would lose 40%.  Returns whether a whole batch is there.
 */
static bool give_lead(const struct weft_conn *conn)
{
	uint64_t deadline;

	if (!conn->tx.unawaited)
		return leads_by(conn, BATCH_BYTES);
	if (leads_by(conn, LEAD))
		return true;
	deadline = weft_now() + LEAD_NS;
	while (weft_now() < deadline)
		if (leads_by(conn, LEAD))
			return true;
	return leads_by(conn, BATCH_BYTES);
}

/* Delivers short frames, up to a weight or the end of the ring, and returns
 * their weight.  All those slots are full if `ahead`. */
WEFT_INLINE uint32_t take_cells(struct weft_conn *conn, bool ahead,
				uint32_t most)
{
	struct shm_slot *slots = conn->next;
	uint32_t room =
		(uint32_t)(conn->in->slots + SHM_SLOTS - slots) * SHM_LINE;
	uint32_t weight = ahead ? most : SHM_LINE;

	most = MIN(most, room);
	for (const struct shm_slot *slot = slots + 1;
	     weight < most && is_full(slot, conn->received + weight) &&
	     shm_peek(&slot->size) <= SHM_INLINE;
	     slot++)
		weight += SHM_LINE;
	weight = SHM_LINE * (uint32_t)shm_host->deliver_cells(
				    conn->peer, (void *)slots,
				    howmany(MIN(weight, most), SHM_LINE));
	conn->received += weight;
	conn->next = shm_slot_at(conn->in, conn->received);
	return weight;
}

static WEFT_NOINLINE int take_batch(struct weft_conn *conn)
{
	bool ahead = conn->in_stream && give_lead(conn);
	uint32_t start = conn->received, weight, total = 0;

	do {
		weight = shm_peek(&conn->next->size) > SHM_INLINE
				 ? take(conn)
				 : take_cells(conn, ahead, BATCH_BYTES - total);
		total += weight;
	} while (weight && total < BATCH_BYTES && has_frame(conn));
	return_room(conn);
	conn->in_stream =
		total >= STREAM_MIN && total == conn->received - start;
	return (int)((conn->received - start) / SHM_LINE);
}

/* A short frame is often answered at once.  Claiming the slot for that now
 * hides the transfer of its line behind the delivery.  A long frame on either
 * side takes so long that the polling peer would have the line back.  On Zen 3
 * it takes 7% off 8-byte latency, or 15% with the cores apart. */
WEFT_INLINE void expect_reply(const struct weft_conn *conn)
{
	if (likely(shm_peek(&conn->next->size) <= SHM_INLINE &&
		   conn->tx.sent != conn->after_long))
		__builtin_prefetch(shm_slot_at(conn->out, conn->tx.sent), 1);
}

/*
 * A frame that ends a silence is delivered alone.  Somebody is probably waiting
 * for it, and looking at the next slot would cost a cache miss first.
 */
WEFT_INLINE int take_frames(struct weft_conn *conn, uint32_t poll)
{
	bool streaming = poll - conn->last_frame_poll == 1;

	conn->last_frame_poll = poll;
	if (streaming && (conn->in_stream || leads_by(conn, 2 * SHM_LINE)))
		return take_batch(conn);
	if (!streaming)
		expect_reply(conn);
	take(conn);
	return_room(conn);
	return 1;
}

/* Has the next frame count as ending a silence.  On Zen 3 that takes a third
 * off a barrier of two. */
void shm_expect(struct weft_conn *conn)
{
	conn->last_frame_poll = conn->iface->polls - 1;
}

static WEFT_NOINLINE int poll_from(struct weft_conn *conn, uint32_t poll)
{
	int count = 0;

	/* A connection that fails leaves the list, but keeps its successor. */
	for (; conn; conn = LIST_NEXT(conn, polled))
		if (has_frame(conn))
			count += take_frames(conn, poll);
	return count;
}

static WEFT_NOINLINE int poll_last(struct weft_conn *conn, uint32_t poll)
{
	return take_frames(conn, poll);
}

static WEFT_NOINLINE int poll_after_upkeep(struct weft_iface *iface)
{
	shm_wake_take_ready_bits(iface);
	if (!(iface->polls % SHM_UPKEEP_POLLS))
		shm_wake_upkeep(iface);
	return poll_from(LIST_FIRST(&iface->polled), iface->polls);
}

int shm_poll(struct weft_iface *iface)
{
	uint32_t poll = ++iface->polls;
	struct weft_conn *conn;

	if (unlikely(!(poll % SHM_UPKEEP_POLLS) ||
		     atomic_load_explicit(&iface->segment->ready_bits,
					  memory_order_relaxed)))
		return poll_after_upkeep(iface);
	LIST_FOREACH(conn, &iface->polled, polled) {
		if (unlikely(conn->expected_length))
			fetch(conn->in->data + conn->expected_offset,
			      conn->expected_length);
		if (has_frame(conn))
			return LIST_NEXT(conn, polled) ? poll_from(conn, poll)
						       : poll_last(conn, poll);
	}
	return 0;
}
