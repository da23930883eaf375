/*
 * A hash table in which many entries may share a key, oldest first.  uthash
 * stops growing when keys repeat, and its insertions can fail.  These cannot:
 * without memory the chains only get longer.
 */
#ifndef WEFT_BASE_MULTIMAP_H
#define WEFT_BASE_MULTIMAP_H

#include "base/common.h"

/* Part of an entry. */
struct weft_keyed {
	struct weft_keyed *prev, *next;
	uint64_t key;
};

/* A zeroed one is empty, and an empty one holds no memory. */
struct weft_multimap {
	size_t count;
	size_t mask; /* the number of buckets, less one */
	struct weft_keyed **buckets;
	struct weft_keyed *chain; /* the only bucket, while `buckets` is NULL */
};

void weft_multimap_add(struct weft_multimap *map, struct weft_keyed *entry,
		       uint64_t key);
/* Leaves the entry's key 0. */
void weft_multimap_remove(struct weft_multimap *map, struct weft_keyed *entry);

/* The oldest entry with that key, and the next with the same key; or NULL. */
struct weft_keyed *weft_multimap_first(struct weft_multimap *map, uint64_t key);
struct weft_keyed *weft_multimap_next(const struct weft_keyed *entry);

/* `visit` may remove its own entry, and changes the map in no other way. */
void weft_multimap_visit(struct weft_multimap *map,
			 void (*visit)(struct weft_keyed *entry, void *context),
			 void *context);

#endif
