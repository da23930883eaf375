#include "protocol/transfer.h"

#include "base/churn.h"
#include "protocol/emit.h"
#include "protocol/native.h"

enum {
	STREAM_BATCH = 16,   /* frames before polling again */
	STREAM_LEAST = 2048, /* the shortest piece worth a frame */
	PARTS_MAX = 2,
	/* Further offers to a peer register nothing while they wait. */
	EXPOSED_OFFERS_MAX = 4096,
};

_Static_assert((int)WEFT_EXPORT_SIZE <= (int)WEFT_KEY_SIZE,
	       "an export fits where a key does");

static bool suits_native(const struct weft_op *op, size_t length)
{
	const struct weft_route *route = op->channel->peer.route;

	return route->ops.expose && length >= route->info.bulk_min && length &&
	       !op->detached &&
	       (weft_buffer_is_plain(&op->buffer) ||
		(route->info.flags & WEFT_TRANSPORT_CUDA &&
		 weft_buffer_is_cuda(&op->buffer)));
}

/* Lets the peer at a range of the buffer, if it can.  Returns the key's length.
 */
static size_t expose(struct weft_op *op, size_t offset, unsigned int access,
		     struct weft_wire_range *range)
{
	const struct weft_route *route = op->channel->peer.route;
	char *base = weft_buffer_base(&op->buffer) + offset;
	struct weft_packed_key packed;
	char why[WEFT_REASON_SIZE];

	packed.length = 0;
	if (route->ops.expose(route->iface, base, range->length, access,
			      &op->exposed, &packed, why)) {
		op->exposed = NULL;
		return 0;
	}
	range->address = (uintptr_t)base;
	weft_copy(range->key, packed.data, packed.length);
	return packed.length;
}

static void start_range(struct weft_wire_range *range, size_t length)
{
	memset(range, 0, WEFT_RANGE_FIXED);
	range->length = length;
}

/* Fills in a source's range.  Returns its size on the wire. */
static size_t describe(struct weft_op *op, struct weft_wire_range *range)
{
	const struct weft_route *route = op->channel->peer.route;
	size_t key_length = 0;

	start_range(range, op->buffer.length);
	if (op->kind == WEFT_OP_SEND &&
	    op->channel->started[WEFT_WAY_MESSAGE] > EXPOSED_OFFERS_MAX)
		return WEFT_RANGE_FIXED;
	if (suits_native(op, range->length) &&
	    (route->ops.plan || route->info.bulk == WEFT_BULK_GET ||
	     route->info.bulk == WEFT_BULK_SPLIT)) {
		key_length = expose(op, 0, WEFT_ACCESS_READ, range);
	} else if (!weft_buffer_is_plain(&op->buffer) &&
		   weft_channel_has(op->channel, WEFT_TRANSPORT_LOCAL)) {
		key_length = weft_buffer_export(&op->buffer, range->key);
		range->exported = op->exported = key_length;
	}
	return WEFT_RANGE_FIXED + key_length;
}

int weft_transfer_offer(struct weft_op *op, struct weft_header header)
{
	struct weft_channel *channel = op->channel;
	struct {
		struct weft_wire_event event;
		struct weft_wire_range range;
	} offer;
	size_t size = describe(op, &offer.range);
	const void *payload = &offer.range;

	if (op->kind == WEFT_OP_WRITE && op->wire_flags & WEFT_WIRE_DATA) {
		offer.event = op->event;
		payload = &offer;
		size += sizeof(offer.event);
	}
	if (op->kind == WEFT_OP_SERVE) {
		weft_emit_control(channel, header, payload, size);
	} else if (weft_emit(channel, header, payload, size)) {
		weft_op_conceal(op);
		return WEFT_RETRY;
	}
	op->role = WEFT_ROLE_SOURCE;
	return WEFT_DONE;
}

void weft_transfer_range(const struct weft_frame *frame,
			 struct weft_wire_range *range)
{
	memcpy(range, frame->payload, WEFT_RANGE_FIXED);
}

bool weft_transfer_check(struct weft_channel *channel,
			 const struct weft_frame *frame)
{
	struct weft_wire_range range;

	if (frame->length >= WEFT_RANGE_FIXED) {
		weft_transfer_range(frame, &range);
		if (frame->length <= sizeof(range) &&
		    range.length <= WEFT_MESSAGE_MAX)
			return true;
	}
	weft_channel_reject(channel, "a malformed range");
	return false;
}

void weft_transfer_decline(struct weft_channel *channel, uint32_t id,
			   int status)
{
	weft_emit_control(
		channel,
		weft_frame(WEFT_FRAME_DONE, 0, id, (uint64_t)-status, 0), NULL,
		0);
}

/* op->offset counts the bytes that no frame carried. */
static void conclude(struct weft_op *op, int status)
{
	struct weft_tally *tally = &op->channel->tally;

	if (op->kind == WEFT_OP_SEND || op->kind == WEFT_OP_RECEIVE)
		tally->zero_copy_bytes += op->offset;
	else if (op->kind != WEFT_OP_SERVE && !status)
		weft_tally(
			&(op->offset ? tally->native : tally->emulated)
				[op->kind == WEFT_OP_READ ? WEFT_TALLY_READ
							  : WEFT_TALLY_WRITE],
			op->buffer.length);
	weft_op_finish(op, status);
}

static void advance_sink(struct weft_op *op, size_t length, int status)
{
	op->remaining -= length;
	if (!op->status)
		op->status = status;
	if (op->remaining || op->parts)
		return;
	status = weft_buffer_finish(&op->buffer);
	status = op->status ? op->status : status;
	weft_emit_control(op->channel,
			  weft_frame(WEFT_FRAME_DONE, 0, op->peer_id,
				     (uint64_t)-status, op->offset),
			  NULL, 0);
	conclude(op, status);
}

/* Asks the source for a range. */
static void clear(struct weft_op *op, size_t offset, size_t length, bool by_put)
{
	struct weft_wire_range range;
	size_t key_length = 0;

	start_range(&range, length);
	if (by_put)
		key_length = expose(op, offset, WEFT_ACCESS_WRITE, &range);
	weft_emit_control(op->channel,
			  weft_frame(WEFT_FRAME_CLEAR, 0, op->pooled.id,
				     op->peer_id, offset),
			  &range, WEFT_RANGE_FIXED + key_length);
}

/* The peer's memory, or NULL. */
static struct weft_key *unpack(struct weft_op *op,
			       const struct weft_wire_range *range,
			       const struct weft_frame *frame)
{
	struct weft_key *key;

	if (!range->address || range->exported ||
	    weft_channel_ops(op->channel)
		    ->unpack(op->channel->peer.conn,
			     (const char *)frame->payload + WEFT_RANGE_FIXED,
			     frame->length - WEFT_RANGE_FIXED, &key))
		return NULL;
	return key;
}

/* Takes over the key.  Without one, the part is a stream of frames. */
static struct weft_op *add_part(struct weft_op *op, enum weft_op_kind kind,
				struct weft_key *key, uint64_t address)
{
	struct weft_channel *channel = op->channel;
	struct weft_op *part =
		weft_op_new(channel, key ? kind : WEFT_OP_STREAM);

	if (!part) {
		if (key)
			weft_channel_ops(channel)->release(
				channel->peer.route->iface, key);
		weft_channel_out_of_memory(channel);
		return NULL;
	}
	part->parent = op;
	part->unpacked = key;
	part->address = address;
	op->parts++;
	weft_op_move(part, &channel->streams);
	weft_channel_stir(channel);
	return part;
}

static void pull(struct weft_op *op, const struct weft_wire_range *range,
		 const struct weft_frame *frame)
{
	const struct weft_route *route = op->channel->peer.route;
	enum weft_bulk bulk = WEFT_BULK_FRAMES;
	size_t length = op->end, own = 0;
	struct weft_key *key = NULL;
	struct weft_op *part;

	if (suits_native(op, length))
		bulk = route->ops.plan
			       ? route->ops.plan(op->channel->peer.conn, length)
			       : (enum weft_bulk)route->info.bulk;
	/* A source that shares our core is not running, so ask nothing of it.
	 */
	if (route->ops.plan && suits_native(op, length) &&
	    weft_channel_has(op->channel, WEFT_TRANSPORT_LOCAL) &&
	    weft_churn_is_high(&op->channel->engine->churn, weft_now()))
		bulk = WEFT_BULK_GET;
	if (bulk == WEFT_BULK_GET || bulk == WEFT_BULK_SPLIT)
		key = unpack(op, range, frame);
	if (key)
		own = bulk == WEFT_BULK_GET ? length : (length + 1) / 2;
	if (own < length)
		clear(op, own, length - own, key || bulk == WEFT_BULK_PUT);
	part = key ? add_part(op, WEFT_OP_GET, key, range->address) : NULL;
	if (part) {
		part->offset = 0;
		part->end = own;
	}
}

/* Copies straight from a local peer's device.  One that has hung up since may
 * have reused the buffer. */
static bool import(struct weft_op *op, const struct weft_frame *frame)
{
	struct weft_channel *channel = op->channel;

	return weft_channel_has(channel, WEFT_TRANSPORT_LOCAL) &&
	       !weft_buffer_import(&channel->engine->realm->kinds,
				   (const char *)frame->payload +
					   WEFT_RANGE_FIXED,
				   frame->length - WEFT_RANGE_FIXED,
				   &op->buffer, op->end) &&
	       !weft_peer_has_hung_up(&channel->peer);
}

void weft_transfer_accept(struct weft_op *op, const struct weft_frame *frame)
{
	struct weft_channel *channel = op->channel;
	struct weft_wire_range range;

	weft_transfer_range(frame, &range);
	op->role = WEFT_ROLE_SINK;
	op->peer_id = weft_frame_id(frame->header);
	op->end = op->remaining =
		op->detached ? 0 : weft_min(range.length, op->buffer.length);
	op->offset = 0;
	weft_op_move(op, &channel->inflight);
	if (!weft_channel_is_ready(channel))
		return;
	if (op->end && range.exported && import(op, frame))
		op->offset = op->end;
	if (op->offset == op->end)
		advance_sink(op, op->end, 0);
	else
		pull(op, &range, frame);
}

static bool on_supply(struct weft_channel *channel,
		      const struct weft_frame *frame)
{
	struct weft_op *op =
		weft_op_find(channel, frame->header->word[1], WEFT_ROLE_READER);
	struct weft_wire_range range;

	if (!op || !weft_transfer_check(channel, frame))
		return false;
	weft_transfer_range(frame, &range);
	if (range.length != op->buffer.length)
		return false;
	weft_transfer_accept(op, frame);
	return true;
}

static bool on_clear(struct weft_channel *channel,
		     const struct weft_frame *frame)
{
	struct weft_op *part,
		*op = weft_op_find(channel, frame->header->word[1],
				   WEFT_ROLE_SOURCE);
	uint64_t offset = frame->header->word[2];
	struct weft_wire_range range;

	if (!op || op->parts == PARTS_MAX ||
	    !weft_transfer_check(channel, frame))
		return false;
	weft_transfer_range(frame, &range);
	if (!range.length || offset > op->buffer.length ||
	    range.length > op->buffer.length - offset)
		return false;
	op->peer_id = weft_frame_id(frame->header);
	part = add_part(op, WEFT_OP_PUT,
			suits_native(op, op->buffer.length)
				? unpack(op, &range, frame)
				: NULL,
			range.address);
	if (part) {
		part->offset = offset;
		part->end = offset + range.length;
	}
	return true;
}

static bool on_progress(struct weft_channel *channel,
			const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	struct weft_op *op =
		weft_op_find(channel, weft_frame_id(header), WEFT_ROLE_SINK);
	bool data = weft_frame_type(header) == WEFT_FRAME_DATA;
	uint64_t length = data ? frame->length : header->word[2];
	uint64_t offset = data ? header->word[1] : 0;
	int status = 0;

	if (!op || length > op->remaining || offset > op->end - length)
		return false;
	if (!data)
		status = weft_wire_status(header->word[1]);
	else if (!op->detached)
		status = weft_buffer_write(&op->buffer, offset, frame->payload,
					   length);
	op->offset += data ? 0 : length;
	advance_sink(op, length, status);
	return true;
}

static bool on_done(struct weft_channel *channel,
		    const struct weft_frame *frame)
{
	uint32_t id = weft_frame_id(frame->header);
	struct weft_op *op = weft_op_find(channel, id, WEFT_ROLE_SOURCE);
	int status = weft_wire_status(frame->header->word[1]);

	if (!op && status)
		op = weft_op_find(channel, id, WEFT_ROLE_READER);
	if (!op || op->parts)
		return false;
	if (op->paced && !status)
		weft_pace_record(&channel->pace, op->buffer.length,
				 op->buffer.view.bypass,
				 weft_now() - op->paced);
	op->offset = weft_min(frame->header->word[2], op->buffer.length);
	conclude(op, status);
	return true;
}

void weft_transfer_on_frame(struct weft_channel *channel,
			    const struct weft_frame *frame)
{
	unsigned int type = weft_frame_type(frame->header);
	bool fits;

	if (type == WEFT_FRAME_DATA || type == WEFT_FRAME_MOVED)
		fits = on_progress(channel, frame);
	else if (type == WEFT_FRAME_CLEAR)
		fits = on_clear(channel, frame);
	else if (type == WEFT_FRAME_DONE)
		fits = on_done(channel, frame);
	else
		fits = on_supply(channel, frame);
	if (!fits)
		weft_channel_reject(channel, "a frame that fits no transfer");
}

static void end_part(struct weft_op *part)
{
	part->parent->parts--;
	weft_op_free(part->channel->engine, part);
}

static void report_moved(struct weft_op *part, int status)
{
	weft_emit_control(part->channel,
			  weft_frame(WEFT_FRAME_MOVED, 0, part->parent->peer_id,
				     (uint64_t)-status,
				     part->end - part->offset),
			  NULL, 0);
}

static void choose_pace(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;
	struct weft_buffer *buffer = &op->buffer;

	if (op->paced || buffer->count || buffer->view.kind ||
	    buffer->length < WEFT_PACE_MIN ||
	    !weft_channel_has(channel, WEFT_TRANSPORT_LOCAL) ||
	    !weft_channel_ops(channel)->reserve)
		return;
	buffer->view.bypass = weft_pace_choose(&channel->pace, buffer->length);
	op->paced = weft_now();
}

static int stream(struct weft_op *part, int *moved)
{
	struct weft_channel *channel = part->channel;
	struct weft_op *op = part->parent;
	int ret = 0;

	choose_pace(op);
	for (int n = 0; !ret && part->offset < part->end; n++) {
		size_t length =
			weft_min(part->end - part->offset, channel->max_frame);
		struct weft_load load = {.buffer = &op->buffer,
					 .offset = part->offset,
					 .least =
						 weft_min(length, STREAM_LEAST),
					 .length = length};

		if (n == STREAM_BATCH)
			return WEFT_RETRY;
		ret = weft_emit_load(channel,
				     weft_frame(WEFT_FRAME_DATA, 0, op->peer_id,
						part->offset, 0),
				     &load);
		if (ret == WEFT_RETRY)
			return ret;
		part->offset += ret ? 0 : load.length;
		++*moved;
	}
	if (ret)
		report_moved(part, ret);
	end_part(part);
	return WEFT_DONE;
}

/* The parent has been cancelled. */
static void give_up(struct weft_op *part)
{
	struct weft_op *op = part->parent;
	size_t length = part->end - part->offset;
	bool sink = part->kind == WEFT_OP_GET;

	if (!sink)
		report_moved(part, op->status);
	end_part(part);
	if (sink)
		advance_sink(op, weft_min(length, op->remaining), 0);
}

int weft_transfer_step(struct weft_op *part, int *moved)
{
	struct weft_op *op = part->parent;
	struct weft_rma rma;

	if (unlikely(op->detached)) {
		give_up(part);
		return WEFT_DONE;
	}
	if (part->kind == WEFT_OP_STREAM)
		return stream(part, moved);
	rma = (struct weft_rma){.local = weft_buffer_base(&op->buffer) +
					 part->offset,
				.length = part->end - part->offset,
				.remote = part->address,
				.key = part->unpacked,
				.op = part};
	op->native_parts++;
	if (weft_native_move(&rma, part->kind == WEFT_OP_PUT) == WEFT_RETRY) {
		op->native_parts--;
		return WEFT_RETRY;
	}
	++*moved;
	return WEFT_DONE;
}

void weft_transfer_part_done(struct weft_op *part, int status)
{
	struct weft_op *op = part->parent;
	size_t length = part->end - part->offset;

	op->native_parts--;
	if (part->kind == WEFT_OP_PUT && status) {
		part->kind = WEFT_OP_STREAM;
		weft_op_move(part, &part->channel->streams);
		weft_channel_stir(part->channel);
	} else if (part->kind == WEFT_OP_PUT) {
		report_moved(part, 0);
		end_part(part);
	} else if (status) {
		clear(op, part->offset, length, false);
		end_part(part);
	} else {
		end_part(part);
		op->offset += length;
		advance_sink(op, weft_min(length, op->remaining), 0);
	}
}
