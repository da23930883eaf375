/*
 * Parking idle rings, and sleeping.  fabtests/shm/wake.pml is the model.
 *
 * Each side stores a word and then loads the other's, and at least one must see
 * the other's store:
 *
 *   sender                         receiver
 *     publish a frame                set SHM_FENCE_FRAMES, SHM_PARKED or
 *     if SHM_FENCE_FRAMES:             sleep_seq
 *       fence                        membarrier if SHM_FENCE_FRAMES was clear,
 *       if SHM_PARKED:                 otherwise a fence
 *         set the ring's ready bit   look at the ring and ready_bits again
 *       if sleep_seq:
 *         ring the doorbell
 *
 * SHM_FENCE_FRAMES is set at first, and cleared only while frames keep coming
 * to a receiver that stays awake.  So a busy sender needs no fence, and a
 * receiver that sleeps often needs no membarrier, which interrupts other cores.
 * The bit stays set unless both sides are SHM_REGISTERED for membarrier.
 *
 * A sender that sleeps on a full ring is woken in the same way, with the roles
 * swapped, through SHM_FENCE_ROOM and SHM_WANTS_ROOM.
 */
#include <errno.h>

#include <string.h>
#include <sys/single_threaded.h>

#include "common/membarrier.h"
#include "shm.h"

enum {
	FENCES_BEFORE_REGISTERING = 32,
	/* The traffic, with no sleep, that is worth a membarrier later. */
	CALM_STRETCH = 128 * SHM_LINE,
	/* A ring is parked once its silence, in polls, times the number of
	 * rings polled exceeds this. */
	PARKING_WASTE = 1 << 16,
};

/* Registering takes milliseconds once a process has threads. */
void shm_wake_register_early(void)
{
	if (__libc_single_threaded)
		weft_membarrier_register(WEFT_BARRIER_HOST);
}

/* Returns the peer's state as it is after everything that we have stored. */
static uint32_t fence_for_peer(struct weft_conn *conn)
{
	if (++conn->fences == FENCES_BEFORE_REGISTERING &&
	    weft_membarrier_register(WEFT_BARRIER_HOST))
		shm_set_state(conn, conn->state | SHM_REGISTERED);
	/* Pairs with the fence in barrier(). */
	atomic_thread_fence(memory_order_seq_cst);
	return shm_peek(&conn->out->state);
}

/* Each peer rings once a sleep.  If the first silenced the others, it could be
 * stopped before ringing. */
static void ring_doorbell(struct weft_conn *conn)
{
	uint32_t sleep_seq = atomic_load(&conn->segment->sleep_seq);

	if (sleep_seq && sleep_seq != conn->doorbell_seq) {
		conn->doorbell_seq = sleep_seq;
		shm_host->doorbell(conn->peer);
	}
}

void shm_wake_for_frame(struct weft_conn *conn)
{
	/* Release: pairs with the acquire in shm_wake_take_ready_bits().  It is
	 * also ordered before the load of sleep_seq. */
	if (fence_for_peer(conn) & SHM_PARKED)
		atomic_fetch_or(&conn->segment->ready_bits,
				UINT64_C(1) << conn->peer_ready_bit);
	ring_doorbell(conn);
}

void shm_wake_for_room(struct weft_conn *conn)
{
	if (fence_for_peer(conn) & SHM_WANTS_ROOM)
		ring_doorbell(conn);
}

/* Returns whether the peer may have been running without that fence. */
static bool demand(struct weft_conn *conn, uint32_t fence, uint32_t more)
{
	bool was_relaxed = !(conn->state & fence);

	if (fence & SHM_FENCE_FRAMES)
		conn->frames_fenced_at = conn->received;
	if (fence & SHM_FENCE_ROOM)
		conn->room_fenced_at = conn->tx.sent;
	shm_set_state(conn, conn->state | fence | more);
	return was_relaxed;
}

static void relax(struct weft_conn *conn, uint32_t fence, uint32_t stretch)
{
	if (stretch >= CALM_STRETCH && !conn->iface->barrier_denied &&
	    conn->state & shm_peer_state(conn) & SHM_REGISTERED)
		shm_set_state(conn, conn->state & ~fence);
}

void shm_wake_relax_room(struct weft_conn *conn)
{
	relax(conn, SHM_FENCE_ROOM, conn->tx.sent - conn->room_fenced_at);
}

static void give_up_membarrier(struct weft_iface *iface)
{
	struct weft_conn *conn;

	shm_host->log(WEFT_LOG_INFO,
		      "shm: membarrier is denied (%s), so peers will fence",
		      strerror(errno));
	for (size_t i = 0; i < SHM_READY_BITS; i++)
		LIST_FOREACH(conn, &iface->by_ready_bit[i], sharing_bit)
			demand(conn, SHM_FENCE_FRAMES | SHM_FENCE_ROOM, 0);
	atomic_thread_fence(memory_order_seq_cst);
	iface->barrier_denied = true;
	iface->settled_at = weft_now() + WEFT_STORE_DRAIN_TIME;
}

/* After it returns true, each peer either sees what we have stored, or we see
 * what it has published. */
static bool barrier(struct weft_iface *iface, bool peers_were_relaxed)
{
	if (peers_were_relaxed && !weft_membarrier(WEFT_BARRIER_HOST))
		give_up_membarrier(iface);
	if (iface->settled_at && weft_now() < iface->settled_at)
		return false;
	iface->settled_at = 0;
	/* Pairs with the fence in fence_for_peer(). */
	atomic_thread_fence(memory_order_seq_cst);
	return true;
}

/* Whether the next slot holds a frame, or garbage. */
static bool has_news(const struct weft_conn *conn)
{
	uint32_t mark = shm_peek(&conn->next->mark);

	return mark && mark != conn->received - SHM_LAP;
}

void shm_wake_watch(struct weft_conn *conn, enum shm_watch watch)
{
	struct weft_iface *iface = conn->iface;

	if (conn->watch == SHM_POLLED) {
		LIST_REMOVE(conn, polled);
		iface->polled_count--;
	}
	if (watch == SHM_POLLED) {
		LIST_INSERT_HEAD(&iface->polled, conn, polled);
		iface->polled_count++;
		conn->last_frame_poll = iface->polls;
		shm_set_state(conn, conn->state & ~SHM_PARKED);
	}
	conn->watch = watch;
}

void shm_wake_take_ready_bits(struct weft_iface *iface)
{
	_Atomic uint64_t *word = &iface->segment->ready_bits;
	struct weft_conn *conn;

	if (!atomic_load_explicit(word, memory_order_relaxed))
		return;
	/* Acquire: pairs with the release in shm_wake_for_frame(). */
	for (uint64_t ready_bits = atomic_exchange(word, 0); ready_bits;
	     ready_bits &= ready_bits - 1)
		LIST_FOREACH(conn,
			     &iface->by_ready_bit[__builtin_ctzll(ready_bits)],
			     sharing_bit)
			if (conn->watch == SHM_BY_READY_BIT && has_news(conn))
				shm_wake_watch(conn, SHM_POLLED);
}

/* One barrier serves all the rings that are marked SHM_PARKED. */
static void finish_parking(struct weft_iface *iface, bool peers_were_relaxed)
{
	bool safe = barrier(iface, peers_were_relaxed);
	struct weft_conn *conn, *next;

	for (conn = LIST_FIRST(&iface->polled); conn; conn = next) {
		next = LIST_NEXT(conn, polled);
		if (conn->state & SHM_PARKED && safe && !has_news(conn))
			shm_wake_watch(conn, SHM_BY_READY_BIT);
		else
			shm_set_state(conn, conn->state & ~SHM_PARKED);
	}
}

/* A lone ring is never parked: polling it is as cheap as anything. */
static void park_idle_rings(struct weft_iface *iface)
{
	uint32_t patience = PARKING_WASTE / iface->polled_count;
	bool any = false, relaxed = false;
	struct weft_conn *conn;

	LIST_FOREACH(conn, &iface->polled, polled) {
		if (iface->polls - conn->last_frame_poll > patience) {
			relaxed |= demand(conn, SHM_FENCE_FRAMES, SHM_PARKED);
			any = true;
		}
	}
	if (any)
		finish_parking(iface, relaxed);
}

static void tend(struct weft_conn *conn)
{
	/* In this order: a frame may arrive between the two. */
	if (has_news(conn) && shm_peek(&conn->next->mark) != conn->received) {
		shm_wake_watch(conn, SHM_UNWATCHED);
		shm_conn_fail(conn, "a frame is out of sequence");
	} else if (conn->state & SHM_FENCE_FRAMES) {
		relax(conn, SHM_FENCE_FRAMES,
		      conn->received - conn->frames_fenced_at);
	}
}

void shm_wake_upkeep(struct weft_iface *iface)
{
	struct weft_conn *conn, *next;

	if (iface->sleeping) {
		iface->sleeping = false;
		shm_poke(&iface->segment->sleep_seq, 0);
	}
	for (conn = LIST_FIRST(&iface->polled); conn; conn = next) {
		next = LIST_NEXT(conn, polled);
		tend(conn);
	}
	if (iface->polled_count > 1)
		park_idle_rings(iface);
}

/* Call when a send finds no room, which means that frames are unread. */
void shm_wake_block(struct weft_conn *conn)
{
	if (!conn->blocked)
		LIST_INSERT_HEAD(&conn->iface->blocked, conn, blocking);
	conn->blocked = true;
	conn->blocked_limit = conn->tx.limit;
}

void shm_wake_unblock(struct weft_conn *conn)
{
	if (conn->blocked)
		LIST_REMOVE(conn, blocking);
	conn->blocked = false;
	shm_set_state(conn, conn->state & ~SHM_WANTS_ROOM);
}

/* Room counts once: the core may have nothing left to send. */
static bool has_work(struct weft_iface *iface)
{
	bool found = atomic_load(&iface->segment->ready_bits);
	struct weft_conn *conn, *next;

	LIST_FOREACH(conn, &iface->polled, polled)
		found |= has_news(conn);
	for (conn = LIST_FIRST(&iface->blocked); conn; conn = next) {
		next = LIST_NEXT(conn, blocking);
		if (shm_peek(&conn->out->returned.position) + SHM_LAP !=
		    conn->blocked_limit) {
			shm_wake_unblock(conn);
			found = true;
		}
	}
	return found;
}

int shm_arm(struct weft_iface *iface)
{
	struct weft_conn *conn;
	bool relaxed = false;

	/* The next poll does the upkeep, which ends the sleep. */
	iface->polls |= SHM_UPKEEP_POLLS - 1;
	if (has_work(iface))
		return WEFT_RETRY;
	LIST_FOREACH(conn, &iface->polled, polled)
		relaxed |= demand(conn, SHM_FENCE_FRAMES, 0);
	LIST_FOREACH(conn, &iface->blocked, blocking)
		relaxed |= demand(conn, SHM_FENCE_ROOM, SHM_WANTS_ROOM);
	iface->sleeping = true;
	iface->sleeps += 2;
	shm_poke(&iface->segment->sleep_seq, iface->sleeps | 1);
	return barrier(iface, relaxed) && !has_work(iface) ? 0 : WEFT_RETRY;
}
