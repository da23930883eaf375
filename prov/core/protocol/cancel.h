/* fi_cancel. */
#ifndef WEFT_PROTOCOL_CANCEL_H
#define WEFT_PROTOCOL_CANCEL_H

#include "protocol/engine.h"

void weft_cancel(struct weft_engine *engine, void *context);

void weft_cancel_index(struct weft_engine *engine, struct weft_op *op);

/* Call for each operation of the application's that begins to wait. */
WEFT_INLINE void weft_cancel_note(struct weft_engine *engine,
				  struct weft_op *op)
{
	if (unlikely(engine->index_life))
		weft_cancel_index(engine, op);
}

/* For one whose by_context.key is set. */
void weft_cancel_forget(struct weft_engine *engine, struct weft_op *op);

/* Acts on the cancellations that peers leave unanswered, and sets
 * engine->cancel_due. */
void weft_cancel_check(struct weft_engine *engine, uint64_t now);

#endif
