#include "rma/fast.h"

#include "rma/mr_ref.h"
#include "rma/target.h"

/* Where a request goes that is allowed, is for the region last looked up, and
 * needs no completion or count.  Otherwise NULL. */
WEFT_INLINE char *place_of(const struct weft_mr_ref *ref,
			   const struct weft_header *header, size_t length,
			   uint64_t rights)
{
	assert(!ref || !ref->closing);
	if (unlikely(!ref || ref->key != header->word[1] || !ref->direct_base ||
		     weft_frame_flags(header) & WEFT_WIRE_DATA ||
		     !weft_bounds_allow(&ref->bounds, header->word[2], length,
					rights)))
		return NULL;
	return ref->direct_base + (header->word[2] - ref->bounds.start);
}

void weft_target_write_fast(struct weft_peer *peer,
			    const struct weft_frame *frame)
{
	char *place = place_of(peer->ep->rma.last_mr_ref, frame->header,
			       frame->length, FI_REMOTE_WRITE);

	if (unlikely(!weft_fast(WEFT_FAST_TARGET) || !place)) {
		weft_target_on_write(peer, frame);
		return;
	}
	weft_barrier_between_accesses();
	weft_copy(place, frame->payload, frame->length);
	weft_reply_done(peer, 1, weft_frame_flags(frame->header));
}

/* Adding to one 64-bit integer is by far the commonest. */
void weft_target_atomic_fast(struct weft_peer *peer,
			     const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	unsigned int flags = weft_frame_flags(header),
		     aux = weft_frame_aux(header);
	char *place = NULL;
	uint64_t old;

	if (weft_fast(WEFT_FAST_TARGET) && frame->length == sizeof(old) &&
	    weft_frame_id(header) == 1 &&
	    (aux == (FI_UINT64 | FI_SUM << 8) ||
	     aux == (FI_INT64 | FI_SUM << 8)))
		place = place_of(
			peer->ep->rma.last_mr_ref, header, sizeof(old),
			weft_atomic_rights(FI_SUM, flags & WEFT_WIRE_FETCH));
	if (!place || (uintptr_t)place % sizeof(old)) {
		weft_target_on_atomic(peer, frame);
		return;
	}
	weft_apply_word(place, FI_SUM, frame->payload, NULL, &old);
	if (flags & WEFT_WIRE_FETCH)
		weft_reply(peer, 0, &old, sizeof(old));
	else
		weft_reply_done(peer, 1, flags);
}

size_t weft_target_write_cells(struct weft_peer *peer,
			       const struct weft_cell *cells, size_t count)
{
	const struct weft_mr_ref *ref = peer->ep->rma.last_mr_ref;
	size_t taken = 0;

	for (; taken < count; taken++) {
		const struct weft_cell *cell = &cells[taken];
		const struct weft_header header = weft_cell_header(cell);
		size_t length = weft_cell_length(cell);
		char *place = place_of(ref, &header, length, FI_REMOTE_WRITE);

		if (unlikely(!place || length > WEFT_CELL_PAYLOAD ||
			     weft_frame_opcode(&header, 0) != WEFT_FRAME_WRITE))
			break;
		weft_barrier_between_accesses();
		weft_cell_copy(place, cell->payload, length);
	}
	if (taken)
		weft_reply_done(peer, (uint32_t)taken, 0);
	return taken;
}
