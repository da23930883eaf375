/* GPUDirect RDMA, with stand-ins for the driver and for the NIC's access to the
 * GPU: run with --transport verbs --memory cuda. */
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include "post.h"
#include "stand_in.h"
#include "stand_in_verbs.h"

#define GPUDIRECT_TEST(name) TEST(gpudirect, name, 2, .weft_only = true)
#define SIZE (256 * KIB)
#define ANY_ACCESS                                                             \
	(FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ |             \
	 FI_REMOTE_WRITE)

/* From later versions of libfabric. */
#define MR_DMABUF (UINT64_C(1) << 40)

enum {
	OPT_CUDA_API_PERMITTED = 10
};

struct dmabuf {
	int fd;
	uint64_t offset;
	size_t length;
	void *base;
};

enum path {
	NO_PATH,
	DMABUF,
	PEER_MEMORY,
};

static struct stand_in *driver;

static struct node *start(enum path path, int mr_mode)
{
	driver = SYMBOL(stand_in);
	if (test_options.device != &device_cuda || !driver)
		test_skip("it needs --memory cuda, on the stand-in");
	nic.has_dmabuf = path == DMABUF;
	nic.has_peer_memory = path == PEER_MEMORY;
	return START(.caps = FI_MSG | FI_RMA | FI_ATOMIC, .mr_mode = mr_mode,
		     .tx_op_flags = FI_DELIVERY_COMPLETE);
}

static void pass(struct node *node, char *memory, size_t size, void *desc)
{
	static uint64_t seed;

	seed++;
	if (job_rank == 0)
		buffer_fill(memory, size, seed);
	RUN(node, OP_SEND + job_rank, .peer = !job_rank, .buf = memory,
	    .len = size, .desc = desc);
	buffer_check(memory, size, seed);
}

static void write_and_read_back(struct node *node, const struct region *target,
				const struct region *local, size_t size)
{
	void *desc = fi_mr_desc(local->mr);

	buffer_fill(local->data, size, size);
	RUN(node, OP_WRITE, .peer = !job_rank, .region = target,
	    .buf = local->data, .len = size, .desc = desc);
	buffer_clear(local->data, size);
	RUN(node, OP_READ, .peer = !job_rank, .region = target,
	    .buf = local->data, .len = size, .desc = desc);
	buffer_check(local->data, size, size);
	job_barrier();
}

static struct region *new_region(struct node *node)
{
	return region_register(node, buffer_new(SIZE + 100) + 100, SIZE,
			       ANY_ACCESS);
}

/* With and without descriptors, at addresses in mid-page. */
static void exercise(struct node *node)
{
	struct region *target = region_start(node, SIZE);
	struct region *local = new_region(node);

	pass(node, buffer_new(SIZE + 24) + 24, SIZE, NULL);
	for (int round = 0; round < 4; round++) {
		pass(node, local->data, SIZE, fi_mr_desc(local->mr));
		write_and_read_back(node, target, local, SIZE);
	}
}

GPUDIRECT_TEST(dmabuf)
{
	exercise(start(DMABUF, 0));
	CHECK(nic.by_dmabuf > 0);
	EQUAL(nic.refusals, 0);
	EQUAL(driver->host_bytes, 0);
}

GPUDIRECT_TEST(peer_memory_where_the_nic_takes_no_dmabuf)
{
	exercise(start(PEER_MEMORY, 0));
	CHECK(nic.by_pointer > 0);
	EQUAL(driver->host_bytes, 0);
}

GPUDIRECT_TEST(peer_memory_where_the_gpu_gives_no_dmabuf)
{
	struct node *node = start(PEER_MEMORY, 0);

	driver->refuse_dmabuf = true;
	exercise(node);
	CHECK(nic.by_pointer > 0);
	EQUAL(nic.refusals, 0);
	EQUAL(driver->host_bytes, 0);
}

GPUDIRECT_TEST(staging_without_either)
{
	exercise(start(NO_PATH, 0));
	CHECK(driver->host_bytes >= 13 * SIZE);
}

GPUDIRECT_TEST(staging_where_one_side_has_neither)
{
	exercise(start(job_rank ? DMABUF : NO_PATH, 0));
	CHECK(driver->host_bytes >= 13 * SIZE);
}

GPUDIRECT_TEST(managed_memory_is_staged)
{
	struct node *node = start(PEER_MEMORY, 0);

	driver->managed = true;
	exercise(node);
	EQUAL(nic.by_pointer, 0);
}

GPUDIRECT_TEST(a_descriptor_registers_once)
{
	struct node *node = start(DMABUF, FI_MR_HMEM);
	struct region *local = new_region(node);
	size_t before;

	pass(node, local->data, SIZE, fi_mr_desc(local->mr));
	before = nic.by_dmabuf;
	for (size_t skip = 0; skip < 10; skip++)
		pass(node, local->data + skip, SIZE - skip,
		     fi_mr_desc(local->mr));
	EQUAL(nic.by_dmabuf, before);
	EQUAL(driver->host_bytes, 0);
}

/* The NIC keeps the old pages, so a stale registration would send those. */
GPUDIRECT_TEST(freed_and_reused_address)
{
	struct node *node = start(DMABUF, 0);
	char *last = NULL;
	int reuses = 0;

	for (int round = 0; round < 6; round++) {
		char *memory = device_cuda.alloc(SIZE);

		reuses += memory == last;
		pass(node, memory, SIZE, NULL);
		device_cuda.free(memory);
		last = memory;
	}
	CHECK(reuses > 0);
	EQUAL(driver->host_bytes, 0);
}

/* cuMemMap could replace the second half and leave the first its id. */
GPUDIRECT_TEST(a_buffer_of_two_mappings_is_not_cached)
{
	struct node *node = start(DMABUF, 0);
	char *memory = buffer_new(SIZE);
	size_t before;

	driver->seam = (uintptr_t)memory + SIZE / 2;
	pass(node, memory, SIZE, NULL);
	before = driver->dmabufs;
	pass(node, memory, SIZE, NULL);
	CHECK(driver->dmabufs > before);
	EQUAL(driver->host_bytes, 0);
}

GPUDIRECT_TEST(the_applications_dmabuf)
{
	struct node *node = start(DMABUF, FI_MR_HMEM);
	struct dmabuf dmabuf = {-1, 5000, SIZE, device_cuda.alloc(2 * SIZE)};
	struct fi_mr_attr attr = {.mr_iov = (void *)&dmabuf,
				  .iov_count = 1,
				  .access = FI_SEND | FI_RECV,
				  .iface = FI_HMEM_CUDA};
	CUcontext context;
	struct fid_mr *mr;

	CALL(cuDevicePrimaryCtxRetain, &context, 0);
	CALL(cuCtxPushCurrent, context);
	CALL(cuMemGetHandleForAddressRange, &dmabuf.fd, (uintptr_t)dmabuf.base,
	     2 * SIZE, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
	CALL(cuCtxPopCurrent, &context);
	OK(fi_mr_regattr(node->domain, &attr, MR_DMABUF, &mr));
	test_own(&mr->fid);
	close(dmabuf.fd);
	pass(node, (char *)dmabuf.base + dmabuf.offset, SIZE, fi_mr_desc(mr));
	EQUAL(driver->dmabufs, 1);
	EQUAL(driver->host_bytes, 0);
}

static int forbid_cuda(struct node *node)
{
	bool permitted = false;
	size_t size = sizeof(permitted);
	int ret = fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT,
			    OPT_CUDA_API_PERMITTED, &permitted, size);

	OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, OPT_CUDA_API_PERMITTED,
		     &permitted, &size));
	EQUAL(permitted, ret != 0);
	return ret;
}

/* Every other word of the source's start lands in a row at SIZE / 2. */
static void send_layout(struct node *node, char *memory)
{
	struct fi_weft_pattern pattern = {.type = FI_WEFT_VECTOR,
					  .item_size = 8,
					  .count = 4,
					  .block = 1,
					  .stride = 2};
	struct fi_weft_data data = {memory, layout_commit(node, &pattern), 1};

	if (job_rank == 0)
		WAIT(layout_post(node, OP(OP_SEND, .peer = 1), data, NOWHERE));
	else
		WAIT(layout_post(
			node, OP(OP_RECV),
			(struct fi_weft_data){memory + SIZE / 2, NULL, 32},
			NOWHERE));
	layout_ops(node)->release(data.layout);
}

/* Rank 0 copies `from` to rank 1's `to` piece by piece, in every way. */
static void copy_every_way(struct node *node, const struct region *from,
			   const struct region *to)
{
	static const size_t sizes[] = {8, 5000, 20000, 80000};
	const struct region *mine = job_rank ? to : from;
	void *desc = fi_mr_desc(mine->mr);
	size_t at = 0;

	for (size_t i = 0; i < COUNT_OF(sizes); at += 2 * sizes[i++]) {
		RUN(node, OP_SEND + job_rank, .peer = !job_rank,
		    .buf = mine->data + at, .len = sizes[i], .desc = desc);
		if (job_rank == 0)
			RUN(node, OP_WRITE, .peer = 1, .region = to,
			    .offset = at + sizes[i], .len = sizes[i],
			    .buf = mine->data + at + sizes[i], .desc = desc);
	}
	if (job_rank == 0)
		RUN(node, OP_ATOMIC, .peer = 1, .region = to, .offset = at,
		    .buf = mine->data + at, .len = 8, .desc = desc,
		    .datatype = FI_UINT64, .atomic = FI_SUM);
	at += 8;
	if (job_rank == 1)
		RUN(node, OP_READ, .peer = 0, .region = from, .offset = at,
		    .buf = mine->data + at, .len = SIZE - at, .desc = desc);
}

/* One region is older than the option. */
static void check_no_calls(enum path path)
{
	struct node *node = start(path, FI_MR_HMEM);
	struct region *from = region_start(node, SIZE), *to, *spare;
	size_t calls;

	OK(forbid_cuda(node));
	to = region_start(node, SIZE);
	spare = new_region(node);
	buffer_fill(from->data, SIZE, 1);
	buffer_fill(spare->data, SIZE, 2);
	calls = driver->calls;
	job_barrier();
	copy_every_way(node, from, to);
	send_layout(node, spare->data);
	job_barrier();
	EQUAL(driver->calls, calls);
	if (job_rank == 0)
		return;
	buffer_check(to->data, SIZE, 1);
	for (size_t i = 0; i < 4; i++)
		EQUAL(buffer_word(spare->data + SIZE / 2 + 8 * i),
		      buffer_word(spare->data + 16 * i));
}

GPUDIRECT_TEST(no_cuda_call_with_dmabuf)
{
	check_no_calls(DMABUF);
}

GPUDIRECT_TEST(no_cuda_call_with_peer_memory)
{
	check_no_calls(PEER_MEMORY);
}

GPUDIRECT_TEST(cuda_is_needed_without_gpudirect)
{
	struct node *node = start(NO_PATH, FI_MR_HMEM);
	struct region *local = new_region(node);

	RETURNS(forbid_cuda(node), -FI_EOPNOTSUPP);
	pass(node, local->data, SIZE, fi_mr_desc(local->mr));
}

GPUDIRECT_TEST(cuda_is_needed_without_descriptors)
{
	RETURNS(forbid_cuda(start(DMABUF, 0)), -FI_EOPNOTSUPP);
}

GPUDIRECT_TEST(cuda_is_needed_for_managed_memory)
{
	struct node *node = start(DMABUF, FI_MR_HMEM);
	struct fid_mr *mr;

	OK(forbid_cuda(node));
	driver->managed = true;
	RETURNS(fi_mr_reg(node->domain, buffer_new(SIZE), SIZE, FI_SEND, 0, 0,
			  0, &mr, NULL),
		-FI_EOPNOTSUPP);
}
