#include "protocol/send.h"

#include "protocol/cancel.h"
#include "protocol/progress.h"
#include "protocol/transfer.h"

static struct weft_header header_of(const struct weft_op *op,
				    enum weft_frame_type type,
				    unsigned int flags)
{
	return weft_frame(type, flags | weft_send_wire_flags(op->flags),
			  op->pooled.id, op->match.tag, op->event.data);
}

static void number(struct weft_op *op)
{
	weft_tally(&op->channel->tally.sends, op->buffer.length);
	op->number = weft_stream_sent(op->channel);
}

static int send_eagerly(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	bool ack = weft_send_needs_ack(channel, op->flags);
	size_t length = op->buffer.length;
	struct weft_load load = {
		.buffer = &op->buffer, .least = length, .length = length};
	int ret;

	if (ack && !weft_reply_has_room(channel, 0))
		return WEFT_WAIT;
	ret = weft_emit_load(
		channel,
		header_of(op, WEFT_FRAME_MESSAGE, ack ? WEFT_WIRE_ACK : 0),
		&load);
	if (ret == WEFT_RETRY)
		return ret;
	if (ret) {
		weft_op_finish(op, ret);
		return WEFT_DONE;
	}
	channel->spent += weft_credit_cost(length);
	number(op);
	if (!ack) {
		weft_stream_complete(op);
		return WEFT_DONE;
	}
	if (!op->counted)
		weft_cancel_note(channel->engine, op);
	weft_reply_await(op, WEFT_WAY_MESSAGE);
	return WEFT_DONE;
}

/* Puts it aside, so that one-sided operations pass: the peer may be waiting for
 * one before it posts its receives. */
static int hold(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;

	if (op->queue == &channel->held)
		return WEFT_WAIT;
	weft_op_move(op, &channel->held);
	weft_channel_close_quick_path(channel);
	return WEFT_DONE;
}

int weft_send_start(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	struct weft_quota *quota = &channel->quotas[WEFT_OFFERS];
	size_t length = op->buffer.length;
	bool inject = op->flags & FI_INJECT;
	int ret;

	if (unlikely(!TAILQ_EMPTY(&channel->held)) &&
	    op->queue != &channel->held)
		return hold(op);
	if ((inject || length <= channel->eager_limit) &&
	    !(op->flags & FI_MATCH_COMPLETE)) {
		if (weft_credit_covers(channel, length, inject))
			return send_eagerly(op);
		if (!channel->peer_full)
			return WEFT_WAIT;
	}
	if (unlikely(!weft_quota_covers(quota)))
		return quota->refused ? hold(op) : WEFT_WAIT;
	ret = weft_transfer_offer(op, header_of(op, WEFT_FRAME_OFFER, 0));
	if (!ret) {
		quota->used++;
		number(op);
		weft_channel_begin(op, WEFT_WAY_MESSAGE, &channel->inflight);
	}
	return ret;
}

/* An inject is queued only behind what may take the application's help to end.
 * Otherwise it is refused, so that copies do not pile up. */
static bool may_queue(const struct weft_op *op)
{
	const struct weft_op *first = TAILQ_FIRST(&op->channel->posted);

	return !weft_channel_is_ready(op->channel) ||
	       op->flags & (FI_FENCE | FI_MATCH_COMPLETE) ||
	       (first &&
		(first->kind != WEFT_OP_SEND || first->flags & FI_FENCE));
}

static bool try_inject(struct weft_op *op)
{
	return weft_channel_is_clear(op->channel) &&
	       TAILQ_EMPTY(&op->channel->held) &&
	       weft_credit_covers(op->channel, op->buffer.length, true) &&
	       send_eagerly(op) == WEFT_DONE;
}

static int post(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	int ret = op->flags & FI_INJECT ? weft_op_copy_buffer(op) : 0;

	if (ret) {
		weft_op_free(channel->engine, op);
		return ret;
	}
	if (op->flags & FI_INJECT)
		channel->backlog.injected += op->buffer.length;
	weft_channel_post(op);
	return 0;
}

static int inject(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	int ret;

	if (try_inject(op))
		return 0;
	weft_progress(channel->engine);
	if (try_inject(op))
		return 0;
	/* The poll may have found the peer gone. */
	ret = weft_channel_is_ready(channel) ? weft_backlog_admit(channel)
					     : -FI_EAGAIN;
	if (!ret)
		return post(op);
	weft_op_free(channel->engine, op);
	return ret;
}

int weft_send_post(struct weft_engine *engine, const struct weft_send *send,
		   struct weft_buffer *buffer)
{
	struct weft_channel *channel;
	struct weft_op *op = NULL;
	int ret = weft_engine_channel(engine, send->to, &channel);

	if (!ret)
		ret = weft_channel_admit(channel);
	if (!ret)
		ret = weft_engine_classify(engine, buffer);
	if (!ret)
		op = weft_op_new(channel, WEFT_OP_SEND);
	if (!op) {
		weft_buffer_finish(buffer);
		return ret ? ret : -FI_ENOMEM;
	}
	op->flags = send->flags | FI_SEND;
	op->context = send->context;
	op->match.tag = send->tag;
	op->event.data = send->data;
	op->buffer = *buffer;
	return op->flags & FI_INJECT && !may_queue(op) ? inject(op) : post(op);
}
