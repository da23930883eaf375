/* Memory registration, and accesses that the target must refuse. */
#include <string.h>

#include "common.h"

#define BOTH_WAYS (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* Often enough for a provider to cache what it knows of a region. */
enum {
	WARM_UP = 12,
	SEED = 77
};

static struct node *start(void)
{
	return START(.caps = FI_RMA | FI_ATOMIC | FI_TAGGED,
		     .tx_op_flags = FI_DELIVERY_COMPLETE);
}

/* A region that holds a pattern, between blank guards. */
static struct region *guarded(struct node *node, uint64_t access)
{
	char *data = buffer_new(LARGE + 2 * GUARD) + GUARD;
	struct region *region = region_register(node, data, LARGE, access);

	buffer_fill(data, LARGE, SEED);
	region_share(region);
	return region;
}

static struct op *access_of(struct node *node, enum op_kind kind,
			    const struct region *region, uint64_t offset,
			    size_t size)
{
	return op_post(
		node,
		OP(kind, .peer = job_size - 1, .region = region,
		   .offset = offset, .buf = buffer_new(size), .len = size,
		   .datatype = FI_UINT64,
		   .atomic = kind == OP_COMPARE ? FI_CSWAP_NE : FI_ATOMIC_WRITE,
		   .compare = buffer_new(size), .result = buffer_new(size)));
}

static void expect_refused(struct op *op, int error)
{
	test_note("kind %d, %zu bytes at %#llx", op->kind, op->len,
		  (unsigned long long)op->offset);
	CHECK(op_status(op));
	if (test_options.weft) {
		EQUAL(op->completion.entry.err, error);
		CHECK(op->completion.text[0]);
	}
	buffer_check_blank(op->buf, op->len);
	buffer_check_blank(op->result, op->len);
}

static void refuse_all(struct node *node, const struct region *region,
		       uint64_t offset, int error)
{
	for (enum op_kind kind = OP_WRITE; !job_rank && kind <= OP_COMPARE;
	     kind++) {
		expect_refused(access_of(node, kind, region, offset, 16),
			       error);
		if (kind <= OP_READ)
			expect_refused(
				access_of(node, kind, region, offset, LARGE),
				error);
	}
}

/* Reads and writes that leave the region as it was. */
static void warm_up(struct node *node, const struct region *region,
		    uint64_t access)
{
	for (int i = 0; job_rank == 0 && i < WARM_UP; i++) {
		size_t size = i % 4 ? 8 : LARGE;

		if (access & FI_REMOTE_READ)
			buffer_check(
				WAIT(access_of(node, OP_READ, region, 0, size))
					->buf,
				size, SEED);
		if (access & FI_REMOTE_WRITE)
			RUN(node, OP_WRITE, .peer = job_size - 1,
			    .region = region, .len = size,
			    .buf = buffer_filled(size, SEED));
	}
}

static void check_unharmed(struct node *node, const struct region *region)
{
	job_barrier();
	buffer_check_blank(region->data - GUARD, GUARD);
	buffer_check(region->data, LARGE, SEED);
	buffer_check_blank(region->data + LARGE, GUARD);
	warm_up(node, guarded(node, BOTH_WAYS), BOTH_WAYS);
	if (job_size > 1)
		pass_message(node, 1, SMALL);
}

static void wrong_key(void)
{
	struct node *node = start();
	struct region *region = guarded(node, BOTH_WAYS);

	/* It differs only in its upper half. */
	region->at[job_size - 1].key ^= 1ULL << 40;
	refuse_all(node, region, 0, FI_ENOKEY);
	check_unharmed(node, region);
}

TEST(protection, wrong_key, 2)
{
	wrong_key();
}

TEST(protection, wrong_key_of_self, 1)
{
	wrong_key();
}

TEST(protection, bounds, 2)
{
	const uint64_t offsets[] = {(LARGE & ~7ULL) - 8, 2 * MIB, -8ULL,
				    1ULL << 63};
	struct node *node = start();
	struct region *region = guarded(node, BOTH_WAYS);

	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < COUNT_OF(offsets); i++)
			refuse_all(node, region, offsets[i], FI_EACCES);
		if (job_rank == 0) {
			WAIT(access_of(node, OP_READ, region, LARGE - 1, 1));
			expect_refused(
				access_of(node, OP_WRITE, region, LARGE, 1),
				FI_EACCES);
		}
		warm_up(node, region, BOTH_WAYS);
	}
	check_unharmed(node, region);
}

static void rights(uint64_t access)
{
	struct node *node = start();
	struct region *region = guarded(node, access);
	enum op_kind denied = access == FI_REMOTE_READ ? OP_WRITE : OP_READ;

	for (int round = 0; job_rank == 0 && round < 2; round++) {
		EACH_SIZE(size, three_sizes)
			expect_refused(access_of(node, denied, region, 0, size),
				       FI_EACCES);
		for (enum op_kind kind = denied == OP_WRITE ? OP_ATOMIC
							    : OP_FETCH;
		     kind <= OP_COMPARE; kind++)
			expect_refused(access_of(node, kind, region, 0, 8),
				       FI_EACCES);
		warm_up(node, region, access);
	}
	check_unharmed(node, region);
}

TEST(protection, read_only, 2)
{
	rights(FI_REMOTE_READ);
}

TEST(protection, write_only, 2)
{
	rights(FI_REMOTE_WRITE);
}

TEST(protection, local_only, 2)
{
	struct node *node = start();
	struct region *region = guarded(node, FI_READ | FI_WRITE);

	/* Without remote rights it has no key. */
	refuse_all(node, region, 0, FI_ENOKEY);
	check_unharmed(node, region);
}

TEST(protection, misaligned_atomic, 2, .weft_only = true)
{
	struct node *node = start();
	struct region *region = guarded(node, BOTH_WAYS);

	for (int round = 0; job_rank == 0 && round < 2; round++) {
		expect_refused(access_of(node, OP_FETCH, region, 4, 8),
			       FI_EINVAL);
		warm_up(node, region, BOTH_WAYS);
	}
	check_unharmed(node, region);
}

static struct region *use_and_close(struct node *node)
{
	struct region *region = guarded(node, BOTH_WAYS);

	warm_up(node, region, BOTH_WAYS);
	job_barrier();
	test_close(&region->mr->fid);
	job_barrier();
	return region;
}

TEST(protection, closed_region, 2)
{
	struct node *node = start();
	struct region *region = use_and_close(node);

	refuse_all(node, region, 0, FI_ENOKEY);
	check_unharmed(node, region);
}

static int register_key(struct node *node, void *data, size_t size,
			uint64_t key, struct fid_mr **mr)
{
	if (node->info->domain_attr->mr_mode & (FI_MR_PROV_KEY | FI_MR_BASIC))
		test_lacks("keys that the caller chooses");
	int status = fi_mr_reg(node->domain, data, size, BOTH_WAYS, 0, key, 0,
			       mr, NULL);

	if (status == 0) {
		test_own(&(*mr)->fid);
		EQUAL(fi_mr_key(*mr), key);
	}
	return status;
}

TEST(protection, reused_key, 2)
{
	struct node *node = start();
	struct region *region = use_and_close(node);
	char *fresh = buffer_new(SMALL);

	OK(register_key(node, fresh, SMALL, region->local.key, &region->mr));
	job_barrier();
	RUN(node, OP_WRITE, .peer = OTHER, .region = region,
	    .buf = buffer_filled(SMALL, 1), .len = SMALL);
	refuse_all(node, region, SMALL, FI_EACCES);
	check_unharmed(node, region);
	buffer_check(fresh, SMALL, 1);
}

/* Once fi_close has returned no write lands, though they are still coming. */
TEST(protection, close_under_fire, 2)
{
	struct node *node = start();
	struct region *region = guarded(node, BOTH_WAYS);
	char *source = buffer_filled(20000, SEED);

	warm_up(node, region, BOTH_WAYS);
	job_barrier();
	if (job_rank == 1) {
		node_linger(node, SETTLE / 4);
		test_close(&region->mr->fid);
		buffer_clear(region->data, LARGE);
	}
	for (unsigned int turns = 0, refused = job_rank; !refused;) {
		struct op *ops[4];

		for (size_t i = 0; i < COUNT_OF(ops); i++)
			ops[i] = POST(node, OP_WRITE, .peer = 1, .buf = source,
				      .region = region,
				      .len = i % 2 ? 8 : 20000);
		for (size_t i = 0; i < COUNT_OF(ops); i++)
			refused |= op_status(ops[i]);
		test_pause(&turns, "a write to be refused");
	}
	job_barrier();
	if (job_rank == 1)
		buffer_check_blank(region->data, LARGE);
	pass_message(node, 1, SMALL);
}

/* A long atomic is still under way when the next one learns that the key has
 * gone.  The close must wait for the first all the same. */
TEST(protection, close_amid_long_atomics, 2, .weft_only = true)
{
	const size_t size = 256 * sizeof(uint64_t);
	struct node *node = start();
	struct region *region = region_start(node, size);
	char *operand = buffer_filled(size, SEED), *closed = test_alloc(size),
	     *later = test_alloc(size);
	struct op add = {.kind = OP_ATOMIC,
			 .peer = 1,
			 .region = region,
			 .buf = operand,
			 .len = size,
			 .datatype = FI_UINT64,
			 .atomic = FI_SUM};

	if (job_rank == 0)
		WAIT(op_post(node, &add));
	job_barrier();
	for (struct op *older = job_rank ? NULL : op_post(node, &add); older;) {
		struct op *newer = op_post(node, &add);

		if (op_status(older))
			newer = op_status(newer) ? NULL : op_post(node, &add);
		older = newer;
	}
	if (job_rank == 1) {
		node_linger(node, SETTLE / 4);
		test_close(&region->mr->fid);
	}
	buffer_load(region->data, closed, size);
	job_barrier();
	buffer_load(region->data, later, size);
	CHECK(!memcmp(closed, later, size));
}

TEST(mr, keys, 1)
{
	struct node *node = start();
	char *data = buffer_new(SMALL);
	struct fid_mr *mr;

	OK(register_key(node, data, SMALL, 0, &mr));
	OK(register_key(node, data, SMALL, 1ULL << 32, &mr));
	OK(register_key(node, data, SMALL, UINT64_MAX - 1, &mr));
	RETURNS(register_key(node, data, SMALL, 1ULL << 32, &mr), -FI_ENOKEY);
}

TEST(mr, every_call, 2)
{
	struct node *node = start();
	struct iovec iov = {buffer_filled(SMALL, job_rank), SMALL};
	struct fi_mr_attr attr = {.mr_iov = &iov,
				  .iov_count = 1,
				  .access = BOTH_WAYS,
				  .requested_key = 2,
				  .context = &attr};
	struct region *region = region_register(node, iov.iov_base, SMALL, 0);
	struct fid_mr *mrs[2];

	OK(fi_mr_regv(node->domain, &iov, 1, BOTH_WAYS, 0, 1, 0, mrs, &attr));
	test_own(&mrs[0]->fid);
	OK(fi_mr_regattr(node->domain, &attr, 0, &mrs[1]));
	test_own(&mrs[1]->fid);
	for (size_t i = 0; i < COUNT_OF(mrs); i++) {
		CHECK(mrs[i]->fid.context == &attr);
		region->local.key = fi_mr_key(mrs[i]);
		region_share(region);
		buffer_check(
			WAIT(access_of(node, OP_READ, region, 0, SMALL))->buf,
			SMALL, 1);
	}
}

/* Offsets run on from each piece into the next. */
TEST(mr, several_pieces, 2)
{
	struct node *node = start();
	struct iovec *pieces = buffer_pieces(LARGE, 3);
	struct region *region = test_alloc(sizeof(*region));

	OK(fi_mr_regv(node->domain, pieces, 3, BOTH_WAYS, 0, 1, 0, &region->mr,
		      NULL));
	test_own(&region->mr->fid);
	region->local.key = fi_mr_key(region->mr);
	region_share(region);
	for (uint64_t seed = 0; seed < 3; seed++) {
		RUN(node, OP_WRITE, .peer = OTHER, .region = region,
		    .buf = buffer_filled(LARGE, seed), .len = LARGE);
		buffer_check(RUN(node, OP_READ, .peer = OTHER, .region = region,
				 .buf = buffer_new(LARGE), .len = LARGE)
				     ->buf,
			     LARGE, seed);
	}
	CHECK(op_status(POST(node, OP_WRITE, .peer = OTHER, .region = region,
			     .offset = LARGE - 1, .buf = buffer_new(2),
			     .len = 2)));
	job_barrier();
	buffer_check_pieces(pieces, 3, 2);
	job_barrier();
	/* Across the first boundary. */
	struct op swap = {.kind = OP_FETCH,
			  .peer = OTHER,
			  .region = region,
			  .offset = pieces->iov_len - 3,
			  .buf = buffer_filled(SMALL, 9),
			  .len = SMALL,
			  .result = buffer_new(SMALL),
			  .datatype = FI_UINT8,
			  .atomic = FI_ATOMIC_WRITE};

	WAIT(op_post(node, &swap));
	buffer_check(WAIT(op_post(node, &swap))->result, SMALL, 9);
}

/* As MPICH registers a dynamic window. */
TEST(mr, whole_address_space, 2, .weft_only = true)
{
	struct node *node = start();
	struct region *region =
		region_register(node, NULL, UINTPTR_MAX - 1, BOTH_WAYS);

	region->local.addr = (uintptr_t)buffer_filled(LARGE, SEED);
	region_share(region);
	warm_up(node, region, BOTH_WAYS);
}

TEST(mr, many_regions, 2)
{
	enum {
		COUNT = 100
	};
	struct node *node = start();
	struct region *regions[COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		regions[i] = region_register(node, buffer_filled(SMALL, i),
					     SMALL, BOTH_WAYS);
		region_share(regions[i]);
	}
	for (size_t i = 0; i < 6 * COUNT && job_rank == 0; i++)
		buffer_check(WAIT(access_of(node, OP_READ, regions[i % COUNT],
					    0, SMALL))
				     ->buf,
			     SMALL, i % COUNT);
}

/* With this flag the key is a tag, which must not open the region that has it
 * as its key. */
TEST(protection, tagged_atomic, 2, .weft_only = true)
{
	struct node *node = start();
	struct region *region = guarded(node, BOTH_WAYS);

	for (enum op_kind kind = OP_ATOMIC; kind <= OP_COMPARE; kind++)
		RETURNS(op_try(node, OP(kind, .flags = FI_TAGGED, .peer = OTHER,
					.region = region, .buf = buffer_new(8),
					.len = 8, .datatype = FI_UINT64,
					.atomic = kind == OP_COMPARE
							  ? FI_CSWAP_NE
							  : FI_ATOMIC_WRITE,
					.compare = buffer_new(8),
					.result = buffer_new(8))),
			-FI_EBADFLAGS);
	check_unharmed(node, region);
}

TEST(protection, endpoint_without_remote_access, 2, .weft_only = true)
{
	struct node *node = job_rank ? START(.caps = FI_TAGGED) : start();
	struct region *region = guarded(node, BOTH_WAYS);

	for (int round = 0; round < 2; round++)
		refuse_all(node, region, 0, FI_EACCES);
	job_barrier();
	buffer_check(region->data, LARGE, SEED);
}

/* Injects in a row may travel as one. */
TEST(protection, injects_name_no_wrong_address, 2, .weft_only = true)
{
	struct node *node = start();
	struct region *region = guarded(node, BOTH_WAYS);
	const uint64_t offsets[] = {0x100, 0x200, 0x1000000};
	struct completion failure;

	warm_up(node, region, BOTH_WAYS);
	for (size_t i = 0; job_rank == 0 && i < COUNT_OF(offsets); i++)
		POST(node, OP_WRITE, FORM_INJECT, .peer = 1, .region = region,
		     .offset = offsets[i], .buf = buffer_of_word(0), .len = 8);
	if (job_rank == 0) {
		failure = completion_next(node, node->tx);
		test_note("%s", failure.text);
		EQUAL(failure.entry.err, FI_EACCES);
		CHECK(!strstr(failure.text, "address") ||
		      strstr(failure.text, "address 0x1000000:"));
	}
}
