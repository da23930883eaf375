/* fi_collective(3). */
#include "base/fork.h"
#include "base/log.h"
#include "coll/coll.h"
#include "fabric/av.h"
#include "fabric/data.h"
#include "memory/arithmetic.h"

/* What the application has of a group.  It holds the endpoint's memory, and so
 * may be closed after that. */
struct mc {
	struct fid_mc fid;
	struct weft_ep *ep;
	struct weft_eq *eq;
	unsigned int generation;
};

/* The size of an element, or 0 if the collective does not take the pairing. */
WEFT_INLINE size_t element_size(enum fi_collective_op coll,
				enum fi_datatype datatype, enum fi_op op)
{
	if (coll == FI_BARRIER)
		return 1;
	if ((unsigned int)coll > FI_GATHER ||
	    (weft_coll_reduces(coll) && (unsigned int)op > FI_BXOR))
		return 0;
	return weft_pairing_size(
		datatype, weft_coll_reduces(coll) ? op : FI_ATOMIC_WRITE);
}

int weft_collective_query(struct fid_domain *domain, enum fi_collective_op coll,
			  struct fi_collective_attr *attr, uint64_t flags)
{
	size_t size;

	if (!attr || attr->mode)
		return -FI_EINVAL;
	/* The man page has FI_SCATTER as a flag too. */
	if (flags == FI_SCATTER && weft_coll_reduces(coll))
		flags = 0;
	size = element_size(coll, attr->datatype, attr->op);
	if (flags || !size)
		return flags ? -FI_EBADFLAGS : -FI_EOPNOTSUPP;
	attr->datatype_attr = (struct fi_atomic_attr){0};
	if (coll != FI_BARRIER)
		attr->datatype_attr = (struct fi_atomic_attr){
			WEFT_MESSAGE_MAX / WEFT_TEAM_MAX / size, size};
	attr->max_members = WEFT_TEAM_MAX;
	return 0;
}

static int check_endpoint(const struct weft_ep *ep)
{
	if (!(ep->caps & FI_COLLECTIVE) || ep->connected || ep->datagram) {
		weft_warn("collectives need an FI_EP_RDM endpoint with "
			  "FI_COLLECTIVE");
		return -FI_ENOSYS;
	}
	return ep->enabled ? 0 : -FI_EOPBADSTATE;
}

/* With no lock held.  The set is `set`, or the one with the group's address. */
static int join(struct weft_ep *ep, const struct fid_av_set *set,
		fi_addr_t address, struct fid *fid, void *context)
{
	fi_addr_t *members;
	size_t count;
	int ret = weft_av_set_members(
		weft_container(ep->av.list, struct weft_av, list), set, address,
		&members, &count);

	if (ret)
		return ret;
	weft_lock_seize(&ep->lock);
	if (weft_group_find(ep, address))
		free(members);
	else
		ret = weft_group_join(ep, address, members, count, fid,
				      context);
	weft_lock_release(&ep->lock);
	return ret;
}

static void mc_free(struct mc *mc)
{
	weft_eq_forget(mc->eq, &mc->fid.fid);
	weft_eq_drop(mc->eq);
	weft_ep_drop(mc->ep);
	free(mc);
}

static int mc_close(struct fid *fid)
{
	struct mc *mc = weft_container(fid, struct mc, fid);

	if (mc->generation != weft_fork_generation())
		return 0;
	weft_group_close(mc->ep, mc->fid.fi_addr);
	mc_free(mc);
	return 0;
}

static struct fi_ops mc_ops = {
	.size = sizeof(struct fi_ops),
	.close = mc_close,
	.bind = weft_absent_bind,
	.control = weft_absent_control,
	.ops_open = weft_absent_ops_open,
	.tostr = weft_absent_tostr,
	.ops_set = weft_absent_ops_set,
};

/* Members find each other by the set alone, so its parent group is not needed.
 */
int weft_join(struct fid_ep *fid, const void *address, uint64_t flags,
	      struct fid_mc **result, void *context)
{
	const struct fi_collective_addr *asked = address;
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	struct mc *mc;
	int ret;

	if (!(flags & FI_COLLECTIVE)) {
		weft_warn("multicast is not offered");
		return -FI_ENOSYS;
	}
	ret = weft_check_flags(flags, FI_COLLECTIVE | FI_SEND | FI_RECV,
			       "fi_join_collective");
	if (!ret)
		ret = asked && asked->set && result ? check_endpoint(ep)
						    : -FI_EINVAL;
	if (!ret && !ep->eq) {
		weft_warn("cannot join: no event queue is bound");
		ret = -FI_ENOEQ;
	}
	if (ret)
		return ret;
	mc = malloc(sizeof(*mc));
	if (!mc)
		return -FI_ENOMEM;
	*mc = (struct mc){
		{{FI_CLASS_MC, context, &mc_ops}, weft_group_new_address()},
		ep,
		weft_eq_hold(weft_eq_fid(ep->eq)),
		weft_fork_generation()};
	ep->references++;
	/* Another thread may read the event before this returns. */
	*result = &mc->fid;
	ret = join(ep, asked->set, mc->fid.fi_addr, &mc->fid.fid, context);
	if (ret)
		mc_free(mc);
	return ret;
}

/* The application's memory: `pieces` of elements, or with NULL `base` alone. */
struct memory {
	const void *base;
	void *const *descs;
	const struct fi_ioc *pieces;
	size_t count;
};

static WEFT_NOINLINE int take_pieces(const struct weft_ep *ep,
				     struct weft_buffer *buffer,
				     const struct memory *memory, size_t size,
				     size_t length)
{
	struct iovec iov[WEFT_IOV_LIMIT];
	size_t left = length;
	int ret;

	if (memory->count > WEFT_IOV_LIMIT)
		return -FI_EINVAL;
	for (size_t i = 0; i < memory->count; i++) {
		iov[i] = (struct iovec){
			memory->pieces[i].addr,
			weft_min(memory->pieces[i].count, left / size) * size};
		left -= iov[i].iov_len;
	}
	if (left) {
		weft_warn(
			"a collective needs %zu bytes, and its vector has %zu",
			length, length - left);
		return -FI_EINVAL;
	}
	ret = weft_buffer_set_iov(buffer, iov, memory->count);
	weft_buffer_describe(buffer,
			     ep->domain->described ? memory->descs : NULL,
			     memory->count);
	return ret;
}

WEFT_INLINE int take_memory(const struct weft_ep *ep,
			    struct weft_buffer *buffer,
			    const struct memory *memory, size_t size,
			    size_t length)
{
	if (memory->pieces && length)
		return take_pieces(ep, buffer, memory, size, length);
	weft_buffer_set(buffer, length ? memory->base : NULL, length);
	if (!length)
		return 0;
	if (unlikely(!memory->base)) {
		weft_warn("a collective lacks a buffer that this member needs");
		return -FI_EINVAL;
	}
	buffer->desc =
		weft_desc_is_device(*memory->descs) ? *memory->descs : NULL;
	return 0;
}

static size_t elements_of(const struct memory *memory)
{
	size_t count = 0;

	for (size_t i = 0;
	     memory->pieces && i < weft_min(memory->count, WEFT_IOV_LIMIT); i++)
		count += weft_min(memory->pieces[i].count,
				  WEFT_MESSAGE_MAX / WEFT_IOV_LIMIT);
	return count;
}

/* With vectors, the count is what the input holds, or failing that the result.
 */
WEFT_INLINE int post_to(struct weft_ep *ep, struct weft_group *group,
			struct weft_coll_call *call, const struct memory *in,
			const struct memory *out, bool vectors)
{
	struct weft_coll_shape *shape = &call->shape;
	size_t in_blocks, out_blocks, block;
	int ret;

	weft_coll_blocks(shape->coll, weft_group_size(group),
			 weft_coll_has_root(shape->coll) &&
				 weft_group_is_self(group, call->root),
			 &in_blocks, &out_blocks);
	if (vectors && shape->coll != FI_BARRIER)
		shape->count = in_blocks ? elements_of(in) / in_blocks
					 : elements_of(out);
	if (unlikely(
		    __builtin_mul_overflow(shape->count, shape->size, &block) ||
		    block > WEFT_MESSAGE_MAX / WEFT_TEAM_MAX))
		return -FI_EMSGSIZE;
	if (unlikely(!weft_fits_inject(call->flags, in_blocks * block)))
		return -FI_EMSGSIZE;
	ret = take_memory(ep, &call->in, in, shape->size, in_blocks * block);
	if (!ret)
		ret = take_memory(ep, &call->out, out, shape->size,
				  out_blocks * block);
	return ret ? ret : weft_group_post(group, call);
}

/* A set's own address is joined when it is first used. */
static WEFT_NOINLINE int join_set_locked(struct weft_ep *ep, fi_addr_t address,
					 struct weft_group **group)
{
	int ret = check_endpoint(ep);

	weft_lock_leave(&ep->lock);
	if (!ret)
		ret = join(ep, NULL, address, NULL, NULL);
	weft_lock_enter(&ep->lock);
	*group = weft_group_find(ep, address);
	return ret || *group ? ret : -FI_EINVAL;
}

struct request {
	enum fi_collective_op coll;
	fi_addr_t group;
	uint64_t flags;
	void *context;
	enum fi_datatype datatype;
	size_t count;
	struct memory in, out;
	fi_addr_t root;
	enum fi_op op;
	bool vectors;
};

/* Without FI_HMEM, an address stays host memory from one call to the next. */
WEFT_INLINE struct weft_coll_arguments
arguments_of(const struct weft_ep *ep, const struct request *request)
{
	bool plain = request->coll == FI_BARRIER ||
		     (!ep->hmem && !request->vectors &&
		      !weft_desc_is_device(*request->in.descs) &&
		      !weft_desc_is_device(*request->out.descs));

	return (struct weft_coll_arguments){
		request->coll,
		request->datatype,
		request->op,
		plain && !(request->flags & (FI_INJECT | WEFT_REFUSED_FLAGS)),
		request->count,
		request->root,
		request->in.base,
		request->out.base};
}

static WEFT_NOINLINE int post_anew(struct weft_ep *ep, struct weft_group *group,
				   const struct request *request)
{
	struct weft_coll_call call;
	int ret;

	call.shape = (struct weft_coll_shape){
		request->coll, request->datatype, request->op, request->count,
		.size = element_size(request->coll, request->datatype,
				     request->op)};
	if (unlikely(!call.shape.size)) {
		weft_warn("collective %d does not take operation %d on "
			  "datatype %d",
			  request->coll, request->op, request->datatype);
		return -FI_EOPNOTSUPP;
	}
	if (unlikely(request->flags & WEFT_REFUSED_FLAGS))
		return weft_check_flags(request->flags, ~WEFT_REFUSED_FLAGS,
					"a collective");
	if (unlikely(!group) &&
	    (ret = join_set_locked(ep, request->group, &group)))
		return ret;
	call.arguments = arguments_of(ep, request);
	call.root = request->root & ep->addressing.number_mask;
	call.context = request->context;
	call.flags = request->flags | ep->tx.base.completion;
	return post_to(ep, group, &call, &request->in, &request->out,
		       request->vectors);
}

WEFT_INLINE ssize_t post(struct fid_ep *fid, struct request request)
{
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	const struct weft_coll_arguments arguments = arguments_of(ep, &request);
	struct weft_group *group;
	int ret = 0;

	weft_lock_enter(&ep->lock);
	group = weft_group_find(ep, request.group);
	if (!group || !arguments.valid ||
	    !weft_group_repeat(group, &arguments,
			       request.flags | ep->tx.base.completion,
			       request.context)) {
		/* A copy, so that a repeated call's need not be in memory. */
		struct request copy = request;

		ret = post_anew(ep, group, &copy);
	}
	weft_lock_leave(&ep->lock);
	return ret;
}

static WEFT_NOINLINE ssize_t post_any(struct fid_ep *fid,
				      struct request request)
{
	return post(fid, request);
}

static ssize_t coll_barrier2(struct fid_ep *fid, fi_addr_t group,
			     uint64_t flags, void *context)
{
	return post(fid, (struct request){FI_BARRIER, group, flags,
					  .context = context});
}

static ssize_t coll_barrier(struct fid_ep *fid, fi_addr_t group, void *context)
{
	return coll_barrier2(fid, group,
			     *weft_handle_flags(weft_handle_of(fid), WEFT_TX),
			     context);
}

/* The request of a call with one buffer and one result, from its arguments. */
#define ARRAYS(coll)                                                           \
	coll, group, flags, context, datatype, count,                          \
		.in = {.base = buffer, .descs = &desc},                        \
		.out = {.base = result, .descs = &result_desc}

static ssize_t coll_broadcast(struct fid_ep *fid, void *buffer, size_t count,
			      void *desc, fi_addr_t group, fi_addr_t root,
			      enum fi_datatype datatype, uint64_t flags,
			      void *context)
{
	void *result = buffer, *result_desc = desc;

	return post_any(fid,
			(struct request){ARRAYS(FI_BROADCAST), .root = root});
}

static ssize_t coll_alltoall(struct fid_ep *fid, const void *buffer,
			     size_t count, void *desc, void *result,
			     void *result_desc, fi_addr_t group,
			     enum fi_datatype datatype, uint64_t flags,
			     void *context)
{
	return post_any(fid, (struct request){ARRAYS(FI_ALLTOALL)});
}

static ssize_t coll_allreduce(struct fid_ep *fid, const void *buffer,
			      size_t count, void *desc, void *result,
			      void *result_desc, fi_addr_t group,
			      enum fi_datatype datatype, enum fi_op op,
			      uint64_t flags, void *context)
{
	return post(fid, (struct request){ARRAYS(FI_ALLREDUCE), .op = op});
}

static ssize_t coll_allgather(struct fid_ep *fid, const void *buffer,
			      size_t count, void *desc, void *result,
			      void *result_desc, fi_addr_t group,
			      enum fi_datatype datatype, uint64_t flags,
			      void *context)
{
	return post_any(fid, (struct request){ARRAYS(FI_ALLGATHER)});
}

static ssize_t coll_reduce_scatter(struct fid_ep *fid, const void *buffer,
				   size_t count, void *desc, void *result,
				   void *result_desc, fi_addr_t group,
				   enum fi_datatype datatype, enum fi_op op,
				   uint64_t flags, void *context)
{
	return post_any(fid,
			(struct request){ARRAYS(FI_REDUCE_SCATTER), .op = op});
}

static ssize_t coll_reduce(struct fid_ep *fid, const void *buffer, size_t count,
			   void *desc, void *result, void *result_desc,
			   fi_addr_t group, fi_addr_t root,
			   enum fi_datatype datatype, enum fi_op op,
			   uint64_t flags, void *context)
{
	return post_any(fid, (struct request){ARRAYS(FI_REDUCE), .root = root,
					      .op = op});
}

static ssize_t coll_scatter(struct fid_ep *fid, const void *buffer,
			    size_t count, void *desc, void *result,
			    void *result_desc, fi_addr_t group, fi_addr_t root,
			    enum fi_datatype datatype, uint64_t flags,
			    void *context)
{
	return post_any(fid,
			(struct request){ARRAYS(FI_SCATTER), .root = root});
}

static ssize_t coll_gather(struct fid_ep *fid, const void *buffer, size_t count,
			   void *desc, void *result, void *result_desc,
			   fi_addr_t group, fi_addr_t root,
			   enum fi_datatype datatype, uint64_t flags,
			   void *context)
{
	return post_any(fid, (struct request){ARRAYS(FI_GATHER), .root = root});
}

static ssize_t coll_msg(struct fid_ep *fid, const struct fi_msg_collective *msg,
			struct fi_ioc *results, void **result_desc,
			size_t result_count, uint64_t flags)
{
	struct memory in = {NULL, msg->desc, msg->msg_iov, msg->iov_count};
	struct memory out = {NULL, result_desc, results, result_count};
	bool barrier = msg->coll == FI_BARRIER;

	return post_any(
		fid,
		(struct request){
			msg->coll, msg->coll_addr, flags, msg->context,
			barrier ? 0 : msg->datatype, 0, in,
			msg->coll == FI_BROADCAST ? in : out, msg->root_addr,
			weft_coll_reduces(msg->coll) ? msg->op : 0, true});
}

struct fi_ops_collective weft_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = coll_barrier,
	.broadcast = coll_broadcast,
	.alltoall = coll_alltoall,
	.allreduce = coll_allreduce,
	.allgather = coll_allgather,
	.reduce_scatter = coll_reduce_scatter,
	.reduce = coll_reduce,
	.scatter = coll_scatter,
	.gather = coll_gather,
	.msg = coll_msg,
	.barrier2 = coll_barrier2,
};
