/*
 * What two processes share.  A peer may write anything here, so every index,
 * length and offset is read once and checked.
 *
 *   sender                                        receiver
 *     | frames, in the receiver's ring               |
 *     |------> slots, and longer payloads in data -->|
 *     |<------ returned, state ----------------------|
 *     | long payloads, in the sender's segment       |
 *     |------> pool -------------------------------->|
 *     | wake-ups, in the receiver's segment          |
 *     |------> ready_bits -------------------------->|
 *     |<------ sleep_seq ----------------------------|
 */
#ifndef SHM_WIRE_H
#define SHM_WIRE_H

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include <weft/transport.h>

enum {
	SHM_VERSION = 3,
	SHM_LINE = 64,
	SHM_APART = 2 * SHM_LINE, /* processors fetch lines in pairs */
	SHM_SLOTS = WEFT_RING_CELLS,
	SHM_LAP = SHM_SLOTS * SHM_LINE,
	SHM_INLINE = WEFT_CELL_PAYLOAD,
	SHM_DATA = (16 << 10) - 4 * SHM_APART,
	SHM_CHUNK = 32 << 10,
	SHM_CHUNKS = 64,
	SHM_READY_BITS = 64,
	SHM_KEY_GROUPS = 256,
	SHM_PAGE_MAX = 64 << 10,
};

/* Positions in a ring go up by SHM_LINE for each slot.  They are odd, so none
 * looks like an untouched slot, and they wrap early in every connection. */
#define SHM_START ((uint32_t)(1 - 4 * SHM_LAP))

/* A slot's `size` is the payload's length plus one of these. */
enum shm_place {
	SHM_IN_SLOT = 0,
	SHM_IN_DATA = 1 << 16,
	SHM_IN_POOL = 2 << 16,
	SHM_LENGTH_MASK = (1 << 16) - 1,
};

struct shm_slot {
	_Atomic uint32_t mark; /* the slot's position, once it is full */
	_Atomic uint32_t size;
	struct weft_header header;
	union {
		char payload[SHM_INLINE];
		struct {
			_Atomic uint32_t where; /* data offset or chunk */
			/* In data: the value for returned.data. */
			_Atomic uint32_t data_end;
		};
	};
};

/* What a ring's owner tells its peer.  wake.c explains the first five. */
enum shm_state {
	SHM_FENCE_FRAMES = 1 << 0,
	SHM_PARKED = 1 << 1,
	SHM_FENCE_ROOM = 1 << 2,
	SHM_WANTS_ROOM = 1 << 3,
	SHM_REGISTERED = 1 << 4,
	SHM_CLOSED = 1 << 5, /* it has disconnected */
	SHM_NO_CMA = 1 << 6, /* it cannot copy between the processes */
	SHM_FAR = 1 << 7,    /* it finds that the two cores share no cache */
};

/* One for each connection and direction, made by the side that receives. */
struct shm_ring {
	/* The owner writes it seldom, and the peer reads it for every frame. */
	alignas(SHM_APART) _Atomic uint32_t state;
	/* What the owner has consumed.  The peer reads it when short. */
	alignas(SHM_APART) struct {
		_Atomic uint32_t position, data, chunks;
	} returned;
	/* The peer's write to the owner's memory: see cma.c. */
	alignas(SHM_APART) struct {
		_Atomic uint32_t busy; /* its key's group plus 1, or 0 */
		struct {
			_Atomic uintptr_t base;
			_Atomic size_t length;
		} iovec;
	} write;
	alignas(4 * SHM_APART) struct shm_slot slots[SHM_SLOTS];
	/* A ring of SHM_DATA bytes.  The rest has pages only while it holds a
	 * longer frame for which the pool had no chunk. */
	char data[SHM_CHUNK];
};

/* One for each endpoint. */
struct shm_ep_segment {
	_Atomic uint64_t ready_bits; /* parked rings that have frames */
	alignas(SHM_APART) _Atomic uint32_t sleep_seq; /* 0: awake */
	/* read by CMA, to check that a pid is still its owner */
	uint64_t cookie;
	/* Older keys of each group are void: see cma.c. */
	_Atomic uint32_t revocations[SHM_KEY_GROUPS];
	char gap[SHM_PAGE_MAX - SHM_APART - 2 * sizeof(uint64_t) -
		 SHM_KEY_GROUPS * sizeof(uint32_t)];
	char pool[SHM_CHUNKS][SHM_CHUNK]; /* peers map it read-only */
};

/* Comes with two descriptors: the ring and the segment. */
struct shm_offer {
	uint16_t version;
	uint16_t word_size;
	uint32_t ready_bit; /* the bit that stands for this ring */
	uint64_t cookie;
	uint64_t cookie_address;
};

/* Allows copying to and from any memory of an endpoint. */
struct shm_key {
	uint64_t cookie;
	uint32_t group, revocations;
};

static_assert(sizeof(struct shm_slot) == SHM_LINE, "a slot is one line");
static_assert(sizeof(struct shm_slot) == sizeof(struct weft_cell) &&
		      offsetof(struct shm_slot, size) ==
			      offsetof(struct weft_cell, length) &&
		      offsetof(struct shm_slot, payload) ==
			      offsetof(struct weft_cell, payload),
	      "a slot that holds its payload is a cell");
static_assert(SHM_FENCE_FRAMES == 1, "the core tests the lowest bit");
static_assert(offsetof(struct shm_ring, data) + SHM_DATA == 24 << 10,
	      "a ring in use is six pages of 4 KiB");
static_assert(offsetof(struct shm_ep_segment, pool) == SHM_PAGE_MAX,
	      "the pool starts a page");
static_assert(offsetof(struct iovec, iov_len) == sizeof(uintptr_t) &&
		      sizeof(struct iovec) == 2 * sizeof(size_t),
	      "the kernel reads write.iovec");
static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "atomics work between processes");

static inline struct shm_slot *shm_slot_at(struct shm_ring *ring,
					   uint32_t position)
{
	return (struct shm_slot *)((char *)ring->slots +
				   (position & (SHM_LAP - SHM_LINE)));
}

#endif
