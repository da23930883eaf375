/*
 * Credit goes back whenever a quarter of the window is due, and "full" is said
 * when half is withheld.  So a sender that is left waiting has over a quarter,
 * which covers its longest eager message.
 */
#include "ep/credit.h"

#include "ep/delivery.h"
#include "ep/frame.h"
#include "ep/queue.h"
#include "ep/standby.h"

enum {
	MARGIN = WEFT_CREDIT_OVERHEAD + WEFT_CREDIT_RESERVE,
	LEAST_WINDOW = 4 * (WEFT_FRAME_MIN + MARGIN),
	WIDEST_WINDOW = 512 << 10,
};

void weft_credit_open(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;
	uint64_t share = ep->domain->settings.unexpected_limit / 8 /
			 ++ep->rx.window_count;

	peer->conn.credit.window =
		(int64_t)weft_max(weft_min(share, WIDEST_WINDOW), LEAST_WINDOW);
	peer->conn.credit.until_return = peer->conn.credit.step =
		peer->conn.credit.window / 4;
	ep->rx.window_bytes += peer->conn.credit.window;
}

static void set_starved(struct weft_peer *peer, bool starved)
{
	if (starved && !peer->conn.credit.starved)
		LIST_INSERT_HEAD(&peer->ep->rx.starved, peer, starved_link);
	else if (!starved && peer->conn.credit.starved)
		LIST_REMOVE(peer, starved_link);
	peer->conn.credit.starved = starved;
}

void weft_credit_close(struct weft_peer *peer)
{
	peer->ep->rx.window_count -= !!peer->conn.credit.window;
	peer->ep->rx.window_bytes -= peer->conn.credit.window;
	set_starved(peer, false);
	/* Or freeing its unexpected messages would list it as starved again. */
	peer->conn.credit.withheld = 0;
}

bool weft_credit_accept(struct weft_peer *peer, uint64_t window)
{
	peer->conn.credit.allowed = peer->conn.credit.peer_window = window;
	peer->conn.credit.left = window;
	peer->conn.credit.next_credit_at = window / 4;
	peer->conn.eager_limit = weft_min(peer->conn.route->info.eager_limit,
					  window / 4 - MARGIN);
	return window >= LEAST_WINDOW;
}

void weft_credit_on_frame(struct weft_peer *peer,
			  const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	uint64_t sent = peer->stream.sent;

	peer->conn.credit.allowed += header->word[1];
	peer->conn.credit.left += header->word[1];
	peer->conn.credit.next_credit_at = peer->conn.credit.allowed -
					   peer->conn.credit.peer_window +
					   header->word[2];
	peer->conn.credit.peer_full = weft_frame_flags(header) & WEFT_WIRE_FULL;
	if (!peer->conn.credit.peer_full && peer->op_count < peer->ep->tx.size)
		peer->backlog.ceiling = 0;
	/* Only the low half of the count travels. */
	weft_delivery_acknowledge(
		peer, sent - (uint32_t)(sent - weft_frame_id(header)));
	if (!TAILQ_EMPTY(&peer->blocked) || !TAILQ_EMPTY(&peer->unacked))
		weft_peer_schedule(peer);
	weft_queue_resume(peer);
}

void weft_credit_return(struct weft_peer *peer)
{
	int64_t due = peer->conn.credit.step - peer->conn.credit.until_return;

	peer->conn.credit.told_full =
		peer->conn.credit.withheld >= peer->conn.credit.window / 2;
	/* A full peer's injects live on the little that is left. */
	peer->conn.credit.step = peer->conn.credit.told_full
					 ? WEFT_CREDIT_RESERVE / 4
					 : peer->conn.credit.window / 4;
	peer->conn.credit.until_return = peer->conn.credit.step;
	peer->stream.ack_sent = peer->stream.received;
	/* A sender that has got this far may be waiting. */
	if (due >= peer->conn.credit.step)
		weft_standby_note_stream(peer->ep);
	weft_frame_send_control(
		peer,
		weft_frame(WEFT_FRAME_CREDIT,
			   peer->conn.credit.told_full ? WEFT_WIRE_FULL : 0,
			   (uint32_t)peer->stream.ack_sent, (uint64_t)due,
			   (uint64_t)(peer->conn.credit.withheld +
				      peer->conn.credit.step)),
		NULL, 0);
}

void weft_credit_withhold(struct weft_peer *peer, int64_t cost)
{
	peer->conn.credit.withheld += cost;
	/* Nothing more is due, but the sender expects to hear at its
	 * next_credit_at.
	 */
	peer->conn.credit.until_return -= cost;
	peer->conn.credit.step -= cost;
	set_starved(peer, true);
	if (peer->conn.credit.withheld > peer->conn.credit.window)
		weft_peer_reject(peer, "more than its credit");
	else if (peer->conn.credit.until_return <= 0 ||
		 (!peer->conn.credit.told_full &&
		  peer->conn.credit.withheld >= peer->conn.credit.window / 2))
		weft_credit_return(peer);
}

static void give_back(struct weft_peer *peer, int64_t bytes)
{
	peer->conn.credit.withheld -= bytes;
	peer->conn.credit.until_return -= bytes;
	set_starved(peer, peer->conn.credit.withheld);
	if (peer->conn.credit.until_return <= 0 ||
	    (peer->conn.credit.told_full &&
	     peer->conn.credit.withheld < peer->conn.credit.window / 2))
		weft_credit_return(peer);
}

static void feed_the_starved(struct weft_ep *ep)
{
	struct weft_peer *peer;

	while (weft_credit_has_room(ep) && (peer = LIST_FIRST(&ep->rx.starved)))
		give_back(peer, peer->conn.credit.withheld);
	if (!LIST_EMPTY(&ep->rx.refused[WEFT_QUOTA_RTS]))
		weft_quota_review(ep, WEFT_QUOTA_RTS, false);
}

void weft_credit_pass_on(struct weft_peer *peer, size_t cost)
{
	if (peer->conn.credit.withheld)
		give_back(peer,
			  (int64_t)weft_min(cost, peer->conn.credit.withheld));
	feed_the_starved(peer->ep);
}

void weft_credit_hold_rts(struct weft_ep *ep, size_t length)
{
	ep->rx.unexpected_bytes += (int64_t)weft_credit_cost(length);
}

void weft_credit_release_rts(struct weft_ep *ep, size_t length)
{
	ep->rx.unexpected_bytes -= (int64_t)weft_credit_cost(length);
	feed_the_starved(ep);
}
