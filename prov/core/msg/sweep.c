#include "msg/sweep.h"

#include "ep/kin.h"
#include "msg/fifo.h"
#include "msg/recv.h"
#include "msg/unexpected.h"

struct sweep {
	struct weft_ep *ep;
	const struct weft_peer *source; /* NULL: every receive */
	int status;
};

static void sweep_one(struct weft_match *match, void *argument)
{
	const struct sweep *sweep = argument;

	if (!sweep->source || match->source == sweep->source)
		weft_recv_unpost(sweep->ep, weft_recv_expand(match),
				 sweep->status);
}

static void run_sweep(struct sweep *sweep)
{
	struct weft_ep *ep = sweep->ep;

	weft_fifo_spill_all(ep);
	for (int kind = 0; kind < WEFT_MATCHERS; kind++)
		weft_matcher_visit(sweep->source ? weft_matcher_of(ep, kind)
						 : &ep->rx.matchers[kind],
				   sweep_one, sweep);
}

/* The receives go with the endpoint's last connection. */
void weft_recv_abandon(struct weft_peer *peer, int status)
{
	struct weft_peer *survivor = weft_kin_survivor(peer);

	weft_unexpected_abandon(peer);
	if (survivor)
		survivor->has_directed_recvs |= peer->has_directed_recvs;
	else if (peer->has_directed_recvs)
		run_sweep(&(struct sweep){peer->ep, peer->kin, status});
	peer->has_directed_recvs = false;
}

/* Ends the receives that it is the witness of. */
static void sweep_peer(struct weft_peer *peer, int status)
{
	if (weft_kin_witness(peer) == peer)
		run_sweep(&(struct sweep){peer->ep, peer->kin, status});
}

void weft_recv_cancel_directed(struct weft_peer *peer)
{
	sweep_peer(peer, -FI_ECANCELED);
}

void weft_recv_cancel_all(struct weft_ep *ep)
{
	weft_fifo_spill_all(ep);
	for (int kind = 0; kind < WEFT_MATCHER_COLLECTIVE; kind++)
		weft_matcher_visit(&ep->rx.matchers[kind], sweep_one,
				   &(struct sweep){ep, NULL, -FI_ECANCELED});
}

static void collect(struct weft_match *match, void *argument)
{
	struct weft_op ***next = argument;

	*(*next)++ = weft_recv_expand(match);
}

static int compare_ages(const void *a, const void *b)
{
	uint64_t first = (*(struct weft_op *const *)a)->recv.match.order;
	uint64_t second = (*(struct weft_op *const *)b)->recv.match.order;

	return (first > second) - (first < second);
}

/* All are posted again, so that they keep their order. */
static void redirect(struct weft_ep *ep, struct weft_matcher *matcher,
		     struct weft_peer *from, struct weft_peer *into)
{
	size_t count = matcher->posted.count + matcher->by_pattern.count;
	const size_t size = sizeof(struct weft_op *);
	struct weft_op **all = count ? calloc(count, size) : NULL, **next = all;

	if (!all)
		return;
	weft_matcher_visit(matcher, collect, &next);
	qsort(all, count, size, compare_ages);
	for (size_t i = 0; i < count; i++)
		weft_matcher_unpost(matcher, &all[i]->recv.match);
	for (size_t i = 0; i < count; i++) {
		struct weft_peer **source = &all[i]->recv.match.source;

		if (*source == from->kin)
			*source = into->kin;
		weft_recv_match_or_post(
			ep, all[i],
			*source && (*source)->ep == from->ep ? *source : NULL);
	}
	free(all);
}

void weft_recv_redirect(struct weft_peer *from, struct weft_peer *into)
{
	struct weft_ep *ep = from->ep;

	if (!from->has_directed_recvs || weft_kin_witness(from) != from ||
	    from->kin == into->kin)
		return;
	weft_kin_keep(into);
	weft_fifo_spill_all(ep);
	for (int kind = 0; kind < WEFT_MATCHERS; kind++)
		redirect(kind == WEFT_MATCHER_COLLECTIVE ? ep : ep->rx.owner,
			 weft_matcher_of(ep, kind), from, into);
	/* Some are left only if memory ran out. */
	sweep_peer(from, -FI_ENOMEM);
}

void weft_recv_clear(struct weft_ep *ep)
{
	weft_unexpected_clear(ep);
	run_sweep(&(struct sweep){ep, NULL, -FI_ECANCELED});
}

struct visitor {
	struct weft_ep *ep;
	void (*visit)(struct weft_ep *ep, struct weft_op *op);
};

static void visit_one(struct weft_match *match, void *argument)
{
	const struct visitor *visitor = argument;

	visitor->visit(visitor->ep, weft_recv_expand(match));
}

void weft_recv_visit(struct weft_ep *ep,
		     void (*visit)(struct weft_ep *ep, struct weft_op *op))
{
	weft_fifo_spill_all(ep);
	for (size_t i = 0; i < weft_count(ep->rx.matchers); i++)
		weft_matcher_visit(&ep->rx.matchers[i], visit_one,
				   &(struct visitor){ep, visit});
}
