/* Writing frames into the peer's ring. */
#include <string.h>
#include <sys/param.h>

#include "shm.h"

enum {
	/* How far ahead a stream claims slots, as the core does. */
	CLAIM_AHEAD = 4 * SHM_LINE,
	/* Longer payloads prefer the pool, which holds more of them.  On Zen 3
	 * that adds a quarter to the rate of 1 KiB messages in windows of 64.
	 */
	DATA_PAYLOAD_MAX = 512,
	/* What reserve grants in the data ring, so that both sides copy. */
	DATA_PIECE = 5 << 10,
};

/* The core writes short frames to it in the same way as publish() does. */
struct weft_cell_ring *shm_ring(struct weft_conn *conn)
{
	return &conn->tx;
}

WEFT_INLINE void publish(struct weft_conn *conn,
			 const struct weft_header *header, uint32_t size)
{
	struct shm_ring *ring = conn->out;
	uint32_t position = conn->tx.sent;
	struct shm_slot *slot = shm_slot_at(ring, position);

	/* By words, as the caller stored them: a wider load would stall. */
	slot->header.word[0] = header->word[0];
	slot->header.word[1] = header->word[1];
	slot->header.word[2] = header->word[2];
	shm_poke(&slot->size, size);
	/* Release: pairs with the acquire in receive.c's is_full().  The slot
	 * and its payload now belong to the reader. */
	atomic_store_explicit(&slot->mark, position, memory_order_release);
	conn->tx.sent = position + SHM_LINE;
	__builtin_prefetch(shm_slot_at(ring, position + CLAIM_AHEAD), 1);

	/* The reader's membarrier makes this a full fence: see wake.c. */
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(shm_peek(&ring->state) & SHM_FENCE_FRAMES))
		shm_wake_for_frame(conn);
}

/* Learns what the peer has consumed.  Returns false if that is nonsense. */
static bool refresh(struct weft_conn *conn)
{
	/* Acquire: pair with the releases in receive.c's return_room() and
	 * take_from_data().  The reader has finished with that space. */
	uint32_t position = atomic_load_explicit(&conn->out->returned.position,
						 memory_order_acquire);
	uint32_t data = atomic_load_explicit(&conn->out->returned.data,
					     memory_order_acquire);
	uint32_t unread = conn->tx.sent - position;

	if (unread > SHM_LAP || unread % SHM_LINE ||
	    conn->data_sent - data > conn->data_sent - conn->data_returned ||
	    !shm_pool_collect(conn)) {
		shm_conn_fail(conn, "it returned room that it never had");
		return false;
	}
	conn->tx.limit = position + SHM_LAP;
	conn->data_returned = data;
	if (conn->state & SHM_FENCE_ROOM)
		shm_wake_relax_room(conn);
	return true;
}

/* A payload is never split: one that would cross the end starts over. */
static char *find_data(struct weft_conn *conn, size_t length)
{
	uint32_t used = conn->data_sent - conn->data_returned;
	uint32_t rest = SHM_DATA - conn->data_offset;
	uint32_t needed = shm_whole_lines(length);
	uint32_t skipped = needed > rest ? rest : 0;

	/* An empty ring takes even a payload longer than SHM_DATA. */
	if (used && used + skipped + needed > SHM_DATA)
		return NULL;
	if (needed > rest) {
		conn->data_offset = 0;
		conn->data_sent += used ? skipped : 0;
	}
	conn->reserved = SHM_IN_DATA;
	return conn->out->data + conn->data_offset;
}

static char *find_chunk(struct weft_conn *conn)
{
	conn->reserved = SHM_IN_POOL;
	return shm_pool_peek(conn);
}

/* Goes by what we last learnt of the peer. */
WEFT_INLINE char *find_room(struct weft_conn *conn, size_t length)
{
	if (conn->tx.sent == conn->tx.limit)
		return NULL;
	if (length > DATA_PAYLOAD_MAX)
		return find_chunk(conn);
	if (length > SHM_INLINE)
		return find_data(conn, length);
	conn->reserved = SHM_IN_SLOT;
	return shm_slot_at(conn->out, conn->tx.sent)->payload;
}

/* Other peers hold the pool, and may never give it back. */
static char *find_scarce_room(struct weft_conn *conn, size_t least,
			      size_t *length)
{
	size_t piece = MIN(*length, MAX(least, (size_t)DATA_PIECE));
	char *room;

	shm_pool_collect_all(conn->iface);
	room = find_chunk(conn);
	if (room || shm_chunks_held(conn))
		return room;
	room = find_data(conn, piece);
	if (room)
		*length = piece;
	return room;
}

static WEFT_NOINLINE char *find_fresh_room(struct weft_conn *conn, size_t least,
					   size_t *length)
{
	char *room;

	if (!refresh(conn))
		return NULL;
	room = find_room(conn, *length);
	if (!room && *length > DATA_PAYLOAD_MAX &&
	    conn->tx.sent != conn->tx.limit &&
	    shm_chunks_held(conn) < SHM_CONN_CHUNKS)
		room = find_scarce_room(conn, least, length);
	if (!room)
		shm_wake_block(conn);
	return room;
}

WEFT_INLINE char *reserve(struct weft_conn *conn, size_t least, size_t *length)
{
	char *room = find_room(conn, *length);

	if (unlikely(!room))
		room = find_fresh_room(conn, least, length);
	if (room && conn->reserved == SHM_IN_POOL) {
		shm_pool_populate(conn->iface, *length);
		shm_placement_probe(conn, room, *length);
	}
	return room;
}

void *shm_reserve(struct weft_conn *conn, size_t least, size_t *length)
{
	return reserve(conn, least, length);
}

static void describe_data(struct weft_conn *conn, struct shm_slot *slot,
			  size_t length)
{
	uint32_t taken = shm_whole_lines(length);

	shm_poke(&slot->where, conn->data_offset);
	conn->data_offset = MIN(conn->data_offset + taken, (uint32_t)SHM_DATA);
	conn->data_sent += taken;
	shm_poke(&slot->data_end, conn->data_sent);
}

/* The reader still caches these lines from the last lap.  Claiming them now
 * takes that transfer off the path of the next payload of this length.  On Zen
 * 3 it raises the 256-byte rate by 45% with the cores apart.  The shortest come
 * too fast for that, and claim further ahead: at 64 bytes that adds another
 * 15%. */
static void claim_data(struct weft_conn *conn, size_t length)
{
	uint32_t whole = shm_whole_lines(length), offset = conn->data_offset;
	const char *next = conn->out->data;

	if (whole <= 2 * SHM_LINE)
		next += (offset + CLAIM_AHEAD / SHM_LINE * whole) % SHM_DATA;
	else if (offset + length <= SHM_DATA)
		next += offset;
	shm_prefetch(next, length, true);
}

void shm_commit(struct weft_conn *conn, const struct weft_header *header,
		size_t length)
{
	struct shm_slot *slot = shm_slot_at(conn->out, conn->tx.sent);
	enum shm_place place = conn->reserved;

	if (place == SHM_IN_DATA)
		describe_data(conn, slot, length);
	else if (place == SHM_IN_POOL)
		shm_poke(&slot->where, shm_pool_lend(conn));
	publish(conn, header, (uint32_t)length | place);
	if (place != SHM_IN_SLOT)
		conn->after_long = conn->tx.sent;
	if (place == SHM_IN_DATA && length <= DATA_PAYLOAD_MAX)
		claim_data(conn, length);
}

int shm_send(struct weft_conn *conn, const struct weft_header *header,
	     const void *payload, size_t length)
{
	char *room = reserve(conn, length, &length);

	if (!room)
		return WEFT_RETRY;
	if (conn->reserved == SHM_IN_POOL)
		shm_fill(conn, room, payload, length);
	else if (length)
		memcpy(room, payload, length);
	shm_commit(conn, header, length);
	return WEFT_DONE;
}
