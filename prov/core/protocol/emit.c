#include "protocol/emit.h"

#include "protocol/cancel.h"
#include "protocol/complete.h"

enum {
	/* Far more than a peer that keeps to its windows can cause. */
	DEFERRED_MAX = 64 << 20,
	/* Offers have no window, but only the applications add to them. */
	DEFERRED_PER_OFFER = 1024,
};

struct weft_deferred {
	STAILQ_ENTRY(weft_deferred) link;
	struct weft_header header;
	size_t length;
	char payload[];
};

int weft_emit_load(struct weft_channel *channel, struct weft_header header,
		   struct weft_load *load)
{
	const struct weft_transport_ops *ops = weft_channel_ops(channel);
	size_t lead = load->event ? sizeof(*load->event) : 0;
	size_t length = lead + load->length;
	bool plain = weft_buffer_is_plain(load->buffer);
	char *room = channel->engine->bounce;
	bool in_place;
	int ret;

	if (plain && !lead && (load->least == length || !ops->reserve))
		return weft_emit(channel, header,
				 length ? weft_buffer_base(load->buffer) +
						  load->offset
					: NULL,
				 length);
	/* Reserved room cannot be given back, so only a stream, which can say
	 * afterwards that it failed, reads device memory straight into it. */
	in_place = ops->reserve &&
		   (plain || weft_frame_type(&header) == WEFT_FRAME_DATA);
	if (in_place)
		room = ops->reserve(channel->peer.conn, lead + load->least,
				    &length);
	else
		length = weft_min(length, WEFT_EAGER_MAX);
	if (!room)
		return WEFT_RETRY;
	if (lead)
		memcpy(room, load->event, lead);
	load->length = length - lead;
	ret = weft_buffer_read(load->buffer, load->offset, room + lead,
			       load->length);
	if (in_place)
		ops->commit(channel->peer.conn, &header, ret ? 0 : length);
	return ret || in_place ? ret : weft_emit(channel, header, room, length);
}

void weft_emit_control(struct weft_channel *channel, struct weft_header header,
		       const void *payload, size_t length)
{
	const struct weft_quota *offers = &channel->quotas[WEFT_OFFERS];
	struct weft_deferred *frame;

	if (!channel->peer.conn || channel->peer.state >= WEFT_PEER_DYING)
		return;
	if (likely(STAILQ_EMPTY(&channel->deferred)) &&
	    weft_emit(channel, header, payload, length) == WEFT_DONE)
		return;
	channel->deferred_bytes += sizeof(*frame) + length;
	if (channel->deferred_bytes >
	    DEFERRED_MAX +
		    DEFERRED_PER_OFFER * (offers->used + offers->arrived)) {
		weft_channel_reject(channel,
				    "requests without reading replies");
		return;
	}
	frame = malloc(sizeof(*frame) + length);
	if (!frame) {
		weft_channel_out_of_memory(channel);
		return;
	}
	frame->header = header;
	frame->length = length;
	if (length)
		memcpy(frame->payload, payload, length);
	STAILQ_INSERT_TAIL(&channel->deferred, frame, link);
	weft_channel_update(channel);
	weft_channel_stir(channel);
}

static void drop_first(struct weft_channel *channel)
{
	struct weft_deferred *frame = STAILQ_FIRST(&channel->deferred);

	STAILQ_REMOVE_HEAD(&channel->deferred, link);
	channel->deferred_bytes -= sizeof(*frame) + frame->length;
	free(frame);
}

int weft_emit_deferred(struct weft_channel *channel)
{
	struct weft_deferred *frame;
	int sent = 0;

	while ((frame = STAILQ_FIRST(&channel->deferred)) &&
	       weft_emit(channel, frame->header, frame->payload,
			 frame->length) == WEFT_DONE) {
		drop_first(channel);
		sent++;
	}
	return sent;
}

void weft_emit_discard(struct weft_channel *channel)
{
	while (!STAILQ_EMPTY(&channel->deferred))
		drop_first(channel);
	channel->deferred_bytes = 0;
}

static size_t reply_length(const struct weft_op *op)
{
	return op->flags & FI_READ ? op->buffer.length : 0;
}

void weft_reply_await(struct weft_op *op, enum weft_way way)
{
	op->channel->run = NULL;
	op->channel->awaiting_count++;
	op->channel->awaiting_bytes += reply_length(op);
	weft_channel_begin(op, way, &op->channel->awaiting);
}

void weft_reply_await_lightly(struct weft_channel *channel,
			      const struct weft_light *request)
{
	struct weft_engine *engine = channel->engine;
	struct weft_op *op = weft_pool_get(&engine->ops);

	op->kind = request->flags & FI_ATOMIC ? WEFT_OP_ATOMIC
		   : request->flags & FI_READ ? WEFT_OP_READ
					      : WEFT_OP_WRITE;
	op->flags = request->flags;
	op->context = request->context;
	op->key = request->key;
	op->address = request->address;
	op->born = engine->age;
	weft_buffer_set(&op->buffer, request->result, request->length);
	op->channel = channel;
	op->queue = &channel->awaiting;
	op->way = WEFT_WAY_FRAMES;
	op->counted = op->light = true;
	TAILQ_INSERT_TAIL(&channel->awaiting, op, link);
	channel->run =
		op->flags == (FI_RMA | FI_WRITE | FI_INJECT) && !op->context
			? op
			: NULL;
	channel->awaiting_count++;
	channel->awaiting_bytes += request->length;
	channel->started[WEFT_WAY_FRAMES]++;
	channel->pending++;
	channel->copies += !!(op->flags & FI_INJECT);
	channel->one_sided++;
	engine->one_sided++;
	weft_cancel_note(engine, op);
}

/* weft_op_finish for a light request that has succeeded. */
static void finish_lightly(struct weft_channel *channel, struct weft_op *op)
{
	struct weft_engine *engine = channel->engine;

	weft_complete_tx(engine, op->flags & WEFT_KIND_FLAGS,
			 op->flags & FI_COMPLETION, op->context);
	TAILQ_REMOVE(&channel->awaiting, op, link);
	channel->started[WEFT_WAY_FRAMES]--;
	channel->pending--;
	channel->copies -= !!(op->flags & FI_INJECT);
	channel->one_sided--;
	engine->one_sided--;
	op->channel = NULL;
	op->queue = NULL;
	op->way = WEFT_WAY_NONE;
	op->counted = op->light = op->warned = op->merged = false;
	weft_pool_put(&engine->ops, &op->pooled);
	weft_channel_resume(channel);
}

/* Returns false if the reply does not fit the oldest request. */
static bool answer(struct weft_channel *channel, int status,
		   const void *payload, size_t length)
{
	struct weft_op *op = TAILQ_FIRST(&channel->awaiting);

	if (unlikely(!op || (!status && length != reply_length(op))))
		return false;
	channel->awaiting_count--;
	channel->awaiting_bytes -= reply_length(op);
	if (!status && likely(weft_buffer_is_plain(&op->buffer)))
		weft_copy(weft_buffer_base(&op->buffer), payload, length);
	else if (!status && length)
		status = weft_buffer_write(&op->buffer, 0, payload, length);
	if (unlikely(op->repeats)) {
		op->repeats--;
		op->merged = true;
		weft_op_report(op, status);
		weft_channel_resume(channel);
		return true;
	}
	if (op == channel->run)
		channel->run = NULL;
	if (op->light && !status)
		finish_lightly(channel, op);
	else
		weft_op_finish(op, status);
	return true;
}

/* Takes up to `count` successes off a run of injects, short of its last. */
static uint32_t answer_run(struct weft_channel *channel, uint32_t count)
{
	struct weft_op *op = TAILQ_FIRST(&channel->awaiting);

	if (!op || !op->repeats || channel->engine->counters[WEFT_COUNT_WRITE])
		return 0;
	count = (uint32_t)weft_min(count, op->repeats);
	op->repeats -= count;
	op->merged = true;
	channel->awaiting_count -= count;
	weft_channel_resume(channel);
	return count;
}

void weft_reply_on_frame(struct weft_channel *channel,
			 const struct weft_frame *frame)
{
	uint32_t count = weft_frame_id(frame->header);
	bool fits = true;

	for (; fits && count; count--) {
		if (count > 1)
			count -= answer_run(channel, count - 1);
		fits = answer(channel, 0, NULL, 0);
	}
	if (fits && weft_frame_flags(frame->header) & WEFT_WIRE_OWN)
		fits = answer(channel, weft_wire_status(frame->header->word[1]),
			      frame->payload, frame->length);
	if (!fits)
		weft_channel_reject(channel, "a reply that fits no request");
}

void weft_reply(struct weft_channel *channel, int status, const void *payload,
		size_t length)
{
	uint32_t owed = channel->owed;

	if (!status && !length) {
		weft_reply_done(channel, 1, 0);
		return;
	}
	channel->owed = 0;
	weft_emit_control(channel,
			  weft_frame(WEFT_FRAME_REPLY, WEFT_WIRE_OWN, owed,
				     (uint64_t)-status, 0),
			  payload, status ? 0 : length);
}

void weft_reply_flush(struct weft_channel *channel)
{
	uint32_t owed = channel->owed;

	channel->owed = 0;
	if (owed)
		weft_emit_control(channel,
				  weft_frame(WEFT_FRAME_REPLY, 0, owed, 0, 0),
				  NULL, 0);
}
