#include "rndv/piece.h"

#include "ep/frame.h"
#include "ep/registration.h"
#include "rndv/part.h"
#include "rndv/rndv.h"

static size_t piece_length(size_t length, size_t offset)
{
	return weft_min(length - offset, WEFT_PIECE_SIZE);
}

static void ask(struct weft_op *op, unsigned int turn)
{
	size_t offset = op->sink_asked;

	if (offset == op->sink_length)
		return;
	op->sink_asked += piece_length(op->sink_length, offset);
	op->rndv.turns_asked |= 1U << turn;
	weft_frame_send_control(op->peer,
				weft_frame(WEFT_FRAME_PIECE_REQ, turn,
					   weft_op_id(op), op->rndv.remote_id,
					   offset),
				NULL, 0);
}

void weft_piece_start(struct weft_op *op)
{
	op->sink_asked = 0;
	for (unsigned int turn = 0; turn < WEFT_PIECE_TURNS; turn++)
		ask(op, turn);
}

void weft_piece_end(struct weft_op *op, unsigned int turn, bool got)
{
	if (got) {
		ask(op, turn);
	} else if (op->sink_asked < op->sink_length) {
		weft_rndv_send_cts(op, op->sink_asked,
				   op->sink_length - op->sink_asked, false);
		op->sink_asked = op->sink_length;
	}
}

static void end_turn(struct weft_op *op, unsigned int turn)
{
	struct weft_registration **at = &op->rndv.exposed, *last;

	while (*at && (*at)->turn != turn)
		at = &(*at)->next_piece;
	if (!(last = *at))
		return;
	*at = last->next_piece;
	weft_registration_put(last);
}

bool weft_piece_on_request(struct weft_peer *peer,
			   const struct weft_frame *frame)
{
	struct weft_op *op =
		weft_op_find(peer, frame->header->word[1], WEFT_ROLE_SOURCE);
	unsigned int turn = weft_frame_flags(frame->header);
	uint64_t offset = frame->header->word[2];
	struct weft_registration *piece = NULL;
	struct weft_wire_range range;
	size_t size;

	if (!op || !op->rndv.in_pieces || turn >= WEFT_PIECE_TURNS ||
	    offset >= op->buffer.length)
		return false;
	end_turn(op, turn);
	weft_range_start(&range, piece_length(op->buffer.length, offset));
	if (!op->detached)
		piece = weft_registration_make(peer, &op->buffer, offset,
					       range.length, WEFT_ACCESS_READ);
	if (piece) {
		piece->turn = turn;
		piece->next_piece = op->rndv.exposed;
		op->rndv.exposed = piece;
	}
	size = weft_range_set_key(&range, piece, &op->buffer, offset);
	weft_frame_send_control(peer,
				weft_frame(WEFT_FRAME_PIECE, turn,
					   weft_frame_id(frame->header), offset,
					   0),
				&range, size);
	return true;
}

bool weft_piece_on_answer(struct weft_peer *peer,
			  const struct weft_frame *frame)
{
	struct weft_op *part,
		*op = weft_op_find(peer, weft_frame_id(frame->header),
				   WEFT_ROLE_SINK);
	unsigned int turn = weft_frame_flags(frame->header);
	uint64_t offset = frame->header->word[1];
	struct weft_wire_range range;
	struct weft_key *key;
	size_t length;

	if (!op || turn >= WEFT_PIECE_TURNS ||
	    !(op->rndv.turns_asked & 1U << turn) || offset >= op->sink_length ||
	    !weft_rndv_check(peer, frame))
		return false;
	op->rndv.turns_asked &= ~(1U << turn);
	length = piece_length(op->sink_length, offset);
	weft_rndv_range(frame, &range);
	key = weft_rndv_unpack(op, &range, frame);
	if (!key) {
		weft_rndv_send_cts(op, offset, length, false);
		weft_piece_end(op, turn, false);
		return true;
	}
	part = weft_rndv_add_part(op, WEFT_OP_GET, key, range.address);
	if (part) {
		part->offset = offset;
		part->range.end = offset + length;
		part->range.turn = turn;
	}
	return true;
}
