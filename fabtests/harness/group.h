/* Collective groups, and one description for each of their calls. */
#ifndef HARNESS_GROUP_H
#define HARNESS_GROUP_H

#include <rdma/fi_collective.h>

#include "op.h"

struct group {
	struct node *node;
	struct fid_av_set *set;
	struct fid_mc *mc;
	fi_addr_t address;
};

struct collective {
	enum fi_collective_op coll;
	enum fi_datatype datatype;
	enum fi_op op;
	size_t count;
	int root;	/* a rank of the job */
	void *in, *out; /* a broadcast has `out` alone */
	uint64_t flags;
};

/* A set of those ranks of the job, in that order.  NULL stands for all. */
struct fid_av_set *group_set(struct node *node, const int *ranks, int count);
/* Begins to join such a set. */
struct group *group_open(struct node *node, const int *ranks, int count);
/* Waits for the join too. */
struct group *group_join(struct node *node, const int *ranks, int count);

/* Makes the call once, with `op` as its context. */
ssize_t group_call(const struct group *group, const struct collective *call,
		   struct op *op);
struct op *group_post(const struct group *group, const struct collective *call);
#define COLLECTIVE(group, ...)                                                 \
	AT_LINE(group_post(group, &(struct collective){.coll = __VA_ARGS__}))

#endif
