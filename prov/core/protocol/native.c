#include "protocol/native.h"

#include "protocol/grant.h"
#include "protocol/transfer.h"

/* The data is visible, or the call has failed. */
static void settle(struct weft_op *op, int status)
{
	struct weft_channel *channel = op->channel;

	if (!weft_op_is_one_sided(op)) {
		weft_transfer_part_done(op, status);
	} else if (!status) {
		weft_tally(&channel->tally.native[op->kind == WEFT_OP_READ
							  ? WEFT_TALLY_READ
							  : WEFT_TALLY_WRITE],
			   op->buffer.length);
		weft_op_finish(op, 0);
	} else if (op->cancelled_at) {
		weft_op_finish(op, -FI_ECANCELED);
	} else {
		weft_grant_drop(channel, op->grant);
		op->grant = NULL;
		op->framed = true;
		weft_channel_restart(op);
	}
}

static void end_flush(struct weft_op *flush, int status)
{
	struct weft_channel *channel = flush->channel;

	weft_op_free(channel->engine, flush);
	while (!TAILQ_EMPTY(&channel->flushing))
		settle(TAILQ_FIRST(&channel->flushing), status);
	if (!TAILQ_EMPTY(&channel->unflushed))
		weft_channel_stir(channel);
}

void weft_native_complete(struct weft_op *op, int status)
{
	struct weft_channel *channel = op->channel;

	if (op->kind == WEFT_OP_FLUSH) {
		end_flush(op, status);
	} else if (op->kind == WEFT_OP_ATOMIC) {
		weft_native_atomic_complete(op, status);
	} else if (!status && weft_channel_ops(channel)->flush &&
		   (op->kind == WEFT_OP_WRITE || op->kind == WEFT_OP_PUT)) {
		weft_op_move(op, &channel->unflushed);
		weft_channel_stir(channel);
	} else {
		settle(op, status);
	}
}

int weft_native_move(const struct weft_rma *rma, bool put)
{
	struct weft_op *op = rma->op;
	struct weft_channel *channel = op->channel;
	const struct weft_transport_ops *ops = weft_channel_ops(channel);
	int ret = (put ? ops->put : ops->get)(channel->peer.conn, rma);

	if (ret == WEFT_RETRY)
		return ret;
	if (weft_op_is_one_sided(op))
		weft_channel_begin(op, WEFT_WAY_NATIVE, &channel->inflight);
	else
		weft_op_move(op, &channel->inflight);
	if (ret != WEFT_POSTED)
		weft_native_complete(op, ret);
	return WEFT_DONE;
}

int weft_native_flush(struct weft_channel *channel)
{
	struct weft_op *flush;
	int ret;

	if (!TAILQ_EMPTY(&channel->flushing))
		return WEFT_WAIT;
	flush = weft_op_new(channel, WEFT_OP_FLUSH);
	if (!flush)
		return WEFT_RETRY;
	ret = weft_channel_ops(channel)->flush(channel->peer.conn, flush);
	if (ret == WEFT_RETRY) {
		weft_op_free(channel->engine, flush);
		return ret;
	}
	weft_op_move(flush, &channel->inflight);
	while (!TAILQ_EMPTY(&channel->unflushed))
		weft_op_move(TAILQ_FIRST(&channel->unflushed),
			     &channel->flushing);
	if (ret != WEFT_POSTED)
		end_flush(flush, ret);
	return WEFT_DONE;
}
