#include "protocol/life.h"

#include "protocol/credit.h"
#include "protocol/emit.h"
#include "protocol/grant.h"
#include "protocol/progress.h"
#include "protocol/receive.h"
#include "protocol/target.h"
#include "protocol/use.h"

static struct weft_peer *create(struct weft_station *station,
				const struct weft_name *name)
{
	struct weft_channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->engine = weft_engine_of(station);
	channel->address = FI_ADDR_NOTAVAIL;
	channel->wary = UINT32_MAX;
	TAILQ_INIT(&channel->posted);
	TAILQ_INIT(&channel->held);
	TAILQ_INIT(&channel->leaving);
	TAILQ_INIT(&channel->awaiting);
	TAILQ_INIT(&channel->inflight);
	TAILQ_INIT(&channel->streams);
	TAILQ_INIT(&channel->unflushed);
	TAILQ_INIT(&channel->flushing);
	STAILQ_INIT(&channel->deferred);
	if (name)
		weft_ledger_take(&channel->engine->ledger, name,
				 &channel->stream);
	else
		channel->stream.doubtful = true;
	return &channel->peer;
}

static void destroy(struct weft_peer *peer)
{
	struct weft_channel *channel = weft_channel_of(peer);

	if (peer->listed && channel->engine->enabled &&
	    weft_stream_may_resume(channel))
		weft_ledger_save(&channel->engine->ledger, &peer->name,
				 &channel->stream);
	free(channel);
}

static void opened(struct weft_route *route)
{
	struct weft_engine *engine = weft_engine_of(route->station);

	if (route->station->open_count > 1) {
		engine->chores |= WEFT_CHORE_ROUTES;
	} else {
		engine->poll = route->ops.poll;
		engine->iface = route->iface;
	}
	weft_realms_watch_exit(route->info.flags & WEFT_TRANSPORT_COLLECTIVE);
	weft_progress_tether(engine);
}

static void greet(struct weft_peer *peer)
{
	struct weft_channel *channel = weft_channel_of(peer);
	struct weft_wire_resume resume = weft_stream_open(channel);

	channel->greeted = true;
	weft_credit_open(channel);
	weft_emit_control(channel,
			  weft_frame(WEFT_FRAME_OPEN,
				     weft_use_native_atomics(channel)
					     ? WEFT_WIRE_ATOMICS
					     : 0,
				     0, (uint64_t)channel->window,
				     peer->route->info.max_frame),
			  &resume, sizeof(resume));
}

void weft_life_on_open(struct weft_channel *channel,
		       const struct weft_frame *frame)
{
	const struct weft_route *route = channel->peer.route;
	const struct weft_header *header = frame->header;
	struct weft_wire_resume resume;

	if (channel->peer.state != WEFT_PEER_MEETING || !route ||
	    frame->length != sizeof(resume) ||
	    !weft_credit_accept(channel, header->word[1]) ||
	    header->word[2] < WEFT_FRAME_MIN) {
		weft_channel_reject(channel, "a malformed opening frame");
		return;
	}
	channel->max_frame = weft_min(route->info.max_frame, header->word[2]);
	channel->native_atomics = route->ops.atomic &&
				  weft_frame_flags(header) & WEFT_WIRE_ATOMICS;
	channel->hearing = channel->opened = channel->awaited = true;
	weft_quota_open(channel);
	memcpy(&resume, frame->payload, sizeof(resume));
	weft_stream_resume(channel, &resume);
	if (!route->ops.undelivered)
		channel->engine->acknowledges = true;
	channel->engine->used[route->index] = true;
	weft_peer_proved(&channel->peer);
	if (!channel->greeted)
		greet(&channel->peer);
	weft_channel_update(channel);
	weft_channel_resume(channel);
}

void weft_life_say_bye(struct weft_channel *channel, enum weft_leaving leaving)
{
	struct weft_farewell farewell;

	if (channel->said_bye)
		return;
	channel->said_bye = true;
	farewell = weft_stream_farewell(channel, leaving);
	weft_reply_flush(channel);
	weft_emit_control(channel,
			  weft_frame(WEFT_FRAME_BYE, 0, leaving, farewell.sent,
				     farewell.received),
			  NULL, 0);
}

void weft_life_on_bye(struct weft_channel *channel,
		      const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	struct weft_peer *peer = &channel->peer;

	/* Otherwise the peer learns from the socket that we have heard it. */
	if (!peer->link)
		weft_life_say_bye(channel, WEFT_DISCONNECTED);
	weft_channel_stop_hearing(channel);
	weft_peer_hear_farewell(peer,
				&(struct weft_farewell){weft_frame_id(header),
							header->word[1],
							header->word[2]});
	weft_peer_fail(peer, -FI_ESHUTDOWN, "it closed its endpoint");
	weft_peer_stop_trailing(peer);
}

static void dying(struct weft_peer *peer)
{
	weft_channel_update(weft_channel_of(peer));
}

static uint64_t received(struct weft_peer *peer)
{
	return weft_stream_received(weft_channel_of(peer));
}

static void ending(struct weft_peer *peer)
{
	struct weft_channel *channel = weft_channel_of(peer);

	if (channel->opened)
		weft_stream_end(channel);
}

static void lose(struct weft_channel *channel, int status)
{
	struct weft_engine *engine = channel->engine;
	uint64_t unsent = weft_stream_unsent(channel);

	weft_channel_abandon(channel, status);
	weft_receive_abandon(channel, status);
	weft_grant_abandon(channel);
	weft_use_abandon(channel);
	weft_target_forget_shape(channel);
	if (channel->opened)
		weft_stream_close(channel);
	channel->opened = false;
	if (channel->peer.route)
		weft_tally_add(&engine->retired[channel->peer.route->index],
			       &channel->tally);
	channel->tally = (struct weft_tally){0};
	weft_stream_skip(channel, unsent);
	channel->life++;
}

static void detached(struct weft_peer *peer)
{
	struct weft_channel *channel = weft_channel_of(peer);

	channel->hearing = channel->greeted = channel->said_bye = false;
	channel->owed = 0;
	weft_emit_discard(channel);
	weft_credit_close(channel);
	weft_quota_close(channel);
	if (peer->state == WEFT_PEER_FAILED)
		lose(channel, peer->error);
	if (channel->busy) {
		TAILQ_REMOVE(&channel->engine->busy, channel, busy_link);
		channel->engine->busy_count--;
		channel->busy = false;
	}
	weft_channel_update(channel);
}

const struct weft_station_hooks weft_life_hooks = {
	.create = create,
	.destroy = destroy,
	.opened = opened,
	.connected = greet,
	.dying = dying,
	.received = received,
	.ending = ending,
	.detached = detached,
};
