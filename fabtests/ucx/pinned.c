/* The ucx transport on an RDMA lane, against include/weft/transport.h: what it
 * registers, and what it asks of UCX. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "fixture.h"
#include "spy.h"

enum {
	REGION = 1 << 20,
	ALL = WEFT_ACCESS_READ | WEFT_ACCESS_WRITE | WEFT_ACCESS_ATOMIC,
};

static const size_t lengths[] = {1, 4096, 20000, 32767, 32768, 100000, REGION};
static uint8_t remote[REGION] __attribute__((aligned(8))), local[REGION];
static struct weft_memory *remote_memory, *local_memory;
static struct weft_transport_info info;
static struct weft_packed_key packed;
static char why[WEFT_REASON_SIZE];
static struct weft_key *key;
static struct weft_op op;

static struct weft_pd *open_domain(const char *nearest)
{
	struct weft_pd *pd = NULL;

	info = (struct weft_transport_info){0};
	snprintf(info.rdma_ports, sizeof(info.rdma_ports), "%s", nearest);
	if (mock_transport->query(&mock_host, &info, why) ||
	    mock_transport->open_pd(&info, &pd, why))
		fail_msg("%s", why);
	return pd;
}

static int reg(void *base, enum weft_memory_kind kind,
	       struct weft_memory **memory)
{
	const struct weft_reg range = {.base = base,
				       .length = REGION,
				       .access = ALL,
				       .kind = kind,
				       .dmabuf = -1};

	return mock_transport->reg(domains[0], &range, memory, &packed, why);
}

static struct weft_key *unpack(void)
{
	struct weft_key *unpacked;

	assert_int_equal(mock_transport->unpack(near.conn, packed.data,
						packed.length, &unpacked),
			 0);
	return unpacked;
}

/* Both sides are in one domain, which has registered before they open. */
static int start(void **state)
{
	spy = *(const struct spy *)*state;
	domains[0] = domains[1] = open_domain("");
	assert_non_null(domains[0]);
	memset(remote, 'r', REGION);
	memset(local, 'l', REGION);
	assert_int_equal(reg(local, WEFT_MEMORY_HOST, &local_memory), 0);
	assert_int_equal(reg(remote, WEFT_MEMORY_HOST, &remote_memory), 0);
	connect_pair(state);
	assert_int_equal(mock_transport->flags(near.conn), WEFT_TRANSPORT_PINS);
	key = unpack();
	return 0;
}

static int stop(void **state)
{
	mock_disconnect(&near);
	mock_disconnect(&far);
	mock_transport->release(near.iface, key);
	mock_transport->dereg(domains[0], local_memory);
	mock_transport->dereg(domains[0], remote_memory);
	close_pair(state);
	mock_transport->close_pd(domains[0]);
	assert_int_equal(spy.rkeys, 0);
	assert_int_equal(spy.unmaps, spy.maps);
	return 0;
}

static struct weft_rma transfer(size_t length, struct weft_memory *memory)
{
	return (struct weft_rma){.local = local,
				 .length = length,
				 .remote = (uintptr_t)remote,
				 .key = key,
				 .op = &op,
				 .memory = memory};
}

static int put(struct weft_rma rma)
{
	return finish(mock_transport->put(near.conn, &rma), &op);
}

static int get(struct weft_rma rma)
{
	return finish(mock_transport->get(near.conn, &rma), &op);
}

static void flush(void)
{
	assert_int_equal(finish(mock_transport->flush(near.conn, &op), &op), 0);
}

static void put_and_get(struct weft_rma rma)
{
	memset(local, 'p', rma.length);
	assert_int_equal(put(rma), 0);
	flush();
	assert_memory_equal(remote, local, rma.length);
	memset(remote, 'g', rma.length);
	assert_int_equal(get(rma), 0);
	assert_memory_equal(remote, local, rma.length);
}

static void move_every_length(void)
{
	for (size_t i = 0; i < COUNT(lengths); i++) {
		put_and_get(transfer(lengths[i], local_memory));
		if (lengths[i] < 32768)
			put_and_get(transfer(lengths[i], NULL));
		while (!send_frame(&near,
				   lengths[i] < 65536 ? lengths[i] : 65536))
			poll_both();
		while (far.received < near.sent)
			poll_both();
	}
}

static void transfers_register_nothing(void **state)
{
	move_every_length();
	assert_true(spy.registrations > 0);
	spy.registrations = 0;
	move_every_length();
	assert_int_equal(spy.registrations, 0);
}

static void whatever_is_registered_is_got(void **state)
{
	assert_int_equal(mock_transport->plan(near.conn, info.bulk_min),
			 WEFT_BULK_GET);
}

static void long_transfers_name_a_registration(void **state)
{
	const unsigned int maps = spy.maps;

	put_and_get(transfer(32768, local_memory));
	assert_true(spy.put.has_handle && spy.get.has_handle);
	assert_int_equal(spy.maps, maps);
	put_and_get(transfer(32768, NULL));
	assert_true(spy.put.has_handle && spy.get.has_handle);
	assert_int_equal(spy.maps, maps + 2);
	assert_int_equal(spy.unmaps, 2);
}

/* A put either copies, or fails so that frames can do the work. */
static void read_only_memory_breaks_nothing(void **state)
{
	struct weft_rma rma = transfer(REGION, NULL);
	struct weft_memory *memory;
	int ret;

	rma.local = mmap(NULL, REGION, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS,
			 -1, 0);
	/* Not -FI_ENOMEM, for which the core would empty its cache. */
	assert_int_equal(reg(rma.local, WEFT_MEMORY_HOST, &memory), -FI_EIO);
	assert_non_null(strstr(why, "Bad address"));
	ret = put(rma);
	flush();
	assert_true(ret == 0 || ret == -FI_EIO);
	assert_int_equal(remote[REGION - 1], ret ? 'r' : 0);
	put_and_get(transfer(REGION, local_memory));
	munmap(rma.local, REGION);
}

/* The core answers -FI_ENOMEM by ending idle registrations. */
static void the_limit_on_locked_memory_is_a_shortage(void **state)
{
	struct rlimit before, low;
	struct weft_memory *memory;

	assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &before), 0);
	low = (struct rlimit){4096, before.rlim_max};
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &low), 0);
	assert_int_equal(reg(local, WEFT_MEMORY_HOST, &memory), -FI_ENOMEM);
	put_and_get(transfer(20000, NULL));
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &before), 0);
}

static void a_flush_reads_each_region_that_was_written(void **state)
{
	struct weft_rma other = transfer(8, NULL);

	other.key = unpack();
	assert_int_equal(put(transfer(8, NULL)), 0);
	assert_int_equal(put(transfer(100, NULL)), 0);
	assert_int_equal(spy.gets, 0);
	flush();
	assert_int_equal(spy.gets, 1);
	assert_int_equal(spy.get.remote, (uintptr_t)remote + 99);
	flush();
	assert_int_equal(spy.gets, 1);

	assert_int_equal(put(transfer(8, NULL)), 0);
	assert_int_equal(put(other), 0);
	flush();
	assert_int_equal(spy.gets, 3);
	mock_transport->release(near.iface, other.key);
}

static void a_flush_of_several_lanes_reads_through_all(void **state)
{
	assert_int_equal(put(transfer(REGION, local_memory)), 0);
	spy.flushes = 0;
	flush();
	assert_int_equal(spy.flushes, 1);
	assert_int_equal(spy.get.length, 65536);
	assert_true(spy.get.has_handle);
	put_and_get(transfer(8, NULL));
	assert_int_equal(spy.vector_puts, 1);
}

static void rkeys_end_before_their_endpoint(void **state)
{
	put_and_get(transfer(8, NULL));
	assert_true(spy.rkeys > 0);
	mock_disconnect(&near);
	assert_int_equal(spy.rkeys_at_close, 0);
}

static void disconnect_ends_what_the_nic_is_doing(void **state)
{
	const struct weft_rma rma = transfer(REGION, local_memory);

	assert_int_equal(put(rma), 0);
	assert_int_equal(mock_transport->flush(near.conn, &op), WEFT_POSTED);
	assert_int_equal(mock_transport->get(near.conn, &rma), WEFT_POSTED);
	assert_int_equal(mock_transport->put(near.conn, &rma), WEFT_POSTED);
	mock_disconnect(&near);
	memset(local, 'x', REGION);
	for (int i = 0; i < 2000; i++)
		poll_both();
	assert_false(op.completions);
	assert_null(memchr(local, 'l', REGION));
	assert_null(memchr(remote, 'x', REGION));
}

static void add_twice(void)
{
	uint64_t old;
	const struct weft_atomic add = {.kind = WEFT_ATOMIC_ADD,
					.width = 8,
					.operand = 5,
					.result = &old,
					.remote = (uintptr_t)remote,
					.key = key,
					.op = &op};

	memset(remote, 0, 8);
	for (uint64_t sum = 0; sum < 10; sum += 5) {
		assert_int_equal(
			finish(mock_transport->atomic(near.conn, &add), &op),
			0);
		assert_int_equal(old, sum);
	}
}

static void atomics_that_the_nic_has_get_a_second_worker(void **state)
{
	add_twice();
	assert_int_equal(spy.atomics, 2);
	assert_int_equal(spy.workers, 4);
}

static void atomics_beside_another_lane_are_the_cpus(void **state)
{
	char *before = strdup(getenv("UCX_TLS")), *with_tcp;

	assert_true(asprintf(&with_tcp, "%s,tcp", before) > 0);
	setenv("UCX_TLS", with_tcp, 1);
	start(state);
	setenv("UCX_TLS", before, 1);
	add_twice();
	assert_int_equal(spy.atomics, 0);
	assert_int_equal(spy.workers, 2);
	stop(state);
	free(with_tcp);
	free(before);
}

static void device_memory_goes_by_its_type(void **state)
{
	struct weft_rma rma = transfer(REGION, NULL);

	assert_true(info.flags & WEFT_TRANSPORT_CUDA);
	rma.flags = WEFT_RMA_CUDA;
	assert_int_equal(put(rma), -FI_EOPNOTSUPP);
	assert_int_equal(reg(local, WEFT_MEMORY_CUDA, &rma.memory), 0);
	assert_int_equal(spy.cuda_maps, 1);
	put_and_get(rma);
	assert_true(spy.put.is_cuda && spy.put.has_handle);
	assert_true(spy.get.is_cuda && spy.get.has_handle);
	rma.length = 8;
	assert_int_equal(put(rma), -FI_EOPNOTSUPP);
	mock_transport->dereg(domains[0], rma.memory);

	spy.lacks_gpudirect = true;
	assert_int_equal(reg(local, WEFT_MEMORY_CUDA, &rma.memory),
			 -FI_EOPNOTSUPP);
	assert_non_null(strstr(why, "GPUDirect"));
}

static void device_memory_needs_ucx_to_report_it(void **state)
{
	struct weft_memory *memory;

	assert_false(info.flags & WEFT_TRANSPORT_CUDA);
	assert_int_equal(reg(local, WEFT_MEMORY_CUDA, &memory), -FI_EOPNOTSUPP);
	assert_int_equal(spy.cuda_maps, 0);
}

/* UCX could cache them only with its memory hooks: UCX_MEM_EVENTS=y. */
static void registrations_are_not_cached(void **state)
{
	struct weft_memory *memory;

	spy = (struct spy){0};
	domains[0] = open_domain("");
	for (int i = 0; i < 2; i++) {
		spy.registrations = 0;
		assert_int_equal(reg(local, WEFT_MEMORY_HOST, &memory), 0);
		assert_true(spy.registrations > 0);
		mock_transport->dereg(domains[0], memory);
	}
	mock_transport->close_pd(domains[0]);
}

static void check_devices(const char *nearest, const char *given,
			  const char *rails)
{
	spy = (struct spy){.claims_newer = true};
	mock_transport->close_pd(open_domain(nearest));
	assert_string_equal(spy.devices, given);
	assert_string_equal(spy.rails, rails);
}

static void the_preferred_port_is_the_default(void **state)
{
	if (!getenv("WEFT_TEST_TWO_DEVICES"))
		skip();
	check_devices("rxe1:1", "lo,rxe1:1", "1");
	check_devices("rxe1:1,rxe0:1", "lo,rxe1:1", "1");
	check_devices("", "lo,rxe0:1,rxe1:1", "2");
	setenv("UCX_NET_DEVICES", "rxe0:1", 1);
	check_devices("rxe1:1", "", "1");
	setenv("UCX_NET_DEVICES", "rxe0:1,rxe1:1", 1);
	check_devices("rxe1:1,rxe0:1", "", "2");
	assert_string_equal(info.rdma_ports, "rxe0:1");
	setenv("UCX_NET_DEVICES", "rxe,rxe1", 1);
	info = (struct weft_transport_info){.by_default = 1};
	assert_int_equal(mock_transport->query(&mock_host, &info, why), 0);
	setenv("UCX_NET_DEVICES", "^rxe0,rxe1", 1);
	assert_int_equal(mock_transport->query(&mock_host, &info, why),
			 -FI_ENODEV);
	unsetenv("UCX_NET_DEVICES");
}

#define ON(claims, test)                                                       \
	cmocka_unit_test_prestate_setup_teardown(test, start, stop, &(claims))

int main(int argc, char **argv)
{
	static struct spy real,
		newer = {.claims_newer = true},
		cuda = {.claims_newer = true, .claims_cuda = true};
	const struct CMUnitTest tests[] = {
		ON(real, transfers_register_nothing),
		ON(real, whatever_is_registered_is_got),
		ON(newer, long_transfers_name_a_registration),
		ON(real, read_only_memory_breaks_nothing),
		ON(newer, read_only_memory_breaks_nothing),
		ON(real, the_limit_on_locked_memory_is_a_shortage),
		ON(real, a_flush_reads_each_region_that_was_written),
		ON(newer, a_flush_of_several_lanes_reads_through_all),
		ON(real, rkeys_end_before_their_endpoint),
		ON(real, disconnect_ends_what_the_nic_is_doing),
		ON(newer, disconnect_ends_what_the_nic_is_doing),
		ON(newer, atomics_that_the_nic_has_get_a_second_worker),
		cmocka_unit_test_prestate(
			atomics_beside_another_lane_are_the_cpus, &newer),
		ON(cuda, device_memory_goes_by_its_type),
		ON(newer, device_memory_needs_ucx_to_report_it),
		cmocka_unit_test(registrations_are_not_cached),
		cmocka_unit_test(the_preferred_port_is_the_default),
	};

	if (argc != 2 && argc != 3) {
		print_error("usage: %s libweft-ucx.so [PATTERN]\n", argv[0]);
		return 2;
	}
	cmocka_set_test_filter(argv[2]);
	mock_set_text("iface", "LO, nothing0");
	load_transport(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
