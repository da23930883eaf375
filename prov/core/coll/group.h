/* What group.c, which makes groups, shares with run.c and news.c. */
#ifndef WEFT_COLL_GROUP_H
#define WEFT_COLL_GROUP_H

#include "coll/coll.h"
#include "ep/addr.h"

struct weft_coll_op {
	TAILQ_ENTRY(weft_coll_op) link;
	struct weft_coll_call call;
	uint64_t number; /* in its group; the join is 0 */
	/* Host memory in place of a buffer that is anything else, or NULL. */
	char *staged_in, *staged_out;
};

/* A member, as found by its number in the address vector. */
struct weft_group_entry {
	fi_addr_t number;
	uint32_t rank;
};

/* A receive for the news that the group is broken. */
struct weft_group_listener {
	struct weft_owner owner;
	struct weft_group *group;
	uint32_t rank;		  /* of its source, or WEFT_NOBODY for any */
	struct weft_peer *source; /* held while it is posted */
	bool posted;
};

struct weft_group {
	struct weft_keyed by_address;
	struct weft_ep *ep;
	struct weft_team team; /* its rank is WEFT_NOBODY if we are not in it */
	fi_addr_t *members;    /* by rank */
	struct weft_group_entry *sorted;
	/* Of its messages.  With the low bit, of the news that it is broken. */
	uint64_t tag;
	uint64_t *tags; /* or one for each rank, if this is not NULL */

	/* The join. */
	uint64_t *hosts; /* the word of each rank's; NULL once it has ended */
	struct fid *fid;
	void *context;

	/* The first operation is the one that runs. */
	TAILQ_HEAD(, weft_coll_op) ops;
	struct weft_coll_op *spare;
	uint64_t posted; /* operations so far */
	size_t waiting;	 /* of those, in `ops` */
	bool started;
	/* The sole operation, or once it has ended `spare`, could run again
	 * with `schedule` as it is. */
	bool repeatable;
	struct weft_schedule schedule;
	size_t next_step, under_way;
	uint64_t signature; /* what its messages must say that it is */

	uint64_t
		broken_from; /* the first operation that fails, or UINT64_MAX */
	uint64_t told_from;  /* what we have last told others that it is */
	int error;
	bool cancelled; /* the steps under way have been */
	char why[WEFT_REASON_SIZE];
	struct weft_group_listener *listeners;
	size_t listener_count;
	bool listening; /* none of them waits to be posted again */
	bool closing;

	bool runnable; /* it is in ep->coll.runnable, or is running */
	TAILQ_ENTRY(weft_group) runnable_link;
};

WEFT_INLINE int weft_group_peer(const struct weft_group *group, uint32_t rank,
				struct weft_peer **peer)
{
	struct weft_ep *ep = group->ep;

	if (likely(!ep->member))
		return weft_ep_get_peer(
			ep, group->members[rank] * ep->addressing.stride, peer);
	return weft_ep_get_member(ep, group->members[rank], ep->member, peer);
}

WEFT_INLINE uint64_t weft_group_tag(const struct weft_group *group,
				    uint32_t rank)
{
	return unlikely(group->tags) ? group->tags[rank] : group->tag;
}

/* In run.c. */
void weft_group_schedule(struct weft_group *group);
/* weft_protocol.progress. */
int weft_groups_run(struct weft_ep *ep);
/* Fails the operations from that one on. */
void weft_group_break(struct weft_group *group, uint64_t from, int status,
		      const char *why);
/* Drops its operations unreported.  None has a step under way. */
void weft_group_discard(struct weft_group *group);

/* In news.c. */
/* Makes its listeners: 0 or -FI_ENOMEM. */
int weft_group_prepare_news(struct weft_group *group);
void weft_group_listen(struct weft_group *group);
void weft_group_tell_others(struct weft_group *group);
/* Makes it `closing`.  Returns whether its listeners have all ended yet. */
bool weft_group_stop_listening(struct weft_group *group);
void weft_group_free_listeners(struct weft_group *group);

/* In group.c. */
uint32_t weft_group_rank_of(const struct weft_group *group, fi_addr_t number);
void weft_group_end_join(struct weft_group *group, int status);

#endif
