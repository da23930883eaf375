/*
 * fi_endpoint(3): scalable endpoints.  ep/scalable.h explains their members.
 *
 * Receive context i is member i.  Transmit context i is the same member, so
 * that a thread with both polls and connects only once, unless the two seem
 * meant for different threads.  Then it is member WEFT_CONTEXT_MAX + i. Members
 * last as long as the endpoint, so a context can be closed and opened again.
 */
#include "ep/scalable.h"

#include "base/log.h"
#include "ep/grace.h"
#include "ep/linger.h"
#include "fabric/extension.h"
#include "fabric/info.h"
#include "fabric/trigger.h"
#include "msg/sweep.h"

struct scalable {
	/* On member 0, for the direction that has a shared context. */
	struct weft_handle handle;
	struct weft_scalable shared;
	struct fi_info *info;
	size_t counts[WEFT_DIRECTIONS]; /* of contexts that it may have */

	pthread_mutex_t
		mutex; /* guards the rest, and comes before all others */
	struct weft_ep *members[WEFT_MEMBER_MAX];
	struct context *contexts[WEFT_DIRECTIONS][WEFT_CONTEXT_MAX];
	atomic_uint users;   /* those that are open */
	struct fid *av, *eq; /* for every member */
	uint64_t own_queues; /* the directions that `handle` has been bound for
			      */
};

struct context {
	struct weft_handle handle;
	struct scalable *scalable;
	enum weft_direction direction;
	unsigned int index;
	bool enabled;
};

static const uint64_t directions[] = {
	[WEFT_TX] = FI_TRANSMIT, [WEFT_RX] = FI_RECV};

static struct scalable *scalable_of(struct fid *fid)
{
	return weft_container(fid, struct scalable, handle.fid.fid);
}

static struct context *context_of(struct fid *fid)
{
	return weft_container(fid, struct context, handle.fid.fid);
}

static int add_member(struct scalable *scalable, struct weft_domain *domain,
		      unsigned int member)
{
	struct weft_ep *ep;
	int ret = weft_ep_create(domain, scalable->info, &scalable->shared,
				 member, &ep);

	if (ret)
		return ret;
	if (scalable->av)
		ret = weft_ep_bind(ep, scalable->av, 0);
	if (!ret && scalable->eq)
		ret = weft_ep_bind(ep, scalable->eq, 0);
	if (ret)
		weft_ep_destroy(ep);
	else
		scalable->members[member] = ep;
	return ret;
}

/* `slot` is the scalable endpoint's `av` or `eq`. */
static int bind_members(struct scalable *scalable, struct fid **slot,
			struct fid *other, uint64_t flags)
{
	int ret = 0;

	if (*slot == other)
		return 0;
	for (size_t i = 0; i < WEFT_MEMBER_MAX && !ret; i++)
		if (scalable->members[i])
			ret = weft_ep_bind(scalable->members[i], other, flags);
	if (!ret)
		*slot = other;
	return ret;
}

/* What all contexts have in common may be bound to any of them. */
static int bind_any(struct scalable *scalable, struct weft_ep *ep,
		    struct fid *other, uint64_t flags)
{
	if (other && other->fclass == FI_CLASS_AV)
		return bind_members(scalable, &scalable->av, other, flags);
	if (other && other->fclass == FI_CLASS_EQ)
		return bind_members(scalable, &scalable->eq, other, flags);
	return weft_ep_bind(ep, other, flags);
}

/* A context's queue and counters are for its own direction, whatever is said.
 */
static uint64_t own_flags(const struct context *context,
			  const struct fid *other, uint64_t flags)
{
	const uint64_t tx = FI_SEND | FI_READ | FI_WRITE;
	const uint64_t rx = FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE;

	flags &= ~(context->direction == WEFT_TX ? rx : tx);
	return other && other->fclass == FI_CLASS_CQ
		       ? flags | directions[context->direction]
		       : flags;
}

static int context_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct context *context = context_of(fid);
	struct scalable *scalable = context->scalable;
	int ret;

	pthread_mutex_lock(&scalable->mutex);
	ret = bind_any(scalable, context->handle.ep, other,
		       own_flags(context, other, flags));
	if (!ret && context->enabled)
		ret = weft_ep_start(&context->handle,
				    directions[context->direction]);
	pthread_mutex_unlock(&scalable->mutex);
	return ret;
}

/* A receive context that has, or will have, another queue may be another
 * thread's.  A collective's members must be alike, and be both directions. */
static bool should_part(const struct context *context)
{
	const struct weft_ep *ep = context->handle.ep;
	const struct weft_ep_list *rx = ep->cqs[WEFT_RX].list;

	if (context->direction != WEFT_TX || ep->domain->thread_domain ||
	    ep->member != context->index || ep->caps & FI_COLLECTIVE ||
	    context->handle.aliases ||
	    !context->scalable->contexts[WEFT_RX][context->index])
		return false;
	return rx ? rx != ep->cqs[WEFT_TX].list
		  : ep->caps & (FI_MSG | FI_TAGGED) && ep->caps & FI_RECV;
}

/* Lets go of the queue and counters, and of the application's buffers. */
static void vacate(struct weft_ep *ep, enum weft_direction direction)
{
	weft_trigger_discard(ep, direction);
	weft_lock_seize(&ep->lock);
	if (direction == WEFT_TX)
		weft_grace_abandon(ep);
	weft_ctx_unbind(weft_ep_ctx(ep, direction));
	weft_rx_ctx_update_fast(ep);
	if (direction == WEFT_RX)
		weft_recv_cancel_all(ep);
	weft_lock_release(&ep->lock);
	weft_linger_context(ep, direction);
	weft_ep_unbind_context(ep, direction);
}

static int part(struct context *context)
{
	unsigned int member = WEFT_CONTEXT_MAX + context->index;
	struct scalable *scalable = context->scalable;
	struct weft_ep *old = context->handle.ep;
	int ret = add_member(scalable, old->domain, member);

	if (!ret)
		ret = weft_ep_copy_tx(old, scalable->members[member]);
	if (ret)
		return ret;
	vacate(old, WEFT_TX);
	context->handle.ep = scalable->members[member];
	return 0;
}

static int context_control(struct fid *fid, int command, void *argument)
{
	struct context *context = context_of(fid);
	int ret = 0;

	if (command != FI_ENABLE)
		return weft_handle_control(fid, command, argument);
	pthread_mutex_lock(&context->scalable->mutex);
	if (!context->enabled && should_part(context) &&
	    !context->scalable->members[WEFT_CONTEXT_MAX + context->index])
		ret = part(context);
	if (!ret)
		ret = weft_ep_start(&context->handle,
				    directions[context->direction]);
	context->enabled |= !ret;
	pthread_mutex_unlock(&context->scalable->mutex);
	return ret;
}

static int context_close(struct fid *fid)
{
	struct context *context = context_of(fid);
	struct scalable *scalable = context->scalable;
	int ret = weft_handle_may_close(&context->handle);

	if (ret)
		return ret < 0 ? ret : 0;
	pthread_mutex_lock(&scalable->mutex);
	vacate(context->handle.ep, context->direction);
	scalable->contexts[context->direction][context->index] = NULL;
	pthread_mutex_unlock(&scalable->mutex);
	scalable->users--;
	free(context);
	return 0;
}

static struct fi_ops context_ops = {
	.size = sizeof(struct fi_ops),
	.close = context_close,
	.bind = context_bind,
	.control = context_control,
	.ops_open = weft_extension_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static struct fi_ops fid_ops;

static int open_context(struct scalable *scalable,
			enum weft_direction direction, unsigned int index,
			uint64_t op_flags, struct fid_ep **result,
			void *fid_context)
{
	struct weft_ep *ep = scalable->members[index];
	struct context *context;
	int ret;

	if (scalable->contexts[direction][index]) {
		weft_warn("context %u is open already", index);
		return -FI_EBUSY;
	}
	if (direction == WEFT_TX && scalable->members[WEFT_CONTEXT_MAX + index])
		ep = scalable->members[WEFT_CONTEXT_MAX + index];
	context = weft_calloc_lines(sizeof(*context));
	if (!context)
		return -FI_ENOMEM;
	weft_handle_init(&context->handle, ep,
			 direction == WEFT_TX ? FI_CLASS_TX_CTX
					      : FI_CLASS_RX_CTX,
			 &context_ops, fid_context);
	op_flags |= directions[direction];
	ret = weft_handle_control(&context->handle.fid.fid, FI_SETOPSFLAG,
				  &op_flags);
	if (ret) {
		free(context);
		return ret;
	}
	context->scalable = scalable;
	context->direction = direction;
	context->index = index;
	scalable->contexts[direction][index] = context;
	scalable->users++;
	*result = &context->handle.fid;
	return 0;
}

/* `op_flags` is NULL for the endpoint's own. */
static int get_context(struct fid_ep *fid, enum weft_direction direction,
		       int index, const uint64_t *op_flags,
		       struct fid_ep **result, void *context)
{
	struct scalable *scalable = scalable_of(&fid->fid);
	const struct fi_info *info;
	int ret;

	if (fid->fid.ops != &fid_ops) {
		weft_warn("only a scalable endpoint has contexts");
		return -FI_EOPNOTSUPP;
	}
	if (!result || index < 0 ||
	    (size_t)index >= scalable->counts[direction]) {
		weft_warn("context %d was asked for, and the endpoint has %zu",
			  index, scalable->counts[direction]);
		return -FI_EINVAL;
	}
	info = scalable->info;
	if (!op_flags)
		op_flags = direction == WEFT_TX ? &info->tx_attr->op_flags
						: &info->rx_attr->op_flags;
	pthread_mutex_lock(&scalable->mutex);
	ret = open_context(scalable, direction, (unsigned int)index, *op_flags,
			   result, context);
	pthread_mutex_unlock(&scalable->mutex);
	return ret;
}

/* Of its attributes, only the flags are a context's own. */
int weft_tx_context(struct fid_ep *fid, int index, struct fi_tx_attr *attr,
		    struct fid_ep **result, void *context)
{
	uint64_t flags = attr ? attr->op_flags : 0;
	int ret = get_context(fid, WEFT_TX, index, attr ? &flags : NULL, result,
			      context);

	if (ret || !attr)
		return ret;
	memcpy(attr, scalable_of(&fid->fid)->info->tx_attr,
	       offsetof(struct fi_tx_attr, tclass));
	attr->op_flags = flags;
	return 0;
}

int weft_rx_context(struct fid_ep *fid, int index, struct fi_rx_attr *attr,
		    struct fid_ep **result, void *context)
{
	uint64_t flags = attr ? attr->op_flags : 0;
	int ret = get_context(fid, WEFT_RX, index, attr ? &flags : NULL, result,
			      context);

	if (ret || !attr)
		return ret;
	*attr = *scalable_of(&fid->fid)->info->rx_attr;
	attr->op_flags = flags;
	return 0;
}

static int scalable_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct scalable *scalable = scalable_of(fid);
	int ret;

	pthread_mutex_lock(&scalable->mutex);
	ret = bind_any(scalable, scalable->handle.ep, other, flags);
	if (!ret &&
	    (other->fclass == FI_CLASS_CQ || other->fclass == FI_CLASS_CNTR))
		scalable->own_queues |= flags & (FI_TRANSMIT | FI_RECV);
	pthread_mutex_unlock(&scalable->mutex);
	return ret;
}

/* Each context is enabled by itself, before or after this. */
static int enable(struct scalable *scalable)
{
	struct weft_ep *ep = scalable->handle.ep;
	int ret;

	if (scalable->own_queues)
		return weft_ep_start(&scalable->handle, scalable->own_queues);
	weft_lock_seize(&ep->lock);
	ret = weft_ep_listen(ep);
	weft_lock_release(&ep->lock);
	return ret;
}

static int scalable_control(struct fid *fid, int command, void *argument)
{
	struct scalable *scalable = scalable_of(fid);
	int ret;

	if (command != FI_ENABLE)
		return weft_handle_control(fid, command, argument);
	pthread_mutex_lock(&scalable->mutex);
	ret = enable(scalable);
	pthread_mutex_unlock(&scalable->mutex);
	return ret;
}

static void destroy(struct scalable *scalable)
{
	uint64_t deadline = weft_now() + WEFT_CONNECTING_PATIENCE;

	for (size_t i = 0; i < WEFT_MEMBER_MAX; i++)
		if (scalable->members[i])
			weft_linger_connecting(scalable->members[i], deadline);
	for (size_t i = WEFT_MEMBER_MAX; i--;)
		if (scalable->members[i])
			weft_ep_destroy(scalable->members[i]);
	weft_acceptor_destroy(&scalable->shared.acceptor);
	pthread_mutex_destroy(&scalable->mutex);
	fi_freeinfo(scalable->info);
	free(scalable);
}

static int scalable_close(struct fid *fid)
{
	struct scalable *scalable = scalable_of(fid);
	int ret = weft_handle_may_close(&scalable->handle);

	if (!ret)
		ret = weft_check_unused(&scalable->users, "scalable endpoint",
					"one of its contexts is still open");
	if (!ret)
		destroy(scalable);
	return ret < 0 ? ret : 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = scalable_close,
	.bind = scalable_bind,
	.control = scalable_control,
	.ops_open = weft_extension_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

static size_t context_count(size_t asked)
{
	return asked == FI_SHARED_CONTEXT ? 0 : weft_max(asked, 1);
}

static bool is_offered(const struct fi_info *info)
{
	if (!info || !info->ep_attr || !info->tx_attr || !info->rx_attr)
		return false;
	if (info->ep_attr->type == FI_EP_MSG)
		return weft_hint_refuse(
			"ep_attr->type", "FI_EP_MSG",
			"FI_EP_RDM or FI_EP_DGRAM for a scalable endpoint");
	return weft_hint_limit("ep_attr->tx_ctx_cnt",
			       context_count(info->ep_attr->tx_ctx_cnt),
			       WEFT_CONTEXT_MAX) &&
	       weft_hint_limit("ep_attr->rx_ctx_cnt",
			       context_count(info->ep_attr->rx_ctx_cnt),
			       WEFT_CONTEXT_MAX);
}

static int populate(struct scalable *scalable, struct weft_domain *domain,
		    const struct fi_info *info)
{
	struct weft_scalable *shared = &scalable->shared;
	size_t *counts = scalable->counts;
	int ret;

	counts[WEFT_TX] = context_count(info->ep_attr->tx_ctx_cnt);
	counts[WEFT_RX] = context_count(info->ep_attr->rx_ctx_cnt);
	scalable->info = fi_dupinfo(info);
	ret = scalable->info ? add_member(scalable, domain, 0) : -FI_ENOMEM;
	for (unsigned int i = 1;
	     !ret && i < weft_max(counts[WEFT_TX], counts[WEFT_RX]); i++)
		ret = add_member(scalable, domain, i);
	for (size_t i = 0; i < weft_max(counts[WEFT_RX], 1); i++)
		shared->callable[i] = true;
	if (!ret)
		weft_scalable_take_name(shared, scalable->members[0]);
	return ret;
}

int weft_scalable_open(struct fid_domain *domain, struct fi_info *info,
		       struct fid_ep **result, void *context)
{
	char why[WEFT_REASON_SIZE];
	struct scalable *scalable;
	int ret;

	if (!result || !is_offered(info))
		return -FI_EINVAL;
	scalable = calloc(1, sizeof(*scalable));
	if (!scalable)
		return -FI_ENOMEM;
	ret = weft_scalable_init(&scalable->shared, weft_domain_of(domain),
				 why);
	if (ret) {
		weft_warn("%s", why);
		free(scalable);
		return ret;
	}
	pthread_mutex_init(&scalable->mutex, NULL);
	ret = populate(scalable, weft_domain_of(domain), info);
	if (ret) {
		destroy(scalable);
		return ret;
	}
	weft_handle_init(&scalable->handle, scalable->members[0], FI_CLASS_SEP,
			 &fid_ops, context);
	*result = &scalable->handle.fid;
	return 0;
}
