#include "ep/queue.h"

#include "ep/delivery.h"
#include "ep/frame.h"
#include "ep/native.h"
#include "ep/progress.h"
#include "ep/reply.h"
#include "ep/standby.h"

enum {
	START_BATCH = 256,
	/* A transport may copy a part then and there.  Meanwhile the peer's
	 * frames go unread, and once they fill its room it stops copying. */
	PART_BATCH = 4,
};

void weft_queue_init(struct weft_peer *peer)
{
	struct weft_ops *queues[] = WEFT_PEER_QUEUES(peer);

	for (size_t i = 0; i < weft_count(queues); i++)
		TAILQ_INIT(queues[i]);
}

void weft_peer_schedule(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;

	if (peer->scheduled || !peer->conn.handle)
		return;
	peer->scheduled = true;
	TAILQ_INSERT_TAIL(&ep->tx.scheduled, peer, scheduled_link);
	ep->tx.scheduled_count++;
	ep->work |= WEFT_WORK_SCHEDULED;
	weft_progress_need_poll(ep);
}

void weft_peer_unschedule(struct weft_peer *peer)
{
	if (!peer->scheduled)
		return;
	TAILQ_REMOVE(&peer->ep->tx.scheduled, peer, scheduled_link);
	peer->ep->tx.scheduled_count--;
	peer->scheduled = false;
}

static const struct weft_op_type ping_type = {.kind = WEFT_OP_PING,
					      .name = "a fence"};

int weft_queue_ping(struct weft_peer *peer)
{
	struct weft_op *ping;

	if (peer->stream.sent <=
	    weft_max(peer->stream.pinged, peer->stream.acknowledged))
		return WEFT_DONE;
	if (!weft_reply_has_room(peer, 0))
		return WEFT_WAIT;
	ping = weft_op_new(peer, &ping_type);
	if (!ping)
		return WEFT_RETRY;
	peer->stream.pinged = ping->seq = peer->stream.sent;
	weft_frame_send_control(peer, weft_frame(WEFT_FRAME_PING, 0, 0, 0, 0),
				NULL, 0);
	weft_reply_await(ping, WEFT_VIA_MESSAGE);
	return WEFT_DONE;
}

void weft_queue_order(struct weft_op *op, bool rma)
{
	struct weft_peer *peer = op->peer;

	if (peer->last_was_rma != rma && peer->ep->follows_other_kind[rma] &&
	    !(op->flags & FI_FENCE))
		op->flags |= FI_FENCE | WEFT_ORDERED;
	peer->last_was_rma = rma;
}

static bool is_fenced_in(const struct weft_op *op)
{
	const struct weft_peer *peer = op->peer;

	if (!(op->flags & WEFT_ORDERED))
		return peer->started[WEFT_VIA_MESSAGE] ||
		       !TAILQ_EMPTY(&peer->blocked) ||
		       weft_queue_has_rma_started(peer);
	return weft_op_is_rma(op)
		       ? peer->awaiting_count || !TAILQ_EMPTY(&peer->blocked)
		       : weft_queue_has_rma_started(peer);
}

static int pass_fence(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	/* A native call could overtake messages that have completed here. */
	int ret = weft_op_is_rma(op) ? weft_queue_ping(peer) : 0;

	if (ret)
		return ret;
	if (is_fenced_in(op))
		return WEFT_WAIT;
	op->flags &= ~FI_FENCE;
	return WEFT_DONE;
}

static int start(struct weft_op *op)
{
	int ret = unlikely(op->flags & FI_FENCE) ? pass_fence(op) : WEFT_DONE;

	return unlikely(ret) ? ret : op->type->start(op);
}

/* These two return whether to come back without being told to. */
static bool push_queue(struct weft_peer *peer, struct weft_ops *queue,
		       int *moved)
{
	for (int n = 0; n < START_BATCH; n++) {
		struct weft_op *op = TAILQ_FIRST(queue);
		int ret;

		if (!op || !STAILQ_EMPTY(&peer->conn.deferred))
			return false;
		ret = start(op);
		if (ret)
			return ret == WEFT_RETRY;
		++*moved;
	}
	return true;
}

static bool push_active(struct weft_peer *peer, int *moved)
{
	for (int n = 0, parts = 0; n < START_BATCH; n++) {
		struct weft_op *op = TAILQ_FIRST(&peer->active);

		if (!op || !STAILQ_EMPTY(&peer->conn.deferred))
			return false;
		if ((op->kind == WEFT_OP_GET || op->kind == WEFT_OP_PUT) &&
		    parts++ == PART_BATCH)
			break;
		if (op->type->step(op, moved))
			break;
	}
	return true;
}

int weft_queue_push(struct weft_peer *peer)
{
	bool again = false;
	int moved = 0;

	if (peer->state >= WEFT_PEER_DRAINING)
		return 0;
	if (unlikely(!STAILQ_EMPTY(&peer->conn.deferred)))
		moved = weft_frame_send_deferred(peer);
	weft_reply_flush(peer);
	if (weft_peer_is_connected(peer)) {
		if (unlikely(!TAILQ_EMPTY(&peer->blocked)))
			again |= push_queue(peer, &peer->blocked, &moved);
		if (likely(!peer->conn.parking))
			again |= push_queue(peer, &peer->pending, &moved);
		/* A sender's own queue moves at its own pace, but the peer
		 * waits for the parts of a rendezvous. */
		if (!TAILQ_EMPTY(&peer->active)) {
			weft_standby_count_request(peer->ep);
			again |= push_active(peer, &moved);
		}
		if (!TAILQ_EMPTY(&peer->unflushed))
			again |= weft_native_flush(peer) == WEFT_RETRY;
		if (!TAILQ_EMPTY(&peer->unacked))
			again |= weft_delivery_push(peer, &moved);
	}
	if (moved)
		weft_nudge_note(peer);
	weft_peer_update_fast(peer);
	if (again || !STAILQ_EMPTY(&peer->conn.deferred))
		weft_peer_schedule(peer);
	return moved;
}

int weft_queue_admit(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;

	if (unlikely(peer->op_count >= ep->tx.size)) {
		int ret = weft_backlog_admit(peer);

		if (ret) {
			weft_progress(ep);
			return ret;
		}
	}
	if (unlikely(!weft_peer_is_connected(peer)))
		weft_ep_connect(peer);
	return 0;
}

void weft_queue_post(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	weft_queue_count(op);
	/* Otherwise a queue, once begun, would last until the next poll. */
	if (unlikely(peer->scheduled) && !TAILQ_EMPTY(&peer->pending))
		weft_progress_push(peer->ep);
	if (likely(weft_queue_is_clear(peer)) && start(op) == WEFT_DONE)
		return;
	weft_op_move(op, &peer->pending);
	if (op == TAILQ_FIRST(&peer->pending))
		weft_nudge_note(peer);
	peer->fast.send_below = 0;
	weft_peer_schedule(peer);
}

void weft_queue_restart(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	peer->started[op->via]--;
	op->via = WEFT_VIA_NONE;
	weft_op_move(op, NULL);
	op->queue = &peer->pending;
	TAILQ_INSERT_HEAD(&peer->pending, op, link);
	peer->fast.send_below = 0;
	weft_peer_schedule(peer);
}

void weft_queue_abandon(struct weft_peer *peer, int status)
{
	struct weft_ops *queues[] = WEFT_PEER_QUEUES(peer);

	for (size_t i = 0; i < weft_count(queues); i++)
		while (!TAILQ_EMPTY(queues[i]))
			weft_op_finish(TAILQ_FIRST(queues[i]), status);

	peer->awaiting_count = peer->awaiting_bytes = 0;

	peer->backlog = (struct weft_backlog){0};
}
