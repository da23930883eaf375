/* Reading ahead and writing behind, for views that gain from larger moves. */
#ifndef WEFT_MEMORY_STAGE_H
#define WEFT_MEMORY_STAGE_H

#include "memory/kind.h"

enum {
	/* A shorter view is never staged. */
	WEFT_STAGE_MIN = 64 << 10
};

/* `length` is the whole view's. */
int weft_stage_move(struct weft_view *view, size_t length,
		    struct weft_move move);
/* Completes the writes and gives the staging buffers back. */
int weft_stage_finish(struct weft_view *view);
/* Every view of the kind is finished by now. */
void weft_stage_free_bufs(struct weft_kind *kind);

#endif
