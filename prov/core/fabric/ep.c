/* fi_endpoint(3): opening, enabling and closing. */
#include "fabric/ep.h"

#include "base/log.h"
#include "fabric/dispatch.h"
#include "fabric/extension.h"
#include "fabric/info.h"

enum {
	MIN_MULTI_RECV = 64,
	QUEUE_SIZE_MAX = 1 << 24
};

static bool can_report(const struct weft_ep *ep, enum weft_direction side)
{
	const struct weft_ctx *tx = &ep->tx.base, *rx = &ep->rx.base;

	return side == WEFT_RX ? rx->ring || rx->counters[WEFT_CNTR_MSG]
			       : tx->ring || weft_ctx_has_counter(tx);
}

static void update_flags(struct weft_ctx *ctx)
{
	ctx->flags = ctx->op_flags | ctx->completion;
}

static int check_bindings(const struct weft_ep *ep)
{
	uint64_t caps = ep->caps;
	bool messages = caps & (FI_MSG | FI_TAGGED);
	bool starts =
		caps & (FI_READ | FI_WRITE) || (messages && caps & FI_SEND);

	if (!ep->av.list) {
		weft_warn("cannot enable: no address vector is bound");
		return -FI_ENOAV;
	}
	if ((starts && !can_report(ep, WEFT_TX)) ||
	    (messages && caps & FI_RECV && !can_report(ep, WEFT_RX))) {
		weft_warn("cannot enable: each direction in use needs a "
			  "completion queue or a counter");
		return -FI_ENOCQ;
	}
	return 0;
}

static int enable(struct weft_ep *ep)
{
	char why[WEFT_REASON_SIZE];
	int ret = check_bindings(ep);

	if (!ret)
		ret = weft_ep_listen(ep);
	if (ret || ep->enabled)
		return ret;
	update_flags(&ep->tx.base);
	update_flags(&ep->rx.base);
	weft_kinds_prepare(&ep->domain->kinds);
	ret = weft_ep_enable(ep, why);
	if (ret)
		weft_complain(why);
	return ret;
}

static int control_flags(struct weft_ep *ep, int command, uint64_t *flags)
{
	uint64_t direction = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;
	enum weft_direction side = direction == FI_RECV ? WEFT_RX : WEFT_TX;
	struct weft_ctx *ctx = weft_ep_ctx(ep, side);
	int ret;

	if (direction != FI_TRANSMIT && direction != FI_RECV)
		return -FI_EINVAL;
	if (command == FI_GETOPSFLAG) {
		*flags = ctx->op_flags;
		return 0;
	}
	ret = weft_check_flags(
		*flags,
		direction | (side == WEFT_RX ? WEFT_RX_FLAGS : WEFT_TX_FLAGS),
		"FI_SETOPSFLAG");
	if (ret)
		return ret;
	ctx->op_flags = *flags & ~direction;
	update_flags(ctx);
	return 0;
}

static int ep_control(struct fid *fid, int command, void *argument)
{
	struct weft_ep *ep = weft_container(fid, struct weft_ep, fid);
	int ret = -FI_ENOSYS;

	weft_lock_seize(&ep->lock);
	if (command == FI_ENABLE)
		ret = enable(ep);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		ret = control_flags(ep, command, argument);
	weft_lock_release(&ep->lock);
	return ret;
}

void weft_ep_drop(struct weft_ep *ep)
{
	if (--ep->references)
		return;
	weft_lock_destroy(&ep->lock);
	free(ep);
}

static int ep_close(struct fid *fid)
{
	struct weft_ep *ep = weft_container(fid, struct weft_ep, fid);

	if (weft_domain_is_inherited(ep->domain))
		return 0;
	weft_ep_unbind(ep);
	ep->domain->users--;
	weft_ep_drop(ep);
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = ep_close,
	.bind = weft_ep_bind,
	.control = ep_control,
	.ops_open = weft_extension_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static bool is_offered(const struct fi_info *info)
{
	const struct fi_ep_attr *attr = info->ep_attr;

	if (attr && attr->type != FI_EP_RDM && attr->type != FI_EP_UNSPEC)
		return weft_hint_refuse_value("ep_attr->type", FI_TYPE_EP_TYPE,
					      attr->type, "FI_EP_RDM");
	return (!attr ||
		weft_hint_limit("ep_attr->auth_key_size", attr->auth_key_size,
				WEFT_AUTH_KEY_MAX)) &&
	       (!info->tx_attr ||
		weft_hint_limit("tx_attr->size", info->tx_attr->size,
				QUEUE_SIZE_MAX));
}

static int take_name(struct weft_ep *ep, const struct fi_info *info)
{
	uint32_t format = ep->domain->format;
	char why[WEFT_REASON_SIZE];

	if (!info->src_addr)
		return weft_format_is_socket(format)
			       ? weft_name_resolve(NULL, NULL,
						   weft_format_family(format),
						   true, &ep->src_addr, why)
			       : 0;
	if (weft_name_import(format, info->src_addr, info->src_addrlen,
			     &ep->src_addr))
		return 0;
	weft_warn("src_addr is not in the domain's address format");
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

static void take_attributes(struct weft_ep *ep, const struct fi_info *info)
{
	const struct fi_ep_attr *attr = info->ep_attr;
	bool own_key = attr && attr->auth_key && attr->auth_key_size;

	ep->caps = info->caps;
	ep->remote_access = rights_of(info->caps);

	ep->rx.min_multi_recv = MIN_MULTI_RECV;
	ep->tx.size = info->tx_attr && info->tx_attr->size ? info->tx_attr->size
							   : WEFT_QUEUE_SIZE;
	if (info->tx_attr)
		ep->tx.base.op_flags = info->tx_attr->op_flags & WEFT_TX_FLAGS;
	if (info->rx_attr)
		ep->rx.base.op_flags = info->rx_attr->op_flags & WEFT_RX_FLAGS;
	ep->rx.any_source = info->caps & FI_DIRECTED_RECV ? 0 : FI_ADDR_UNSPEC;
	ep->listener.auth_key_size =
		own_key ? attr->auth_key_size : ep->domain->auth_key_size;
	memcpy(ep->listener.auth_key,
	       own_key ? attr->auth_key : ep->domain->auth_key,
	       ep->listener.auth_key_size);
}

int weft_ep_open(struct fid_domain *domain, struct fi_info *info,
		 struct fid_ep **result, void *context)
{
	char why[WEFT_REASON_SIZE];
	struct weft_ep *ep;
	int ret;

	if (!info || !result || !is_offered(info))
		return -FI_EINVAL;
	ep = calloc(1, sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	ep->domain = weft_domain_of(domain);
	ep->protocols = weft_protocols;
	take_attributes(ep, info);
	ret = take_name(ep, info);
	if (!ret && (ret = weft_ep_init(ep, &weft_host, why)))
		weft_warn("%s", why);
	if (ret) {
		free(ep);
		return ret;
	}
	ep->fid = (struct fid_ep){
		.fid = {.fclass = FI_CLASS_EP,
			.context = context,
			.ops = &fid_ops},
		.ops = &weft_option_ops,
		.cm = &weft_cm_ops,
		.msg = &weft_msg_ops,
		.rma = &weft_rma_ops,
		.tagged = &weft_tagged_ops,
		.atomic = &weft_atomic_ops,
		.collective = &weft_collective_ops,
	};
	ep->references = 1;
	ep->domain->users++;
	*result = &ep->fid;
	return 0;
}
