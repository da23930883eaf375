/*
 * A peer's operations, from their posting to their completion.
 *
 *   pending --+--> unacked     an eager send, until it is safe
 *     |       +--> awaiting    a request in one frame, until its REPLY
 *   blocked   +--> inflight    a rendezvous, or a call of the transport's
 *                    |
 *                  unflushed --> flushing    a put, until it is visible
 *
 * The parts of a rendezvous wait in `active` for the transport to have room.
 */
#ifndef WEFT_EP_QUEUE_H
#define WEFT_EP_QUEUE_H

#include "ep/cancel.h"
#include "ep/nudge.h"

/* An initialiser that lists all of a peer's queues of operations. */
#define WEFT_PEER_QUEUES(peer)                                                 \
	{                                                                      \
		&(peer)->awaiting, &(peer)->flushing, &(peer)->unflushed,      \
			&(peer)->inflight, &(peer)->active, &(peer)->unacked,  \
			&(peer)->blocked, &(peer)->pending                     \
	}

void weft_queue_init(struct weft_peer *peer);

/* Makes a free operation as weft_op_new does. */
WEFT_INLINE void weft_op_init(struct weft_op *op, struct weft_peer *peer,
			      const struct weft_op_type *type)
{
	op->type = type;
	op->kind = type->kind;
	op->peer = peer;
	op->flags = 0;
	op->posted_age = peer->ep->async.age;
	weft_buffer_set(&op->buffer, NULL, 0);
}

/* Whether the next operation posted may start at once. */
static inline bool weft_queue_is_clear(const struct weft_peer *peer)
{
	return weft_peer_is_connected(peer) && TAILQ_EMPTY(&peer->pending) &&
	       STAILQ_EMPTY(&peer->conn.deferred) && !peer->conn.parking;
}

/* Has weft_queue_push called by the end of the next poll. */
void weft_peer_schedule(struct weft_peer *peer);
void weft_peer_unschedule(struct weft_peer *peer);
/* Hands the transport whatever can go.  Returns how much went. */
int weft_queue_push(struct weft_peer *peer);

/* Something has happened that a posted operation may have waited for. */
static inline void weft_queue_resume(struct weft_peer *peer)
{
	if (unlikely(!TAILQ_EMPTY(&peer->pending)))
		weft_peer_schedule(peer);
}

/* Makes sure that there is room for another operation, and that the peer is
 * connected or connecting.  If that fails, the operation's completion says so.
 */
int weft_queue_admit(struct weft_peer *peer);

/* Counts an operation of the application's against the peer's limits. */
WEFT_INLINE void weft_queue_count(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	op->counted = true;
	peer->op_count++;
	peer->inject_count += !!(op->flags & FI_INJECT);
	weft_cancel_track(peer->ep, op);
	if (weft_op_is_rma(op)) {
		peer->rma_count++;
		peer->ep->tx.rma_count++;
	}
}

/* Under ep->orders_sends, for each new operation: fences a send after RMA, or
 * RMA after a send, if that order was asked for. */
void weft_queue_order(struct weft_op *op, bool rma);

/* Counts it, and starts it or queues it. */
void weft_queue_post(struct weft_op *op);

/* Counts it as started, and moves it to `queue`. */
WEFT_INLINE void weft_queue_begin(struct weft_op *op, enum weft_via via,
				  struct weft_ops *queue)
{
	op->via = via;
	op->peer->started[via]++;
	weft_op_move(op, queue);
	weft_nudge_note(op->peer);
}

/* Puts a started operation back at the front of `pending`. */
void weft_queue_restart(struct weft_op *op);
/* Asks for a reply to the messages sent since the last time. */
int weft_queue_ping(struct weft_peer *peer);
/* Ends every operation that the peer holds. */
void weft_queue_abandon(struct weft_peer *peer, int status);

static inline bool weft_queue_has_rma_started(const struct weft_peer *peer)
{
	return peer->started[WEFT_VIA_FRAMES] || peer->started[WEFT_VIA_NATIVE];
}

static inline bool weft_op_is_unstarted(const struct weft_op *op)
{
	return op->queue == &op->peer->pending ||
	       op->queue == &op->peer->blocked;
}

#endif
