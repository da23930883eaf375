#include "protocol/depart.h"

#include <inttypes.h>

#include "protocol/complete.h"
#include "protocol/credit.h"
#include "protocol/emit.h"
#include "protocol/life.h"
#include "protocol/progress.h"

/*
 * How long a peer may make no headway.  For a message that counts as sent it is
 * FI_WEFT_TIMEOUT.  An operation that has not completed may be discarded, so it
 * gets less, and what needs no more of us gets a moment.
 */
#define CLOSE_PATIENCE (5 * WEFT_SECOND)
#define EXIT_PATIENCE (2 * WEFT_SECOND)
#define MOMENT (200 * WEFT_MS)

struct departure {
	bool closing;
	uint64_t patience; /* the most that any peer deserves; 0: all is done */
	uint64_t state;	   /* changes with any peer's headway */
};

static uint64_t state_of(const struct weft_channel *channel)
{
	const struct weft_op *part = TAILQ_FIRST(&channel->streams);
	const uint64_t counts[] = {
		channel->allowed, channel->stream.acknowledged,
		channel->pending, channel->awaiting_count,
		channel->spent,	  part ? part->offset : 0};

	return weft_hash_bytes(counts, sizeof(counts), 0);
}

/* Nothing is queued any more, but frames may be on their way. */
static uint64_t take_leave(struct weft_channel *channel, bool closing,
			   uint64_t usual)
{
	const struct weft_transport_ops *ops = weft_channel_ops(channel);
	bool delivers = weft_channel_has(channel, WEFT_TRANSPORT_SEND_DELIVERS);
	bool safe = weft_stream_is_safe(channel);

	weft_reply_flush(channel);
	if (closing)
		weft_life_say_bye(channel, WEFT_CLOSED);
	else if (!delivers && (!safe || !ops->unsent) &&
		 weft_channel_ping(channel))
		return usual;
	if (!safe)
		return weft_stream_unsafe(channel) ? WEFT_NEVER : usual;
	if (!STAILQ_EMPTY(&channel->deferred))
		return usual;
	if (delivers)
		return 0;
	/* A peer answers BYE by letting go of the connection. */
	if (!ops->unsent)
		return closing || channel->awaiting_count ? usual : 0;
	return closing || ops->unsent(channel->peer.conn) ? MOMENT : 0;
}

/* Returns how long the channel may make no headway, or 0 if it is done. */
static uint64_t linger(struct weft_channel *channel, bool closing)
{
	uint64_t usual = closing ? CLOSE_PATIENCE : EXIT_PATIENCE;

	if (channel->peer.state == WEFT_PEER_DYING)
		return channel->copies || !weft_stream_is_settled(channel)
			       ? MOMENT
			       : 0;
	if (channel->copies)
		return WEFT_NEVER;
	if (!TAILQ_EMPTY(&channel->posted) || channel->one_sided)
		return weft_stream_at_risk(channel) ? WEFT_NEVER : usual;
	if (!weft_channel_is_ready(channel))
		return 0;
	/* Long sends may never find their receive. */
	if (channel->pending && weft_stream_is_safe(channel))
		return MOMENT;
	return take_leave(channel, closing, usual);
}

static void survey(struct weft_engine *engine, struct departure *departure)
{
	struct weft_peer *peer;

	departure->patience = departure->state = 0;
	LIST_FOREACH(peer, &engine->station.peers, all) {
		uint64_t patience =
			linger(weft_channel_of(peer), departure->closing);

		departure->patience = weft_max(departure->patience, patience);
		departure->state +=
			patience ? state_of(weft_channel_of(peer)) : 0;
	}
	departure->patience =
		weft_min(departure->patience, engine->realm->settings.timeout);
}

/* Tells the peer what we have sent and received. */
static void say_farewell(struct weft_channel *channel, bool closing)
{
	struct weft_farewell farewell =
		weft_stream_farewell(channel, WEFT_EXITING);

	if (closing)
		weft_life_say_bye(channel, WEFT_CLOSED);
	else if (channel->peer.link)
		weft_peer_say_farewell(&channel->peer, &farewell);
	else if (channel->stream.told != farewell.received)
		weft_credit_settle(channel);
}

static void finish(struct weft_engine *engine, bool closing, uint64_t lost,
		   struct weft_ring *ring)
{
	char why[WEFT_REASON_SIZE];
	struct weft_entry entry;
	struct weft_peer *peer;

	LIST_FOREACH(peer, &engine->station.peers, all) {
		lost += weft_stream_at_risk(weft_channel_of(peer));
		if (peer->state == WEFT_PEER_READY)
			say_farewell(weft_channel_of(peer), closing);
	}
	if (!lost)
		return;
	weft_explain(why, 0,
		     "%" PRIu64
		     " operation%s may not have arrived before %s: the "
		     "receiver has gone, or took nothing for FI_WEFT_TIMEOUT",
		     lost, weft_plural(lost),
		     closing ? "the endpoint closed" : "the process exited");
	weft_announce(why);
	if (!ring)
		return;
	entry = weft_loss_entry(FI_SEND, -FI_ETIMEDOUT, lost, why);
	weft_ring_push_error(ring, &entry);
}

void weft_depart(struct weft_engine *engine, bool closing,
		 struct weft_ring *ring)
{
	struct departure departure = {.closing = closing};
	uint64_t lost_before = 0, state = 0, headway_at = 0, since = 0;

	while (weft_lock_seize_by(
		&engine->lock,
		closing ? WEFT_NEVER : weft_now() + WEFT_EXIT_LOCK_PATIENCE)) {
		uint64_t now = weft_now();
		bool done;
		int found = 0;

		if (!headway_at)
			lost_before = engine->lost;
		survey(engine, &departure);
		if (!headway_at || departure.state != state)
			headway_at = now;
		state = departure.state;
		done = now - headway_at >= departure.patience;
		if (done)
			finish(engine, closing, engine->lost - lost_before,
			       ring);
		else
			found = weft_progress_all(engine);
		weft_lock_release(&engine->lock);
		if (done)
			return;
		if (closing && !found)
			found = weft_realm_poll(engine->realm);
		weft_progress_rest(&since, found);
	}
}
