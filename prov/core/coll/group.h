/* What group.c, which makes groups, shares with run.c, which runs them. */
#ifndef WEFT_COLL_GROUP_H
#define WEFT_COLL_GROUP_H

#include "coll/coll.h"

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

/* What each member tells the others as it joins. */
struct weft_group_greeting {
	uint64_t host;
	uint64_t nonce;
};

struct weft_group {
	struct weft_keyed by_address;
	struct weft_ep *ep;
	struct weft_team team; /* its rank is WEFT_NOBODY if we are not in it */
	fi_addr_t *members;    /* by rank */
	struct weft_group_entry *sorted;
	/* Of its messages.  With the low bit, of the news that it is broken. */
	uint64_t tag;
	bool tag_is_shared; /* other groups may have it, until the join ends */

	/* The join. */
	struct weft_group_greeting
		*greetings; /* by rank; NULL once it has ended */
	struct fid *fid;
	void *context;
	TAILQ_ENTRY(weft_group) joining_link;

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
	struct weft_owner listener; /* of the receive for such news */
	bool listening, closing;

	bool runnable; /* it is in ep->coll.runnable, or is running */
	TAILQ_ENTRY(weft_group) runnable_link;
};

/* In run.c. */
void weft_group_schedule(struct weft_group *group);
/* weft_protocol.progress. */
int weft_groups_run(struct weft_ep *ep);
/* Fails the operations from that one on. */
void weft_group_break(struct weft_group *group, uint64_t from, int status,
		      const char *why);
/* Drops its operations unreported.  None has a step under way. */
void weft_group_discard(struct weft_group *group);

/* In group.c. */
uint32_t weft_group_rank_of(const struct weft_group *group, fi_addr_t number);
/* Whether it must let an older group with the same tag join first. */
bool weft_group_must_wait(const struct weft_group *group);
void weft_group_end_join(struct weft_group *group, int status);

#endif
