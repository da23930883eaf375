/* Objects of one size, each with a number that a peer can be told. */
#ifndef WEFT_BASE_POOL_H
#define WEFT_BASE_POOL_H

#include "base/common.h"

/* The first member of every object. */
struct weft_pooled {
	struct weft_pooled *next; /* while it is free */
	uint32_t id;		  /* for weft_pool_find */
};

struct weft_pool {
	struct weft_pooled *free;
	size_t object_size;
	char **slabs;
	uint32_t slab_count;
};

void weft_pool_init(struct weft_pool *pool, size_t object_size);
void weft_pool_destroy(struct weft_pool *pool);
bool weft_pool_grow(struct weft_pool *pool);
/* Objects in use or free. */
size_t weft_pool_capacity(const struct weft_pool *pool);
/* The object with that number, in use or not, or NULL. */
void *weft_pool_find(const struct weft_pool *pool, uint32_t id);

/* An object is zero at first, and later as it was put back. */
WEFT_INLINE void *weft_pool_get(struct weft_pool *pool)
{
	struct weft_pooled *object;

	if (unlikely(!pool->free) && !weft_pool_grow(pool))
		return NULL;
	object = pool->free;
	pool->free = object->next;
	return object;
}

WEFT_INLINE void weft_pool_put(struct weft_pool *pool,
			       struct weft_pooled *object)
{
	object->next = pool->free;
	pool->free = object;
}

#endif
