#include "base/multimap.h"

#include <utlist.h>

enum {
	FIRST_CHAIN = 8, /* entries that are not worth a table */
	GROWTH = 4
};

static struct weft_keyed **bucket_at(struct weft_multimap *map, size_t index)
{
	return map->buckets ? &map->buckets[index & map->mask] : &map->chain;
}

static struct weft_keyed **bucket_of(struct weft_multimap *map, uint64_t key)
{
	return bucket_at(map, weft_hash(key));
}

static void append(struct weft_keyed *entry, void *map)
{
	struct weft_keyed **bucket = bucket_of(map, entry->key);

	DL_APPEND(*bucket, entry);
}

/* `count` is a power of two. */
static void grow(struct weft_multimap *map, size_t count)
{
	struct weft_multimap fresh = {
		.count = map->count,
		.mask = GROWTH * count - 1,
		.buckets = calloc(GROWTH * count, sizeof(*fresh.buckets))};

	if (!fresh.buckets)
		return;
	weft_multimap_visit(map, append, &fresh);
	free(map->buckets);
	*map = fresh;
}

void weft_multimap_add(struct weft_multimap *map, struct weft_keyed *entry,
		       uint64_t key)
{
	size_t count = map->count;

	if (count >= FIRST_CHAIN && count > map->mask && !(count & (count - 1)))
		grow(map, count);
	entry->key = key;
	append(entry, map);
	map->count++;
}

void weft_multimap_remove(struct weft_multimap *map, struct weft_keyed *entry)
{
	struct weft_keyed **bucket = bucket_of(map, entry->key);

	DL_DELETE(*bucket, entry);
	entry->key = 0;
	if (--map->count || !map->buckets)
		return;
	free(map->buckets);
	*map = (struct weft_multimap){0};
}

static struct weft_keyed *seek(struct weft_keyed *entry, uint64_t key)
{
	while (entry && entry->key != key)
		entry = entry->next;
	return entry;
}

struct weft_keyed *weft_multimap_first(struct weft_multimap *map, uint64_t key)
{
	return seek(*bucket_of(map, key), key);
}

struct weft_keyed *weft_multimap_next(const struct weft_keyed *entry)
{
	return seek(entry->next, entry->key);
}

void weft_multimap_visit(struct weft_multimap *map,
			 void (*visit)(struct weft_keyed *entry, void *context),
			 void *context)
{
	for (size_t i = 0; map->count && i <= map->mask; i++) {
		struct weft_keyed *entry = *bucket_at(map, i);

		for (struct weft_keyed *next; entry; entry = next) {
			next = entry->next;
			visit(entry, context);
		}
	}
}
