/* Kinds that offer only copy calls: the application's, and Vector Engines. */
#ifndef WEFT_MEMORY_CUSTOM_H
#define WEFT_MEMORY_CUSTOM_H

#include "memory/kind.h"

void weft_custom_init(struct weft_custom *custom,
		      const struct fi_weft_kind *calls);

/* Hands a move to `visit` in batches of blocks, with the packed bytes of each
 * batch, until that fails. */
int weft_view_visit(const struct weft_view *view, const struct weft_move *move,
		    int (*visit)(void *context, const struct weft_move *packed,
				 const struct iovec *blocks, size_t count),
		    void *context);

/* For a pointer with bit 63 set.  Fails unless libveo knows it. */
int weft_vector_engine_find(const void *memory, struct weft_kind **kind);

#endif
