#include "protocol/stream.h"

#include <inttypes.h>

#include "protocol/cancel.h"
#include "protocol/complete.h"
#include "protocol/credit.h"

/* The statistics count each connection's messages already. */
uint64_t weft_stream_sent(const struct weft_channel *channel)
{
	return channel->stream.sent_before + channel->tally.sends.operations;
}

uint64_t weft_stream_received(const struct weft_channel *channel)
{
	return channel->stream.received_before +
	       channel->tally.receives.operations;
}

uint64_t weft_stream_tell(struct weft_channel *channel)
{
	return channel->stream.told = weft_stream_received(channel);
}

void weft_stream_acknowledge(struct weft_channel *channel, uint64_t count)
{
	struct weft_stream *stream = &channel->stream;

	if (count <= stream->acknowledged || count > weft_stream_sent(channel))
		return;
	stream->acknowledged = count;
	if (!TAILQ_EMPTY(&channel->leaving))
		weft_channel_stir(channel);
}

/* A peer that has restarted begins a new stream.  So does one that is named by
 * node and service, when it is first met: it may not have been there before. */
static struct weft_stream *current(struct weft_channel *channel)
{
	struct weft_stream *stream = &channel->stream;
	const struct weft_peer *peer = &channel->peer;

	if (peer->incarnation != (stream->incarnation ?: peer->name.endpoint))
		*stream = (struct weft_stream){
			.doubtful = !stream->incarnation && stream->doubtful};
	stream->incarnation = peer->incarnation;
	return stream;
}

struct weft_wire_resume weft_stream_open(struct weft_channel *channel)
{
	const struct weft_stream *stream = current(channel);

	return (struct weft_wire_resume){
		stream->sent_before, stream->acknowledged, stream->doubtful};
}

static void report_missing(struct weft_channel *channel, uint64_t count)
{
	char why[WEFT_REASON_SIZE], name[WEFT_NAME_TEXT];

	if (!channel->engine->enabled)
		return;
	weft_name_print(FI_FORMAT_UNSPEC, &channel->peer.name, name);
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
	weft_complete_loss(channel, FI_RECV, -FI_ECONNRESET, count, why);
}

void weft_stream_resume(struct weft_channel *channel,
			const struct weft_wire_resume *resume)
{
	struct weft_stream *stream = current(channel);

	/* Either side may have forgotten the other. */
	if (stream->doubtful
		    ? resume->sent > resume->acknowledged
		    : resume->doubtful && stream->known && !stream->balanced)
		report_missing(channel, 0);
	else if (!stream->doubtful && resume->sent > stream->received_before)
		report_missing(channel, resume->sent - stream->received_before);
	stream->known = true;
	stream->doubtful = stream->balanced = false;
	stream->received_before = resume->sent;
	stream->told = resume->acknowledged;
}

bool weft_stream_may_resume(const struct weft_channel *channel)
{
	enum weft_leaving leaving = channel->peer.farewell.leaving;

	return (channel->stream.sent_before || channel->stream.known) &&
	       (leaving == WEFT_STAYING || leaving == WEFT_DISCONNECTED);
}

static uint64_t settled(const struct weft_stream *stream)
{
	return weft_max(stream->acknowledged, stream->reported);
}

static bool has_ping_unanswered(const struct weft_stream *stream)
{
	return stream->pinged > settled(stream);
}

/* Updates stream.left.  Returns false if only the peer's reply can raise it. */
static bool ask_transport(struct weft_channel *channel)
{
	const struct weft_transport_ops *ops = weft_channel_ops(channel);
	struct weft_stream *stream = &channel->stream;
	size_t unsent =
		ops->unsent ? ops->unsent(channel->peer.conn) : SIZE_MAX;
	uint64_t sent = weft_stream_sent(channel);
	/* At most one message for each of those frames. */
	uint64_t left = sent - weft_min(unsent, sent);

	/* The reply would make a dead sender's kernel discard what follows. */
	if (weft_channel_has(channel, WEFT_TRANSPORT_SOCKET) &&
	    has_ping_unanswered(stream))
		left = weft_min(left, stream->pinged);
	stream->left = weft_max(stream->left, left);
	return unsent != SIZE_MAX;
}

/* Credit would do the same, so a message through a socket must come before the
 * peer next sends some.  `start` is the credit spent before the message. */
static bool is_safe(struct weft_channel *channel, uint64_t number,
		    uint64_t start)
{
	struct weft_stream *stream = &channel->stream;

	if (number <= stream->left &&
	    (start < channel->horizon ||
	     !weft_channel_has(channel, WEFT_TRANSPORT_SOCKET)))
		stream->safe = weft_max(stream->safe, number);
	return number <= weft_max(stream->safe, stream->acknowledged);
}

bool weft_stream_is_safe(struct weft_channel *channel)
{
	if (weft_channel_completes_at_once(channel))
		return true;
	ask_transport(channel);
	return weft_stream_sent(channel) == channel->stream.reported ||
	       is_safe(channel, weft_stream_sent(channel), channel->spent);
}

void weft_stream_watch(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;

	op->number = weft_stream_sent(channel);
	op->offset = channel->spent - weft_credit_cost(op->buffer.length);
	/* A socket takes a frame at once or stalls.  A device takes a moment,
	 * so it is asked once for all the sends up to the next poll. */
	if (weft_channel_has(channel, WEFT_TRANSPORT_SOCKET) &&
	    TAILQ_EMPTY(&channel->leaving)) {
		ask_transport(channel);
		if (is_safe(channel, op->number, op->offset)) {
			weft_op_finish(op, 0);
			return;
		}
	}
	if (!op->counted)
		weft_cancel_note(channel->engine, op);
	weft_op_move(op, &channel->leaving);
	weft_channel_stir(channel);
}

void weft_stream_complete(struct weft_op *op)
{
	if (weft_channel_completes_at_once(op->channel) ||
	    weft_op_is_inject(op))
		weft_op_finish(op, 0);
	else
		weft_stream_watch(op);
}

bool weft_stream_push(struct weft_channel *channel, int *moved)
{
	struct weft_stream *stream = &channel->stream;
	bool by_polling = ask_transport(channel);
	struct weft_op *op;

	while ((op = TAILQ_FIRST(&channel->leaving)) &&
	       is_safe(channel, op->number, op->offset)) {
		weft_op_finish(op, 0);
		++*moved;
	}
	/* The peer's next frame brings us back. */
	if (!op || op->number <= stream->left || has_ping_unanswered(stream))
		return false;
	return by_polling || weft_channel_ping(channel) != WEFT_DONE;
}

bool weft_stream_sweep(struct weft_engine *engine)
{
	struct weft_peer *peer;
	bool again = false;

	LIST_FOREACH(peer, &engine->station.peers, all) {
		struct weft_channel *channel = weft_channel_of(peer);
		uint64_t received = weft_stream_received(channel);

		if (!weft_channel_is_ready(channel) ||
		    weft_channel_ops(channel)->undelivered ||
		    received == channel->stream.told)
			continue;
		if (received == channel->stream.swept)
			weft_credit_settle(channel);
		else
			again = true;
		channel->stream.swept = received;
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

static uint64_t count_unsent(struct weft_channel *channel, bool injects_only)
{
	return count_sends(&channel->posted, injects_only) +
	       count_sends(&channel->held, injects_only);
}

uint64_t weft_stream_unsent(struct weft_channel *channel)
{
	return count_unsent(channel, false);
}

void weft_stream_skip(struct weft_channel *channel, uint64_t count)
{
	channel->stream.reported = channel->stream.sent_before += count;
}

struct weft_farewell weft_stream_farewell(struct weft_channel *channel,
					  enum weft_leaving leaving)
{
	/* Closing discards the sends that have not completed. */
	return (struct weft_farewell){
		leaving,
		weft_stream_sent(channel) +
			count_unsent(channel, leaving != WEFT_DISCONNECTED),
		weft_stream_received(channel)};
}

/* Of the messages after `number`, those that have been completed. */
static uint64_t count_completed(struct weft_channel *channel, uint64_t number)
{
	struct weft_ops *queues[] = {&channel->leaving, &channel->awaiting,
				     &channel->inflight};
	uint64_t count = weft_stream_sent(channel) - number;
	struct weft_op *op;

	for (size_t i = 0; count && i < weft_count(queues); i++) {
		TAILQ_FOREACH_REVERSE(op, queues[i], weft_ops, link)
		{
			if (op->kind == WEFT_OP_SEND && op->number <= number)
				break;
			count -= op->kind == WEFT_OP_SEND;
		}
	}
	return count;
}

bool weft_stream_is_settled(const struct weft_channel *channel)
{
	return weft_stream_sent(channel) <=
	       weft_max(settled(&channel->stream),
			channel->peer.farewell.received);
}

uint64_t weft_stream_unsafe(struct weft_channel *channel)
{
	const struct weft_stream *stream = &channel->stream;

	if (!weft_channel_is_ready(channel) || weft_stream_is_safe(channel))
		return 0;
	return count_completed(channel,
			       weft_max(settled(stream), stream->safe));
}

static uint64_t count_injected_accesses(struct weft_ops *queue)
{
	uint64_t count = 0;
	struct weft_op *op;

	TAILQ_FOREACH(op, queue, link)
		if (weft_op_is_one_sided(op) && weft_op_is_silent_inject(op))
			count += 1 + op->repeats;
	return count;
}

uint64_t weft_stream_at_risk(struct weft_channel *channel)
{
	uint64_t count = weft_stream_unsafe(channel);

	if (channel->copies)
		count += count_unsent(channel, true) +
			 count_sends(&channel->inflight, true) +
			 count_injected_accesses(&channel->posted);
	if (channel->one_sided && !weft_channel_completes_at_once(channel))
		count += count_injected_accesses(&channel->awaiting) +
			 count_injected_accesses(&channel->inflight);
	return count;
}

/* The count of messages up to the first that a dead peer did not take. */
static uint64_t count_delivered(struct weft_channel *channel)
{
	uint64_t count = weft_stream_sent(channel);
	struct weft_header header;

	for (size_t i = 0; !weft_channel_ops(channel)->undelivered(
		     channel->peer.conn, i, &header);
	     i++)
		count -= weft_frame_is_message(&header);
	return count;
}

static void settle_accounts(struct weft_channel *channel)
{
	struct weft_peer *peer = &channel->peer;

	weft_stream_acknowledge(channel, peer->farewell.received);
	if (peer->farewell.leaving >= WEFT_DISCONNECTED)
		return;
	/* A peer that is alive reads to the end of such a transport. */
	if (weft_channel_has(channel, WEFT_TRANSPORT_SEND_DELIVERS) &&
	    !peer->hung_up)
		weft_stream_acknowledge(channel, weft_stream_sent(channel));
	else if (weft_channel_ops(channel)->undelivered)
		weft_stream_acknowledge(channel, count_delivered(channel));
}

void weft_stream_end(struct weft_channel *channel)
{
	struct weft_stream *stream = &channel->stream;
	struct weft_peer *peer = &channel->peer;
	bool open = channel->engine->enabled;
	struct weft_farewell farewell = weft_stream_farewell(
		channel, open ? WEFT_DISCONNECTED : WEFT_CLOSED);
	char why[WEFT_REASON_SIZE];
	struct weft_op *op;
	uint64_t lost;

	weft_peer_say_farewell(peer, &farewell);
	settle_accounts(channel);
	while ((op = TAILQ_FIRST(&channel->leaving)) &&
	       op->number <= stream->acknowledged)
		weft_op_finish(op, 0);
	/* An endpoint that closes has told already. */
	lost = open ? count_completed(channel, settled(stream)) : 0;
	if (lost) {
		weft_explain(why, 0,
			     "%" PRIu64 " message%s may not have arrived: %s",
			     lost, weft_plural(lost), weft_peer_why(peer));
		weft_complete_loss(channel, FI_SEND, peer->error, lost, why);
	}
	stream->reported = weft_stream_sent(channel);
	/* After an outage the peer may be waiting for them. */
	peer->call_back = open && farewell.sent > stream->acknowledged &&
			  peer->link && !peer->link->local &&
			  peer->farewell.leaving == WEFT_STAYING;
}

void weft_stream_close(struct weft_channel *channel)
{
	struct weft_stream *stream = &channel->stream;
	uint64_t received = weft_stream_received(channel);
	uint64_t sent = weft_max(channel->peer.farewell.sent, received);

	if (sent - received + stream->dropped)
		report_missing(channel, sent - received + stream->dropped);
	stream->balanced = channel->peer.farewell.leaving != WEFT_STAYING;
	stream->dropped = 0;
	stream->received_before = sent;
	stream->sent_before = weft_stream_sent(channel);
}
