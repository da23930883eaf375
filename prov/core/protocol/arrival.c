#include "protocol/arrival.h"

#include "protocol/progress.h"
#include "protocol/transfer.h"

size_t weft_message_length(const struct weft_frame *frame)
{
	uint64_t length = frame->length;

	if (weft_frame_is_offer(frame->header))
		memcpy(&length, frame->payload, sizeof(length));
	return length;
}

static bool is_current(const struct weft_arrival *arrival)
{
	return arrival->life == arrival->match.source->life;
}

bool weft_arrival_is_void(const struct weft_arrival *arrival)
{
	return weft_frame_is_offer(&arrival->header) && !is_current(arrival);
}

void weft_arrival_keep(struct weft_channel *channel,
		       struct weft_matcher *matcher,
		       const struct weft_frame *frame)
{
	struct weft_arrival *arrival = malloc(sizeof(*arrival) + frame->length);

	if (!arrival) {
		channel->stream.dropped++;
		weft_channel_out_of_memory(channel);
		return;
	}
	arrival->match.tag = frame->header->word[1];
	arrival->match.source = channel;
	arrival->header = *frame->header;
	arrival->length = (uint32_t)frame->length;
	arrival->life = channel->life;
	weft_copy(arrival->payload, frame->payload, frame->length);
	weft_peer_hold(&channel->peer);
	weft_matcher_keep(matcher, arrival);
	if (!weft_frame_is_offer(frame->header)) {
		weft_credit_hold(channel, frame->length);
		return;
	}
	weft_credit_hold_offer(channel->engine, frame->length);
	weft_multimap_add(&channel->offered, &arrival->keyed,
			  weft_frame_id(frame->header));
}

void weft_arrival_take(struct weft_arrival *arrival)
{
	struct weft_channel *channel = arrival->match.source;
	unsigned int flags = weft_frame_flags(&arrival->header);

	weft_matcher_remove(
		&channel->engine->matchers[flags & WEFT_WIRE_TAGGED], arrival);
	if (!weft_frame_is_offer(&arrival->header) || !is_current(arrival))
		return;
	weft_multimap_remove(&channel->offered, &arrival->keyed);
	weft_quota_release_offer(channel);
}

void weft_arrival_free(struct weft_arrival *arrival)
{
	struct weft_channel *channel = arrival->match.source;

	if (!weft_frame_is_offer(&arrival->header))
		weft_credit_release(channel, arrival->length);
	else
		weft_credit_release_offer(channel->engine, arrival->length);
	free(arrival);
	weft_peer_drop(&channel->peer);
}

static void report(const struct weft_arrival *arrival, void *context)
{
	struct weft_frame frame = weft_arrival_frame(arrival);
	unsigned int flags = weft_frame_flags(frame.header);
	struct weft_receipt receipt = {
		.cq = {.op_context = context,
		       .flags =
			       FI_RECV |
			       (flags & WEFT_WIRE_TAGGED ? FI_TAGGED : FI_MSG) |
			       (flags & WEFT_WIRE_DATA ? FI_REMOTE_CQ_DATA : 0),
		       .len = weft_message_length(&frame),
		       .data = frame.header->word[2],
		       .tag = frame.header->word[1]},
		.source = arrival->match.source};

	weft_complete_rx(receipt.source->engine, &receipt);
}

void weft_arrival_discard(struct weft_arrival *arrival, void *context)
{
	report(arrival, context);
	if (weft_frame_is_offer(&arrival->header) && is_current(arrival))
		weft_transfer_decline(arrival->match.source,
				      weft_frame_id(&arrival->header), 0);
	weft_arrival_free(arrival);
}

static void report_miss(struct weft_engine *engine,
			const struct weft_receive *receive,
			struct weft_channel *source)
{
	const struct weft_peer *peer = source ? &source->peer : NULL;
	/* Probing a peer that has closed is no error, and after an outage it is
	 * one only if the next call fails too. */
	bool lost = peer && peer->state == WEFT_PEER_FAILED &&
		    peer->error != -FI_ESHUTDOWN &&
		    (peer->hung_up || peer->failed_calls);

	weft_complete_rx(
		engine,
		&(struct weft_receipt){
			.cq = {.op_context = receive->context,
			       .flags = FI_RECV |
					(receive->flags & WEFT_KIND_FLAGS),
			       .tag = receive->tag},
			.source = source,
			.status = lost ? source->peer.error : -FI_ENOMSG});
}

void weft_arrival_peek(struct weft_engine *engine,
		       const struct weft_receive *receive,
		       struct weft_channel *source)
{
	struct weft_matcher *matcher =
		weft_receive_matcher(engine, receive->flags);
	struct weft_match wanted = {.tag = receive->tag,
				    .ignore = receive->ignore,
				    .source = source};
	struct weft_arrival *arrival;

	weft_progress(engine);
	arrival = weft_matcher_find_arrival(matcher, &wanted);
	if (!arrival) {
		report_miss(engine, receive, source);
		weft_quota_review(engine, WEFT_OFFERS, true);
		/* Only a connection tells us if the peer dies. */
		if (source)
			weft_peer_reach(&source->peer);
		return;
	}
	if (receive->flags & (FI_CLAIM | FI_DISCARD))
		weft_arrival_take(arrival);
	if (receive->flags & FI_DISCARD) {
		weft_arrival_discard(arrival, receive->context);
		return;
	}
	report(arrival, receive->context);
	if (receive->flags & FI_CLAIM)
		weft_multimap_add(&engine->claimed, &arrival->keyed,
				  (uintptr_t)receive->context);
}

static struct weft_arrival *arrival_of(struct weft_keyed *keyed)
{
	return keyed ? weft_container(keyed, struct weft_arrival, keyed) : NULL;
}

struct weft_arrival *weft_arrival_claim(struct weft_engine *engine,
					void *context)
{
	struct weft_keyed *keyed =
		weft_multimap_first(&engine->claimed, (uintptr_t)context);

	if (keyed)
		weft_multimap_remove(&engine->claimed, keyed);
	return arrival_of(keyed);
}

static void drop(struct weft_arrival *arrival)
{
	weft_arrival_take(arrival);
	weft_arrival_free(arrival);
}

/* One that a receive has taken runs to its end. */
void weft_arrival_on_cancel(struct weft_channel *channel,
			    const struct weft_frame *frame)
{
	uint32_t id = weft_frame_id(frame->header);
	struct weft_arrival *arrival =
		arrival_of(weft_multimap_first(&channel->offered, id));

	if (!arrival)
		return;
	drop(arrival);
	weft_transfer_decline(channel, id, -FI_ECANCELED);
}

static void drop_last_offers(struct weft_channel *channel,
			     struct weft_matcher *matcher)
{
	struct weft_arrival *arrival =
		TAILQ_LAST(&matcher->by_age, weft_arrivals);

	for (struct weft_arrival *older; arrival && channel->offered.count;
	     arrival = older) {
		older = TAILQ_PREV(arrival, weft_arrivals, by_age);
		if (arrival->match.source != channel)
			continue;
		if (!weft_frame_is_offer(&arrival->header))
			break;
		drop(arrival);
		channel->stream.dropped++;
	}
}

static void unlist(struct weft_keyed *keyed, void *map)
{
	weft_multimap_remove(map, keyed);
}

void weft_arrival_abandon(struct weft_channel *channel)
{
	struct weft_engine *engine = channel->engine;

	for (size_t i = 0; i < weft_count(engine->matchers); i++)
		drop_last_offers(channel, &engine->matchers[i]);
	weft_multimap_visit(&channel->offered, unlist, &channel->offered);
}

static void drop_claimed(struct weft_keyed *keyed, void *map)
{
	weft_multimap_remove(map, keyed);
	weft_arrival_free(arrival_of(keyed));
}

void weft_arrival_clear(struct weft_engine *engine)
{
	weft_multimap_visit(&engine->claimed, drop_claimed, &engine->claimed);
	for (size_t i = 0; i < weft_count(engine->matchers); i++) {
		struct weft_arrival *arrival =
			TAILQ_FIRST(&engine->matchers[i].by_age);

		for (struct weft_arrival *next; arrival; arrival = next) {
			next = TAILQ_NEXT(arrival, by_age);
			drop(arrival);
		}
	}
}
