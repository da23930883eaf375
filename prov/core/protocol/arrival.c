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
	if (!weft_frame_is_offer(frame->header))
		weft_credit_hold(channel, frame->length);
	else if (++channel->offers > WEFT_OFFERS_MAX)
		weft_channel_reject(channel,
				    "more offers than any window allows");
}

void weft_arrival_free(struct weft_arrival *arrival)
{
	struct weft_channel *channel = arrival->match.source;

	if (!weft_frame_is_offer(&arrival->header))
		weft_credit_release(channel, arrival->length);
	else if (is_current(arrival))
		channel->offers--;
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
	/* Probing a peer that has closed is no error. */
	bool lost = source && source->peer.state == WEFT_PEER_FAILED &&
		    source->peer.error != -FI_ESHUTDOWN;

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
	/* Only a connection tells us if the peer dies. */
	if (source && source->peer.state == WEFT_PEER_IDLE)
		weft_peer_dial(&source->peer);
	arrival = weft_matcher_find_arrival(matcher, &wanted);
	if (!arrival) {
		report_miss(engine, receive, source);
		return;
	}
	if (receive->flags & (FI_CLAIM | FI_DISCARD))
		weft_matcher_remove(matcher, arrival);
	if (receive->flags & FI_DISCARD) {
		weft_arrival_discard(arrival, receive->context);
		return;
	}
	report(arrival, receive->context);
	if (receive->flags & FI_CLAIM) {
		arrival->claimant = receive->context;
		TAILQ_INSERT_TAIL(&engine->claimed, arrival, by_age);
	}
}

struct weft_arrival *weft_arrival_claim(struct weft_engine *engine,
					void *context)
{
	struct weft_arrival *arrival;

	TAILQ_FOREACH(arrival, &engine->claimed, by_age)
		if (arrival->claimant == context)
			break;
	if (arrival)
		TAILQ_REMOVE(&engine->claimed, arrival, by_age);
	return arrival;
}

static void drop(struct weft_matcher *matcher, struct weft_arrival *arrival)
{
	weft_matcher_remove(matcher, arrival);
	weft_arrival_free(arrival);
}

void weft_arrival_abandon(struct weft_channel *channel)
{
	struct weft_engine *engine = channel->engine;

	for (size_t i = 0; channel->offers && i < weft_count(engine->matchers);
	     i++) {
		struct weft_matcher *matcher = &engine->matchers[i];
		struct weft_arrival *arrival =
			TAILQ_LAST(&matcher->by_age, weft_arrivals);

		for (struct weft_arrival *older; arrival; arrival = older) {
			older = TAILQ_PREV(arrival, weft_arrivals, by_age);
			if (arrival->match.source != channel)
				continue;
			if (!weft_frame_is_offer(&arrival->header))
				break;
			drop(matcher, arrival);
		}
	}
}

void weft_arrival_clear(struct weft_engine *engine)
{
	struct weft_arrival *arrival = TAILQ_FIRST(&engine->claimed);

	for (struct weft_arrival *next; arrival; arrival = next) {
		next = TAILQ_NEXT(arrival, by_age);
		weft_arrival_free(arrival);
	}
	TAILQ_INIT(&engine->claimed);
	for (size_t i = 0; i < weft_count(engine->matchers); i++) {
		arrival = TAILQ_FIRST(&engine->matchers[i].by_age);
		for (struct weft_arrival *next; arrival; arrival = next) {
			next = TAILQ_NEXT(arrival, by_age);
			drop(&engine->matchers[i], arrival);
		}
	}
}
