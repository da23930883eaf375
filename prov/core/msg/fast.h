/* The fast paths of messages.  See base/fast.h. */
#ifndef WEFT_MSG_FAST_H
#define WEFT_MSG_FAST_H

#include "base/fast.h"
#include "ep/addr.h"
#include "ep/completion.h"
#include "ep/credit.h"
#include "ep/delivery.h"
#include "ep/frame.h"
#include "ep/queue.h"
#include "msg/fifo.h"
#include "msg/match.h"
#include "msg/recv.h"
#include "msg/send.h"

/* A send with one of these may need more than a frame. */
#define WEFT_SEND_SLOW_FLAGS                                                   \
	(FI_FENCE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

WEFT_INLINE bool weft_send_needs_only_a_frame(const struct weft_peer *peer,
					      uint64_t flags)
{
	return likely(!(flags &
			(WEFT_SEND_SLOW_FLAGS | FI_TRANSMIT_COMPLETE))) ||
	       !(flags & WEFT_SEND_SLOW_FLAGS ||
		 weft_send_needs_ack(peer, flags));
}

/* Returns whether the transport took it. */
WEFT_INLINE bool weft_send_frame(struct weft_peer *peer, uint64_t kind,
				 const struct weft_send *send,
				 const void *bytes, size_t length)
{
	if (unlikely(weft_frame_send(peer,
				     weft_frame(WEFT_FRAME_MESSAGE,
						weft_send_wire_flags(kind), 0,
						send->tag, send->data),
				     bytes, length)))
		return false;
	weft_credit_spend(peer, length);
	weft_peer_count_send(peer, length);
	return true;
}

/* The same for one whose completion waits until the frame has left the process.
 * Returns as weft_send_fast does. */
WEFT_INLINE int weft_send_watched(struct weft_ep *ep, struct weft_peer *peer,
				  uint64_t kind, const struct weft_send *send,
				  const void *bytes, size_t length)
{
	struct weft_op *op = (struct weft_op *)ep->tx.base.ops.free;
	const struct weft_header header =
		weft_frame(WEFT_FRAME_MESSAGE, weft_send_wire_flags(kind), 0,
			   send->tag, send->data);

	if (unlikely(!op))
		return WEFT_WAIT;
	if (unlikely(
		    peer->conn.send(peer->conn.handle, &header, bytes, length)))
		return WEFT_RETRY;
	weft_credit_spend(peer, length);
	weft_peer_count_send(peer, length);
	ep->tx.base.ops.free = op->pooled.next;
	weft_op_init(op, peer, &weft_send_type);
	op->flags = send->flags | kind | FI_SEND;
	op->context = send->context;
	op->buffer.length = length;
	weft_delivery_watch(op);
	return WEFT_DONE;
}

/* Sends a message that needs only a frame.  `kind` repeats the constant part of
 * the flags.  Returns WEFT_DONE, WEFT_RETRY if the transport has no room, or
 * WEFT_WAIT if it has not tried. */
WEFT_INLINE int weft_send_fast(struct weft_ep *ep, uint64_t kind,
			       const struct weft_send *send, const void *bytes,
			       size_t length)
{
	struct weft_peer *peer = weft_ep_peer(ep, send->to);
	bool silent = kind & FI_INJECT && !(send->flags & FI_COMPLETION);

	assert(!peer || weft_peer_fast_is_valid(peer));
	if (unlikely(!weft_fast(WEFT_FAST_SEND) || !peer ||
		     length >= peer->fast.send_below ||
		     weft_pointer_is_foreign(bytes) ||
		     !weft_credit_covers(peer, length, kind & FI_INJECT) ||
		     !weft_send_needs_only_a_frame(peer, send->flags)))
		return WEFT_WAIT;
	if (!silent && !weft_peer_completes_at_once(peer))
		return weft_send_watched(ep, peer, kind, send, bytes, length);
	if (unlikely(!weft_send_frame(peer, kind, send, bytes, length)))
		return WEFT_RETRY;
	weft_complete_tx(ep, FI_SEND | (kind & (FI_MSG | FI_TAGGED)),
			 send->flags & FI_COMPLETION, send->context);
	return WEFT_DONE;
}

/* Whether weft_inject_cell may send that payload. */
WEFT_INLINE bool weft_may_inject_cell(const struct weft_ep *ep,
				      const struct weft_peer *peer,
				      const void *bytes, size_t length)
{
	assert(!peer || weft_peer_fast_is_valid(peer));
	return weft_fast(WEFT_FAST_SEND) && peer &&
	       weft_cells_have_room(peer->conn.ring, length) &&
	       length < peer->fast.send_below &&
	       !weft_pointer_is_foreign(bytes) &&
	       !ep->tx.base.counters[WEFT_CNTR_MSG] &&
	       weft_credit_covers(peer, length, true);
}

/* It calls nothing, and returns as weft_cells_write does. */
WEFT_INLINE bool weft_inject_cell(struct weft_peer *peer, uint64_t kind,
				  uint64_t tag, uint64_t data,
				  const void *bytes, size_t length)
{
	weft_credit_spend(peer, length);
	weft_peer_count_send(peer, length);
	return weft_cells_write(peer->conn.ring,
				weft_frame(WEFT_FRAME_MESSAGE,
					   weft_send_wire_flags(kind), 0, tag,
					   data),
				bytes, length);
}

/* Sends a message of coll/'s, if it needs only a frame and the transport has
 * room. */
WEFT_INLINE bool weft_send_collective_fast(struct weft_peer *peer, uint64_t tag,
					   uint64_t data, const void *bytes,
					   size_t length)
{
	if (unlikely(!weft_fast(WEFT_FAST_COLLECTIVE) ||
		     length >= peer->fast.send_below ||
		     !weft_credit_covers(peer, length, true) ||
		     weft_frame_send(peer,
				     weft_frame(WEFT_FRAME_MESSAGE,
						WEFT_WIRE_COLLECTIVE, 0, tag,
						data),
				     bytes, length)))
		return false;
	weft_credit_spend(peer, length);
	weft_peer_count_send(peer, length);
	return true;
}

/* Completes an ordinary receive from an unexpected message that fits it, and
 * returns WEFT_DONE.  WEFT_WAIT if none matches, and otherwise WEFT_RETRY. */
int weft_recv_unexpected_fast(struct weft_ep *ep, uint64_t kind,
			      const struct weft_match *wanted, void *context,
			      void *bytes, size_t length);

/* recv.c fills in the rest of the operation, should a slow path meet it. */
WEFT_INLINE void weft_recv_set_plain(struct weft_op *op, uint64_t flags,
				     const struct weft_plain_recv *receive)
{
	op->flags = flags;
	op->context = receive->context;
	op->recv.match.tag = receive->tag;
	op->recv.match.ignore = receive->ignore;
	op->recv.match.source = receive->source;
	op->recv.fast_len = (ptrdiff_t)receive->length;
	op->recv.fast_buf = receive->bytes;
}

/* weft_recv_post_collective, or false with nothing changed. */
WEFT_INLINE bool weft_recv_post_collective_fast(struct weft_peer *source,
						uint64_t tag, void *bytes,
						size_t length,
						struct weft_owner *owner)
{
	struct weft_ep *ep = source->ep;
	struct weft_matcher *matcher =
		&ep->rx.matchers[WEFT_MATCHER_COLLECTIVE];
	struct weft_op *op = (struct weft_op *)ep->rx.base.ops.free;

	if (unlikely(!weft_fast(WEFT_FAST_COLLECTIVE) || !op ||
		     source->kin != source || !weft_peer_is_connected(source) ||
		     matcher->unexpected.count ||
		     !weft_matcher_has_room(matcher) ||
		     ep->cancel.index_posts_left || ep->rx.owner->rx.refusals))
		return false;
	ep->rx.base.ops.free = op->pooled.next;
	weft_recv_set_plain(op, FI_COLLECTIVE | FI_RECV | WEFT_OWNED,
			    &(struct weft_plain_recv){tag, 0, source, owner,
						      bytes, length});
	weft_matcher_insert(matcher, &op->recv.match);
	if (weft_peer_transport(source)->expect)
		weft_peer_transport(source)->expect(source->conn.handle);
	return true;
}

/* Completes such a receive with a frame, or returns false with nothing changed.
 */
bool weft_recv_deliver_collective(struct weft_peer *peer,
				  const struct weft_frame *frame);

/* Finds the source of a receive into host memory, if that is connected. */
WEFT_INLINE bool weft_recv_is_plain(struct weft_ep *ep, fi_addr_t from,
				    const void *bytes, size_t length,
				    struct weft_peer **source)
{
	/* That test of the top bit is also the one for WEFT_MESSAGE_MAX. */
	if (unlikely(!weft_fast(WEFT_FAST_POST) ||
		     weft_pointer_is_foreign(
			     (void *)((uintptr_t)bytes | length))))
		return false;
	*source = NULL;
	if (from == FI_ADDR_UNSPEC || ep->rx.any_source)
		return true;
	*source = weft_ep_peer(ep, from);
	return likely(*source && weft_peer_is_connected(*source));
}

/* Posts an ordinary receive into host memory, or returns false with nothing
 * changed.  `kind` is FI_MSG or FI_TAGGED. */
WEFT_INLINE bool weft_recv_post_fast(struct weft_ep *ep, uint64_t kind,
				     const struct weft_recv *receive,
				     void *bytes, size_t length)
{
	struct weft_matcher *matcher = weft_recv_matcher(ep, kind);
	struct weft_peer *source;

	assert(weft_rx_ctx_fast_is_valid(ep));
	if (unlikely(!weft_recv_flags_are_plain(receive->flags) ||
		     matcher->slow_only ||
		     !weft_recv_is_plain(ep, receive->from, bytes, length,
					 &source)))
		return false;
	if (weft_matcher_may_have(matcher, receive->tag, receive->ignore)) {
		int ret = weft_recv_unexpected_fast(
			ep, kind,
			&(struct weft_match){.tag = receive->tag,
					     .ignore = receive->ignore,
					     .source = source},
			receive->context, bytes, length);

		if (ret != WEFT_WAIT)
			return ret == WEFT_DONE;
	}
	if (unlikely(matcher->fifo.tail == matcher->fifo.end) &&
	    !weft_fifo_make_room(ep, matcher))
		return false;
	*matcher->fifo.tail++ = (struct weft_plain_recv){
		receive->tag,	  receive->ignore, source,
		receive->context, bytes,	   length};
	return true;
}

/* The same with the context's flags.  It calls nothing, and so gives up if an
 * unexpected message might match. */
WEFT_INLINE bool weft_recv_post_at_once(struct weft_ep *ep, uint64_t kind,
					const struct weft_recv *receive,
					void *bytes, size_t length)
{
	struct weft_matcher *matcher = weft_recv_matcher(ep, kind);
	struct weft_plain_recv *next = matcher->fifo.tail;

	assert(weft_rx_ctx_fast_is_valid(ep));
	if (unlikely(next >= matcher->fifo.limit ||
		     !weft_recv_is_plain(ep, receive->from, bytes, length,
					 &next->source)))
		return false;
	if (unlikely(weft_matcher_may_have(matcher, receive->tag,
					   receive->ignore)))
		return false;
	next->tag = receive->tag;
	next->ignore = receive->ignore;
	next->context = receive->context;
	next->bytes = bytes;
	next->length = length;
	matcher->fifo.tail = next + 1;
	return true;
}

/* Unlinks the oldest receive of a bucket that matches, if it is an ordinary one
 * that takes the whole message.  None may be posted by pattern. */
WEFT_INLINE struct weft_op *weft_recv_take_first(struct weft_matches *bucket,
						 const struct weft_peer *peer,
						 uint64_t tag, size_t length)
{
	struct weft_match *match = TAILQ_FIRST(bucket);

	if (unlikely(!match))
		return NULL;
	if (unlikely(!weft_match_takes(match, tag, peer))) {
		int left = WEFT_SCAN_MAX;

		do {
			match = TAILQ_NEXT(match, link);
			if (!match || !left--)
				return NULL;
		} while (!weft_match_takes(match, tag, peer));
	}
	if (unlikely((ptrdiff_t)length > weft_recv_of(match)->recv.fast_len))
		return NULL;
	TAILQ_REMOVE(bucket, match, link);
	return weft_recv_of(match);
}

/* Whether no receive in the tables can take a message with that tag. */
WEFT_INLINE bool weft_tables_pass(struct weft_matcher *matcher, uint64_t tag)
{
	return likely(!matcher->posted.count) ||
	       TAILQ_EMPTY(weft_table_bucket(&matcher->posted, tag));
}

/* Completes an ordinary receive that takes the message, and returns where the
 * payload must be copied to.  The caller consumes its credit.  Otherwise
 * returns false with nothing changed. It looks `in_order` at the head of the
 * FIFO, or else in the table.  `kind` is FI_MSG or FI_TAGGED.  It calls nothing
 * either. */
WEFT_INLINE bool weft_recv_deliver_fast(struct weft_peer *peer, uint64_t kind,
					const struct weft_header *header,
					size_t length, bool in_order,
					void **bytes)
{
	struct weft_ep *ep = peer->ep;
	struct weft_matcher *matcher = weft_recv_matcher(ep, kind);
	struct weft_ring *ring = ep->rx.fast_ring;
	uint64_t tag = header->word[1];
	void *context;

	assert(weft_peer_fast_is_valid(peer) && weft_rx_ctx_fast_is_valid(ep));
	if (unlikely(!weft_fast(WEFT_FAST_DELIVER) ||
		     matcher->by_pattern.count || ring->tail >= ring->limit))
		return false;
	if (in_order) {
		struct weft_plain_recv *receive = matcher->fifo.head;

		if (unlikely(
			    weft_fifo_is_empty(&matcher->fifo) ||
			    !weft_tables_pass(matcher, tag) ||
			    !weft_plain_recv_takes(receive, peer, tag, length)))
			return false;
		context = receive->context;
		*bytes = receive->bytes;
		weft_fifo_advance(&matcher->fifo, receive + 1);
	} else {
		struct weft_op *op = weft_recv_take_first(
			weft_table_bucket(&matcher->posted, tag), peer, tag,
			length);

		if (unlikely(!op))
			return false;
		matcher->posted.count--;
		context = op->context;
		*bytes = op->recv.fast_buf;
		weft_pool_put(&ep->rx.base.ops, &op->pooled);
	}
	weft_peer_count_recvs(peer, 1, length);
	weft_fill_rx(&ring->entries[ring->tail++],
		     kind | weft_frame_data_flag(header), context, *bytes,
		     length, tag, header->word[2], peer->fast.source);
	return true;
}

/* The same for the leading cells that have this opcode.  Returns how many it
 * took. */
size_t weft_recv_deliver_cells(struct weft_peer *peer,
			       const struct weft_cell *cells, size_t count,
			       uint16_t opcode);

#endif
