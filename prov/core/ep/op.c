#include "ep/op.h"

#include "ep/delivery.h"
#include "ep/queue.h"
#include "ep/registration.h"

struct weft_op *weft_op_new(struct weft_peer *peer,
			    const struct weft_op_type *type)
{
	struct weft_op *op = weft_pool_get(&peer->ep->tx.base.ops);

	if (likely(op))
		weft_op_init(op, peer, type);
	return op;
}

static struct weft_pool *pool_of(struct weft_ep *ep, bool receives)
{
	return receives ? &ep->rx.base.ops : &ep->tx.base.ops;
}

struct weft_op *weft_op_find(struct weft_peer *peer, uint64_t id,
			     enum weft_role role)
{
	struct weft_op *op = id > UINT32_MAX
				     ? NULL
				     : weft_pool_find(pool_of(peer->ep, id & 1),
						      (uint32_t)id >> 1);

	return op && op->peer == peer && op->rndv.role == role ? op : NULL;
}

int weft_op_make_room(struct weft_op *op, size_t size)
{
	op->copy = size <= sizeof(op->small) ? op->small : malloc(size);
	return op->copy ? 0 : -FI_ENOMEM;
}

int weft_op_copy_buffer(struct weft_op *op)
{
	size_t length = op->buffer.length;
	int ret = weft_op_make_room(op, length);

	if (!ret && weft_buffer_is_plain(&op->buffer))
		weft_copy(op->copy, weft_buffer_base(&op->buffer), length);
	else if (!ret)
		ret = weft_buffer_read(&op->buffer, 0, op->copy, length);
	weft_buffer_finish(&op->buffer);
	weft_buffer_set(&op->buffer, op->copy, length);
	return ret;
}

void weft_op_deregister(struct weft_op *op)
{
	struct weft_registration *each;

	while ((each = op->rndv.exposed)) {
		op->rndv.exposed = each->next_piece;
		weft_registration_put(each);
	}
}

WEFT_INLINE void free_op(struct weft_ep *ep, struct weft_op *op)
{
	weft_op_move(op, NULL);
	weft_buffer_finish(&op->buffer);
	if (unlikely(op->by_context.key))
		weft_cancel_forget(ep, op);
	if (unlikely(op->copy && op->copy != op->small))
		free(op->copy);
	if (unlikely(op->rndv.exposed))
		weft_op_deregister(op);
	if (op->type->release)
		op->type->release(op);
	memset(&op->peer, 0, sizeof(*op) - offsetof(struct weft_op, peer));
	weft_pool_put(pool_of(ep, op->kind == WEFT_OP_RECV), &op->pooled);
}

void weft_op_free(struct weft_ep *ep, struct weft_op *op)
{
	free_op(ep, op);
}

WEFT_INLINE void uncount(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	peer->op_count--;
	if (op->flags & FI_INJECT) {
		peer->inject_count--;
		if (op->kind == WEFT_OP_SEND)
			peer->backlog.injected -= op->buffer.length;
	}
	if (weft_op_is_rma(op)) {
		peer->rma_count--;
		peer->ep->tx.rma_count--;
	}
}

WEFT_INLINE void complete(struct weft_op *op, int status)
{
	if (op->counted)
		uncount(op);
	for (; op->repeats; op->repeats--) {
		op->merged = true;
		op->type->complete(op, status);
	}
	if (op->type->complete)
		op->type->complete(op, status);
}

void weft_op_detach(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	weft_buffer_finish(&op->buffer);
	weft_op_deregister(op);
	complete(op, -FI_ECANCELED);
	op->detached = true;
	op->parent = NULL;

	op->status = -FI_EREMOTEIO; /* for the peer */
	/* A reply has somewhere to go. */
	weft_buffer_set(&op->buffer,
			op->queue == &peer->awaiting ? peer->ep->bounce : NULL,
			op->buffer.length);
}

void weft_op_finish(struct weft_op *op, int status)
{
	struct weft_peer *peer = op->peer;
	int finished = weft_buffer_finish(&op->buffer);

	status = status ? status : finished;
	if (unlikely(status) && op->cancelled_at)
		status = -FI_ECANCELED;
	if (op->via)
		peer->started[op->via]--;
	/* The peer has answered it, and so has all before it. */
	if (op->via == WEFT_VIA_MESSAGE && peer->state != WEFT_PEER_FAILED)
		weft_delivery_acknowledge(peer, op->seq);
	if (likely(!op->detached))
		complete(op, status);
	free_op(peer->ep, op);
	weft_queue_resume(peer);
}
