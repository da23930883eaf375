#include "ep/stream_cache.h"

#include "unit.h"

static struct weft_stream take(struct weft_stream_cache *cache,
			       uint64_t endpoint)
{
	struct weft_stream stream = {0};

	weft_stream_cache_take(cache, &(struct weft_name){.endpoint = endpoint},
			       &stream);
	return stream;
}

static void save(struct weft_stream_cache *cache, uint64_t endpoint)
{
	weft_stream_cache_save(cache, &(struct weft_name){.endpoint = endpoint},
			       &(struct weft_stream){.sent = endpoint});
}

static void gives_a_stream_back_once(void **state)
{
	struct weft_stream_cache cache = {0};

	save(&cache, 7);
	assert_false(take(&cache, 8).counts_lost);
	assert_int_equal(take(&cache, 7).sent, 7);
	assert_int_equal(take(&cache, 7).sent, 0);
}

static void doubts_strangers_once_it_has_overflowed(void **state)
{
	struct weft_stream_cache cache = {0};

	for (uint64_t endpoint = 1; endpoint <= 1025; endpoint++)
		save(&cache, endpoint);
	assert_true(take(&cache, 1).counts_lost);
	assert_false(take(&cache, 2).counts_lost);
	assert_int_equal(take(&cache, 1025).sent, 1025);
	weft_stream_cache_clear(&cache);
}

UNIT_MAIN(cmocka_unit_test(gives_a_stream_back_once),
	  cmocka_unit_test(doubts_strangers_once_it_has_overflowed))
