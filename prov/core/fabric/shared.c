/* fi_endpoint(3): shared transmit and receive contexts. */
#include "base/log.h"
#include "ep/addr.h"
#include "ep/progress.h"
#include "fabric/dispatch.h"
#include "fabric/extension.h"
#include "fabric/trigger.h"

/* An endpoint's transmit queue takes no memory until it is used, so sharing one
 * would only make threads wait for each other.  So binding this does nothing,
 * and it may close before its endpoints, as Sandia OpenSHMEM has it do. */
struct weft_stx {
	struct fid_stx fid;
	struct weft_domain *domain;
};

/* See ep/context.h.  A sharer holds a reference for as long as it has a lock.
 */
struct srx {
	struct weft_ep ep;
	pthread_mutex_t mutex; /* the lock of them all */
	atomic_uint users;     /* sharers that are open */
};

static int stx_close(struct fid *fid)
{
	struct weft_stx *stx = weft_container(fid, struct weft_stx, fid);

	if (weft_domain_is_inherited(stx->domain))
		return 0;
	stx->domain->users--;
	free(stx);
	return 0;
}

static struct fi_ops stx_ops = {
	.size = sizeof(struct fi_ops),
	.close = stx_close,
	.bind = weft_absent_bind,
	.control = weft_absent_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

int weft_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr,
		  struct fid_stx **result, void *context)
{
	struct weft_stx *stx;

	if (!result)
		return -FI_EINVAL;
	stx = calloc(1, sizeof(*stx));
	if (!stx)
		return -FI_ENOMEM;
	stx->fid.fid = (struct fid){.fclass = FI_CLASS_STX_CTX,
				    .context = context,
				    .ops = &stx_ops};
	stx->domain = weft_domain_of(domain);
	stx->domain->users++;
	*result = &stx->fid;
	return 0;
}

static struct srx *srx_of(struct weft_ep *ep)
{
	return weft_container(ep, struct srx, ep);
}

static int srx_close(struct fid *fid)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	int ret = weft_handle_may_close(&ep->handle);

	if (!ret)
		ret = weft_check_unused(&srx_of(ep)->users, "receive context",
					"an open endpoint is bound to it");
	if (ret)
		return ret < 0 ? ret : 0;
	weft_trigger_discard(ep, WEFT_RX);
	weft_ep_close_shared(ep);
	weft_ep_unbind_context(ep, WEFT_RX);
	ep->domain->users--;
	weft_ep_drop(ep);
	return 0;
}

/* A queue of its own gets the receives that end without a message. */
static int srx_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;

	if (other && other->fclass == FI_CLASS_CQ)
		return weft_ep_bind(ep, other,
				    FI_RECV | FI_SELECTIVE_COMPLETION);
	/* Its sharers have the counters and the address vector. */
	return other && (other->fclass == FI_CLASS_CNTR ||
			 other->fclass == FI_CLASS_AV)
		       ? 0
		       : -FI_EINVAL;
}

static int srx_control(struct fid *fid, int command, void *argument)
{
	return command == FI_ENABLE
		       ? 0
		       : weft_handle_control(fid, command, argument);
}

static struct fi_ops srx_ops = {
	.size = sizeof(struct fi_ops),
	.close = srx_close,
	.bind = srx_bind,
	.control = srx_control,
	.ops_open = weft_extension_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

int weft_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
		  struct fid_ep **result, void *context)
{
	pthread_mutexattr_t recursive;
	struct weft_ep *ep;
	struct srx *srx;
	int ret = !result ? -FI_EINVAL
			  : weft_check_flags(attr ? attr->op_flags : 0,
					     WEFT_RX_FLAGS | FI_TRIGGER,
					     "fi_srx_context");

	if (ret)
		return ret;
	srx = weft_calloc_lines(sizeof(*srx));
	if (!srx)
		return -FI_ENOMEM;
	ep = &srx->ep;
	ep->domain = weft_domain_of(domain);
	ep->protocols = weft_shared_protocols;
	/* Its receives may be triggered. */
	ep->caps = FI_TRIGGER;
	weft_addressing_init(&ep->addressing, 0, 0);
	ep->rx.any_source =
		attr && attr->caps & FI_DIRECTED_RECV && !ep->domain->connected
			? 0
			: FI_ADDR_UNSPEC;
	ep->rx.min_multi_recv = WEFT_MIN_MULTI_RECV;
	ep->rx.base.op_flags = attr ? attr->op_flags : 0;
	weft_ctx_update_flags(&ep->rx.base);
	ret = weft_ep_init_shared(ep);
	if (ret) {
		free(srx);
		return ret;
	}
	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&srx->mutex, &recursive);
	weft_lock_share(&ep->lock, &srx->mutex);
	weft_handle_init(&ep->handle, ep, FI_CLASS_SRX_CTX, &srx_ops, context);
	ep->references = 1;
	ep->domain->users++;
	*result = &ep->handle.fid;
	return 0;
}

void weft_srx_adopt_addressing(const struct weft_ep *sharer)
{
	struct weft_ep *owner = sharer->rx.owner;

	if (owner == sharer || TAILQ_FIRST(&owner->rx.sharers) != sharer)
		return;
	owner->addressing = sharer->addressing;
	owner->rx.any_source = sharer->rx.any_source;
}

static int bind_srx(struct weft_ep *ep, struct srx *srx)
{
	struct weft_ep *owner = &srx->ep;

	if (ep->rx.owner != ep || ep->enabled) {
		weft_warn("an endpoint takes one receive context, before it is "
			  "enabled");
		return -FI_EINVAL;
	}
	srx->users++;
	owner->references++;
	weft_lock_share(&ep->lock, &srx->mutex);
	weft_lock_seize(&ep->lock);
	ep->rx.owner = owner;
	TAILQ_INSERT_TAIL(&owner->rx.sharers, ep, rx.sharer_link);
	weft_srx_adopt_addressing(ep);
	weft_rx_ctx_update_fast(ep);
	weft_lock_release(&ep->lock);
	return 0;
}

bool weft_ep_bind_shared(struct weft_ep *ep, struct fid *fid, int *status)
{
	struct weft_stx *stx = weft_container(fid, struct weft_stx, fid);

	if (fid->ops == &srx_ops &&
	    weft_handle_of(fid)->ep->domain == ep->domain) {
		*status = bind_srx(ep, srx_of(weft_handle_of(fid)->ep));
		return true;
	}
	*status = 0;
	return fid->ops == &stx_ops && stx->domain == ep->domain;
}

void weft_ep_unbind_shared(struct weft_ep *ep)
{
	if (ep->rx.owner != ep)
		srx_of(ep->rx.owner)->users--;
}

void weft_ep_drop_shared(struct weft_ep *ep)
{
	if (ep->rx.is_shared)
		pthread_mutex_destroy(&srx_of(ep)->mutex);
	else if (ep->rx.owner != ep)
		weft_ep_drop(ep->rx.owner);
}
