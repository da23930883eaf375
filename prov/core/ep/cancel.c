/*
 * An operation that has not started ends at once.  One that has is given time
 * to end by itself, and an RTS is asked back, so that a message is either
 * cancelled or received.  If the peer is not running, the operation lets go of
 * its buffer and is reported.  Where the transport holds the buffer, only the
 * end of the connection frees it.
 *
 * Operations are found through an index by context.  The first fi_cancel builds
 * it, and it is given up once as many posts have passed without another as it
 * would cost to build again.  So programs that do not cancel pay nothing.
 */
#include "ep/cancel.h"

#include "ep/control.h"
#include "ep/peer_cm.h"
#include "ep/queue.h"
#include "ep/rails.h"
#include "ep/registration.h"

#define CHECK_INTERVAL (50 * WEFT_MS)
/* How long a peer is silent before we go on without it, or drop it. */
#define DETACH_AFTER (200 * WEFT_MS)
#define DISCONNECT_AFTER (2 * WEFT_SECOND)

static struct weft_op *op_of(struct weft_keyed *keyed)
{
	return keyed ? weft_container(keyed, struct weft_op, by_context) : NULL;
}

static void add(struct weft_ep *ep, struct weft_op *op)
{
	if (op->kind > WEFT_OP_ATOMIC || !op->context || op->cancelled_at ||
	    op->detached)
		return;
	/* The fast paths would free it and leave it in the index. */
	op->fast_request = false;
	if (op->kind == WEFT_OP_RECV)
		op->recv.fast_len = -1;
	weft_multimap_add(&ep->cancel.by_context, &op->by_context,
			  (uintptr_t)op->context);
}

static void add_peer(struct weft_peer *peer)
{
	struct weft_ops *queues[] = WEFT_PEER_QUEUES(peer);
	struct weft_op *op;

	for (size_t i = 0; i < weft_count(queues); i++)
		TAILQ_FOREACH(op, queues[i], link)
			add(peer->ep, op);
}

static void need_index(struct weft_ep *ep)
{
	struct weft_peer *peer;

	if (!ep->cancel.index_posts_left) {
		weft_ep_visit_ops(ep, add);
		LIST_FOREACH(peer, &ep->peers, link)
			add_peer(peer);
	}
	ep->cancel.index_posts_left = 1 + weft_pool_capacity(&ep->tx.base.ops) +
				      weft_pool_capacity(&ep->rx.base.ops) +
				      HASH_COUNT(ep->peers_by_name);
	weft_rx_ctx_update_fast(ep);
}

void weft_cancel_forget(struct weft_ep *ep, struct weft_op *op)
{
	weft_multimap_remove(op->cancelled_at ? &ep->cancel.in_progress
					      : &ep->cancel.by_context,
			     &op->by_context);
}

static void forget(struct weft_keyed *keyed, void *ep)
{
	weft_cancel_forget(ep, op_of(keyed));
}

void weft_cancel_index(struct weft_ep *ep, struct weft_op *op)
{
	if (--ep->cancel.index_posts_left) {
		add(ep, op);
		return;
	}
	weft_multimap_visit(&ep->cancel.by_context, forget, ep);
	weft_rx_ctx_update_fast(ep);
}

struct weft_op *weft_cancel_next(const struct weft_op *op)
{
	return op_of(weft_multimap_next(&op->by_context));
}

void weft_cancel_op(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	struct weft_ep *ep = peer->ep;

	weft_cancel_forget(ep, op);
	if (weft_op_is_unstarted(op)) {
		weft_op_finish(op, -FI_ECANCELED);
		weft_peer_schedule(peer);
		return;
	}
	op->cancelled_at = weft_now();
	weft_multimap_add(&ep->cancel.in_progress, &op->by_context,
			  (uintptr_t)op);
	weft_peer_ping(peer);
	ep->cancel.due =
		weft_min(ep->cancel.due, op->cancelled_at + CHECK_INTERVAL);
	weft_control_wake_by(ep, ep->cancel.due);
}

bool weft_cancel(struct weft_ep *ep, void *context)
{
	struct weft_ring *tx = ep->tx.base.ring, *rx = ep->rx.base.ring;
	struct weft_op *op;

	need_index(ep);
	while ((op = op_of(weft_multimap_first(&ep->cancel.by_context,
					       (uintptr_t)context)))) {
		if (op->type->cancel(ep, op))
			return true;
		weft_cancel_forget(ep, op);
	}
	return (tx && weft_ring_cancel(tx, context)) ||
	       (rx && weft_ring_cancel(rx, context));
}

bool weft_op_uses_buffer(const struct weft_op *op,
			 enum weft_direction direction)
{
	return op->kind <= WEFT_OP_ATOMIC && !op->detached &&
	       !weft_op_is_silent_inject(op) &&
	       (op->kind == WEFT_OP_RECV) == (direction == WEFT_RX);
}

/* Nobody will see their completions, so each call gets a context of its own, by
 * which it is found.  Returns how many there are. */
static size_t list_calls(struct weft_peer *peer, enum weft_direction direction,
			 void **contexts)
{
	struct weft_ops *queues[] = WEFT_PEER_QUEUES(peer);
	struct weft_op *op;
	size_t count = 0;

	for (size_t i = 0; i < weft_count(queues); i++)
		TAILQ_FOREACH(op, queues[i], link) {
			if (!weft_op_uses_buffer(op, direction) ||
			    op->cancelled_at)
				continue;
			if (op->by_context.key)
				weft_cancel_forget(peer->ep, op);
			if (!(op->flags & WEFT_OWNED))
				op->context =
					op->kind != WEFT_OP_RECV && op->parent
						? op->parent
						: op;
			add(peer->ep, op);
			contexts[count++] = op->context;
		}
	return count;
}

void weft_cancel_all(struct weft_ep *ep, enum weft_direction direction)
{
	void **contexts =
		calloc(1 + weft_pool_capacity(&weft_ep_ctx(ep, direction)->ops),
		       sizeof(void *));
	struct weft_peer *peer;
	size_t count = 0;

	if (!contexts)
		return;
	need_index(ep);
	LIST_FOREACH(peer, &ep->peers, link)
		count += list_calls(peer, direction, contexts + count);
	while (count--)
		weft_cancel(ep, contexts[count]);
	free(contexts);
}

/* Whether nobody else can touch the buffer any more. */
static bool take_buffer_back(struct weft_op *op)
{
	const struct weft_route *route = op->peer->conn.route;

	if (op->via == WEFT_VIA_NATIVE || op->rndv.native_parts ||
	    op->rndv.exported)
		return false;
	return !op->rndv.exposed ||
	       (route->ops.revoke && op->rndv.exposed->route &&
		route->ops.revoke(op->peer->conn.handle,
				  op->rndv.exposed->memory) == WEFT_DONE);
}

static void check(struct weft_keyed *keyed, void *argument)
{
	struct weft_op *op = op_of(keyed);
	struct weft_ep *ep = op->peer->ep;
	struct weft_peer *peer = op->peer;
	uint64_t now = *(const uint64_t *)argument;
	uint64_t silence =
		now - weft_min(weft_max(op->cancelled_at, peer->pong_at), now);
	bool overdue = now >= op->cancelled_at + ep->domain->settings.timeout;

	weft_peer_ping(peer);
	if (silence < DETACH_AFTER && !overdue)
		return;
	if (take_buffer_back(op)) {
		weft_cancel_forget(ep, op);
		weft_op_detach(op);
	} else if (overdue || (peer->sock && silence >= DISCONNECT_AFTER &&
			       !weft_peer_may_be_failing_over(peer))) {
		weft_peer_fail(peer, -FI_ETIMEDOUT,
			       "it did not acknowledge a cancellation");
	}
}

void weft_cancel_check(struct weft_ep *ep, uint64_t now)
{
	weft_multimap_visit(&ep->cancel.in_progress, check, &now);
	ep->cancel.due = ep->cancel.in_progress.count
				 ? weft_now() + CHECK_INTERVAL
				 : WEFT_NEVER;
}
