/* The shm transport's own state, and what its files offer each other. */
#ifndef SHM_H
#define SHM_H

#include <stdbool.h>
#include <sys/queue.h>
#include <time.h>

#include "common/clock.h"
#include "common/compiler.h"
#include "common/explain.h"
#include "wire.h"

enum {
	SHM_EAGER_LIMIT = SHM_CHUNK,
	SHM_BULK_MIN = 32 << 10,
	SHM_CONN_CHUNKS = 32,
	SHM_RESIDENT_POOLS = 16,
	SHM_UPKEEP_POLLS = 256,

	SHM_PROBE_INTERVAL = 61, /* a prime, so that probes visit every chunk */
	SHM_PLACEMENT_VOTES = 3,
};

/* FI_WEFT_SHM_BULK. */
enum shm_method {
	SHM_BY_POOL,
	SHM_BY_COPY,
	SHM_BY_EITHER,
};

/* Whether this process can copy to and from the peer's memory. */
enum shm_cma {
	SHM_CMA_UNTRIED,
	SHM_CMA_PROVED,
	SHM_CMA_DENIED,
};

/* How a connection learns of frames. */
enum shm_watch {
	SHM_UNWATCHED, /* not connected yet, or broken */
	SHM_POLLED,
	SHM_BY_READY_BIT,
};

LIST_HEAD(shm_conns, weft_conn);

struct weft_conn {
	/* A short frame touches only the first two lines. */
	alignas(SHM_LINE) struct weft_cell_ring tx; /* our end of `out` */
	struct shm_slot *next;			    /* in `in` */
	uint32_t received;			    /* its position */
	uint32_t last_frame_poll; /* the poll that last found a frame */
	struct shm_ring *in;
	LIST_ENTRY(weft_conn) polled;
	uint32_t expected_offset,
		expected_length; /* of the next payload in data */
	struct weft_peer *peer;
	struct shm_ring *out;

	struct weft_iface *iface;
	struct shm_ep_segment *segment; /* the peer's */
	enum shm_place reserved;
	uint32_t after_long; /* `sent`, just after the last long frame */
	uint32_t data_offset, data_sent, data_returned;
	uint32_t chunks_sent, chunks_returned, chunks_received;
	uint8_t chunks[SHM_CONN_CHUNKS]; /* on loan, by count */

	LIST_ENTRY(weft_conn) borrowing;
	uint32_t long_frames; /* sent, and long enough for a probe */
	/* probes in a row that have contradicted SHM_FAR */
	uint8_t contrary_probes;
	bool in_stream;	    /* the last batch was of many short frames */
	bool has_read_pool; /* we have read from its pool */

	uint32_t state; /* our copy of in->state */
	enum shm_watch watch;
	uint32_t peer_ready_bit; /* ours, in the peer's ready_bits */
	uint32_t doorbell_seq;	 /* its sleep_seq when we last rang */
	uint32_t fences;	 /* made for this peer so far */
	uint32_t frames_fenced_at, room_fenced_at; /* positions */
	bool blocked;				   /* a send found no room */
	uint32_t blocked_limit;			   /* `limit` at that time */
	LIST_ENTRY(weft_conn) blocking, sharing_bit;

	int pid;
	enum shm_cma cma;
	uint64_t cookie, cookie_address, proved_at;
	bool hung_up; /* the peer had, when we disconnected */
	LIST_ENTRY(weft_conn) orphaned;

	uint64_t planned; /* bytes that plan.c could have moved by CMA */
};

struct weft_iface {
	struct shm_ep_segment *segment;
	struct shm_conns polled;
	uint32_t polls;
	uint32_t polled_count;

	struct weft_route *route;
	int segment_fd;
	uint64_t cookie;
	enum shm_method method;
	LIST_ENTRY(weft_iface) link;

	uint32_t sleeps;
	bool sleeping, barrier_denied;
	uint64_t settled_at; /* when a denied barrier has been made up for */
	struct shm_conns blocked;
	uint32_t next_ready_bit;
	struct shm_conns by_ready_bit[SHM_READY_BITS];

	uint32_t first_free, free_count;
	uint8_t free_chunks[SHM_CHUNKS]; /* a ring, oldest first */
	uint64_t populated; /* a bit for each chunk that has all its pages */
	struct shm_conns borrowers;
	struct shm_conns orphans; /* disconnected, and still borrowing */
	uint64_t orphans_due;
	/* Peers whose pools we have pages of.  The oldest gives way. */
	uint32_t next_resident;
	struct weft_conn *resident_pools[SHM_RESIDENT_POOLS];
};

#pragma GCC visibility push(hidden)

/* transport.c */
extern const struct weft_host *shm_host;
int shm_read_method(enum shm_method *method, char *why);

/* segment.c */
int shm_segment_check_support(char *why);
int shm_segment_create(const char *name, size_t size, int *fd, void **base,
		       char *why);
int shm_segment_attach(int fd, size_t size, size_t writable, void **base,
		       char *why);
void shm_segment_unmap(void *base, size_t size);

/* iface.c */
int shm_iface_open(struct weft_route *route, uint64_t endpoint,
		   struct weft_transport_info *info, struct weft_iface **opened,
		   char *why);
void shm_iface_close(struct weft_iface *iface);

/* conn.c */
int shm_prepare(struct weft_iface *iface, struct weft_peer *peer,
		struct weft_offer *offer, struct weft_conn **prepared,
		char *why);
int shm_connect(struct weft_conn *conn, const struct weft_offer *offer,
		char *why);
void shm_disconnect(struct weft_conn *conn);
void shm_conn_destroy(struct weft_conn *conn);
void shm_conn_fail(struct weft_conn *conn, const char *what);
int shm_undelivered(struct weft_conn *conn, size_t index,
		    struct weft_header *header);

/* send.c */
struct weft_cell_ring *shm_ring(struct weft_conn *conn);
int shm_send(struct weft_conn *conn, const struct weft_header *header,
	     const void *payload, size_t length);
void *shm_reserve(struct weft_conn *conn, size_t least, size_t *length);
void shm_commit(struct weft_conn *conn, const struct weft_header *header,
		size_t length);

/* placement.c */
void shm_placement_probe(struct weft_conn *conn, char *chunk, size_t length);
void shm_placement_vote(struct weft_conn *conn, uint64_t through,
			uint64_t past);
uint32_t shm_conn_flags(struct weft_conn *conn);
void shm_fill(const struct weft_conn *conn, char *chunk, const char *payload,
	      size_t length);

/* receive.c */
int shm_poll(struct weft_iface *iface);
void shm_expect(struct weft_conn *conn);

/* wake.c */
void shm_wake_register_early(void);
void shm_wake_watch(struct weft_conn *conn, enum shm_watch watch);
void shm_wake_for_frame(struct weft_conn *conn);
void shm_wake_for_room(struct weft_conn *conn);
void shm_wake_block(struct weft_conn *conn);
void shm_wake_unblock(struct weft_conn *conn);
void shm_wake_relax_room(struct weft_conn *conn);
void shm_wake_take_ready_bits(struct weft_iface *iface);
void shm_wake_upkeep(struct weft_iface *iface);
int shm_arm(struct weft_iface *iface);

/* pool.c */
void shm_pool_init(struct weft_iface *iface);
char *shm_pool_peek(struct weft_conn *conn);
void shm_pool_populate(struct weft_iface *iface, size_t length);
uint32_t shm_pool_lend(struct weft_conn *conn);
bool shm_pool_collect(struct weft_conn *conn);
void shm_pool_collect_all(struct weft_iface *iface);
void shm_pool_first_read(struct weft_conn *conn);
void shm_pool_adopt(struct weft_conn *conn);
void shm_pool_bury_orphans(struct weft_iface *iface);
void shm_pool_close(struct weft_iface *iface);

/* cma.c */
bool shm_cma_works(struct weft_conn *conn);
bool shm_cma_peer_is_gone(struct weft_conn *conn);
void shm_cma_shut_out(struct weft_conn *conn);
int shm_expose(struct weft_iface *iface, void *base, size_t length,
	       unsigned int access, struct weft_memory **memory,
	       struct weft_packed_key *packed, char *why);
void shm_conceal(struct weft_iface *iface, struct weft_memory *memory);
int shm_unpack(struct weft_conn *conn, const void *packed, size_t length,
	       struct weft_key **key);
void shm_release(struct weft_iface *iface, struct weft_key *key);
int shm_put(struct weft_conn *conn, const struct weft_rma *rma);
int shm_get(struct weft_conn *conn, const struct weft_rma *rma);
int shm_revoke(struct weft_conn *conn, struct weft_memory *memory);

/* plan.c */
enum weft_bulk shm_plan(struct weft_conn *conn, size_t length);

#pragma GCC visibility pop

/* For words that something else orders, or that nothing depends on. */
static inline uint32_t shm_peek(const _Atomic uint32_t *word)
{
	return atomic_load_explicit(word, memory_order_relaxed);
}

static inline void shm_poke(_Atomic uint32_t *word, uint32_t value)
{
	atomic_store_explicit(word, value, memory_order_relaxed);
}

static inline void shm_set_state(struct weft_conn *conn, uint32_t state)
{
	/* An idle store would take the line from the peer. */
	if (state == conn->state)
		return;
	conn->state = state;
	/* Release: pairs with the acquire in shm_peer_state(). */
	atomic_store_explicit(&conn->in->state, state, memory_order_release);
}

static inline uint32_t shm_peer_state(const struct weft_conn *conn)
{
	/* Acquire: pairs with the release in shm_set_state().  A peer that has
	 * closed has finished reading our chunks. */
	return atomic_load_explicit(&conn->out->state, memory_order_acquire);
}

static inline uint32_t shm_whole_lines(size_t length)
{
	return (uint32_t)(length + SHM_LINE - 1) & -(uint32_t)SHM_LINE;
}

/* Asks for the lines of a range, to read or to write.  Without the barrier, gcc
 * finds that the loop has no effect, and drops the call. */
WEFT_INLINE void shm_prefetch(const char *start, size_t length, bool writing)
{
	for (size_t at = 0; at < length; at += SHM_LINE)
		if (writing)
			__builtin_prefetch(start + at, 1);
		else
			__builtin_prefetch(start + at);
	__asm__ volatile("");
}

static inline uint32_t shm_chunks_held(const struct weft_conn *conn)
{
	return conn->chunks_sent - conn->chunks_returned;
}

#endif
