#include "ep/backlog.h"

#include "base/log.h"
#include "ep/queue.h"

/* Long beside a scheduler's slice, and short enough to go unnoticed. */
#define STALL (250 * WEFT_MS)

enum {
	FIRST_STEP = 4 << 20,
	LONGEST_STEP = 32 << 20,
};

static size_t size_of(const struct weft_peer *peer)
{
	return peer->op_count * peer->ep->tx.base.ops.object_size +
	       peer->backlog.injected;
}

static size_t room_left(struct weft_ep *ep)
{
	size_t total = 0, limit = ep->domain->settings.backlog_limit;
	struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link)
		total += size_of(peer);
	return limit - weft_min(total, limit);
}

/* Whether the peer has received nothing for a while. */
static bool has_stalled(struct weft_peer *peer)
{
	struct weft_backlog *backlog = &peer->backlog;
	uint64_t now = weft_now();

	if (!backlog->since || peer->op_count < backlog->op_count ||
	    peer->conn.credit.allowed != backlog->allowed)
		backlog->since = now;
	backlog->op_count = peer->op_count;
	backlog->allowed = peer->conn.credit.allowed;
	return now - backlog->since >= STALL;
}

/* A peer that is merely stopped or behind is waited for. */
static bool waits_for_receives(const struct weft_peer *peer)
{
	if (!TAILQ_EMPTY(&peer->blocked))
		return true;
	return weft_queue_is_clear(peer) &&
	       (peer->conn.credit.peer_full ||
		peer->started[WEFT_VIA_MESSAGE] >= peer->ep->tx.size);
}

int weft_backlog_admit(struct weft_peer *peer)
{
	struct weft_backlog *backlog = &peer->backlog;
	size_t size = size_of(peer), room;
	char why[WEFT_REASON_SIZE];

	if (size < backlog->ceiling)
		return 0;
	if (!has_stalled(peer) || !waits_for_receives(peer))
		return -FI_EAGAIN;
	room = room_left(peer->ep);
	if (!room) {
		weft_explain(
			why, 0,
			"sends that wait for their receive have reached "
			"FI_WEFT_BACKLOG_LIMIT, %zu bytes: post the receives "
			"sooner, or raise it",
			(size_t)peer->ep->domain->settings.backlog_limit);
		weft_complain(why);
		return -FI_ENOBUFS;
	}
	backlog->ceiling = size + weft_min(weft_min(weft_max(size, FIRST_STEP),
						    LONGEST_STEP),
					   room);
	/* A receiver that wants nothing pushes back after each step. */
	if (!TAILQ_EMPTY(&peer->blocked))
		backlog->since = weft_now();
	return 0;
}
