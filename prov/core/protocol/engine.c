#include "protocol/engine.h"

#include "protocol/depart.h"
#include "protocol/grant.h"
#include "protocol/host.h"
#include "protocol/life.h"
#include "protocol/progress.h"
#include "protocol/receive.h"
#include "protocol/use.h"

enum {
	FIRST_SLOTS = 64
};

static struct weft_ring no_room;

static int poll_nothing(struct weft_iface *iface)
{
	return 0;
}

static void free_parts(struct weft_engine *engine)
{
	weft_matcher_destroy(&engine->matchers[0]);
	weft_matcher_destroy(&engine->matchers[1]);
	weft_pool_destroy(&engine->ops);
	free(engine->bounce);
	free(engine->slots);
	free(engine->key_uses);
}

int weft_engine_init(struct weft_engine *engine, struct weft_realm *realm,
		     char *why)
{
	struct weft_station *station = &engine->station;
	int ret;

	engine->realm = realm;
	engine->cancel_due = engine->sweep_due = WEFT_NEVER;
	engine->poll = poll_nothing;
	engine->chores = WEFT_CHORE_TETHERED;
	weft_kinds_close(&realm->kinds);
	engine->exotic = weft_kinds_any(&realm->kinds);
	weft_lock_init(&engine->lock, false);
	engine->quick_rx = &no_room;
	weft_pool_init(&engine->ops, sizeof(struct weft_op));
	TAILQ_INIT(&engine->busy);
	engine->client.serve = weft_progress_serve;
	station->hooks = &weft_life_hooks;
	station->host = &weft_host;
	station->settings = &realm->settings;
	station->selection = &realm->selection;
	station->client = &engine->client;

	engine->bounce = aligned_alloc(WEFT_CACHE_LINE, WEFT_EAGER_MAX);
	if (!engine->bounce || weft_matcher_init(&engine->matchers[0]) ||
	    weft_matcher_init(&engine->matchers[1])) {
		ret = weft_explain(why, -FI_ENOMEM, "out of memory");
		goto free_parts;
	}
	ret = weft_station_init(station, why);
	if (ret)
		goto free_parts;
	ret = weft_service_add(&realm->service, &engine->client,
			       station->epoll_fd, why);
	if (ret)
		goto destroy_station;
	pthread_mutex_lock(&realm->mutex);
	LIST_INSERT_HEAD(&realm->engines, engine, link);
	pthread_mutex_unlock(&realm->mutex);
	return 0;

destroy_station:
	weft_station_destroy(station);
free_parts:
	free_parts(engine);
	weft_lock_destroy(&engine->lock);
	return ret;
}

/* Whether the application lets one thread in at a time.  Two queues or counters
 * of one endpoint might be read at once under FI_THREAD_COMPLETION. */
static bool has_one_owner(const struct weft_engine *engine)
{
	bool one_queue = !engine->tx || !engine->rx || engine->tx == engine->rx;

	for (int i = 0; i < WEFT_COUNTED; i++)
		one_queue = one_queue && !engine->counters[i];
	return engine->realm->serial ||
	       (engine->realm->serial_queues && one_queue);
}

int weft_engine_enable(struct weft_engine *engine, char *why)
{
	const struct weft_name *name = &engine->station.name;
	int ret = weft_station_open_routes(&engine->station, false, why);

	if (ret < 0)
		return ret;
	/* A server will hear from other hosts before it inserts an address. */
	if (name->chosen && !weft_name_is_loopback(name))
		weft_selection_preload(&engine->realm->selection, &weft_host);
	engine->chores |= ret ? WEFT_CHORE_COLLECTIVE : 0;
	if (engine->rx && !engine->counters[WEFT_COUNT_RECV])
		engine->quick_rx = engine->rx;
	/* The paths that need the bias take all memory for the host's. */
	engine->lock.biased = engine->realm->biased && !engine->exotic &&
			      has_one_owner(engine);
	engine->enabled = true;
	weft_progress_tether(engine);
	return 0;
}

void weft_engine_open_collective(struct weft_engine *engine)
{
	char why[WEFT_REASON_SIZE];

	/* Whoever needs a transport that failed is told why. */
	weft_station_open_routes(&engine->station, true, why);
	engine->chores &= ~WEFT_CHORE_COLLECTIVE;
	weft_progress_tether(engine);
}

void weft_engine_reach(struct weft_channel *channel)
{
	if (channel->engine->chores & WEFT_CHORE_COLLECTIVE)
		weft_engine_open_collective(channel->engine);
	weft_peer_reach(&channel->peer);
}

/* Lets go of the rings and counters. */
static void fall_silent(struct weft_engine *engine)
{
	engine->tx = engine->rx = NULL;
	engine->quick_rx = &no_room;
	memset(engine->counters, 0, sizeof(engine->counters));
}

/* Exposures must go after the connections and before their transport. */
static void lose_peers(struct weft_engine *engine)
{
	struct weft_station *station = &engine->station;
	struct weft_peer *peer;

	engine->enabled = false;
	weft_station_stop_listening(station);
	LIST_FOREACH(peer, &station->peers, all) {
		weft_channel_stop_hearing(weft_channel_of(peer));
		weft_peer_hold(peer);
		weft_peer_fail(peer, -FI_ESHUTDOWN, "our endpoint closed");
	}
	weft_receive_clear(engine);
	LIST_FOREACH(peer, &station->peers, all)
		weft_peer_bury(peer);
	weft_receive_clear(engine);
	weft_use_clear(engine);
	weft_grant_clear(engine);
}

void weft_engine_close(struct weft_engine *engine)
{
	struct weft_realm *realm = engine->realm;
	struct weft_ring *tx = engine->tx;

	weft_lock_seize(&engine->lock);
	fall_silent(engine);
	weft_lock_release(&engine->lock);
	weft_service_remove(&engine->client);
	weft_depart(engine, true, tx);

	pthread_mutex_lock(&realm->mutex);
	weft_lock_seize(&engine->lock);
	LIST_REMOVE(engine, link);
	lose_peers(engine);
	pthread_mutex_unlock(&realm->mutex);
	if (realm->settings.stats)
		weft_stats_print(engine);
	weft_station_destroy(&engine->station);
	weft_ledger_clear(&engine->ledger);
	engine->poll = poll_nothing;
	engine->chores = WEFT_CHORE_TETHERED;
	weft_lock_release(&engine->lock);
	free_parts(engine);
}

static int grow_slots(struct weft_engine *engine, fi_addr_t address)
{
	size_t count = weft_max(2 * address, FIRST_SLOTS);
	const size_t size = sizeof(struct weft_channel *);
	struct weft_channel **slots = reallocarray(engine->slots, count, size);

	if (!slots)
		return -FI_ENOMEM;
	memset(slots + engine->slot_count, 0,
	       (count - engine->slot_count) * size);
	engine->slots = slots;
	engine->slot_count = count;
	return 0;
}

int weft_engine_bind_slot(struct weft_engine *engine, fi_addr_t address,
			  struct weft_channel **channel)
{
	struct weft_name name;
	struct weft_peer *peer;

	if (!engine->enabled)
		return -FI_EOPBADSTATE;
	if (weft_book_lookup(engine->book, address, &name)) {
		weft_warn("fi_addr %lld is not in the address vector",
			  (long long)address);
		return -FI_EINVAL;
	}
	if (address >= engine->slot_count && grow_slots(engine, address))
		return -FI_ENOMEM;
	peer = weft_peer_find(&engine->station, &name);
	if (!peer)
		peer = weft_peer_new(&engine->station, &name);
	if (!peer)
		return -FI_ENOMEM;
	weft_peer_hold(peer);
	/* A server may have come back under the name. */
	if (peer->state == WEFT_PEER_DYING && peer->name.chosen &&
	    !peer->trailing_until)
		weft_peer_bury(peer);
	if (peer->state == WEFT_PEER_FAILED)
		peer->has_failed = false;
	*channel = engine->slots[address] = weft_channel_of(peer);
	if ((*channel)->address == FI_ADDR_NOTAVAIL)
		(*channel)->address = address;
	weft_channel_update(*channel);
	return 0;
}

void weft_engine_clear_slot(struct weft_engine *engine, fi_addr_t address,
			    const struct weft_name *name)
{
	struct weft_channel *bound = weft_engine_slot(engine, address);
	struct weft_peer *peer = weft_peer_find(&engine->station, name);

	if (peer && weft_channel_of(peer)->address == address) {
		weft_channel_of(peer)->address = FI_ADDR_NOTAVAIL;
		weft_channel_update(weft_channel_of(peer));
	}
	if (!bound)
		return;
	engine->slots[address] = NULL;
	weft_peer_drop(&bound->peer);
}

fi_addr_t weft_engine_address(struct weft_channel *channel)
{
	struct weft_book *book = channel->engine->book;
	uint64_t generation;

	if (channel->address != FI_ADDR_NOTAVAIL)
		return channel->address;
	generation = atomic_load(&book->generation);
	if (channel->book_generation != generation)
		channel->address = weft_book_find(book, &channel->peer.name);
	channel->book_generation = generation;
	weft_channel_update(channel);
	return channel->address;
}
