/* Adding kinds of memory, and what happens when they fail. */
#include <string.h>

#include "post.h"

#define KIND_TEST(name, processes)                                             \
	TEST(kind, name, processes, .weft_only = true)

/* The opaque kind, with counts and a way to break it. */
static struct {
	atomic_size_t copies, batches;
	atomic_bool broken;
} seen;

static int copy_out(void *context, void *host, const void *memory, size_t size)
{
	seen.copies++;
	return context != &seen || seen.broken ||
	       device_opaque.copy(host, memory, size);
}

static int copy_in(void *context, void *memory, const void *host, size_t size)
{
	return copy_out(context, memory, host, size);
}

static int pack(void *context, void *host, const struct iovec *blocks,
		size_t count)
{
	seen.batches++;
	for (char *at = host; count--; at += blocks++->iov_len)
		device_opaque.copy(at, blocks->iov_base, blocks->iov_len);
	return 0;
}

static int unpack(void *context, const struct iovec *blocks, size_t count,
		  const void *host)
{
	seen.batches++;
	for (const char *at = host; count--; at += blocks++->iov_len)
		device_opaque.copy(blocks->iov_base, at, blocks->iov_len);
	return 0;
}

static struct fi_weft_kind watched = {.size = sizeof(watched),
				      .name = "watched",
				      .context = &seen,
				      .copy_out = copy_out,
				      .copy_in = copy_in,
				      .pack = pack,
				      .unpack = unpack};

static struct node *start(void)
{
	static struct device device;

	watched.recognise = device_opaque.kind->recognise;
	device = device_opaque;
	device.kind = &watched;
	test_options.device = &device;
	return START(.caps = FI_MSG | FI_RMA | FI_ATOMIC,
		     .tx_op_flags = FI_DELIVERY_COMPLETE);
}

KIND_TEST(adding, 1)
{
	struct node *node = start();
	struct fi_weft_kind kind = watched;
	struct fi_weft_kind_ops *ops;
	struct fid_domain *domain;

	OK(fi_domain(node->fabric, node->info, &domain, NULL));
	test_own(&domain->fid);
	OK(fi_open_ops(&domain->fid, FI_WEFT_KIND_OPS, 0, (void **)&ops, NULL));
	RETURNS(ops->add(node->domain, &kind), -FI_EOPBADSTATE);
	RETURNS(ops->add(domain, NULL), -FI_EINVAL);
	kind.size = 0;
	RETURNS(ops->add(domain, &kind), -FI_EINVAL);
	kind = watched;
	kind.copy_in = NULL;
	RETURNS(ops->add(domain, &kind), -FI_EINVAL);
	for (int i = 0; i < FI_WEFT_KINDS_MAX; i++)
		OK(ops->add(domain, &watched));
	RETURNS(ops->add(domain, &watched), -FI_ENOSPC);
}

KIND_TEST(packs_in_batches, 2)
{
	struct node *node = start();
	char *memory = job_rank ? buffer_new(MIB) : buffer_filled(MIB, 3);
	struct fi_weft_layout *backwards = layout_commit(
		node, &(struct fi_weft_pattern){.type = FI_WEFT_VECTOR,
						.item_size = 8,
						.count = MIB / 8,
						.block = 1,
						.stride = -1});

	WAIT(layout_post(node, OP(OP_SEND + job_rank, .peer = !job_rank),
			 DATA(memory + MIB - 8, backwards, 1), NOWHERE));
	layout_ops(node)->release(backwards);
	buffer_check(memory, MIB, 3);
	CHECK(seen.batches && seen.batches + seen.copies < MIB / 8 / 100);
}

KIND_TEST(copies_in_large_pieces, 2)
{
	struct node *node = start();
	char *memory =
		job_rank ? buffer_new(8 * MIB) : buffer_filled(8 * MIB, 3);

	RUN(node, OP_SEND + job_rank, .peer = !job_rank, .buf = memory,
	    .len = 8 * MIB);
	buffer_check(memory, 8 * MIB, 3);
	CHECK(seen.copies >= 8 && seen.copies <= 16);
}

KIND_TEST(mixed_with_host, 2)
{
	struct node *node = start();

	for (size_t size = 10; size < MIB; size *= 100) {
		struct iovec iov[4];

		for (int i = 0; i < 4; i++)
			iov[i] = (struct iovec){(i + job_rank) % 2
							? buffer_new(size + i)
							: test_alloc(size + i),
						size + i};
		if (job_rank == 0)
			buffer_fill_pieces(iov, 4, size);
		RUN(node, OP_SEND + job_rank, .peer = !job_rank, .iov = iov,
		    .iov_count = 4);
		buffer_check_pieces(iov, 4, size);
	}
}

/* A failure is told by the call or by a completion. */
static int outcome(struct node *node, const struct op *op)
{
	struct op *posted = test_alloc(sizeof(*posted));
	ssize_t status;

	*posted = *op;
	test_note("kind %d, %zu bytes", op->kind, op->len);
	status = op_try(node, posted);
	return status ? (int)-status : op_status(posted);
}

static void still_works(struct node *node)
{
	char *memory = job_rank ? buffer_new(MIB) : buffer_filled(MIB, 4);

	job_barrier();
	seen.broken = false;
	RUN(node, OP_SEND + job_rank, .peer = !job_rank, .buf = memory,
	    .len = MIB);
	buffer_check(memory, MIB, 4);
}

KIND_TEST(failing_sink, 2)
{
	struct node *node = start();

	seen.broken = job_rank == 1;
	for (size_t size = 8; size < 4 * MIB; size *= 64) {
		int error =
			outcome(node, OP(OP_SEND + job_rank, .peer = !job_rank,
					 .buf = buffer_new(size), .len = size));

		if (job_rank)
			EQUAL(error, FI_EIO);
	}
	still_works(node);
}

/* The receiver gets an error or nothing, but never the wrong bytes. */
KIND_TEST(failing_source, 2)
{
	struct node *node = start();

	seen.broken = job_rank == 0;
	for (size_t size = 8; size < 4 * MIB; size *= 64) {
		struct op *op = OP(OP_SEND + job_rank, .peer = !job_rank,
				   .buf = buffer_new(size), .len = size);

		if (job_rank)
			op = op_post(node, op);
		else
			EQUAL(outcome(node, op), FI_EIO);
		job_barrier();
		if (job_rank) {
			OK(fi_cancel(&node->ep->fid, op));
			CHECK(op_status(op));
		}
		job_barrier();
	}
	still_works(node);
}

KIND_TEST(failing_rma, 2)
{
	struct node *node = start();
	struct region *region = region_start(node, 2 * MIB);
	char *local = buffer_new(2 * MIB);

	for (int broken = 0; broken < 2; broken++) {
		job_barrier();
		seen.broken = job_rank == broken;
		job_barrier();
		for (int i = 0; !job_rank && i < 8; i++)
			EQUAL(outcome(node, OP(OP_WRITE + i % 2, .peer = 1,
					       .region = region, .buf = local,
					       .len = (size_t)8 << i / 2 * 6)),
			      FI_EIO);
		if (!job_rank)
			EQUAL(outcome(node,
				      OP(OP_FETCH, .peer = 1, .region = region,
					 .datatype = FI_UINT64,
					 .atomic = FI_SUM, .buf = local,
					 .len = 8, .result = local + 8)),
			      FI_EIO);
	}
	still_works(node);
}

/* Bit 63 on a pointer that is no Vector Engine's. */
KIND_TEST(unknown_pointer, 1)
{
	struct node *node = START(.caps = FI_MSG | FI_RMA);
	void *wild = (void *)(UINT64_C(1) << 63 | 4096);
	struct fid_mr *mr;

	RETURNS(op_try(node, OP(OP_SEND, .buf = wild, .len = 8)), -FI_EFAULT);
	RETURNS(op_try(node, OP(OP_SEND, FORM_INJECT, .buf = wild, .len = 8)),
		-FI_EFAULT);
	RETURNS(op_try(node, OP(OP_RECV, .buf = wild, .len = 8)), -FI_EFAULT);
	RETURNS(fi_mr_reg(node->domain, wild, 8, FI_REMOTE_READ, 0, 1, 0, &mr,
			  NULL),
		-FI_EFAULT);
}
