/* fi_endpoint(3): opening, enabling and closing. */
#include "fabric/ep.h"

#include "base/log.h"
#include "ep/addr.h"
#include "ep/connected.h"
#include "ep/scalable.h"
#include "fabric/dispatch.h"
#include "fabric/extension.h"
#include "fabric/info.h"
#include "fabric/trigger.h"

enum {
	QUEUE_SIZE_MAX = 1 << 24
};

bool weft_ep_can_report(const struct weft_ep *ep, enum weft_direction direction)
{
	const struct weft_ctx *tx = &ep->tx.base, *rx = &ep->rx.base;

	return direction == WEFT_RX ? rx->ring || rx->counters[WEFT_CNTR_MSG]
				    : tx->ring || weft_ctx_has_counter(tx);
}

/* Which of FI_TRANSMIT and FI_RECV its capabilities have completions for. */
static uint64_t directions_in_use(uint64_t caps)
{
	uint64_t messages = caps & (FI_MSG | FI_TAGGED) ? caps : 0;

	return (messages & (FI_SEND | FI_RECV)) |
	       (caps & (FI_READ | FI_WRITE | FI_COLLECTIVE) ? FI_TRANSMIT : 0);
}

/* One direction may go without a queue, and then refuses what would complete.
 */
static int check_bindings(struct weft_handle *handle, uint64_t directions)
{
	const struct weft_ep *ep = handle->ep;
	uint64_t used = directions_in_use(ep->caps) & directions;
	uint64_t ready = (weft_ep_can_report(ep, WEFT_TX) ? FI_TRANSMIT : 0) |
			 (weft_ep_can_report(ep, WEFT_RX) ? FI_RECV : 0);

	if (!ep->av_table) {
		weft_warn("cannot enable: no address vector is bound");
		return -FI_ENOAV;
	}
	if (ep->connected && !ep->eq && !ep->domain->eq) {
		weft_warn("cannot enable: no event queue is bound");
		return -FI_ENOEQ;
	}
	/* A shared receive context's receives may complete on any sharer. */
	if ((used && !(used & ready)) ||
	    (ep->rx.owner != ep && used & ~ready & FI_RECV)) {
		weft_warn("cannot enable: no completion queue or counter is "
			  "bound");
		return -FI_ENOCQ;
	}
	handle->lacks_queue[WEFT_TX] = used & ~ready & FI_TRANSMIT;
	handle->lacks_queue[WEFT_RX] = used & ~ready & FI_RECV;
	if (used & ~ready)
		weft_handle_forward(handle);
	weft_handle_update_detours(handle);
	return 0;
}

static int enable(struct weft_ep *ep)
{
	char why[WEFT_REASON_SIZE];
	int ret = weft_ep_listen(ep);

	if (ret)
		return ret;
	if (!ep->eq && ep->domain->eq)
		ep->eq = weft_eq_hold(weft_eq_fid(ep->domain->eq));
	weft_kinds_prepare(&ep->domain->kinds);
	ret = weft_ep_enable(ep, why);
	if (ret)
		weft_complain(why);
	else if (ep->work & WEFT_WORK_COLLECTIVE && ep->av.list &&
		 weft_container(ep->av.list, struct weft_av, list)->in_use)
		weft_ep_open_collective(ep);
	return ret;
}

int weft_ep_start(struct weft_handle *handle, uint64_t directions)
{
	struct weft_ep *ep = handle->ep;
	bool polled;
	int ret;

	weft_lock_seize(&ep->lock);
	ret = check_bindings(handle, directions);
	if (!ret && !ep->enabled)
		ret = enable(ep);
	polled = !ret && !ep->eq_polls && ep->work & WEFT_WORK_MANUAL &&
		 ep->eq && (ep->connected || ep->caps & FI_COLLECTIVE);
	ep->eq_polls |= polled;
	weft_lock_release(&ep->lock);
	if (polled)
		weft_eq_add_polled(ep->eq, ep);
	return ret;
}

static int ep_control(struct fid *fid, int command, void *argument)
{
	return command == FI_ENABLE
		       ? weft_ep_start(weft_handle_of(fid),
				       FI_TRANSMIT | FI_RECV)
		       : weft_handle_control(fid, command, argument);
}

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct weft_handle *handle = weft_handle_of(fid);
	int ret = weft_ep_bind(handle->ep, other, flags);

	return ret || !handle->ep->enabled
		       ? ret
		       : weft_ep_start(handle, FI_TRANSMIT | FI_RECV);
}

void weft_ep_drop(struct weft_ep *ep)
{
	if (--ep->references)
		return;
	weft_lock_destroy(&ep->lock);
	weft_ep_drop_shared(ep);
	free(ep);
}

void weft_ep_destroy(struct weft_ep *ep)
{
	weft_trigger_discard(ep, WEFT_TX);
	weft_trigger_discard(ep, WEFT_RX);
	if (ep->connected)
		weft_pep_unclaim(ep);
	weft_ep_unbind(ep);
	if (ep->connected)
		weft_connected_destroy(ep);
	ep->domain->users--;
	weft_ep_drop(ep);
}

static int ep_close(struct fid *fid)
{
	int ret = weft_handle_may_close(weft_handle_of(fid));

	if (!ret)
		weft_ep_destroy(weft_handle_of(fid)->ep);
	return ret < 0 ? ret : 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = ep_close,
	.bind = ep_bind,
	.control = ep_control,
	.ops_open = weft_extension_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static bool is_offered(const struct fi_info *info)
{
	const struct fi_ep_attr *attr = info->ep_attr;

	return (!attr ||
		(weft_hint_ep_type(attr->type) &&
		 weft_hint_limit("ep_attr->auth_key_size", attr->auth_key_size,
				 WEFT_AUTH_KEY_MAX))) &&
	       (!info->tx_attr ||
		weft_hint_limit("tx_attr->size", info->tx_attr->size,
				QUEUE_SIZE_MAX));
}

int weft_info_source(const struct fi_info *info, uint32_t format,
		     struct weft_name *name)
{
	char why[WEFT_REASON_SIZE];

	if (!info->src_addr)
		return weft_format_is_socket(format)
			       ? weft_name_resolve(NULL, NULL,
						   weft_format_family(format),
						   true, name, why)
			       : 0;
	if (weft_name_import_any(format, info->src_addr, info->src_addrlen,
				 name))
		return 0;
	weft_warn("src_addr is in no address format that the domain takes");
	return -FI_EINVAL;
}

/* FI_RMA or FI_ATOMIC with no modifier has them all, as has no capability. */
static uint64_t rights_of(uint64_t caps)
{
	const uint64_t remote = FI_REMOTE_READ | FI_REMOTE_WRITE;

	if (!caps || (caps & (FI_RMA | FI_ATOMIC) &&
		      !(caps & (remote | FI_READ | FI_WRITE))))
		return remote;
	return caps & remote;
}

static void take_contexts(struct weft_ep *ep, const struct fi_info *info)
{
	const struct fi_tx_attr *tx = info->tx_attr;
	const struct fi_rx_attr *rx = info->rx_attr;
	uint64_t orders = tx ? tx->msg_order : 0;

	ep->rx.min_multi_recv = WEFT_MIN_MULTI_RECV;
	ep->rx.any_source = ep->caps & FI_DIRECTED_RECV ? 0 : FI_ADDR_UNSPEC;
	ep->rx.drop_above =
		rx && rx->total_buffered_recv
			? (int64_t)weft_min(rx->total_buffered_recv, INT64_MAX)
			: WEFT_DATAGRAM_BUFFER;
	ep->tx.size = tx && tx->size ? tx->size : WEFT_QUEUE_SIZE;
	ep->tx.base.op_flags =
		tx ? tx->op_flags & (WEFT_TX_FLAGS | (ep->caps & FI_TRIGGER))
		   : 0;
	ep->rx.base.op_flags =
		rx ? rx->op_flags & (WEFT_RX_FLAGS | (ep->caps & FI_TRIGGER))
		   : 0;
	weft_ctx_update_flags(&ep->tx.base);
	weft_ctx_update_flags(&ep->rx.base);
	ep->orders_rma = orders & WEFT_RMA_ORDERS;
	ep->orders_sends = orders & WEFT_SEND_RMA_ORDERS &&
			   ep->caps & (FI_RMA | FI_ATOMIC);
	ep->follows_other_kind[false] = orders & WEFT_SEND_AFTER_RMA;
	ep->follows_other_kind[true] = orders & WEFT_RMA_AFTER_SEND;
}

static void take_attributes(struct weft_ep *ep, const struct fi_info *info)
{
	const struct fi_ep_attr *attr = info->ep_attr;
	bool own_key = attr && attr->auth_key && attr->auth_key_size;
	bool connected = attr && attr->type == FI_EP_MSG;

	ep->datagram = attr && attr->type == FI_EP_DGRAM;
	ep->caps = info->caps;
	if (connected)
		ep->caps &= ~(FI_DIRECTED_RECV | FI_SOURCE | FI_SOURCE_ERR);
	if (ep->datagram)
		ep->caps &= ~FI_DIRECTED_RECV;
	ep->protocols = connected ? weft_connected_protocols : weft_protocols;
	weft_addressing_init(&ep->addressing, 0, 0);
	ep->addressing.stride = !connected;
	ep->remote_access = ep->datagram ? 0 : rights_of(info->caps);
	take_contexts(ep, info);
	ep->listener.auth_key_size =
		own_key ? attr->auth_key_size : ep->domain->auth_key_size;
	memcpy(ep->listener.auth_key,
	       own_key ? attr->auth_key : ep->domain->auth_key,
	       ep->listener.auth_key_size);
}

static void post_event(struct weft_ep *ep, const struct weft_event *event)
{
	if (weft_eq_post_event(ep->eq, event))
		weft_announce("an event is lost: out of memory");
}

int weft_ep_create(struct weft_domain *domain, const struct fi_info *info,
		   struct weft_scalable *scalable, unsigned int member,
		   struct weft_ep **result)
{
	char why[WEFT_REASON_SIZE];
	struct weft_ep *ep;
	int ret;

	if (!is_offered(info))
		return -FI_EINVAL;
	/* No two endpoints share a cache line. */
	ep = weft_calloc_lines(sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	ep->domain = domain;
	ep->scalable = scalable;
	ep->member = member;
	ep->post_event = post_event;
	take_attributes(ep, info);
	ret = weft_info_source(info, domain->format, &ep->src_addr);
	if (!ret && ep->protocols == weft_connected_protocols)
		ret = weft_connected_create(ep);
	if (!ret && (ret = weft_ep_init(ep, &weft_host, why)))
		weft_warn("%s", why);
	if (ret) {
		if (ep->connected)
			weft_connected_destroy(ep);
		free(ep);
		return ret;
	}
	weft_handle_init(&ep->handle, ep, FI_CLASS_EP, &fid_ops, NULL);
	ep->references = 1;
	domain->users++;
	if (scalable)
		weft_scalable_enter(ep);
	*result = ep;
	return 0;
}

int weft_ep_open(struct fid_domain *domain, struct fi_info *info,
		 struct fid_ep **result, void *context)
{
	struct weft_ep *ep;
	int ret = info && result ? weft_ep_create(weft_domain_of(domain), info,
						  NULL, 0, &ep)
				 : -FI_EINVAL;

	if (ret)
		return ret;
	if (ep->connected)
		weft_pep_inherit(ep, info->handle);
	if (ep->connected && info->dest_addr)
		weft_name_import_any(ep->domain->format, info->dest_addr,
				     info->dest_addrlen,
				     &ep->connected->dest_addr);
	ep->handle.fid.fid.context = context;
	*result = &ep->handle.fid;
	return 0;
}
