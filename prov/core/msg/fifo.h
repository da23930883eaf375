/*
 * Receives that are matched in the order of posting.
 *
 * Messages mostly come in that order.  So a plain receive first waits in an
 * array, where it costs no operation and no hashing, and a message that the
 * tables of match.h do not take tries the oldest there.  Whatever else must
 * look at the posted receives first *spills* the array into those tables, whose
 * receives are therefore always the older.
 */
#ifndef WEFT_MSG_FIFO_H
#define WEFT_MSG_FIFO_H

#include "ep/ep.h"

WEFT_INLINE bool weft_fifo_is_empty(const struct weft_recv_fifo *fifo)
{
	return fifo->head == fifo->tail;
}

/* Whether it matches the message, and holds all of it. */
WEFT_INLINE bool weft_plain_recv_takes(const struct weft_plain_recv *receive,
				       const struct weft_peer *peer,
				       uint64_t tag, size_t length)
{
	return (likely(receive->tag == tag) ||
		!((receive->tag ^ tag) & ~receive->ignore)) &&
	       likely(receive->source == peer || !receive->source) &&
	       likely(length <= receive->length);
}

/* Those before `head` have been matched.  An empty array starts over, so that
 * it stays in the cache. */
WEFT_INLINE void weft_fifo_advance(struct weft_recv_fifo *fifo,
				   struct weft_plain_recv *head)
{
	if (head == fifo->tail)
		head = fifo->tail = fifo->entries;
	fifo->head = head;
}

/* `tail` has reached `end`.  Returns whether there is room now. */
bool weft_fifo_make_room(struct weft_ep *ep, struct weft_matcher *matcher);

void weft_fifo_spill_slow(struct weft_ep *ep, struct weft_matcher *matcher);

/* A receive for which there is no memory ends with FI_ENOMEM. */
WEFT_INLINE void weft_fifo_spill(struct weft_ep *ep,
				 struct weft_matcher *matcher)
{
	if (!weft_fifo_is_empty(&matcher->fifo))
		weft_fifo_spill_slow(ep, matcher);
}

void weft_fifo_spill_all(struct weft_ep *ep);

#endif
