#include "ep/cache.h"

#include <pthread.h>

#include "common/descriptors.h"
#include "ep/addr.h"
#include "ep/control.h"
#include "ep/handshake.h"
#include "ep/park.h"

#define FIRST_PAUSE WEFT_MS
#define LONGEST_PAUSE (64 * WEFT_MS)
/* For a peer to answer, before others are asked in its place. */
#define ASK_PATIENCE (100 * WEFT_MS)
/* The reserve is dipped into when no socket has been allowed for this long. */
#define RESERVE_PATIENCE (250 * WEFT_MS)
/* A shortage has passed when it has not been met for this long. */
#define SHORTAGE_GAP WEFT_SECOND
/* A server that inserts a client for each request keeps its connection. */
#define RELEASE_DELAY (50 * WEFT_MS)

enum {
	RESERVE_LEAST = WEFT_SPARE_DESCRIPTORS + 8,
	RESERVE_MOST = 128,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, weft_cache) caches;

static void forget_caches(void)
{
	pthread_mutex_init(&mutex, NULL);
	LIST_INIT(&caches);
}

static void watch_fork(void)
{
	pthread_atfork(NULL, NULL, forget_caches);
}

void weft_cache_init(struct weft_cache *cache)
{
	TAILQ_INIT(&cache->connected);
	TAILQ_INIT(&cache->waiting);
	cache->due = cache->watch_due = WEFT_NEVER;
}

void weft_cache_enlist(struct weft_cache *cache)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_fork);
	pthread_mutex_lock(&mutex);
	LIST_INSERT_HEAD(&caches, cache, link);
	pthread_mutex_unlock(&mutex);
}

void weft_cache_delist(struct weft_cache *cache)
{
	pthread_mutex_lock(&mutex);
	LIST_REMOVE(cache, link);
	pthread_mutex_unlock(&mutex);
}

/* Without its lock, so the wake-up may be missed.  The next try repeats it. */
static void press(struct weft_cache *cache)
{
	cache->pressed = true;
	weft_control_wake_by(weft_container(cache, struct weft_ep, cache), 0);
}

static void press_others(const struct weft_cache *ours)
{
	struct weft_cache *cache;

	pthread_mutex_lock(&mutex);
	LIST_FOREACH(cache, &caches, link)
		if (cache != ours && cache->count)
			press(cache);
	pthread_mutex_unlock(&mutex);
}

/* Takes the peer off its queue, if any, and appends it to `queue`, if any. */
static void move(struct weft_peer *peer, struct weft_peers *queue)
{
	if (peer->cached.queue)
		TAILQ_REMOVE(peer->cached.queue, peer, cached.link);
	peer->cached.queue = queue;
	if (queue)
		TAILQ_INSERT_TAIL(queue, peer, cached.link);
}

/* Whether it has had traffic since the last call. */
static bool was_used(struct weft_peer *peer)
{
	const struct weft_stats *stats = &peer->conn.stats;
	uint64_t before = peer->cached.traffic;

	peer->cached.traffic = peer->stream.sent + peer->stream.received;
	for (size_t i = 0; i < weft_count(stats->native); i++)
		peer->cached.traffic += stats->native[i].operations +
					stats->emulated[i].operations;
	return peer->cached.traffic != before;
}

/* The data path keeps no order of use, so counts of traffic are compared each
 * time that an eighth of the connections are new. */
static void review(struct weft_cache *cache)
{
	struct weft_peer *peer = TAILQ_FIRST(&cache->connected);

	for (size_t left = cache->count; left--;) {
		struct weft_peer *next = TAILQ_NEXT(peer, cached.link);

		if (was_used(peer))
			move(peer, &cache->connected);
		peer = next;
	}
	cache->unreviewed = 0;
}

static size_t batch_size(const struct weft_cache *cache)
{
	return cache->count / 8 + 1;
}

/* Returns whether any connection is being parked. */
static bool evict(struct weft_cache *cache, const struct weft_route *route)
{
	size_t wanted = batch_size(cache), asked = 0;
	uint64_t now = weft_now();
	struct weft_peer *peer;

	if (cache->parking && now - cache->asked_at < ASK_PATIENCE)
		return true;
	review(cache);
	TAILQ_FOREACH(peer, &cache->connected, cached.link)
		if ((!route || peer->conn.route == route) &&
		    weft_park_ask(peer) && ++asked == wanted)
			break;
	cache->asked_at = now;
	return asked;
}

static void retry_by(struct weft_ep *ep, uint64_t due)
{
	ep->cache.due = weft_min(ep->cache.due, due);
	weft_control_wake_by(ep, due);
}

bool weft_cache_relieve(struct weft_ep *ep, const struct weft_route *route)
{
	uint64_t now = weft_now(), timeout = ep->domain->settings.timeout;
	struct weft_cache *cache = &ep->cache;

	if (!evict(cache, route))
		press_others(cache);
	if (!cache->short_since || now - cache->short_at > SHORTAGE_GAP ||
	    now - cache->short_since > timeout + SHORTAGE_GAP)
		cache->short_since = now;
	cache->short_at = now;
	return now - cache->short_since < timeout;
}

static void note_headway(struct weft_ep *ep)
{
	ep->cache.short_since = ep->cache.pause = 0;
	if (!TAILQ_EMPTY(&ep->cache.waiting))
		retry_by(ep, 0);
	if (ep->listener.accept_due != WEFT_NEVER) {
		ep->listener.accept_due = 0;
		weft_control_wake_by(ep, 0);
	}
}

void weft_cache_add(struct weft_peer *peer)
{
	struct weft_cache *cache = &peer->ep->cache;

	if (!peer->sock)
		return;
	if (++cache->unreviewed >= batch_size(cache))
		review(cache);
	move(peer, &cache->connected);
	cache->count++;
	was_used(peer);
	note_headway(peer->ep);
	if (peer->removed)
		weft_peer_set_timer(peer, weft_now() + RELEASE_DELAY);
}

void weft_cache_remove(struct weft_peer *peer)
{
	struct weft_cache *cache = &peer->ep->cache;

	if (peer->cached.queue == &cache->connected) {
		cache->count--;
		cache->parking -= !!peer->conn.parking;
		note_headway(peer->ep);
	}
	move(peer, NULL);
}

void weft_cache_touch(struct weft_peer *peer)
{
	move(peer, peer->cached.queue);
}

void weft_cache_on_parked(struct weft_ep *ep)
{
	if (ep->cache.watch_due != WEFT_NEVER)
		return;
	ep->cache.watch_due = weft_now() + ep->domain->settings.timeout;
	weft_control_wake_by(ep, ep->cache.watch_due);
}

/* Until it is idle, and then the peer agrees. */
static void check_later(struct weft_peer *peer)
{
	if (!weft_peer_is_connected(peer) || !peer->sock || peer->behind_nat ||
	    peer->conn.parking >= WEFT_PARKING_AGREED)
		return;
	was_used(peer);
	weft_peer_set_timer(peer, weft_now() + RELEASE_DELAY);
}

void weft_cache_release(struct weft_peer *peer)
{
	peer->removed = true;
	peer->received_at_removal = peer->stream.received;
	check_later(peer);
}

void weft_cache_on_timer(struct weft_peer *peer)
{
	peer->removed &= weft_peer_addr(peer) == FI_ADDR_NOTAVAIL;
	if (peer->removed && !peer->behind_nat && !was_used(peer))
		weft_park_ask(peer);
	if (peer->removed)
		check_later(peer);
}

static size_t reserve(void)
{
	size_t limit = weft_descriptors_limit();

	return weft_min(weft_max(limit / 8, RESERVE_LEAST),
			weft_min(limit / 2, RESERVE_MOST));
}

static enum weft_room find_room(struct weft_ep *ep, bool for_caller)
{
	size_t kept = reserve(), left = weft_descriptors_left(kept + 1);
	struct weft_cache *cache = &ep->cache;
	uint64_t now = weft_now();
	bool hopeful = left > kept || weft_cache_relieve(ep, NULL);

	if (left > (for_caller ? kept / 2 : kept) ||
	    (left && now - cache->admitted_at > RESERVE_PATIENCE)) {
		cache->admitted_at = now;
		return WEFT_ROOM_NOW;
	}
	return hopeful ? WEFT_ROOM_LATER : WEFT_ROOM_NEVER;
}

enum weft_room weft_cache_room(struct weft_listener *listener)
{
	return find_room(weft_container(listener, struct weft_ep, listener),
			 true);
}

void weft_cache_wait(struct weft_peer *peer)
{
	struct weft_cache *cache = &peer->ep->cache;

	move(peer, NULL);
	peer->cached.queue = &cache->waiting;
	/* One that has its socket is not kept behind those that want one. */
	if (peer->sock)
		TAILQ_INSERT_HEAD(&cache->waiting, peer, cached.link);
	else
		TAILQ_INSERT_TAIL(&cache->waiting, peer, cached.link);
	retry_by(peer->ep, weft_now() + weft_max(cache->pause, FIRST_PAUSE));
}

bool weft_cache_admit(struct weft_peer *peer)
{
	if (TAILQ_EMPTY(&peer->ep->cache.waiting) &&
	    find_room(peer->ep, false) == WEFT_ROOM_NOW)
		return true;
	weft_cache_wait(peer);
	return false;
}

/* Goes on until one has to wait again. */
static void resume_waiting(struct weft_ep *ep)
{
	struct weft_cache *cache = &ep->cache;
	struct weft_peer *peer;

	cache->due = WEFT_NEVER;
	cache->pause = weft_min(weft_max(2 * cache->pause, FIRST_PAUSE),
				LONGEST_PAUSE);
	while ((peer = TAILQ_FIRST(&cache->waiting))) {
		enum weft_room room =
			peer->sock ? WEFT_ROOM_NOW : find_room(ep, false);

		if (room == WEFT_ROOM_LATER)
			break;
		move(peer, NULL);
		if (room == WEFT_ROOM_NEVER)
			weft_peer_fail(peer, -FI_EMFILE,
				       "no descriptor came free for it within "
				       "FI_WEFT_TIMEOUT: raise ulimit -n");
		else if (peer->state == WEFT_PEER_CONNECTING)
			weft_handshake_resume(peer);
		if (peer->cached.queue == &cache->waiting)
			break;
	}
	if (peer)
		retry_by(ep, weft_now() + cache->pause);
}

static void watch_source(struct weft_ep *ep, struct weft_op *op)
{
	struct weft_peer *source =
		op->kind == WEFT_OP_RECV ? op->recv.match.source : NULL;

	if (source && source->state == WEFT_PEER_IDLE)
		weft_handshake_start(source);
}

/* Only a connection tells us if a peer that we wait for has died. */
static void watch_parked(struct weft_ep *ep)
{
	struct weft_peer *peer;

	weft_ep_visit_ops(ep, watch_source);
	LIST_FOREACH(peer, &ep->peers, link)
		if (peer->state == WEFT_PEER_IDLE &&
		    !TAILQ_EMPTY(&peer->inflight))
			weft_handshake_start(peer);
}

uint64_t weft_cache_run(struct weft_ep *ep)
{
	struct weft_cache *cache = &ep->cache;
	uint64_t now = weft_now();

	if (atomic_exchange(&cache->pressed, false))
		evict(cache, NULL);
	if (cache->watch_due <= now) {
		cache->watch_due = WEFT_NEVER;
		watch_parked(ep);
	}
	if (cache->due <= now)
		resume_waiting(ep);
	return weft_min(cache->due, cache->watch_due);
}
