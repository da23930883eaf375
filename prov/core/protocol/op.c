#include "protocol/op.h"

#include "memory/layout.h"
#include "protocol/cancel.h"
#include "protocol/grant.h"
#include "protocol/receive.h"
#include "protocol/target.h"
#include "protocol/use.h"

struct weft_op *weft_op_new(struct weft_channel *channel,
			    enum weft_op_kind kind)
{
	struct weft_op *op = weft_pool_get(&channel->engine->ops);

	if (unlikely(!op))
		return NULL;
	op->kind = kind;
	op->channel = channel;
	op->flags = 0;
	op->born = channel->engine->age;
	weft_buffer_set(&op->buffer, NULL, 0);
	return op;
}

struct weft_op *weft_op_find(struct weft_channel *channel, uint64_t id,
			     enum weft_role role)
{
	struct weft_op *op =
		id > UINT32_MAX
			? NULL
			: weft_pool_find(&channel->engine->ops, (uint32_t)id);

	return op && op->channel == channel && op->role == role ? op : NULL;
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

void weft_op_conceal(struct weft_op *op)
{
	const struct weft_route *route = op->channel->peer.route;

	if (op->exposed)
		route->ops.conceal(route->iface, op->exposed);
	op->exposed = NULL;
}

static void release_holdings(struct weft_op *op)
{
	const struct weft_route *route = op->channel->peer.route;

	weft_op_conceal(op);
	if (op->unpacked)
		route->ops.release(route->iface, op->unpacked);
	if (op->grant)
		weft_grant_drop(op->channel, op->grant);
	if (op->use)
		op->use->users--;
	weft_layout_drop(op->shape);
}

void weft_op_free(struct weft_engine *engine, struct weft_op *op)
{
	weft_op_move(op, NULL);
	weft_buffer_finish(&op->buffer);
	if (unlikely(op->by_context.key))
		weft_cancel_forget(engine, op);
	if (unlikely(op->copy && op->copy != op->small))
		free(op->copy);
	if (unlikely(op->exposed || op->unpacked || op->grant || op->use ||
		     op->shape))
		release_holdings(op);
	memset(&op->channel, 0,
	       sizeof(*op) - offsetof(struct weft_op, channel));
	weft_pool_put(&engine->ops, &op->pooled);
}

void weft_op_report(struct weft_op *op, int status)
{
	struct weft_channel *channel = op->channel;

	if (likely(!status)) {
		weft_complete_tx(channel->engine, op->flags & WEFT_KIND_FLAGS,
				 op->flags & FI_COMPLETION, op->context);
		return;
	}
	if (op->kind != WEFT_OP_SEND && status != -FI_ECANCELED)
		channel->one_sided_error = channel->engine->one_sided_error =
			status;
	weft_complete_tx_error(op, status);
}

static void finish_piece(struct weft_op *group, int status)
{
	if (!group->status)
		group->status = status;
	if (--group->parts)
		return;
	weft_op_report(group, group->status);
	weft_op_free(group->channel->engine, group);
}

static void uncount(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;

	channel->pending--;
	if (op->flags & FI_INJECT) {
		channel->copies--;
		if (op->kind == WEFT_OP_SEND)
			channel->backlog.injected -= op->buffer.length;
	}
	if (weft_op_is_one_sided(op)) {
		channel->one_sided--;
		channel->engine->one_sided--;
	}
}

/* Tells whoever waits for it. */
static void conclude(struct weft_op *op, int status)
{
	if (op->counted)
		uncount(op);
	for (; op->repeats; op->repeats--) {
		op->merged = true;
		weft_op_report(op, status);
	}
	if (op->kind == WEFT_OP_RECEIVE)
		weft_receive_report(op->channel->engine, op, status);
	else if (likely(op->kind <= WEFT_OP_ATOMIC && !op->parent))
		weft_op_report(op, status);
	else if (op->kind <= WEFT_OP_ATOMIC)
		finish_piece(op->parent, status);
	else if (op->kind == WEFT_OP_SERVE)
		weft_target_served(op, status);
	else if (op->kind == WEFT_OP_MARKER)
		--*(size_t *)op->context;
}

void weft_op_detach(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;

	weft_buffer_finish(&op->buffer);
	weft_op_conceal(op);
	conclude(op, -FI_ECANCELED);
	op->detached = true;
	op->parent = NULL;
	op->paced = 0;
	op->status = -FI_EREMOTEIO; /* for the peer */
	/* A reply has somewhere to go. */
	weft_buffer_set(&op->buffer,
			op->queue == &channel->awaiting
				? channel->engine->bounce
				: NULL,
			op->buffer.length);
}

void weft_op_finish(struct weft_op *op, int status)
{
	struct weft_channel *channel = op->channel;
	int finished = weft_buffer_finish(&op->buffer);

	status = status ? status : finished;
	if (unlikely(status) && op->cancelled_at)
		status = -FI_ECANCELED;
	if (op->way)
		channel->started[op->way]--;
	/* The peer has answered it, and so has all before it. */
	if (op->way == WEFT_WAY_MESSAGE &&
	    channel->peer.state != WEFT_PEER_FAILED)
		weft_stream_acknowledge(channel, op->number);
	if (likely(!op->detached))
		conclude(op, status);
	weft_op_free(channel->engine, op);
	weft_channel_resume(channel);
}
