#include "msg/msg.h"

#include "msg/match.h"
#include "msg/sweep.h"
#include "msg/unexpected.h"

static int msg_open(struct weft_ep *ep)
{
	int ret = 0;

	for (size_t i = 0; i < weft_count(ep->rx.matchers) && !ret; i++)
		ret = weft_matcher_init(&ep->rx.matchers[i]);
	return ret;
}

static void msg_peer_lost(struct weft_peer *peer, int status)
{
	/* An endpoint that closes need not search its queues for each peer. */
	if (peer->ep->enabled)
		weft_recv_abandon(peer, status);
	else
		weft_recv_clear(peer->ep);
}

static void msg_ended(struct weft_ep *ep)
{
	ep->rx.ended = true;
	weft_rx_ctx_update_fast(ep);
	weft_recv_cancel_all(ep);
}

static void msg_close(struct weft_ep *ep)
{
	weft_recv_clear(ep);
	for (size_t i = 0; i < weft_count(ep->rx.matchers); i++)
		weft_matcher_destroy(&ep->rx.matchers[i]);
}

const struct weft_protocol weft_msg_protocol = {
	.open = msg_open,
	.peer_lost = msg_peer_lost,
	.peer_parked = weft_unexpected_on_parked,
	.peer_removed = weft_recv_cancel_directed,
	.peer_merged = weft_recv_redirect,
	.ended = msg_ended,
	.visit_ops = weft_recv_visit,
	.close = msg_close,
};
