/*
 * Credit goes back whenever a quarter of the window is due, and "full" is said
 * when half is withheld.  So a sender that is left waiting has over a quarter,
 * which covers its longest eager message.
 */
#include "protocol/credit.h"

#include "protocol/emit.h"

enum {
	MARGIN = WEFT_CREDIT_OVERHEAD + WEFT_CREDIT_RESERVE,
	LEAST_WINDOW = 4 * (WEFT_FRAME_MIN + MARGIN),
	WIDEST_WINDOW = 512 << 10,
};

void weft_credit_open(struct weft_channel *channel)
{
	struct weft_engine *engine = channel->engine;
	uint64_t share = engine->realm->settings.unexpected_limit / 8 /
			 ++engine->windows;

	channel->window =
		(int64_t)weft_max(weft_min(share, WIDEST_WINDOW), LEAST_WINDOW);
	channel->until_credit = channel->credit_step = channel->window / 4;
	engine->promised += channel->window;
}

static void set_starved(struct weft_channel *channel, bool starved)
{
	if (starved && !channel->starved)
		LIST_INSERT_HEAD(&channel->engine->starved, channel,
				 starved_link);
	else if (!starved && channel->starved)
		LIST_REMOVE(channel, starved_link);
	channel->starved = starved;
}

void weft_credit_close(struct weft_channel *channel)
{
	channel->engine->windows -= !!channel->window;
	channel->engine->promised -= channel->window;
	set_starved(channel, false);
	channel->window = channel->withheld = 0;
	channel->spent = channel->allowed = 0;
	channel->peer_full = channel->told_full = false;
}

bool weft_credit_accept(struct weft_channel *channel, uint64_t window)
{
	channel->allowed = channel->peer_window = window;
	channel->horizon = window / 4;
	channel->eager_limit = weft_min(channel->peer.route->info.eager_limit,
					window / 4 - MARGIN);
	return window >= LEAST_WINDOW;
}

void weft_credit_on_frame(struct weft_channel *channel,
			  const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	uint64_t sent = weft_stream_sent(channel);

	channel->allowed += header->word[1];
	channel->horizon =
		channel->allowed - channel->peer_window + header->word[2];
	channel->peer_full = weft_frame_flags(header) & WEFT_WIRE_FULL;
	if (!channel->peer_full &&
	    channel->pending < channel->engine->queue_size)
		channel->backlog.ceiling = 0;
	/* Only the low half of the count travels. */
	weft_stream_acknowledge(
		channel, sent - (uint32_t)(sent - weft_frame_id(header)));
	if (!TAILQ_EMPTY(&channel->held) || !TAILQ_EMPTY(&channel->leaving))
		weft_channel_stir(channel);
	weft_channel_resume(channel);
}

void weft_credit_settle(struct weft_channel *channel)
{
	int64_t due = channel->credit_step - channel->until_credit;

	channel->told_full = channel->withheld >= channel->window / 2;
	/* A full channel's injects live on the little that is left. */
	channel->credit_step = channel->told_full ? WEFT_CREDIT_RESERVE / 4
						  : channel->window / 4;
	channel->until_credit = channel->credit_step;
	weft_emit_control(
		channel,
		weft_frame(
			WEFT_FRAME_CREDIT,
			channel->told_full ? WEFT_WIRE_FULL : 0,
			(uint32_t)weft_stream_tell(channel), (uint64_t)due,
			(uint64_t)(channel->withheld + channel->credit_step)),
		NULL, 0);
}

void weft_credit_hold(struct weft_channel *channel, size_t length)
{
	int64_t cost = (int64_t)weft_credit_cost(length);

	channel->engine->held += cost;
	if (weft_credit_has_room(channel->engine)) {
		weft_credit_pass(channel, length);
		return;
	}
	channel->withheld += cost;
	/* Nothing more is due, but the sender expects to hear at its horizon.
	 */
	channel->until_credit -= cost;
	channel->credit_step -= cost;
	set_starved(channel, true);
	if (channel->withheld > channel->window)
		weft_channel_reject(channel, "more than its credit");
	else if (channel->until_credit <= 0 ||
		 (!channel->told_full &&
		  channel->withheld >= channel->window / 2))
		weft_credit_settle(channel);
}

static void give_back(struct weft_channel *channel, int64_t bytes)
{
	channel->withheld -= bytes;
	channel->until_credit -= bytes;
	set_starved(channel, channel->withheld);
	if (channel->until_credit <= 0 ||
	    (channel->told_full && channel->withheld < channel->window / 2))
		weft_credit_settle(channel);
}

static void feed_the_starved(struct weft_engine *engine)
{
	struct weft_channel *channel;

	while (weft_credit_has_room(engine) &&
	       (channel = LIST_FIRST(&engine->starved)))
		give_back(channel, channel->withheld);
	if (!LIST_EMPTY(&engine->refused[WEFT_OFFERS]))
		weft_quota_review(engine, WEFT_OFFERS, false);
}

void weft_credit_release(struct weft_channel *channel, size_t length)
{
	struct weft_engine *engine = channel->engine;
	size_t cost = weft_credit_cost(length);

	engine->held -= (int64_t)cost;
	if (likely(LIST_EMPTY(&engine->starved) &&
		   LIST_EMPTY(&engine->refused[WEFT_OFFERS])))
		return;
	if (channel->withheld)
		give_back(channel, (int64_t)weft_min(cost, channel->withheld));
	feed_the_starved(engine);
}

void weft_credit_hold_offer(struct weft_engine *engine, size_t length)
{
	engine->held += (int64_t)weft_credit_cost(length);
}

void weft_credit_release_offer(struct weft_engine *engine, size_t length)
{
	engine->held -= (int64_t)weft_credit_cost(length);
	feed_the_starved(engine);
}
