/* fi_ep_bind(3). */
#include "fabric/ep.h"

static const uint64_t sides[] = {[WEFT_TX] = FI_TRANSMIT, [WEFT_RX] = FI_RECV};

static const uint64_t counted[WEFT_COUNTED] = {
	[WEFT_COUNT_SEND] = FI_SEND,
	[WEFT_COUNT_RECV] = FI_RECV,
	[WEFT_COUNT_WRITE] = FI_WRITE,
	[WEFT_COUNT_READ] = FI_READ,
	[WEFT_COUNT_REMOTE_WRITE] = FI_REMOTE_WRITE,
	[WEFT_COUNT_REMOTE_READ] = FI_REMOTE_READ,
};

/* Ties each bond whose flag is given to the hub.  They share one member, which
 * is returned. */
static int tie(struct weft_ep *ep, struct weft_bond *bonds,
	       const uint64_t *names, size_t count, uint64_t flags,
	       struct weft_hub *hub, struct weft_waiter *waiter,
	       struct weft_member **member)
{
	bool fresh;

	*member = NULL;
	for (size_t i = 0; i < count; i++) {
		if (flags & names[i] && bonds[i].hub) {
			weft_warn("the endpoint already has such a binding");
			return -FI_EINVAL;
		}
		if (bonds[i].hub == hub && bonds[i].member)
			*member = bonds[i].member;
	}
	fresh = !*member;
	if (fresh && !(*member = weft_hub_join(hub, &ep->engine, waiter)))
		return -FI_ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (flags & names[i]) {
			bonds[i] =
				(struct weft_bond){hub, fresh ? *member : NULL};
			fresh = false;
		}
	}
	return 0;
}

static int bind_av(struct weft_ep *ep, struct weft_av *av)
{
	const uint64_t always = 1;
	struct weft_member *member;
	int ret = tie(ep, &ep->av, &always, 1, always, &av->hub, NULL, &member);

	if (!ret)
		ep->engine.book = &av->book;
	return ret;
}

static int bind_cq(struct weft_ep *ep, struct weft_cq *cq, uint64_t flags)
{
	struct weft_member *member;
	int ret = weft_check_flags(
		flags, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION,
		"binding a completion queue");

	if (ret || !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	ret = tie(ep, ep->cqs, sides, weft_count(sides), flags, &cq->hub,
		  &cq->waiter, &member);
	if (ret)
		return ret;
	weft_lock_seize(&ep->engine.lock);
	for (int side = WEFT_TX; side <= WEFT_RX; side++) {
		if (!(flags & sides[side]))
			continue;
		*(side == WEFT_TX ? &ep->engine.tx : &ep->engine.rx) =
			&member->ring;
		ep->always[side] =
			flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	}
	weft_lock_release(&ep->engine.lock);
	return 0;
}

static int bind_counter(struct weft_ep *ep, struct weft_cntr *cntr,
			uint64_t flags)
{
	struct weft_member *member;
	int ret = weft_check_flags(flags,
				   FI_SEND | FI_RECV | FI_WRITE | FI_READ |
					   FI_REMOTE_WRITE | FI_REMOTE_READ,
				   "binding a counter");

	if (ret || !flags)
		return -FI_EBADFLAGS;
	ret = tie(ep, ep->counters, counted, WEFT_COUNTED, flags, &cntr->hub,
		  NULL, &member);
	weft_lock_seize(&ep->engine.lock);
	for (int i = 0; !ret && i < WEFT_COUNTED; i++)
		if (flags & counted[i])
			ep->engine.counters[i] = &cntr->counter;
	weft_lock_release(&ep->engine.lock);
	return ret;
}

int weft_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct weft_ep *ep = weft_container(fid, struct weft_ep, fid);
	struct weft_cntr *cntr;
	struct weft_av *av;
	struct weft_cq *cq;

	if (!other)
		return -FI_EINVAL;
	if (ep->engine.enabled) {
		weft_warn("an endpoint cannot be bound once it is enabled");
		return -FI_EOPBADSTATE;
	}
	if ((av = weft_av_of(other, ep->domain)))
		return bind_av(ep, av);
	if ((cq = weft_cq_of(other, ep->domain)))
		return bind_cq(ep, cq, flags);
	if ((cntr = weft_cntr_of(other, ep->domain)))
		return bind_counter(ep, cntr, flags);
	if (!ep->eq && (ep->eq = weft_eq_hold(other)))
		return 0;
	weft_warn("an endpoint is bound to an address vector, queues and "
		  "counters of its own domain, and one event queue");
	return -FI_EINVAL;
}

static void untie(struct weft_bond *bond)
{
	if (bond->member)
		weft_hub_leave(bond->hub, bond->member);
}

void weft_ep_unbind(struct weft_ep *ep)
{
	struct weft_hub *av = ep->av.hub;

	/* The engine looks addresses up to the end, but hears of no change. */
	if (av)
		av->users++;
	untie(&ep->av);
	weft_engine_close(&ep->engine);
	if (av)
		av->users--;
	for (int side = WEFT_TX; side <= WEFT_RX; side++)
		untie(&ep->cqs[side]);
	for (int i = 0; i < WEFT_COUNTED; i++)
		untie(&ep->counters[i]);
	weft_eq_drop(ep->eq);
}
