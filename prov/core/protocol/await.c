#include "protocol/await.h"

#include "protocol/emit.h"
#include "protocol/grant.h"
#include "protocol/progress.h"
#include "protocol/use.h"

/* A running peer is out of its gate long before. */
#define STRAGGLER_PATIENCE (200 * WEFT_MS)

/* One turn of a data call's wait, which lets other threads in. */
static void turn(struct weft_engine *engine, uint64_t *since)
{
	int found = weft_progress(engine);

	weft_lock_leave(&engine->lock);
	weft_progress_rest(since, found);
	/* The peer may be an endpoint of ours that nobody else can poll. */
	if (weft_now() - *since > WEFT_MS)
		weft_realm_poll(engine->realm);
	weft_lock_enter(&engine->lock);
}

/* Meanwhile another may remove the address, and the peer may fail. */
static void hold(struct weft_channel *channel)
{
	if (channel)
		weft_peer_hold(&channel->peer);
}

static void drop(struct weft_channel *channel)
{
	if (channel)
		weft_peer_drop(&channel->peer);
}

static int mark(struct weft_channel *channel, size_t *markers)
{
	struct weft_op *op;

	if (!channel->one_sided)
		return 0;
	op = weft_op_new(channel, WEFT_OP_MARKER);
	if (!op)
		return -FI_ENOMEM;
	op->context = markers;
	++*markers;
	weft_channel_post(op);
	return 0;
}

/* With no channel, flushes all. */
static int flush(struct weft_engine *engine, struct weft_channel *channel)
{
	int *error =
		channel ? &channel->one_sided_error : &engine->one_sided_error;
	struct weft_peer *peer;
	uint64_t since = 0;
	size_t markers = 0;
	int ret = channel ? mark(channel, &markers) : 0;

	if (!channel && engine->one_sided)
		LIST_FOREACH(peer, &engine->station.peers, all)
			ret = ret ? ret : mark(weft_channel_of(peer), &markers);
	while (markers)
		turn(engine, &since);
	/* Stores to mapped memory must be out before the caller tells anybody.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	if (ret || likely(!*error))
		return ret;
	ret = *error;
	*error = engine->one_sided_error = 0;
	LIST_FOREACH(peer, &engine->station.peers, all) {
		int *other = &weft_channel_of(peer)->one_sided_error;

		if (!channel)
			*other = 0;
		else if (*other)
			engine->one_sided_error = *other;
	}
	return ret;
}

int weft_await_flush(struct weft_engine *engine, fi_addr_t address)
{
	struct weft_channel *channel = NULL;
	int ret = 0;

	weft_lock_enter(&engine->lock);
	if (address != FI_ADDR_UNSPEC)
		ret = weft_engine_channel(engine, address, &channel);
	if (!ret) {
		hold(channel);
		ret = flush(engine, channel);
		drop(channel);
	}
	weft_lock_leave(&engine->lock);
	return ret;
}

static int begin_meeting(struct weft_engine *engine, fi_addr_t address,
			 struct weft_channel **channel)
{
	int ret = weft_engine_channel(engine, address, channel);

	if (!ret)
		weft_engine_reach(*channel);
	return ret;
}

static int end_meeting(struct weft_engine *engine, fi_addr_t address,
		       struct weft_channel **channel)
{
	uint64_t since = 0;
	int ret;

	while (!(ret = weft_engine_channel(engine, address, channel)) &&
	       (*channel)->peer.state <= WEFT_PEER_MEETING) {
		weft_engine_reach(*channel);
		turn(engine, &since);
	}
	return ret ? ret : (*channel)->peer.error;
}

static int meet(struct weft_engine *engine, fi_addr_t address,
		struct weft_channel **channel)
{
	int ret = begin_meeting(engine, address, channel);

	return ret ? ret : end_meeting(engine, address, channel);
}

/* Dials all before waiting for any. */
static int meet_all(struct weft_engine *engine)
{
	struct weft_channel *channel;
	struct weft_name name;
	uint32_t count;
	int ret = 0;

	pthread_mutex_lock(&engine->book->mutex);
	count = engine->book->capacity;
	pthread_mutex_unlock(&engine->book->mutex);
	for (int waits = 0; waits < 2; waits++) {
		for (fi_addr_t address = 0; address < count; address++) {
			int status;

			if (weft_book_lookup(engine->book, address, &name))
				continue;
			status = (waits ? end_meeting : begin_meeting)(
				engine, address, &channel);
			ret = ret ? ret : status;
		}
	}
	return ret;
}

int weft_await_connect(struct weft_engine *engine, fi_addr_t address)
{
	struct weft_channel *channel;
	int ret;

	weft_lock_enter(&engine->lock);
	if (!engine->enabled)
		ret = -FI_EOPBADSTATE;
	else if (address == FI_ADDR_UNSPEC)
		ret = meet_all(engine);
	else
		ret = meet(engine, address, &channel);
	weft_lock_leave(&engine->lock);
	return ret;
}

static bool is_behind(const struct weft_channel *channel)
{
	return channel->gate &&
	       atomic_load(&channel->gate->revocations) != channel->revocations;
}

static int point(struct weft_engine *engine, struct weft_channel *channel,
		 const struct fi_rma_iov *range, void **pointer)
{
	struct weft_grant *grant;
	uint64_t since = 0;

	if (!weft_channel_has(channel, WEFT_TRANSPORT_LOCAL))
		return -FI_EOPNOTSUPP;
	while (weft_channel_is_ready(channel) && is_behind(channel))
		turn(engine, &since);
	if (weft_channel_is_ready(channel) &&
	    !weft_grant_use(channel, range->key, true))
		return -FI_ENOMEM;
	while ((grant = weft_grant_find(channel, range->key)) && grant->asked)
		turn(engine, &since);
	if (!grant || channel->peer.error)
		return channel->peer.error ? channel->peer.error : -FI_ENOKEY;
	if (!grant->mapped)
		return -FI_EOPNOTSUPP;
	if (!weft_bounds_allow(&grant->bounds, range->addr, range->len, 0) ||
	    !grant->bounds.rights)
		return -FI_EACCES;
	grant->pointed_at = true;
	*pointer = grant->mapped + (range->addr - grant->bounds.start);
	return 0;
}

int weft_await_pointer(struct weft_engine *engine, fi_addr_t address,
		       const struct fi_rma_iov *range, void **pointer)
{
	struct weft_channel *channel;
	int ret;

	weft_lock_enter(&engine->lock);
	ret = meet(engine, address, &channel);
	if (!ret) {
		hold(channel);
		ret = point(engine, channel, range, pointer);
		drop(channel);
	}
	weft_lock_leave(&engine->lock);
	return ret;
}

/* Returns whether every engine has settled. */
static bool settle_all(struct weft_realm *realm, struct weft_region *region,
		       enum weft_patience patience)
{
	struct weft_engine *engine;
	bool settled = true;

	pthread_mutex_lock(&realm->mutex);
	LIST_FOREACH(engine, &realm->engines, link) {
		weft_lock_seize(&engine->lock);
		settled &= weft_use_settle(engine, region, patience);
		weft_lock_release(&engine->lock);
	}
	pthread_mutex_unlock(&realm->mutex);
	return settled;
}

void weft_await_withdrawal(struct weft_realm *realm, struct weft_region *region)
{
	uint64_t deadline = weft_now() + realm->settings.timeout, since = 0;
	enum weft_patience patience = WEFT_AWAIT_ANSWERS;
	struct weft_engine *engine;
	bool mapped = false;

	pthread_mutex_lock(&realm->mutex);
	LIST_FOREACH(engine, &realm->engines, link) {
		weft_lock_seize(&engine->lock);
		mapped |= weft_use_revoke(engine, region);
		weft_lock_release(&engine->lock);
	}
	pthread_mutex_unlock(&realm->mutex);
	if (mapped && realm->host_barrier &&
	    weft_barrier_heavy(WEFT_BARRIER_HOST))
		patience = WEFT_AWAIT_GATES;
	while (!settle_all(realm, region,
			   weft_now() < deadline ? patience
						 : WEFT_AWAIT_NOBODY))
		weft_progress_rest(&since, weft_realm_poll(realm));
}

static bool await_stragglers(const struct weft_region *region,
			     uint64_t patience)
{
	uint64_t deadline = weft_now() + patience, since = 0;

	while (weft_region_has_stragglers(region)) {
		if (weft_now() > deadline)
			return false;
		weft_progress_rest(&since, 0);
	}
	return true;
}

/* A peer that is stopped in the middle of a store cannot be kept from ending
 * it. So the memory moves to pages that the peer does not have. */
static int evade_stragglers(struct weft_realm *realm,
			    struct weft_region *region)
{
	char *start = weft_buffer_base(&region->memory), *end;

	if (await_stragglers(region, STRAGGLER_PATIENCE))
		return 0;
	end = start + region->bounds.length;
	weft_heap_round_out(&start, &end);
	if (!weft_regions_overlap(&realm->regions, start, end))
		return weft_heap_unshare(&realm->heap, start, end);
	if (await_stragglers(region, realm->settings.timeout))
		return 0;
	weft_warn(
		"cannot close the region yet: a peer is stopped in the middle "
		"of accessing it, and another region in use shares its pages");
	return -FI_EBUSY;
}

int weft_await_closure(struct weft_realm *realm, struct weft_region *region)
{
	int ret;

	region->closing = true;
	weft_await_withdrawal(realm, region);
	ret = evade_stragglers(realm, region);
	if (!ret)
		weft_region_forget_stragglers(region);
	return ret;
}
