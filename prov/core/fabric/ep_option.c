/* struct fi_ops_ep: options and cancelling. */
#include "base/log.h"
#include "ep/cancel.h"
#include "ep/cuda_api.h"
#include "ep/scalable.h"
#include "fabric/trigger.h"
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
	return weft_handle_of(fid)->ep;
}

static ssize_t ep_cancel(struct fid *fid, void *context)
{
	struct weft_ep *ep = ep_of(fid), *sharer;
	bool found;

	if (!context)
		return 0;
	if (ep->caps & FI_TRIGGER && weft_trigger_cancel(ep, context))
		return 0;
	weft_lock_enter(&ep->lock);
	if (ep->caps & FI_TRIGGER)
		context = weft_work_find(ep, context);
	found = weft_cancel(ep, context);
	/* A shared context's receive may have met a sharer's long message. */
	for (sharer = TAILQ_FIRST(&ep->rx.sharers); sharer && !found;
	     sharer = TAILQ_NEXT(sharer, rx.sharer_link))
		found = weft_cancel(sharer, context);
	if (!found && ep->rx.owner != ep)
		weft_cancel(ep->rx.owner, context);
	weft_lock_leave(&ep->lock);
	return 0;
}

/* 0 if the option is not a limit. */
static size_t limit_of(const struct weft_ep *ep, int name)
{
	if (ep->datagram &&
	    (name == OPT_MAX_MSG_SIZE || name == OPT_MAX_TAGGED_SIZE))
		return WEFT_DATAGRAM_MAX;
	if (name == OPT_MAX_ATOMIC_SIZE)
		return WEFT_ATOMIC_MAX;
	if (name >= OPT_MAX_MSG_SIZE && name <= OPT_MAX_RMA_SIZE)
		return WEFT_MESSAGE_MAX;
	if (name >= OPT_INJECT_MSG_SIZE && name <= OPT_INJECT_ATOMIC_SIZE)
		return WEFT_INJECT_SIZE;
	return 0;
}

int weft_give_option(const void *known, size_t length, void *value,
		     size_t *size)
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
	size_t number = name == FI_OPT_MIN_MULTI_RECV
				? ep->rx.owner->rx.min_multi_recv
				: limit_of(ep, name);

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name == FI_OPT_CM_DATA_SIZE && ep->connected)
		number = WEFT_CM_DATA_MAX;
	if (name == OPT_CUDA_API_PERMITTED)
		return weft_give_option(
			&(bool){ep->domain->kinds.cuda &&
				!ep->domain->kinds.cuda_forbidden},
			sizeof(bool), value, size);
	if (!number && name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	return weft_give_option(&number, sizeof(number), value, size);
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

static void set_min_multi_recv(struct weft_ep *ep, size_t size)
{
	weft_lock_seize(&ep->lock);
	ep->rx.owner->rx.min_multi_recv = size;
	weft_lock_release(&ep->lock);
}

/* Some programs pass an int for a size_t. */
static bool read_number(const void *value, size_t size, size_t *number)
{
	unsigned int narrow;

	if (value && size == sizeof(narrow)) {
		memcpy(&narrow, value, size);
		*number = narrow;
		return true;
	}
	if (!value || size != sizeof(*number))
		return false;
	memcpy(number, value, size);
	return true;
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
	if (!limit_of(ep, name) && name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (!read_number(value, size, &number))
		return -FI_EINVAL;
	/* A lower limit is a promise by the application. */
	if (limit_of(ep, name))
		return number <= limit_of(ep, name) ? 0 : -FI_EINVAL;
	set_min_multi_recv(ep, number);
	/* These members last as long as their endpoint. */
	for (size_t i = 1; fid->fclass == FI_CLASS_SEP &&
			   i < WEFT_CONTEXT_MAX && ep->scalable->members[i];
	     i++)
		set_min_multi_recv(ep->scalable->members[i], number);
	return 0;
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
	.tx_ctx = weft_tx_context,
	.rx_ctx = weft_rx_context,
	.rx_size_left = no_size_left,
	.tx_size_left = no_size_left,
};
