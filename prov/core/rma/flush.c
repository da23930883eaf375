#include "rma/flush.h"

#include "ep/addr.h"
#include "ep/queue.h"
#include "ep/wait.h"
#include "rma/rkey_cache.h"

/* Meanwhile another may remove the address, and the peer may fail. */
static void hold(struct weft_peer *peer)
{
	if (peer)
		weft_peer_hold(peer);
}

static void drop(struct weft_peer *peer)
{
	if (peer)
		weft_peer_drop(peer);
}

/* Whether a write may have completed that the target cannot see yet.  Another
 * thread's flush may be seeing to it. */
static bool is_unflushed(const struct weft_peer *peer)
{
	return peer->rma.unflushed || !TAILQ_EMPTY(&peer->unflushed) ||
	       !TAILQ_EMPTY(&peer->flushing);
}

static bool any_unflushed(const struct weft_ep *ep)
{
	const struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link)
		if (is_unflushed(peer))
			break;
	return peer;
}

static int start_marker(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	if (weft_queue_has_rma_started(peer))
		return WEFT_WAIT;
	if (!is_unflushed(peer)) {
		weft_op_finish(op, 0);
		return WEFT_DONE;
	}
	peer->rma.unflushed = false;
	weft_op_move(op, &peer->unflushed);
	weft_peer_schedule(peer);
	return WEFT_DONE;
}

/* Its context is the count of markers that the flush still waits for. */
static void complete_marker(struct weft_op *op, int status)
{
	if (status && op->queue != &op->peer->pending)
		op->peer->rma.error = op->peer->ep->tx.rma_error = status;
	--*(size_t *)op->context;
}

static const struct weft_op_type marker_type = {
	.kind = WEFT_OP_MARKER,
	.name = "a flush",
	.start = start_marker,
	.native_done = weft_op_finish,
	.complete = complete_marker,
};

static int mark(struct weft_peer *peer, size_t *markers)
{
	struct weft_op *op;

	if (!peer->rma_count && !is_unflushed(peer))
		return 0;
	op = weft_op_new(peer, &marker_type);
	if (!op)
		return -FI_ENOMEM;
	op->context = markers;
	++*markers;
	weft_queue_post(op);
	return 0;
}

/* With no peer, flushes all. */
static int flush(struct weft_ep *ep, struct weft_peer *peer)
{
	int *error = peer ? &peer->rma.error : &ep->tx.rma_error;
	struct weft_peer *each;
	uint64_t since = 0;
	size_t markers = 0;
	int ret = peer ? mark(peer, &markers) : 0;

	if (!peer && (ep->tx.rma_count || ep->tx.unflushed))
		LIST_FOREACH(each, &ep->peers, link)
			ret = ret ? ret : mark(each, &markers);
	while (markers)
		weft_wait_turn(ep, &since);
	if (!peer && ep->tx.unflushed)
		ep->tx.unflushed = any_unflushed(ep);
	/* Stores to mapped memory must be out before the caller tells anybody.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	if (ret || likely(!*error))
		return ret;
	ret = *error;
	*error = ep->tx.rma_error = 0;
	LIST_FOREACH(each, &ep->peers, link) {
		if (!peer)
			each->rma.error = 0;
		else if (each->rma.error)
			ep->tx.rma_error = each->rma.error;
	}
	return ret;
}

int weft_rma_flush(struct weft_ep *ep, fi_addr_t address)
{
	struct weft_peer *peer = NULL;
	int ret = 0;

	weft_lock_enter(&ep->lock);
	if (address != FI_ADDR_UNSPEC)
		ret = weft_ep_get_peer(ep, address, &peer);
	if (!ret) {
		hold(peer);
		ret = flush(ep, peer);
		drop(peer);
	}
	weft_lock_leave(&ep->lock);
	return ret;
}

static bool is_behind(struct weft_peer *peer)
{
	weft_rkey_heed_remaps(peer);
	return peer->rma.gate && atomic_load(&peer->rma.gate->revocations) !=
					 peer->rma.revocations;
}

/* -FI_EAGAIN if the connection was parked meanwhile, or the peer said to wait.
 */
static int point(struct weft_ep *ep, struct weft_peer *peer,
		 const struct fi_rma_iov *range, void **pointer)
{
	uint32_t setbacks = peer->rma.setbacks;
	struct weft_rkey *rkey;
	uint64_t since = 0;

	if (!weft_peer_has(peer, WEFT_TRANSPORT_LOCAL))
		return -FI_EOPNOTSUPP;
	while (weft_peer_is_connected(peer) && is_behind(peer))
		weft_wait_turn(ep, &since);
	if (peer->conn.parking)
		return -FI_EAGAIN;
	if (weft_peer_is_connected(peer) &&
	    !weft_rkey_get(peer, range->key, true))
		return -FI_ENOMEM;
	while ((rkey = weft_rkey_find(peer, range->key)) && rkey->asked)
		weft_wait_turn(ep, &since);
	if (!rkey && !peer->error && peer->rma.setbacks != setbacks)
		return -FI_EAGAIN;
	if (!rkey || peer->error)
		return peer->error ? peer->error : -FI_ENOKEY;
	if (!rkey->mapped || rkey->tally)
		return -FI_EOPNOTSUPP;
	if (!weft_bounds_allow(&rkey->bounds, range->addr, range->len, 0) ||
	    !rkey->bounds.rights)
		return -FI_EACCES;
	rkey->pointed_at = true;
	*pointer = rkey->mapped + (range->addr - rkey->bounds.start);
	return 0;
}

int weft_rma_pointer(struct weft_ep *ep, fi_addr_t address,
		     const struct fi_rma_iov *range, void **pointer)
{
	struct weft_peer *peer;
	int ret;

	weft_lock_enter(&ep->lock);
	while (!(ret = weft_wait_peer(ep, address, &peer))) {
		hold(peer);
		ret = point(ep, peer, range, pointer);
		drop(peer);
		if (ret != -FI_EAGAIN)
			break;
	}
	weft_lock_leave(&ep->lock);
	return ret;
}
