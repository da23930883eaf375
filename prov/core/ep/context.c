#include "ep/context.h"

#include "ep/ep.h"

static struct weft_ring no_room;

void weft_tx_ctx_init(struct weft_tx_ctx *tx)
{
	weft_pool_init(&tx->base.ops, sizeof(struct weft_op));
	TAILQ_INIT(&tx->scheduled);
	STAILQ_INIT(&tx->held);
	tx->held_until = WEFT_NEVER;
}

void weft_rx_ctx_init(struct weft_ep *ep)
{
	struct weft_rx_ctx *rx = &ep->rx;

	rx->owner = ep;
	TAILQ_INIT(&rx->sharers);
	weft_pool_init(&rx->base.ops, sizeof(struct weft_op));
	rx->fast_ring = &no_room;
}

void weft_ctx_update_flags(struct weft_ctx *ctx)
{
	ctx->flags = ctx->op_flags | ctx->completion;
}

void weft_ctx_destroy(struct weft_ctx *ctx)
{
	weft_pool_destroy(&ctx->ops);
}

void weft_ctx_unbind(struct weft_ctx *ctx)
{
	ctx->ring = NULL;
	memset(ctx->counters, 0, sizeof(ctx->counters));
}

bool weft_ctx_has_counter(const struct weft_ctx *ctx)
{
	for (int i = 0; i < WEFT_CNTR_KINDS; i++)
		if (ctx->counters[i])
			return true;
	return false;
}

void weft_ctx_wake(struct weft_ctx *ctx)
{
	if (ctx->ring)
		weft_ring_wake(ctx->ring);
	for (int i = 0; i < WEFT_CNTR_KINDS; i++)
		if (ctx->counters[i])
			weft_counter_wake(ctx->counters[i]);
}

static struct weft_ring *fast_ring_of(const struct weft_rx_ctx *rx)
{
	return rx->base.ring && !rx->base.counters[WEFT_CNTR_MSG]
		       ? rx->base.ring
		       : &no_room;
}

/* The fast path does not classify memory, index a receive for fi_cancel, or
 * let a refused peer send again.  It knows only one endpoint and no kin. */
static bool needs_slow_posts(const struct weft_ep *ep)
{
	return ep->hmem || ep->cancel.index_posts_left || ep->rx.is_shared ||
	       ep->rx.owner != ep || ep->rx.has_kin || ep->rx.ended ||
	       !LIST_EMPTY(&ep->rx.refused[WEFT_QUOTA_RTS]);
}

static struct weft_plain_recv *limit_of(const struct weft_ep *ep,
					const struct weft_recv_fifo *fifo)
{
	return needs_slow_posts(ep) ||
			       !weft_recv_flags_are_plain(ep->rx.base.flags)
		       ? fifo->entries
		       : fifo->end;
}

void weft_rx_ctx_update_fast(struct weft_ep *ep)
{
	struct weft_rx_ctx *rx = &ep->rx;

	rx->fast_ring = fast_ring_of(rx);
	for (size_t i = 0; i < weft_count(rx->matchers); i++) {
		rx->matchers[i].slow_only = needs_slow_posts(ep);
		rx->matchers[i].fifo.limit =
			limit_of(ep, &rx->matchers[i].fifo);
	}
}

bool weft_rx_ctx_fast_is_valid(const struct weft_ep *ep)
{
	const struct weft_rx_ctx *rx = &ep->rx;
	bool valid =
		rx->fast_ring == &no_room || rx->fast_ring == fast_ring_of(rx);

	for (size_t i = 0; i < weft_count(rx->matchers); i++) {
		const struct weft_matcher *matcher = &rx->matchers[i];

		valid &= matcher->fifo.limit <= limit_of(ep, &matcher->fifo) &&
			 matcher->slow_only >= needs_slow_posts(ep);
	}
	return valid;
}
