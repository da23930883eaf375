#include "protocol/receive.h"

#include "protocol/arrival.h"
#include "protocol/cancel.h"
#include "protocol/emit.h"
#include "protocol/progress.h"
#include "protocol/transfer.h"

/* The receive, with what weft_receive_post_quickly leaves out. */
struct weft_op *weft_receive_unfold(struct weft_match *match)
{
	struct weft_op *op = weft_receive_of(match);

	op->kind = WEFT_OP_RECEIVE;
	if (op->quick_room >= 0)
		weft_buffer_set(&op->buffer, weft_buffer_base(&op->buffer),
				(size_t)op->quick_room);
	return op;
}

void weft_receive_watch(struct weft_engine *engine)
{
	for (size_t i = 0; i < weft_count(engine->matchers); i++)
		weft_matcher_watch(
			&engine->matchers[i],
			engine->index_life ||
				!LIST_EMPTY(&engine->refused[WEFT_OFFERS]));
}

static void report(struct weft_engine *engine, struct weft_op *op, int status,
		   bool release)
{
	/* event.length is the message's, or 0 if none has matched. */
	size_t length = weft_min(op->event.length, op->buffer.length);
	struct weft_receipt receipt = {
		.cq = {.op_context = op->context,
		       .flags = (op->flags &
				 (WEFT_KIND_FLAGS | FI_REMOTE_CQ_DATA)) |
				(release ? FI_MULTI_RECV : 0),
		       .len = status ? 0 : length,
		       .buf = weft_buffer_base(&op->buffer),
		       .data = op->event.data,
		       .tag = op->match.tag},
		.source = op->match.source,
		.status = status,
		.overflow = status ? 0 : op->event.length - length};

	if (receipt.overflow)
		receipt.status = -FI_ETRUNC;
	if (receipt.status || release || op->flags & FI_COMPLETION)
		weft_complete_rx(engine, &receipt);
	weft_counter_tick(engine->counters[WEFT_COUNT_RECV], receipt.status);
}

void weft_receive_report(struct weft_engine *engine, struct weft_op *op,
			 int status)
{
	struct weft_op *whole = op->parent;
	bool last = whole && !--whole->parts && whole->retired;

	report(engine, op, status, last && !whole->status);
	if (last && whole->status)
		report(engine, whole, whole->status, true);
	if (last)
		weft_op_free(engine, whole);
}

void weft_receive_finish(struct weft_engine *engine, struct weft_op *op,
			 int status)
{
	int finished = weft_buffer_finish(&op->buffer);

	weft_receive_report(engine, op, status ? status : finished);
	weft_op_free(engine, op);
}

/* Ends a receive that no message has ended. */
static void withdraw(struct weft_engine *engine, struct weft_op *op, int status)
{
	op->event = (struct weft_wire_event){0};
	op->retired = true;
	op->status = status;
	if (op->parts)
		return;
	report(engine, op, status, op->flags & FI_MULTI_RECV);
	weft_op_free(engine, op);
}

void weft_receive_withdraw(struct weft_engine *engine, struct weft_op *op,
			   int status)
{
	weft_matcher_unpost(weft_receive_matcher(engine, op->flags),
			    &op->match);
	withdraw(engine, op, status);
}

/* Cuts a receive for one message out of a multi-receive. */
static struct weft_op *carve(struct weft_channel *channel,
			     struct weft_op *whole, size_t length)
{
	struct weft_op *op = weft_op_new(channel, WEFT_OP_RECEIVE);
	size_t left = whole->buffer.length - whole->offset;

	if (!op)
		return NULL;
	length = weft_min(length, left);
	weft_buffer_slice(&whole->buffer, whole->offset, length, &op->buffer);
	op->flags = whole->flags & ~FI_MULTI_RECV;
	op->context = whole->context;
	op->parent = whole;
	whole->parts++;
	whole->offset += length;
	whole->retired =
		left - length < weft_max(channel->engine->min_multi_recv, 1);
	return op;
}

/* The receive that is to hold the message, or NULL without memory.  Sets
 * *used_up if `receive` takes no other. */
static struct weft_op *assign(struct weft_channel *channel,
			      struct weft_op *receive,
			      const struct weft_frame *frame, bool *used_up)
{
	struct weft_op *op = receive;

	if (receive->flags & FI_MULTI_RECV)
		op = carve(channel, receive, weft_message_length(frame));
	*used_up = op == receive || receive->retired;
	return op;
}

static void fill(struct weft_channel *channel, struct weft_op *op,
		 const struct weft_frame *frame)
{
	op->match.tag = frame->header->word[1];
	op->match.source = channel;
	op->event.data = frame->header->word[2];
	op->event.length = weft_message_length(frame);
	if (weft_frame_flags(frame->header) & WEFT_WIRE_DATA)
		op->flags |= FI_REMOTE_CQ_DATA;
	if (weft_frame_is_offer(frame->header)) {
		op->channel = channel;
		op->born = channel->engine->age;
		if (!op->by_context.key)
			weft_cancel_note(channel->engine, op);
		weft_transfer_accept(op, frame);
		return;
	}
	weft_receive_finish(
		channel->engine, op,
		weft_buffer_write(&op->buffer, 0, frame->payload,
				  weft_min(frame->length, op->buffer.length)));
}

void weft_receive_on_frame(struct weft_channel *channel,
			   const struct weft_frame *frame)
{
	unsigned int flags = weft_frame_flags(frame->header);
	struct weft_matcher *matcher =
		&channel->engine->matchers[flags & WEFT_WIRE_TAGGED];
	bool offer = weft_frame_is_offer(frame->header), used_up;
	struct weft_match *match;
	struct weft_op *op;

	if (offer && !(weft_transfer_check(channel, frame) &&
		       weft_quota_take(channel, WEFT_OFFERS)))
		return;
	weft_tally(&channel->tally.receives, weft_message_length(frame));
	match = weft_matcher_find_receive(matcher, frame->header->word[1],
					  channel);
	if (!match) {
		weft_arrival_keep(channel, matcher, frame);
	} else if ((op = assign(channel, weft_receive_unfold(match), frame,
				&used_up))) {
		if (used_up)
			weft_matcher_unpost(matcher, match);
		fill(channel, op, frame);
		if (!offer)
			weft_credit_pass(channel, frame->length);
	} else {
		channel->stream.dropped++;
		weft_channel_out_of_memory(channel);
	}
	if (!offer && flags & WEFT_WIRE_ACK)
		weft_reply(channel, 0, NULL, 0);
}

static void fill_from(struct weft_op *op, struct weft_arrival *arrival)
{
	struct weft_channel *channel = arrival->match.source;
	struct weft_frame frame = weft_arrival_frame(arrival);

	if (weft_arrival_is_void(arrival)) {
		op->match.source = channel;
		weft_receive_finish(channel->engine, op,
				    channel->peer.error ? channel->peer.error
							: -FI_ECONNRESET);
	} else {
		fill(channel, op, &frame);
	}
	weft_arrival_free(arrival);
}

int weft_receive_take_kept(struct weft_engine *engine, uint64_t kind,
			   const struct weft_match *wanted, void *context,
			   void *bytes, size_t length)
{
	struct weft_matcher *matcher = weft_receive_matcher(engine, kind);
	struct weft_arrival *arrival =
		weft_matcher_find_arrival(matcher, wanted);
	struct weft_ring *ring = engine->quick_rx;

	if (!arrival)
		return WEFT_WAIT;
	if (weft_frame_is_offer(&arrival->header) || arrival->length > length ||
	    arrival->match.source->wary || ring->tail >= ring->limit)
		return WEFT_RETRY;
	weft_matcher_remove(matcher, arrival);
	weft_copy(bytes, arrival->payload, arrival->length);
	weft_fill_rx(&ring->entries[ring->tail++],
		     kind | weft_frame_data_flag(&arrival->header), context,
		     bytes, arrival->length, arrival->match.tag,
		     arrival->header.word[2], arrival->match.source->source);
	weft_arrival_free(arrival);
	if (engine->busy_count)
		weft_progress_push(engine);
	return WEFT_DONE;
}

/* Takes what has arrived already, and then waits for more. */
static void post(struct weft_engine *engine, struct weft_op *receive)
{
	struct weft_matcher *matcher =
		weft_receive_matcher(engine, receive->flags);
	struct weft_channel *source = receive->match.source;
	struct weft_arrival *arrival;
	bool used_up = false;

	weft_matcher_learn(matcher, receive->match.ignore);
	while (!used_up && (arrival = weft_matcher_find_arrival(
				    matcher, &receive->match))) {
		struct weft_frame frame = weft_arrival_frame(arrival);
		struct weft_op *op = assign(arrival->match.source, receive,
					    &frame, &used_up);

		if (!op) {
			withdraw(engine, receive, -FI_ENOMEM);
			return;
		}
		weft_arrival_take(arrival);
		fill_from(op, arrival);
	}
	if (used_up)
		return;
	if (weft_matcher_post(matcher, &receive->match)) {
		withdraw(engine, receive, -FI_ENOMEM);
		return;
	}
	weft_quota_review(engine, WEFT_OFFERS, true);
	/* Only a connection tells us if the peer dies. */
	if (source && !weft_channel_is_ready(source)) {
		source->awaited = true;
		weft_peer_reach(&source->peer);
	}
}

static int claim(struct weft_engine *engine, struct weft_op *op)
{
	struct weft_arrival *arrival = weft_arrival_claim(engine, op->context);

	if (arrival && !(op->flags & FI_DISCARD)) {
		op->flags &= ~FI_MULTI_RECV;
		fill_from(op, arrival);
		return 0;
	}
	if (arrival)
		weft_arrival_discard(arrival, op->context);
	else
		weft_warn("FI_CLAIM: no peek has claimed a message with "
			  "context %p",
			  op->context);
	weft_op_free(engine, op);
	return arrival ? 0 : -FI_EINVAL;
}

int weft_receive_post(struct weft_engine *engine,
		      const struct weft_receive *receive,
		      struct weft_buffer *buffer)
{
	bool claims = (receive->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	struct weft_channel *source = NULL;
	struct weft_op *op = NULL;
	int ret = engine->enabled ? 0 : -FI_EOPBADSTATE;

	if (!ret && !claims && receive->from != FI_ADDR_UNSPEC)
		ret = weft_engine_channel(engine, receive->from, &source);
	if (!ret && receive->flags & FI_PEEK) {
		weft_arrival_peek(engine, receive, source);
		return weft_buffer_finish(buffer);
	}
	if (!ret)
		ret = weft_engine_classify(engine, buffer);
	if (!ret)
		op = weft_pool_get(&engine->ops);
	if (!op) {
		weft_buffer_finish(buffer);
		return ret ? ret : -FI_ENOMEM;
	}
	op->kind = WEFT_OP_RECEIVE;
	op->flags = receive->flags | FI_RECV;
	op->quick_room =
		weft_buffer_is_plain(buffer) &&
				(op->flags & (FI_MULTI_RECV | FI_COMPLETION)) ==
					FI_COMPLETION
			? (ptrdiff_t)buffer->length
			: -1;
	op->context = receive->context;
	op->match = (struct weft_match){.tag = receive->tag,
					.ignore = receive->ignore,
					.source = source};
	op->buffer = *buffer;
	op->event = (struct weft_wire_event){0};
	op->offset = 0;
	weft_cancel_note(engine, op);
	if (claims)
		ret = claim(engine, op);
	else
		post(engine, op);
	if (engine->busy_count)
		weft_progress_push(engine);
	return ret;
}

struct sweep {
	struct weft_engine *engine;
	const struct weft_channel *source; /* NULL: every receive */
	int status;
};

static void sweep_one(struct weft_match *match, void *argument)
{
	const struct sweep *sweep = argument;

	if (!sweep->source || match->source == sweep->source)
		weft_receive_withdraw(sweep->engine, weft_receive_unfold(match),
				      sweep->status);
}

static void run_sweep(struct sweep *sweep)
{
	for (size_t i = 0; i < weft_count(sweep->engine->matchers); i++)
		weft_matcher_visit(&sweep->engine->matchers[i], sweep_one,
				   sweep);
}

void weft_receive_abandon(struct weft_channel *channel, int status)
{
	weft_arrival_abandon(channel);
	if (channel->awaited)
		run_sweep(&(struct sweep){channel->engine, channel, status});
	channel->awaited = false;
}

void weft_receive_clear(struct weft_engine *engine)
{
	weft_arrival_clear(engine);
	run_sweep(&(struct sweep){engine, NULL, -FI_ECANCELED});
}
