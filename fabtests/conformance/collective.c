/* fi_collective(3).  fabtests/unit/schedule.c has larger groups, on several
 * hosts. */
#include <string.h>

#include "common.h"
#include "reference.h"

#define WORDS .datatype = FI_UINT64, .op = FI_SUM

/* Where a member's word lies in what it contributes. */
static uint64_t word_of(int rank, size_t index)
{
	return (uint64_t)(rank + 1) << 32 | index;
}

static uint64_t sum_of(size_t index)
{
	uint64_t sum = 0;

	for (int rank = 0; rank < job_size; rank++)
		sum += word_of(rank, index);
	return sum;
}

/* Word `index` of this member's result.  Those beyond it must stay 0. */
static uint64_t expected(const struct collective *call, size_t index)
{
	size_t count = call->count, own = (size_t)job_rank * count;
	int block = (int)(index / count);
	bool is_root = job_rank == call->root;

	switch (call->coll) {
	case FI_ALLTOALL:
		return word_of(block, own + index % count);
	case FI_ALLGATHER:
	case FI_GATHER:
		return is_root || call->coll == FI_ALLGATHER
			       ? word_of(block, index % count)
			       : 0;
	case FI_BROADCAST:
		return block ? 0 : word_of(call->root, index);
	case FI_SCATTER:
		return block ? 0 : word_of(call->root, own + index);
	case FI_REDUCE_SCATTER:
		return block ? 0 : sum_of(own + index);
	default:
		return !block && (is_root || call->coll == FI_ALLREDUCE)
			       ? sum_of(index)
			       : 0;
	}
}

static void check(const struct group *group, struct collective call)
{
	size_t count = (size_t)job_size * call.count, size = 8 * count;
	uint64_t *words = test_alloc(size);

	test_note("collective %d of %zu words", call.coll, call.count);
	for (size_t i = 0; i < count; i++)
		words[i] = word_of(job_rank, i);
	call.in = buffer_copy_of(words, size);
	call.out = buffer_new(size + GUARD);
	if (call.coll == FI_BROADCAST && job_rank == call.root)
		buffer_store(call.out, words, 8 * call.count);
	op_wait(group_post(group, &call));
	buffer_load(call.out, words, size);
	for (size_t i = 0; i < count; i++)
		EQUAL(words[i], expected(&call, i));
	buffer_check_blank((char *)call.out + size, GUARD);
}

static void check_all(const struct group *group, size_t count)
{
	for (int coll = FI_BROADCAST; coll <= FI_GATHER; coll++)
		check(group, (struct collective){coll, WORDS, count,
						 .root = coll % job_size});
}

static struct group *start_group(void)
{
	return group_join(START(.caps = FI_TAGGED | FI_COLLECTIVE), NULL, 0);
}

TEST(collective, alone, 1)
{
	struct group *group = start_group();

	WAIT(COLLECTIVE(group, FI_BARRIER));
	check_all(group, 3);
}

TEST(collective, every_operation, 3)
{
	struct group *group = start_group();

	check_all(group, 1);
	check_all(group, 100);
	check_all(group, 9001);
}

/* Reductions go by the rules of fi_atomic(3). */
TEST(collective, every_reduction, 2)
{
	struct group *group = start_group();
	uint64_t random = test_options.seed;
	int pairings = 0;

	for (int type = 0; type <= FI_UINT128; type++)
		for (int op = FI_MIN; op <= FI_BXOR; op++) {
			struct fi_collective_attr attr = {op, type, .mode = 0};
			struct number numbers[2];
			char *in = buffer_new(32), *out = buffer_new(32);

			test_note("datatype %d, operation %d", type, op);
			if (fi_query_collective(group->node->domain,
						FI_ALLREDUCE, &attr, 0)) {
				CHECK(!test_options.weft ||
				      !reference_defined(type, op));
				continue;
			}
			EQUAL(attr.datatype_attr.size, datatype_size(type));
			for (int rank = 0; rank < 2; rank++)
				numbers[rank] = reference_sample(type, &random);
			reference_store(type, numbers[job_rank], in);
			WAIT(COLLECTIVE(group, FI_ALLREDUCE, type, op, 1,
					.in = in, .out = out));
			CHECK(reference_equal(
				reference_load(type, out),
				reference_apply(type, op, numbers[0],
						numbers[1], numbers[1])));
			pairings++;
		}
	CHECK(pairings);
}

/* The sum of these depends on its order, and each member is late in turn. */
TEST(collective, same_bits, 3, .weft_only = true)
{
	const double terms[] = {1e16, 1.0, -1e16};
	struct group *group = start_group();
	char *in = buffer_copy_of(&terms[job_rank], 8), *out = buffer_new(8);
	uint64_t sums[3], all[3][3];

	for (int late = 0; late < 3; late++) {
		if (job_rank == late)
			node_linger(group->node, SETTLE / 4);
		WAIT(COLLECTIVE(group, FI_ALLREDUCE, FI_DOUBLE, FI_SUM, 1,
				.in = in, .out = out));
		sums[late] = buffer_word(out);
	}
	job_gather(sums, sizeof(sums), all);
	for (int i = 0; i < 9; i++)
		EQUAL(all[i / 3][i % 3], sums[0]);
}

/* The same call with new data each time, now and then with another between or
 * behind. */
TEST(collective, repeated, 3)
{
	struct group *group = start_group();
	struct collective call = {FI_ALLREDUCE, WORDS, 1, .in = buffer_new(8),
				  .out = buffer_new(8)};

	for (uint64_t i = 0; i < 30; i++) {
		struct op *op;

		call.op = i % 10 == 9 ? FI_MAX : FI_SUM;
		buffer_store(call.in, &(uint64_t){i + (uint64_t)job_rank}, 8);
		op = group_post(group, &call);
		if (i % 7 == 6)
			WAIT(COLLECTIVE(group, FI_BARRIER));
		WAIT(op);
		EQUAL(buffer_word(call.out),
		      call.op == FI_MAX ? i + 2 : 3 * i + 3);
	}
}

TEST(collective, barrier_waits_for_all, 3)
{
	struct group *group = start_group();
	struct op *barrier =
		job_rank == 1 ? NULL : COLLECTIVE(group, FI_BARRIER);

	node_linger(group->node, SETTLE);
	op_collect(group->node);
	CHECK(!barrier || !barrier->done);
	job_barrier();
	WAIT(barrier ? barrier : COLLECTIVE(group, FI_BARRIER));
}

/* Two groups of the same members, and the application's own messages. */
TEST(collective, many_at_once, 2)
{
	enum {
		COUNT = 20
	};
	struct group *first = start_group();
	struct group *groups[] = {first, group_join(first->node, NULL, 0)};
	struct op *wildcard = POST(first->node, OP_TRECV, .ignore = UINT64_MAX);
	struct op *ops[2 * COUNT];
	char *words[2 * COUNT];

	for (int n = 0; n < 2 * COUNT; n++) {
		int i = (n + job_rank * COUNT) % (2 * COUNT);

		words[i] = buffer_of_word((uint64_t)i + (uint64_t)job_rank);
		ops[i] = COLLECTIVE(groups[i / COUNT], FI_ALLREDUCE, WORDS, 1,
				    .in = words[i], .out = words[i]);
	}
	for (int i = 0; i < 2 * COUNT; i++) {
		WAIT(ops[i]);
		EQUAL(buffer_word(words[i]), 2 * i + 1);
	}
	op_cancel(wildcard);
	EQUAL(op_status(wildcard), FI_ECANCELED);
}

/* A member's place is its place in the set.  Rank 1 joins without being in it.
 */
TEST(collective, of_a_subset, 3)
{
	struct group *world = start_group();
	struct group *pair = group_join(world->node, (int[]){2, 0}, 2);
	char *out = buffer_new(16);

	if (job_rank != 1) {
		WAIT(COLLECTIVE(pair, FI_ALLGATHER, WORDS, 1,
				.in = buffer_of_word(10 + (uint64_t)job_rank),
				.out = out));
		EQUAL(buffer_word(out), 12);
		EQUAL(buffer_word(out + 8), 10);
	}
	WAIT(COLLECTIVE(world, FI_BARRIER));
}

TEST(collective, on_the_address_of_a_set, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_COLLECTIVE, .counted = FI_WRITE);
	struct group group = {node, .set = group_set(node, NULL, 0)};

	OK(fi_av_set_addr(group.set, &group.address));
	check(&group, (struct collective){FI_ALLREDUCE, WORDS, .count = 5});
	node_await_count(node, node_counter(node, FI_WRITE), 1);
}

TEST(collective, vectors, 2, .weft_only = true)
{
	struct group *group = start_group();
	struct fi_ioc in[] = {{buffer_of_word(1), 1}, {buffer_of_word(20), 1}};
	struct fi_ioc out[] = {{buffer_new(8), 1}, {buffer_new(8), 1}};
	struct op *op = test_alloc(sizeof(*op));
	struct fi_msg_collective msg = {
		in,	   NULL,   2, group->address, 0, FI_ALLREDUCE,
		FI_UINT64, FI_SUM, op};
	struct fid_ep *ep = group->node->ep;

	*op = (struct op){
		.kind = OP_COLLECTIVE, .node = group->node, .peer = OTHER};
	OK(ep->collective->msg(ep, &msg, out, NULL, 2, FI_COMPLETION));
	WAIT(op);
	EQUAL(buffer_word(out[0].addr), 2);
	EQUAL(buffer_word(out[1].addr), 40);
}

TEST(collective, on_contexts, 2, .weft_only = true)
{
	struct node *scalable =
		START(.caps = FI_COLLECTIVE | FI_MSG, .contexts = 2);

	check_all(group_join(node_context(scalable, 1), NULL, 0), 2);
}

TEST(collective, refused, 2, .weft_only = true)
{
	struct group *group = start_group(), stray = *group;
	struct collective call = {
		FI_ALLREDUCE,	     FI_DOUBLE,		  FI_BXOR, 1,
		.in = buffer_new(8), .out = buffer_new(8)};

	RETURNS(group_call(group, &call, NULL), -FI_EOPNOTSUPP);
	call.op = FI_SUM;
	stray.address = group->node->peer[0];
	RETURNS(group_call(&stray, &call, NULL), -FI_EINVAL);
	call.count = SIZE_MAX / 2;
	RETURNS(group_call(group, &call, NULL), -FI_EMSGSIZE);
	call.count = 1;
	call.out = NULL;
	RETURNS(group_call(group, &call, NULL), -FI_EINVAL);
	WAIT(COLLECTIVE(group, FI_BARRIER));
}

TEST(collective, different_calls, 3, .weft_only = true)
{
	struct group *group = start_group();
	struct op *op = COLLECTIVE(group, FI_ALLREDUCE, FI_UINT64,
				   job_rank == 2 ? FI_MAX : FI_SUM, 1,
				   .in = buffer_new(8), .out = buffer_new(8));

	EQUAL(op_status(op), FI_EINVAL);
	EQUAL(op_status(COLLECTIVE(group, FI_BARRIER)), FI_EINVAL);
	job_barrier();
	WAIT(COLLECTIVE(group_join(group->node, NULL, 0), FI_BARRIER));
}

/* Rank 2 gives up an operation that rank 1 has not begun. */
TEST(collective, closed_with_work_pending, 3, .weft_only = true)
{
	struct group *group = start_group();
	struct collective call = {FI_ALLREDUCE, WORDS, LARGE / 8,
				  .in = buffer_new(LARGE),
				  .out = buffer_new(LARGE)};
	struct op *op = job_rank == 1 ? NULL : group_post(group, &call);

	job_barrier();
	if (job_rank == 2)
		test_close(&group->mc->fid);
	job_barrier();
	EQUAL(op_status(op ? op : group_post(group, &call)),
	      job_rank == 2 ? FI_ECANCELED : FI_ECONNABORTED);
}

TEST(collective, endpoint_closes, 3, .weft_only = true)
{
	struct group *group = start_group();
	struct op *barrier =
		job_rank == 1 ? NULL : COLLECTIVE(group, FI_BARRIER);

	group->node->expects_loss = true;
	job_barrier();
	if (job_rank == 1)
		test_close(&group->node->ep->fid);
	else
		CHECK(op_status(barrier));
}

/* Names by socket address, and a first join that rank 0 gives up. */
TEST(collective, joined_again_after_a_failure, 3, .weft_only = true)
{
	struct node *node =
		START(.caps = FI_COLLECTIVE, .addr_format = FI_SOCKADDR);

	if (job_rank == 0)
		test_close(&group_open(node, NULL, 0)->mc->fid);
	job_barrier();
	if (job_rank) {
		group_open(node, NULL, 0);
		event_expect_error(node, FI_ECONNABORTED);
	}
	check_all(group_join(node, NULL, 0), 2);
}

TEST(collective, closing_ends_a_set_and_an_event, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_COLLECTIVE);
	struct group by_set = {node, .set = group_set(node, NULL, 0)};
	struct op *barrier;
	struct event event;

	test_close(&group_open(node, &job_rank, 1)->mc->fid);
	CHECK(!event_poll(node, &event));
	OK(fi_av_set_addr(by_set.set, &by_set.address));
	WAIT(COLLECTIVE(&by_set, FI_BARRIER));
	barrier = job_rank ? NULL : COLLECTIVE(&by_set, FI_BARRIER);
	job_barrier();
	test_close(&by_set.set->fid);
	CHECK(!barrier || op_status(barrier) == FI_ECANCELED);
	job_barrier();
}
