/* struct fi_ops_ep: options and cancelling. */
#include "base/log.h"
#include "ep/cancel.h"
#include "ep/cuda_api.h"
#include "fabric/ep.h"
#include "memory/arithmetic.h"
#include "memory/cuda.h"

/* Options that libfabric has gained since the headers that we need. */
enum {
	OPT_CUDA_API_PERMITTED = 10,
	OPT_SHARED_MEMORY_PERMITTED,
	OPT_MAX_MSG_SIZE,
	OPT_MAX_TAGGED_SIZE,
	OPT_MAX_RMA_SIZE,
	OPT_MAX_ATOMIC_SIZE,
	OPT_INJECT_MSG_SIZE,
	OPT_INJECT_TAGGED_SIZE,
	OPT_INJECT_RMA_SIZE,
	OPT_INJECT_ATOMIC_SIZE,
};

static struct weft_ep *ep_of(struct fid *fid)
{
	return weft_container(fid, struct weft_ep, fid);
}

static ssize_t ep_cancel(struct fid *fid, void *context)
{
	struct weft_ep *ep = ep_of(fid);

	if (!context)
		return -FI_EINVAL;
	weft_lock_enter(&ep->lock);
	weft_cancel(ep, context);
	weft_lock_leave(&ep->lock);
	return 0;
}

/* 0 if the option is not a limit. */
static size_t limit_of(int name)
{
	if (name == OPT_MAX_ATOMIC_SIZE || name == OPT_INJECT_ATOMIC_SIZE)
		return WEFT_ATOMIC_BYTES;
	if (name >= OPT_MAX_MSG_SIZE && name <= OPT_MAX_RMA_SIZE)
		return WEFT_MESSAGE_MAX;
	if (name >= OPT_INJECT_MSG_SIZE && name <= OPT_INJECT_RMA_SIZE)
		return WEFT_INJECT_SIZE;
	return 0;
}

static int answer(const void *known, size_t length, void *value, size_t *size)
{
	size_t room;

	if (!size)
		return -FI_EINVAL;
	room = *size;
	*size = length;
	if (!value || room < length)
		return -FI_ETOOSMALL;
	memcpy(value, known, length);
	return 0;
}

static int ep_getopt(struct fid *fid, int level, int name, void *value,
		     size_t *size)
{
	const struct weft_ep *ep = ep_of(fid);
	size_t number = name == FI_OPT_MIN_MULTI_RECV ? ep->rx.min_multi_recv
						      : limit_of(name);

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name == OPT_CUDA_API_PERMITTED)
		return answer(&(bool){ep->domain->kinds.cuda &&
				      !ep->domain->kinds.cuda_forbidden},
			      sizeof(bool), value, size);
	if (!number && name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	return answer(&number, sizeof(number), value, size);
}

static int permit(const struct weft_ep *ep, int name, const void *value,
		  size_t size)
{
	const char *absence;

	if (!value || size != sizeof(bool))
		return -FI_EINVAL;
	absence = name == OPT_CUDA_API_PERMITTED ? weft_cuda_probe() : NULL;
	if (absence) {
		weft_inform("cannot set FI_OPT_CUDA_API_PERMITTED: %s",
			    absence);
		return -FI_EINVAL;
	}
	if (*(const bool *)value)
		return 0;
	if (name == OPT_CUDA_API_PERMITTED)
		return weft_cuda_api_forbid(ep->domain);
	return ep->domain->selection.local ? -FI_EOPNOTSUPP : 0;
}

static int ep_setopt(struct fid *fid, int level, int name, const void *value,
		     size_t size)
{
	struct weft_ep *ep = ep_of(fid);
	size_t number;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name == OPT_CUDA_API_PERMITTED ||
	    name == OPT_SHARED_MEMORY_PERMITTED)
		return permit(ep, name, value, size);
	if (!limit_of(name) && name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (!value || size != sizeof(number))
		return -FI_EINVAL;
	memcpy(&number, value, sizeof(number));
	/* A lower limit is a promise by the application. */
	if (limit_of(name))
		return number <= limit_of(name) ? 0 : -FI_EINVAL;
	weft_lock_seize(&ep->lock);
	ep->rx.min_multi_recv = number;
	weft_lock_release(&ep->lock);
	return 0;
}

static int no_tx_context(struct fid_ep *ep, int index, struct fi_tx_attr *attr,
			 struct fid_ep **result, void *context)
{
	return -FI_ENOSYS;
}

static int no_rx_context(struct fid_ep *ep, int index, struct fi_rx_attr *attr,
			 struct fid_ep **result, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_size_left(struct fid_ep *ep)
{
	return -FI_ENOSYS;
}

struct fi_ops_ep weft_option_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = no_tx_context,
	.rx_ctx = no_rx_context,
	.rx_size_left = no_size_left,
	.tx_size_left = no_size_left,
};
