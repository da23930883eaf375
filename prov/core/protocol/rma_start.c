/*
 * Choosing how a one-sided operation travels: through mapped memory, by the
 * transport's own call, in a frame or as a transfer.  Frames and the other ways
 * keep no order between them, so one waits for the other to drain.
 */
#include "memory/layout.h"
#include "protocol/emit.h"
#include "protocol/native.h"
#include "protocol/rma.h"
#include "protocol/transfer.h"

static enum weft_tallied tallied_as(const struct weft_op *op)
{
	return (enum weft_tallied)(op->kind - WEFT_OP_WRITE);
}

static size_t length_of(const struct weft_op *op)
{
	return op->kind == WEFT_OP_ATOMIC ? op->event.length
					  : op->buffer.length;
}

static uint64_t rights_of(const struct weft_op *op)
{
	if (op->kind == WEFT_OP_ATOMIC)
		return weft_atomic_rights(op->operation, op->flags & FI_READ);
	return op->kind == WEFT_OP_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE;
}

static struct weft_header header_of(const struct weft_op *op,
				    enum weft_frame_type type, uint32_t id)
{
	unsigned int aux = type == WEFT_FRAME_ATOMIC
				   ? op->datatype | op->operation << 8
				   : 0;

	return weft_frame(type, op->wire_flags | aux << 8, id, op->key,
			  op->address);
}

static int send_shape(struct weft_op *op)
{
	size_t size;
	const char *encoding = weft_layout_encoding(op->shape, &size);

	while (op->shape_sent < size) {
		size_t length = weft_min(size - op->shape_sent, WEFT_FRAME_MIN);

		if (weft_emit(op->channel,
			      weft_frame(WEFT_FRAME_SHAPE, 0, 0, size,
					 op->shape_count),
			      encoding + op->shape_sent, length))
			return WEFT_RETRY;
		op->shape_sent += length;
	}
	return WEFT_DONE;
}

static int start_transfer(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	int ret = op->shape ? send_shape(op) : WEFT_DONE;

	if (!ret && op->kind == WEFT_OP_WRITE) {
		ret = weft_transfer_offer(
			op,
			header_of(op, WEFT_FRAME_LONG_WRITE, op->pooled.id));
	} else if (!ret) {
		uint64_t range[WEFT_RANGE_FIXED / 8] = {op->buffer.length};

		ret = weft_emit(
			channel,
			header_of(op, WEFT_FRAME_LONG_READ, op->pooled.id),
			range, sizeof(range));
		op->role = ret ? WEFT_ROLE_NONE : WEFT_ROLE_READER;
	}
	if (!ret)
		weft_channel_begin(op, WEFT_WAY_FRAMES, &channel->inflight);
	return ret;
}

static int send_request(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	size_t length = length_of(op);
	struct weft_load load = {
		.event = op->wire_flags & WEFT_WIRE_DATA ? &op->event : NULL,
		.buffer = &op->buffer,
		.least = length,
		.length = length};

	if (op->kind == WEFT_OP_WRITE)
		return weft_emit_load(
			channel, header_of(op, WEFT_FRAME_WRITE, 0), &load);
	if (op->kind == WEFT_OP_READ)
		return weft_emit(
			channel,
			header_of(op, WEFT_FRAME_READ, (uint32_t)length), NULL,
			0);
	if (op->operation == FI_ATOMIC_READ)
		length = 0;
	return weft_emit(channel, header_of(op, WEFT_FRAME_ATOMIC, op->count),
			 op->copy,
			 weft_op_compares(op->operation) ? 2 * length : length);
}

static int send_by_frame(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	size_t length = length_of(op);
	int ret;

	if (unlikely(channel->started[WEFT_WAY_NATIVE]))
		return WEFT_WAIT;
	if (unlikely(op->shape ||
		     length + (op->wire_flags & WEFT_WIRE_DATA
				       ? sizeof(op->event)
				       : 0) >
			     weft_min(channel->max_frame, WEFT_EAGER_MAX)))
		return start_transfer(op);
	if (unlikely(!weft_reply_has_room(channel, length)))
		return WEFT_WAIT;
	ret = send_request(op);
	if (unlikely(ret == WEFT_RETRY))
		return ret;
	if (unlikely(ret)) {
		weft_op_finish(op, ret);
		return WEFT_DONE;
	}
	if (likely(!(op->wire_flags & WEFT_WIRE_OF_ATOMIC)))
		weft_tally(&channel->tally.emulated[tallied_as(op)], length);
	weft_reply_await(op, WEFT_WAY_FRAMES);
	return WEFT_DONE;
}

static int start_by_frame(struct weft_op *op)
{
	struct weft_quota *quota = &op->channel->quotas[WEFT_NOTICES];
	int ret;

	if (likely(!(op->wire_flags & WEFT_WIRE_DATA)))
		return send_by_frame(op);
	if (!weft_quota_covers(quota))
		return WEFT_WAIT;
	ret = send_by_frame(op);
	/* One that failed before it was sent is back in the pool, with no way.
	 */
	quota->used += !ret && op->way;
	return ret;
}

static int access_mapped(struct weft_op *op, char *place)
{
	size_t length = length_of(op);
	char *result = op->channel->engine->bounce;

	if (op->kind == WEFT_OP_WRITE)
		return weft_buffer_read(&op->buffer, 0, place, length);
	if (op->kind == WEFT_OP_READ)
		return weft_buffer_write(&op->buffer, 0, place, length);
	weft_apply(place, &(struct weft_update){.type = op->datatype,
						.op = op->operation,
						.count = op->count,
						.operand = op->copy,
						.compare = op->copy + length,
						.result = result});
	return weft_buffer_write(&op->buffer, 0, result,
				 op->flags & FI_READ ? length : 0);
}

static int start_mapped(struct weft_op *op, const struct weft_grant *grant)
{
	struct weft_channel *channel = op->channel;
	char *place = weft_gate_enter(channel, grant, op->address,
				      length_of(op), rights_of(op));
	int ret;

	if (!place)
		return start_by_frame(op);
	ret = access_mapped(op, place);
	weft_rma_leave(channel, tallied_as(op), length_of(op));
	weft_op_finish(op, ret);
	return WEFT_DONE;
}

static int start_native(struct weft_op *op, struct weft_grant *grant)
{
	struct weft_rma rma = {.local = weft_buffer_base(&op->buffer),
			       .length = op->buffer.length,
			       .remote = weft_grant_address(grant, op->address),
			       .key = grant->native,
			       .op = op};

	if (op->kind == WEFT_OP_ATOMIC)
		return weft_native_atomic_start(op, grant);
	op->grant = grant;
	grant->users++;
	if (weft_native_move(&rma, op->kind == WEFT_OP_WRITE) != WEFT_RETRY)
		return WEFT_DONE;
	op->grant = NULL;
	grant->users--;
	return WEFT_RETRY;
}

/* What a grant does not cover goes by frame, to get the target's verdict. */
static bool is_covered(const struct weft_op *op, const struct weft_grant *grant,
		       bool native_atomic)
{
	size_t length = length_of(op);
	uint64_t place = weft_grant_address(grant, op->address);

	if (!weft_bounds_allow(&grant->bounds, op->address, length,
			       rights_of(op)))
		return false;
	if (op->kind != WEFT_OP_ATOMIC)
		return grant->mapped ||
		       (weft_buffer_is_plain(&op->buffer) &&
			weft_channel_has(op->channel, WEFT_TRANSPORT_GRANTS));
	/* A mapping keeps the alignment of the place in its file. */
	return (grant->mapped || (native_atomic && grant->atomics)) &&
	       weft_apply_is_lock_free((void *)(uintptr_t)place,
				       length / op->count);
}

int weft_rma_start(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	struct weft_grant *grant;
	bool native_atomic;

	if (unlikely(op->parent) && !(op->wire_flags & WEFT_WIRE_PART)) {
		if (op->parent->parts > 1)
			return WEFT_WAIT;
		if (op->parent->status) {
			weft_op_finish(op, op->parent->status);
			return WEFT_DONE;
		}
	}
	if (unlikely(op->framed || op->shape || !length_of(op) ||
		     op->wire_flags & WEFT_WIRE_DATA))
		return start_by_frame(op);
	native_atomic = op->kind == WEFT_OP_ATOMIC && channel->native_atomics &&
			weft_native_takes_atomic(op);
	grant = weft_grant_use(channel, op->key, native_atomic);
	if (unlikely(grant ? grant->asked : native_atomic))
		return grant ? WEFT_WAIT : WEFT_RETRY;
	if (unlikely(native_atomic && grant->refusal)) {
		weft_op_finish(op, grant->refusal);
		return WEFT_DONE;
	}
	if (!grant || !(grant->mapped || grant->native) ||
	    !is_covered(op, grant, native_atomic))
		return start_by_frame(op);
	if (channel->started[WEFT_WAY_FRAMES])
		return WEFT_WAIT;
	return grant->mapped ? start_mapped(op, grant)
			     : start_native(op, grant);
}
