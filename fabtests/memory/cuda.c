/* CUDA memory: run with --memory cuda.  What only the stand-in can show or
 * cause is skipped on a real driver. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "post.h"
#include "stand_in.h"

#define CUDA_TEST(name) TEST(cuda, name, 2, .weft_only = true)
#define SIZE (2 * MIB)

enum {
	MAPPINGS_MAX = 64
};

/* NULL on a real driver. */
static struct stand_in *driver;

static void find_driver(bool needs_stand_in)
{
	if (test_options.device != &device_cuda)
		test_skip("it needs --memory cuda");
	driver = SYMBOL(stand_in);
	if (needs_stand_in && !driver)
		test_skip("it needs the stand-in for the driver");
}

static struct node *start(bool needs_stand_in)
{
	find_driver(needs_stand_in);
	return START(.caps = FI_MSG | FI_RMA,
		     .tx_op_flags = FI_DELIVERY_COMPLETE);
}

static void pass(struct node *node, char *memory, size_t size, uint64_t seed)
{
	if (job_rank == 0)
		buffer_fill(memory, size, seed);
	RUN(node, OP_SEND + job_rank, .peer = !job_rank, .buf = memory,
	    .len = size);
	buffer_check(memory, size, seed);
}

/* All of the memory, in blocks from the last to the first. */
static void pass_layout(struct node *node, size_t block)
{
	char *memory = job_rank ? buffer_new(SIZE) : buffer_filled(SIZE, block);
	struct fi_weft_pattern pattern = {.type = FI_WEFT_BYTE_VECTOR,
					  .item_size = block,
					  .count = SIZE / block,
					  .block = 1,
					  .stride = -(ptrdiff_t)block};
	struct fi_weft_data data = {memory + SIZE - block,
				    layout_commit(node, &pattern), 1};

	WAIT(layout_post(node, OP(OP_SEND + job_rank, .peer = !job_rank), data,
			 NOWHERE));
	layout_ops(node)->release(data.layout);
	buffer_check(memory, SIZE, block);
}

CUDA_TEST(local_transfers_stay_on_the_device)
{
	struct node *node = start(true);
	char *memory = buffer_new(SIZE);

	for (size_t skip = 0; skip < 5; skip++)
		pass(node, memory + skip, SIZE - skip, skip);
	EQUAL(driver->opens, job_rank);
	pass_layout(node, 8);
	EQUAL(driver->host_bytes, 0);
	EQUAL(driver->launches, job_rank);
}

/* An H100 has 132 multiprocessors, and each holds several blocks. */
CUDA_TEST(launches_fill_the_gpu)
{
	pass_layout(start(true), 4096);
	CHECK(driver->blocks >= 1024 * (size_t)job_rank);
}

CUDA_TEST(local_rma_stays_on_the_device)
{
	struct node *node = start(true);
	char *memory = buffer_filled(SIZE, 1), *back = buffer_new(SIZE);
	struct fi_mr_attr attr = {.mr_iov = &(struct iovec){back, SIZE},
				  .iov_count = 1,
				  .access = FI_READ,
				  .iface = FI_HMEM_CUDA};
	struct region *region = region_start(node, SIZE);
	struct fid_mr *mr;

	OK(fi_mr_regattr(node->domain, &attr, 0, &mr));
	test_own(&mr->fid);
	RUN(node, OP_WRITE, .peer = !job_rank, .region = region, .buf = memory,
	    .len = SIZE);
	RUN(node, OP_READ, .peer = !job_rank, .region = region, .buf = back,
	    .len = SIZE);
	buffer_check(back, SIZE, 1);
	job_barrier();
	EQUAL(driver->host_bytes, 0);
}

/* Another thread closes them. */
static void await_mappings(size_t most)
{
	for (unsigned int turns = 0; driver->mapped > most;)
		test_pause(&turns, "mappings to close");
}

/* The allocator gives the same address again. */
CUDA_TEST(freed_memory_is_never_served)
{
	struct node *node = start(false);
	char *sink = buffer_new(SIZE);

	for (int round = 0; round < 8; round++) {
		char *source = device_cuda.alloc(SIZE);

		pass(node, job_rank ? sink : source, SIZE, round);
		device_cuda.free(source);
	}
	if (driver && job_rank) {
		EQUAL(driver->opens, 8);
		await_mappings(7);
	}
}

CUDA_TEST(mappings_are_bounded)
{
	struct node *node = start(false);

	for (int round = 0; round < MAPPINGS_MAX + 10; round++)
		pass(node, buffer_new(128 * KIB), 128 * KIB, round);
	if (driver && job_rank)
		await_mappings(MAPPINGS_MAX);
}

/* A transfer is staged if closing takes too long, so the second goes twice. */
CUDA_TEST(mappings_in_the_way_are_closed)
{
	struct node *node = start(true);
	char *second = buffer_new(SIZE);

	driver->one_mapping = true;
	pass(node, buffer_new(SIZE), SIZE, 1);
	pass(node, second, SIZE, 2);
	if (driver->opens < 2)
		await_mappings(0);
	job_barrier();
	pass(node, second, SIZE, 3);
	EQUAL(driver->opens, 2 * job_rank);
}

/* The second transfer finds the transport unable after all. */
CUDA_TEST(transport_reaches_the_device)
{
	struct node *node = start(true);
	char *memory = buffer_new(SIZE);

	if (!test_options.transport ||
	    strcmp(test_options.transport, "direct") != 0)
		test_skip("it needs --transport direct");
	pass(node, memory, SIZE, 1);
	EQUAL(driver->copies, 0);
	setenv("DIRECT_FAILS", "1", 1);
	job_barrier();
	pass(node, memory, SIZE, 2);
	CHECK(driver->host_bytes >= SIZE);
}

CUDA_TEST(staging_is_bounded)
{
	struct node *node = start(true);
	struct op *ops[40];

	driver->refuse_ipc = true;
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		ops[i] = POST(node, OP_SEND + job_rank, .peer = !job_rank,
			      .buf = job_rank ? buffer_new(MIB / 2)
					      : buffer_filled(MIB / 2, i),
			      .len = MIB / 2);
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		buffer_check(WAIT(ops[i])->buf, MIB / 2, i);
	CHECK(driver->host_bytes >= COUNT_OF(ops) * MIB / 2);
	CHECK(driver->pinned_bytes <= 17 * MIB);
}

CUDA_TEST(kernels_pack_for_staging)
{
	struct node *node = start(true);

	driver->refuse_ipc = true;
	pass_layout(node, 4);
	EQUAL(driver->copies, 0);
	CHECK(driver->launches > 1 && driver->launches < 32);
}

CUDA_TEST(without_the_kernel)
{
	struct node *node;

	find_driver(true);
	driver->refuse_kernel = true;
	node = start(true);
	pass_layout(node, 4096);
	EQUAL(driver->launches, 0);
}

CUDA_TEST(failing_device)
{
	struct node *node = start(true);
	char *memory = buffer_new(SIZE);

	driver->fail_streams = job_rank;
	int error = op_status(POST(node, OP_SEND + job_rank, .peer = !job_rank,
				   .buf = memory, .len = SIZE));

	if (job_rank)
		EQUAL(error, FI_EIO);
	driver->fail_streams = false;
	pass(node, memory, SIZE, 1);
}

/* With memory that has no context at the end, which retains the primary one. */
CUDA_TEST(closing_frees_everything)
{
	struct node *node;
	size_t before;

	find_driver(true);
	before = driver->objects;
	node = start(true);
	pass_layout(node, 16);
	driver->pooled = true;
	pass(node, buffer_new(SIZE), SIZE, 2);
	CHECK(driver->host_bytes >= SIZE);
	job_barrier();
	node_close_domain(node);
	EQUAL(driver->objects, before + 2);
}

CUDA_TEST(host_memory_is_left_alone)
{
	struct node *node = start(true);
	size_t before = driver->objects;
	char *memory = test_alloc(SIZE);

	memory[SIZE - 1] = (char)!job_rank;
	RUN(node, OP_SEND + job_rank, .peer = !job_rank, .buf = memory,
	    .len = SIZE);
	EQUAL(memory[SIZE - 1], 1);
	EQUAL(driver->objects, before);
}

/* Both calls return before the device has done them.  The large fills ahead
 * keep a real one busy meanwhile. */
static void fill_lazily(char *memory, size_t size, int value, bool by_copy)
{
	const size_t busy = driver ? size : 4096 * MIB;
	static char *other;
	CUcontext context;

	other = other ? other : device_cuda.alloc(busy);
	CALL(cuDevicePrimaryCtxRetain, &context, 0);
	CALL(cuCtxPushCurrent, context);
	for (int i = 0; i < 8; i++)
		CALL(cuMemsetD8, (uintptr_t)other, value, busy);
	if (by_copy)
		CALL(cuMemcpy, (uintptr_t)memory, (uintptr_t)other, size);
	else
		CALL(cuMemsetD8, (uintptr_t)memory, value, size);
	CALL(cuCtxPopCurrent, &context);
}

/* The first round finds the memory new to Weft, and the second does not. */
static void send_after_filling(struct node *node, char *memory, size_t size,
			       bool by_copy)
{
	char *got = test_alloc(size);

	for (int value = 1; value <= 2; value++) {
		if (job_rank == 0)
			fill_lazily(memory, size, value, by_copy);
		RUN(node, OP_SEND + job_rank, .peer = !job_rank,
		    .buf = job_rank ? got : memory, .len = size);
		for (size_t i = 0; job_rank && i < size; i++)
			EQUAL(got[i], value);
	}
}

CUDA_TEST(sends_follow_memcpy_and_memset)
{
	struct node *node = start(false);

	pass(node, buffer_new(SIZE), SIZE, 1);
	for (int by_copy = 0; by_copy < 2; by_copy++) {
		send_after_filling(node, buffer_new(SIZE), SIZE, by_copy);
		send_after_filling(node, buffer_new(SIZE), 64, by_copy);
	}
}

static char *map_virtual_memory(void)
{
	const CUmemLocation gpu = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
	CUmemGenericAllocationHandle handle;
	CUdeviceptr memory;

	CALL(cuMemCreate, &handle, SIZE,
	     &(CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
				    .location = gpu},
	     0);
	CALL(cuMemAddressReserve, &memory, SIZE, 0, 0, 0);
	CALL(cuMemMap, memory, SIZE, 0, handle, 0);
	CALL(cuMemSetAccess, memory, SIZE,
	     &(CUmemAccessDesc){gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1);
	return (char *)(uintptr_t)memory;
}

CUDA_TEST(sends_from_virtual_memory_follow_memset)
{
	struct node *node = start(false);

	pass(node, buffer_new(SIZE), SIZE, 1);
	if (driver)
		driver->pooled = true;
	send_after_filling(node,
			   driver ? buffer_new(SIZE) : map_virtual_memory(),
			   SIZE, false);
}

CUDA_TEST(other_interfaces_are_refused)
{
	struct node *node = start(false);
	struct fi_mr_attr attr = {.mr_iov = &(struct iovec){test_alloc(8), 8},
				  .iov_count = 1,
				  .access = FI_REMOTE_READ,
				  .iface = FI_HMEM_ROCR};
	struct fid_mr *mr;

	RETURNS(fi_mr_regattr(node->domain, &attr, 0, &mr), -FI_ENOSYS);
}
