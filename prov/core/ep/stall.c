#include "ep/stall.h"

#include "base/log.h"

/* Operations are stamped with a coarse age, which is cheaper than the time. */
enum {
	AGES = 4
};

static const char *awaited(const struct weft_op *op)
{
	const struct weft_peer *peer = op->peer;

	if (!weft_peer_is_connected(peer) && peer->state != WEFT_PEER_IDLE)
		return "the peer to answer the handshake";
	if (op->queue == &peer->awaiting)
		return "the peer to reply";
	if (op->kind == WEFT_OP_MARKER || op->flags & FI_FENCE)
		return "earlier operations to complete";
	if (op->queue == &peer->blocked)
		return "the peer to post receives";
	if (op->queue == &peer->pending || op->queue == &peer->unacked)
		return "the peer to take what was sent before";
	if (op->kind == WEFT_OP_SEND && !op->parts)
		return "the peer to post a matching receive";
	return op->via == WEFT_VIA_NATIVE ? "the transport to complete it"
					  : "its data to move";
}

/* One line for the oldest in a queue, and one for each flush. */
static void check_queue(const struct weft_ep *ep, struct weft_ops *queue)
{
	char text[WEFT_NAME_TEXT];
	struct weft_op *op;
	bool told = false;

	TAILQ_FOREACH(op, queue, link) {
		const struct weft_peer *peer = op->peer;

		if (op->warned || op->detached ||
		    ep->async.age - op->posted_age <= AGES || !op->type->name)
			continue;
		op->warned = true;
		if (told && op->kind != WEFT_OP_MARKER)
			continue;
		told = true;
		weft_warn(
			"%s has waited over %.3g s for %s: peer %s, fi_addr "
			"%lld, transport %s",
			op->type->name,
			(double)ep->domain->settings.stall_warning /
				WEFT_SECOND,
			awaited(op),
			weft_name_print(ep->domain->format, &peer->name, text),
			(long long)op->peer->address,
			peer->conn.route ? peer->conn.route->name
					 : "not chosen");
	}
}

void weft_stall_check(struct weft_ep *ep, uint64_t now)
{
	uint64_t patience = ep->domain->settings.stall_warning;
	struct weft_peer *peer;

	ep->async.age_due = WEFT_NEVER;
	if (!patience ||
	    !fi_log_enabled(&weft_provider, FI_LOG_WARN, FI_LOG_CORE))
		return;
	ep->async.age_due = now + patience / AGES;
	ep->async.age++;
	LIST_FOREACH(peer, &ep->peers, link) {
		check_queue(ep, &peer->awaiting);
		check_queue(ep, &peer->inflight);
		check_queue(ep, &peer->flushing);
		check_queue(ep, &peer->active);
		check_queue(ep, &peer->unacked);
		check_queue(ep, &peer->blocked);
		check_queue(ep, &peer->pending);
	}
}
