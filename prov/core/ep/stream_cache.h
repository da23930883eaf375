/*
 * The streams of peers that an endpoint has freed: their connection ended, and
 * no address holds them.  Such a peer may connect again, or be inserted again,
 * and then the counts must go on where they stopped.
 */
#ifndef WEFT_EP_STREAM_CACHE_H
#define WEFT_EP_STREAM_CACHE_H

#include "ep/stream.h"

/* A zeroed one is empty. */
struct weft_stream_cache {
	struct weft_saved_stream *records; /* oldest first */
	bool overflowed; /* a record has been evicted, or could not be made */
};

void weft_stream_cache_save(struct weft_stream_cache *cache,
			    const struct weft_name *name,
			    const struct weft_stream *stream);
/* Moves the name's stream, if it has one, to `stream`. */
void weft_stream_cache_take(struct weft_stream_cache *cache,
			    const struct weft_name *name,
			    struct weft_stream *stream);
void weft_stream_cache_clear(struct weft_stream_cache *cache);

#endif
