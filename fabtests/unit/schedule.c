/*
 * Runs all members' schedules in one process, with made-up hosts.  A send is
 * read only when its receive is met, as a rendezvous is, so a buffer that is
 * changed too soon shows in the result, and a missing receive as a deadlock.
 */
#include "coll/schedule.h"

#include "unit.h"

enum {
	MEMBERS_MAX = 40,
};

struct member {
	struct weft_team team;
	struct weft_schedule schedule;
	struct weft_coll_shape shape;
	size_t first, next; /* the steps that may be under way */
	uint64_t *in, *out;
	uint64_t heard;	    /* a bit for each member known to have begun */
	unsigned int depth; /* the longest chain of messages so far */
};

static struct member members[MEMBERS_MAX];
static size_t between_hosts; /* messages */

static bool is_pending(const struct weft_step *step)
{
	return step->kind <= WEFT_STEP_RECV && step->rank != WEFT_NOBODY;
}

static struct weft_step *oldest(struct member *member, enum weft_step_kind kind,
				uint32_t rank)
{
	for (size_t i = member->first; i < member->next; i++)
		if (member->schedule.steps[i].kind == kind &&
		    member->schedule.steps[i].rank == rank)
			return &member->schedule.steps[i];
	return NULL;
}

/* What a member knew when it posted a step. */
struct stamp {
	uint64_t heard;
	unsigned int depth;
};

static struct stamp *stamps[MEMBERS_MAX];

static bool deliver(uint32_t from, uint32_t to)
{
	struct member *sender = &members[from], *receiver = &members[to];
	struct weft_step *send = oldest(sender, WEFT_STEP_SEND, to);
	struct weft_step *recv =
		send ? oldest(receiver, WEFT_STEP_RECV, from) : NULL;
	const struct stamp *stamp;

	if (!recv)
		return false;
	assert_int_equal(send->length, recv->length);
	if (send->length)
		memcpy(recv->to, send->from, send->length);
	stamp = &stamps[from][send - sender->schedule.steps];
	receiver->heard |= stamp->heard;
	receiver->depth =
		(unsigned int)weft_max(receiver->depth, stamp->depth + 1);
	between_hosts += sender->team.host_of[from] != sender->team.host_of[to];
	send->rank = recv->rank = WEFT_NOBODY;
	return true;
}

static bool advance(uint32_t rank)
{
	struct member *member = &members[rank];
	struct weft_step *steps = member->schedule.steps;
	size_t before = member->next;

	for (; member->next < member->schedule.count; member->next++) {
		const struct weft_step *step = &steps[member->next];

		while (member->first < member->next &&
		       !is_pending(&steps[member->first]))
			member->first++;
		if (step->kind == WEFT_STEP_WAIT &&
		    member->first < member->next)
			break;
		if (step->kind == WEFT_STEP_COPY)
			memmove(step->to, step->from, step->length);
		if (step->kind == WEFT_STEP_REDUCE)
			weft_reduce(member->shape.datatype, FI_SUM, step->to,
				    step->from, step->second, step->length);
		stamps[rank][member->next] =
			(struct stamp){member->heard, member->depth};
	}
	return member->next > before;
}

static uint64_t word_of(uint32_t rank, size_t index)
{
	return (rank + UINT64_C(1)) * 0x9e3779b97f4a7c15 * (2 * index + 1);
}

static void prepare(uint32_t rank, uint32_t size, const uint64_t *hosts,
		    struct weft_coll_shape shape)
{
	struct member *member = &members[rank];
	size_t in, out;

	weft_coll_blocks(shape.coll, size, rank == shape.root, &in, &out);
	*member = (struct member){.in = calloc(in * shape.count + 1, 8),
				  .out = calloc(out * shape.count + 1, 8),
				  .heard = UINT64_C(1) << rank};
	for (size_t i = 0; i < in * shape.count; i++) {
		double term = (double)(int64_t)word_of(rank, i) / (rank + 3);

		member->in[i] = word_of(rank, i);
		if (shape.datatype == FI_DOUBLE)
			memcpy(&member->in[i], &term, sizeof(term));
	}
	shape.in = in ? (char *)member->in : NULL;
	shape.out = out ? (char *)member->out : NULL;
	member->shape = shape;
	assert_int_equal(weft_team_set(&member->team, size, rank, hosts), 0);
	assert_int_equal(weft_schedule_make(&member->schedule, &member->team,
					    &member->shape),
			 0);
	stamps[rank] = calloc(member->schedule.count + 1, sizeof(**stamps));
}

static void run(uint32_t size, const uint64_t *hosts,
		struct weft_coll_shape shape)
{
	between_hosts = 0;
	shape.size = 8;
	for (uint32_t rank = 0; rank < size; rank++)
		prepare(rank, size, hosts, shape);
	for (bool moved = true; moved;) {
		moved = false;
		for (uint32_t rank = 0; rank < size; rank++) {
			moved |= advance(rank);
			for (uint32_t to = 0; to < size; to++)
				moved |= deliver(rank, to);
		}
	}
	for (struct member *member = members; member < members + size;
	     member++) {
		assert_int_equal(member->next, member->schedule.count);
		for (size_t i = 0; i < member->next; i++)
			assert_false(is_pending(&member->schedule.steps[i]));
		/* None ends before all have begun. */
		assert_int_equal(member->heard, (UINT64_C(1) << size) - 1);
	}
}

static void finish(uint32_t size)
{
	for (uint32_t rank = 0; rank < size; rank++) {
		weft_schedule_destroy(&members[rank].schedule);
		weft_team_destroy(&members[rank].team);
		free(members[rank].in);
		free(members[rank].out);
		free(stamps[rank]);
	}
}

static uint64_t expected(const struct weft_coll_shape *shape, uint32_t size,
			 uint32_t rank, size_t index)
{
	enum fi_collective_op coll = shape->coll;
	bool scatters = coll == FI_ALLTOALL || coll == FI_SCATTER ||
			coll == FI_REDUCE_SCATTER;
	size_t source =
		index % shape->count + (scatters ? rank * shape->count : 0);
	uint64_t sum = 0;

	if (coll == FI_BROADCAST || coll == FI_SCATTER)
		return word_of(shape->root, source);
	if (!weft_coll_reduces(coll))
		return word_of((uint32_t)(index / shape->count), source);
	for (uint32_t each = 0; each < size; each++)
		sum += word_of(each, source);
	return sum;
}

static void check(uint32_t size, const uint64_t *hosts,
		  struct weft_coll_shape shape)
{
	run(size, hosts, shape);
	for (uint32_t rank = 0; rank < size; rank++) {
		size_t in, out;

		weft_coll_blocks(shape.coll, size, rank == shape.root, &in,
				 &out);
		for (size_t i = 0; i < out * shape.count; i++)
			assert_true(members[rank].out[i] ==
				    expected(&shape, size, rank, i));
	}
	finish(size);
}

/* One host, a host each, blocks of ranks, and ranks dealt round unevenly. */
static void place(uint64_t *hosts, int layout)
{
	for (uint64_t rank = 0; rank < MEMBERS_MAX; rank++)
		hosts[rank] = (uint64_t[]){7, 99 - rank, rank / 4,
					   rank * rank % 7}[layout];
}

static void results_are_right(void **state)
{
	static const uint32_t sizes[] = {1, 2, 3,  4,  5,  6,
					 7, 8, 11, 16, 21, 37};
	uint64_t hosts[MEMBERS_MAX];

	for (int layout = 0; layout < 4; layout++)
		for (const uint32_t *size = sizes;
		     size < sizes + weft_count(sizes); size++) {
			place(hosts, layout);
			for (int coll = FI_BARRIER; coll <= FI_GATHER; coll++)
				for (uint32_t i = 0; i < 3; i++)
					check(*size, hosts,
					      (struct weft_coll_shape){
						      coll, FI_UINT64, FI_SUM,
						      coll == FI_BARRIER
							      ? 0
							      : (size_t[]){1, 3,
									   50}
									[i],
						      .root = weft_coll_has_root(
								      coll)
								      ? i *
										(*size -
										 1) /
										2
								      : 0});
			check(*size, hosts,
			      (struct weft_coll_shape){FI_ALLREDUCE, FI_UINT64,
						       FI_SUM, .count = 20001});
		}
}

static void members_get_the_same_bits(void **state)
{
	uint64_t hosts[MEMBERS_MAX];

	for (int i = 0; i < 8; i++) {
		size_t count = i % 2 ? 20001 : 9;

		place(hosts, i / 2);
		run(21, hosts,
		    (struct weft_coll_shape){FI_ALLREDUCE, FI_DOUBLE, FI_SUM,
					     .count = count});
		for (uint32_t rank = 1; rank < 21; rank++)
			assert_memory_equal(members[rank].out, members[0].out,
					    8 * count);
		finish(21);
	}
}

/* 32 members on 8 hosts: a tree has 5 levels, and 7 edges between hosts. */
static void rounds_are_logarithmic_and_hosts_come_first(void **state)
{
	uint64_t hosts[MEMBERS_MAX];

	for (uint64_t rank = 0; rank < 32; rank++)
		hosts[rank] = rank % 8;
	for (int coll = FI_BARRIER; coll <= FI_GATHER; coll++) {
		bool exchanges = coll == FI_BARRIER || coll == FI_ALLREDUCE;

		run(32, hosts,
		    (struct weft_coll_shape){coll, FI_UINT64, FI_SUM,
					     .count = coll != FI_BARRIER});
		for (uint32_t rank = 0; rank < 32; rank++)
			assert_in_range(members[rank].depth, 1, 2 * 5);
		if (coll != FI_ALLTOALL)
			assert_int_equal(between_hosts,
					 exchanges ? 8 * 3 : 2 * 7);
		finish(32);
	}
}

UNIT_MAIN(cmocka_unit_test(results_are_right),
	  cmocka_unit_test(members_get_the_same_bits),
	  cmocka_unit_test(rounds_are_logarithmic_and_hosts_come_first))
