#include "memory/region.h"

#include "memory/heap.h"

struct weft_straggler {
	struct weft_gate *gate;
	struct weft_straggler *next;
};

void weft_regions_init(struct weft_regions *regions)
{
	*regions = (struct weft_regions){0};
	pthread_mutex_init(&regions->mutex, NULL);
}

void weft_regions_destroy(struct weft_regions *regions)
{
	pthread_mutex_destroy(&regions->mutex);
}

static struct weft_region *lookup(struct weft_regions *regions, uint64_t key)
{
	struct weft_region *region;

	HASH_FIND(hh, regions->table, &key, sizeof(key), region);
	return region;
}

uint64_t weft_regions_choose_key(struct weft_regions *regions)
{
	uint64_t key;

	pthread_mutex_lock(&regions->mutex);
	key = ++regions->next_key;
	pthread_mutex_unlock(&regions->mutex);
	return key;
}

int weft_regions_add(struct weft_regions *regions, struct weft_region *region)
{
	int ret = -FI_ENOKEY;

	pthread_mutex_lock(&regions->mutex);
	if (!lookup(regions, region->key)) {
		HASH_ADD(hh, regions->table, key, sizeof(region->key), region);
		region->listed = region->hh.tbl;
		ret = region->listed ? 0 : -FI_ENOMEM;
	}
	pthread_mutex_unlock(&regions->mutex);
	return ret;
}

bool weft_regions_remove(struct weft_regions *regions,
			 struct weft_region *region)
{
	bool found;

	pthread_mutex_lock(&regions->mutex);
	if (region->listed)
		HASH_DEL(regions->table, region);
	region->listed = false;
	found = region->found;
	pthread_mutex_unlock(&regions->mutex);
	return found;
}

struct weft_region *weft_regions_find(struct weft_regions *regions,
				      uint64_t key)
{
	struct weft_region *region;

	pthread_mutex_lock(&regions->mutex);
	region = lookup(regions, key);
	if (region)
		region->found = true;
	pthread_mutex_unlock(&regions->mutex);
	return region;
}

bool weft_regions_overlap(struct weft_regions *regions, const char *start,
			  const char *end)
{
	const struct weft_region *region;

	pthread_mutex_lock(&regions->mutex);
	for (region = regions->table; region; region = region->hh.next) {
		uintptr_t base = (uintptr_t)weft_buffer_base(&region->memory);

		if (region->found && base < (uintptr_t)end &&
		    base + region->bounds.length > (uintptr_t)start)
			break;
	}
	pthread_mutex_unlock(&regions->mutex);
	return region;
}

void weft_region_add_straggler(struct weft_region *region,
			       struct weft_gate *gate)
{
	struct weft_straggler *straggler = malloc(sizeof(*straggler));

	if (!straggler) {
		region->untracked_straggler = true;
		weft_shared_unmap(gate, sizeof(*gate));
		return;
	}
	*straggler = (struct weft_straggler){gate, region->stragglers};
	while (!atomic_compare_exchange_weak(&region->stragglers,
					     &straggler->next, straggler))
		continue;
}

bool weft_region_has_stragglers(const struct weft_region *region)
{
	const struct weft_straggler *straggler = region->stragglers;

	while (straggler && !weft_gate_is_inside(straggler->gate, region->key))
		straggler = straggler->next;
	return straggler || region->untracked_straggler;
}

void weft_region_forget_stragglers(struct weft_region *region)
{
	struct weft_straggler *straggler;

	while ((straggler = region->stragglers)) {
		region->stragglers = straggler->next;
		weft_shared_unmap(straggler->gate, sizeof(*straggler->gate));
		free(straggler);
	}
}
