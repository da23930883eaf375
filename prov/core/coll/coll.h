/*
 * Collectives, made of messages in a matcher of their own.
 *
 * A *group* is one endpoint's membership.  Its operations run one at a time,
 * each as a list of steps.  None ends before every member has begun it, as
 * fi_collective(3) demands, so no member is more than one operation ahead, and
 * the order of messages alone tells which step each is for.
 *
 * A member whose operation fails tells others, who pass that on.  The group is
 * then broken for good.
 */
#ifndef WEFT_COLL_COLL_H
#define WEFT_COLL_COLL_H

#include "coll/schedule.h"
#include "ep/ep.h"

/* The arguments of a call with plain arrays.  Calls with the same take the same
 * steps. */
struct weft_coll_arguments {
	enum fi_collective_op coll;
	enum fi_datatype datatype;
	enum fi_op op;
	bool valid;
	size_t count;
	fi_addr_t root;
	const void *in, *out;
};

struct weft_coll_call {
	struct weft_coll_arguments arguments;
	struct weft_coll_shape shape; /* but for its root and its memory */
	fi_addr_t root;		      /* a number in the address vector */
	/* Empty where this member has none.  A broadcast's is both. */
	struct weft_buffer in, out;
	uint64_t flags; /* FI_COMPLETION and FI_INJECT */
	void *context;
};

/* For a group or a set.  No two are alike, and none is 0. */
fi_addr_t weft_group_new_address(void);

/* The rest is called with the endpoint's lock held, unless it says otherwise.
 */

struct weft_group *weft_group_find(struct weft_ep *ep, fi_addr_t address);
/* Takes over `members`, whatever the result.  Unless `fid` is NULL, an event
 * with that and `context` tells how the join ends. */
int weft_group_join(struct weft_ep *ep, fi_addr_t address, fi_addr_t *members,
		    size_t count, struct fid *fid, void *context);
/* Cancels its operations.  It takes the lock itself. */
void weft_group_close(struct weft_ep *ep, fi_addr_t address);

/* The number of its members, and whether that one is this endpoint. */
size_t weft_group_size(const struct weft_group *group);
bool weft_group_is_self(const struct weft_group *group, fi_addr_t number);
/* Takes over the call's buffers, whatever the result. */
int weft_group_post(struct weft_group *group, struct weft_coll_call *call);
/* Posts the last call again, if it had those arguments and has ended. Otherwise
 * returns false with nothing changed. */
bool weft_group_repeat(struct weft_group *group,
		       const struct weft_coll_arguments *arguments,
		       uint64_t flags, void *context);

extern const struct weft_protocol weft_coll_protocol;

#endif
