#include "base/pool.h"

#include "unit.h"

enum {
	COUNT = 5000
};

struct object {
	struct weft_pooled pooled;
	uint64_t words[9];
};

static void numbers_find_their_objects(void **state)
{
	static struct object *objects[COUNT];
	struct weft_pool pool;

	weft_pool_init(&pool, sizeof(struct object));
	assert_null(weft_pool_find(&pool, 0));
	for (size_t i = 0; i < COUNT; i++) {
		objects[i] = weft_pool_get(&pool);
		assert_int_equal((uintptr_t)objects[i] % WEFT_CACHE_LINE, 0);
		assert_int_equal(objects[i]->words[8], 0);
		objects[i]->words[8] = i;
	}
	for (size_t i = 0; i < COUNT; i++) {
		assert_ptr_equal(weft_pool_find(&pool, objects[i]->pooled.id),
				 objects[i]);
		assert_int_equal(objects[i]->words[8], i);
	}
	assert_null(weft_pool_find(&pool, 2 * COUNT));
	assert_null(weft_pool_find(&pool, UINT32_MAX));
	weft_pool_destroy(&pool);
}

static void reuse_does_not_grow(void **state)
{
	struct weft_pool pool;

	weft_pool_init(&pool, sizeof(struct object));
	for (size_t i = 0; i < COUNT; i++) {
		struct object *object = weft_pool_get(&pool);

		assert_int_equal(object->words[0]++, i);
		weft_pool_put(&pool, &object->pooled);
	}
	assert_int_equal(pool.slab_count, 1);
	weft_pool_destroy(&pool);
}

UNIT_MAIN(cmocka_unit_test(numbers_find_their_objects),
	  cmocka_unit_test(reuse_does_not_grow))
