/*
 * The chunks that an endpoint lends to its peers, one for each long frame.
 *
 * A peer returns chunks in order, by counting them.  It may still be reading
 * after we disconnect, so the connection lives on as an orphan until the peer
 * has returned them, closed or died.
 */
#include <sys/mman.h>

#include "shm.h"

#define ORPHAN_INTERVAL (10 * WEFT_MS)

enum {
	SMALLEST_PAGE = 4096
};

void shm_pool_init(struct weft_iface *iface)
{
	for (int chunk = 0; chunk < SHM_CHUNKS; chunk++)
		iface->free_chunks[iface->free_count++] = (uint8_t)chunk;
}

/* Returns the chunk that shm_pool_lend would lend, if the peer may have one.
 * Each peer leaves as many free as it holds. */
char *shm_pool_peek(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	static_assert(SHM_CHUNKS == 2 * SHM_CONN_CHUNKS, "so it holds half");
	if (shm_chunks_held(conn) >= iface->free_count)
		return NULL;
	return iface->segment->pool[iface->free_chunks[iface->first_free]];
}

/* The next chunk is to hold that much.  A frame that outgrows the first page
 * brings in all the others at once, and a reader's first fault then maps them
 * all.  On Zen 3 that takes 40% off the first 1,000 round trips at 16 KiB. */
void shm_pool_populate(struct weft_iface *iface, size_t length)
{
	uint8_t chunk = iface->free_chunks[iface->first_free];

	if (length <= SMALLEST_PAGE || likely(iface->populated >> chunk & 1))
		return;
	iface->populated |= UINT64_C(1) << chunk;
	madvise(iface->segment->pool[chunk], SHM_CHUNK, MADV_POPULATE_WRITE);
}

uint32_t shm_pool_lend(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;
	uint8_t chunk = iface->free_chunks[iface->first_free];

	iface->first_free = (iface->first_free + 1) % SHM_CHUNKS;
	iface->free_count--;
	if (!shm_chunks_held(conn))
		LIST_INSERT_HEAD(&iface->borrowers, conn, borrowing);
	conn->chunks[conn->chunks_sent++ % SHM_CONN_CHUNKS] = chunk;
	return chunk;
}

static void take_back(struct weft_conn *conn, uint32_t count)
{
	struct weft_iface *iface = conn->iface;

	if (count && count == shm_chunks_held(conn))
		LIST_REMOVE(conn, borrowing);
	while (count--)
		iface->free_chunks[(iface->first_free + iface->free_count++) %
				   SHM_CHUNKS] =
			conn->chunks[conn->chunks_returned++ % SHM_CONN_CHUNKS];
}

/* Returns false if the peer claims to return more than it holds. */
bool shm_pool_collect(struct weft_conn *conn)
{
	/* Acquire: pairs with the release in receive.c's take_from_pool(). */
	uint32_t count = atomic_load_explicit(&conn->out->returned.chunks,
					      memory_order_acquire) -
			 conn->chunks_returned;

	if (count > shm_chunks_held(conn))
		return false;
	take_back(conn, count);
	return true;
}

void shm_pool_collect_all(struct weft_iface *iface)
{
	struct weft_conn *conn, *next;

	for (conn = LIST_FIRST(&iface->borrowers); conn; conn = next) {
		next = LIST_NEXT(conn, borrowing);
		shm_pool_collect(conn);
	}
	if (!LIST_EMPTY(&iface->orphans) && weft_now() >= iface->orphans_due)
		shm_pool_bury_orphans(iface);
}

/*
 * The pages that we read of a peer's pool count as resident here too, which
 * adds up in a server.  So each new peer has us unmap those of an earlier one.
 * That happens to a peer only once: a regular must not keep faulting them in.
 */
void shm_pool_first_read(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;
	struct weft_conn **seat =
		&iface->resident_pools[iface->next_resident++ %
				       SHM_RESIDENT_POOLS];

	if (*seat)
		madvise((*seat)->segment->pool, sizeof(conn->segment->pool),
			MADV_DONTNEED);
	*seat = conn;
	conn->has_read_pool = true;
}

/* A peer whose process we cannot see is known to be dead only by its socket. */
static bool is_abandoned(struct weft_conn *conn)
{
	return conn->hung_up || shm_peer_state(conn) & SHM_CLOSED ||
	       shm_cma_peer_is_gone(conn);
}

void shm_pool_bury_orphans(struct weft_iface *iface)
{
	struct weft_conn *conn, *next;

	for (conn = LIST_FIRST(&iface->orphans); conn; conn = next) {
		next = LIST_NEXT(conn, orphaned);
		if (shm_chunks_held(conn) &&
		    (!shm_pool_collect(conn) || is_abandoned(conn)))
			take_back(conn, shm_chunks_held(conn));
		if (!shm_chunks_held(conn)) {
			LIST_REMOVE(conn, orphaned);
			shm_conn_destroy(conn);
		}
	}
	iface->orphans_due = weft_now() + ORPHAN_INTERVAL;
}

/* Takes over a disconnected connection, and destroys it as soon as may be. */
void shm_pool_adopt(struct weft_conn *conn)
{
	for (size_t i = 0; i < SHM_RESIDENT_POOLS; i++)
		if (conn->iface->resident_pools[i] == conn)
			conn->iface->resident_pools[i] = NULL;
	conn->hung_up =
		shm_chunks_held(conn) && shm_host->has_hung_up(conn->peer);
	LIST_INSERT_HEAD(&conn->iface->orphans, conn, orphaned);
	shm_pool_bury_orphans(conn->iface);
}

/* Nothing reuses the chunks now, and the peers' mappings keep them. */
void shm_pool_close(struct weft_iface *iface)
{
	struct weft_conn *conn, *next;

	for (conn = LIST_FIRST(&iface->orphans); conn; conn = next) {
		next = LIST_NEXT(conn, orphaned);
		shm_conn_destroy(conn);
	}
}
