/* The atomic calls, their order, and their atomicity. */
#include "common.h"

#define ORDERS                                                                 \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR |     \
	 FI_ORDER_ATOMIC_WAW)

static struct op *on_word(struct node *node, const struct region *region,
			  int peer, enum fi_op op, uint64_t operand,
			  uint64_t compare)
{
	return op_post(
		node,
		OP(op >= FI_CSWAP ? OP_COMPARE : OP_FETCH, .peer = peer,
		   .region = region, .len = 8, .datatype = FI_UINT64,
		   .atomic = op,
		   .buf = op == FI_ATOMIC_READ ? NULL : buffer_of_word(operand),
		   .compare = buffer_of_word(compare),
		   .result = buffer_new(8)));
}

static uint64_t old_value(struct op *op)
{
	return buffer_word(op_wait(op)->result);
}

TEST(atomic, every_call, 2)
{
	struct node *node = START(.caps = FI_ATOMIC, .order = ORDERS);
	struct region *region = region_start(node, 8);
	uint64_t value = 0;

	for (enum op_kind kind = OP_ATOMIC; kind <= OP_COMPARE; kind++) {
		enum op_form last = kind == OP_ATOMIC ? FORM_INJECT : FORM_MSG;

		for (enum op_form form = 0; form <= last; form++) {
			bool swap = kind == OP_COMPARE;

			test_note("kind %d, form %d", kind, form);
			struct op *op =
				RUN(node, kind, form, .peer = OTHER, .len = 8,
				    .region = region, .datatype = FI_UINT64,
				    .atomic = swap ? FI_CSWAP : FI_SUM,
				    .buf = buffer_of_word(swap ? value + 3 : 3),
				    .compare = buffer_of_word(value),
				    .result = buffer_new(8));

			buffer_clear(op->buf, 8);
			if (kind != OP_ATOMIC)
				EQUAL(buffer_word(op->result), value);
			value += 3;
			EQUAL(old_value(on_word(node, region, OTHER,
						FI_ATOMIC_READ, 0, 0)),
			      value);
		}
	}
}

/* The most elements allowed, from several local pieces into two remote ones. */
TEST(atomic, longest_vector, 2, .weft_only = true)
{
	struct node *node = START(.caps = FI_ATOMIC);
	size_t size = 0;

	OK(fi_fetch_atomicvalid(node->ep, FI_UINT8, FI_ATOMIC_WRITE, &size));
	struct region *region = region_start(node, size + GUARD + 1);
	const struct remote *at = &region->at[OTHER];
	struct fi_rma_iov there[] = {{at->addr + size, GUARD, at->key},
				     {at->addr, size - GUARD, at->key}};
	struct iovec here[] = {{region->data + size, GUARD},
			       {region->data, size - GUARD}};
	struct iovec *source = buffer_pieces(size, 3);

	buffer_fill_pieces(here, 2, 1);
	buffer_fill_pieces(source, 3, 2);
	job_barrier();
	buffer_check(RUN(node, OP_FETCH, .peer = OTHER, .iov = source,
			 .iov_count = 3, .rma_iov = there, .rma_count = 2,
			 .datatype = FI_UINT8, .atomic = FI_ATOMIC_WRITE,
			 .result = buffer_new(size))
			     ->result,
		     size, 1);
	job_barrier();
	buffer_check_pieces(here, 2, 2);
	buffer_check_blank(region->data + size - GUARD, GUARD);
	CHECK(op_try(node, OP(OP_ATOMIC, .peer = OTHER, .region = region,
			      .buf = region->data, .len = size + 1,
			      .datatype = FI_UINT8, .atomic = FI_SUM)) < 0);
	CHECK(op_try(node, OP(OP_ATOMIC, .peer = OTHER, .region = region,
			      .buf = region->data, .len = 8,
			      .datatype = FI_DOUBLE, .atomic = FI_BOR)) < 0);
}

/* Each element is changed once, in the order of the calls. */
TEST(atomic, long_vectors_in_order, 2, .weft_only = true)
{
	enum {
		COUNT = 1000,
		SIZE = 8 * COUNT
	};
	struct node *node = START(.caps = FI_ATOMIC);
	struct region *region = region_start(node, SIZE);
	uint64_t *words = test_alloc(SIZE);
	char *ramp;

	for (uint64_t i = 0; i < COUNT; i++)
		words[i] = i;
	ramp = buffer_copy_of(words, SIZE);
	struct op call = {.kind = OP_ATOMIC,
			  .peer = OTHER,
			  .region = region,
			  .buf = ramp,
			  .len = SIZE,
			  .datatype = FI_UINT64,
			  .atomic = FI_SUM};
	struct op *sum = op_post(node, &call), *product;

	call.kind = OP_FETCH;
	call.atomic = FI_PROD;
	call.result = buffer_new(SIZE);
	product = op_post(node, &call);
	call.kind = OP_COMPARE;
	call.atomic = FI_CSWAP_NE;
	call.compare = buffer_new(SIZE);
	call.result = buffer_new(SIZE);
	buffer_load(WAIT(op_post(node, &call))->result, words, SIZE);
	for (uint64_t i = 0; i < COUNT; i++)
		EQUAL(words[i], i * i);
	WAIT(sum);
	EQUAL(buffer_word((char *)WAIT(product)->result + SIZE - 8), COUNT - 1);
	job_barrier();
	buffer_load(region->data, words, SIZE);
	for (uint64_t i = 0; i < COUNT; i++)
		EQUAL(words[i], i);
}

/* Operations that do not commute, all in flight at once. */
TEST(atomic, order, 2)
{
	enum {
		COUNT = 150
	};
	const enum fi_op cycle[] = {FI_SUM, FI_PROD, FI_BXOR, FI_ATOMIC_READ};
	struct node *node = START(.caps = FI_ATOMIC, .order = ORDERS);
	struct region *region = region_start(node, 8);
	struct op *ops[COUNT];
	uint64_t value = 0;

	for (uint64_t i = 0; i < COUNT; i++)
		ops[i] = on_word(node, region, OTHER, cycle[i % 4], i + 2, 0);
	for (uint64_t i = 0; i < COUNT; i++) {
		const uint64_t next[] = {value + i + 2, value * (i + 2),
					 value ^ (i + 2), value};

		test_note("operation %d", (int)i);
		EQUAL(old_value(ops[i]), value);
		value = next[i % 4];
	}
}

static uint64_t swap_in_next(struct node *node, const struct region *region,
			     uint64_t guess)
{
	for (;;) {
		uint64_t seen = old_value(
			on_word(node, region, 0, FI_CSWAP, guess + 1, guess));

		if (seen == guess)
			return seen;
		guess = seen;
	}
}

/* Owner and peers draw tickets from one word.  Each is drawn once. */
TEST(atomic, contention, 3)
{
	enum {
		ROUNDS = 40,
		WINDOW = 15
	};
	struct node *node = START(.caps = FI_ATOMIC);
	struct region *region = region_start(node, 8);
	uint64_t total = (uint64_t)job_size * ROUNDS * (WINDOW + 1);
	uint64_t sums[JOB_MAX];
	uint64_t sum = 0;

	for (int round = 0; round < ROUNDS; round++) {
		struct op *ops[WINDOW];

		job_barrier();
		for (int i = 0; i < WINDOW; i++)
			ops[i] = on_word(node, region, 0, FI_SUM, 1, 0);
		sum += swap_in_next(node, region, 0);
		for (int i = 0; i < WINDOW; i++)
			sum += old_value(ops[i]);
	}
	job_gather(&sum, sizeof(sum), sums);
	EQUAL(sums[0] + sums[1] + sums[2], total * (total - 1) / 2);
	if (job_rank == 0)
		EQUAL(buffer_word(region->data), total);
}

/* Types that no one instruction adds, and neighbours within a word. */
TEST(atomic, contention_on_odd_types, 2, .weft_only = true)
{
	enum {
		ROUNDS = 250,
		WIDE = 32
	};
	struct node *node = START(.caps = FI_ATOMIC);
	struct region *region = region_start(node, WIDE + 2);
	const long double one[] = {1, -1};
	char *operand = buffer_copy_of(one, sizeof(one));
	char *byte = buffer_of_word(1);
	struct op *ops[2 * ROUNDS];
	long double sum[2];

	for (size_t i = 0; i < COUNT_OF(ops); i++)
		ops[i] = POST(node, OP_ATOMIC, .region = region,
			      .atomic = FI_SUM, .buf = i % 2 ? byte : operand,
			      .len = i % 2 ? 1 : sizeof(one),
			      .offset = i % 2 ? WIDE + job_rank : 0,
			      .datatype = i % 2 ? FI_UINT8
						: FI_LONG_DOUBLE_COMPLEX);
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		WAIT(ops[i]);
	job_barrier();
	if (job_rank != 0)
		return;
	uint8_t bytes[2];

	buffer_load(region->data, sum, sizeof(sum));
	buffer_load(region->data + WIDE, bytes, sizeof(bytes));
	CHECK(sum[0] == 2 * ROUNDS && sum[1] == -2 * ROUNDS);
	CHECK(bytes[0] == ROUNDS && bytes[1] == ROUNDS);
}

TEST(stats, atomics, 2, .weft_only = true)
{
	enum {
		COUNT = 60
	};
	struct node *node = START(.caps = FI_ATOMIC);
	struct region *region = region_start(node, 8);

	for (uint64_t i = 0; i < COUNT; i++)
		EQUAL(old_value(on_word(node, region, OTHER,
					i % 2 ? FI_SUM : FI_CSWAP,
					i % 2 ? 1 : i + 1, i)),
		      i);
	job_barrier();
	test_close(&node->ep->fid);
	stats_check(STATS_ATOMIC, COUNT);
}
