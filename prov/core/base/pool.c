#include "base/pool.h"

enum {
	SLAB_OBJECTS = 64
};

void weft_pool_init(struct weft_pool *pool, size_t object_size)
{
	*pool = (struct weft_pool){.object_size =
					   (object_size + WEFT_CACHE_LINE - 1) &
					   ~(size_t)(WEFT_CACHE_LINE - 1)};
}

void weft_pool_destroy(struct weft_pool *pool)
{
	for (uint32_t i = 0; i < pool->slab_count; i++)
		free(pool->slabs[i]);
	free(pool->slabs);
}

bool weft_pool_grow(struct weft_pool *pool)
{
	size_t size = SLAB_OBJECTS * pool->object_size;
	uint32_t count = pool->slab_count;
	char *slab;

	if (!(count & (count - 1))) {
		char **slabs = reallocarray(pool->slabs, 2 * (size_t)count + 1,
					    sizeof(*slabs));

		if (!slabs)
			return false;
		pool->slabs = slabs;
	}
	slab = weft_calloc_lines(size);
	if (!slab)
		return false;
	pool->slabs[pool->slab_count++] = slab;
	for (uint32_t i = SLAB_OBJECTS; i--;) {
		struct weft_pooled *object =
			(void *)(slab + i * pool->object_size);

		object->id = count * SLAB_OBJECTS + i;
		weft_pool_put(pool, object);
	}
	return true;
}

size_t weft_pool_capacity(const struct weft_pool *pool)
{
	return (size_t)pool->slab_count * SLAB_OBJECTS;
}

void *weft_pool_find(const struct weft_pool *pool, uint32_t id)
{
	if (id / SLAB_OBJECTS >= pool->slab_count)
		return NULL;
	return pool->slabs[id / SLAB_OBJECTS] +
	       id % SLAB_OBJECTS * pool->object_size;
}
