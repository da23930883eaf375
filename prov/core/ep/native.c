#include "ep/native.h"

#include "ep/queue.h"

static const struct weft_op_type flush_type = {.kind = WEFT_OP_FLUSH};

/* The data is visible, or the call has failed. */
static void done(struct weft_op *op, int status)
{
	op->type->native_done(op, status);
}

static void end_flush(struct weft_op *flush, int status)
{
	struct weft_peer *peer = flush->peer;

	weft_op_free(peer->ep, flush);
	while (!TAILQ_EMPTY(&peer->flushing))
		done(TAILQ_FIRST(&peer->flushing), status);
	if (!TAILQ_EMPTY(&peer->unflushed))
		weft_peer_schedule(peer);
}

void weft_native_complete(struct weft_op *op, int status)
{
	struct weft_peer *peer = op->peer;

	if (op->kind == WEFT_OP_FLUSH) {
		end_flush(op, status);

	} else if (!status && weft_peer_transport(peer)->flush &&
		   (op->kind == WEFT_OP_WRITE || op->kind == WEFT_OP_PUT)) {
		weft_op_move(op, &peer->unflushed);
		weft_peer_schedule(peer);
	} else {
		done(op, status);
	}
}

int weft_native_move(const struct weft_rma *rma, bool put)
{
	struct weft_op *op = rma->op;
	struct weft_peer *peer = op->peer;
	const struct weft_transport_ops *ops = weft_peer_transport(peer);
	int ret = (put ? ops->put : ops->get)(peer->conn.handle, rma);

	if (ret == WEFT_RETRY)
		return ret;
	if (weft_op_is_rma(op))
		weft_queue_begin(op, WEFT_VIA_NATIVE, &peer->inflight);
	else
		weft_op_move(op, &peer->inflight);
	if (ret != WEFT_POSTED)
		weft_native_complete(op, ret);
	return WEFT_DONE;
}

int weft_native_flush(struct weft_peer *peer)
{
	struct weft_op *flush;
	int ret;

	if (!TAILQ_EMPTY(&peer->flushing))
		return WEFT_WAIT;
	flush = weft_op_new(peer, &flush_type);
	if (!flush)
		return WEFT_RETRY;
	ret = weft_peer_transport(peer)->flush(peer->conn.handle, flush);
	if (ret == WEFT_RETRY) {
		weft_op_free(peer->ep, flush);
		return ret;
	}
	weft_op_move(flush, &peer->inflight);
	while (!TAILQ_EMPTY(&peer->unflushed))
		weft_op_move(TAILQ_FIRST(&peer->unflushed), &peer->flushing);
	if (ret != WEFT_POSTED)
		end_flush(flush, ret);
	return WEFT_DONE;
}

bool weft_peer_offers_native_atomics(const struct weft_peer *peer)
{
	const struct weft_domain *domain = peer->ep->domain;

	return weft_peer_transport(peer)->atomic &&
	       peer->conn.route->info.atomic_widths &&
	       !domain->settings.cpu_atomics &&
	       (domain->selection.count == 1 ||
		weft_peer_has(peer, WEFT_TRANSPORT_COHERENT_ATOMICS));
}
