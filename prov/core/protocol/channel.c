#include "protocol/channel.h"

#include "protocol/cancel.h"
#include "protocol/native.h"
#include "protocol/progress.h"
#include "protocol/rma.h"
#include "protocol/send.h"
#include "protocol/transfer.h"

enum {
	START_BATCH = 256,
	/* A transport may copy a part then and there.  Meanwhile the peer's
	 * frames go unread, and once they fill its room it stops copying. */
	PART_BATCH = 4,
};

void weft_channel_update(struct weft_channel *channel)
{
	channel->quick_below = weft_channel_is_clear(channel) &&
					       TAILQ_EMPTY(&channel->held) &&
					       !channel->engine->exotic
				       ? channel->eager_limit + 1
				       : 0;
	channel->complete_below = weft_channel_completes_at_once(channel)
					  ? channel->quick_below
					  : 0;
	channel->source = channel->engine->caps & FI_SOURCE ? channel->address
							    : FI_ADDR_NOTAVAIL;
	channel->wary =
		channel->hearing && (channel->address != FI_ADDR_NOTAVAIL ||
				     !(channel->engine->caps & FI_SOURCE))
			? 0
			: UINT32_MAX;
}

void weft_channel_stir(struct weft_channel *channel)
{
	struct weft_engine *engine = channel->engine;

	if (channel->busy || !channel->peer.conn)
		return;
	channel->busy = true;
	TAILQ_INSERT_TAIL(&engine->busy, channel, busy_link);
	engine->busy_count++;
	engine->chores |= WEFT_CHORE_BUSY;
	weft_progress_unpark(engine);
}

int weft_channel_ping(struct weft_channel *channel)
{
	struct weft_op *ping;

	if (weft_stream_sent(channel) <=
	    weft_max(channel->stream.pinged, channel->stream.acknowledged))
		return WEFT_DONE;
	if (!weft_reply_has_room(channel, 0))
		return WEFT_WAIT;
	ping = weft_op_new(channel, WEFT_OP_PING);
	if (!ping)
		return WEFT_RETRY;
	channel->stream.pinged = ping->number = weft_stream_sent(channel);
	weft_emit_control(channel, weft_frame(WEFT_FRAME_PING, 0, 0, 0, 0),
			  NULL, 0);
	weft_reply_await(ping, WEFT_WAY_MESSAGE);
	return WEFT_DONE;
}

static bool has_one_sided_started(const struct weft_channel *channel)
{
	return channel->started[WEFT_WAY_FRAMES] ||
	       channel->started[WEFT_WAY_NATIVE];
}

static int pass_fence(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	/* A native call could overtake messages that have completed here. */
	int ret = weft_op_is_one_sided(op) ? weft_channel_ping(channel) : 0;

	if (ret)
		return ret;
	if (channel->started[WEFT_WAY_MESSAGE] ||
	    !TAILQ_EMPTY(&channel->held) || has_one_sided_started(channel))
		return WEFT_WAIT;
	op->flags &= ~FI_FENCE;
	return WEFT_DONE;
}

static int start(struct weft_op *op)
{
	int ret = unlikely(op->flags & FI_FENCE) ? pass_fence(op) : WEFT_DONE;

	if (unlikely(ret))
		return ret;
	if (weft_op_is_one_sided(op))
		return weft_rma_start(op);
	if (op->kind == WEFT_OP_SEND)
		return weft_send_start(op);
	if (has_one_sided_started(op->channel))
		return WEFT_WAIT;
	weft_op_finish(op, 0);
	return WEFT_DONE;
}

/* These two return whether to come back without being told to. */
static bool push_queue(struct weft_channel *channel, struct weft_ops *queue,
		       int *moved)
{
	for (int n = 0; n < START_BATCH; n++) {
		struct weft_op *op = TAILQ_FIRST(queue);
		int ret;

		if (!op || !STAILQ_EMPTY(&channel->deferred))
			return false;
		ret = start(op);
		if (ret)
			return ret == WEFT_RETRY;
		++*moved;
	}
	return true;
}

static bool push_streams(struct weft_channel *channel, int *moved)
{
	for (int n = 0, parts = 0; n < START_BATCH; n++) {
		struct weft_op *op = TAILQ_FIRST(&channel->streams);

		if (!op || !STAILQ_EMPTY(&channel->deferred))
			return false;
		if ((op->kind == WEFT_OP_GET || op->kind == WEFT_OP_PUT) &&
		    parts++ == PART_BATCH)
			break;
		if (op->kind == WEFT_OP_ATOMIC ? weft_native_atomic_step(op)
					       : weft_transfer_step(op, moved))
			break;
	}
	return true;
}

int weft_channel_push(struct weft_channel *channel)
{
	bool again = false;
	int moved = 0;

	if (channel->peer.state >= WEFT_PEER_DYING)
		return 0;
	if (unlikely(!STAILQ_EMPTY(&channel->deferred)))
		moved = weft_emit_deferred(channel);
	weft_reply_flush(channel);
	if (weft_channel_is_ready(channel)) {
		if (unlikely(!TAILQ_EMPTY(&channel->held)))
			again |= push_queue(channel, &channel->held, &moved);
		again |= push_queue(channel, &channel->posted, &moved);
		again |= push_streams(channel, &moved);
		if (!TAILQ_EMPTY(&channel->unflushed))
			again |= weft_native_flush(channel) == WEFT_RETRY;
		if (!TAILQ_EMPTY(&channel->leaving))
			again |= weft_stream_push(channel, &moved);
	}
	weft_channel_update(channel);
	if (again || !STAILQ_EMPTY(&channel->deferred))
		weft_channel_stir(channel);
	return moved;
}

int weft_channel_admit(struct weft_channel *channel)
{
	struct weft_engine *engine = channel->engine;

	if (unlikely(channel->pending >= engine->queue_size)) {
		int ret = weft_backlog_admit(channel);

		if (ret) {
			weft_progress(engine);
			return ret;
		}
	}
	if (unlikely(!weft_channel_is_ready(channel)))
		weft_engine_reach(channel);
	return 0;
}

void weft_channel_post(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;

	op->counted = true;
	channel->pending++;
	channel->copies += !!(op->flags & FI_INJECT);
	weft_cancel_note(channel->engine, op);
	if (weft_op_is_one_sided(op)) {
		channel->one_sided++;
		channel->engine->one_sided++;
	}
	/* Otherwise a queue, once begun, would last until the next poll. */
	if (unlikely(channel->busy) && !TAILQ_EMPTY(&channel->posted))
		weft_progress_push(channel->engine);
	if (likely(weft_channel_is_clear(channel)) && start(op) == WEFT_DONE)
		return;
	weft_op_move(op, &channel->posted);
	weft_channel_close_quick_path(channel);
	weft_channel_stir(channel);
}

void weft_channel_begin(struct weft_op *op, enum weft_way way,
			struct weft_ops *queue)
{
	op->way = way;
	op->channel->started[way]++;
	weft_op_move(op, queue);
}

void weft_channel_restart(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;

	channel->started[op->way]--;
	op->way = WEFT_WAY_NONE;
	weft_op_move(op, NULL);
	op->queue = &channel->posted;
	TAILQ_INSERT_HEAD(&channel->posted, op, link);
	weft_channel_close_quick_path(channel);
	weft_channel_stir(channel);
}

void weft_channel_abandon(struct weft_channel *channel, int status)
{
	struct weft_ops *queues[] = WEFT_CHANNEL_QUEUES(channel);

	for (size_t i = 0; i < weft_count(queues); i++)
		while (!TAILQ_EMPTY(queues[i]))
			weft_op_finish(TAILQ_FIRST(queues[i]), status);
	channel->run = NULL;
	channel->awaiting_count = channel->awaiting_bytes = 0;
	channel->atomics = 0;
	channel->serial = false;
	channel->backlog = (struct weft_backlog){0};
}

void weft_channel_stop_hearing(struct weft_channel *channel)
{
	channel->hearing = false;
	weft_channel_update(channel);
}

void weft_channel_reject(struct weft_channel *channel, const char *what)
{
	weft_channel_stop_hearing(channel);
	weft_peer_fail(&channel->peer, -FI_ECONNABORTED, "it sent %s", what);
}

void weft_channel_out_of_memory(struct weft_channel *channel)
{
	weft_channel_stop_hearing(channel);
	weft_peer_fail(&channel->peer, -FI_ENOMEM,
		       "we ran out of memory while serving it");
}
