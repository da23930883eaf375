/* fi_ep_bind(3). */
#include "base/log.h"
#include "fabric/ep.h"

static const uint64_t sides[] = {[WEFT_TX] = FI_TRANSMIT, [WEFT_RX] = FI_RECV};

/* The flags of ep->counters: by direction, then by enum weft_cntr_kind. */
static const uint64_t counted[] = {FI_SEND, FI_WRITE,	     FI_READ,
				   FI_RECV, FI_REMOTE_WRITE, FI_REMOTE_READ};

/* Sets each binding whose flag is given to the list.  They share one entry,
 * which is returned. */
static int attach(struct weft_ep *ep, struct weft_binding *bindings,
		  const uint64_t *names, size_t count, uint64_t flags,
		  struct weft_ep_list *list, struct weft_waiter *waiter,
		  struct weft_ep_entry **entry)
{
	bool fresh;

	*entry = NULL;
	for (size_t i = 0; i < count; i++) {
		if (flags & names[i] && bindings[i].list) {
			weft_warn("the endpoint already has such a binding");
			return -FI_EINVAL;
		}
		if (bindings[i].list == list && bindings[i].entry)
			*entry = bindings[i].entry;
	}
	fresh = !*entry;
	if (fresh && !(*entry = weft_ep_list_join(list, ep, waiter)))
		return -FI_ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (flags & names[i]) {
			bindings[i] = (struct weft_binding){list, fresh ? *entry
									: NULL};
			fresh = false;
		}
	}
	return 0;
}

static int bind_av(struct weft_ep *ep, struct weft_av *av)
{
	const uint64_t always = 1;
	struct weft_ep_entry *entry;
	int ret = attach(ep, &ep->av, &always, 1, always, &av->list, NULL,
			 &entry);

	if (!ret)
		ep->av_table = &av->table;
	return ret;
}

static int bind_cq(struct weft_ep *ep, struct weft_cq *cq, uint64_t flags)
{
	struct weft_ep_entry *entry;
	int ret = weft_check_flags(
		flags, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION,
		"binding a completion queue");

	if (ret || !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	ret = attach(ep, ep->cqs, sides, weft_count(sides), flags, &cq->list,
		     &cq->waiter, &entry);
	if (ret)
		return ret;
	weft_lock_seize(&ep->lock);
	for (int side = WEFT_TX; side <= WEFT_RX; side++) {
		if (!(flags & sides[side]))
			continue;
		weft_ep_ctx(ep, side)->ring = &entry->ring;
		weft_ep_ctx(ep, side)->completion =
			flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	}
	weft_lock_release(&ep->lock);
	return 0;
}

static int bind_counter(struct weft_ep *ep, struct weft_cntr *cntr,
			uint64_t flags)
{
	struct weft_ep_entry *entry;
	int ret = weft_check_flags(flags,
				   FI_SEND | FI_RECV | FI_WRITE | FI_READ |
					   FI_REMOTE_WRITE | FI_REMOTE_READ,
				   "binding a counter");

	if (ret || !flags)
		return -FI_EBADFLAGS;
	ret = attach(ep, ep->counters, counted, weft_count(counted), flags,
		     &cntr->list, NULL, &entry);
	weft_lock_seize(&ep->lock);
	for (size_t i = 0; !ret && i < weft_count(counted); i++)
		if (flags & counted[i])
			weft_ep_ctx(ep, i / WEFT_CNTR_KINDS)
				->counters[i % WEFT_CNTR_KINDS] =
				&cntr->counter;
	weft_lock_release(&ep->lock);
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
	if (ep->enabled) {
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

static void detach(struct weft_binding *binding)
{
	if (binding->entry)
		weft_ep_list_leave(binding->list, binding->entry);
}

void weft_ep_unbind(struct weft_ep *ep)
{
	struct weft_ep_list *av = ep->av.list;

	/* The endpoint looks addresses up to the end, but hears of no change.
	 */
	if (av)
		av->users++;
	detach(&ep->av);
	weft_ep_close(ep);
	if (av)
		av->users--;
	for (int side = WEFT_TX; side <= WEFT_RX; side++)
		detach(&ep->cqs[side]);
	for (size_t i = 0; i < weft_count(counted); i++)
		detach(&ep->counters[i]);
	weft_eq_drop(ep->eq);
}
