#include "memory/region.h"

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
