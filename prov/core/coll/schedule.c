/*
 * Most collectives go up team.h's tree and come down again, with data one way
 * or both.  A barrier or all-reduce goes up within each host only, and the
 * hosts' leaders exchange by recursive doubling; on a single host, all members
 * do, with short operands eight at a time.
 *
 * Operands are always combined in the order of the tree, never in that of their
 * arrival, so a reduction has the same bits every time and for every member.
 */
#include "coll/schedule.h"

enum {
	/* From here an all-reduce moves each byte twice, not once a round. */
	HALVING_MIN = 16 << 10,
	/* Up to here an all-to-all takes logarithmic rounds, and moves each
	 * byte in half of them. */
	BRUCK_MAX = 256,
	PAIRS_AT_ONCE = 16,
	/* On one host, so many members exchange short operands in one round. */
	RADIX = 8,
	RADIX_BLOCK_MAX = WEFT_SCRATCH_SMALL / RADIX,
};

struct plan {
	struct weft_schedule *schedule;
	const struct weft_team *team;
	const struct weft_coll_shape *shape;
	size_t block; /* bytes */
	struct weft_tree tree;
};

static WEFT_NOINLINE bool grow(struct weft_schedule *schedule)
{
	size_t room = weft_max(2 * schedule->room, 16);
	struct weft_step *steps =
		reallocarray(schedule->steps, room, sizeof(*steps));

	schedule->failed |= !steps;
	if (steps) {
		schedule->steps = steps;
		schedule->room = room;
	}
	return steps;
}

WEFT_INLINE void add(struct plan *plan, struct weft_step step)
{
	struct weft_schedule *schedule = plan->schedule;

	assert(schedule->steps || !schedule->room);
	if (likely(schedule->count < schedule->room) || grow(schedule))
		schedule->steps[schedule->count++] = step;
}

static void add_send(struct plan *plan, uint32_t rank, const char *from,
		     size_t length)
{
	add(plan,
	    (struct weft_step){WEFT_STEP_SEND, rank, length, .from = from});
}

static void add_recv(struct plan *plan, uint32_t rank, char *to, size_t length)
{
	add(plan, (struct weft_step){WEFT_STEP_RECV, rank, length, .to = to});
}

static void add_wait(struct plan *plan)
{
	add(plan, (struct weft_step){.kind = WEFT_STEP_WAIT});
}

/* Joins it to the last step, if that is a copy which it continues. */
static void add_copy(struct plan *plan, char *to, const char *from,
		     size_t length)
{
	struct weft_schedule *schedule = plan->schedule;
	struct weft_step *last =
		schedule->count ? &schedule->steps[schedule->count - 1] : NULL;

	if (!length || to == from)
		return;
	if (last && last->kind == WEFT_STEP_COPY &&
	    last->to + last->length == to && last->from + last->length == from)
		last->length += length;
	else
		add(plan, (struct weft_step){WEFT_STEP_COPY, 0, length, to,
					     .from = from});
}

static void add_reduce(struct plan *plan, char *to, const char *first,
		       const char *second, size_t length)
{
	if (length)
		add(plan, (struct weft_step){WEFT_STEP_REDUCE, 0, length, to,
					     first, .second = second});
}

/* NULL without memory, and then the schedule has failed. */
static char *scratch(struct plan *plan, size_t length)
{
	struct weft_schedule *schedule = plan->schedule;
	char *memory = schedule->small + schedule->small_used;

	if (length <= sizeof(schedule->small) - schedule->small_used) {
		schedule->small_used += (length + 15) & ~(size_t)15;
		return memory;
	}
	assert(schedule->scratch_count < WEFT_SCRATCH_MAX);
	memory = schedule->scratch[schedule->scratch_count++] = malloc(length);
	schedule->failed |= !memory;
	return memory;
}

static bool is_root(const struct plan *plan)
{
	return plan->tree.parent == WEFT_NOBODY;
}

/* Combines `own` with what the first `count` children send, in `sum`.  Returns
 * where the result is. */
static const char *collect(struct plan *plan, uint32_t count, const char *own,
			   char *sum, size_t length)
{
	char *theirs = count ? scratch(plan, length) : NULL;

	for (uint32_t i = 0; i < count; i++, own = sum) {
		add_recv(plan, plan->tree.children[i].rank, theirs, length);
		add_wait(plan);
		add_reduce(plan, sum, own, theirs, length);
	}
	return own;
}

/* The root gets the result in `out`.  With no data it only learns that all have
 * begun. */
static void reduce_up(struct plan *plan, const char *in, char *out,
		      size_t length)
{
	const struct weft_tree *tree = &plan->tree;
	char *sum = is_root(plan) || !tree->count ? out : scratch(plan, length);
	const char *result = collect(plan, tree->count, in, sum, length);

	if (is_root(plan))
		add_copy(plan, out, result, length);
	else
		add_send(plan, tree->parent, result, length);
}

/* The farthest first, since they have the most to pass on. */
static void send_down(struct plan *plan, uint32_t count, const char *data,
		      size_t length)
{
	while (count--)
		add_send(plan, plan->tree.children[count].rank, data, length);
}

/* The wait comes first too, since `data` may be what was sent up. */
static void await_parent(struct plan *plan, char *data, size_t length)
{
	if (length)
		add_wait(plan);
	add_recv(plan, plan->tree.parent, data, length);
	add_wait(plan);
}

static void broadcast_down(struct plan *plan, char *data, size_t length)
{
	if (!is_root(plan))
		await_parent(plan, data, length);
	send_down(plan, plan->tree.count, data, length);
}

static size_t place_of(const struct plan *plan, uint32_t turned)
{
	return weft_tree_rank(plan->team, plan->tree.root, turned) *
	       plan->block;
}

static void gather_up(struct plan *plan, const char *in, char *out)
{
	const struct weft_tree *tree = &plan->tree;
	size_t block = plan->block;
	char *all;

	if (!tree->count && !is_root(plan)) {
		add_send(plan, tree->parent, in, block);
		return;
	}
	all = scratch(plan, tree->span * block);
	if (!all)
		return;
	add_copy(plan, all, in, block);
	for (const struct weft_child *child = tree->children;
	     child < tree->children + tree->count; child++)
		add_recv(plan, child->rank, all + child->offset * block,
			 child->span * block);
	add_wait(plan);
	if (!is_root(plan))
		add_send(plan, tree->parent, all, tree->span * block);
	for (uint32_t i = 0; is_root(plan) && block && i < tree->span; i++)
		add_copy(plan, out + place_of(plan, i), all + i * block, block);
}

static void scatter_down(struct plan *plan, const char *in, char *out)
{
	const struct weft_tree *tree = &plan->tree;
	size_t block = plan->block;
	char *all;

	if (!tree->count && !is_root(plan)) {
		await_parent(plan, out, block);
		return;
	}
	all = scratch(plan, tree->span * block);
	if (!all)
		return;
	if (!is_root(plan))
		await_parent(plan, all, tree->span * block);
	for (uint32_t i = 0; is_root(plan) && block && i < tree->span; i++)
		add_copy(plan, all + i * block, in + place_of(plan, i), block);
	for (uint32_t i = tree->count; i--;)
		add_send(plan, tree->children[i].rank,
			 all + tree->children[i].offset * block,
			 tree->children[i].span * block);
	add_copy(plan, out, all, block);
}

/* Those who exchange: all members, or the hosts' leaders.  The first 2 *
 * `extra` pair off, so that a power of two is left. */
struct ring {
	uint32_t count, index, extra;
};

static uint32_t rank_in(const struct plan *plan, uint32_t index)
{
	const struct weft_team *team = plan->team;

	return team->rank_at[team->host_count > 1 ? team->host_start[index]
						  : index];
}

/* The rank of one of those who are left. */
static uint32_t partner_of(const struct plan *plan, const struct ring *ring,
			   uint32_t left)
{
	return rank_in(plan,
		       left < ring->extra ? 2 * left : left + ring->extra);
}

/* Swaps with a partner, and combines `length` bytes in the order of positions.
 */
WEFT_INLINE void swap_and_combine(struct plan *plan, uint32_t partner,
				  bool lower, const char *given,
				  size_t given_length, const char *kept,
				  char *to, char *theirs, size_t length)
{
	add_send(plan, partner, given, given_length);
	add_recv(plan, partner, theirs, length);
	add_wait(plan);
	add_reduce(plan, to, lower ? kept : theirs, lower ? theirs : kept,
		   length);
}

/* A reduce-scatter by recursive halving, and then an all-gather that undoes it.
 * Each round keeps one half of a range of `out`. */
static void halve(struct plan *plan, const struct ring *ring, uint32_t me,
		  const char *own, char *theirs)
{
	struct {
		size_t start, length;
	} halves[WEFT_CHILDREN_MAX][2];
	size_t start = 0, length = plan->block, size = plan->shape->size;
	char *out = plan->shape->out;
	uint32_t round = 0;

	for (; 1U << round < ring->count - ring->extra; round++, own = out) {
		size_t low = length / size / 2 * size;
		bool upper = me >> round & 1;

		halves[round][upper].start = start;
		halves[round][upper].length = low;
		halves[round][!upper].start = start + low;
		halves[round][!upper].length = length - low;
		start = halves[round][0].start;
		length = halves[round][0].length;
		swap_and_combine(plan, partner_of(plan, ring, me ^ 1U << round),
				 !upper, own + halves[round][1].start,
				 halves[round][1].length, own + start,
				 out + start, theirs, length);
	}
	while (round--) {
		uint32_t partner = partner_of(plan, ring, me ^ 1U << round);

		add_send(plan, partner, out + halves[round][0].start,
			 halves[round][0].length);
		add_recv(plan, partner, out + halves[round][1].start,
			 halves[round][1].length);
		add_wait(plan);
	}
}

/* One round among `count` of those who are left, `stride` apart.  `slots` has a
 * block for each. */
static void exchange_with_all(struct plan *plan, const struct ring *ring,
			      uint32_t me, uint32_t stride, uint32_t count,
			      const char *own, char *slots)
{
	uint32_t own_index = me / stride % count,
		 first = me - own_index * stride;
	size_t length = plan->block;
	const char *sum = own_index ? slots : own;

	for (uint32_t i = 1; i < count; i++)
		add_send(plan,
			 partner_of(plan, ring,
				    first + (own_index + i) % count * stride),
			 own, length);
	for (uint32_t i = 0; i < count; i++)
		if (i != own_index)
			add_recv(plan,
				 partner_of(plan, ring, first + i * stride),
				 slots + i * length, length);
	add_wait(plan);
	for (uint32_t i = 1; i < count; i++, sum = slots)
		add_reduce(plan, i + 1 < count ? slots : plan->shape->out, sum,
			   i == own_index ? own : slots + i * length, length);
}

/* Leaves the result in shape->out. */
static void exchange(struct plan *plan, struct ring ring, const char *own)
{
	size_t length = plan->block;
	uint32_t radix =
		plan->team->host_count == 1 && length <= RADIX_BLOCK_MAX ? RADIX
									 : 2;
	uint32_t left = ring.count <= radix
				? ring.count
				: 1U << (31 - __builtin_clz(ring.count)),
		 me;
	char *out = plan->shape->out, *theirs;
	bool pairs;

	ring.extra = ring.count - left;
	pairs = ring.index < 2 * ring.extra;
	if (pairs && ring.index % 2) {
		plan->tree.parent = rank_in(plan, ring.index - 1);
		add_send(plan, plan->tree.parent, own, length);
		await_parent(plan, out, length);
		return;
	}
	theirs = scratch(plan, length < HALVING_MIN ? radix * length : length);
	if (!theirs)
		return;
	me = pairs ? ring.index / 2 : ring.index - ring.extra;
	if (pairs) {
		add_recv(plan, rank_in(plan, ring.index + 1), theirs, length);
		add_wait(plan);
		add_reduce(plan, out, own, theirs, length);
		own = out;
	}
	if (left == 1)
		add_copy(plan, out, own, length);
	else if (length >= HALVING_MIN)
		halve(plan, &ring, me, own, theirs);
	for (uint32_t stride = 1; length < HALVING_MIN && stride < left;
	     stride *= radix, own = out)
		exchange_with_all(plan, &ring, me, stride,
				  (uint32_t)weft_min(radix, left / stride), own,
				  theirs);
	if (pairs)
		add_send(plan, rank_in(plan, ring.index + 1), out, length);
}

static void allreduce(struct plan *plan)
{
	const struct weft_coll_shape *shape = plan->shape;
	const struct weft_team *team = plan->team;
	const struct weft_tree *tree = &plan->tree;
	const char *own;

	if (team->host_count == 1) {
		exchange(plan, (struct ring){team->size, team->rank, 0},
			 shape->in);
		return;
	}
	weft_tree_make(team, 0, &plan->tree);
	own = collect(plan, tree->local_count, shape->in, shape->out,
		      plan->block);
	if (tree->leads) {
		exchange(plan,
			 (struct ring){team->host_count,
				       team->host_of[team->rank], 0},
			 own);
	} else {
		add_send(plan, tree->parent, own, plan->block);
		await_parent(plan, shape->out, plan->block);
	}
	send_down(plan, tree->local_count, shape->out, plan->block);
}

/* Copies between the blocks whose index has the bit `step`, and a packed run of
 * them.  Returns that run's length. */
static size_t pack(struct plan *plan, char *blocks, char *packed, uint32_t step,
		   bool unpack)
{
	size_t size = plan->team->size, length = 0;

	for (size_t i = step; i < size; i += 2 * (size_t)step) {
		size_t run = weft_min(step, size - i) * plan->block;
		char *place = blocks + i * plan->block;

		add_copy(plan, unpack ? place : packed + length,
			 unpack ? packed + length : place, run);
		length += run;
	}
	return length;
}

/* Bruck's algorithm: block i is to travel i ranks on, and does so bit by bit.
 */
static void alltoall_in_rounds(struct plan *plan)
{
	uint32_t size = plan->team->size, rank = plan->team->rank;
	size_t block = plan->block, whole = size * block;
	char *blocks = scratch(plan, whole), *sent = scratch(plan, whole);
	char *received = scratch(plan, whole);

	if (plan->schedule->failed)
		return;
	for (uint32_t i = 0; block && i < size; i++)
		add_copy(plan, blocks + i * block,
			 plan->shape->in + (rank + i) % size * block, block);
	for (uint32_t step = 1; step < size; step *= 2) {
		size_t length = pack(plan, blocks, sent, step, false);

		add_send(plan, (rank + step) % size, sent, length);
		add_recv(plan, (rank + size - step) % size, received, length);
		add_wait(plan);
		pack(plan, blocks, received, step, true);
	}
	for (uint32_t i = 0; block && i < size; i++)
		add_copy(plan,
			 plan->shape->out + (rank + size - i) % size * block,
			 blocks + i * block, block);
}

static void alltoall_in_pairs(struct plan *plan)
{
	uint32_t size = plan->team->size, rank = plan->team->rank;
	const char *in = plan->shape->in;
	char *out = plan->shape->out;
	size_t block = plan->block;

	if (in == out) {
		char *copy = scratch(plan, size * block);

		if (!copy)
			return;
		add_copy(plan, copy, in, size * block);
		in = copy;
	}
	add_copy(plan, out + rank * block, in + rank * block, block);
	for (uint32_t i = 1; i < size; i++) {
		uint32_t to = (rank + i) % size,
			 from = (rank + size - i) % size;

		add_recv(plan, from, out + from * block, block);
		add_send(plan, to, in + to * block, block);
		if (!(i % PAIRS_AT_ONCE))
			add_wait(plan);
	}
}

static void up_and_down(struct plan *plan)
{
	const struct weft_coll_shape *shape = plan->shape;
	size_t block = plan->block, whole = plan->team->size * block;
	enum fi_collective_op coll = shape->coll;
	const char *in = shape->in;

	weft_tree_make(plan->team, weft_coll_has_root(coll) ? shape->root : 0,
		       &plan->tree);
	if (coll == FI_GATHER || coll == FI_ALLGATHER) {
		gather_up(plan, in, shape->out);
	} else if (coll == FI_REDUCE_SCATTER) {
		char *sum = is_root(plan) ? scratch(plan, whole) : NULL;

		reduce_up(plan, in, sum, whole);
		in = sum;
	} else {
		reduce_up(plan, in, shape->out, coll == FI_REDUCE ? block : 0);
	}
	if (plan->schedule->failed)
		return;
	if (coll == FI_SCATTER || coll == FI_REDUCE_SCATTER)
		scatter_down(plan, in, shape->out);
	else if (coll == FI_BROADCAST && is_root(plan))
		send_down(plan, plan->tree.count, in, block);
	else
		broadcast_down(plan, shape->out,
			       coll == FI_ALLGATHER   ? whole
			       : coll == FI_BROADCAST ? block
						      : 0);
}

int weft_schedule_make(struct weft_schedule *schedule,
		       const struct weft_team *team,
		       const struct weft_coll_shape *shape)
{
	struct plan plan; /* not zeroed: a barrier on one host needs no tree */

	plan.schedule = schedule;
	plan.team = team;
	plan.shape = shape;
	plan.block = shape->count * shape->size;
	if (shape->coll == FI_BARRIER || shape->coll == FI_ALLREDUCE)
		allreduce(&plan);
	else if (shape->coll != FI_ALLTOALL)
		up_and_down(&plan);
	else if (plan.block <= BRUCK_MAX)
		alltoall_in_rounds(&plan);
	else
		alltoall_in_pairs(&plan);
	if (schedule->count &&
	    schedule->steps[schedule->count - 1].kind == WEFT_STEP_WAIT)
		schedule->count--;
	schedule->transfers_end = schedule->count;
	while (schedule->transfers_end &&
	       schedule->steps[schedule->transfers_end - 1].kind >
		       WEFT_STEP_RECV)
		schedule->transfers_end--;
	return schedule->failed ? -FI_ENOMEM : 0;
}

void weft_schedule_clear(struct weft_schedule *schedule)
{
	while (schedule->scratch_count)
		free(schedule->scratch[--schedule->scratch_count]);
	schedule->count = schedule->small_used = 0;
	schedule->failed = false;
}

void weft_schedule_destroy(struct weft_schedule *schedule)
{
	weft_schedule_clear(schedule);
	free(schedule->steps);
}

void weft_coll_blocks(enum fi_collective_op coll, size_t members, bool is_root,
		      size_t *in, size_t *out)
{
	*in = *out = coll != FI_BARRIER;
	if (coll == FI_ALLTOALL || coll == FI_REDUCE_SCATTER ||
	    coll == FI_SCATTER)
		*in = members;
	if (coll == FI_ALLTOALL || coll == FI_ALLGATHER || coll == FI_GATHER)
		*out = members;
	if (!is_root && (coll == FI_BROADCAST || coll == FI_SCATTER))
		*in = 0;
	if (is_root ? coll == FI_BROADCAST
		    : coll == FI_REDUCE || coll == FI_GATHER)
		*out = 0;
}
