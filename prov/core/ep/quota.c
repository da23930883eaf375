#include "ep/quota.h"

#include "ep/credit.h"
#include "ep/frame.h"
#include "ep/queue.h"

/* How far a sender may be ahead.  More is due when half is used. */
static const uint64_t windows[WEFT_QUOTA_KINDS] = {
	[WEFT_QUOTA_RTS] = 256, [WEFT_QUOTA_CQ_DATA] = 2048};

void weft_quota_open(struct weft_peer *peer)
{
	for (int kind = 0; kind < WEFT_QUOTA_KINDS; kind++)
		peer->conn.quotas[kind] =
			(struct weft_quota){.allowed = windows[kind],
					    .granted = windows[kind],
					    .peer = peer};
}

static void set_refusing(struct weft_peer *peer, enum weft_quota_kind kind,
			 bool refusing)
{
	struct weft_ep *ep = peer->ep;
	struct weft_quota *quota = &peer->conn.quotas[kind];

	if (refusing == quota->refusing)
		return;
	quota->refusing = refusing;
	if (kind == WEFT_QUOTA_RTS)
		ep->rx.owner->rx.refusals += refusing ? 1 : -1;
	if (refusing)
		LIST_INSERT_HEAD(&ep->rx.refused[kind], quota, link);
	else
		LIST_REMOVE(quota, link);
	weft_rx_ctx_update_fast(ep);
	ep->work &= ~WEFT_WORK_CQ_DATA;
	if (!LIST_EMPTY(&ep->rx.refused[WEFT_QUOTA_CQ_DATA]))
		ep->work |= WEFT_WORK_CQ_DATA;
}

void weft_quota_close(struct weft_peer *peer)
{
	for (int kind = 0; kind < WEFT_QUOTA_KINDS; kind++)
		set_refusing(peer, kind, false);
}

void weft_quota_on_frame(struct weft_peer *peer, const struct weft_frame *frame)
{
	uint32_t kind = weft_frame_id(frame->header);

	if (kind >= WEFT_QUOTA_KINDS) {
		weft_peer_reject(peer, "a quota of unknown kind");
		return;
	}
	peer->conn.quotas[kind].allowed = frame->header->word[1];
	peer->conn.quotas[kind].refused =
		weft_frame_flags(frame->header) & WEFT_WIRE_FULL;
	weft_peer_schedule(peer);
}

static void answer(struct weft_peer *peer, enum weft_quota_kind kind, bool more)
{
	struct weft_quota *quota = &peer->conn.quotas[kind];

	if (more)
		quota->granted = quota->arrived + windows[kind];
	set_refusing(peer, kind, !more);
	weft_frame_send_control(peer,
				weft_frame(WEFT_FRAME_QUOTA,
					   more ? 0 : WEFT_WIRE_FULL, kind,
					   quota->granted, 0),
				NULL, 0);
}

static bool has_receives(const struct weft_ep *ep)
{
	const struct weft_matcher *matchers = ep->rx.owner->rx.matchers;

	return weft_matcher_has_receives(&matchers[WEFT_MATCHER_UNTAGGED]) ||
	       weft_matcher_has_receives(&matchers[WEFT_MATCHER_TAGGED]) ||
	       ep->coll.under_way;
}

static bool has_room(const struct weft_ep *ep, enum weft_quota_kind kind)
{
	const struct weft_ring *ring = ep->rx.base.ring;
	size_t unread = ring ? ring->tail - ring->head : 0;

	if (kind == WEFT_QUOTA_RTS)
		return weft_credit_has_room(ep) || has_receives(ep);
	/* A ring may be four times as large as what it holds. */
	return 4 * unread * sizeof(*ring->entries) <=
	       ep->domain->settings.unexpected_limit;
}

/* A peer with few unexpected RTS frames is not the one that fills us. */
static bool is_modest(const struct weft_peer *peer, enum weft_quota_kind kind)
{
	return kind == WEFT_QUOTA_RTS &&
	       peer->unexpected_rts.count < windows[kind] / 4;
}

bool weft_quota_take(struct weft_peer *peer, enum weft_quota_kind kind)
{
	struct weft_quota *quota = &peer->conn.quotas[kind];

	if (quota->arrived == quota->granted) {
		weft_peer_reject(peer, "more than its quota");
		return false;
	}
	if (quota->granted - ++quota->arrived == windows[kind] / 2)
		answer(peer, kind,
		       is_modest(peer, kind) || has_room(peer->ep, kind));
	return true;
}

void weft_quota_review(struct weft_ep *ep, enum weft_quota_kind kind,
		       bool insist)
{
	struct weft_quota *quota;

	while ((quota = LIST_FIRST(&ep->rx.refused[kind])) &&
	       (insist || has_room(ep, kind)))
		answer(quota->peer, kind, true);
}

void weft_quota_release_rts(struct weft_peer *peer)
{
	if (peer->conn.quotas[WEFT_QUOTA_RTS].refusing &&
	    is_modest(peer, WEFT_QUOTA_RTS))
		answer(peer, WEFT_QUOTA_RTS, true);
}
