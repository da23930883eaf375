/* Every operation on every datatype, against the reference. */
#include <stdio.h>

#include "common.h"
#include "reference.h"

enum {
	TYPES = FI_UINT128 + 1,
	OPS = FI_MSWAP + 1,
	ELEMENTS = 12,
	CELL = (ELEMENTS + 1) * 32, /* each pair's part of the region */
};

struct trial {
	enum fi_datatype type;
	enum fi_op op;
	size_t count;
	size_t offset;
	struct number target[ELEMENTS];
	struct number operand[ELEMENTS];
	struct number compare[ELEMENTS];
	struct op *posted;
};

static bool belongs(enum op_kind kind, enum fi_op op)
{
	if (kind == OP_COMPARE)
		return op >= FI_CSWAP;
	return op < FI_CSWAP && (kind == OP_FETCH || op != FI_ATOMIC_READ);
}

static void name_pair(enum fi_datatype type, enum fi_op op)
{
	char names[2][32];

	test_note("%s on %s", fi_tostr_r(names[0], 32, &op, FI_TYPE_ATOMIC_OP),
		  fi_tostr_r(names[1], 32, &type, FI_TYPE_ATOMIC_TYPE));
}

static int validity(struct node *node, enum op_kind kind, enum fi_datatype type,
		    enum fi_op op, size_t *count)
{
	name_pair(type, op);
	return (kind == OP_ATOMIC ? fi_atomicvalid
		: kind == OP_FETCH
			? fi_fetch_atomicvalid
			: fi_compare_atomicvalid)(node->ep, type, op, count);
}

static char *store_all(const struct trial *trial, const struct number *values,
		       char *buffer)
{
	for (size_t i = 0; i < trial->count; i++)
		reference_store(trial->type, values[i],
				buffer + i * datatype_size(trial->type));
	return buffer;
}

static void check_all(const struct trial *trial, const char *buffer,
		      bool applied)
{
	size_t size = datatype_size(trial->type);

	name_pair(trial->type, trial->op);
	for (size_t i = 0; i < trial->count; i++) {
		struct number found =
			reference_load(trial->type, buffer + i * size);
		struct number wanted = reference_apply(
			trial->type, applied ? trial->op : FI_ATOMIC_READ,
			trial->target[i], trial->operand[i], trial->compare[i]);

		if (!reference_equal(found, wanted))
			test_fail("element %zu of the %s is %#llx or %Lg, not "
				  "%#llx or %Lg",
				  i, applied ? "target" : "result",
				  (unsigned long long)found.bits,
				  creall(found.real),
				  (unsigned long long)wanted.bits,
				  creall(wanted.real));
	}
	buffer_check_blank(buffer + trial->count * size, size);
}

/* Every process draws the same trials. */
static size_t plan(struct node *node, enum op_kind kind, size_t count,
		   uint64_t *random, struct trial *trials)
{
	size_t planned = 0;

	for (size_t pair = 0; pair < TYPES * OPS; pair++) {
		struct trial *trial = &trials[planned];
		size_t most = 0;

		*trial = (struct trial){.type = pair / OPS,
					.op = pair % OPS,
					.count = count,
					.offset = pair * CELL};
		if (!belongs(kind, trial->op) ||
		    !reference_defined(trial->type, trial->op))
			continue;
		if (validity(node, kind, trial->type, trial->op, &most) ||
		    most < count) {
			CHECK(!test_options.weft);
			continue;
		}
		for (size_t i = 0; i < count; i++) {
			trial->target[i] =
				reference_sample(trial->type, random);
			trial->operand[i] =
				reference_sample(trial->type, random);
			trial->compare[i] =
				test_random(random, 3)
					? reference_sample(trial->type, random)
					: trial->target[i];
		}
		planned++;
	}
	return planned;
}

static void post_trial(struct node *node, enum op_kind kind,
		       const struct region *region, struct trial *trial)
{
	trial->posted = POST(
		node, kind, .peer = job_size - 1, .region = region,
		.offset = trial->offset, .datatype = trial->type,
		.atomic = trial->op,
		.len = trial->count * datatype_size(trial->type),
		.buf = store_all(trial, trial->operand, buffer_new(CELL)),
		.compare = store_all(trial, trial->compare, buffer_new(CELL)),
		.result = buffer_new(CELL));
}

static void sweep(struct node *node, enum op_kind kind)
{
	/* Single elements may take another path than arrays. */
	const size_t counts[] = {1, ELEMENTS, 1, 1};
	struct region *region = region_start(node, TYPES * OPS * CELL);
	struct trial *trials = test_alloc(TYPES * OPS * sizeof(*trials));
	uint64_t random = test_options.seed;

	for (size_t round = 0; round < COUNT_OF(counts); round++) {
		struct trial *end = trials + plan(node, kind, counts[round],
						  &random, trials);
		struct trial *t;

		CHECK(end > trials);
		buffer_clear(region->data, region->size);
		for (t = trials; t < end; t++)
			store_all(t, t->target, region->data + t->offset);
		job_barrier();
		for (t = trials; job_rank == 0 && t < end; t++)
			post_trial(node, kind, region, t);
		for (t = trials; job_rank == 0 && t < end; t++) {
			name_pair(t->type, t->op);
			WAIT(t->posted);
			if (kind != OP_ATOMIC)
				check_all(t, t->posted->result, false);
		}
		job_barrier();
		for (t = trials; job_rank == job_size - 1 && t < end; t++)
			check_all(t, region->data + t->offset, true);
	}
}

static struct node *start(void)
{
	return START(.caps = FI_ATOMIC, .tx_op_flags = FI_DELIVERY_COMPLETE);
}

TEST(atomic, write_matrix, 2)
{
	sweep(start(), OP_ATOMIC);
}

TEST(atomic, fetch_matrix, 2)
{
	sweep(start(), OP_FETCH);
}

TEST(atomic, compare_matrix, 2)
{
	sweep(start(), OP_COMPARE);
}

TEST(atomic, matrix_on_self, 1)
{
	struct node *node = start();

	for (enum op_kind kind = OP_ATOMIC; kind <= OP_COMPARE; kind++)
		sweep(node, kind);
}

static void check_query(struct node *node, enum op_kind kind,
			enum fi_datatype type, enum fi_op op)
{
	const uint64_t flags[] = {0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC};
	bool offered = type <= FI_UINT128 && op <= FI_MSWAP &&
		       belongs(kind, op) && reference_defined(type, op);
	struct fi_atomic_attr attr = {0};
	size_t count = 0;

	RETURNS(validity(node, kind, type, op, &count),
		offered ? 0 : -FI_EOPNOTSUPP);
	RETURNS(fi_query_atomic(node->domain, type, op, &attr,
				flags[kind - OP_ATOMIC]),
		offered ? 0 : -FI_EOPNOTSUPP);
	if (!offered)
		return;
	EQUAL(attr.count, count);
	EQUAL(attr.size, datatype_size(type));
}

/* The range includes values that later versions of libfabric define. */
TEST(atomic, queries, 1, .weft_only = true)
{
	struct node *node = start();

	for (enum op_kind kind = OP_ATOMIC; kind <= OP_COMPARE; kind++)
		for (int type = 0; type < TYPES + 8; type++)
			for (int op = 0; op < OPS + 4; op++)
				check_query(node, kind, type, op);
}
