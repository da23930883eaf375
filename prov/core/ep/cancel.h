/* fi_cancel. */
#ifndef WEFT_EP_CANCEL_H
#define WEFT_EP_CANCEL_H

#include "ep/ep.h"

/* Returns whether something had that context. */
bool weft_cancel(struct weft_ep *ep, void *context);

/* Whether it is one of that direction, and may touch the application's memory.
 */
bool weft_op_uses_buffer(const struct weft_op *op,
			 enum weft_direction direction);
/* Cancels all such that have a peer.  Their context has closed. */
void weft_cancel_all(struct weft_ep *ep, enum weft_direction direction);

/* For weft_op_type.cancel.  The next operation with the same context, or NULL.
 */
struct weft_op *weft_cancel_next(const struct weft_op *op);
/* Ends one that has a peer: now if it has not started, and otherwise soon. */
void weft_cancel_op(struct weft_op *op);

void weft_cancel_index(struct weft_ep *ep, struct weft_op *op);

/* Call for each operation of the application's that begins to wait. */
WEFT_INLINE void weft_cancel_track(struct weft_ep *ep, struct weft_op *op)
{
	if (unlikely(ep->cancel.index_posts_left))
		weft_cancel_index(ep, op);
}

/* For one whose by_context.key is set. */
void weft_cancel_forget(struct weft_ep *ep, struct weft_op *op);

/* Acts on the cancellations that peers leave unanswered, and sets
 * ep->cancel.due. */
void weft_cancel_check(struct weft_ep *ep, uint64_t now);

#endif
