#include "msg/fast.h"

#include "ep/progress.h"
#include "msg/unexpected.h"

enum {
	/* In cells.  On Zen 3 it adds 6% to the rate with the cores apart. */
	FETCH_AHEAD = 12
};

/* How many messages fit the ring, and come before credit is due. */
WEFT_INLINE size_t room_for_messages(const struct weft_peer *peer)
{
	const struct weft_ring *ring = peer->ep->rx.fast_ring;

	if (ring->tail >= ring->limit || peer->conn.credit.until_return <= 0)
		return 0;
	return weft_min(ring->limit - ring->tail,
			(uint64_t)(peer->conn.credit.until_return - 1) /
				weft_credit_cost(WEFT_CELL_PAYLOAD));
}

size_t weft_recv_deliver_cells(struct weft_peer *peer,
			       const struct weft_cell *cells, size_t count,
			       uint16_t opcode)
{
	const uint64_t kind =
		weft_message_kind(&(struct weft_header){{opcode}});
	struct weft_ep *ep = peer->ep;
	struct weft_matcher *matcher = weft_recv_matcher(ep, kind);
	struct weft_ring *ring = ep->rx.fast_ring;
	const struct weft_cell *cell = cells, *end;
	struct weft_cq_entry *entry;
	struct weft_matches *bucket;
	uint64_t tag = cells->header.word[1];
	size_t bytes = 0;

	count = weft_min(count, room_for_messages(peer));
	assert(weft_peer_fast_is_valid(peer) && weft_rx_ctx_fast_is_valid(ep));
	if (!count || matcher->by_pattern.count)
		return 0;
	entry = &ring->entries[ring->tail];
	bucket = weft_table_bucket(&matcher->posted, tag);
	for (end = cells + count; cell < end; cell++, entry++) {
		size_t length = weft_cell_length(cell);
		struct weft_op *op;

		__builtin_prefetch(cell + FETCH_AHEAD);
		if (unlikely(weft_frame_opcode(&cell->header, 0) != opcode ||
			     length > WEFT_CELL_PAYLOAD))
			break;
		if (unlikely(cell->header.word[1] != tag)) {
			tag = cell->header.word[1];
			bucket = weft_table_bucket(&matcher->posted, tag);
		}
		op = weft_recv_take_first(bucket, peer, tag, length);
		if (unlikely(!op))
			break;
		weft_fill_rx(entry, kind, op->context, op->recv.fast_buf,
			     length, tag, cell->header.word[2],
			     peer->fast.source);
		weft_pool_put(&ep->rx.base.ops, &op->pooled);
		weft_cell_copy(entry->cq.buf, cell, length);
		bytes += length;
	}
	count = (size_t)(cell - cells);
	ring->tail += count;
	matcher->posted.count -= count;
	peer->conn.credit.until_return -=
		(int64_t)(bytes + count * weft_credit_cost(0));
	weft_peer_count_recvs(peer, count, bytes);
	return count;
}

int weft_recv_unexpected_fast(struct weft_ep *ep, uint64_t kind,
			      const struct weft_match *wanted, void *context,
			      void *bytes, size_t length)
{
	struct weft_matcher *matcher = weft_recv_matcher(ep, kind);
	struct weft_unexpected *msg =
		weft_matcher_find_unexpected(matcher, wanted);
	struct weft_ring *ring = ep->rx.fast_ring;

	if (!msg)
		return WEFT_WAIT;
	assert(weft_peer_fast_is_valid(msg->peer));
	if (!weft_fast(WEFT_FAST_UNEXPECTED) ||
	    weft_frame_is_rts(&msg->header) || msg->length > length ||
	    msg->peer->fast.slow_mask || ring->tail >= ring->limit)
		return WEFT_RETRY;
	weft_matcher_remove_unexpected(matcher, msg);
	weft_copy(bytes, msg->payload, msg->length);
	weft_fill_rx(&ring->entries[ring->tail++],
		     kind | weft_frame_data_flag(&msg->header), context, bytes,
		     msg->length, msg->match.tag, msg->header.word[2],
		     msg->peer->fast.source);
	weft_unexpected_free(msg);
	if (ep->tx.scheduled_count)
		weft_progress_push(ep);
	return WEFT_DONE;
}

bool weft_recv_deliver_collective(struct weft_peer *peer,
				  const struct weft_frame *frame)
{
	struct weft_ep *ep = peer->ep;
	struct weft_matcher *matcher =
		&ep->rx.matchers[WEFT_MATCHER_COLLECTIVE];
	const struct weft_header *header = frame->header;
	const size_t length = frame->length;
	struct weft_owner *owner;
	struct weft_op *op;

	if (unlikely(!weft_fast(WEFT_FAST_COLLECTIVE) ||
		     weft_frame_opcode(header, 0) !=
			     (WEFT_FRAME_MESSAGE | WEFT_WIRE_COLLECTIVE << 8) ||
		     matcher->by_pattern.count))
		return false;
	op = weft_recv_take_first(
		weft_table_bucket(&matcher->posted, header->word[1]), peer->kin,
		header->word[1], length);
	if (unlikely(!op))
		return false;
	matcher->posted.count--;
	owner = op->context;
	weft_copy(op->recv.fast_buf, frame->payload, length);
	weft_pool_put(&ep->rx.base.ops, &op->pooled);
	weft_peer_count_recvs(peer, 1, length);
	owner->done(owner, ep,
		    &(struct weft_completion){
			    .cq = {.len = length, .data = header->word[2]},
			    .source = peer});
	weft_credit_consume(peer, length);
	return true;
}
