/* One member's steps in a collective.  Nothing here communicates. */
#ifndef WEFT_COLL_SCHEDULE_H
#define WEFT_COLL_SCHEDULE_H

#include <rdma/fi_domain.h>

#include "coll/team.h"
#include "ep/op.h"

struct weft_coll_shape {
	enum fi_collective_op coll;
	enum fi_datatype datatype;
	enum fi_op op; /* of a reduction */
	size_t count;  /* elements: of a block, where each member has its own */
	size_t size;   /* of an element */
	uint32_t root; /* a rank */
	const char *in;
	char *out;
};

enum weft_step_kind {
	WEFT_STEP_SEND,
	WEFT_STEP_RECV,
	WEFT_STEP_WAIT, /* for all earlier sends and receives */
	WEFT_STEP_COPY,
	WEFT_STEP_REDUCE, /* to = from op second */
};

struct weft_step {
	enum weft_step_kind kind;
	uint32_t rank;
	size_t length; /* in bytes */
	char *to;
	const char *from, *second;

	/* For run.c, while a send or receive is under way. */
	struct weft_owner owner;
	struct weft_group *group; /* otherwise NULL */
};

enum {
	WEFT_SCRATCH_SMALL = 1024,
	WEFT_SCRATCH_MAX = 4, /* no collective needs more */
};

/* It starts zeroed, and keeps its array of steps from one use to the next. */
struct weft_schedule {
	struct weft_step *steps;
	size_t count, room;
	size_t transfers_end; /* from this step on, none sends or receives */
	bool failed;	      /* for want of memory */
	void *scratch[WEFT_SCRATCH_MAX];
	size_t scratch_count, small_used;
	_Alignas(16) char small[WEFT_SCRATCH_SMALL];
};

/* 0 or -FI_ENOMEM.  The last step is as good as followed by a wait. */
int weft_schedule_make(struct weft_schedule *schedule,
		       const struct weft_team *team,
		       const struct weft_coll_shape *shape);
void weft_schedule_clear(struct weft_schedule *schedule);
void weft_schedule_destroy(struct weft_schedule *schedule);

static inline bool weft_coll_reduces(enum fi_collective_op coll)
{
	return coll == FI_ALLREDUCE || coll == FI_REDUCE_SCATTER ||
	       coll == FI_REDUCE;
}

static inline bool weft_coll_has_root(enum fi_collective_op coll)
{
	return coll == FI_BROADCAST || coll == FI_REDUCE ||
	       coll == FI_SCATTER || coll == FI_GATHER;
}

/* How many blocks a member's input and its result have. */
void weft_coll_blocks(enum fi_collective_op coll, size_t members, bool is_root,
		      size_t *in, size_t *out);

/* In reduce.c.  `to` may be either operand. */
void weft_reduce(enum fi_datatype datatype, enum fi_op op, void *to,
		 const void *first, const void *second, size_t length);

#endif
