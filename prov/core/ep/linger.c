#include "ep/linger.h"

#include <inttypes.h>

#include "base/log.h"
#include "ep/adoption.h"
#include "ep/completion.h"
#include "ep/credit.h"
#include "ep/delivery.h"
#include "ep/farewell.h"
#include "ep/grace.h"
#include "ep/peer_cm.h"
#include "ep/progress.h"
#include "ep/queue.h"
#include "ep/rails.h"
#include "ep/reply.h"

/*
 * How long a peer may make no headway.  For a message that counts as sent it is
 * FI_WEFT_TIMEOUT.  An operation that has not completed may be discarded, so it
 * gets less, and what needs no more of us gets a moment.
 */
#define CLOSE_PATIENCE (5 * WEFT_SECOND)
#define EXIT_PATIENCE (2 * WEFT_SECOND)
#define MOMENT (200 * WEFT_MS)

struct linger_state {
	bool closing; /* the endpoint closes; otherwise the process exits */
	/* nanoseconds to wait without headway; 0: all is done */
	uint64_t patience;
	uint64_t state; /* a hash that changes with any peer's headway */
};

/* What the other host has of an adopted socket's stream. */
static uint64_t bytes_acknowledged(const struct weft_peer *peer, bool *more)
{
	*more = false;
	return weft_peer_is_lent(peer)
		       ? weft_tcp_acknowledged(peer->sock->fd, more)
		       : 0;
}

static uint64_t state_of(const struct weft_peer *peer)
{
	bool more;
	const struct weft_op *part = TAILQ_FIRST(&peer->active);
	const uint64_t counts[] = {peer->conn.credit.allowed,
				   peer->stream.acknowledged,
				   peer->op_count,
				   peer->awaiting_count,
				   weft_credit_spent(peer),
				   part ? part->offset : 0,
				   bytes_acknowledged(peer, &more)};

	return weft_hash_bytes(counts, sizeof(counts), 0);
}

/* Nothing is queued any more, but frames may be on their way. */
static uint64_t take_leave(struct weft_peer *peer, bool closing, uint64_t usual)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);
	bool delivers = weft_peer_has(peer, WEFT_TRANSPORT_SEND_DELIVERS);
	bool safe = weft_delivery_is_safe(peer), more;

	weft_reply_flush(peer);
	if (closing)
		weft_connection_send_bye(peer, WEFT_BYE_CLOSE);
	else if (!delivers && !peer->conn.parking && (!safe || !ops->unsent) &&
		 weft_queue_ping(peer))
		return usual;
	if (!safe)
		return weft_delivery_unsafe(peer) ? WEFT_NEVER : usual;
	if (!STAILQ_EMPTY(&peer->conn.deferred))
		return usual;
	if (delivers)
		return 0;
	/* A peer answers BYE by letting go of the connection. */
	if (!ops->unsent)
		return closing || peer->awaiting_count ? usual : 0;
	/* A packet that is lost now might not be sent again. */
	bytes_acknowledged(peer, &more);
	/* It takes a few seconds to find that a socket's rail has failed. */
	if (weft_peer_is_lent(peer) && weft_peer_can_fail_over(peer) &&
	    (more || ops->unsent(peer->conn.handle)))
		return CLOSE_PATIENCE;
	return closing || more || ops->unsent(peer->conn.handle) ? MOMENT : 0;
}

/* Returns how long the peer may make no headway, or 0 if it is done. */
static uint64_t linger(struct weft_peer *peer, bool closing)
{
	uint64_t usual = closing ? CLOSE_PATIENCE : EXIT_PATIENCE;

	if (peer->state == WEFT_PEER_DRAINING)
		return peer->inject_count || !weft_delivery_is_settled(peer)
			       ? MOMENT
			       : 0;
	if (peer->inject_count)
		return WEFT_NEVER;
	if (!TAILQ_EMPTY(&peer->pending) || peer->rma_count ||
	    !STAILQ_EMPTY(&peer->postponed))
		return weft_delivery_at_risk(peer) ? WEFT_NEVER : usual;
	if (!weft_peer_is_connected(peer))
		return 0;
	/* Long sends may never find their receive. */
	if (peer->op_count && weft_delivery_is_safe(peer))
		return MOMENT;
	return take_leave(peer, closing, usual);
}

static void survey(struct weft_ep *ep, struct linger_state *linger_state)
{
	struct weft_peer *peer;

	linger_state->patience = linger_state->state = 0;
	LIST_FOREACH(peer, &ep->peers, link) {
		uint64_t patience = linger(peer, linger_state->closing);

		linger_state->patience =
			weft_max(linger_state->patience, patience);
		linger_state->state += patience ? state_of(peer) : 0;
	}
	linger_state->patience =
		weft_min(linger_state->patience, ep->domain->settings.timeout);
	if (ep->datagram)
		linger_state->patience =
			weft_min(linger_state->patience, EXIT_PATIENCE);
}

/* Tells the peer what we have sent and received. */
static void send_bye(struct weft_peer *peer, bool closing)
{
	struct weft_bye bye = weft_delivery_make_bye(peer, WEFT_BYE_EXIT);

	if (closing)
		weft_connection_send_bye(peer, WEFT_BYE_CLOSE);
	else if (peer->sock)
		weft_peer_send_bye(peer, &bye);
	else if (peer->stream.ack_sent != bye.received)
		weft_credit_return(peer);
}

static void finish(struct weft_ep *ep, bool closing, uint64_t lost,
		   struct weft_ring *ring)
{
	char why[WEFT_REASON_SIZE];
	struct weft_cq_entry entry;
	struct weft_peer *peer;
	uint64_t deadline;

	weft_grace_abandon(ep);
	lost += ep->tx.unheard;
	ep->tx.unheard = 0;
	LIST_FOREACH(peer, &ep->peers, link) {
		lost += weft_delivery_at_risk(peer);
		if (peer->state == WEFT_PEER_CONNECTED)
			send_bye(peer, closing);
	}
	/* A transport may hold frames until its next poll. */
	weft_routes_poll(&ep->routes);
	deadline = weft_now() + MOMENT;
	LIST_FOREACH(peer, &ep->peers, link)
		weft_farewell_send(peer,
				   closing ? WEFT_BYE_CLOSE : WEFT_BYE_EXIT,
				   deadline);
	if (!lost || ep->datagram)
		return;
	weft_explain(why, 0,
		     "%" PRIu64
		     " operation%s may not have arrived before %s: the "
		     "receiver has gone, or took nothing for FI_WEFT_TIMEOUT",
		     lost, weft_plural(lost),
		     closing ? "the endpoint closed" : "the process exited");
	weft_announce(why);
	if (!ring)
		return;
	entry = weft_loss_entry(FI_SEND, -FI_ETIMEDOUT, lost, why);
	weft_ring_push_error(ring, &entry);
}

static bool is_connecting(const struct weft_ep *ep)
{
	const struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link)
		if (peer->state == WEFT_PEER_CONNECTING &&
		    !TAILQ_EMPTY(&peer->pending))
			break;
	return peer;
}

/* Lets go of the lock for a moment. */
static void take_turn(struct weft_ep *ep, uint64_t *since)
{
	int found = weft_progress_all(ep);

	weft_lock_release(&ep->lock);
	weft_backoff(since, found ? found : weft_domain_poll(ep->domain));
	weft_lock_seize(&ep->lock);
}

void weft_linger_connecting(struct weft_ep *ep, uint64_t deadline)
{
	uint64_t since = 0;

	weft_lock_seize(&ep->lock);
	if (!ep->tx.leaving)
		ep->tx.lost_before_leaving = ep->tx.lost;
	ep->tx.leaving = true;
	while (is_connecting(ep) && weft_now() < deadline)
		take_turn(ep, &since);
	weft_lock_release(&ep->lock);
}

void weft_linger(struct weft_ep *ep, bool closing, struct weft_ring *ring)
{
	struct linger_state linger_state = {.closing = closing};
	uint64_t lost_before = 0, state = 0, headway_at = 0, since = 0;

	while (weft_lock_seize_by(
		&ep->lock,
		closing ? WEFT_NEVER : weft_now() + WEFT_EXIT_LOCK_PATIENCE)) {
		uint64_t now = weft_now();
		bool done;
		int found = 0;

		if (!headway_at)
			lost_before = ep->tx.leaving
					      ? ep->tx.lost_before_leaving
					      : ep->tx.lost;
		survey(ep, &linger_state);
		if (!headway_at || linger_state.state != state)
			headway_at = now;
		state = linger_state.state;
		done = now - headway_at >= linger_state.patience;
		if (done)
			finish(ep, closing, ep->tx.lost - lost_before, ring);
		else
			found = weft_progress_all(ep);
		weft_lock_release(&ep->lock);
		if (done)
			return;
		if (closing && !found)
			found = weft_domain_poll(ep->domain);
		weft_backoff(&since, found);
	}
}

static bool uses_buffers(struct weft_peer *peer, enum weft_direction direction)
{
	struct weft_ops *queues[] = WEFT_PEER_QUEUES(peer);
	const struct weft_op *op;

	for (size_t i = 0; i < weft_count(queues); i++)
		TAILQ_FOREACH(op, queues[i], link)
			if (weft_op_uses_buffer(op, direction))
				return true;
	return false;
}

static struct weft_peer *find_user(struct weft_ep *ep,
				   enum weft_direction direction)
{
	struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link)
		if (uses_buffers(peer, direction))
			break;
	return peer;
}

void weft_linger_context(struct weft_ep *ep, enum weft_direction direction)
{
	uint64_t cancel_at = weft_now() + MOMENT, since = 0;
	uint64_t deadline = cancel_at + EXIT_PATIENCE;
	struct weft_peer *peer;

	weft_lock_seize(&ep->lock);
	while ((peer = find_user(ep, direction))) {
		if (weft_now() >= cancel_at) {
			cancel_at = WEFT_NEVER;
			weft_cancel_all(ep, direction);
			continue;
		}
		if (weft_now() >= deadline) {
			weft_peer_fail(peer, -FI_ECONNABORTED,
				       "a context of ours closed with "
				       "operations to it under way");
			weft_peer_teardown(peer);
			continue;
		}
		take_turn(ep, &since);
	}
	weft_lock_release(&ep->lock);
}
