#include "ep/native.h"

#include "ep/queue.h"
#include "ep/registration.h"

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

static bool is_put(const struct weft_op *op)
{
	return op->kind == WEFT_OP_WRITE || op->kind == WEFT_OP_PUT;
}

void weft_native_complete(struct weft_op *op, int status)
{
	struct weft_peer *peer = op->peer;

	if (op->kind == WEFT_OP_FLUSH) {
		end_flush(op, status);
	} else if (!status && weft_peer_transport(peer)->flush && is_put(op) &&
		   !weft_peer_has(peer, WEFT_TRANSPORT_ORDERED_PUT)) {
		weft_op_move(op, &peer->unflushed);
		weft_peer_schedule(peer);
	} else {
		done(op, status);
	}
}

/* A receive may be far longer than its message, and pinning fills pages in. */
static struct weft_registration *
find(const struct weft_op *op, struct weft_buffer buffer, unsigned int access)
{
	if (op->kind == WEFT_OP_GET && weft_buffer_is_plain(&buffer))
		buffer.length = op->parent->sink_length;
	return weft_registration_find(op->peer, &buffer, access);
}

bool weft_native_register(struct weft_op *op, const struct weft_buffer *buffer,
			  size_t offset, size_t length)
{
	struct weft_registration **held = &op->rndv.exposed;
	unsigned int access = is_put(op) ? 0 : WEFT_ACCESS_LOCAL_WRITE;

	if (!weft_peer_has(op->peer, WEFT_TRANSPORT_PINS))
		return true;
	if (!*held)
		*held = find(op, *buffer, access);
	/* The transport sees to host memory itself, a piece at a time. */
	if (weft_buffer_is_plain(buffer))
		return true;
	if (!*held && buffer->length > WEFT_COPIED_MAX)
		*held = weft_registration_make(op->peer, buffer, offset, length,
					       access);
	if (*held && !(*held)->memory)
		weft_op_deregister(op);
	return *held;
}

static int post(struct weft_rma *rma)
{
	struct weft_op *op = rma->op;
	struct weft_peer *peer = op->peer;
	const struct weft_transport_ops *ops = weft_peer_transport(peer);

	if (!is_put(op))
		return ops->get(peer->conn.handle, rma);
	if (op->kind != WEFT_OP_WRITE ||
	    !weft_peer_has(peer, WEFT_TRANSPORT_ORDERED_PUT))
		return ops->put(peer->conn.handle, rma);
	if (op->flags & FI_DELIVERY_COMPLETE)
		rma->flags |= WEFT_RMA_VISIBLE;
	else
		peer->rma.unflushed = peer->ep->tx.unflushed = true;
	return op->rma.wire_flags & WEFT_WIRE_DATA
		       ? ops->put_data(peer->conn.handle, rma,
				       op->rma.cq_data.data)
		       : ops->put(peer->conn.handle, rma);
}

int weft_native_move(struct weft_rma *rma, const struct weft_buffer *buffer)
{
	struct weft_op *op = rma->op;
	struct weft_peer *peer = op->peer;
	int ret;

	rma->memory = op->rndv.exposed && op->rndv.exposed->pd
			      ? op->rndv.exposed->memory
			      : NULL;
	rma->flags = weft_buffer_is_plain(buffer) ? 0 : WEFT_RMA_CUDA;
	ret = post(rma);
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

unsigned int weft_native_access(const struct weft_mr *mr, uint64_t rights,
				bool atomics)
{
	unsigned int access = rights & FI_REMOTE_READ ? WEFT_ACCESS_READ : 0;

	if (!(rights & FI_REMOTE_WRITE))
		return access;
	return access | WEFT_ACCESS_WRITE |
	       (atomics && weft_buffer_is_plain(&mr->memory)
			? WEFT_ACCESS_ATOMIC
			: 0);
}

bool weft_native_offers_atomics(const struct weft_domain *domain,
				const struct weft_transport_ops *ops,
				const struct weft_transport_info *info)
{
	/* A NIC's atomics do not see another's, and cannot be repeated. */
	return ops->atomic && info->atomic_widths &&
	       !(info->flags & WEFT_ON_RAILS) &&
	       !domain->settings.cpu_atomics &&
	       (domain->selection.count == 1 ||
		info->flags & WEFT_TRANSPORT_COHERENT_ATOMICS);
}

bool weft_peer_offers_native_atomics(const struct weft_peer *peer)
{
	const struct weft_route *route = peer->conn.route;

	return weft_native_offers_atomics(peer->ep->domain, &route->ops,
					  &route->info);
}
