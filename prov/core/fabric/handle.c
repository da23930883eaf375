/* What all handles share: default flags, and aliases, which are handles too. */
#include "base/log.h"
#include "fabric/ep.h"
#include "fabric/extension.h"

struct alias {
	struct weft_handle handle;
	struct weft_handle *original;
	uint64_t flags[WEFT_DIRECTIONS];
};

void weft_handle_init(struct weft_handle *handle, struct weft_ep *ep,
		      size_t class, struct fi_ops *ops, void *context)
{
	handle->fid = (struct fid_ep){
		.fid = {.fclass = class, .context = context, .ops = ops},
		.ops = &weft_option_ops,
		.cm = &weft_cm_ops,
		.msg = &weft_msg_ops,
		.rma = &weft_rma_ops,
		.tagged = &weft_tagged_ops,
		.atomic = &weft_atomic_ops,
		.collective = &weft_collective_ops,
	};
	handle->ep = ep;
	if (handle != &ep->handle || ep->connected || ep->rx.is_shared ||
	    ep->caps & FI_TRIGGER)
		weft_handle_forward(handle);
	weft_handle_update_detours(handle);
}

struct weft_handle *weft_handle_check(struct fid *fid)
{
	bool has_ops = fid && (fid->fclass == FI_CLASS_EP ||
			       fid->fclass == FI_CLASS_SEP ||
			       fid->fclass == FI_CLASS_TX_CTX ||
			       fid->fclass == FI_CLASS_RX_CTX ||
			       fid->fclass == FI_CLASS_SRX_CTX);

	return has_ops && weft_handle_of(fid)->fid.ops == &weft_option_ops
		       ? weft_handle_of(fid)
		       : NULL;
}

void weft_handle_update_detours(struct weft_handle *handle)
{
	for (int side = WEFT_TX; side <= WEFT_RX; side++)
		handle->detour[side] =
			handle->alias_flags || handle->lacks_queue[side] ||
			*weft_handle_flags(handle, side) & FI_TRIGGER;
}

int weft_handle_may_close(const struct weft_handle *handle)
{
	if (weft_domain_is_inherited(handle->ep->domain))
		return 1;
	return weft_check_unused(&handle->aliases, "endpoint",
				 "an alias of it is still open");
}

static int side_of(const uint64_t *flags, enum weft_direction *side)
{
	uint64_t direction = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;

	*side = direction == FI_RECV ? WEFT_RX : WEFT_TX;
	if (direction == FI_TRANSMIT || direction == FI_RECV)
		return 0;
	weft_warn("default flags go with one of FI_TRANSMIT and FI_RECV");
	return -FI_EINVAL;
}

static int set_flags(struct weft_handle *handle, const uint64_t *flags)
{
	struct weft_ep *ep = handle->ep;
	enum weft_direction side;
	int ret = side_of(flags, &side);

	if (!ret)
		ret = weft_check_flags(*flags,
				       (side == WEFT_RX
						? FI_RECV | WEFT_RX_FLAGS
						: FI_TRANSMIT | WEFT_TX_FLAGS) |
					       (ep->caps & FI_TRIGGER),
				       "FI_SETOPSFLAG or fi_ep_alias");
	if (ret)
		return ret;
	weft_lock_seize(&ep->lock);
	*weft_handle_flags(handle, side) = *flags & ~(FI_TRANSMIT | FI_RECV);
	weft_ctx_update_flags(weft_ep_ctx(ep, side));
	weft_rx_ctx_update_fast(ep);
	weft_handle_update_detours(handle);
	weft_lock_release(&ep->lock);
	return 0;
}

static struct alias *alias_of(struct fid *fid)
{
	return weft_container(fid, struct alias, handle.fid.fid);
}

static int alias_close(struct fid *fid)
{
	struct alias *alias = alias_of(fid);
	int ret = weft_handle_may_close(&alias->handle);

	if (ret)
		return ret < 0 ? ret : 0;
	alias->original->aliases--;
	free(alias);
	return 0;
}

static int alias_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return fi_ep_bind(&alias_of(fid)->original->fid, other, flags);
}

static int alias_control(struct fid *fid, int command, void *argument)
{
	return command == FI_ENABLE
		       ? fi_enable(&alias_of(fid)->original->fid)
		       : weft_handle_control(fid, command, argument);
}

static struct fi_ops alias_ops = {
	.size = sizeof(struct fi_ops),
	.close = alias_close,
	.bind = alias_bind,
	.control = alias_control,
	.ops_open = weft_extension_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static int open_alias(struct weft_handle *original,
		      const struct fi_alias *asked)
{
	struct alias *alias;
	int ret;

	if (!asked || !asked->fid)
		return -FI_EINVAL;
	alias = calloc(1, sizeof(*alias));
	if (!alias)
		return -FI_ENOMEM;
	for (int side = WEFT_TX; side <= WEFT_RX; side++)
		alias->flags[side] = *weft_handle_flags(original, side);
	alias->handle.alias_flags = alias->flags;
	weft_handle_init(&alias->handle, original->ep, original->fid.fid.fclass,
			 &alias_ops, original->fid.fid.context);
	ret = set_flags(&alias->handle, &asked->flags);
	if (ret) {
		free(alias);
		return ret;
	}
	alias->original = original;
	original->aliases++;
	*asked->fid = &alias->handle.fid.fid;
	return 0;
}

int weft_handle_control(struct fid *fid, int command, void *argument)
{
	struct weft_handle *handle = weft_handle_of(fid);
	enum weft_direction side;
	int ret;

	if (command == FI_ALIAS)
		return open_alias(handle, argument);
	if (command == FI_SETOPSFLAG)
		return set_flags(handle, argument);
	if (command != FI_GETOPSFLAG)
		return -FI_ENOSYS;
	ret = side_of(argument, &side);
	if (!ret)
		*(uint64_t *)argument = *weft_handle_flags(handle, side);
	return ret;
}
