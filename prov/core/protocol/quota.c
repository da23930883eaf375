#include "protocol/quota.h"

#include "protocol/emit.h"
#include "protocol/receive.h"

/* How far a sender may be ahead.  More is due when half is used. */
static const uint64_t windows[WEFT_RATIONED] = {
	[WEFT_OFFERS] = 256, [WEFT_NOTICES] = 2048};

void weft_quota_open(struct weft_channel *channel)
{
	for (int kind = 0; kind < WEFT_RATIONED; kind++)
		channel->quotas[kind] =
			(struct weft_quota){.allowed = windows[kind],
					    .granted = windows[kind],
					    .channel = channel};
}

static void set_refusing(struct weft_channel *channel, enum weft_rationed kind,
			 bool refusing)
{
	struct weft_engine *engine = channel->engine;
	struct weft_quota *quota = &channel->quotas[kind];

	if (refusing == quota->refusing)
		return;
	quota->refusing = refusing;
	if (refusing)
		LIST_INSERT_HEAD(&engine->refused[kind], quota, link);
	else
		LIST_REMOVE(quota, link);
	weft_receive_watch(engine);
	engine->chores &= ~WEFT_CHORE_NOTICES;
	if (!LIST_EMPTY(&engine->refused[WEFT_NOTICES]))
		engine->chores |= WEFT_CHORE_NOTICES;
}

void weft_quota_close(struct weft_channel *channel)
{
	for (int kind = 0; kind < WEFT_RATIONED; kind++) {
		set_refusing(channel, kind, false);
		channel->quotas[kind].refused = false;
	}
}

void weft_quota_on_frame(struct weft_channel *channel,
			 const struct weft_frame *frame)
{
	uint32_t kind = weft_frame_id(frame->header);

	if (kind >= WEFT_RATIONED) {
		weft_channel_reject(channel, "a quota of unknown kind");
		return;
	}
	channel->quotas[kind].allowed = frame->header->word[1];
	channel->quotas[kind].refused =
		weft_frame_flags(frame->header) & WEFT_WIRE_FULL;
	weft_channel_stir(channel);
}

static void answer(struct weft_channel *channel, enum weft_rationed kind,
		   bool more)
{
	struct weft_quota *quota = &channel->quotas[kind];

	if (more)
		quota->granted = quota->arrived + windows[kind];
	set_refusing(channel, kind, !more);
	weft_emit_control(channel,
			  weft_frame(WEFT_FRAME_QUOTA,
				     more ? 0 : WEFT_WIRE_FULL, kind,
				     quota->granted, 0),
			  NULL, 0);
}

static bool has_room(const struct weft_engine *engine, enum weft_rationed kind)
{
	const struct weft_ring *ring = engine->rx;
	size_t unread = ring ? ring->tail - ring->head : 0;

	if (kind == WEFT_OFFERS)
		return weft_credit_has_room(engine) ||
		       weft_matcher_has_receives(&engine->matchers[0]) ||
		       weft_matcher_has_receives(&engine->matchers[1]);
	/* A ring may be four times as large as what it holds. */
	return 4 * unread * sizeof(*ring->entries) <=
	       engine->realm->settings.unexpected_limit;
}

/* A peer with few offers kept is not the one that fills us. */
static bool is_modest(const struct weft_channel *channel,
		      enum weft_rationed kind)
{
	return kind == WEFT_OFFERS &&
	       channel->offered.count < windows[kind] / 4;
}

bool weft_quota_take(struct weft_channel *channel, enum weft_rationed kind)
{
	struct weft_quota *quota = &channel->quotas[kind];

	if (quota->arrived == quota->granted) {
		weft_channel_reject(channel, "more than its quota");
		return false;
	}
	if (quota->granted - ++quota->arrived == windows[kind] / 2)
		answer(channel, kind,
		       is_modest(channel, kind) ||
			       has_room(channel->engine, kind));
	return true;
}

void weft_quota_review(struct weft_engine *engine, enum weft_rationed kind,
		       bool insist)
{
	struct weft_quota *quota;

	while ((quota = LIST_FIRST(&engine->refused[kind])) &&
	       (insist || has_room(engine, kind)))
		answer(quota->channel, kind, true);
}

void weft_quota_release_offer(struct weft_channel *channel)
{
	if (channel->quotas[WEFT_OFFERS].refusing &&
	    is_modest(channel, WEFT_OFFERS))
		answer(channel, WEFT_OFFERS, true);
}
