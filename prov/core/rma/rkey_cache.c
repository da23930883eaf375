#include "rma/rkey_cache.h"

#include "ep/frame.h"
#include "ep/peer_cm.h"
#include "ep/queue.h"
#include "rma/rkey_file.h"

#define LONE_AFTER WEFT_US
#define STREAM_GAP (10 * WEFT_US)

enum {
	/* Of writes that follow closely on the last.  Each may be asked about
	 * twice. */
	FIRST_TRIAL = 127,
	TRIAL_PERIOD = 4096,
	USES_BEFORE_ASKING = 2,
	/* ep->rma.key_uses is a set-associative cache.  An entry is a
	 * fingerprint of peer and key, with a count in its low bits. */
	USE_SETS = 16384,
	USE_WAYS = 4,
	USE_MASK = 3,
};

struct weft_rkey *weft_rkey_find(struct weft_peer *peer, uint64_t key)
{
	struct weft_rkey *rkey;

	HASH_FIND(hh, peer->rma.rkeys, &key, sizeof(key), rkey);
	return rkey;
}

static void free_rkey(struct weft_ep *ep, struct weft_rkey *rkey)
{
	weft_peer_file_put(ep, rkey->mapping);
	free(rkey);
}

static void release(struct weft_peer *peer, struct weft_rkey *rkey)
{
	const struct weft_route *route = peer->conn.route;

	weft_frame_send_control(
		peer, weft_frame(WEFT_FRAME_RKEY_RELEASE, 0, 0, rkey->key, 0),
		NULL, 0);
	if (rkey->native)
		route->ops.release(route->iface, rkey->native);
	if (rkey->pointed_at)
		LIST_INSERT_HEAD(&peer->ep->rma.retained_rkeys, rkey,
				 retained_link);
	else
		free_rkey(peer->ep, rkey);
}

void weft_rkey_report(struct weft_peer *peer, uint64_t key)
{
	weft_frame_send_control(
		peer,
		weft_frame(WEFT_FRAME_RKEY_RELEASE, WEFT_WIRE_TALLY, 0, key, 0),
		NULL, 0);
}

static uint64_t mapped_length(const struct weft_rkey *rkey, uint64_t rights)
{
	return rkey->mapped && !(rights & ~rkey->bounds.rights)
		       ? rkey->bounds.length
		       : 0;
}

static uint64_t word_offsets(const struct weft_rkey *rkey, uint64_t rights,
			     const struct weft_counter *counter)
{
	uint64_t length =
		counter || rkey->tally ? 0 : mapped_length(rkey, rights);

	return length - weft_min(length, sizeof(uint64_t) - 1);
}

static struct weft_fast_rkey fast_of(const struct weft_peer *peer,
				     const struct weft_rkey *rkey)
{
	struct weft_counter *const *counters = peer->ep->tx.base.counters;

	if (!rkey)
		return (struct weft_fast_rkey){0};
	return (struct weft_fast_rkey){
		.key = rkey->key,
		.start = rkey->bounds.start,
		.mapped = rkey->mapped,
		.readable = mapped_length(rkey, FI_REMOTE_READ),
		.writable = mapped_length(rkey, FI_REMOTE_WRITE),
		.updatable =
			mapped_length(rkey, FI_REMOTE_READ | FI_REMOTE_WRITE),
		.put_below = word_offsets(rkey, FI_REMOTE_WRITE,
					  counters[WEFT_CNTR_WRITE]),
		.add_below =
			word_offsets(rkey, FI_REMOTE_READ | FI_REMOTE_WRITE,
				     counters[WEFT_CNTR_READ]),
		.frames_only = rkey->frames_only};
}

static void set_last(struct weft_peer *peer, struct weft_rkey *rkey)
{
	peer->rma.last_rkey = rkey;
	peer->rma.fast = fast_of(peer, rkey);
}

void weft_rkey_update_fast(struct weft_peer *peer)
{
	set_last(peer, peer->rma.last_rkey);
}

bool weft_rkey_fast_is_valid(struct weft_peer *peer)
{
	const struct weft_fast_rkey *fast = &peer->rma.fast;
	struct weft_rkey *rkey = peer->rma.last_rkey;
	struct weft_fast_rkey fresh = fast_of(peer, rkey);

	return (!rkey || rkey == weft_rkey_find(peer, fast->key)) &&
	       fast->start == fresh.start && fast->mapped == fresh.mapped &&
	       fast->readable == fresh.readable &&
	       fast->writable == fresh.writable &&
	       fast->updatable == fresh.updatable &&
	       fast->put_below <= fresh.put_below &&
	       fast->add_below <= fresh.add_below &&
	       fast->frames_only == fresh.frames_only;
}

static void unlist(struct weft_peer *peer, struct weft_rkey *rkey)
{
	HASH_DEL(peer->rma.rkeys, rkey);
	set_last(peer, NULL);
}

static void give_up(struct weft_peer *peer, struct weft_rkey *rkey)
{
	unlist(peer, rkey);
	rkey->revoked = true;
	if (!rkey->users)
		release(peer, rkey);
}

/* A program that polls after each write may wait for it or not, and only frames
 * show which.  So one is tried now and then, and again if others followed it.
 */
static bool may_be_a_stream(struct weft_peer *peer, uint64_t idle)
{
	uint64_t framed = peer->conn.stats.emulated[WEFT_STAT_WRITE].operations;
	bool followed = framed - peer->rma.framed_writes > 1;

	peer->rma.framed_writes = framed;
	if (followed)
		peer->rma.close_writes = 0;
	return followed ||
	       (idle < STREAM_GAP &&
		++peer->rma.close_writes % TRIAL_PERIOD == FIRST_TRIAL);
}

/* On x86 without fast short string moves, Linux copies what is left after the
 * last 8-byte word a byte at a time.  A thread that spins on an integer of 2 or
 * 4 bytes there could see half of a write. */
static bool kernel_may_tear(size_t length)
{
	return length % sizeof(uint64_t) && !(length % sizeof(uint16_t));
}

/* One system call beats waking the target, but a stream of frames wakes it only
 * once.  So the application must have looked for the end of the last access, or
 * have taken about as long since as that did. */
bool weft_rkey_is_lone_access(struct weft_peer *peer, uint64_t flags,
			      size_t length)
{
	const struct weft_ep *ep = peer->ep;
	uint64_t idle = weft_now() - peer->rma.bypass_ended;

	if (length > peer->conn.route->info.bulk_min ||
	    kernel_may_tear(length) ||
	    (flags & FI_WRITE && may_be_a_stream(peer, idle)))
		return false;
	return ep->polls != peer->rma.bypass_polls || idle > LONE_AFTER ||
	       (flags & FI_COMPLETION && ep->tx.base.ring &&
		weft_ring_empty(ep->tx.base.ring));
}

void weft_rkey_discard(struct weft_peer *peer, struct weft_rkey *rkey)
{
	if (!rkey->revoked)
		give_up(peer, rkey);
}

void weft_rkey_drop(struct weft_peer *peer, struct weft_rkey *rkey)
{
	if (!--rkey->users && rkey->revoked)
		release(peer, rkey);
}

/* Gives up the oldest that can be spared. */
static bool make_room(struct weft_peer *peer)
{
	struct weft_rkey *rkey = peer->rma.rkeys;

	if (HASH_COUNT(peer->rma.rkeys) < WEFT_RKEYS_MAX)
		return true;
	while (rkey && (rkey->asked || rkey->users))
		rkey = rkey->hh.next;
	if (rkey)
		give_up(peer, rkey);
	return rkey;
}

static struct weft_rkey *ask(struct weft_peer *peer, uint64_t key,
			     unsigned int flags)
{
	struct weft_rkey *rkey =
		make_room(peer) ? calloc(1, sizeof(*rkey)) : NULL;

	if (!rkey)
		return NULL;
	rkey->key = key;
	rkey->asked = true;
	HASH_ADD(hh, peer->rma.rkeys, key, sizeof(key), rkey);
	if (!rkey->hh.tbl) {
		free(rkey);
		return NULL;
	}
	if (peer->ep->domain->host_barrier)
		flags |= WEFT_WIRE_BARRIER;
	weft_frame_send_control(
		peer, weft_frame(WEFT_FRAME_RKEY_REQ, flags, 0, key, 0), NULL,
		0);
	return rkey;
}

/* Returns whether the key has now been used often enough. */
static bool count_use(uint32_t *table, uint64_t hash)
{
	uint32_t *set = &table[weft_hash(hash) % USE_SETS * USE_WAYS];
	uint32_t entry = weft_hash(~hash * 3) & ~USE_MASK;
	size_t way = 0;
	bool often;

	while (way < USE_WAYS - 1 && set[way] &&
	       (set[way] & ~USE_MASK) != entry)
		way++;
	if ((set[way] & ~USE_MASK) == entry)
		entry = set[way];
	often = (entry & USE_MASK) == USES_BEFORE_ASKING;
	/* The latest goes first, and one that is asked for leaves. */
	if (often) {
		memmove(set + way, set + way + 1,
			(USE_WAYS - 1 - way) * sizeof(*set));
		set[USE_WAYS - 1] = 0;
	} else {
		memmove(set + 1, set, way * sizeof(*set));
		set[0] = entry + 1;
	}
	return often;
}

static bool is_worth_asking(struct weft_peer *peer, uint64_t key)
{
	struct weft_ep *ep = peer->ep;

	if (!weft_peer_has(peer, WEFT_TRANSPORT_LOCAL) &&
	    !weft_peer_has(peer, WEFT_TRANSPORT_GRANTS))
		return false;
	if (!ep->rma.key_uses)
		ep->rma.key_uses =
			calloc(USE_SETS, USE_WAYS * sizeof(*ep->rma.key_uses));
	return ep->rma.key_uses &&
	       count_use(ep->rma.key_uses,
			 weft_hash_bytes(&key, sizeof(key), (uintptr_t)peer));
}

struct weft_rkey *weft_rkey_get_slow(struct weft_peer *peer, uint64_t key,
				     bool insist)
{
	struct weft_rkey *rkey = weft_rkey_find(peer, key);

	if (!rkey && (insist || is_worth_asking(peer, key)))
		rkey = ask(peer, key, 0);
	if (rkey)
		set_last(peer, rkey);
	return rkey;
}

static void map_file(struct weft_peer *peer, struct weft_rkey *rkey, int fd,
		     struct weft_file_id file)
{
	struct weft_extent extent = {file, rkey->remote, rkey->bounds.length,
				     weft_protection_for(rkey->bounds.rights)};

	rkey->mapping = rkey->of_file
				? weft_peer_file_of_offer(peer, fd, &extent)
				: weft_peer_file_of_heap(peer->ep, fd, &extent);
	if (rkey->mapping)
		rkey->mapped =
			weft_window_find(&rkey->mapping->window, &extent);
}

static void map(struct weft_peer *peer, struct weft_rkey *rkey,
		struct weft_file_id file)
{
	struct weft_fds fds;

	if (weft_peer_is_self(peer)) {
		peer->rma.gate = peer->rma.own_gate;
		rkey->mapped = (char *)(uintptr_t)rkey->remote;
		return;
	}
	if (!weft_peer_take_fds(peer, &fds))
		return;
	if (fds.count > 1 && !peer->rma.gate)
		peer->rma.gate = weft_shared_map(fds.fds[1], 0,
						 sizeof(*peer->rma.gate), NULL);
	if (fds.count && peer->rma.gate)
		map_file(peer, rkey, fds.fds[0], file);
	weft_fds_close(&fds);
}

static void take(struct weft_peer *peer, struct weft_rkey *rkey,
		 const struct weft_frame *frame)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);
	unsigned int flags = weft_frame_flags(frame->header);
	struct weft_wire_rkey terms;

	memcpy(&terms, frame->payload, WEFT_RKEY_FIXED);
	rkey->bounds =
		(struct weft_bounds){terms.start, terms.length, terms.rights};
	rkey->remote = terms.address;
	if (flags & WEFT_WIRE_MAPPED) {
		struct weft_file_id file = {0};

		rkey->of_file = flags & WEFT_WIRE_FILE;
		if (frame->length == WEFT_RKEY_FIXED + sizeof(file))
			memcpy(&file,
			       (const char *)frame->payload + WEFT_RKEY_FIXED,
			       sizeof(file));
		map(peer, rkey, file);
		if (rkey->mapped && flags & WEFT_WIRE_TALLY)
			rkey->tally =
				&peer->rma.gate
					 ->tallies[weft_frame_id(
							   frame->header) %
						   WEFT_GATE_TALLIES];
		return;
	}
	if (!ops->unpack ||
	    weft_connection_unpack(
		    peer, (const char *)frame->payload + WEFT_RKEY_FIXED,
		    frame->length - WEFT_RKEY_FIXED, &rkey->native))
		rkey->native = NULL;
	rkey->frames_only = weft_peer_grants_for_sleep(peer);
	rkey->atomics = flags & WEFT_WIRE_ATOMICS;
	if (rkey->atomics && !rkey->native)
		rkey->refusal = -FI_EIO;
}

void weft_rkey_on_answer(struct weft_peer *peer, const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	struct weft_rkey *rkey = weft_rkey_find(peer, header->word[1]);
	bool has_rkey = weft_frame_type(header) == WEFT_FRAME_RKEY;
	struct weft_op *first = TAILQ_FIRST(&peer->pending);

	if (!rkey || !rkey->asked ||
	    (has_rkey && (frame->length < WEFT_RKEY_FIXED ||
			  frame->length > sizeof(struct weft_wire_rkey)))) {
		weft_peer_reject(peer, "a key that was not asked for");
		return;
	}
	rkey->asked = false;
	if (has_rkey) {
		take(peer, rkey, frame);
		if (rkey->of_file && !rkey->mapped) {
			give_up(peer, rkey);
			rkey = ask(peer, header->word[1], WEFT_WIRE_NO_FILE);
		}
		set_last(peer, rkey);
	} else if (weft_frame_flags(header) &
		   (WEFT_WIRE_UNKNOWN | WEFT_WIRE_LATER)) {
		peer->rma.setbacks +=
			!!(weft_frame_flags(header) & WEFT_WIRE_LATER);
		/* The operation that waits will get the target's verdict. */
		if (first && weft_op_is_rma(first) &&
		    first->rma.key == rkey->key)
			first->rma.frames_only = true;
		/* RKEY_RELEASE would be taken for an older rkey, still in use.
		 */
		unlist(peer, rkey);
		free_rkey(peer->ep, rkey);
	} else {
		rkey->refusal = weft_wire_status(header->word[2]);
		rkey->frames_only = !rkey->refusal;
		set_last(peer, rkey);
	}
	weft_queue_resume(peer);
}

void weft_rkey_on_revoke(struct weft_peer *peer, const struct weft_frame *frame)
{
	struct weft_rkey *rkey = weft_rkey_find(peer, frame->header->word[1]);

	/* If we gave it up meanwhile, that was our answer. */
	if (rkey && !rkey->asked)
		give_up(peer, rkey);
	if (weft_frame_flags(frame->header) & WEFT_WIRE_MAPPED)
		peer->rma.revocations++;
}

void weft_rkey_drop_files(struct weft_peer *peer, uint64_t remaps)
{
	struct weft_rkey *rkey;

	/* An answer on its way may be from before the remap. */
	for (rkey = peer->rma.rkeys; rkey; rkey = rkey->hh.next)
		if (rkey->asked)
			return;
	rkey = peer->rma.rkeys;
	for (struct weft_rkey *next; rkey; rkey = next) {
		next = rkey->hh.next;
		if (rkey->of_file)
			give_up(peer, rkey);
	}
	peer->rma.revocations = peer->rma.revocations % WEFT_GATE_HELD + remaps;
}

void weft_rkey_abandon(struct weft_peer *peer)
{
	while (peer->rma.rkeys)
		give_up(peer, peer->rma.rkeys);
	if (peer->rma.gate && peer->rma.gate != peer->rma.own_gate)
		weft_shared_unmap(peer->rma.gate, sizeof(*peer->rma.gate));
	peer->rma.gate = NULL;
	peer->rma.revocations = 0;
}

void weft_rkey_clear(struct weft_ep *ep)
{
	struct weft_rkey *rkey = LIST_FIRST(&ep->rma.retained_rkeys);

	for (struct weft_rkey *next; rkey; rkey = next) {
		next = LIST_NEXT(rkey, retained_link);
		free_rkey(ep, rkey);
	}
	LIST_INIT(&ep->rma.retained_rkeys);
}
