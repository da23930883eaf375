#include "ep/nudge.h"

#include "ep/peer_cm.h"

/* About as long as the peer's thread takes to wake. */
#define REPLY_PATIENCE (15 * WEFT_US)
/* In a rendezvous the peer may be busy copying. */
#define RENDEZVOUS_PATIENCE (200 * WEFT_US)

void weft_nudge_open(struct weft_peer *peer)
{
	if (weft_peer_has(peer, WEFT_TRANSPORT_LOCAL) &&
	    weft_peer_transport(peer)->undelivered)
		peer->conn.nudge.state = WEFT_NUDGE_UNLISTED;
}

static void unlist(struct weft_peer *peer)
{
	LIST_REMOVE(peer, conn.nudge.link);
	peer->conn.nudge.state = WEFT_NUDGE_UNLISTED;
}

void weft_nudge_close(struct weft_peer *peer)
{
	enum weft_nudge_state *state = &peer->conn.nudge.state;

	if (*state == WEFT_NUDGE_ACTIVE || *state == WEFT_NUDGE_QUIET)
		unlist(peer);
	*state = WEFT_NUDGE_NEVER;
}

void weft_nudge_note_slow(struct weft_peer *peer)
{
	if (peer->conn.nudge.state == WEFT_NUDGE_UNLISTED)
		LIST_INSERT_HEAD(&peer->ep->awaited_peers, peer,
				 conn.nudge.link);
	peer->conn.nudge.state = WEFT_NUDGE_ACTIVE;
}

static void nudge(struct weft_peer *peer)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);
	struct weft_header unread;

	unlist(peer);
	if (weft_peer_is_connected(peer) && peer->sock &&
	    !weft_peer_is_asleep(peer) &&
	    !ops->undelivered(peer->conn.handle, 0, &unread))
		weft_peer_doorbell(peer);
}

/* A peer is quiet from the first check that finds nothing new, so one that
 * answers at once costs no look at the clock. */
void weft_nudge_check(struct weft_ep *ep)
{
	struct weft_peer *peer = LIST_FIRST(&ep->awaited_peers);
	uint64_t now = 0;

	for (struct weft_peer *next; peer; peer = next) {
		struct weft_nudge *its = &peer->conn.nudge;
		bool replies = !TAILQ_EMPTY(&peer->awaiting);

		next = LIST_NEXT(peer, conn.nudge.link);
		if (!replies && TAILQ_EMPTY(&peer->inflight) &&
		    TAILQ_EMPTY(&peer->pending)) {
			unlist(peer);
		} else if (its->state == WEFT_NUDGE_ACTIVE) {
			its->state = WEFT_NUDGE_QUIET;
			its->due = 0;
		} else {
			now = now ? now : weft_now();
			if (!its->due)
				its->due =
					now + (replies ? REPLY_PATIENCE
						       : RENDEZVOUS_PATIENCE);
			else if (now >= its->due)
				nudge(peer);
		}
	}
}
