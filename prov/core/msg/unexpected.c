#include "msg/unexpected.h"

#include "ep/completion.h"
#include "ep/credit.h"
#include "ep/handshake.h"
#include "ep/kin.h"
#include "rndv/rndv.h"

static bool is_current(const struct weft_unexpected *msg)
{
	return msg->generation == msg->peer->generation;
}

bool weft_unexpected_is_void(const struct weft_unexpected *msg)
{
	return weft_frame_is_rts(&msg->header) && !is_current(msg);
}

static bool drops(struct weft_peer *peer, const struct weft_frame *frame)
{
	const struct weft_rx_ctx *rx = &peer->ep->rx;

	if (weft_frame_is_rts(frame->header) ||
	    (rx->unexpected_bytes + (int64_t)weft_credit_cost(frame->length) <=
		     rx->drop_above &&
	     weft_credit_has_room(peer->ep)))
		return false;
	weft_credit_consume(peer, frame->length);
	return true;
}

void weft_unexpected_add(struct weft_peer *peer, struct weft_matcher *matcher,
			 const struct weft_frame *frame)
{
	struct weft_unexpected *msg;

	if (unlikely(peer->ep->datagram) && drops(peer, frame))
		return;
	msg = malloc(sizeof(*msg) + frame->length);
	if (!msg) {
		peer->stream.dropped++;
		weft_peer_out_of_memory(peer);
		return;
	}
	msg->match.tag = frame->header->word[1];
	msg->match.source = peer->kin;
	msg->peer = peer;
	msg->header = *frame->header;
	msg->length = (uint32_t)frame->length;
	msg->generation = peer->generation;
	weft_copy(msg->payload, frame->payload, frame->length);
	weft_peer_hold(peer);
	weft_matcher_add_unexpected(matcher, msg);
	if (!weft_frame_is_rts(&msg->header)) {
		weft_credit_hold(peer, msg->length);
		return;
	}
	weft_credit_hold_rts(peer->ep, msg->length);
	weft_multimap_add(&peer->unexpected_rts, &msg->keyed,
			  weft_frame_id(&msg->header));
}

void weft_unexpected_take(struct weft_unexpected *msg)
{
	struct weft_peer *peer = msg->peer;

	weft_matcher_remove_unexpected(
		weft_matcher_for_frame(peer->ep, &msg->header), msg);
	if (!weft_frame_is_rts(&msg->header) || !is_current(msg))
		return;
	weft_multimap_remove(&peer->unexpected_rts, &msg->keyed);
	weft_quota_release_rts(peer);
}

void weft_unexpected_free(struct weft_unexpected *msg)
{
	struct weft_peer *peer = msg->peer;

	if (!weft_frame_is_rts(&msg->header))
		weft_credit_release(peer, msg->length);
	else
		weft_credit_release_rts(peer->ep, msg->length);
	free(msg);
	weft_peer_drop(peer);
}

static void report(const struct weft_unexpected *msg, void *context)
{
	struct weft_frame frame = weft_unexpected_frame(msg);
	struct weft_completion completion = {
		.cq = {.op_context = context,
		       .flags = FI_RECV | weft_message_kind(frame.header),
		       .len = weft_message_length(&frame),
		       .data = frame.header->word[2],
		       .tag = frame.header->word[1]},
		.source = msg->peer};

	weft_complete_rx(completion.source->ep, &completion);
}

void weft_unexpected_discard(struct weft_unexpected *msg, void *context)
{
	report(msg, context);
	if (weft_frame_is_rts(&msg->header) && is_current(msg))
		weft_rndv_decline(msg->peer, weft_frame_id(&msg->header), 0);
	weft_unexpected_free(msg);
}

static void report_miss(struct weft_ep *ep, const struct weft_recv *receive,
			struct weft_peer *source)
{
	/* Probing a peer that has closed is no error, and after an outage it is
	 * one only if the next call fails too. */
	bool lost = source && source->state == WEFT_PEER_FAILED &&
		    source->error != -FI_ESHUTDOWN &&
		    (source->hung_up || source->failed_attempts);

	weft_complete_rx(
		ep, &(struct weft_completion){
			    .cq = {.op_context = receive->context,
				   .flags = FI_RECV |
					    (receive->flags & WEFT_KIND_FLAGS),
				   .tag = receive->tag},
			    .source = source,
			    .status = lost ? source->error : -FI_ENOMSG});
}

void weft_unexpected_peek(struct weft_ep *ep, const struct weft_recv *receive,
			  struct weft_peer *source)
{
	struct weft_matcher *matcher =
		weft_matcher_for_flags(ep, receive->flags);
	struct weft_match wanted = {.tag = receive->tag,
				    .ignore = receive->ignore,
				    .source = source ? source->kin : NULL};
	struct weft_unexpected *msg;

	msg = weft_matcher_find_unexpected(matcher, &wanted);
	if (!msg) {
		source = source ? weft_kin_witness(source) : NULL;
		report_miss(weft_ep_reporter(ep), receive, source);
		weft_recv_lift_refusals(ep);
		/* Only a connection tells us if the peer dies. */
		if (source)
			weft_handshake_start(source);
		return;
	}
	if (receive->flags & (FI_CLAIM | FI_DISCARD))
		weft_unexpected_take(msg);
	if (receive->flags & FI_DISCARD) {
		weft_unexpected_discard(msg, receive->context);
		return;
	}
	report(msg, receive->context);
	if (receive->flags & FI_CLAIM)
		weft_multimap_add(&ep->rx.claimed, &msg->keyed,
				  (uintptr_t)receive->context);
}

static struct weft_unexpected *unexpected_of(struct weft_keyed *keyed)
{
	return keyed ? weft_container(keyed, struct weft_unexpected, keyed)
		     : NULL;
}

struct weft_unexpected *weft_unexpected_claim(struct weft_ep *ep, void *context)
{
	struct weft_keyed *keyed =
		weft_multimap_first(&ep->rx.claimed, (uintptr_t)context);

	if (keyed)
		weft_multimap_remove(&ep->rx.claimed, keyed);
	return unexpected_of(keyed);
}

static void drop(struct weft_unexpected *msg)
{
	weft_unexpected_take(msg);
	weft_unexpected_free(msg);
}

/* One that a receive has taken runs to its end. */
void weft_unexpected_on_cancel(struct weft_peer *peer,
			       const struct weft_frame *frame)
{
	uint32_t id = weft_frame_id(frame->header);
	struct weft_unexpected *msg =
		unexpected_of(weft_multimap_first(&peer->unexpected_rts, id));

	if (!msg)
		return;
	drop(msg);
	weft_rndv_decline(peer, id, -FI_ECANCELED);
}

static void drop_last_rts(struct weft_peer *peer, struct weft_matcher *matcher)
{
	struct weft_unexpected *msg =
		TAILQ_LAST(&matcher->by_age, weft_unexpected_queue);

	for (struct weft_unexpected *older; msg && peer->unexpected_rts.count;
	     msg = older) {
		older = TAILQ_PREV(msg, weft_unexpected_queue, by_age);
		if (msg->peer != peer)
			continue;
		if (!weft_frame_is_rts(&msg->header))
			break;
		drop(msg);
		peer->stream.dropped++;
	}
}

static void unlist(struct weft_keyed *keyed, void *map)
{
	weft_multimap_remove(map, keyed);
}

void weft_unexpected_abandon(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;

	for (int kind = 0; kind < WEFT_MATCHERS; kind++)
		drop_last_rts(peer, weft_matcher_of(ep, kind));
	weft_multimap_visit(&peer->unexpected_rts, unlist,
			    &peer->unexpected_rts);
}

static void forget_key(struct weft_keyed *keyed, void *argument)
{
	struct weft_unexpected *msg = unexpected_of(keyed);
	const size_t start = offsetof(struct weft_wire_range, address);
	struct weft_peer *peer = argument;

	if (msg->peer != peer || !weft_frame_is_rts(&msg->header) ||
	    !is_current(msg))
		return;
	memset(msg->payload + start, 0, WEFT_RANGE_FIXED - start);
	peer->kept_rts = true;
}

void weft_unexpected_on_parked(struct weft_peer *peer)
{
	weft_multimap_visit(&peer->unexpected_rts, forget_key, peer);
	weft_multimap_visit(&peer->ep->rx.owner->rx.claimed, forget_key, peer);
}

static void drop_claimed(struct weft_keyed *keyed, void *argument)
{
	struct weft_ep *ep = argument;

	if (unexpected_of(keyed)->peer->ep != ep)
		return;
	weft_multimap_remove(&ep->rx.owner->rx.claimed, keyed);
	weft_unexpected_free(unexpected_of(keyed));
}

void weft_unexpected_clear(struct weft_ep *ep)
{
	weft_multimap_visit(&ep->rx.owner->rx.claimed, drop_claimed, ep);
	for (int kind = 0; kind < WEFT_MATCHERS; kind++) {
		struct weft_unexpected *msg =
			TAILQ_FIRST(&weft_matcher_of(ep, kind)->by_age);

		for (struct weft_unexpected *next; msg; msg = next) {
			next = TAILQ_NEXT(msg, by_age);
			if (msg->peer->ep == ep)
				drop(msg);
		}
	}
}

void weft_unexpected_drop_collective(struct weft_ep *ep, uint64_t tag)
{
	struct weft_unexpected *msg;

	while ((msg = weft_matcher_find_unexpected(
			weft_matcher_of(ep, WEFT_MATCHER_COLLECTIVE),
			&(struct weft_match){.tag = tag}))) {
		if (weft_frame_is_rts(&msg->header) && is_current(msg))
			weft_rndv_decline(msg->peer,
					  weft_frame_id(&msg->header),
					  -FI_ECANCELED);
		drop(msg);
	}
}
