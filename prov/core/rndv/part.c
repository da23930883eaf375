#include "rndv/part.h"

#include "ep/frame.h"
#include "ep/native.h"
#include "ep/queue.h"
#include "rndv/piece.h"

enum {
	DATA_BATCH = 16,   /* frames before polling again */
	DATA_LEAST = 2048, /* the shortest piece worth a frame */
};

static const struct weft_op_type data_type;

static void end_part(struct weft_op *part)
{
	part->parent->parts--;
	weft_op_free(part->peer->ep, part);
}

static void end_get(struct weft_op *part, bool got)
{
	if (part->range.turn < WEFT_PIECE_TURNS)
		weft_piece_end(part->parent, part->range.turn, got);
	end_part(part);
}

static void send_put_done(struct weft_op *part, int status)
{
	weft_frame_send_control(
		part->peer,
		weft_frame(WEFT_FRAME_PUT_DONE, 0, part->parent->rndv.remote_id,
			   (uint64_t)-status, part->range.end - part->offset),
		NULL, 0);
}

static bool has_far_reader(struct weft_peer *peer)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);

	return weft_peer_has(peer, WEFT_TRANSPORT_LOCAL) && ops->flags &&
	       ops->flags(peer->conn.handle) & WEFT_TRANSPORT_FAR_READER;
}

static int send_data(struct weft_op *part, int *moved)
{
	struct weft_peer *peer = part->peer;
	struct weft_op *op = part->parent;
	bool far = has_far_reader(peer);
	/* The transport copies whole pieces itself, and knows to bypass the
	 * cache. */
	size_t least = far && weft_buffer_is_plain(&op->buffer) ? SIZE_MAX
								: DATA_LEAST;
	int ret = 0;

	if (!op->buffer.count && !op->buffer.view.kind)
		op->buffer.view.bypass = far;
	for (int n = 0; !ret && part->offset < part->range.end; n++) {
		size_t length = weft_min(part->range.end - part->offset,
					 peer->conn.max_frame);
		struct weft_payload load = {.buffer = &op->buffer,
					    .offset = part->offset,
					    .least = weft_min(length, least),
					    .length = length};

		if (n == DATA_BATCH)
			return WEFT_RETRY;
		ret = weft_frame_send_buffer(peer,
					     weft_frame(WEFT_FRAME_DATA, 0,
							op->rndv.remote_id,
							part->offset, 0),
					     &load);
		if (ret == WEFT_RETRY)
			return ret;
		part->offset += ret ? 0 : load.length;
		++*moved;
	}
	if (ret)
		send_put_done(part, ret);
	end_part(part);
	return WEFT_DONE;
}

/* The parent has been cancelled. */
static void give_up(struct weft_op *part)
{
	struct weft_op *op = part->parent;
	size_t length = part->range.end - part->offset;

	if (part->kind == WEFT_OP_GET) {
		end_get(part, false);
		weft_rndv_advance_sink(op, weft_min(length, op->sink_remaining),
				       0);
	} else {
		send_put_done(part, op->status);
		end_part(part);
	}
}

static int step(struct weft_op *part, int *moved)
{
	struct weft_op *op = part->parent;
	struct weft_rma rma;

	if (unlikely(op->detached)) {
		give_up(part);
		return WEFT_DONE;
	}
	if (part->kind == WEFT_OP_DATA)
		return send_data(part, moved);
	rma = (struct weft_rma){.local = weft_buffer_base(&op->buffer) +
					 part->offset,
				.length = part->range.end - part->offset,
				.remote = part->range.address,
				.key = part->range.key,
				.op = part};
	op->rndv.native_parts++;
	if (!weft_native_register(part, &op->buffer, part->offset,
				  rma.length)) {
		part->type->native_done(part, -FI_EOPNOTSUPP);
	} else if (weft_native_move(&rma, &op->buffer) == WEFT_RETRY) {
		op->rndv.native_parts--;
		return WEFT_RETRY;
	}
	++*moved;
	return WEFT_DONE;
}

static void native_done(struct weft_op *part, int status)
{
	struct weft_op *op = part->parent;
	size_t length = part->range.end - part->offset;

	op->rndv.native_parts--;
	if (part->kind == WEFT_OP_PUT && status) {
		part->type = &data_type;
		part->kind = WEFT_OP_DATA;
		weft_op_move(part, &part->peer->active);
		weft_peer_schedule(part->peer);
	} else if (part->kind == WEFT_OP_PUT) {
		send_put_done(part, 0);
		end_part(part);
	} else if (status) {
		weft_rndv_send_cts(op, part->offset, length, false);
		end_get(part, false);
	} else {
		end_get(part, true);
		op->offset += length;
		weft_rndv_advance_sink(op, weft_min(length, op->sink_remaining),
				       0);
	}
}

static void release(struct weft_op *part)
{
	const struct weft_route *route = part->peer->conn.route;

	if (part->range.key)
		route->ops.release(route->iface, part->range.key);
}

#define PART_TYPE(which)                                                       \
	{                                                                      \
		.kind = (which), .step = step, .native_done = native_done,     \
		.release = release                                             \
	}

static const struct weft_op_type data_type = PART_TYPE(WEFT_OP_DATA);
static const struct weft_op_type put_type = PART_TYPE(WEFT_OP_PUT);
static const struct weft_op_type get_type = PART_TYPE(WEFT_OP_GET);

struct weft_op *weft_rndv_add_part(struct weft_op *op, enum weft_op_kind kind,
				   struct weft_key *key, uint64_t address)
{
	struct weft_peer *peer = op->peer;
	struct weft_op *part =
		weft_op_new(peer, !key			? &data_type
				  : kind == WEFT_OP_PUT ? &put_type
							: &get_type);

	if (!part) {
		if (key)
			weft_peer_transport(peer)->release(
				peer->conn.route->iface, key);
		weft_peer_out_of_memory(peer);
		return NULL;
	}
	part->parent = op;
	part->range.key = key;
	part->range.address = address;
	part->range.turn = WEFT_PIECE_TURNS;
	op->parts++;
	weft_op_move(part, &peer->active);
	weft_peer_schedule(peer);
	return part;
}
