#include "ep/stream_cache.h"

enum {
	RECORDS_MAX = 1024
};

struct weft_saved_stream {
	struct weft_name name;
	struct weft_stream stream;
	UT_hash_handle hh;
};

static void discard(struct weft_stream_cache *cache,
		    struct weft_saved_stream *record)
{
	HASH_DEL(cache->records, record);
	free(record);
}

void weft_stream_cache_save(struct weft_stream_cache *cache,
			    const struct weft_name *name,
			    const struct weft_stream *stream)
{
	struct weft_saved_stream *record;

	if (HASH_COUNT(cache->records) == RECORDS_MAX) {
		discard(cache, cache->records);
		cache->overflowed = true;
	}
	record = malloc(sizeof(*record));
	if (record) {
		*record = (struct weft_saved_stream){.name = *name,
						     .stream = *stream};
		HASH_ADD(hh, cache->records, name, sizeof(*name), record);
	}
	if (!record || !record->hh.tbl) {
		free(record);
		cache->overflowed = true;
	}
}

void weft_stream_cache_take(struct weft_stream_cache *cache,
			    const struct weft_name *name,
			    struct weft_stream *stream)
{
	struct weft_saved_stream *record;

	HASH_FIND(hh, cache->records, name, sizeof(*name), record);
	if (!record) {
		stream->counts_lost = cache->overflowed;
		return;
	}
	*stream = record->stream;
	discard(cache, record);
}

void weft_stream_cache_clear(struct weft_stream_cache *cache)
{
	struct weft_saved_stream *record = cache->records;

	HASH_CLEAR(hh, cache->records);
	for (struct weft_saved_stream *next; record; record = next) {
		next = record->hh.next;
		free(record);
	}
}
