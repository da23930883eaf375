/* The allocator, direct pointers and symmetric memory. */
#include <sys/mman.h>

#include "extension.h"

#define CASE(title, processes)                                                 \
	TEST(allocator, title, processes, .weft_only = true)

enum {
	LINE = 64,
	ROUNDS = 50
};

static struct node *start(void)
{
	return START(.caps = FI_RMA | FI_ATOMIC);
}

static void *allocate(struct node *node, size_t size)
{
	void *memory;

	OK(domain_ops(node)->alloc(node->domain, size, &memory));
	return memory;
}

static struct region *allocated_region(struct node *node, size_t size,
				       uint64_t access)
{
	struct region *region =
		region_register(node, allocate(node, size), size, access);

	region_share(region);
	return region;
}

static bool maps(struct node *node, int rank)
{
	return !strcmp(route_to(node, rank), "shm");
}

static struct op *word_op(struct node *node, enum op_kind kind, int peer,
			  const struct region *region, uint64_t offset,
			  uint64_t value)
{
	return op_post(node, OP(kind, .peer = peer, .region = region,
				.offset = offset, .buf = buffer_of_word(value),
				.len = sizeof(value), .datatype = FI_UINT64,
				.atomic = FI_SUM,
				.result = buffer_new(sizeof(value))));
}

CASE(blocks, 1)
{
	static const size_t sizes[] = {1, 8, 65, 4096, 3 * MIB + 1};
	struct node *node = start();
	struct fi_weft_domain_ops *ops = domain_ops(node);
	char *blocks[COUNT_OF(sizes)];
	void *none;

	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < COUNT_OF(sizes); i++) {
			blocks[i] = allocate(node, sizes[i]);
			EQUAL((uintptr_t)blocks[i] % LINE, 0);
			for (size_t at = 0; at < sizes[i]; at++)
				EQUAL(blocks[i][at], 0);
			memset(blocks[i], (int)i + 1, sizes[i]);
		}
		for (size_t i = 0; i < COUNT_OF(sizes); i++) {
			EQUAL(blocks[i][0], i + 1);
			EQUAL(blocks[i][sizes[i] - 1], i + 1);
			OK(ops->free(node->domain, blocks[i]));
		}
	}
	RETURNS(ops->free(node->domain, blocks[0]), -FI_EINVAL);
	RETURNS(ops->alloc(node->domain, 0, &none), -FI_EINVAL);
	RETURNS(ops->alloc(node->domain, SIZE_MAX, &none), -FI_ENOMEM);
	RETURNS(fi_open_ops(&node->domain->fid, "weft_domain_v0", 0, &none,
			    NULL),
		-FI_ENOSYS);
}

/* Everybody, the owner included, adds to a word of rank 0. */
CASE(access, 3)
{
	struct node *node = start();
	struct region *region =
		allocated_region(node, 2 * LARGE, REMOTE_ACCESS);
	uint64_t slot = LINE * (1 + (uint64_t)job_rank);
	char *back = buffer_new(LARGE);
	struct fi_weft_stats counts;

	for (uint64_t i = 1; i <= ROUNDS; i++) {
		WAIT(word_op(node, OP_FETCH, 0, region, 0, 1));
		WAIT(word_op(node, OP_WRITE, 0, region, slot, i));
		EQUAL(buffer_word(
			      WAIT(word_op(node, OP_READ, 0, region, slot, 0))
				      ->buf),
		      i);
	}
	if (job_rank == 1) {
		RUN(node, OP_WRITE, .region = region, .offset = LARGE,
		    .buf = buffer_filled(LARGE, 5), .len = LARGE);
		RUN(node, OP_READ, .region = region, .offset = LARGE,
		    .buf = back, .len = LARGE);
		buffer_check(back, LARGE, 5);
	}
	counts = counts_to(node, 0);
	EQUAL(counts.native_atomics.operations +
		      counts.emulated_atomics.operations,
	      ROUNDS);
	EQUAL(counts.native_atomics.bytes + counts.emulated_atomics.bytes,
	      ROUNDS * sizeof(uint64_t));
	if (maps(node, 0)) {
		CHECK(counts.native_atomics.operations >= ROUNDS - 1);
		CHECK(counts.native_writes.operations >= ROUNDS - 1);
		CHECK(counts.native_reads.operations >= ROUNDS);
	}
	job_barrier();
	if (job_rank == 0)
		EQUAL(*(uint64_t *)(void *)region->data, ROUNDS * job_size);
}

CASE(still_checked, 2)
{
	struct node *node = start();
	struct region *open = allocated_region(node, LINE, REMOTE_ACCESS);
	struct region *readable = allocated_region(node, LINE, FI_REMOTE_READ);
	static const char blank[LINE];

	for (int i = 0; job_rank == 0 && i < ROUNDS / 5; i++) {
		WAIT(word_op(node, OP_READ, 1, readable, 0, 0));
		EQUAL(op_status(word_op(node, OP_WRITE, 1, readable, 0, 1)),
		      FI_EACCES);
		EQUAL(op_status(word_op(node, OP_FETCH, 1, readable, 0, 1)),
		      FI_EACCES);
		WAIT(word_op(node, OP_WRITE, 1, open, 0, 0));
		EQUAL(op_status(word_op(node, OP_WRITE, 1, open, LINE - 7, 1)),
		      FI_EACCES);
		EQUAL(op_status(word_op(node, OP_FETCH, 1, open, LINE, 1)),
		      FI_EACCES);
		EQUAL(op_status(word_op(node, OP_FETCH, 1, open, 4, 1)),
		      FI_EINVAL);
		WAIT(word_op(node, OP_FETCH, 1, open, 0, 0));
	}
	job_barrier();
	if (job_rank == 1)
		test_close(&open->mr->fid);
	job_barrier();
	if (job_rank == 0)
		EQUAL(op_status(word_op(node, OP_WRITE, 1, open, 0, 1)),
		      FI_ENOKEY);
	job_barrier();
	CHECK(!memcmp(open->data, blank, LINE));
	CHECK(!memcmp(readable->data, blank, LINE));
}

/* Injects a word of ones at rank 1, and returns what a flush makes of it. */
static int inject_ones(struct node *node, const struct region *region,
		       uint64_t offset)
{
	int status;

	POST(node, OP_WRITE, FORM_INJECT, .peer = 1, .region = region,
	     .offset = offset, .buf = buffer_of_word(UINT64_MAX),
	     .len = sizeof(uint64_t));
	status = ep_ops(node)->flush(node->ep, node->peer[1]);
	if (status)
		EQUAL(completion_next(node, node->tx).entry.err, -status);
	return status;
}

CASE(injects_still_checked, 2)
{
	struct node *node = start();
	char *block = allocate(node, 3 * (size_t)LINE);
	struct region *open =
		region_register(node, block + LINE, LINE, REMOTE_ACCESS);
	struct region *tiny = region_register(node, block, 7, REMOTE_ACCESS);
	struct region *readable = allocated_region(node, LINE, FI_REMOTE_READ);

	region_share(open);
	region_share(tiny);
	for (int i = 0; job_rank == 0 && i < ROUNDS / 5; i++) {
		OK(inject_ones(node, open, LINE - 8));
		RETURNS(inject_ones(node, open, LINE - 7), -FI_EACCES);
		RETURNS(inject_ones(node, open, -1ULL), -FI_EACCES);
	}
	for (int i = 0; job_rank == 0 && i < ROUNDS / 5; i++)
		RETURNS(inject_ones(node, tiny, 0), -FI_EACCES);
	for (int i = 0; job_rank == 0 && i < ROUNDS / 5; i++)
		RETURNS(inject_ones(node, readable, 0), -FI_EACCES);
	job_barrier();
	for (int at = 0; job_rank == 1 && at < 3 * LINE; at++)
		EQUAL(!!block[at], at >= 2 * LINE - 8 && at < 2 * LINE);
	EQUAL(buffer_word(readable->data), 0);
}

/* Rank 0 adds as fast as it can while rank 1 closes the region. */
CASE(close_under_fire, 2)
{
	struct node *node = start();

	for (int round = 0; round < 5; round++) {
		struct region *region =
			allocated_region(node, LINE, REMOTE_ACCESS);
		_Atomic uint64_t *word = (void *)region->data;
		uint64_t landed = 0, all[2];
		unsigned int turns = 0;

		while (job_rank == 0 &&
		       !op_status(word_op(node, OP_FETCH, 1, region, 0, 1)))
			landed++;
		while (job_rank == 1 && *word < ROUNDS) {
			node_progress(node);
			test_pause(&turns, "the first additions");
		}
		if (job_rank == 1) {
			test_close(&region->mr->fid);
			landed = *word;
		}
		job_gather(&landed, sizeof(landed), all);
		EQUAL(all[0], all[1]);
	}
}

static int point_at(struct node *node, int rank, const struct region *region,
		    uint64_t offset, void *pointer)
{
	return ep_ops(node)->pointer(
		node->ep, node->peer[rank], region->at[rank].addr + offset,
		sizeof(uint64_t), region->at[rank].key, pointer);
}

CASE(pointer, 2)
{
	struct node *node = start();
	struct region *region = allocated_region(node, LINE, REMOTE_ACCESS);
	struct region *ordinary = region_start(node, LINE), wrong = *region;
	uint64_t *theirs, *ours;

	RETURNS(point_at(node, OTHER, ordinary, 0, &theirs), -FI_EOPNOTSUPP);
	if (!maps(node, OTHER)) {
		RETURNS(point_at(node, OTHER, region, 0, &theirs),
			-FI_EOPNOTSUPP);
		return;
	}
	wrong.at[OTHER].key += 1000;
	RETURNS(point_at(node, OTHER, &wrong, 0, &theirs), -FI_ENOKEY);
	RETURNS(point_at(node, OTHER, region, LINE - 7, &theirs), -FI_EACCES);
	OK(point_at(node, OTHER, region, 8, &theirs));
	OK(point_at(node, job_rank, region, 8, &ours));
	CHECK((char *)ours == region->data + 8);
	*theirs = 100 + (uint64_t)job_rank;
	job_barrier();
	EQUAL(*ours, 100 + OTHER);
	/* It outlives the key. */
	test_close(&region->mr->fid);
	job_barrier();
	node_linger(node, SETTLE);
	EQUAL(*theirs, 100 + job_rank);
}

/* With a context, takes each address that is proposed until that count is 0. */
static int allgather(const void *mine, void *all, size_t length, void *context)
{
	const uintptr_t *words = all;
	int *spoil = context;

	job_gather(mine, length, all);
	for (size_t i = 0;
	     spoil && *spoil && i < length * (size_t)job_size / sizeof(*words);
	     i++)
		if (words[i] > 64 * MIB && !(words[i] % 4096) &&
		    mmap((void *)words[i], 4096, PROT_NONE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
			 0) != MAP_FAILED)
			--*spoil;
	return 0;
}

/* Everybody writes its rank into its slot on the next process. */
static void check_symmetric(struct node *node, const uint64_t *slots,
			    uint64_t start, struct fid_mr *mr)
{
	int next = (job_rank + 1) % job_size,
	    last = (job_rank + job_size - 1) % job_size;
	struct fi_rma_iov target = {start + sizeof(*slots) * (size_t)job_rank,
				    sizeof(*slots), fi_mr_key(mr)};

	test_own(&mr->fid);
	RUN(node, OP_WRITE, .peer = next, .rma_iov = &target, .rma_count = 1,
	    .flags = FI_DELIVERY_COMPLETE,
	    .buf = buffer_of_word(1 + (uint64_t)job_rank),
	    .len = sizeof(*slots));
	job_barrier();
	EQUAL(slots[last], 1 + last);
}

CASE(symmetric, 3)
{
	struct node *node = start();
	int spoil = job_rank == 1 ? 2 : 0;
	struct fi_weft_group group = {(size_t)job_size, allgather, &spoil};
	void *memory, *all[JOB_MAX];
	struct fid_mr *mr;

	OK(domain_ops(node)->alloc_symmetric(node->domain, &group, MIB,
					     REMOTE_ACCESS, &memory, &mr));
	CHECK(spoil < 2);
	job_gather(&memory, sizeof(memory), all);
	for (int rank = 0; rank < job_size; rank++)
		CHECK(all[rank] == memory);
	check_symmetric(node, memory, 0, mr);
}

CASE(symmetric_static_and_stack, 3)
{
	static uint64_t in_data[JOB_MAX];
	uint64_t on_stack[JOB_MAX] = {0}, *places[] = {in_data, on_stack};
	struct fi_weft_group group = {(size_t)job_size, allgather, NULL};
	struct node *node = start();
	struct fid_mr *mr;

	memset(in_data, 0, sizeof(in_data));
	for (size_t i = 0; i < COUNT_OF(places); i++) {
		OK(domain_ops(node)->register_symmetric(
			node->domain, &group, places[i], sizeof(in_data),
			REMOTE_ACCESS, &mr));
		check_symmetric(node, places[i], 0, mr);
		test_close(&mr->fid);
	}
}

CASE(symmetric_fails_everywhere, 2)
{
	struct fi_weft_group group = {(size_t)job_size, allgather, NULL};
	struct node *node = start();
	struct fi_weft_domain_ops *ops = domain_ops(node);
	struct fid_mr *mr;
	void *memory;

	RETURNS(ops->alloc_symmetric(node->domain, &group, KIB << job_rank,
				     REMOTE_ACCESS, &memory, &mr),
		-FI_EINVAL);
	RETURNS(ops->alloc_symmetric(node->domain, &group, KIB, REMOTE_ACCESS,
				     job_rank ? NULL : &memory, &mr),
		-FI_EINVAL);
	RETURNS(ops->alloc_symmetric(node->domain, &group, SIZE_MAX / 2,
				     REMOTE_ACCESS, &memory, &mr),
		-FI_ENOMEM);
}

enum {
	READS_AT_ONCE = 20
};

/* Each region holds its own number. */
static void read_regions(struct node *node, uint64_t first_key, size_t start)
{
	struct fi_rma_iov from[READS_AT_ONCE];
	struct op reads[READS_AT_ONCE];
	uint64_t words[READS_AT_ONCE];

	for (size_t i = 0; i < READS_AT_ONCE; i++) {
		from[i] = (struct fi_rma_iov){0, sizeof(*words),
					      first_key + start + i};
		reads[i] = (struct op){.kind = OP_READ,
				       .peer = 1,
				       .rma_iov = &from[i],
				       .rma_count = 1,
				       .buf = &words[i],
				       .len = sizeof(*words)};
		OK(op_try(node, &reads[i]));
	}
	for (size_t i = 0; i < READS_AT_ONCE; i++) {
		WAIT(&reads[i]);
		EQUAL(words[i], start + i);
	}
}

static void rotate_keys(size_t count)
{
	enum {
		TURNS = 6
	};
	struct node *node = start();
	uint64_t *words = allocate(node, count * LINE);
	struct region *first = NULL;
	struct fi_weft_stats warm;

	/* The harness numbers its keys in order. */
	for (size_t i = 0; i < count; i++) {
		struct region *region = region_register(
			node, (char *)words + i * LINE, LINE, REMOTE_ACCESS);

		words[i * LINE / sizeof(*words)] = i;
		first = first ? first : region;
	}
	region_share(first);
	for (size_t i = 0; job_rank == 0 && i < TURNS * count;
	     i += READS_AT_ONCE) {
		if (i == (TURNS - 1) * count)
			warm = counts_to(node, 1);
		read_regions(node, first->at[1].key, i % count);
	}
	if (job_rank == 0)
		CHECK(counts_to(node, 1).native_reads.operations -
			      warm.native_reads.operations >=
		      count - count / 20);
}

/* In the last turn the reads are mapped, but for a few keys that collide. */
CASE(keys_in_rotation, 2)
{
	static const size_t counts[] = {20, 300, 10000};

	if (!maps(start(), OTHER))
		return;
	for (size_t i = 0; i < COUNT_OF(counts); i++) {
		test_note("%zu keys", counts[i]);
		rotate_keys(counts[i]);
	}
}
