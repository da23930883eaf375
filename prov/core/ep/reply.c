#include "ep/reply.h"

#include "ep/completion.h"
#include "ep/frame.h"

static size_t reply_length(const struct weft_op *op)
{
	return op->flags & FI_READ ? op->buffer.length : 0;
}

void weft_reply_await(struct weft_op *op, enum weft_via via)
{

	op->peer->awaiting_count++;
	op->peer->awaiting_bytes += reply_length(op);
	weft_queue_begin(op, via, &op->peer->awaiting);
}

/* weft_op_finish for a plain request that has succeeded.  It takes 6% off the
 * round trip of an 8-byte read. */
WEFT_INLINE void finish_plain(struct weft_peer *peer, struct weft_op *op)
{
	struct weft_ep *ep = peer->ep;

	assert(op->counted && op->via == WEFT_VIA_FRAMES && !op->parent &&
	       !op->copy && !op->by_context.key && !op->rma.rkey);
	weft_complete_tx_op(ep, op);
	TAILQ_REMOVE(&peer->awaiting, op, link);
	peer->started[WEFT_VIA_FRAMES]--;
	peer->op_count--;
	peer->inject_count -= !!(op->flags & FI_INJECT);
	peer->rma_count--;
	ep->tx.rma_count--;
	op->peer = NULL;
	op->queue = NULL;
	op->via = WEFT_VIA_NONE;
	op->counted = op->fast_request = op->warned = op->merged = false;
	weft_pool_put(&ep->tx.base.ops, &op->pooled);
	weft_queue_resume(peer);
}

/* Returns false if the reply does not fit the oldest request. */
static bool answer(struct weft_peer *peer, int status, const void *payload,
		   size_t length)
{
	struct weft_op *op = TAILQ_FIRST(&peer->awaiting);

	if (unlikely(!op || (!status && length != reply_length(op))))
		return false;
	peer->awaiting_count--;
	peer->awaiting_bytes -= reply_length(op);
	if (!status && likely(weft_buffer_is_plain(&op->buffer)))
		weft_copy(weft_buffer_base(&op->buffer), payload, length);
	else if (!status && length)
		status = weft_buffer_write(&op->buffer, 0, payload, length);
	if (unlikely(op->repeats)) {
		op->repeats--;
		op->merged = true;
		op->type->complete(op, status);
		weft_queue_resume(peer);
		return true;
	}
	if (op->fast_request && !status)
		finish_plain(peer, op);
	else
		weft_op_finish(op, status);
	return true;
}

/* Takes up to `count` successes off a run of injects, short of its last. */
static uint32_t answer_run(struct weft_peer *peer, uint32_t count)
{
	struct weft_op *op = TAILQ_FIRST(&peer->awaiting);

	if (!op || !op->repeats || peer->ep->tx.base.counters[WEFT_CNTR_WRITE])
		return 0;
	count = (uint32_t)weft_min(count, op->repeats);
	op->repeats -= count;
	op->merged = true;
	peer->awaiting_count -= count;
	weft_queue_resume(peer);
	return count;
}

void weft_reply_on_frame(struct weft_peer *peer, const struct weft_frame *frame)
{
	uint32_t count = weft_frame_id(frame->header);
	bool fits = true;

	for (; fits && count; count--) {
		if (count > 1)
			count -= answer_run(peer, count - 1);
		fits = answer(peer, 0, NULL, 0);
	}
	if (fits && weft_frame_flags(frame->header) & WEFT_WIRE_RESULT)
		fits = answer(peer, weft_wire_status(frame->header->word[1]),
			      frame->payload, frame->length);
	if (!fits)
		weft_peer_reject(peer, "a reply that fits no request");
}

void weft_reply(struct weft_peer *peer, int status, const void *payload,
		size_t length)
{
	uint32_t owed = peer->conn.replies_owed;

	if (!status && !length) {
		weft_reply_done(peer, 1, 0);
		return;
	}
	peer->conn.replies_owed = 0;
	weft_frame_send_control(peer,
				weft_frame(WEFT_FRAME_REPLY, WEFT_WIRE_RESULT,
					   owed, (uint64_t)-status, 0),
				payload, status ? 0 : length);
}

void weft_reply_flush(struct weft_peer *peer)
{
	uint32_t owed = peer->conn.replies_owed;

	peer->conn.replies_owed = 0;
	if (owed)
		weft_frame_send_control(
			peer, weft_frame(WEFT_FRAME_REPLY, 0, owed, 0, 0), NULL,
			0);
}
