#include "ep/delivery.h"

#include <inttypes.h>

#include "base/log.h"
#include "ep/completion.h"
#include "ep/credit.h"
#include "ep/peer_cm.h"
#include "ep/queue.h"

void weft_delivery_acknowledge(struct weft_peer *peer, uint64_t count)
{
	if (weft_stream_acknowledge(&peer->stream, count) &&
	    !TAILQ_EMPTY(&peer->unacked))
		weft_peer_schedule(peer);
}

struct weft_wire_resume weft_delivery_open(struct weft_peer *peer)
{
	struct weft_stream *stream = &peer->stream;

	weft_stream_bind(stream, peer->incarnation, peer->name.endpoint);
	return (struct weft_wire_resume){stream->sent, stream->acknowledged,
					 stream->counts_lost, peer->kept_rts};
}

static void report_gap(struct weft_peer *peer, struct weft_gap gap)
{
	uint64_t count = gap.count;
	char why[WEFT_REASON_SIZE], name[WEFT_NAME_TEXT];

	if (!gap.found || !weft_ep_is_open(peer->ep))
		return;
	weft_name_print(FI_FORMAT_UNSPEC, &peer->name, name);
	if (count)
		weft_explain(why, 0,
			     "%" PRIu64 " message%s from peer %s did not "
			     "arrive: its connection ended",
			     count, weft_plural(count), name);
	else
		weft_explain(why, 0,
			     "messages from peer %s may not have arrived: its "
			     "connection ended, and the count is lost",
			     name);
	weft_complete_loss(peer, FI_RECV, -FI_ECONNRESET, count, why);
}

void weft_delivery_resume(struct weft_peer *peer,
			  const struct weft_wire_resume *resume)
{
	weft_stream_bind(&peer->stream, peer->incarnation, peer->name.endpoint);
	/* We may have acknowledged more to it under another of its names. */
	if (peer->name.by_service)
		peer->stream.received =
			weft_max(peer->stream.received, resume->acknowledged);
	report_gap(peer, weft_stream_resume(&peer->stream, resume));
}

bool weft_delivery_may_resume(const struct weft_peer *peer)
{
	enum weft_bye_reason reason = peer->bye.reason;

	return (peer->stream.sent || peer->stream.known) &&
	       (reason == WEFT_BYE_NONE || reason == WEFT_BYE_DISCONNECT);
}

static bool has_ping_unanswered(const struct weft_stream *stream)
{
	return stream->pinged > weft_stream_settled(stream);
}

/* Updates stream.transmitted.  Returns false if only the peer's reply can raise
 * it. */
static bool ask_transport(struct weft_peer *peer)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);
	struct weft_stream *stream = &peer->stream;
	size_t unsent = ops->unsent ? ops->unsent(peer->conn.handle) : SIZE_MAX;
	uint64_t sent = peer->stream.sent;
	/* At most one message for each of those frames. */
	uint64_t left = sent - weft_min(unsent, sent);

	/* The reply would make a dead sender's kernel discard what follows. */
	if (weft_peer_has(peer, WEFT_TRANSPORT_SOCKET) &&
	    has_ping_unanswered(stream))
		left = weft_min(left, stream->pinged);
	stream->transmitted = weft_max(stream->transmitted, left);
	return unsent != SIZE_MAX;
}

/* Credit would do the same, so a message through a socket must come before the
 * peer next sends some.  `start` is the credit spent before the message. */
static bool is_safe(struct weft_peer *peer, uint64_t number, uint64_t start)
{
	struct weft_stream *stream = &peer->stream;

	if (number <= stream->transmitted &&
	    (start < peer->conn.credit.next_credit_at ||
	     !weft_peer_has(peer, WEFT_TRANSPORT_SOCKET)))
		stream->safe = weft_max(stream->safe, number);
	return number <= weft_max(stream->safe, stream->acknowledged);
}

bool weft_delivery_is_safe(struct weft_peer *peer)
{
	if (weft_peer_completes_at_once(peer))
		return true;
	ask_transport(peer);
	return peer->stream.sent == peer->stream.reported ||
	       is_safe(peer, peer->stream.sent, weft_credit_spent(peer));
}

void weft_delivery_watch(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	op->seq = peer->stream.sent;
	op->send.credit_before =
		weft_credit_spent(peer) - weft_credit_cost(op->buffer.length);
	/* A socket takes a frame at once or stalls.  A device takes a moment,
	 * so it is asked once for all the sends up to the next poll. */
	if (weft_peer_has(peer, WEFT_TRANSPORT_SOCKET) &&
	    TAILQ_EMPTY(&peer->unacked)) {
		ask_transport(peer);
		if (is_safe(peer, op->seq, op->send.credit_before)) {
			weft_op_finish(op, 0);
			return;
		}
	}
	if (!op->counted)
		weft_cancel_track(peer->ep, op);
	weft_op_move(op, &peer->unacked);
	weft_peer_schedule(peer);
}

void weft_delivery_complete(struct weft_op *op)
{
	if (weft_peer_completes_at_once(op->peer) || weft_op_is_inject(op))
		weft_op_finish(op, 0);
	else
		weft_delivery_watch(op);
}

bool weft_delivery_push(struct weft_peer *peer, int *moved)
{
	struct weft_stream *stream = &peer->stream;
	bool by_polling = ask_transport(peer);
	struct weft_op *op;

	while ((op = TAILQ_FIRST(&peer->unacked)) &&
	       is_safe(peer, op->seq, op->send.credit_before)) {
		weft_op_finish(op, 0);
		++*moved;
	}
	/* The peer's next frame brings us back. */
	if (!op || op->seq <= stream->transmitted ||
	    has_ping_unanswered(stream))
		return false;
	return by_polling || weft_queue_ping(peer) != WEFT_DONE;
}

bool weft_delivery_sweep(struct weft_ep *ep)
{
	struct weft_peer *peer;
	bool again = false;

	LIST_FOREACH(peer, &ep->peers, link) {
		uint64_t received = peer->stream.received;

		if (!weft_peer_is_connected(peer) ||
		    weft_peer_transport(peer)->undelivered ||
		    received == peer->stream.ack_sent)
			continue;
		if (received == peer->stream.swept)
			weft_credit_return(peer);
		else
			again = true;
		peer->stream.swept = received;
	}
	return again;
}

static uint64_t count_sends(struct weft_ops *queue, bool injects_only)
{
	uint64_t count = 0;
	struct weft_op *op;

	TAILQ_FOREACH(op, queue, link)
		count += injects_only ? weft_op_is_inject(op)
				      : op->kind == WEFT_OP_SEND;
	return count;
}

static uint64_t count_unsent(struct weft_peer *peer, bool injects_only)
{
	return count_sends(&peer->pending, injects_only) +
	       count_sends(&peer->blocked, injects_only);
}

uint64_t weft_delivery_unsent(struct weft_peer *peer)
{
	return count_unsent(peer, false);
}

struct weft_bye weft_delivery_make_bye(struct weft_peer *peer,
				       enum weft_bye_reason reason)
{
	/* Closing discards the sends that have not completed. */
	return (struct weft_bye){
		reason,
		peer->stream.sent +
			count_unsent(peer, reason != WEFT_BYE_DISCONNECT),
		peer->stream.received};
}

/* Of the messages after `number`, those that have been completed. */
static uint64_t count_completed(struct weft_peer *peer, uint64_t number)
{
	struct weft_ops *queues[] = {&peer->unacked, &peer->awaiting,
				     &peer->inflight};
	uint64_t count = peer->stream.sent - number;
	struct weft_op *op;

	for (size_t i = 0; count && i < weft_count(queues); i++) {
		TAILQ_FOREACH_REVERSE(op, queues[i], weft_ops, link)
		{
			if (op->kind == WEFT_OP_SEND && op->seq <= number)
				break;
			count -= op->kind == WEFT_OP_SEND;
		}
	}
	return count;
}

bool weft_delivery_is_settled(const struct weft_peer *peer)
{
	return peer->stream.sent <=
	       weft_max(weft_stream_settled(&peer->stream), peer->bye.received);
}

uint64_t weft_delivery_unsafe(struct weft_peer *peer)
{
	const struct weft_stream *stream = &peer->stream;

	if (!weft_peer_is_connected(peer) || weft_delivery_is_safe(peer))
		return 0;
	return count_completed(
		peer, weft_max(weft_stream_settled(stream), stream->safe));
}

static uint64_t count_injected_accesses(struct weft_ops *queue)
{
	uint64_t count = 0;
	struct weft_op *op;

	TAILQ_FOREACH(op, queue, link)
		if (weft_op_is_rma(op) && weft_op_is_silent_inject(op))
			count += 1 + op->repeats;
	return count;
}

uint64_t weft_delivery_at_risk(struct weft_peer *peer)
{
	uint64_t count = weft_delivery_unsafe(peer);

	if (peer->inject_count)
		count += count_unsent(peer, true) +
			 count_sends(&peer->inflight, true) +
			 count_injected_accesses(&peer->pending);
	if (peer->rma_count && !weft_peer_completes_at_once(peer))
		count += count_injected_accesses(&peer->awaiting) +
			 count_injected_accesses(&peer->inflight);
	return count;
}

/* The count of messages up to the first that the peer has not taken.  A live
 * one may take frames meanwhile, so there any frame stands for a message. */
static uint64_t count_delivered(struct weft_peer *peer)
{
	uint64_t count = peer->stream.sent;
	struct weft_header header;

	for (size_t i = 0; count && !weft_peer_transport(peer)->undelivered(
					    peer->conn.handle, i, &header);
	     i++)
		count -= !peer->hung_up || weft_frame_is_message(&header);
	return count;
}

static void settle_accounts(struct weft_peer *peer)
{
	weft_delivery_acknowledge(peer, peer->bye.received);
	if (peer->bye.reason >= WEFT_BYE_DISCONNECT)
		return;
	/* When we close, a live peer reads to the end of such a transport.
	 * After a failure it may be ending the connection too. */
	if (weft_peer_has(peer, WEFT_TRANSPORT_SEND_DELIVERS) &&
	    !peer->hung_up && !weft_ep_is_open(peer->ep))
		weft_delivery_acknowledge(peer, peer->stream.sent);
	else if (weft_peer_transport(peer)->undelivered)
		weft_delivery_acknowledge(peer, count_delivered(peer));
}

void weft_delivery_end(struct weft_peer *peer)
{
	struct weft_stream *stream = &peer->stream;
	bool open = weft_ep_is_open(peer->ep);
	struct weft_bye bye = weft_delivery_make_bye(
		peer, open ? WEFT_BYE_DISCONNECT : WEFT_BYE_CLOSE);
	char why[WEFT_REASON_SIZE];
	struct weft_op *op;
	uint64_t lost;

	weft_peer_send_bye(peer, &bye);
	settle_accounts(peer);
	while ((op = TAILQ_FIRST(&peer->unacked)) &&
	       op->seq <= stream->acknowledged)
		weft_op_finish(op, 0);
	/* An endpoint that closes has told already. */
	lost = open ? count_completed(peer, weft_stream_settled(stream)) : 0;
	if (lost) {
		weft_explain(why, 0,
			     "%" PRIu64 " message%s may not have arrived: %s",
			     lost, weft_plural(lost), weft_peer_why(peer));
		weft_complete_loss(peer, FI_SEND, peer->error, lost, why);
	}
	stream->reported = peer->stream.sent;
	/* After an outage the peer may be waiting for them. */
	peer->reconnect = open && !peer->ep->connected && !peer->ep->datagram &&
			  bye.sent > stream->acknowledged && peer->sock &&
			  !peer->sock->local &&
			  peer->bye.reason == WEFT_BYE_NONE;
}

void weft_delivery_refuse(struct weft_peer *peer)
{
	struct weft_bye bye = {WEFT_BYE_DISCONNECT, peer->stream.sent,
			       peer->stream.received};

	weft_peer_send_bye(peer, &bye);
}

void weft_delivery_close(struct weft_peer *peer)
{
	report_gap(peer, weft_stream_suspend(&peer->stream, &peer->bye));
}
