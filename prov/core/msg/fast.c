#include "msg/fast.h"

#include "ep/progress.h"
#include "msg/unexpected.h"

/* Cells of one kind, and where their completions go. */
struct run {
	const struct weft_cell *cell, *end;
	struct weft_cq_entry *entry;
	uint16_t opcode;
	uint64_t kind;
	size_t bytes;
};

WEFT_INLINE bool belongs(const struct run *run, size_t length)
{
	return likely(weft_frame_opcode(&run->cell->header, 0) ==
		      run->opcode) &&
	       likely(length <= WEFT_CELL_PAYLOAD);
}

WEFT_INLINE void complete(struct run *run, const struct weft_peer *peer,
			  void *context, void *bytes, size_t length,
			  uint64_t tag)
{
	weft_fill_rx(run->entry++, run->kind, context, bytes, length, tag,
		     run->cell->header.word[2], peer->fast.source);
	weft_cell_copy(bytes, run->cell++->payload, length);
	run->bytes += length;
}

/* With `words`, it stops at a payload that is not one word.  Returns the next
 * receive. */
WEFT_INLINE struct weft_plain_recv *
fill_in_order(struct run *run, struct weft_peer *peer,
	      struct weft_matcher *matcher, struct weft_plain_recv *receive,
	      uint64_t tag, bool words)
{
	for (; run->cell < run->end; receive++) {
		size_t length =
			words ? sizeof(uint64_t) : weft_cell_length(run->cell);

		if (words && unlikely(run->cell->length != length))
			break;
		if (unlikely(run->cell->header.word[1] != tag)) {
			tag = run->cell->header.word[1];
			if (!weft_tables_pass(matcher, tag))
				break;
		}
		if (!belongs(run, length) ||
		    !weft_plain_recv_takes(receive, peer, tag, length))
			break;
		complete(run, peer, receive->context, receive->bytes, length,
			 tag);
	}
	return receive;
}

WEFT_INLINE void match_in_order(struct run *run, struct weft_peer *peer,
				struct weft_matcher *matcher, uint64_t tag)
{
	struct weft_plain_recv *first = matcher->fifo.head, *next;

	if (run->end - run->cell > matcher->fifo.tail - first)
		run->end = run->cell + (matcher->fifo.tail - first);
	next = fill_in_order(run, peer, matcher, first, tag, true);
	/* Counted here, so that the loop need not. */
	run->bytes = (size_t)(next - first) * sizeof(uint64_t);
	weft_fifo_advance(&matcher->fifo,
			  fill_in_order(run, peer, matcher, next, tag, false));
}

WEFT_INLINE void match_in_table(struct run *run, struct weft_peer *peer,
				struct weft_matcher *matcher, uint64_t tag)
{
	struct weft_matches *bucket = weft_table_bucket(&matcher->posted, tag);

	while (run->cell < run->end) {
		size_t length = weft_cell_length(run->cell);
		struct weft_op *op;

		if (!belongs(run, length))
			break;
		if (unlikely(run->cell->header.word[1] != tag)) {
			tag = run->cell->header.word[1];
			bucket = weft_table_bucket(&matcher->posted, tag);
		}
		op = weft_recv_take_first(bucket, peer, tag, length);
		if (unlikely(!op))
			break;
		matcher->posted.count--;
		weft_pool_put(&peer->ep->rx.base.ops, &op->pooled);
		complete(run, peer, op->context, op->recv.fast_buf, length,
			 tag);
	}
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
	uint64_t tag = cells->header.word[1];
	struct run run = {.cell = cells, .opcode = opcode, .kind = kind};

	assert(weft_peer_fast_is_valid(peer) && weft_rx_ctx_fast_is_valid(ep));
	if (ring->tail >= ring->limit || matcher->by_pattern.count)
		return 0;
	run.end = cells + weft_min(count, ring->limit - ring->tail);
	run.entry = &ring->entries[ring->tail];
	if (weft_tables_pass(matcher, tag))
		match_in_order(&run, peer, matcher, tag);
	else
		match_in_table(&run, peer, matcher, tag);
	count = (size_t)(run.cell - cells);
	if (!count)
		return 0;
	ring->tail += count;
	weft_peer_count_recvs(peer, count, run.bytes);
	weft_credit_consume(peer,
			    run.bytes + (count - 1) * weft_credit_cost(0));
	return count;
}

int weft_recv_unexpected_fast(struct weft_ep *ep, uint64_t kind,
			      const struct weft_match *wanted, void *context,
			      void *bytes, size_t length)
{
	struct weft_matcher *matcher = weft_recv_matcher(ep, kind);
	struct weft_ring *ring = ep->rx.fast_ring;
	struct weft_unexpected *msg;

	if (unlikely(!weft_matcher_hashes(matcher, wanted->ignore)))
		weft_matcher_learn(matcher, wanted->ignore);
	msg = weft_matcher_find_unexpected(matcher, wanted);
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
