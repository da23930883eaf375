/*
 * An operation that has not started ends at once.  One that has is given time
 * to end by itself, and an offer is asked back, so that a message is either
 * cancelled or received.  If the peer is not running, the operation lets go of
 * its buffer and is reported.  Where the transport holds the buffer, only the
 * end of the connection frees it.
 *
 * Operations are found through an index by context.  The first fi_cancel builds
 * it, and it is given up once as many posts have passed without another as it
 * would cost to build again.  So programs that do not cancel pay nothing.
 */
#include "protocol/cancel.h"

#include "protocol/emit.h"
#include "protocol/receive.h"

#define CHECK_INTERVAL (50 * WEFT_MS)
/* How long a peer is silent before we go on without it, or drop it. */
#define DETACH_AFTER (200 * WEFT_MS)
#define DISCONNECT_AFTER (2 * WEFT_SECOND)

static struct weft_op *op_of(struct weft_keyed *keyed)
{
	return keyed ? weft_container(keyed, struct weft_op, by_context) : NULL;
}

static void add(struct weft_engine *engine, struct weft_op *op)
{
	if (op->kind > WEFT_OP_ATOMIC || !op->context || op->cancelled_at ||
	    op->detached)
		return;
	/* The quick ways to finish would leave it in the index. */
	op->quick_room = -1;
	op->light = false;
	weft_multimap_add(&engine->by_context, &op->by_context,
			  (uintptr_t)op->context);
}

static void add_receive(struct weft_match *match, void *engine)
{
	add(engine, weft_receive_unfold(match));
}

static void add_channel(struct weft_channel *channel)
{
	struct weft_ops *queues[] = WEFT_CHANNEL_QUEUES(channel);
	struct weft_op *op;

	for (size_t i = 0; i < weft_count(queues); i++)
		TAILQ_FOREACH(op, queues[i], link)
			add(channel->engine, op);
}

static void need_index(struct weft_engine *engine)
{
	struct weft_peer *peer;

	if (!engine->index_life) {
		for (size_t i = 0; i < weft_count(engine->matchers); i++)
			weft_matcher_visit(&engine->matchers[i], add_receive,
					   engine);
		LIST_FOREACH(peer, &engine->station.peers, all)
			add_channel(weft_channel_of(peer));
	}
	engine->index_life = 1 + weft_pool_capacity(&engine->ops) +
			     HASH_COUNT(engine->station.table);
	weft_receive_watch(engine);
}

void weft_cancel_forget(struct weft_engine *engine, struct weft_op *op)
{
	weft_multimap_remove(op->cancelled_at ? &engine->cancelling
					      : &engine->by_context,
			     &op->by_context);
}

static void forget(struct weft_keyed *keyed, void *engine)
{
	weft_cancel_forget(engine, op_of(keyed));
}

void weft_cancel_index(struct weft_engine *engine, struct weft_op *op)
{
	if (--engine->index_life) {
		add(engine, op);
		return;
	}
	weft_multimap_visit(&engine->by_context, forget, engine);
	weft_receive_watch(engine);
}

static void cancel_unstarted(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;

	if (op->shape && op->shape_sent)
		weft_emit_control(channel,
				  weft_frame(WEFT_FRAME_SHAPE, 0, 0, 0, 0),
				  NULL, 0);
	weft_op_finish(op, -FI_ECANCELED);
	weft_channel_stir(channel);
}

static void cancel_started(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	struct weft_engine *engine = channel->engine;

	op->cancelled_at = weft_now();
	weft_multimap_add(&engine->cancelling, &op->by_context, (uintptr_t)op);
	if (op->kind == WEFT_OP_SEND && op->role == WEFT_ROLE_SOURCE)
		weft_emit_control(
			channel,
			weft_frame(WEFT_FRAME_CANCEL, 0, op->pooled.id, 0, 0),
			NULL, 0);
	weft_peer_ping(&channel->peer);
	engine->cancel_due =
		weft_min(engine->cancel_due, op->cancelled_at + CHECK_INTERVAL);
	weft_station_wake_by(&engine->station, engine->cancel_due);
}

static void cancel_one(struct weft_engine *engine, struct weft_op *op)
{
	struct weft_channel *channel = op->channel;

	if (op->by_context.key)
		weft_cancel_forget(engine, op);
	if (!channel)
		weft_receive_withdraw(engine, op, -FI_ECANCELED);
	else if (op->queue == &channel->posted || op->queue == &channel->held)
		cancel_unstarted(op);
	else
		cancel_started(op);
}

/* The pieces of a one-sided operation were posted one after another. */
static void cancel_pieces(struct weft_engine *engine, struct weft_op *op)
{
	const struct weft_op *group = op->parent;

	for (struct weft_op *next; op; op = next) {
		next = op_of(weft_multimap_next(&op->by_context));
		if (next && next->parent != group)
			next = NULL;
		cancel_one(engine, op);
	}
}

/* `first` is the multi-receive, or the oldest of its messages. */
static void cancel_multi_receive(struct weft_engine *engine,
				 struct weft_op *first)
{
	struct weft_op *whole = first->parent ? first->parent : first,
		       *op = first;
	uint32_t parts = whole->parts;

	for (struct weft_op *next; op && parts; op = next) {
		next = op_of(weft_multimap_next(&op->by_context));
		if (op->parent == whole) {
			parts--;
			cancel_one(engine, op);
		}
	}
	if (!whole->retired)
		cancel_one(engine, whole);
}

void weft_cancel(struct weft_engine *engine, void *context)
{
	struct weft_op *op;

	need_index(engine);
	/* A multi-receive that is used up waits only for its messages. */
	while ((op = op_of(weft_multimap_first(&engine->by_context,
					       (uintptr_t)context))) &&
	       op->retired)
		weft_cancel_forget(engine, op);
	if (op && op->kind == WEFT_OP_RECEIVE &&
	    (op->parent || op->flags & FI_MULTI_RECV))
		cancel_multi_receive(engine, op);
	else if (op && op->parent)
		cancel_pieces(engine, op);
	else if (op)
		cancel_one(engine, op);
	else if (!(engine->tx && weft_ring_cancel(engine->tx, context)) &&
		 engine->rx)
		weft_ring_cancel(engine->rx, context);
}

/* Whether nobody else can touch the buffer any more. */
static bool take_buffer_back(struct weft_op *op)
{
	const struct weft_transport_ops *ops = weft_channel_ops(op->channel);

	if (op->way == WEFT_WAY_NATIVE || op->native_parts || op->exported)
		return false;
	return !op->exposed ||
	       (ops->revoke &&
		ops->revoke(op->channel->peer.conn, op->exposed) == WEFT_DONE);
}

static void check(struct weft_keyed *keyed, void *argument)
{
	struct weft_op *op = op_of(keyed);
	struct weft_engine *engine = op->channel->engine;
	struct weft_peer *peer = &op->channel->peer;
	uint64_t now = *(const uint64_t *)argument;
	uint64_t silence =
		now - weft_min(weft_max(op->cancelled_at, peer->pong_at), now);
	bool overdue =
		now >= op->cancelled_at + engine->realm->settings.timeout;

	weft_peer_ping(peer);
	if (!peer->conn || (silence < DETACH_AFTER && !overdue))
		return;
	if (take_buffer_back(op)) {
		weft_cancel_forget(engine, op);
		weft_op_detach(op);
	} else if (overdue || (peer->link && silence >= DISCONNECT_AFTER)) {
		weft_peer_fail(
			peer, -FI_ETIMEDOUT,
			"it did not let go of an operation that we cancelled");
	}
}

void weft_cancel_check(struct weft_engine *engine, uint64_t now)
{
	weft_multimap_visit(&engine->cancelling, check, &now);
	engine->cancel_due = engine->cancelling.count
				     ? weft_now() + CHECK_INTERVAL
				     : WEFT_NEVER;
}
