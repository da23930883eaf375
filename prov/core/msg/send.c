#include "msg/send.h"

#include "base/log.h"
#include "ep/addr.h"
#include "ep/completion.h"
#include "ep/credit.h"
#include "ep/delivery.h"
#include "ep/frame.h"
#include "ep/park.h"
#include "ep/progress.h"
#include "ep/reply.h"
#include "rndv/rndv.h"

static struct weft_header header_of(const struct weft_op *op,
				    enum weft_frame_type type,
				    unsigned int flags)
{
	if (unlikely(op->flags & FI_COLLECTIVE))
		flags |= WEFT_WIRE_COLLECTIVE;
	return weft_frame(type, flags | weft_send_wire_flags(op->flags),
			  weft_op_id(op), op->send.tag, op->send.data);
}

static void number(struct weft_op *op)
{
	weft_peer_count_send(op->peer, op->buffer.length);
	op->seq = op->peer->stream.sent;
}

static int send_eagerly(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	bool ack = weft_send_needs_ack(peer, op->flags);
	size_t length = op->buffer.length;
	struct weft_payload load = {
		.buffer = &op->buffer, .least = length, .length = length};
	int ret;

	if (ack && !weft_reply_has_room(peer, 0))
		return WEFT_WAIT;
	ret = weft_frame_send_buffer(
		peer,
		header_of(op, WEFT_FRAME_MESSAGE, ack ? WEFT_WIRE_ACK : 0),
		&load);
	if (ret == WEFT_RETRY)
		return ret;
	if (ret) {
		weft_op_finish(op, ret);
		return WEFT_DONE;
	}
	weft_credit_spend(peer, length);
	number(op);
	if (!ack) {
		weft_delivery_complete(op);
		return WEFT_DONE;
	}
	if (!op->counted)
		weft_cancel_track(peer->ep, op);
	weft_reply_await(op, WEFT_VIA_MESSAGE);
	return WEFT_DONE;
}

/* Puts it aside, so that one-sided operations pass: the peer may be waiting for
 * one before it posts its receives. */
static int block(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	if (op->queue == &peer->blocked)
		return WEFT_WAIT;
	weft_op_move(op, &peer->blocked);
	peer->fast.send_below = 0;
	return WEFT_DONE;
}

static int start(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	struct weft_quota *quota = &peer->conn.quotas[WEFT_QUOTA_RTS];
	size_t length = op->buffer.length;
	bool inject = op->flags & FI_INJECT;
	int ret;

	if (unlikely(!TAILQ_EMPTY(&peer->blocked)) &&
	    op->queue != &peer->blocked)
		return block(op);
	if ((inject || length <= peer->conn.eager_limit) &&
	    !(op->flags & FI_MATCH_COMPLETE)) {
		if (weft_credit_covers(peer, length, inject))
			return send_eagerly(op);
		if (!peer->conn.credit.peer_full)
			return WEFT_WAIT;
	}
	if (unlikely(!weft_quota_covers(quota)))
		return quota->refused ? block(op) : WEFT_WAIT;
	ret = weft_rndv_send_rts(op, header_of(op, WEFT_FRAME_RTS, 0), NULL);
	if (!ret) {
		quota->used++;
		number(op);
		weft_queue_begin(op, WEFT_VIA_MESSAGE, &peer->inflight);
	}
	return ret;
}

static void complete(struct weft_op *op, int status)
{
	if (likely(!status))
		weft_complete_tx_op(op->peer->ep, op);
	else
		weft_complete_tx_error(op, status, NULL);
}

static bool cancel(struct weft_ep *ep, struct weft_op *op)
{
	if (op->rndv.role == WEFT_ROLE_SOURCE)
		weft_park_send(
			op->peer,
			weft_frame(WEFT_FRAME_CANCEL, 0, weft_op_id(op), 0, 0),
			NULL, 0);
	weft_cancel_op(op);
	return true;
}

const struct weft_op_type weft_send_type = {
	.kind = WEFT_OP_SEND,
	.name = "a send",
	.start = start,
	.complete = complete,
	.cancel = cancel,
};

static void complete_owned(struct weft_op *op, int status)
{
	if (status)
		weft_complete_tx_error(op, status, NULL);
	else
		weft_complete_owned_tx(op, 0, NULL);
}

static const struct weft_op_type owned_type = {
	.kind = WEFT_OP_SEND,
	.name = "a send",
	.start = start,
	.complete = complete_owned,
	.cancel = cancel,
};

/* An inject is queued only behind what may take the application's help to end.
 * Otherwise it is refused, so that copies do not pile up. */
static bool may_queue(const struct weft_op *op)
{
	const struct weft_op *first = TAILQ_FIRST(&op->peer->pending);

	return !weft_peer_is_connected(op->peer) || op->peer->conn.parking ||
	       op->flags & (FI_FENCE | FI_MATCH_COMPLETE) ||
	       (first &&
		(first->kind != WEFT_OP_SEND || first->flags & FI_FENCE));
}

static bool try_inject(struct weft_op *op)
{
	return weft_queue_is_clear(op->peer) &&
	       TAILQ_EMPTY(&op->peer->blocked) &&
	       weft_credit_covers(op->peer, op->buffer.length, true) &&
	       send_eagerly(op) == WEFT_DONE;
}

static int post(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	int ret = op->flags & FI_INJECT ? weft_op_copy_buffer(op) : 0;

	if (ret) {
		weft_op_free(peer->ep, op);
		return ret;
	}
	if (op->flags & FI_INJECT)
		peer->backlog.injected += op->buffer.length;
	weft_queue_post(op);
	return 0;
}

static int inject(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	int ret;

	if (try_inject(op))
		return 0;
	weft_progress(peer->ep);
	if (try_inject(op))
		return 0;
	/* The poll may have found the peer gone. */
	ret = weft_peer_is_connected(peer) ? weft_backlog_admit(peer)
					   : -FI_EAGAIN;
	if (!ret)
		return post(op);
	weft_op_free(peer->ep, op);
	return ret;
}

static int refuse_datagram(size_t length)
{
	weft_warn("a datagram holds up to %d bytes, not %zu", WEFT_DATAGRAM_MAX,
		  length);
	return -FI_EMSGSIZE;
}

int weft_send_post(struct weft_ep *ep, const struct weft_send *send,
		   struct weft_buffer *buffer)
{
	struct weft_peer *peer;
	struct weft_op *op = NULL;
	int ret = unlikely(ep->datagram) && buffer->length > WEFT_DATAGRAM_MAX
			  ? refuse_datagram(buffer->length)
			  : weft_ep_get_peer(ep, send->to, &peer);

	if (!ret)
		ret = weft_queue_admit(peer);
	if (!ret)
		ret = weft_ep_classify(ep, buffer);
	if (!ret)
		op = weft_op_new(peer, send->flags & WEFT_OWNED
					       ? &owned_type
					       : &weft_send_type);
	if (!op) {
		weft_buffer_finish(buffer);
		return ret ? ret : -FI_ENOMEM;
	}
	op->flags = send->flags | FI_SEND;
	if (unlikely(ep->datagram))
		op->flags &= ~FI_MATCH_COMPLETE;
	if (unlikely(ep->orders_sends))
		weft_queue_order(op, false);
	op->context = send->context;
	op->send.tag = send->tag;
	op->send.data = send->data;
	op->buffer = *buffer;
	return op->flags & FI_INJECT && !may_queue(op) ? inject(op) : post(op);
}

int weft_send_collective(struct weft_peer *peer, uint64_t tag, uint64_t data,
			 const void *bytes, size_t length,
			 struct weft_owner *owner)
{
	struct weft_op *op;

	if (!weft_peer_is_connected(peer))
		weft_ep_connect(peer);
	op = weft_op_new(peer, &owned_type);
	if (!op)
		return -FI_ENOMEM;
	op->flags = FI_COLLECTIVE | FI_SEND | WEFT_OWNED;
	op->context = owner;
	op->send.tag = tag;
	op->send.data = data;
	weft_buffer_set(&op->buffer, bytes, length);
	weft_queue_post(op);
	return 0;
}
