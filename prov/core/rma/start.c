/*
 * Choosing how a one-sided operation travels: through mapped memory, by the
 * transport's own call, in a frame or by rendezvous.  Frames and the other ways
 * keep no order between them, so one waits for the other to drain.
 *
 * Short frames and mapped accesses keep their own order.  Where the application
 * has asked for order, the other two ways put up a barrier behind them.
 */
#include "ep/frame.h"
#include "ep/native.h"
#include "ep/registration.h"
#include "ep/reply.h"
#include "memory/arithmetic.h"
#include "rma/native_atomic.h"
#include "rma/rma.h"
#include "rma/target.h"
#include "rndv/rndv.h"

static size_t length_of(const struct weft_op *op)
{
	return op->kind == WEFT_OP_ATOMIC ? op->rma.cq_data.length
					  : op->buffer.length;
}

static uint64_t rights_of(const struct weft_op *op)
{
	if (op->kind == WEFT_OP_ATOMIC)
		return weft_atomic_rights(op->rma.operation,
					  op->flags & FI_READ);
	return op->kind == WEFT_OP_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE;
}

static struct weft_header header_of(const struct weft_op *op,
				    enum weft_frame_type type, uint32_t id)
{
	unsigned int aux = type == WEFT_FRAME_ATOMIC
				   ? weft_wire_datatype(op->rma.datatype) |
					     op->rma.operation << 8
				   : 0;

	return weft_frame(type, op->rma.wire_flags | aux << 8, id, op->rma.key,
			  op->rma.address);
}

static const struct weft_wire_cq_data *cq_data_of(const struct weft_op *op)
{
	return op->rma.wire_flags & WEFT_WIRE_DATA ? &op->rma.cq_data : NULL;
}

static int send_layout(struct weft_op *op)
{
	size_t size;
	const char *encoding = weft_layout_encoding(op->rma.layout, &size);

	while (op->rma.layout_sent < size) {
		size_t length =
			weft_min(size - op->rma.layout_sent, WEFT_FRAME_MIN);

		if (weft_frame_send(op->peer,
				    weft_frame(WEFT_FRAME_LAYOUT, 0, 0, size,
					       op->rma.layout_count),
				    encoding + op->rma.layout_sent, length))
			return WEFT_RETRY;
		op->rma.layout_sent += length;
	}
	return WEFT_DONE;
}

static void raise_barrier(const struct weft_op *op, bool pipelines)
{
	struct weft_peer *peer = op->peer;

	peer->rma.barrier = true;
	peer->rma.pipelines = pipelines;
	peer->rma.barrier_kind = op->kind;
	peer->rma.barrier_key = op->rma.key;
	peer->fast.send_below = 0;
}

static bool passes_barrier(const struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	if (weft_queue_has_rma_started(peer))
		return peer->rma.pipelines &&
		       op->kind == peer->rma.barrier_kind &&
		       op->rma.key == peer->rma.barrier_key;
	peer->rma.barrier = false;
	weft_peer_update_fast(peer);
	return true;
}

static int start_rndv(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	int ret = op->rma.layout ? send_layout(op) : WEFT_DONE;

	if (!ret && op->kind == WEFT_OP_WRITE) {
		ret = weft_rndv_send_rts(
			op, header_of(op, WEFT_FRAME_WRITE_RTS, weft_op_id(op)),
			cq_data_of(op));
	} else if (!ret) {
		uint64_t range[WEFT_RANGE_FIXED / 8] = {op->buffer.length};

		ret = weft_frame_send(
			peer,
			header_of(op, WEFT_FRAME_READ_REQ, weft_op_id(op)),
			range, sizeof(range));
		op->rndv.role = ret ? WEFT_ROLE_NONE : WEFT_ROLE_READER;
	}
	if (ret)
		return ret;
	if (peer->ep->orders_rma)
		raise_barrier(op, false);
	weft_queue_begin(op, WEFT_VIA_FRAMES, &peer->inflight);
	return WEFT_DONE;
}

static int send_request(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	size_t length = length_of(op);
	struct weft_payload load = {.cq_data = cq_data_of(op),
				    .buffer = &op->buffer,
				    .least = length,
				    .length = length};

	if (op->kind == WEFT_OP_WRITE)
		return weft_frame_send_buffer(
			peer, header_of(op, WEFT_FRAME_WRITE, 0), &load);
	if (op->kind == WEFT_OP_READ)
		return weft_frame_send(
			peer, header_of(op, WEFT_FRAME_READ, (uint32_t)length),
			NULL, 0);
	if (op->rma.operation == FI_ATOMIC_READ)
		length = 0;
	return weft_frame_send(
		peer, header_of(op, WEFT_FRAME_ATOMIC, op->rma.count), op->copy,
		weft_op_compares(op->rma.operation) ? 2 * length : length);
}

static int send_by_frame(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	size_t length = length_of(op);
	int ret;

	if (unlikely(peer->started[WEFT_VIA_NATIVE]))
		return WEFT_WAIT;
	if (unlikely(op->rma.layout ||
		     length + (op->rma.wire_flags & WEFT_WIRE_DATA
				       ? sizeof(op->rma.cq_data)
				       : 0) >
			     weft_min(peer->conn.max_frame, WEFT_EAGER_MAX)))
		return start_rndv(op);
	if (unlikely(!weft_reply_has_room(peer, length)))
		return WEFT_WAIT;
	ret = send_request(op);
	if (unlikely(ret == WEFT_RETRY))
		return ret;
	if (unlikely(ret)) {
		weft_op_finish(op, ret);
		return WEFT_DONE;
	}
	if (likely(!(op->rma.wire_flags & WEFT_WIRE_OF_ATOMIC)))
		weft_stats_count(
			&peer->conn.stats.emulated[weft_rma_stat_of(op->kind)],
			length);
	weft_reply_await(op, WEFT_VIA_FRAMES);
	return WEFT_DONE;
}

static int start_by_frame(struct weft_op *op)
{
	struct weft_quota *quota = &op->peer->conn.quotas[WEFT_QUOTA_CQ_DATA];
	int ret;

	if (likely(!(op->rma.wire_flags & WEFT_WIRE_DATA)))
		return send_by_frame(op);
	if (!weft_quota_covers(quota))
		return WEFT_WAIT;
	ret = send_by_frame(op);
	/* One that failed before it was sent is freed, which clears op->via. */
	quota->used += !ret && op->via;
	return ret;
}

static int access_mapped(struct weft_op *op, char *place)
{
	size_t length = length_of(op);
	char *result = op->peer->ep->bounce;

	if (op->kind == WEFT_OP_WRITE)
		return weft_buffer_read(&op->buffer, 0, place, length);
	if (op->kind == WEFT_OP_READ)
		return weft_buffer_write(&op->buffer, 0, place, length);
	weft_apply(place, &(struct weft_update){.type = op->rma.datatype,
						.op = op->rma.operation,
						.count = op->rma.count,
						.operand = op->copy,
						.compare = op->copy + length,
						.result = result});
	return weft_buffer_write(&op->buffer, 0, result,
				 op->flags & FI_READ ? length : 0);
}

static int start_mapped(struct weft_op *op, const struct weft_rkey *rkey)
{
	struct weft_peer *peer = op->peer;
	char *place = weft_gate_enter(peer, rkey, op->rma.address,
				      length_of(op), rights_of(op));
	int ret;

	if (!place)
		return start_by_frame(op);
	ret = access_mapped(op, place);
	weft_gate_leave_counting(
		peer, rkey,
		!ret && rights_of(op) & FI_REMOTE_WRITE &&
			!(op->rma.wire_flags & WEFT_WIRE_REPEAT));
	weft_stats_count(&peer->conn.stats.native[weft_rma_stat_of(op->kind)],
			 length_of(op));
	weft_op_finish(op, ret);
	return WEFT_DONE;
}

static int start_native(struct weft_op *op, struct weft_rkey *rkey)
{
	struct weft_rma rma = {.local = weft_buffer_base(&op->buffer),
			       .length = op->buffer.length,
			       .remote =
				       weft_rkey_address(rkey, op->rma.address),
			       .key = rkey->native,
			       .op = op};
	struct weft_quota *quota = &op->peer->conn.quotas[WEFT_QUOTA_CQ_DATA];
	bool reports = op->rma.wire_flags & WEFT_WIRE_DATA;

	if (unlikely(op->peer->ep->orders_rma))
		raise_barrier(
			op,
			op->kind == WEFT_OP_ATOMIC ||
				(op->kind == WEFT_OP_WRITE &&
				 weft_peer_has(op->peer,
					       WEFT_TRANSPORT_ORDERED_PUT) &&
				 !weft_peer_has(op->peer, WEFT_ON_RAILS)));
	if (op->kind == WEFT_OP_ATOMIC)
		return weft_native_atomic_start(op, rkey);
	if (reports && !weft_quota_covers(quota))
		return WEFT_WAIT;
	if (!weft_native_register(op, &op->buffer, 0, rma.length)) {
		op->rma.frames_only = true;
		return start_by_frame(op);
	}
	op->rma.rkey = rkey;
	rkey->users++;
	quota->used += reports;
	if (weft_native_move(&rma, &op->buffer) != WEFT_RETRY)
		return WEFT_DONE;
	quota->used -= reports;
	op->rma.rkey = NULL;
	rkey->users--;
	return WEFT_RETRY;
}

/* One that the transport has failed starts again, by frame. */
void weft_rma_native_done(struct weft_op *op, int status)
{
	if (status && op->rma.wire_flags & WEFT_WIRE_DATA)
		op->peer->conn.quotas[WEFT_QUOTA_CQ_DATA].used--;
	if (op->rma.rkey->frames_only) {
		op->peer->rma.bypass_polls = op->peer->ep->polls;
		op->peer->rma.bypass_ended = weft_now();
	}
	if (!status) {
		weft_stats_count(&op->peer->conn.stats
					  .native[weft_rma_stat_of(op->kind)],
				 op->buffer.length);
		weft_op_finish(op, 0);
	} else if (op->cancelled_at) {
		weft_op_finish(op, -FI_ECANCELED);
	} else {
		if (op->rma.rkey->frames_only)
			weft_rkey_discard(op->peer, op->rma.rkey);
		weft_rkey_drop(op->peer, op->rma.rkey);
		op->rma.rkey = NULL;
		op->rma.frames_only = true;
		weft_op_deregister(op);
		weft_queue_restart(op);
	}
}

/* What an rkey does not cover goes by frame, to get the target's verdict. */
static bool is_covered(const struct weft_op *op, const struct weft_rkey *rkey,
		       bool native_atomic)
{
	size_t length = length_of(op);
	uint64_t place = weft_rkey_address(rkey, op->rma.address);

	if (!weft_bounds_allow(&rkey->bounds, op->rma.address, length,
			       rights_of(op)))
		return false;
	if (rkey->frames_only)
		return op->kind != WEFT_OP_ATOMIC &&
		       weft_buffer_is_plain(&op->buffer) &&
		       weft_rkey_bypasses_sleeper(op->peer, op->flags, length);
	if (op->kind != WEFT_OP_ATOMIC)
		return rkey->mapped ||
		       (weft_peer_has(op->peer, WEFT_TRANSPORT_GRANTS) &&
			(weft_buffer_is_plain(&op->buffer) ||
			 (weft_peer_pd(op->peer) &&
			  weft_registration_is_possible(op->peer,
							&op->buffer))));
	/* A mapping keeps the alignment of the place in its file. */
	return (rkey->mapped || (native_atomic && rkey->atomics)) &&
	       weft_apply_is_lock_free((void *)(uintptr_t)place,
				       length / op->rma.count);
}

/* Whether the transport can tell the target of this write, with its CQ data. */
static bool puts_data(const struct weft_op *op)
{
	return op->kind == WEFT_OP_WRITE && !op->parent &&
	       weft_peer_transport(op->peer)->put_data &&
	       weft_peer_has(op->peer, WEFT_TRANSPORT_ORDERED_PUT) &&
	       !weft_peer_has(op->peer, WEFT_TRANSPORT_LOCAL);
}

int weft_rma_start(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;
	struct weft_rkey *rkey;
	bool native_atomic;

	if (unlikely(op->parent) && !(op->rma.wire_flags & WEFT_WIRE_PART)) {
		if (op->parent->parts > 1)
			return WEFT_WAIT;
		if (op->parent->status) {
			weft_op_finish(op, op->parent->status);
			return WEFT_DONE;
		}
	}
	if (unlikely(peer->rma.barrier) && !passes_barrier(op))
		return WEFT_WAIT;
	if (unlikely(op->rma.frames_only || op->rma.layout || !length_of(op) ||
		     (op->rma.wire_flags & WEFT_WIRE_DATA && !puts_data(op))))
		return start_by_frame(op);
	native_atomic = op->kind == WEFT_OP_ATOMIC &&
			peer->conn.native_atomics &&
			weft_native_takes_atomic(op);
	weft_rkey_heed_remaps(peer);
	rkey = weft_rkey_get(peer, op->rma.key, native_atomic);
	if (unlikely(rkey ? rkey->asked : native_atomic))
		return rkey ? WEFT_WAIT : WEFT_RETRY;
	if (unlikely(native_atomic && rkey->refusal)) {
		weft_op_finish(op, rkey->refusal);
		return WEFT_DONE;
	}
	if (!rkey || !(rkey->mapped || rkey->native) ||
	    !is_covered(op, rkey, native_atomic))
		return start_by_frame(op);
	if (peer->started[WEFT_VIA_FRAMES])
		return WEFT_WAIT;
	return rkey->mapped ? start_mapped(op, rkey) : start_native(op, rkey);
}
