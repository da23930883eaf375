/* fi_ep_bind(3).  Queues and counters may also be bound after fi_enable, as
 * libfabric's own providers allow. */
#include "base/log.h"
#include "ep/addr.h"
#include "fabric/ep.h"
#include "rma/mr_close.h"
#include "rma/rkey_cache.h"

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
	int ret;

	/* Programs that serve every type of endpoint bind one regardless. */
	if (ep->connected)
		return 0;
	ret = attach(ep, &ep->av, &always, 1, always, &av->list, NULL, &entry);
	if (ret)
		return ret;
	weft_lock_seize(&ep->lock);
	ep->av_table = &av->table;
	ep->last_removed = FI_ADDR_NOTAVAIL;
	weft_addressing_init(&ep->addressing, av->context_bits, ep->member);
	weft_srx_adopt_addressing(ep);
	weft_lock_release(&ep->lock);
	if (av->context_bits)
		weft_handle_forward(&ep->handle);
	return 0;
}

/* The fast paths of an endpoint that is in use must heed the new binding. */
static void release_bound(struct weft_ep *ep)
{
	struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link)
		weft_rkey_update_fast(peer);
	weft_rx_ctx_update_fast(ep);
	weft_lock_release(&ep->lock);
}

static int bind_cq(struct weft_ep *ep, struct weft_cq *cq, uint64_t flags)
{
	struct weft_ep_entry *entry;
	int ret = weft_check_flags(
		flags, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION,
		"binding a completion queue");

	if (ret || !(flags & (FI_TRANSMIT | FI_RECV)))
		return ret;
	ret = attach(ep, ep->cqs, sides, weft_count(sides), flags, &cq->list,
		     &cq->waiter, &entry);
	weft_lock_seize(&ep->lock);
	for (int side = WEFT_TX; !ret && side <= WEFT_RX; side++) {
		if (!(flags & sides[side]))
			continue;
		weft_ep_ctx(ep, side)->ring = &entry->ring;
		weft_ep_ctx(ep, side)->completion =
			flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
		weft_ctx_update_flags(weft_ep_ctx(ep, side));
	}
	release_bound(ep);
	return ret;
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
		return ret;
	ret = attach(ep, ep->counters, counted, weft_count(counted), flags,
		     &cntr->list, NULL, &entry);
	weft_lock_seize(&ep->lock);
	for (size_t i = 0; !ret && i < weft_count(counted); i++)
		if (flags & counted[i])
			weft_ep_ctx(ep, i / WEFT_CNTR_KINDS)
				->counters[i % WEFT_CNTR_KINDS] =
				&cntr->counter;
	release_bound(ep);
	if (!ret && flags & (FI_REMOTE_WRITE | FI_REMOTE_READ))
		weft_mr_withdraw_all(ep);
	return ret;
}

static bool bind_eq(struct weft_ep *ep, struct fid *other)
{
	struct weft_eq *eq;

	if (ep->eq)
		return weft_eq_fid(ep->eq) == other;
	eq = weft_eq_hold(other);
	weft_lock_seize(&ep->lock);
	ep->eq = eq;
	weft_lock_release(&ep->lock);
	return eq;
}

int weft_ep_bind(struct weft_ep *ep, struct fid *other, uint64_t flags)
{
	struct weft_cntr *cntr;
	struct weft_av *av;
	struct weft_cq *cq;
	int ret;

	if (!other)
		return -FI_EINVAL;
	if (weft_ep_bind_shared(ep, other, &ret))
		return ret;
	if ((av = weft_av_of(other, ep->domain)))
		return bind_av(ep, av);
	if ((cq = weft_cq_of(other, ep->domain)))
		return bind_cq(ep, cq, flags);
	if ((cntr = weft_cntr_of(other, ep->domain)))
		return bind_counter(ep, cntr, flags);
	if (bind_eq(ep, other))
		return 0;
	weft_warn("an endpoint is bound to an address vector, queues, "
		  "counters and shared contexts of its own domain, and one "
		  "event queue");
	return -FI_EINVAL;
}

int weft_ep_copy_tx(struct weft_ep *from, struct weft_ep *to)
{
	struct weft_ep_list *list = from->cqs[WEFT_TX].list;
	int ret = 0;

	to->tx.base.op_flags = from->tx.base.op_flags;
	weft_ctx_update_flags(&to->tx.base);
	if (list)
		ret = bind_cq(to, weft_container(list, struct weft_cq, list),
			      FI_TRANSMIT |
				      (from->tx.base.completion
					       ? 0
					       : FI_SELECTIVE_COMPLETION));
	for (size_t i = 0; !ret && i < WEFT_CNTR_KINDS; i++)
		if ((list = from->counters[i].list))
			ret = bind_counter(
				to,
				weft_container(list, struct weft_cntr, list),
				counted[i]);
	return ret;
}

/* Its entry passes to another of the bindings that is to the same list, if any.
 */
static void detach(struct weft_binding *bindings, size_t count, size_t index)
{
	struct weft_binding gone = bindings[index];

	bindings[index] = (struct weft_binding){0};
	for (size_t i = 0; gone.entry && i < count; i++) {
		if (bindings[i].list == gone.list) {
			bindings[i].entry = gone.entry;
			return;
		}
	}
	if (gone.entry)
		weft_ep_list_leave(gone.list, gone.entry);
}

void weft_ep_unbind_context(struct weft_ep *ep, enum weft_direction direction)
{
	detach(ep->cqs, WEFT_DIRECTIONS, direction);
	for (size_t kind = 0; kind < WEFT_CNTR_KINDS; kind++)
		detach(ep->counters, weft_count(counted),
		       (size_t)direction * WEFT_CNTR_KINDS + kind);
}

void weft_ep_unbind(struct weft_ep *ep)
{
	struct weft_ep_list *av = ep->av.list;

	/* The endpoint looks addresses up to the end, but hears of no change.
	 */
	if (av)
		av->users++;
	detach(&ep->av, 1, 0);
	weft_eq_remove_polled(ep->eq, ep);
	weft_ep_close(ep);
	if (av)
		av->users--;
	weft_ep_unbind_context(ep, WEFT_TX);
	weft_ep_unbind_context(ep, WEFT_RX);
	weft_ep_unbind_shared(ep);
	weft_eq_forget(ep->eq, &ep->handle.fid.fid);
	weft_eq_drop(ep->eq);
}
