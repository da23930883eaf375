#include "protocol/backlog.h"

#include "protocol/engine.h"

/* Long beside a scheduler's slice, and short enough to go unnoticed. */
#define STALL (250 * WEFT_MS)

enum {
	FIRST_STEP = 4 << 20,
	LONGEST_STEP = 32 << 20,
};

static size_t size_of(const struct weft_channel *channel)
{
	return channel->pending * channel->engine->ops.object_size +
	       channel->backlog.injected;
}

static size_t room_left(struct weft_engine *engine)
{
	size_t total = 0, limit = engine->realm->settings.backlog_limit;
	struct weft_peer *peer;

	LIST_FOREACH(peer, &engine->station.peers, all)
		total += size_of(weft_channel_of(peer));
	return limit - weft_min(total, limit);
}

/* Whether the peer has received nothing for a while. */
static bool has_stalled(struct weft_channel *channel)
{
	struct weft_backlog *backlog = &channel->backlog;
	uint64_t now = weft_now();

	if (!backlog->since || channel->pending < backlog->pending ||
	    channel->allowed != backlog->allowed)
		backlog->since = now;
	backlog->pending = channel->pending;
	backlog->allowed = channel->allowed;
	return now - backlog->since >= STALL;
}

/* A peer that is merely stopped or behind is waited for. */
static bool waits_for_receives(const struct weft_channel *channel)
{
	if (!TAILQ_EMPTY(&channel->held))
		return true;
	return weft_channel_is_clear(channel) &&
	       (channel->peer_full || channel->started[WEFT_WAY_MESSAGE] >=
					      channel->engine->queue_size);
}

int weft_backlog_admit(struct weft_channel *channel)
{
	struct weft_backlog *backlog = &channel->backlog;
	size_t size = size_of(channel), room;
	char why[WEFT_REASON_SIZE];

	if (size < backlog->ceiling)
		return 0;
	if (!has_stalled(channel) || !waits_for_receives(channel))
		return -FI_EAGAIN;
	room = room_left(channel->engine);
	if (!room) {
		weft_explain(
			why, 0,
			"sends that wait for their receive have reached "
			"FI_WEFT_BACKLOG_LIMIT, %zu bytes: post the receives "
			"sooner, or raise it",
			(size_t)channel->engine->realm->settings.backlog_limit);
		weft_complain(why);
		return -FI_ENOBUFS;
	}
	backlog->ceiling = size + weft_min(weft_min(weft_max(size, FIRST_STEP),
						    LONGEST_STEP),
					   room);
	/* A receiver that wants nothing pushes back after each step. */
	if (!TAILQ_EMPTY(&channel->held))
		backlog->since = weft_now();
	return 0;
}
