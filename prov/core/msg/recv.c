#include "msg/recv.h"

#include "base/log.h"
#include "ep/addr.h"
#include "ep/completion.h"
#include "ep/credit.h"
#include "ep/handshake.h"
#include "ep/progress.h"
#include "ep/reply.h"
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

/* A posted receive, with what weft_recv_post_fast leaves out filled in. */
static struct weft_op *expand(struct weft_match *match)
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
	struct weft_rx_completion completion = {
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
	if (completion.status || release || op->flags & FI_COMPLETION)
		weft_complete_rx(ep, &completion);
	weft_counter_tick(ep->rx.base.counters[WEFT_CNTR_MSG],
			  completion.status);
}

static void report_part(struct weft_ep *ep, struct weft_op *op, int status)
{
	struct weft_op *whole = op->parent;
	bool last = whole && !--whole->parts && whole->recv.retired;

	report(ep, op, status, last && !whole->status);
	if (last && whole->status)
		report(ep, whole, whole->status, true);
	if (last)
		weft_op_free(ep, whole);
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
	op->recv.data = op->recv.msg_len = 0;
	op->recv.retired = true;
	op->status = status;
	if (op->parts)
		return;
	report(ep, op, status, op->flags & FI_MULTI_RECV);
	weft_op_free(ep, op);
}

static void unpost(struct weft_ep *ep, struct weft_op *op, int status)
{
	weft_matcher_unpost(weft_recv_matcher(ep, op->flags), &op->recv.match);
	withdraw(ep, op, status);
}

/* Cuts a receive for one message out of a multi-receive. */
static struct weft_op *carve(struct weft_peer *peer, struct weft_op *whole,
			     size_t length)
{
	struct weft_op *op = new_recv(peer->ep);
	size_t left = whole->buffer.length - whole->recv.used;

	if (!op)
		return NULL;
	length = weft_min(length, left);
	weft_buffer_slice(&whole->buffer, whole->recv.used, length,
			  &op->buffer);
	op->flags = whole->flags & ~FI_MULTI_RECV;
	op->context = whole->context;
	op->parent = whole;
	whole->parts++;
	whole->recv.used += length;
	whole->recv.retired =
		left - length < weft_max(peer->ep->rx.min_multi_recv, 1);
	return op;
}

/* The receive that is to hold the message, or NULL without memory.  Sets
 * *used_up if `receive` takes no other. */
static struct weft_op *assign(struct weft_peer *peer, struct weft_op *receive,
			      const struct weft_frame *frame, bool *used_up)
{
	struct weft_op *op = receive;

	if (receive->flags & FI_MULTI_RECV)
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

void weft_recv_on_frame(struct weft_peer *peer, const struct weft_frame *frame)
{
	unsigned int flags = weft_frame_flags(frame->header);
	struct weft_matcher *matcher =
		&peer->ep->rx.matchers[flags & WEFT_WIRE_TAGGED];
	bool rts = weft_frame_is_rts(frame->header), used_up;
	struct weft_match *match;
	struct weft_op *op;

	if (rts && !(weft_rndv_check(peer, frame) &&
		     weft_quota_take(peer, WEFT_QUOTA_RTS)))
		return;
	weft_peer_count_recvs(peer, 1, weft_message_length(frame));
	match = weft_matcher_find_receive(matcher, frame->header->word[1],
					  peer);
	if (!match) {
		weft_unexpected_add(peer, matcher, frame);
	} else if ((op = assign(peer, expand(match), frame, &used_up))) {
		if (used_up)
			weft_matcher_unpost(matcher, match);
		fill(peer, op, frame);
		if (!rts)
			weft_credit_consume(peer, frame->length);
	} else {
		peer->stream.dropped++;
		weft_peer_out_of_memory(peer);
	}
	if (!rts && flags & WEFT_WIRE_ACK)
		weft_reply(peer, 0, NULL, 0);
}

static void fill_from(struct weft_op *op, struct weft_unexpected *msg)
{
	struct weft_peer *peer = msg->match.source;
	struct weft_frame frame = weft_unexpected_frame(msg);

	if (weft_unexpected_is_void(msg)) {
		op->recv.match.source = peer;
		finish(peer->ep, op,
		       peer->error ? peer->error : -FI_ECONNRESET);
	} else {
		fill(peer, op, &frame);
	}
	weft_unexpected_free(msg);
}

/* Takes what has arrived already, and then waits for more. */
static void post(struct weft_ep *ep, struct weft_op *receive)
{
	struct weft_matcher *matcher = weft_recv_matcher(ep, receive->flags);
	struct weft_peer *source = receive->recv.match.source;
	struct weft_unexpected *msg;
	bool used_up = false;

	weft_matcher_learn(matcher, receive->recv.match.ignore);
	while (!used_up && (msg = weft_matcher_find_unexpected(
				    matcher, &receive->recv.match))) {
		struct weft_frame frame = weft_unexpected_frame(msg);
		struct weft_op *op =
			assign(msg->match.source, receive, &frame, &used_up);

		if (!op) {
			withdraw(ep, receive, -FI_ENOMEM);
			return;
		}
		weft_unexpected_take(msg);
		fill_from(op, msg);
	}
	if (used_up)
		return;
	if (weft_matcher_post(matcher, &receive->recv.match)) {
		withdraw(ep, receive, -FI_ENOMEM);
		return;
	}
	weft_quota_review(ep, WEFT_QUOTA_RTS, true);
	/* Only a connection tells us if the peer dies. */
	if (source && !weft_peer_is_connected(source)) {
		source->has_directed_recvs = true;
		weft_handshake_start(source);
	}
}

static int claim(struct weft_ep *ep, struct weft_op *op)
{
	struct weft_unexpected *msg = weft_unexpected_claim(ep, op->context);

	if (msg && !(op->flags & FI_DISCARD)) {
		op->flags &= ~FI_MULTI_RECV;
		fill_from(op, msg);
		return 0;
	}
	if (msg)
		weft_unexpected_discard(msg, op->context);
	else
		weft_warn("FI_CLAIM: no peek has claimed a message with "
			  "context %p",
			  op->context);
	weft_op_free(ep, op);
	return msg ? 0 : -FI_EINVAL;
}

int weft_recv_post(struct weft_ep *ep, const struct weft_recv *receive,
		   struct weft_buffer *buffer)
{
	bool claims = (receive->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	struct weft_peer *source = NULL;
	struct weft_op *op = NULL;
	int ret = ep->enabled ? 0 : -FI_EOPBADSTATE;

	/* First, since a poll may change the peer at an address. */
	if (!ret && receive->flags & FI_PEEK)
		weft_progress(ep);
	if (!ret && !claims && receive->from != FI_ADDR_UNSPEC)
		ret = weft_ep_get_peer(ep, receive->from, &source);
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
				(op->flags & (FI_MULTI_RECV | FI_COMPLETION)) ==
					FI_COMPLETION
			? (ptrdiff_t)buffer->length
			: -1;
	op->context = receive->context;
	op->recv.match = (struct weft_match){.tag = receive->tag,
					     .ignore = receive->ignore,
					     .source = source};
	op->buffer = *buffer;

	weft_cancel_track(ep, op);
	if (claims)
		ret = claim(ep, op);
	else
		post(ep, op);
	if (ep->tx.scheduled_count)
		weft_progress_push(ep);
	return ret;
}

struct sweep {
	struct weft_ep *ep;
	const struct weft_peer *source; /* NULL: every receive */
	int status;
};

static void sweep_one(struct weft_match *match, void *argument)
{
	const struct sweep *sweep = argument;

	if (!sweep->source || match->source == sweep->source)
		unpost(sweep->ep, expand(match), sweep->status);
}

static void run_sweep(struct sweep *sweep)
{
	for (size_t i = 0; i < weft_count(sweep->ep->rx.matchers); i++)
		weft_matcher_visit(&sweep->ep->rx.matchers[i], sweep_one,
				   sweep);
}

void weft_recv_abandon(struct weft_peer *peer, int status)
{
	weft_unexpected_abandon(peer);
	if (peer->has_directed_recvs)
		run_sweep(&(struct sweep){peer->ep, peer, status});
	peer->has_directed_recvs = false;
}

void weft_recv_cancel_directed(struct weft_peer *peer)
{
	run_sweep(&(struct sweep){peer->ep, peer, -FI_ECANCELED});
}

static void collect(struct weft_match *match, void *argument)
{
	struct weft_op ***next = argument;

	*(*next)++ = expand(match);
}

static int compare_ages(const void *a, const void *b)
{
	uint64_t first = (*(struct weft_op *const *)a)->recv.match.order;
	uint64_t second = (*(struct weft_op *const *)b)->recv.match.order;

	return (first > second) - (first < second);
}

/* All are posted again, so that they keep their order. */
static void redirect(struct weft_matcher *matcher, struct weft_peer *from,
		     struct weft_peer *into)
{
	size_t count = matcher->posted.count + matcher->by_pattern.count;
	const size_t size = sizeof(struct weft_op *);
	struct weft_op **all = count ? calloc(count, size) : NULL, **next = all;

	if (!all)
		return;
	weft_matcher_visit(matcher, collect, &next);
	qsort(all, count, size, compare_ages);
	for (size_t i = 0; i < count; i++)
		weft_matcher_unpost(matcher, &all[i]->recv.match);
	for (size_t i = 0; i < count; i++) {
		if (all[i]->recv.match.source == from)
			all[i]->recv.match.source = into;
		post(from->ep, all[i]);
	}
	free(all);
}

void weft_recv_redirect(struct weft_peer *from, struct weft_peer *into)
{
	struct weft_rx_ctx *rx = &from->ep->rx;

	if (!from->has_directed_recvs)
		return;
	for (size_t i = 0; i < weft_count(rx->matchers); i++)
		redirect(&rx->matchers[i], from, into);
	/* Some are left only if memory ran out. */
	run_sweep(&(struct sweep){from->ep, from, -FI_ENOMEM});
}

void weft_recv_clear(struct weft_ep *ep)
{
	weft_unexpected_clear(ep);
	run_sweep(&(struct sweep){ep, NULL, -FI_ECANCELED});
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
		unpost(ep, op, -FI_ECANCELED);
}

/* `first` may be a multi-receive, or the oldest of its messages. */
static bool cancel(struct weft_ep *ep, struct weft_op *first)
{
	struct weft_op *whole = first->parent ? first->parent : first,
		       *op = first;
	uint32_t parts = whole->flags & FI_MULTI_RECV ? whole->parts : 0;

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

struct visitor {
	struct weft_ep *ep;
	void (*visit)(struct weft_ep *ep, struct weft_op *op);
};

static void visit_one(struct weft_match *match, void *argument)
{
	const struct visitor *visitor = argument;

	visitor->visit(visitor->ep, expand(match));
}

void weft_recv_visit(struct weft_ep *ep,
		     void (*visit)(struct weft_ep *ep, struct weft_op *op))
{
	for (size_t i = 0; i < weft_count(ep->rx.matchers); i++)
		weft_matcher_visit(&ep->rx.matchers[i], visit_one,
				   &(struct visitor){ep, visit});
}
