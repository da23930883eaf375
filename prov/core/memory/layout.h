/* Committed layouts.  They never change, so any thread may share one. */
#ifndef WEFT_MEMORY_LAYOUT_H
#define WEFT_MEMORY_LAYOUT_H

#include <weft/fi_ext_weft.h>

#include "memory/buffer.h"
#include "memory/layout_builder.h"

/* What a peer accepts.  Regular layouts, triangles included, take a few dozen
 * bytes; an irregular block takes three or more. */
enum {
	WEFT_ENCODING_MAX = 1 << 20,
	WEFT_ENCODING_RUNS_MAX = 1 << 20,
};

struct weft_layout {
	atomic_size_t references;
	uint64_t id; /* never reused in this process */
	uint64_t extent;
	struct weft_run *table;
	size_t table_length;
	uint8_t *encoding;
	size_t encoding_length;
	struct weft_shape shape;
};

int weft_layout_commit(const struct fi_weft_pattern *pattern,
		       struct weft_layout **layout, char *why);
/* Takes the builder's table, on success. */
int weft_layout_create(const struct weft_layout_builder *builder,
		       uint64_t extent, struct weft_layout **layout);
void weft_layout_hold(struct weft_layout *layout);
/* NULL is allowed. */
void weft_layout_drop(struct weft_layout *layout);

/* These three return -FI_EOVERFLOW if `count` copies are too many. */
int weft_layout_shape(const struct weft_layout *layout, size_t count,
		      struct weft_shape *shape);
/* The range touched, from the base, and the data bytes in it. */
int weft_layout_span(const struct weft_layout *layout, size_t count,
		     int64_t *low, uint64_t *length, size_t *bytes);
/* Takes a reference, unless the result is one piece and so a plain buffer. */
int weft_buffer_set_layout(struct weft_buffer *buffer, void *base,
			   struct weft_layout *layout, size_t count);

/* The layout for a peer, or NULL if it is past the limits above. */
const void *weft_layout_encoding(const struct weft_layout *layout,
				 size_t *length);
/* Fills in the encoding of a new layout. */
int weft_layout_encode(struct weft_layout *layout);
/* `encoding` may be anything.  The result has no encoding of its own. */
int weft_layout_decode(const void *encoding, size_t length,
		       struct weft_layout **layout, char *why);

#endif
