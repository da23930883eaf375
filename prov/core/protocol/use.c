#include "protocol/use.h"

#include "base/fork.h"
#include "protocol/emit.h"
#include "protocol/grant.h"

struct weft_exposure {
	struct weft_memory *memory; /* NULL if the transport refused */
	struct weft_packed_key key;
};

/* A peer that has asked for a key, whatever the answer was. */
struct weft_holder {
	struct weft_channel *channel;
	struct weft_use *use; /* NULL once it can do no harm */
	bool native, mapped, barrier;
	LIST_ENTRY(weft_holder) of_use;
	struct weft_keyed of_channel; /* until it says that it has let go */
};

/* Binding a counter later withdraws the region, and with it this answer. */
static bool is_quiet(const struct weft_engine *engine,
		     const struct weft_region *region)
{
	return !region->write_counter && !region->read_counter &&
	       !engine->counters[WEFT_COUNT_REMOTE_WRITE] &&
	       !engine->counters[WEFT_COUNT_REMOTE_READ] &&
	       weft_buffer_is_plain(&region->memory) && region->bounds.length;
}

int weft_use_look_up(struct weft_engine *engine, uint64_t key)
{
	struct weft_region *region;
	struct weft_use *use;

	HASH_FIND(hh, engine->uses, &key, sizeof(key), use);
	if (!use) {
		region = weft_regions_find(&engine->realm->regions, key);
		if (!region)
			return -FI_ENOKEY;
		use = calloc(1, sizeof(*use));
		if (!use)
			return -FI_ENOMEM;
		use->key = key;
		use->region = region;
		use->bounds = region->bounds;
		use->bounds.rights &= engine->rights;
		if (is_quiet(engine, region))
			use->quiet_base = weft_buffer_base(&region->memory);
		HASH_ADD(hh, engine->uses, key, sizeof(key), use);
		if (!use->hh.tbl) {
			free(use);
			return -FI_ENOMEM;
		}
	}
	engine->last_use = use;
	return 0;
}

static void free_use(struct weft_engine *engine, struct weft_use *use)
{
	for (size_t i = 0; i < WEFT_ROUTE_MAX; i++) {
		const struct weft_route *route = &engine->station.routes[i];

		if (use->exposures[i] && use->exposures[i]->memory)
			route->ops.conceal(route->iface,
					   use->exposures[i]->memory);
		free(use->exposures[i]);
	}
	free(use);
}

static void acquit(struct weft_holder *holder)
{
	if (holder->use)
		LIST_REMOVE(holder, of_use);
	holder->use = NULL;
}

static void forget(struct weft_keyed *keyed, void *unused)
{
	struct weft_holder *holder =
		weft_container(keyed, struct weft_holder, of_channel);

	acquit(holder);
	weft_multimap_remove(&holder->channel->holders, keyed);
	free(holder);
}

bool weft_use_native_atomics(const struct weft_channel *channel)
{
	const struct weft_realm *realm = channel->engine->realm;

	return weft_channel_ops(channel)->atomic &&
	       channel->peer.route->info.atomic_widths &&
	       !realm->settings.cpu_atomics &&
	       (realm->selection.count == 1 ||
		weft_channel_has(channel, WEFT_TRANSPORT_COHERENT_ATOMICS));
}

/* Sends the heap's descriptor, and the first time that of a new gate. */
static bool send_mapping(struct weft_channel *channel, int heap_fd)
{
	struct weft_gate *gate = NULL;
	int fds[2] = {heap_fd, -1};
	bool sent = false;

	if (!channel->own_gate) {
		fds[1] = weft_shared_create(sizeof(*gate));
		gate = fds[1] < 0 ? NULL
				  : weft_shared_map(fds[1], 0, sizeof(*gate),
						    NULL);
	}
	if (gate)
		gate->inside = WEFT_GATE_EMPTY;
	if (gate || channel->own_gate)
		sent = weft_channel_is_self(channel) ||
		       !weft_peer_send_parcel(&channel->peer, fds,
					      gate ? 2 : 1);
	if (gate && sent)
		channel->own_gate = gate;
	else if (gate)
		weft_shared_unmap(gate, sizeof(*gate));
	if (fds[1] >= 0)
		weft_fd_close(fds[1]);
	return sent;
}

static bool grant_mapping(struct weft_channel *channel,
			  const struct weft_region *region,
			  struct weft_wire_grant *terms)
{
	uint64_t offset;
	bool sent;
	int fd;

	if (!weft_channel_has(channel, WEFT_TRANSPORT_LOCAL) ||
	    weft_use_native_atomics(channel))
		return false;
	fd = weft_heap_share(&channel->engine->realm->heap,
			     weft_buffer_base(&region->memory),
			     region->bounds.length, &offset);
	if (fd < 0)
		return false;
	sent = send_mapping(channel, fd);
	weft_fd_close(fd);
	if (sent && !weft_channel_is_self(channel))
		terms->address = offset;
	return sent;
}

static const struct weft_exposure *expose(struct weft_channel *channel,
					  struct weft_use *use)
{
	const struct weft_route *route = channel->peer.route;
	struct weft_exposure **slot = &use->exposures[route->index];
	const struct weft_region *region = use->region;
	unsigned int access = 0;
	char why[WEFT_REASON_SIZE];

	if (!route->ops.expose ||
	    !(weft_channel_has(channel, WEFT_TRANSPORT_GRANTS) ||
	      weft_use_native_atomics(channel)))
		return NULL;
	if (use->bounds.rights & FI_REMOTE_READ)
		access |= WEFT_ACCESS_READ;
	if (use->bounds.rights & FI_REMOTE_WRITE)
		access |= WEFT_ACCESS_WRITE |
			  (weft_use_native_atomics(channel) ? WEFT_ACCESS_ATOMIC
							    : 0);
	if (!*slot && access && (*slot = calloc(1, sizeof(**slot))) &&
	    route->ops.expose(route->iface, weft_buffer_base(&region->memory),
			      region->bounds.length, access, &(*slot)->memory,
			      &(*slot)->key, why)) {
		(*slot)->memory = NULL;
		weft_inform("frames will serve a region on %s: %s", route->name,
			    why);
	}
	return *slot && (*slot)->memory ? *slot : NULL;
}

/* Whether the transport does this region's atomics, given that it could. */
static bool choose_mechanism(const struct weft_channel *channel,
			     struct weft_region *region, bool could)
{
	int mechanism = WEFT_MECHANISM_UNDECIDED;

	could = could && region->bounds.rights & FI_REMOTE_WRITE;
	if (!weft_use_native_atomics(channel))
		return false;
	if (weft_channel_has(channel, WEFT_TRANSPORT_COHERENT_ATOMICS))
		return could;
	if (atomic_compare_exchange_strong(&region->mechanism, &mechanism,
					   could ? WEFT_MECHANISM_TRANSPORT
						 : WEFT_MECHANISM_CPU))
		return could;
	return mechanism == WEFT_MECHANISM_TRANSPORT;
}

static void answer(struct weft_holder *holder)
{
	struct weft_channel *channel = holder->channel;
	struct weft_region *region = holder->use->region;
	bool allowed = holder->use->quiet_base && holder->use->bounds.rights,
	     atomics;
	const struct weft_exposure *exposure = NULL;
	struct weft_wire_grant terms = {
		region->bounds.start,
		region->bounds.length,
		holder->use->bounds.rights,
		(uintptr_t)weft_buffer_base(&region->memory),
		{0}};

	holder->mapped = allowed && grant_mapping(channel, region, &terms);
	if (allowed && !holder->mapped)
		exposure = expose(channel, holder->use);
	holder->native = exposure;
	atomics = choose_mechanism(channel, region, exposure);
	if (!holder->mapped && !exposure) {
		weft_emit_control(channel,
				  weft_frame(WEFT_FRAME_DENY, 0, 0, region->key,
					     atomics ? FI_EOPNOTSUPP : 0),
				  NULL, 0);
		return;
	}
	if (exposure)
		memcpy(terms.key, exposure->key.data, exposure->key.length);
	weft_emit_control(channel,
			  weft_frame(WEFT_FRAME_GRANT,
				     (holder->mapped ? WEFT_WIRE_MAPPED : 0) |
					     (atomics ? WEFT_WIRE_ATOMICS : 0),
				     0, region->key, 0),
			  &terms,
			  WEFT_GRANT_FIXED +
				  (exposure ? exposure->key.length : 0));
}

void weft_use_on_ask(struct weft_channel *channel,
		     const struct weft_frame *frame)
{
	uint64_t key = frame->header->word[1];
	int ret = weft_use_find(channel->engine, key);
	struct weft_holder *holder;

	if (ret == -FI_ENOKEY) {
		weft_emit_control(channel,
				  weft_frame(WEFT_FRAME_DENY, WEFT_WIRE_UNKNOWN,
					     0, key, 0),
				  NULL, 0);
		return;
	}
	/* Revoked keys count here until their last operation ends. */
	if (channel->holders.count > (size_t)4 * WEFT_GRANTS_MAX) {
		weft_channel_reject(channel, "requests for too many keys");
		return;
	}
	holder = ret ? NULL : calloc(1, sizeof(*holder));
	if (!holder) {
		weft_channel_out_of_memory(channel);
		return;
	}
	holder->channel = channel;
	holder->use = channel->engine->last_use;
	holder->barrier = weft_frame_flags(frame->header) & WEFT_WIRE_BARRIER;
	LIST_INSERT_HEAD(&holder->use->holders, holder, of_use);
	weft_multimap_add(&channel->holders, &holder->of_channel, key);
	answer(holder);
}

void weft_use_on_released(struct weft_channel *channel,
			  const struct weft_frame *frame)
{
	struct weft_keyed *oldest =
		weft_multimap_first(&channel->holders, frame->header->word[1]);

	if (oldest)
		forget(oldest, NULL);
}

/* Shuts a lost peer's gate for good.  Returns the region that the peer, alive
 * and unaware, is in the middle of accessing, or NULL. */
static struct weft_region *shut_gate(struct weft_channel *channel)
{
	struct weft_gate *gate = channel->own_gate;
	struct weft_keyed *keyed;

	atomic_store(&gate->revocations, UINT64_MAX);
	if (weft_peer_has_hung_up(&channel->peer))
		return NULL;
	/* Without the barrier, time drains the peer's store buffer. */
	if (!channel->engine->realm->host_barrier ||
	    !weft_barrier_heavy(WEFT_BARRIER_HOST))
		weft_nap(WEFT_MS);
	keyed = weft_multimap_first(&channel->holders,
				    atomic_load(&gate->inside));
	for (; keyed; keyed = weft_multimap_next(keyed)) {
		const struct weft_holder *holder =
			weft_container(keyed, struct weft_holder, of_channel);

		if (holder->use && holder->mapped)
			return holder->use->region;
	}
	return NULL;
}

void weft_use_abandon(struct weft_channel *channel)
{
	struct weft_gate *gate = channel->own_gate;
	struct weft_region *region = gate ? shut_gate(channel) : NULL;

	if (region)
		weft_region_add_straggler(region, gate);
	else if (gate)
		weft_shared_unmap(gate, sizeof(*gate));
	channel->own_gate = NULL;
	weft_multimap_visit(&channel->holders, forget, NULL);
}

static void retire(struct weft_engine *engine, struct weft_use *use)
{
	HASH_DEL(engine->uses, use);
	engine->last_use = NULL;
	use->closing = true;
	LIST_INSERT_HEAD(&engine->closing_uses, use, link);
}

void weft_use_clear(struct weft_engine *engine)
{
	struct weft_use *use;

	while (engine->uses)
		retire(engine, engine->uses);
	use = LIST_FIRST(&engine->closing_uses);
	for (struct weft_use *next; use; use = next) {
		next = LIST_NEXT(use, link);
		free_use(engine, use);
	}
	LIST_INIT(&engine->closing_uses);
}

bool weft_use_revoke(struct weft_engine *engine, struct weft_region *region)
{
	struct weft_holder *holder;
	struct weft_use *use;
	bool mapped = false;

	HASH_FIND(hh, engine->uses, &region->key, sizeof(region->key), use);
	if (!use || use->region != region)
		return false;
	retire(engine, use);
	LIST_FOREACH(holder, &use->holders, of_use) {
		if (holder->mapped)
			atomic_fetch_add(
				&holder->channel->own_gate->revocations, 1);
		mapped |= holder->mapped;
		weft_emit_control(
			holder->channel,
			weft_frame(WEFT_FRAME_REVOKE,
				   holder->mapped ? WEFT_WIRE_MAPPED : 0, 0,
				   use->key, 0),
			NULL, 0);
	}
	return mapped;
}

/* Whether the transport has shut the holder out.  That fails its atomics, so it
 * is only for a region that is closing. */
static bool revoke_natively(const struct weft_holder *holder)
{
	const struct weft_peer *peer = &holder->channel->peer;
	const struct weft_route *route = peer->route;

	return holder->use->region->closing && route->ops.revoke &&
	       peer->conn &&
	       route->ops.revoke(
		       peer->conn,
		       holder->use->exposures[route->index]->memory) ==
		       WEFT_DONE;
}

static bool is_harmless(const struct weft_holder *holder,
			enum weft_patience patience)
{
	if (!holder->mapped)
		return !holder->native || revoke_natively(holder);
	return patience >= WEFT_AWAIT_GATES && holder->barrier &&
	       !weft_gate_is_inside(holder->channel->own_gate,
				    holder->use->key);
}

static void cut(struct weft_channel *channel)
{
	weft_peer_fail(&channel->peer, -FI_ETIMEDOUT,
		       "it did not let go of a region that we closed within "
		       "FI_WEFT_TIMEOUT");
}

static void cut_transfers(struct weft_engine *engine,
			  const struct weft_use *use)
{
	struct weft_peer *peer;
	struct weft_op *op;

	LIST_FOREACH(peer, &engine->station.peers, all)
		TAILQ_FOREACH(op, &weft_channel_of(peer)->inflight, link)
			if (op->use == use)
				cut(op->channel);
}

bool weft_use_settle(struct weft_engine *engine, struct weft_region *region,
		     enum weft_patience patience)
{
	struct weft_holder *holder;
	struct weft_use *use;

	LIST_FOREACH(use, &engine->closing_uses, link)
		if (use->region == region)
			break;
	if (!use)
		return true;
	holder = LIST_FIRST(&use->holders);
	for (struct weft_holder *next; holder; holder = next) {
		next = LIST_NEXT(holder, of_use);
		if (is_harmless(holder, patience))
			acquit(holder);
		else if (patience == WEFT_AWAIT_NOBODY)
			cut(holder->channel);
	}
	if (use->users && patience == WEFT_AWAIT_NOBODY)
		cut_transfers(engine, use);
	if (use->users || !LIST_EMPTY(&use->holders))
		return false;
	LIST_REMOVE(use, link);
	free_use(engine, use);
	return true;
}
