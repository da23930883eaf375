/* Transfers while the application is using the GPU, on the stand-in or on a
 * real driver: run with --memory cuda. */
#include <cuda.h>
#include <dlfcn.h>

#include "post.h"
#include "stand_in.h"

#define CUDA_TEST(name) TEST(cuda, name, 2, .weft_only = true)
#define SIZE (256 * KIB)

enum {
	/* More than Weft maps at once, and than wait to be closed. */
	BUFFERS = 140,
	RUNS_MAX = 4000,
};

/* Sets flags[1], and spins until flags[0] is set. */
static const char waiting_kernel[] =
	".version 7.0\n.target sm_70\n.address_size 64\n"
	".visible .entry spin(.param .u64 flags) {\n"
	"  .reg .u64 %at; .reg .u32 %flag; .reg .pred %clear;\n"
	"  ld.param.u64 %at, [flags];\n"
	"  st.volatile.u32 [%at+4], 1;\n"
	"again:\n"
	"  ld.volatile.u32 %flag, [%at];\n"
	"  setp.eq.u32 %clear, %flag, 0;\n"
	"  @%clear bra again;\n"
	"  ret;\n}\n";

/* NULL on a real driver. */
static struct stand_in *driver;
static char *buffers[BUFFERS];
static CUcontext context;

/* With `late`, the stand-in hides its context from fi_enable. */
static struct node *start(bool late)
{
	if (test_options.device != &device_cuda)
		test_skip("it needs --memory cuda");
	driver = SYMBOL(stand_in);
	if (driver)
		driver->inactive = late;
	for (size_t i = 0; i < BUFFERS; i++)
		buffers[i] =
			job_rank ? buffer_new(SIZE) : buffer_filled(SIZE, i);
	CALL(cuDevicePrimaryCtxRetain, &context, 0);
	return START(.caps = FI_MSG | FI_RMA);
}

/* The first words of the memory, by a list that has them in pairs, swapped. */
static void pass_list(struct node *node, char *memory, size_t runs)
{
	static ptrdiff_t offsets[RUNS_MAX];
	struct fi_weft_pattern pattern = {.type = FI_WEFT_INDEXED,
					  .item_size = 8,
					  .count = runs,
					  .block = 1,
					  .offsets = offsets};
	struct fi_weft_data data = {memory, NULL, 1};

	for (size_t i = 0; i < runs; i++)
		offsets[i] = (ptrdiff_t)(i ^ 1);
	data.layout = layout_commit(node, &pattern);
	WAIT(layout_post(node, OP(OP_SEND + job_rank, .peer = !job_rank), data,
			 NOWHERE));
	layout_ops(node)->release(data.layout);
}

/* The first transfer of each sort: tables that grow, staging, and mappings. */
static void transfer(struct node *node)
{
	char *host = test_alloc(SIZE);

	for (size_t runs = 4; runs <= RUNS_MAX; runs *= 2)
		pass_list(node, buffers[0], runs);
	RUN(node, OP_SEND + job_rank, .peer = !job_rank,
	    .buf = job_rank ? host : buffers[0], .len = SIZE);
	for (size_t i = 1; i < BUFFERS; i++)
		RUN(node, OP_SEND + job_rank, .peer = !job_rank,
		    .buf = buffers[i], .len = SIZE);
}

static void check(void)
{
	buffer_check(buffers[0], 16 * KIB, 0);
	for (size_t i = 1; i < BUFFERS; i++)
		buffer_check(buffers[i], SIZE, i);
	if (driver) {
		EQUAL(driver->offences, 0);
		CHECK(driver->launches > 0);
	}
}

static _Atomic int *launch_waiting_kernel(void)
{
	CUfunction kernel;
	CUmodule module;
	_Atomic int *flags;

	CALL(cuCtxPushCurrent, context);
	CALL(cuMemHostAlloc, (void **)&flags, 8, CU_MEMHOSTALLOC_DEVICEMAP);
	flags[0] = flags[1] = 0;
	CALL(cuModuleLoadData, &module, waiting_kernel);
	CALL(cuModuleGetFunction, &kernel, module, "spin");
	CALL(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, NULL,
	     (void *[]){&flags}, NULL);
	CALL(cuCtxPopCurrent, &context);
	for (unsigned int turns = 0; !flags[1];)
		test_pause(&turns, "the kernel to start");
	return flags;
}

static void transfer_beside_kernel(struct node *node)
{
	if (driver) {
		driver->busy = true;
		transfer(node);
		driver->busy = false;
	} else {
		_Atomic int *flags = launch_waiting_kernel();

		transfer(node);
		flags[0] = 1;
	}
	check();
}

CUDA_TEST(beside_a_waiting_kernel)
{
	transfer_beside_kernel(start(false));
}

CUDA_TEST(beside_a_waiting_kernel_after_registering)
{
	struct node *node = start(true);

	for (size_t i = 0; i < BUFFERS; i++)
		region_register(node, buffers[i], SIZE, FI_SEND | FI_RECV);
	transfer_beside_kernel(node);
}

CUDA_TEST(during_graph_capture)
{
	struct node *node = start(true);
	CUstream stream;
	CUgraph graph;

	if (driver) {
		driver->capturing = true;
		transfer(node);
		driver->capturing = false;
	} else {
		CALL(cuCtxPushCurrent, context);
		CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
		CALL(cuStreamBeginCapture, stream,
		     CU_STREAM_CAPTURE_MODE_GLOBAL);
		transfer(node);
		CALL(cuStreamEndCapture, stream, &graph);
		CALL(cuCtxPopCurrent, &context);
	}
	check();
}

CUDA_TEST(virtual_memory_during_capture_of_a_blocking_stream)
{
	struct node *node = start(false);

	if (!driver)
		test_skip("it needs the stand-in for the driver");
	driver->pooled = driver->capturing_blocks = true;
	RETURNS(fi_recv(node->ep, buffers[0], SIZE, NULL, FI_ADDR_UNSPEC, NULL),
		-FI_EBUSY);
	driver->capturing_blocks = false;
	region_register(node, buffers[0], SIZE, FI_SEND | FI_RECV);
	driver->capturing_blocks = true;
	RUN(node, OP_SEND + job_rank, .peer = !job_rank, .buf = buffers[1],
	    .len = SIZE);
	driver->capturing_blocks = false;
	buffer_check(buffers[1], SIZE, 1);
	EQUAL(driver->offences, 0);
}

CUDA_TEST(lists_without_stream_ordered_allocation)
{
	struct node *node = start(false);

	if (!driver)
		test_skip("it needs the stand-in for the driver");
	driver->refuse_pools = true;
	pass_list(node, buffers[0], 100);
	buffer_check(buffers[0], 800, 0);
	EQUAL(driver->launches, 0);
}
