/* Under FI_MR_HMEM only its descriptor says that a buffer is on a device.  Run
 * with --memory cuda: the stand-in's pointers crash whoever follows them. */
#include "common.h"

static const size_t sizes[] = {8, 12 * KIB, LONG};

struct side {
	struct node *node;
	struct region *own, *target;
	void *desc;
};

static struct side start_side(void)
{
	struct side side = {.node = START(.caps = FI_MSG | FI_TAGGED | FI_RMA |
						  FI_ATOMIC | FI_HMEM,
					  .mr_mode = FI_MR_HMEM)};

	CHECK(side.node->info->domain_attr->mr_mode & FI_MR_HMEM);
	side.own = region_register(side.node, buffer_new(LONG), LONG,
				   FI_SEND | FI_RECV | FI_READ | FI_WRITE);
	side.target = region_start(side.node, LONG);
	side.desc = fi_mr_desc(side.own->mr);
	return side;
}

static void move(const struct side *side, struct op op, uint64_t seed)
{
	bool is_message = op.kind == OP_SEND || op.kind == OP_TSEND;
	char *own = job_rank == 1 && !is_message ? side->target->data
						 : side->own->data;

	test_note("kind %d, form %d, %zu bytes", op.kind, op.form, op.len);
	op.peer = !job_rank;
	op.buf = own;
	op.desc = side->desc;
	op.region = side->target;
	if (job_rank == (op.kind == OP_READ))
		buffer_fill(own, op.len, seed);
	job_barrier();
	if (job_rank == 1 && is_message) {
		op.kind = op.kind == OP_SEND ? OP_RECV : OP_TRECV;
		op.form = op.form == FORM_DATA ? FORM_PLAIN : op.form;
	}
	if (job_rank == 0 || is_message)
		WAIT(op_post(side->node, &op));
	else if (op.form == FORM_DATA)
		completion_next(side->node, side->node->rx);
	job_barrier();
	buffer_check(own, op.len, seed);
	job_barrier();
}

TEST(described, messages_and_rma, 2)
{
	static const enum op_kind kinds[] = {OP_SEND, OP_TSEND, OP_WRITE,
					     OP_READ};
	static const enum op_form forms[] = {FORM_PLAIN, FORM_VECTOR, FORM_MSG,
					     FORM_DATA};
	const struct side side = start_side();
	uint64_t seed = 0;

	for (size_t k = 0; k < COUNT_OF(kinds); k++)
		for (size_t f = 0; f < COUNT_OF(forms) - (kinds[k] == OP_READ);
		     f++)
			for (size_t s = 0; s < COUNT_OF(sizes); s++)
				move(&side,
				     (struct op){.kind = kinds[k],
						 forms[f],
						 .len = sizes[s]},
				     ++seed);
}

/* The target is host memory, whose key the fast paths soon know. */
TEST(described, atomics, 2)
{
	const struct side side = start_side();
	struct region *word = region_register(side.node, test_alloc(8), 8,
					      FI_REMOTE_READ | FI_REMOTE_WRITE);
	char *operand = side.own->data, *compare = operand + 8,
	     *result = operand + 16;
	uint64_t sum = 0;

	region_share(word);
	for (int i = 0; job_rank == 0 && i < 12; i++) {
		struct op op = {.kind = OP_ATOMIC,
				(enum op_form)(i % 3),
				.peer = 1,
				.region = word,
				.buf = operand,
				.len = 8,
				.desc = side.desc,
				.datatype = FI_UINT64,
				.atomic = FI_SUM,
				.compare = compare,
				.result = result};

		buffer_store(operand, &(uint64_t){1}, 8);
		WAIT(op_post(side.node, &op));
		op.kind = OP_FETCH;
		WAIT(op_post(side.node, &op));
		EQUAL(buffer_word(result), sum + 1);
		buffer_store(compare, &(uint64_t){sum + 2}, 8);
		buffer_store(operand, &(uint64_t){sum + 3}, 8);
		op.kind = OP_COMPARE;
		op.atomic = FI_CSWAP;
		WAIT(op_post(side.node, &op));
		EQUAL(buffer_word(result), sum + 2);
		sum += 3;
	}
	job_barrier();
}
