#include "msg/recv.h"

#include "base/log.h"
#include "ep/addr.h"
#include "ep/completion.h"
#include "ep/credit.h"
#include "ep/handshake.h"
#include "ep/kin.h"
#include "ep/progress.h"
#include "ep/reply.h"
#include "ep/standby.h"
#include "msg/fast.h"
#include "msg/unexpected.h"
#include "rndv/rndv.h"

/* In the flags of a receive that the slow path has filled in.  libfabric leaves
 * this bit to providers. */
#define WHOLE (UINT64_C(1) << 60)

static const struct weft_op_type recv_type;

/* With its buffer, flags and context left to the caller.  NULL without memory.
 */
static struct weft_op *new_recv(struct weft_ep *ep)
{
	struct weft_op *op = weft_pool_get(&ep->rx.base.ops);

	if (unlikely(!op))
		return NULL;
	op->type = &recv_type;
	op->kind = WEFT_OP_RECV;
	op->recv = (struct weft_op_recv){.fast_len = -1};
	return op;
}

struct weft_op *weft_recv_expand(struct weft_match *match)
{
	struct weft_op *op = weft_recv_of(match);

	if (op->recv.fast_len < 0 || op->flags & WHOLE)
		return op;
	op->type = &recv_type;
	op->kind = WEFT_OP_RECV;
	op->recv.retired = false;
	weft_buffer_set(&op->buffer, op->recv.fast_buf,
			(size_t)op->recv.fast_len);
	return op;
}

static void report(struct weft_ep *ep, struct weft_op *op, int status,
		   bool release)
{
	size_t length = weft_min(op->recv.msg_len, op->buffer.length);
	struct weft_completion completion = {
		.cq = {.op_context = op->context,
		       .flags = (op->flags &
				 (WEFT_KIND_FLAGS | FI_REMOTE_CQ_DATA)) |
				(release ? FI_MULTI_RECV : 0),
		       .len = status ? 0 : length,
		       .buf = weft_buffer_base(&op->buffer),
		       .data = op->recv.data,
		       .tag = op->recv.match.tag},
		.source = op->recv.match.source,
		.status = status,
		.overflow = status ? 0 : op->recv.msg_len - length};

	if (completion.overflow)
		completion.status = -FI_ETRUNC;
	if (op->flags & WEFT_OWNED) {
		struct weft_owner *owner = op->context;

		owner->done(owner, ep, &completion);
		return;
	}
	if (completion.status || release || op->flags & FI_COMPLETION)
		weft_complete_rx(ep, &completion);
	weft_counter_tick(ep->rx.base.counters[WEFT_CNTR_MSG],
			  completion.status);
}

/* `ep` has the receive in its pool. */
static void report_unmatched(struct weft_ep *ep, struct weft_op *op, int status)
{
	struct weft_peer *source = op->recv.match.source;

	/* A shared context's own peers have no address. */
	if (source && source->ep->rx.is_shared)
		op->recv.match.source = NULL;
	op->recv.data = op->recv.msg_len = 0;
	report(weft_ep_reporter(ep), op, status, op->flags & FI_MULTI_RECV);
}

static void report_part(struct weft_ep *ep, struct weft_op *op, int status)
{
	struct weft_op *whole = op->parent;
	bool last = whole && !--whole->parts && whole->recv.retired;

	report(ep, op, status,
	       last && !whole->status && whole->flags & FI_MULTI_RECV);
	if (last && whole->status)
		report_unmatched(ep->rx.owner, whole, whole->status);
	if (last)
		weft_op_free(ep->rx.owner, whole);
}

static void finish(struct weft_ep *ep, struct weft_op *op, int status)
{
	int finished = weft_buffer_finish(&op->buffer);

	report_part(ep, op, status ? status : finished);
	weft_op_free(ep, op);
}

/* Ends a receive that no message has ended. */
static void withdraw(struct weft_ep *ep, struct weft_op *op, int status)
{
	op->recv.retired = true;
	op->status = status;
	if (op->parts)
		return;
	report_unmatched(ep, op, status);
	weft_op_free(ep, op);
}

void weft_recv_unpost(struct weft_ep *ep, struct weft_op *op, int status)
{
	weft_matcher_unpost(weft_matcher_for_flags(ep, op->flags),
			    &op->recv.match);
	withdraw(op->flags & FI_COLLECTIVE ? ep : ep->rx.owner, op, status);
}

/* Cuts a receive for one message out of a multi-receive, or out of any receive
 * of a shared context. */
static struct weft_op *carve(struct weft_peer *peer, struct weft_op *whole,
			     size_t length)
{
	struct weft_ep *ep = peer->ep;
	struct weft_op *op = new_recv(ep);
	size_t left = whole->buffer.length - whole->recv.used;

	if (!op)
		return NULL;
	length = weft_min(length, left);
	weft_buffer_slice(&whole->buffer, whole->recv.used, length,
			  &op->buffer);
	op->flags = (whole->flags & ~FI_MULTI_RECV) | ep->rx.base.completion;
	op->context = whole->context;
	op->parent = whole;
	whole->parts++;
	whole->recv.used += length;
	whole->recv.retired =
		!(whole->flags & FI_MULTI_RECV) ||
		left - length < weft_max(ep->rx.owner->rx.min_multi_recv, 1);
	return op;
}

/* The receive that is to hold the message, or NULL without memory.  Sets
 * *used_up if `receive` takes no other. */
static struct weft_op *assign(struct weft_peer *peer, struct weft_op *receive,
			      const struct weft_frame *frame, bool *used_up)
{
	struct weft_op *op = receive;

	if (receive->flags & FI_MULTI_RECV ||
	    (peer->ep->rx.owner != peer->ep &&
	     !(receive->flags & FI_COLLECTIVE)))
		op = carve(peer, receive, weft_message_length(frame));
	*used_up = op == receive || receive->recv.retired;
	return op;
}

static void fill(struct weft_peer *peer, struct weft_op *op,
		 const struct weft_frame *frame)
{
	op->recv.match.tag = frame->header->word[1];
	op->recv.match.source = peer;
	op->recv.data = frame->header->word[2];
	op->recv.msg_len = weft_message_length(frame);
	op->flags |= weft_frame_data_flag(frame->header);
	if (weft_frame_is_rts(frame->header)) {
		op->peer = peer;
		op->posted_age = peer->ep->async.age;
		if (!op->by_context.key)
			weft_cancel_track(peer->ep, op);
		weft_rndv_accept(op, frame);
		return;
	}
	finish(peer->ep, op,
	       weft_buffer_write(&op->buffer, 0, frame->payload,
				 weft_min(frame->length, op->buffer.length)));
}

static WEFT_NOINLINE void match_frame(struct weft_peer *peer,
				      const struct weft_frame *frame,
				      struct weft_matcher *matcher)
{
	unsigned int flags = weft_frame_flags(frame->header);
	bool rts = weft_frame_is_rts(frame->header), used_up;
	struct weft_match *match;
	struct weft_op *op;

	if (rts && !(weft_rndv_check(peer, frame) &&
		     weft_quota_take(peer, WEFT_QUOTA_RTS)))
		return;
	weft_peer_count_recvs(peer, 1, weft_message_length(frame));
	weft_fifo_spill(peer->ep, matcher);
	match = weft_matcher_find_receive(matcher, frame->header->word[1],
					  peer->kin);
	if (!match) {
		weft_unexpected_add(peer, matcher, frame);
	} else if ((op = assign(peer, weft_recv_expand(match), frame,
				&used_up))) {
		if (used_up)
			weft_matcher_unpost(matcher, match);
		fill(peer, op, frame);
		if (!rts)
			weft_credit_consume(peer, frame->length);
	} else {
		peer->stream.dropped++;
		weft_peer_out_of_memory(peer);
	}
	if (!rts && flags & WEFT_WIRE_ACK) {
		weft_standby_count_request(peer->ep);
		weft_reply(peer, 0, NULL, 0);
	}
}

static WEFT_NOINLINE void on_collective(struct weft_peer *peer,
					const struct weft_frame *frame)
{
	if (!weft_recv_deliver_collective(peer, frame))
		match_frame(peer, frame,
			    weft_matcher_of(peer->ep, WEFT_MATCHER_COLLECTIVE));
}

void weft_recv_on_frame(struct weft_peer *peer, const struct weft_frame *frame)
{
	unsigned int flags = weft_frame_flags(frame->header);

	if (flags & WEFT_WIRE_COLLECTIVE)
		on_collective(peer, frame);
	else
		match_frame(
			peer, frame,
			weft_matcher_of(peer->ep, flags & WEFT_WIRE_TAGGED));
}

static void fill_from(struct weft_op *op, struct weft_unexpected *msg)
{
	struct weft_peer *peer = msg->peer;
	struct weft_ep *ep = peer->ep;
	struct weft_frame frame = weft_unexpected_frame(msg);

	if (weft_unexpected_is_void(msg)) {
		op->recv.match.source = peer;
		finish(ep, op, peer->error ? peer->error : -FI_ECONNRESET);
	} else {
		fill(peer, op, &frame);
	}
	weft_unexpected_free(msg);
	if (ep != ep->rx.owner && ep->tx.scheduled_count)
		weft_progress_push(ep);
}

void weft_recv_lift_refusals(struct weft_ep *ep)
{
	struct weft_ep *sharer;

	if (!ep->rx.owner->rx.refusals)
		return;
	weft_quota_review(ep, WEFT_QUOTA_RTS, true);
	TAILQ_FOREACH(sharer, &ep->rx.sharers, rx.sharer_link)
		weft_quota_review(sharer, WEFT_QUOTA_RTS, true);
}

void weft_recv_match_or_post(struct weft_ep *ep, struct weft_op *receive,
			     struct weft_peer *witness)
{
	struct weft_matcher *matcher =
		weft_matcher_for_flags(ep, receive->flags);
	struct weft_unexpected *msg;
	bool used_up = false;

	weft_matcher_learn(matcher, receive->recv.match.ignore);
	while (!used_up && (msg = weft_matcher_find_unexpected(
				    matcher, &receive->recv.match))) {
		struct weft_frame frame = weft_unexpected_frame(msg);
		struct weft_op *op =
			assign(msg->peer, receive, &frame, &used_up);

		if (!op) {
			withdraw(ep, receive, -FI_ENOMEM);
			return;
		}
		weft_unexpected_take(msg);
		fill_from(op, msg);
	}
	if (used_up)
		return;
	weft_fifo_spill(ep, matcher);
	if (ep->rx.ended || weft_matcher_post(matcher, &receive->recv.match)) {
		withdraw(ep, receive,
			 ep->rx.ended ? -FI_ECANCELED : -FI_ENOMEM);
		return;
	}
	weft_recv_lift_refusals(ep);
	/* Only a connection tells us if the peer dies. */
	if (witness && !weft_peer_is_connected(witness)) {
		witness->has_directed_recvs = true;
		weft_handshake_start(witness);
	}
}

static int claim(struct weft_ep *ep, struct weft_op *receive)
{
	struct weft_unexpected *msg =
		weft_unexpected_claim(ep, receive->context);

	if (msg && !(receive->flags & FI_DISCARD)) {
		struct weft_frame frame = weft_unexpected_frame(msg);
		struct weft_op *op;
		bool used_up;

		receive->flags &= ~FI_MULTI_RECV;
		op = assign(msg->peer, receive, &frame, &used_up);
		if (op) {
			fill_from(op, msg);
			return 0;
		}
		weft_multimap_add(&ep->rx.claimed, &msg->keyed,
				  (uintptr_t)receive->context);
		weft_op_free(ep, receive);
		return -FI_ENOMEM;
	}
	if (msg)
		weft_unexpected_discard(msg, receive->context);
	else
		weft_warn("FI_CLAIM: no peek has claimed a message with "
			  "context %p",
			  receive->context);
	weft_op_free(ep, receive);
	return msg ? 0 : -FI_EINVAL;
}

static void poll_for_peek(struct weft_ep *ep)
{
	struct weft_ep *sharer;

	if (!ep->rx.is_shared)
		weft_progress(ep);
	TAILQ_FOREACH(sharer, &ep->rx.sharers, rx.sharer_link)
		weft_progress(sharer);
}

/* A shared context asks its first sharer. */
static int find_source(struct weft_ep *ep, fi_addr_t from,
		       struct weft_peer **source)
{
	struct weft_ep *asked =
		ep->rx.is_shared ? TAILQ_FIRST(&ep->rx.sharers) : ep;
	int ret =
		asked ? weft_ep_get_peer(asked, from, source) : -FI_EOPBADSTATE;

	if (!ret)
		weft_kin_keep(*source);
	return ret;
}

int weft_recv_post(struct weft_ep *ep, const struct weft_recv *receive,
		   struct weft_buffer *buffer)
{
	bool claims = (receive->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	struct weft_peer *source = NULL;
	struct weft_op *op = NULL;
	int ret = ep->enabled || ep->connected || ep->rx.is_shared
			  ? 0
			  : -FI_EOPBADSTATE;

	/* It would not know whether to report. */
	if (!ret && !ep->enabled && ep->connected && ep->rx.owner == ep &&
	    !ep->rx.base.ring && !weft_ctx_has_counter(&ep->rx.base))
		ret = -FI_ENOCQ;
	ep = ep->rx.owner;
	/* First, since a poll may change the peer at an address. */
	if (!ret && receive->flags & FI_PEEK)
		poll_for_peek(ep);
	if (!ret && !claims && receive->from != FI_ADDR_UNSPEC)
		ret = find_source(ep, receive->from, &source);
	if (!ret && receive->flags & FI_PEEK) {
		weft_unexpected_peek(ep, receive, source);
		return weft_buffer_finish(buffer);
	}
	if (!ret)
		ret = weft_ep_classify(ep, buffer);
	if (!ret)
		op = new_recv(ep);
	if (!op) {
		weft_buffer_finish(buffer);
		return ret ? ret : -FI_ENOMEM;
	}
	op->flags = receive->flags | FI_RECV | WHOLE;
	op->recv.fast_buf = weft_buffer_base(buffer);
	op->recv.fast_len =
		weft_buffer_is_plain(buffer) &&
				(op->flags & (FI_MULTI_RECV | FI_COMPLETION |
					      WEFT_OWNED)) == FI_COMPLETION
			? (ptrdiff_t)buffer->length
			: -1;
	op->context = receive->context;
	op->recv.match =
		(struct weft_match){.tag = receive->tag,
				    .ignore = receive->ignore,
				    .source = source ? source->kin : NULL};
	op->buffer = *buffer;

	weft_cancel_track(ep, op);
	if (claims)
		ret = claim(ep, op);
	else
		weft_recv_match_or_post(
			ep, op, source ? weft_kin_witness(source) : NULL);
	if (ep->tx.scheduled_count)
		weft_progress_push(ep);
	return ret;
}

static int post_owned(struct weft_ep *ep, struct weft_peer *source,
		      uint64_t tag, struct iovec memory,
		      struct weft_owner *owner, bool connects)
{
	struct weft_op *op = new_recv(ep);

	if (!op)
		return -FI_ENOMEM;
	op->flags = FI_COLLECTIVE | FI_RECV | WEFT_OWNED | WHOLE;
	op->context = owner;
	op->recv.match.tag = tag;
	op->recv.match.source = source ? source->kin : NULL;
	weft_buffer_set(&op->buffer, memory.iov_base, memory.iov_len);
	weft_cancel_track(ep, op);
	weft_recv_match_or_post(ep, op,
				connects ? weft_kin_witness(source) : NULL);
	return 0;
}

int weft_recv_post_collective(struct weft_peer *source, uint64_t tag,
			      void *bytes, size_t length,
			      struct weft_owner *owner)
{
	return post_owned(source->ep, source, tag,
			  (struct iovec){bytes, length}, owner, true);
}

int weft_recv_post_news(struct weft_ep *ep, struct weft_peer *source,
			uint64_t tag, struct weft_owner *owner)
{
	return post_owned(ep, source, tag, (struct iovec){0}, owner, false);
}

static void complete(struct weft_op *op, int status)
{
	report_part(op->peer->ep, op, status);
}

static void cancel_one(struct weft_ep *ep, struct weft_op *op)
{
	if (op->peer)
		weft_cancel_op(op);
	else
		weft_recv_unpost(ep, op, -FI_ECANCELED);
}

/* `first` may be a multi-receive, or the oldest of its messages. */
static bool cancel(struct weft_ep *ep, struct weft_op *first)
{
	struct weft_op *whole = first->parent ? first->parent : first,
		       *op = first;
	uint32_t parts = whole != first || whole->flags & FI_MULTI_RECV
				 ? whole->parts
				 : 0;

	/* A multi-receive that is used up waits only for its messages. */
	if (first->recv.retired)
		return false;
	for (struct weft_op *next; op && parts; op = next) {
		next = weft_cancel_next(op);
		if (op->parent == whole) {
			parts--;
			cancel_one(ep, op);
		}
	}
	if (!whole->recv.retired)
		cancel_one(ep, whole);
	return true;
}

static const struct weft_op_type recv_type = {
	.kind = WEFT_OP_RECV,
	.name = "a receive",
	.complete = complete,
	.cancel = cancel,
};
