/* The verbs transport's puts, gets and atomics, and the requests that they
 * become. */
#include <string.h>
#include <sys/mman.h>

#include "target.h"

/* Each transfer finds new pages at the old address, mapped by system call. */
static void remapped_buffers(void **state)
{
	const size_t lengths[] = {1,	 220,	221,	       8193,
				  32768, 32769, 3 * MIB + 4097};
	struct pair pair = open_pair();
	struct target target = target_open(pair, lengths[COUNT(lengths) - 1]);
	uint8_t *local = map(NULL, target.length);
	long pinned = status_kib("VmPin:");

	for (size_t i = 0; i < COUNT(lengths); i++) {
		for (size_t at = 0; at < lengths[i]; at++)
			local[at] = 1 + i + at % 241;
		mprotect(local, target.length, PROT_READ);
		move(pair, mock_transport->put, target, local, lengths[i]);
		move(pair, mock_transport->get, target,
		     map(local, target.length), lengths[i]);
		assert_int_equal(local[0], 1 + i);
		map(local, target.length);
	}
	assert_int_equal(status_kib("VmPin:"), pinned);
	munmap(local, target.length);
	target_close(pair, target);
}

static void disconnect_drops_transfers(void **state)
{
	struct pair pair = open_pair();
	struct target target = target_open(pair, 4 * (size_t)MIB);
	uint8_t *local = map(NULL, target.length);
	long pinned = status_kib("VmPin:");
	struct weft_op op = {0};

	start(pair, mock_transport->get, target, local, 100, &op);
	start(pair, mock_transport->get, target, local, target.length, &op);
	mock_disconnect(pair.near);
	assert_int_equal(status_kib("VmPin:"), pinned);
	munmap(local, target.length);
	run_for(0.3);
	assert_int_equal(op.completions, 0);
	target_close(pair, target);
}

static void stale_key_breaks_one_connection(void **state)
{
	struct pair pair = open_pair();
	struct pair other = join(pair.near->route, pair.far->route);
	struct target target = target_open(pair, 8);
	struct weft_op op = {0};
	uint8_t byte = 1;

	mock_transport->dereg(pair.far->route->info.pd, target.memory);
	target.memory = NULL;
	start(pair, mock_transport->put, target, &byte, 1, &op);
	while (!pair.near->failure)
		fixture_step();
	assert_int_equal(op.completions, 0);
	assert_int_equal(target.base[0], 0);
	stream(other, 100, 8);
	target_close(pair, target);
}

static void atomics_keep_order(void **state)
{
	struct pair pair = open_pair();
	struct target target = target_open(pair, 8);
	struct weft_op op = {0};
	uint64_t old[99];

	for (uint64_t i = 0; i < COUNT(old); i++) {
		const uint32_t kinds[] = {WEFT_ATOMIC_ADD, WEFT_ATOMIC_CSWAP,
					  WEFT_ATOMIC_READ};
		/* Each three take the value from i to i + 3. */
		const struct weft_atomic atomic = {
			.kind = kinds[i % 3],
			.width = 8,
			.operand = i % 3 ? i + 2 : 1,
			.compare = i,
			.result = &old[i],
			.remote = (uintptr_t)target.base,
			.key = target.key,
			.op = &op,
		};

		while (mock_transport->atomic(pair.near->conn, &atomic) ==
		       WEFT_RETRY)
			fixture_step();
	}
	while (op.completions < (int)COUNT(old))
		fixture_step();
	for (uint64_t i = 0; i < COUNT(old); i++)
		assert_int_equal(old[i], i % 3 == 2 ? i + 1 : i);
	target_close(pair, target);
}

static void disconnect_drops_an_atomic(void **state)
{
	struct pair pair = open_pair();
	struct target target = target_open(pair, 8);
	struct weft_op op = {0};
	uint64_t old = 7;
	const struct weft_atomic atomic = {
		.kind = WEFT_ATOMIC_READ,
		.width = 8,
		.result = &old,
		.remote = (uintptr_t)target.base,
		.key = target.key,
		.op = &op,
	};

	/* On Soft-RoCE the write holds the atomic back. */
	start(pair, mock_transport->put, target, (uint8_t *)&old, 8, &op);
	assert_int_equal(mock_transport->atomic(pair.near->conn, &atomic),
			 WEFT_POSTED);
	mock_disconnect(pair.near);
	run_for(0.3);
	assert_int_equal(op.completions, 0);
	assert_int_equal(old, 7);
	target_close(pair, target);
}

/* The transport leaves out its ways around the faults of Soft-RoCE. */
static struct pair open_as_hardware(void)
{
	spy.vendor_id = SPY_MELLANOX;
	return open_pair();
}

static void atomics_are_fenced(void **state)
{
	struct pair pair = open_as_hardware();
	struct target target = target_open(pair, 8);
	struct weft_op op = {0};
	uint64_t old;
	const struct weft_atomic atomic = {.kind = WEFT_ATOMIC_ADD,
					   .width = 8,
					   .result = &old,
					   .remote = (uintptr_t)target.base,
					   .key = target.key,
					   .op = &op};

	spy_forget();
	mock_transport->atomic(pair.near->conn, &atomic);
	await(pair, &op, 1);
	assert_true(spy.log[0].flags & IBV_SEND_FENCE);
	target_close(pair, target);
}

static void expect_post(int count, const enum ibv_wr_opcode *opcodes)
{
	assert_int_equal(spy.doorbells, 1);
	assert_int_equal(spy.requests, count);
	for (int i = 0; i < count; i++)
		assert_int_equal(spy.log[i].opcode, opcodes[i]);
}

#define EXPECT_POST(...)                                                       \
	expect_post(COUNT(((enum ibv_wr_opcode[]){__VA_ARGS__})),              \
		    (enum ibv_wr_opcode[]){__VA_ARGS__})

static struct pair reverse(struct pair pair)
{
	return (struct pair){pair.far, pair.near};
}

/* Split by the port's limit alone, and several at a time. */
static void registered_memory_moves_in_place(void **state)
{
	const size_t length = 2 * MIB + 1;
	struct target target, local;
	struct weft_op op = {0};
	struct weft_rma rma;
	struct pair pair;

	spy.max_msg_sz = MIB;
	pair = open_as_hardware();
	target = target_open(pair, length);
	local = target_open_as(
		reverse(pair),
		(struct weft_reg){.length = length,
				  .access = WEFT_ACCESS_LOCAL_WRITE});
	rma = target_rma(target, local.base, length, &op);
	rma.memory = local.memory;
	memset(local.base, 7, length);
	spy_forget();
	assert_int_equal(mock_transport->put(pair.near->conn, &rma),
			 WEFT_POSTED);
	EXPECT_POST(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE);
	assert_int_equal(mock_transport->put(pair.near->conn, &rma),
			 WEFT_POSTED);
	await(pair, &op, 2);
	memset(local.base, 0, length);
	assert_int_equal(spy.registrations, 0);
	spy_forget();
	assert_int_equal(mock_transport->get(pair.near->conn, &rma),
			 WEFT_POSTED);
	EXPECT_POST(IBV_WR_RDMA_READ, IBV_WR_RDMA_READ, IBV_WR_RDMA_READ);
	await(pair, &op, 3);
	assert_int_equal(local.base[length - 1], 7);
	assert_true(!memcmp(local.base, target.base, length));
	assert_int_equal(spy.registrations, 0);
	target_close(reverse(pair), local);
	target_close(pair, target);
}

/* The device keeps the pages, and the processor loses them. */
static void gpu_memory_is_not_touched(void **state)
{
	struct pair pair = open_pair();
	struct target target = target_open(pair, 8);
	struct target gpu = target_open_as(
		reverse(pair),
		(struct weft_reg){.length = 8,
				  .access = WEFT_ACCESS_LOCAL_WRITE,
				  .kind = WEFT_MEMORY_CUDA});
	struct weft_op op = {0};
	struct weft_rma rma = target_rma(target, gpu.base, 8, &op);

	mprotect(gpu.base, 8, PROT_NONE);
	rma.flags = WEFT_RMA_CUDA;
	assert_int_equal(mock_transport->put(pair.near->conn, &rma),
			 -FI_EOPNOTSUPP);
	rma.memory = gpu.memory;
	target.base[7] = 9;
	mock_transport->get(pair.near->conn, &rma);
	await(pair, &op, 1);
	target.base[7] = 0;
	mock_transport->put(pair.near->conn, &rma);
	await(pair, &op, 2);
	assert_int_equal(target.base[7], 9);
	target_close(reverse(pair), gpu);
	target_close(pair, target);
}

static struct target open_write_only(struct pair pair, size_t length,
				     enum weft_memory_kind kind)
{
	return target_open_as(pair,
			      (struct weft_reg){.length = length,
						.access = WEFT_ACCESS_WRITE,
						.kind = kind});
}

static void visible_puts_share_a_read(void **state)
{
	struct pair pair = open_pair();
	struct target target = open_write_only(pair, 8, WEFT_MEMORY_HOST);
	struct weft_op op = {0};
	uint64_t word = 1;
	struct weft_rma rma = target_rma(target, &word, 8, &op);

	rma.flags = WEFT_RMA_VISIBLE;
	spy_forget();
	mock_transport->put(pair.near->conn, &rma);
	EXPECT_POST(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
	assert_true(spy.log[1].length > 0);
	for (word = 2; word <= 40; word++)
		assert_int_equal(mock_transport->put(pair.near->conn, &rma),
				 WEFT_POSTED);
	assert_int_equal(spy.reads, 1);
	await(pair, &op, 40);
	assert_int_equal(spy.reads, 2);
	assert_int_equal(spy.log[spy.requests - 1].opcode, IBV_WR_RDMA_READ);
	for (; word <= 250; word++)
		while (mock_transport->put(pair.near->conn, &rma) == WEFT_RETRY)
			fixture_step();
	await(pair, &op, 250);
	assert_int_equal(target.base[0], 250);
	assert_in_range(spy.reads, 3, 40);
	target_close(pair, target);
}

static void flush_reads_behind_the_writes(void **state)
{
	struct pair pair = open_pair();
	struct target target = open_write_only(pair, 8, WEFT_MEMORY_HOST);
	struct weft_op op = {0};
	uint64_t word = 1;

	spy_forget();
	move(pair, mock_transport->put, target, &word, 8);
	EXPECT_POST(IBV_WR_RDMA_WRITE);
	spy_forget();
	assert_int_equal(mock_transport->flush(pair.near->conn, &op),
			 WEFT_POSTED);
	EXPECT_POST(IBV_WR_RDMA_READ);
	await(pair, &op, 1);
	assert_int_equal(mock_transport->flush(pair.near->conn, &op),
			 WEFT_DONE);
	target_close(pair, target);
}

static void write_with_data(struct pair pair, struct target target,
			    size_t length, uint64_t data)
{
	uint8_t *local = memset(map(NULL, length), (int)data, length);
	uint64_t count = pair.far->written.count, frames = pair.near->sent;
	struct weft_op op = {0};
	const struct weft_rma rma = target_rma(target, local, length, &op);

	spy_forget();
	while (mock_transport->put_data(pair.near->conn, &rma, data) ==
	       WEFT_RETRY)
		fixture_step();
	/* A frame may not overtake one that takes many requests. */
	if (length > 8)
		stream(pair, 1, 8);
	while (pair.far->written.count == count)
		fixture_step();
	assert_true(!memcmp(local, target.base, length));
	assert_int_equal(pair.far->written.data, data);
	assert_int_equal(pair.far->written.length, length);
	assert_int_equal(pair.far->written.after_frames, frames);
	await(pair, &op, 1);
	munmap(local, length);
}

static void data_comes_with_a_write(void **state)
{
	struct pair pair = open_pair();
	struct target target =
		open_write_only(pair, 4 * MIB + 1, WEFT_MEMORY_HOST);

	write_with_data(pair, target, 8, UINT32_MAX);
	EXPECT_POST(IBV_WR_RDMA_WRITE_WITH_IMM);
	write_with_data(pair, target, 8, (1ULL << 32) + 1);
	EXPECT_POST(IBV_WR_RDMA_WRITE, IBV_WR_SEND_WITH_IMM);
	write_with_data(pair, target, 20000, 2);
	write_with_data(pair, target, 100000, 3);
	write_with_data(pair, target, target.length, 4);
	target_close(pair, target);
}

static void data_through_the_smallest_queues(void **state)
{
	struct target target;
	struct pair pair;

	set_smallest_queues();
	pair = open_pair();
	target = open_write_only(pair, 30000, WEFT_MEMORY_CUDA);
	for (uint64_t i = 1; i < 20; i++)
		write_with_data(pair, target, i % 2 ? 8 : 30000, i << i | i);
	target_close(pair, target);
}

static void a_write_to_a_gpu_is_read_back(void **state)
{
	struct pair pair = open_as_hardware();
	struct target target = open_write_only(pair, 8, WEFT_MEMORY_CUDA);
	uint64_t word = 1;

	spy_forget();
	move(pair, mock_transport->put, target, &word, 8);
	EXPECT_POST(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
	assert_int_equal(spy.log[1].remote, (uintptr_t)target.base);
	write_with_data(pair, target, 8, 5);
	EXPECT_POST(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND_WITH_IMM);
	assert_true(spy.log[2].flags & IBV_SEND_FENCE);
	target_close(pair, target);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest cases[] = {
		CASE(remapped_buffers),
		CASE(disconnect_drops_transfers),
		CASE(stale_key_breaks_one_connection),
		CASE(atomics_keep_order),
		CASE(disconnect_drops_an_atomic),
		CASE(atomics_are_fenced),
		CASE(registered_memory_moves_in_place),
		CASE(gpu_memory_is_not_touched),
		CASE(visible_puts_share_a_read),
		CASE(flush_reads_behind_the_writes),
		CASE(data_comes_with_a_write),
		CASE(data_through_the_smallest_queues),
		CASE(a_write_to_a_gpu_is_read_back),
	};

	fixture_load(argc, argv);
	return cmocka_run_group_tests(cases, NULL, NULL);
}
