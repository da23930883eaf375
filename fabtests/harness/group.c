#include "internal.h"

struct fid_av_set *group_set(struct node *node, const int *ranks, int count)
{
	struct fi_av_set_attr attr = {.count = JOB_MAX,
				      .start_addr = FI_ADDR_NOTAVAIL,
				      .end_addr = FI_ADDR_NOTAVAIL};
	struct fid_av_set *set;

	OK(fi_av_set(node->av, &attr, &set, NULL));
	test_own(&set->fid);
	for (int i = 0; i < (ranks ? count : job_size); i++)
		OK(fi_av_set_insert(set, node->peer[ranks ? ranks[i] : i]));
	return set;
}

struct group *group_open(struct node *node, const int *ranks, int count)
{
	struct group *group = test_alloc(sizeof(*group));

	group->node = node;
	group->set = group_set(node, ranks, count);
	OK(fi_join_collective(node->ep, FI_ADDR_NOTAVAIL, group->set, 0,
			      &group->mc, group));
	test_own(&group->mc->fid);
	group->address = fi_mc_addr(group->mc);
	return group;
}

struct group *group_join(struct node *node, const int *ranks, int count)
{
	struct group *group = group_open(node, ranks, count);
	struct event event = event_expect(node, FI_JOIN_COMPLETE);

	CHECK(event.fid == &group->mc->fid && event.context == group);
	return group;
}

ssize_t group_call(const struct group *group, const struct collective *c,
		   struct op *op)
{
	fi_addr_t to = group->address, root = group->node->peer[c->root];
	struct fid_ep *ep = group->node->ep;

	switch (c->coll) {
	case FI_BARRIER:
		return fi_barrier(ep, to, op);
	case FI_BROADCAST:
		return fi_broadcast(ep, c->out, c->count, NULL, to, root,
				    c->datatype, c->flags, op);
	case FI_ALLTOALL:
		return fi_alltoall(ep, c->in, c->count, NULL, c->out, NULL, to,
				   c->datatype, c->flags, op);
	case FI_ALLREDUCE:
		return fi_allreduce(ep, c->in, c->count, NULL, c->out, NULL, to,
				    c->datatype, c->op, c->flags, op);
	case FI_ALLGATHER:
		return fi_allgather(ep, c->in, c->count, NULL, c->out, NULL, to,
				    c->datatype, c->flags, op);
	case FI_REDUCE_SCATTER:
		return fi_reduce_scatter(ep, c->in, c->count, NULL, c->out,
					 NULL, to, c->datatype, c->op, c->flags,
					 op);
	case FI_REDUCE:
		return fi_reduce(ep, c->in, c->count, NULL, c->out, NULL, to,
				 root, c->datatype, c->op, c->flags, op);
	case FI_SCATTER:
		return fi_scatter(ep, c->in, c->count, NULL, c->out, NULL, to,
				  root, c->datatype, c->flags, op);
	default:
		return fi_gather(ep, c->in, c->count, NULL, c->out, NULL, to,
				 root, c->datatype, c->flags, op);
	}
}

struct op *group_post(const struct group *group, const struct collective *call)
{
	struct op *op = test_alloc(sizeof(*op));

	op->kind = OP_COLLECTIVE;
	op->node = group->node;
	op->peer = (job_rank + 1) % job_size;
	test_status("a collective", group_call(group, call, op), 0);
	return op;
}
