/* Puts and gets with layouts, and what is refused. */
#include <string.h>

#include "side.h"

#define BOTH_WAYS (FI_REMOTE_READ | FI_REMOTE_WRITE)

static void put_and_get(struct node *node, const struct side *target,
			const struct region *region, int round)
{
	struct side *local = side_counterpart(target);
	struct op op = {.kind = OP_WRITE,
			.flags = FI_DELIVERY_COMPLETE,
			.peer = 1,
			.region = region,
			.offset = (uint64_t)-target->sample.low};

	for (; op.kind <= OP_READ; op.kind++, op.flags = 0) {
		size_t bytes = local->sample.bytes;

		side_place(node, local, op.kind == OP_WRITE);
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
			side_expect(local, bytes);
		}
		side_release(node, local);
	}
}

/* Each region is exactly the span, so the base may lie outside it. */
LAYOUT_TEST(random_rma)
{
	struct node *node = side_start();
	uint64_t state = test_options.seed + 2;

	for (int round = 1; round < 25; round++) {
		struct side *target = side_draw(&state, round);

		side_place(node, target, false);
		struct region *region = region_register(
			node, target->memory, target->sample.span, BOTH_WAYS);

		region_share(region);
		if (job_rank == 0)
			put_and_get(node, target, region, round);
		job_barrier();
		side_expect(target, job_rank ? target->sample.bytes : 0);
		side_release(node, target);
	}
}

/* Often enough for the initiator to cache the rkey. */
LAYOUT_TEST(contiguous_target)
{
	struct node *node = side_start();
	struct region *region = region_start(node, 400 * KIB);

	for (int round = 0; !job_rank && round < 24; round++) {
		struct side *side =
			side_spaced(round % 3 == 2 ? 9001 : 3 + round, 40, 3);

		for (enum op_kind kind = OP_WRITE; kind <= OP_READ; kind++) {
			side_place(node, side, kind == OP_WRITE);
			WAIT(layout_post(
				node,
				OP(kind, .peer = 1, .region = region,
				   .flags = kind == OP_WRITE
						    ? FI_DELIVERY_COMPLETE
						    : 0),
				side->data, NOWHERE));
			side_release(node, side);
		}
		side_expect(side, side->sample.bytes);
	}
	job_barrier();
	if (job_rank)
		expect_bytes(region->data, side_spaced(9001, 40, 3)->packed,
			     9001 * 40);
}

/* On shm the initiator maps such a target, and packs straight into it. */
LAYOUT_TEST(allocated_target)
{
	struct node *node = side_start();
	struct side *side = side_spaced(9001, 40, 3);
	struct fi_weft_domain_ops *ops;
	void *memory;

	OK(fi_open_ops(&node->domain->fid, FI_WEFT_DOMAIN_OPS, 0, (void **)&ops,
		       NULL));
	OK(ops->alloc(node->domain, side->sample.bytes, &memory));
	struct region *region =
		region_register(node, memory, side->sample.bytes, BOTH_WAYS);

	region_share(region);
	for (int round = 0; !job_rank && round < 8; round++) {
		char *head = buffer_new(64);

		side_place(node, side, round % 2 == 0);
		WAIT(layout_post(node,
				 OP(OP_WRITE + round % 2, .peer = 1,
				    .region = region,
				    .flags = FI_DELIVERY_COMPLETE),
				 side->data, NOWHERE));
		side_release(node, side);
		side_expect(side, side->sample.bytes);
		RUN(node, OP_READ, .peer = 1, .region = region, .buf = head,
		    .len = 64);
		expect_bytes(head, side->packed, 64);
	}
	job_barrier();
	CHECK(!job_rank ||
	      memcmp(memory, side->packed, side->sample.bytes) == 0);
}

LAYOUT_TEST(outside_the_region)
{
	struct node *node = side_start();

	for (size_t count = 4; count < 100000; count *= 100) {
		struct side *side = side_spaced(count, 8, 8);
		struct region *region = region_start(node, side->sample.span);

		side_place(node, side, true);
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
		side_expect(side, side->sample.bytes);
		side_release(node, side);
	}
}

LAYOUT_TEST(refused_at_once)
{
	struct node *node = side_start();
	struct side *side = side_spaced(1000, 8, 8);
	struct op *put = OP(OP_WRITE, .peer = !job_rank,
			    .region = region_start(node, MIB));

	side_place(node, side, true);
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
	side_release(node, side);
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
	struct node *node = side_start();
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
