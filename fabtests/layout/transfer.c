/* Layouts between two processes, in whatever memory --memory names. */
#include <string.h>
#include <sys/resource.h>

#include "post.h"
#include "sample.h"

#define BOTH_WAYS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define LAYOUT_TEST(name) TEST(layout, name, 2, .weft_only = true)

/* A sample in memory, with what it holds when `full`. */
struct side {
	struct sample sample;
	char *memory;
	uint8_t *packed;
	struct fi_weft_data data;
};

static struct node *start(void)
{
	return START(.caps = FI_MSG | FI_TAGGED | FI_RMA);
}

static uint8_t *image_of(const struct side *side, size_t bytes)
{
	uint8_t *image = test_alloc(side->sample.span);

	sample_unpack(&side->sample, side->packed, 0, bytes, image);
	return image;
}

/* Packed data that suits the sample even where its blocks overlap. */
static void make_data(struct side *side, uint64_t seed)
{
	uint8_t *image = test_alloc(side->sample.span);

	side->packed = test_alloc(side->sample.bytes);
	sample_fill(&side->sample, seed, image);
	sample_pack(&side->sample, image, side->packed);
}

static void place(struct node *node, struct side *side, bool full)
{
	const struct sample *sample = &side->sample;

	side->memory = buffer_copy_of(image_of(side, full ? sample->bytes : 0),
				      sample->span);
	side->data = DATA((void *)((uintptr_t)side->memory - sample->low),
			  layout_commit(node, sample->pattern), sample->count);
}

static void expect_bytes(const char *buffer, const void *wanted, size_t size)
{
	char *found = test_alloc(size);

	buffer_load(buffer, found, size);
	CHECK(memcmp(found, wanted, size) == 0);
}

static void expect_held(const struct side *side, size_t bytes)
{
	expect_bytes(side->memory, image_of(side, bytes), side->sample.span);
}

/* Both processes draw the same.  Every sixth is long enough for staging. */
static struct side *draw(uint64_t *state, int round)
{
	struct side *side = test_alloc(sizeof(*side));

	test_note("round %d", round);
	if (round % 6 == 5)
		sample_draw(&side->sample, state, 70 * KIB, 1500 * KIB);
	else
		sample_draw(&side->sample, state, round > 0, 16 * KIB);
	make_data(side, *state);
	return side;
}

/* Blocks of `block` bytes with a gap after each. */
static struct side *spaced(size_t count, size_t block, size_t gap)
{
	struct side *side = test_alloc(sizeof(*side));

	side->sample.pattern[0] =
		(struct fi_weft_pattern){.type = FI_WEFT_BYTE_VECTOR,
					 .item_size = block,
					 .count = count,
					 .block = 1,
					 .stride = (ptrdiff_t)(block + gap)};
	side->sample.count = 1;
	sample_measure(&side->sample);
	make_data(side, count);
	return side;
}

/* Another arrangement of the same data. */
static struct side *counterpart(const struct side *of)
{
	size_t bytes = of->sample.bytes, block = 24;
	struct side *side;

	while (bytes % block)
		block--;
	side = spaced(bytes / block, block, 8);
	side->packed = of->packed;
	return side;
}

static void release(struct node *node, const struct side *side)
{
	layout_ops(node)->release(side->data.layout);
}

/* The layouts are released while the operations are under way. */
LAYOUT_TEST(random_messages)
{
	struct node *node = start();
	uint64_t state = test_options.seed;

	for (int round = 0; round < 36; round++) {
		struct side *drawn = draw(&state, round);
		struct side *mine = job_rank ? counterpart(drawn) : drawn;
		bool sending = job_rank == round / 6 % 2, early = round % 5 < 2;
		enum op_kind kind = round % 4 < 2 ? OP_SEND : OP_TSEND;

		place(node, mine, sending);
		if (sending != early)
			job_barrier();
		struct op *op = layout_post(
			node,
			OP(kind + !sending, .peer = !job_rank, .tag = round),
			mine->data, NOWHERE);

		release(node, mine);
		if (sending == early)
			job_barrier();
		WAIT(op);
		if (!sending)
			EQUAL(op->completion.entry.len, mine->sample.bytes);
		expect_held(mine, mine->sample.bytes);
	}
}

LAYOUT_TEST(ordinary_peer)
{
	struct node *node = start();
	uint64_t state = test_options.seed + 1;

	for (int round = 0; round < 12; round++) {
		struct side *side = draw(&state, round);
		size_t bytes = side->sample.bytes;

		if (job_rank) {
			char *plain = buffer_new(bytes);

			RUN(node, OP_RECV, .buf = plain, .len = bytes);
			expect_bytes(plain, side->packed, bytes);
			RUN(node, OP_SEND, .buf = plain, .len = bytes);
			continue;
		}
		for (enum op_kind kind = OP_SEND; kind <= OP_RECV; kind++) {
			place(node, side, kind == OP_SEND);
			WAIT(layout_post(node, OP(kind, .peer = 1), side->data,
					 NOWHERE));
			release(node, side);
		}
		expect_held(side, bytes);
	}
}

static void put_and_get(struct node *node, const struct side *target,
			const struct region *region, int round)
{
	struct side *local = counterpart(target);
	struct op op = {.kind = OP_WRITE,
			.flags = FI_DELIVERY_COMPLETE,
			.peer = 1,
			.region = region,
			.offset = (uint64_t)-target->sample.low};

	for (; op.kind <= OP_READ; op.kind++, op.flags = 0) {
		size_t bytes = local->sample.bytes;

		place(node, local, op.kind == OP_WRITE);
		if (round % 4 == 1) {
			char *plain =
				op.kind == OP_WRITE
					? buffer_copy_of(local->packed, bytes)
					: buffer_new(bytes);

			WAIT(layout_post(node, &op, DATA(plain, NULL, bytes),
					 target->data));
			expect_bytes(plain, local->packed, bytes);
		} else {
			WAIT(layout_post(node, &op, local->data, target->data));
			expect_held(local, bytes);
		}
		release(node, local);
	}
}

/* Each region is exactly the span, so the base may lie outside it. */
LAYOUT_TEST(random_rma)
{
	struct node *node = start();
	uint64_t state = test_options.seed + 2;

	for (int round = 1; round < 25; round++) {
		struct side *target = draw(&state, round);

		place(node, target, false);
		struct region *region = region_register(
			node, target->memory, target->sample.span, BOTH_WAYS);

		region_share(region);
		if (job_rank == 0)
			put_and_get(node, target, region, round);
		job_barrier();
		expect_held(target, job_rank ? target->sample.bytes : 0);
		release(node, target);
	}
}

/* Often enough for the initiator to be granted the key. */
LAYOUT_TEST(contiguous_target)
{
	struct node *node = start();
	struct region *region = region_start(node, 400 * KIB);

	for (int round = 0; !job_rank && round < 24; round++) {
		struct side *side =
			spaced(round % 3 == 2 ? 9001 : 3 + round, 40, 3);

		for (enum op_kind kind = OP_WRITE; kind <= OP_READ; kind++) {
			place(node, side, kind == OP_WRITE);
			WAIT(layout_post(
				node,
				OP(kind, .peer = 1, .region = region,
				   .flags = kind == OP_WRITE
						    ? FI_DELIVERY_COMPLETE
						    : 0),
				side->data, NOWHERE));
			release(node, side);
		}
		expect_held(side, side->sample.bytes);
	}
	job_barrier();
	if (job_rank)
		expect_bytes(region->data, spaced(9001, 40, 3)->packed,
			     9001 * 40);
}

static void send_unequal(struct node *node, size_t sent, size_t room)
{
	struct side *longer = spaced(sent > room ? sent : room, 8, 8);
	struct side *mine = spaced(job_rank ? room : sent, 8, 16);

	mine->packed = longer->packed;
	place(node, mine, job_rank == 0);
	struct op *op =
		layout_post(node, OP(OP_SEND + job_rank, .peer = !job_rank),
			    mine->data, NOWHERE);

	release(node, mine);
	EQUAL(op_status(op), job_rank && sent > room ? FI_ETRUNC : 0);
	expect_held(mine, 8 * (job_rank && room < sent ? room : sent));
}

LAYOUT_TEST(short_and_truncated)
{
	struct node *node = start();

	send_unequal(node, 5, 9);
	send_unequal(node, 9, 5);
	send_unequal(node, 30001, 50000);
	send_unequal(node, 50000, 30001);
}

LAYOUT_TEST(inject_data_and_cancel)
{
	struct node *node = start();
	struct side *side = spaced(100, 8, 8);
	struct op *op;

	place(node, side, job_rank == 0);
	if (job_rank == 0) {
		op = layout_post(node,
				 OP(OP_SEND, .peer = 1, .data = 77,
				    .flags = FI_INJECT | FI_REMOTE_CQ_DATA),
				 side->data, NOWHERE);
		buffer_clear(side->memory, side->sample.span);
		WAIT(op);
	} else {
		op = layout_post(node, OP(OP_TRECV), side->data, NOWHERE);
		OK(fi_cancel(&node->ep->fid, op));
		EQUAL(op_status(op), FI_ECANCELED);
		expect_held(side, 0);
		op = WAIT(layout_post(node, OP(OP_RECV), side->data, NOWHERE));
		EQUAL(op->completion.entry.data, 77);
		expect_held(side, side->sample.bytes);
		/* Closing the endpoint must drop this one's layout. */
		layout_post(node, OP(OP_TRECV), side->data, NOWHERE);
	}
	release(node, side);
}

LAYOUT_TEST(outside_the_region)
{
	struct node *node = start();

	for (size_t count = 4; count < 100000; count *= 100) {
		struct side *side = spaced(count, 8, 8);
		struct region *region = region_start(node, side->sample.span);

		place(node, side, true);
		for (int i = 0; !job_rank && i < 4; i++) {
			struct op *op = layout_post(
				node,
				OP(i & 1 ? OP_READ : OP_WRITE, .peer = 1,
				   .flags = i & 1 ? 0 : FI_DELIVERY_COMPLETE,
				   .region = region, .offset = i & 2 ? -1 : 1),
				side->data, side->data);

			EQUAL(op_status(op), FI_EACCES);
			CHECK(strstr(op->completion.text, "region"));
		}
		job_barrier();
		buffer_check_blank(region->data, region->size);
		expect_held(side, side->sample.bytes);
		release(node, side);
	}
}

LAYOUT_TEST(refused_at_once)
{
	struct node *node = start();
	struct side *side = spaced(1000, 8, 8);
	struct op *put = OP(OP_WRITE, .peer = !job_rank,
			    .region = region_start(node, MIB));

	place(node, side, true);
	struct fi_weft_data twice = side->data, endless = side->data;

	twice.count = 2;
	endless.count = SIZE_MAX / 2;
	RETURNS(layout_try(node, put, side->data, twice), -FI_EINVAL);
	RETURNS(layout_try(node, put, side->data, endless), -FI_EOVERFLOW);
	RETURNS(layout_try(node, OP(OP_SEND), endless, NOWHERE), -FI_EOVERFLOW);
	RETURNS(layout_try(node, OP(OP_RECV), endless, NOWHERE), -FI_EOVERFLOW);
	RETURNS(layout_try(node, OP(OP_SEND, .flags = FI_INJECT), twice,
			   NOWHERE),
		-FI_EMSGSIZE);
	RETURNS(layout_try(node, OP(OP_RECV, .flags = FI_MULTI_RECV), twice,
			   NOWHERE),
		-FI_EINVAL);
	release(node, side);
}

static struct fi_weft_layout *scattered(struct node *node, size_t count,
					ptrdiff_t *offsets)
{
	uint64_t state = 1;

	for (size_t i = 1; i < count; i++)
		offsets[i] = offsets[i - 1] + 2 + test_random(&state, 7);
	return layout_commit(node,
			     &(struct fi_weft_pattern){.type = FI_WEFT_INDEXED,
						       .item_size = 1,
						       .count = count,
						       .block = 1,
						       .offsets = offsets});
}

/* The first description takes several frames, and the second is too long. */
LAYOUT_TEST(long_description)
{
	enum {
		MANY = 100000,
		TOO_MANY = 500000
	};
	struct node *node = start();
	struct region *region = region_start(node, 8 * MANY);
	ptrdiff_t *offsets = test_alloc(TOO_MANY * sizeof(*offsets));
	struct fi_weft_layout *many = scattered(node, MANY, offsets);
	struct fi_weft_layout *too_many = scattered(node, TOO_MANY, offsets);
	struct op *op = OP(OP_WRITE, .peer = !job_rank, .region = region,
			   .flags = FI_DELIVERY_COMPLETE);
	char *source = buffer_filled(TOO_MANY, 5), *back = buffer_new(MANY);
	char *bytes = test_alloc(MANY), *image = test_alloc(region->size);

	RETURNS(layout_try(node, op, DATA(source, NULL, TOO_MANY),
			   DATA(NULL, too_many, 1)),
		-FI_E2BIG);
	WAIT(layout_post(node, op, DATA(source, NULL, MANY),
			 DATA(NULL, many, 1)));
	WAIT(layout_post(node, OP(OP_READ, .peer = !job_rank, .region = region),
			 DATA(back, NULL, MANY), DATA(NULL, many, 1)));
	buffer_check(back, MANY, 5);
	job_barrier();
	buffer_load(source, bytes, MANY);
	for (size_t i = 0; i < MANY; i++)
		image[offsets[i]] = bytes[i];
	expect_bytes(region->data, image, region->size);
	layout_ops(node)->release(many);
	layout_ops(node)->release(too_many);
}

static long peak_kib(void)
{
	struct rusage usage;

	OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_maxrss;
}

/* 128 MiB from and into the same 64 KiB. */
LAYOUT_TEST(bounded_memory)
{
	struct node *node = start();
	char *memory =
		job_rank ? buffer_new(64 * KIB) : buffer_filled(64 * KIB, 9);
	struct fi_weft_layout *layout = layout_commit(
		node, &(struct fi_weft_pattern){.type = FI_WEFT_BYTE_VECTOR,
						.item_size = 64 * KIB,
						.count = 2048,
						.block = 1});
	long before = peak_kib();

	WAIT(layout_post(node, OP(OP_SEND + job_rank, .peer = !job_rank),
			 DATA(memory, layout, 1), NOWHERE));
	CHECK(peak_kib() - before < 48 << 10);
	buffer_check(memory, 64 * KIB, 9);
	layout_ops(node)->release(layout);
}
