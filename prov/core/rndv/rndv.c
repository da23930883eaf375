#include "rndv/rndv.h"

#include "ep/frame.h"
#include "ep/nudge.h"
#include "ep/park.h"
#include "ep/peer_cm.h"
#include "ep/registration.h"
#include "ep/standby.h"
#include "rndv/part.h"
#include "rndv/piece.h"

enum {
	/* Each piece under way, and the rest. */
	PARTS_MAX = WEFT_PIECE_TURNS + 1,
	/* Further RTS to a peer register nothing while they wait. */
	EXPOSED_RTS_MAX = 4096,
};

_Static_assert((int)WEFT_EXPORT_SIZE <= (int)WEFT_KEY_SIZE,
	       "an export fits where a key does");

static bool suits_native(const struct weft_op *op, size_t length)
{
	return length >= op->peer->conn.route->info.bulk_min && length &&
	       !op->detached &&
	       weft_registration_is_possible(op->peer, &op->buffer);
}

static enum weft_bulk plan(const struct weft_peer *peer, size_t length)
{
	const struct weft_route *route = peer->conn.route;

	return route->ops.plan ? route->ops.plan(peer->conn.handle, length)
			       : (enum weft_bulk)route->info.bulk;
}

void weft_range_start(struct weft_wire_range *range, size_t length)
{
	memset(range, 0, WEFT_RANGE_FIXED);
	range->length = length;
}

size_t weft_range_set_key(struct weft_wire_range *range,
			  const struct weft_registration *registration,
			  const struct weft_buffer *buffer, size_t offset)
{
	if (!registration || !registration->memory)
		return WEFT_RANGE_FIXED;
	range->address = (uintptr_t)weft_buffer_base(buffer) + offset;
	weft_copy(range->key, registration->key, registration->key_length);
	return WEFT_RANGE_FIXED + registration->key_length;
}

/* Whether the sink may get it.  A local transport's plan is the sink's own. */
static bool may_be_got(const struct weft_op *op)
{
	const struct weft_peer *peer = op->peer;
	enum weft_bulk bulk;

	if (!suits_native(op, op->buffer.length))
		return false;
	if (peer->conn.route->ops.plan && !weft_peer_pd(peer))
		return true;
	bulk = plan(peer, op->buffer.length);
	return bulk == WEFT_BULK_GET || bulk == WEFT_BULK_SPLIT;
}

/* An RTS that had to wait has its registration already. */
static void expose_source(struct weft_op *op)
{
	struct weft_registration **held = &op->rndv.exposed;
	size_t length = op->buffer.length;

	/* A write may have waited to be put, and then lost its rkey. */
	if (*held && !((*held)->access & WEFT_ACCESS_READ))
		weft_op_deregister(op);
	if (!*held && !op->rndv.in_pieces)
		*held = weft_registration_find(op->peer, &op->buffer,
					       WEFT_ACCESS_READ);
	if (*held)
		return;
	op->rndv.in_pieces = weft_peer_pd(op->peer) && length > WEFT_PIECE_SIZE;
	if (!op->rndv.in_pieces)
		*held = weft_registration_make(op->peer, &op->buffer, 0, length,
					       WEFT_ACCESS_READ);
}

/* Fills in a source's range.  Returns its size on the wire. */
static size_t describe(struct weft_op *op, struct weft_wire_range *range)
{
	size_t key_length = 0;

	weft_range_start(range, op->buffer.length);
	if (op->kind == WEFT_OP_SEND &&
	    op->peer->started[WEFT_VIA_MESSAGE] > EXPOSED_RTS_MAX)
		return WEFT_RANGE_FIXED;
	if (may_be_got(op)) {
		expose_source(op);
		range->form = op->rndv.in_pieces ? WEFT_RANGE_IN_PIECES
						 : WEFT_RANGE_KEYED;
		return weft_range_set_key(range, op->rndv.exposed, &op->buffer,
					  0);
	}
	if (!weft_buffer_is_plain(&op->buffer) &&
	    weft_peer_has(op->peer, WEFT_TRANSPORT_LOCAL))
		key_length = weft_buffer_export(&op->buffer, range->key);
	op->rndv.exported = key_length;
	range->form = key_length ? WEFT_RANGE_EXPORTED : WEFT_RANGE_KEYED;
	return WEFT_RANGE_FIXED + key_length;
}

int weft_rndv_send_rts(struct weft_op *op, struct weft_header header,
		       const struct weft_wire_cq_data *cq_data)
{
	struct weft_peer *peer = op->peer;
	struct {
		struct weft_wire_cq_data cq_data;
		struct weft_wire_range range;
	} rts;
	size_t size = describe(op, &rts.range);
	const void *payload = &rts.range;

	if (cq_data) {
		rts.cq_data = *cq_data;
		payload = &rts;
		size += sizeof(rts.cq_data);
	}
	if (op->kind == WEFT_OP_TARGET) {
		weft_frame_send_control(peer, header, payload, size);
	} else if (weft_frame_send(peer, header, payload, size)) {
		return WEFT_RETRY;
	}
	op->rndv.role = WEFT_ROLE_SOURCE;
	return WEFT_DONE;
}

void weft_rndv_range(const struct weft_frame *frame,
		     struct weft_wire_range *range)
{
	memcpy(range, frame->payload, WEFT_RANGE_FIXED);
}

bool weft_rndv_check(struct weft_peer *peer, const struct weft_frame *frame)
{
	struct weft_wire_range range;

	if (frame->length >= WEFT_RANGE_FIXED) {
		weft_rndv_range(frame, &range);
		if (frame->length <= sizeof(range) &&
		    range.length <= WEFT_MESSAGE_MAX)
			return true;
	}
	weft_peer_reject(peer, "a malformed range");
	return false;
}

void weft_rndv_decline(struct weft_peer *peer, uint32_t id, int status)
{
	weft_park_send(peer,
		       weft_frame(WEFT_FRAME_FIN, 0, id, (uint64_t)-status, 0),
		       NULL, 0);
}

/* op->offset counts the bytes that no frame carried. */
static void conclude(struct weft_op *op, int status)
{
	struct weft_stats *stats = &op->peer->conn.stats;

	if (op->kind == WEFT_OP_SEND || op->kind == WEFT_OP_RECV)
		stats->zero_copy_bytes += op->offset;
	else if (op->kind != WEFT_OP_TARGET && !status)
		weft_stats_count(
			&(op->offset
				  ? stats->native
				  : stats->emulated)[op->kind == WEFT_OP_READ
							     ? WEFT_STAT_READ
							     : WEFT_STAT_WRITE],
			op->buffer.length);
	weft_op_finish(op, status);
}

void weft_rndv_advance_sink(struct weft_op *op, size_t length, int status)
{
	op->sink_remaining -= length;
	if (!op->status)
		op->status = status;
	if (op->sink_remaining || op->parts)
		return;
	status = weft_buffer_finish(&op->buffer);
	status = op->status ? op->status : status;
	weft_park_send(op->peer,
		       weft_frame(WEFT_FRAME_FIN, 0, op->rndv.remote_id,
				  (uint64_t)-status, op->offset),
		       NULL, 0);
	conclude(op, status);
}

void weft_rndv_send_cts(struct weft_op *op, size_t offset, size_t length,
			bool by_put)
{
	struct weft_wire_range range;
	size_t size = WEFT_RANGE_FIXED;

	weft_range_start(&range, length);
	if (by_put && !weft_peer_is_paused(op->peer)) {
		/* A read may have waited to be got, and then lost its rkey. */
		weft_op_deregister(op);
		op->rndv.exposed =
			weft_registration_make(op->peer, &op->buffer, offset,
					       length, WEFT_ACCESS_WRITE);
		size = weft_range_set_key(&range, op->rndv.exposed, &op->buffer,
					  offset);
	}
	weft_park_send(op->peer,
		       weft_frame(WEFT_FRAME_CTS, 0, weft_op_id(op),
				  op->rndv.remote_id, offset),
		       &range, size);
}

struct weft_key *weft_rndv_unpack(struct weft_op *op,
				  const struct weft_wire_range *range,
				  const struct weft_frame *frame)
{
	struct weft_key *key;

	if (!range->address || range->form != WEFT_RANGE_KEYED ||
	    weft_connection_unpack(
		    op->peer, (const char *)frame->payload + WEFT_RANGE_FIXED,
		    frame->length - WEFT_RANGE_FIXED, &key))
		return NULL;
	return key;
}

static void pull(struct weft_op *op, const struct weft_wire_range *range,
		 const struct weft_frame *frame)
{
	const struct weft_route *route = op->peer->conn.route;
	enum weft_bulk bulk = WEFT_BULK_FRAMES;
	size_t length = op->sink_length, own = 0;
	struct weft_key *key = NULL;
	struct weft_op *part;

	if (suits_native(op, length))
		bulk = plan(op->peer, length);
	if (range->form == WEFT_RANGE_IN_PIECES &&
	    (bulk == WEFT_BULK_GET || bulk == WEFT_BULK_SPLIT)) {
		weft_piece_start(op);
		return;
	}
	/* A source that shares our core is not running, so ask nothing of it.
	 */
	if (route->ops.plan && suits_native(op, length) &&
	    weft_peer_has(op->peer, WEFT_TRANSPORT_LOCAL) &&
	    weft_churn_is_high(&op->peer->ep->churn, weft_now()))
		bulk = WEFT_BULK_GET;
	if (bulk == WEFT_BULK_GET || bulk == WEFT_BULK_SPLIT)
		key = weft_rndv_unpack(op, range, frame);
	if (key)
		own = bulk == WEFT_BULK_GET ? length : (length + 1) / 2;
	if (own < length)
		weft_rndv_send_cts(op, own, length - own,
				   key || bulk == WEFT_BULK_PUT);
	part = key ? weft_rndv_add_part(op, WEFT_OP_GET, key, range->address)
		   : NULL;
	if (part) {
		part->offset = 0;
		part->range.end = own;
	}
}

/* Copies straight from a local peer's device.  One that has hung up since may
 * have reused the buffer. */
static bool import(struct weft_op *op, const struct weft_frame *frame)
{
	struct weft_peer *peer = op->peer;

	return weft_peer_has(peer, WEFT_TRANSPORT_LOCAL) &&
	       !weft_buffer_import(&peer->ep->domain->kinds,
				   (const char *)frame->payload +
					   WEFT_RANGE_FIXED,
				   frame->length - WEFT_RANGE_FIXED,
				   &op->buffer, op->sink_length) &&
	       !weft_peer_has_hung_up(peer);
}

void weft_rndv_accept(struct weft_op *op, const struct weft_frame *frame)
{
	struct weft_peer *peer = op->peer;
	struct weft_wire_range range;

	weft_rndv_range(frame, &range);
	op->rndv.role = WEFT_ROLE_SINK;
	op->rndv.remote_id = weft_frame_id(frame->header);
	op->sink_length = op->sink_remaining =
		op->detached ? 0 : weft_min(range.length, op->buffer.length);
	op->offset = 0;
	weft_op_move(op, &peer->inflight);
	weft_standby_count_request(peer->ep);
	weft_nudge_note(peer);
	if (peer->state >= WEFT_PEER_DRAINING)
		return;
	/* No key would last until the next connection. */
	if (unlikely(weft_peer_is_paused(peer)) && op->sink_length) {
		weft_rndv_send_cts(op, 0, op->sink_length, false);
		return;
	}
	if (op->sink_length && range.form == WEFT_RANGE_EXPORTED &&
	    import(op, frame))
		op->offset = op->sink_length;
	if (op->offset == op->sink_length)
		weft_rndv_advance_sink(op, op->sink_length, 0);
	else
		pull(op, &range, frame);
}

static bool on_read_rts(struct weft_peer *peer, const struct weft_frame *frame)
{
	struct weft_op *op =
		weft_op_find(peer, frame->header->word[1], WEFT_ROLE_READER);
	struct weft_wire_range range;

	if (!op || !weft_rndv_check(peer, frame))
		return false;
	weft_rndv_range(frame, &range);
	if (range.length != op->buffer.length)
		return false;
	weft_rndv_accept(op, frame);
	return true;
}

static bool on_cts(struct weft_peer *peer, const struct weft_frame *frame)
{
	struct weft_op *part, *op = weft_op_find(peer, frame->header->word[1],
						 WEFT_ROLE_SOURCE);
	uint64_t offset = frame->header->word[2];
	struct weft_wire_range range;

	if (!op || op->parts == PARTS_MAX || !weft_rndv_check(peer, frame))
		return false;
	weft_rndv_range(frame, &range);
	if (!range.length || offset > op->buffer.length ||
	    range.length > op->buffer.length - offset)
		return false;
	op->rndv.remote_id = weft_frame_id(frame->header);
	part = weft_rndv_add_part(op, WEFT_OP_PUT,
				  suits_native(op, op->buffer.length)
					  ? weft_rndv_unpack(op, &range, frame)
					  : NULL,
				  range.address);
	if (part) {
		part->offset = offset;
		part->range.end = offset + range.length;
	}
	return true;
}

static bool on_progress(struct weft_peer *peer, const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	struct weft_op *op =
		weft_op_find(peer, weft_frame_id(header), WEFT_ROLE_SINK);
	bool data = weft_frame_type(header) == WEFT_FRAME_DATA;
	uint64_t length = data ? frame->length : header->word[2];
	uint64_t offset = data ? header->word[1] : 0;
	int status = 0;

	if (!op || length > op->sink_remaining ||
	    offset > op->sink_length - length)
		return false;
	if (!data)
		status = weft_wire_status(header->word[1]);
	else if (!op->detached)
		status = weft_buffer_write(&op->buffer, offset, frame->payload,
					   length);
	op->offset += data ? 0 : length;
	weft_rndv_advance_sink(op, length, status);
	return true;
}

static bool on_fin(struct weft_peer *peer, const struct weft_frame *frame)
{
	uint32_t id = weft_frame_id(frame->header);
	struct weft_op *op = weft_op_find(peer, id, WEFT_ROLE_SOURCE);
	int status = weft_wire_status(frame->header->word[1]);

	if (!op && status)
		op = weft_op_find(peer, id, WEFT_ROLE_READER);
	if (!op || op->parts)
		return false;

	op->offset = weft_min(frame->header->word[2], op->buffer.length);
	conclude(op, status);
	return true;
}

void weft_rndv_on_frame(struct weft_peer *peer, const struct weft_frame *frame)
{
	unsigned int type = weft_frame_type(frame->header);
	bool fits;

	if (type == WEFT_FRAME_DATA || type == WEFT_FRAME_PUT_DONE)
		fits = on_progress(peer, frame);
	else if (type == WEFT_FRAME_CTS)
		fits = on_cts(peer, frame);
	else if (type == WEFT_FRAME_FIN)
		fits = on_fin(peer, frame);
	else if (type == WEFT_FRAME_PIECE_REQ)
		fits = weft_piece_on_request(peer, frame);
	else if (type == WEFT_FRAME_PIECE)
		fits = weft_piece_on_answer(peer, frame);
	else
		fits = on_read_rts(peer, frame);
	if (!fits)
		weft_peer_reject(peer, "a frame that fits no rendezvous");
}
