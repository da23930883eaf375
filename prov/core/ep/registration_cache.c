/*
 * The registration cache, for buffers that come without a descriptor.
 *
 * An entry is true for as long as the monitor has seen no change to its pages,
 * or the device's allocation has the same id, or for ever if it is paged on
 * demand.  One that is dropped ends with its last user.
 */
#include <search.h>

#include "base/log.h"
#include "ep/registration.h"

#define SWEEP_INTERVAL (250 * WEFT_MS)
/* Nothing tells us when device memory is freed, and a dmabuf keeps it. */
#define DEVICE_IDLE_LIFE WEFT_SECOND

static size_t size_of(struct weft_interval range)
{
	return range.end - range.start;
}

/* Any two that overlap are equal, so a search finds one that does. */
static int compare(const void *first, const void *second)
{
	const struct weft_interval *a = first, *b = second;

	return (a->start >= b->end) - (a->end <= b->start);
}

static void **tree_of(struct weft_registrar *registrar,
		      const struct weft_pd_slot *pd)
{
	const struct weft_domain *domain =
		weft_container(registrar, struct weft_domain, registrar);

	return &registrar->trees[pd - domain->pds.all];
}

static struct weft_registration *overlapping(void **tree,
					     struct weft_interval range)
{
	void **node = tfind(&range, tree, compare);

	return node ? weft_container(*node, struct weft_registration, range)
		    : NULL;
}

static void drop(struct weft_registrar *registrar,
		 struct weft_registration *entry)
{
	tdelete(&entry->range, tree_of(registrar, entry->pd), compare);
	TAILQ_REMOVE(&registrar->lru, entry, link);
	registrar->cache_bytes -= size_of(entry->range);
	weft_registration_put(entry);
}

/* Returns whether there were any. */
static bool apply_changes(struct weft_registrar *registrar)
{
	uint64_t count = registrar->monitor == WEFT_MONITOR_OPEN
				 ? weft_monitor_count()
				 : 0;
	bool any = registrar->changes_seen < count;
	struct weft_registration *entry;
	struct weft_interval range;

	while (registrar->changes_seen < count) {
		if (!weft_monitor_change(registrar->changes_seen++, &range)) {
			range = (struct weft_interval){0, UINTPTR_MAX};
			registrar->changes_seen = count;
		}
		for (size_t i = 0; i < WEFT_ROUTE_MAX; i++)
			while ((entry = overlapping(&registrar->trees[i],
						    range)))
				drop(registrar, entry);
	}
	return any;
}

/* Drops idle entries until the rest hold no more than so many bytes. */
static bool shrink_to(struct weft_registrar *registrar, size_t bytes)
{
	struct weft_registration *entry = TAILQ_FIRST(&registrar->lru);

	for (struct weft_registration *next;
	     entry && registrar->cache_bytes > bytes; entry = next) {
		next = TAILQ_NEXT(entry, link);
		if (entry->users == 1)
			drop(registrar, entry);
	}
	return registrar->cache_bytes <= bytes;
}

static bool shrink(struct weft_registrar *registrar)
{
	size_t before = registrar->cache_bytes;

	shrink_to(registrar, 0);
	return registrar->cache_bytes < before;
}

bool weft_registrar_shrink(struct weft_registrar *registrar)
{
	bool shrunk;

	pthread_mutex_lock(&registrar->mutex);
	shrunk = shrink(registrar);
	pthread_mutex_unlock(&registrar->mutex);
	return shrunk;
}

static void drop_idle_device_memory(struct weft_registrar *registrar,
				    uint64_t now)
{
	struct weft_registration *entry = TAILQ_FIRST(&registrar->lru);

	for (struct weft_registration *next; entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		if (entry->kind && entry->users > 1)
			entry->used_at = now;
		else if (entry->kind && now > entry->used_at + DEVICE_IDLE_LIFE)
			drop(registrar, entry);
	}
}

uint64_t weft_registrar_sweep(struct weft_registrar *registrar, uint64_t now)
{
	if (now < registrar->sweep_due)
		return registrar->sweep_due;
	/* Whoever holds it may be pinning gigabytes. */
	if (pthread_mutex_trylock(&registrar->mutex))
		return now + SWEEP_INTERVAL;
	apply_changes(registrar);
	if (weft_container(registrar, struct weft_domain, registrar)
		    ->kinds.cuda)
		drop_idle_device_memory(registrar, now);
	registrar->sweep_due =
		registrar->cache_bytes ? now + SWEEP_INTERVAL : WEFT_NEVER;
	pthread_mutex_unlock(&registrar->mutex);
	return registrar->sweep_due;
}

/* What a transfer needs. */
struct need {
	const struct weft_pd_slot *pd;
	struct weft_interval range;
	unsigned int access;
	struct weft_kind *kind;
	uint64_t allocation;
};

static bool is_same_memory(const struct weft_registration *entry,
			   const struct need *need)
{
	return entry->kind == need->kind &&
	       entry->allocation == need->allocation;
}

/* Drops the entries in the way, and returns a need that stands in for them too.
 * It stays within twice the size, or a window that slides along an array would
 * register more of it each time. */
static struct need absorb(struct weft_registrar *registrar,
			  const struct need *need)
{
	size_t most =
		weft_min(2 * size_of(need->range), registrar->cache_limit);
	struct weft_registration *entry;
	struct need wider = *need;

	while ((entry = overlapping(tree_of(registrar, need->pd),
				    need->range))) {
		struct weft_interval both = {
			weft_min(wider.range.start, entry->range.start),
			weft_max(wider.range.end, entry->range.end)};

		if (entry->memory && is_same_memory(entry, need) &&
		    (size_of(both) <= most ||
		     weft_interval_covers(entry->range, need->range))) {
			wider.range = both;
			wider.access |= entry->access;
		}
		drop(registrar, entry);
	}
	return wider;
}

/* A refusal of device memory is an entry too, so that it is not asked again. */
static struct weft_registration *fill(struct weft_registrar *registrar,
				      const struct need *need)
{
	bool *lacks_on_demand =
		&registrar->lacks_on_demand[tree_of(registrar, need->pd) -
					    registrar->trees];
	bool watched = !need->kind && registrar->trusts_monitor &&
		       weft_registrar_watch(registrar, need->range);
	bool on_demand = !need->kind && !watched;
	struct weft_pin pin =
		weft_pin_of(need->pd, need->kind, need->range, need->access);
	struct weft_registration *entry;

	/* What the watch has just logged is no change to the new entry. */
	apply_changes(registrar);
	if ((on_demand && *lacks_on_demand) ||
	    !shrink_to(registrar,
		       registrar->cache_limit - size_of(need->range)))
		return NULL;
	pin.reg.flags |= on_demand ? WEFT_REG_ON_DEMAND : 0;
	entry = weft_pin(&pin);
	if (pin.status == -FI_ENOMEM && shrink(registrar)) {
		weft_registration_put(entry);
		entry = weft_pin(&pin);
	}
	if (on_demand && pin.status == -FI_EOPNOTSUPP) {
		*lacks_on_demand = true;
		if (!registrar->trusts_monitor)
			weft_inform(
				"pinned memory is not cached: the NIC has no "
				"on-demand paging, and userfaultfd misses "
				"this kernel's guard regions; see "
				"FI_WEFT_MR_CACHE_MONITOR");
	}
	if (!entry || (pin.status && !need->kind) ||
	    !tsearch(&entry->range, tree_of(registrar, need->pd), compare)) {
		weft_registration_put(entry);
		return NULL;
	}
	entry->watched = watched;
	entry->allocation = need->allocation;
	TAILQ_INSERT_TAIL(&registrar->lru, entry, link);
	registrar->cache_bytes += size_of(entry->range);
	return entry;
}

static struct weft_registration *find(struct weft_registrar *registrar,
				      const struct need *need)
{
	struct weft_registration *entry =
		overlapping(tree_of(registrar, need->pd), need->range);

	return entry && weft_interval_covers(entry->range, need->range) &&
			       !(need->access & ~entry->access) &&
			       is_same_memory(entry, need)
		       ? entry
		       : NULL;
}

static struct weft_registration *look_up(struct weft_registrar *registrar,
					 const struct need *need)
{
	struct weft_registration *entry = find(registrar, need);
	struct need wider;

	if (entry && entry->watched && !weft_monitor_catch_up(need->range))
		return NULL;
	if (apply_changes(registrar))
		entry = find(registrar, need);
	if (entry) {
		TAILQ_REMOVE(&registrar->lru, entry, link);
		TAILQ_INSERT_TAIL(&registrar->lru, entry, link);
		return entry;
	}
	wider = absorb(registrar, need);
	return fill(registrar, &wider);
}

/* False if no one id vouches for all of it: a buffer may span several mappings,
 * and each can be replaced alone. */
static bool identify(struct need *need)
{
	struct weft_kind *kind = need->kind;
	uint64_t last;

	return !kind->loopback &&
	       !kind->ops->identify((void *)need->range.start,
				    &need->allocation) &&
	       !kind->ops->identify((void *)(need->range.end - 1), &last) &&
	       last == need->allocation;
}

struct weft_registration *
weft_registration_cached(struct weft_ep *ep, const struct weft_pd_slot *pd,
			 const struct weft_buffer *buffer, unsigned int access)
{
	struct weft_registrar *registrar = &ep->domain->registrar;
	struct need need = {pd, weft_buffer_interval(buffer), access,
			    weft_buffer_device(buffer), 0};
	struct weft_registration *entry;

	if (buffer->length > registrar->cache_limit ||
	    (need.kind && !identify(&need)))
		return NULL;
	pthread_mutex_lock(&registrar->mutex);
	entry = look_up(registrar, &need);
	if (entry) {
		entry->users++;
		entry->used_at = need.kind ? weft_now() : 0;
	}
	if (entry && registrar->sweep_due == WEFT_NEVER) {
		registrar->sweep_due = weft_now() + SWEEP_INTERVAL;
		weft_client_kick(&ep->async.client);
	}
	pthread_mutex_unlock(&registrar->mutex);
	return entry;
}
