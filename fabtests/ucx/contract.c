/* The ucx transport against include/weft/transport.h, in the states that an
 * application cannot bring about at will. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "fixture.h"
#include "spy.h"

enum {
	REGION = 4 << 20,
	SETTLE_POLLS = 20000
};

static const size_t rma_lengths[] = {1, 4096, 20000, 100000, 300000, REGION};
static uint8_t remote[REGION] __attribute__((aligned(8))), local[REGION];
static struct weft_memory *memory;
static struct weft_key *key;
static struct weft_op op;

static void settle(void)
{
	for (int i = 0; i < SETTLE_POLLS; i++)
		poll_both();
}

static void drain(void)
{
	while (far.received < near.sent || near.received < far.sent)
		poll_both();
}

static void stall(void)
{
	for (size_t bytes = 0; send_frame(&near, 4096); bytes += 4096)
		assert_in_range(bytes, 0, 64 << 20);
}

static int expose_region(void **state)
{
	struct weft_packed_key packed;
	char why[WEFT_REASON_SIZE];

	connect_pair(state);
	memset(remote, 'r', REGION);
	memset(local, 'l', REGION);
	assert_int_equal(mock_transport->expose(far.iface, remote, REGION,
						WEFT_ACCESS_READ |
							WEFT_ACCESS_WRITE |
							WEFT_ACCESS_ATOMIC,
						&memory, &packed, why),
			 0);
	return mock_transport->unpack(near.conn, packed.data, packed.length,
				      &key);
}

static int conceal_region(void **state)
{
	mock_disconnect(&near);
	mock_disconnect(&far);
	mock_transport->release(near.iface, key);
	if (memory)
		mock_transport->conceal(far.iface, memory);
	return close_pair(state);
}

static int post(int (*call)(struct weft_conn *, const struct weft_rma *),
		size_t length)
{
	const struct weft_rma rma = {.local = local,
				     .length = length,
				     .remote = (uintptr_t)remote,
				     .key = key,
				     .op = &op};

	return call(near.conn, &rma);
}

static size_t run_of(const uint8_t *bytes, uint8_t value)
{
	size_t length = 0;

	while (length < REGION && bytes[length] == value)
		length++;
	return length;
}

/* More frames than their 16-bit numbers count. */
static void frames_keep_their_order(void **state)
{
	const size_t lengths[] = {
		0, 8,	  13, 16, 17, 100, 7, 8192, near.route->info.max_frame,
		1, 30000, 8,  8};

	while (near.sent < 70000) {
		size_t length =
			lengths[near.sent % (near.sent < 5000 ? 13 : 7)];

		if (!send_frame(&near, length) || !send_frame(&far, length))
			poll_both();
	}
	drain();
}

static void a_stalled_peer_bounds_memory_and_lets_us_sleep(void **state)
{
	struct epoll_event event;
	int refusals = 0;

	assert_true(send_frame(&near, 8192));
	drain();
	stall();
	while (poll_side(&near) || mock_transport->arm(near.iface))
		assert_in_range(refusals++, 0, 1000);
	/* The peer's return wakes us, and nothing was lost. */
	for (int i = 0; i < SETTLE_POLLS; i++)
		poll_side(&far);
	assert_int_equal(epoll_wait(near.route->epoll, &event, 1, 10000), 1);
	drain();
}

static void a_frame_wakes_an_armed_interface(void **state)
{
	struct epoll_event event;

	for (int round = 0; round < 3; round++) {
		assert_true(send_frame(&near, 8));
		drain();
		do
			settle();
		while (mock_transport->arm(far.iface));
		assert_int_equal(epoll_wait(far.route->epoll, &event, 1, 0), 0);
		assert_true(send_frame(&near, 8));
		assert_int_equal(epoll_wait(far.route->epoll, &event, 1, 10000),
				 1);
	}
}

static void put_and_get_move_exactly_their_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(rma_lengths); i++) {
		size_t length = rma_lengths[i];

		memset(local, (int)i, REGION);
		assert_int_equal(finish(post(mock_transport->put, length), &op),
				 0);
		assert_int_equal(
			finish(mock_transport->flush(near.conn, &op), &op), 0);
		assert_int_equal(run_of(remote, i), length);

		memset(remote, 'r', REGION);
		assert_int_equal(finish(post(mock_transport->get, length), &op),
				 0);
		assert_int_equal(run_of(local, 'r'), length);
	}
}

static void atomics_return_the_old_value(void **state)
{
	static const struct {
		enum weft_atomic_op kind;
		uint64_t operand, compare, old;
	} steps[] = {
		{WEFT_ATOMIC_ADD, 5, 0, 0},   {WEFT_ATOMIC_CSWAP, 9, 4, 5},
		{WEFT_ATOMIC_CSWAP, 9, 5, 5}, {WEFT_ATOMIC_OR, 6, 0, 9},
		{WEFT_ATOMIC_AND, 12, 0, 15}, {WEFT_ATOMIC_XOR, 5, 0, 12},
		{WEFT_ATOMIC_READ, 7, 0, 9},  {WEFT_ATOMIC_SWAP, 0, 0, 9},
	};

	for (uint32_t width = 4; width <= 8; width += 4) {
		memset(remote, 0, width);
		for (size_t i = 0; i < COUNT(steps); i++) {
			uint64_t old = 0;
			const struct weft_atomic atomic = {steps[i].kind,
							   width,
							   steps[i].operand,
							   steps[i].compare,
							   &old,
							   (uintptr_t)remote,
							   key,
							   &op};

			assert_int_equal(finish(mock_transport->atomic(
							near.conn, &atomic),
						&op),
					 0);
			assert_int_equal(old, steps[i].old);
		}
		assert_int_equal(remote[width], 'r');
	}
}

static void a_large_transfer_needs_a_live_key(void **state)
{
	mock_transport->conceal(far.iface, memory);
	memory = NULL;
	assert_int_equal(finish(post(mock_transport->put, REGION), &op),
			 -FI_ENOKEY);
	assert_int_equal(finish(post(mock_transport->get, REGION), &op),
			 -FI_ENOKEY);
	assert_int_equal(run_of(remote, 'r'), REGION);
	assert_int_equal(run_of(local, 'l'), REGION);
}

static void exposing_shows_ucx_no_memory(void **state)
{
	assert_int_equal(finish(post(mock_transport->put, REGION), &op), 0);
	assert_int_equal(finish(post(mock_transport->get, 100000), &op), 0);
	assert_false(mock_transport->flags(near.conn) & WEFT_TRANSPORT_PINS);
	assert_int_equal(spy.maps, 0);
}

static void device_memory_is_refused(void **state)
{
	const struct weft_rma rma = {.local = local,
				     .length = REGION,
				     .remote = (uintptr_t)remote,
				     .key = key,
				     .op = &op,
				     .flags = WEFT_RMA_CUDA};

	assert_int_equal(mock_transport->put(near.conn, &rma), -FI_EOPNOTSUPP);
	assert_int_equal(mock_transport->get(near.conn, &rma), -FI_EOPNOTSUPP);
}

static void there_is_no_domain_without_rdma(void **state)
{
	struct weft_transport_info info = {0};
	char why[WEFT_REASON_SIZE];
	struct weft_pd *pd;

	assert_int_equal(mock_transport->query(&mock_host, &info, why), 0);
	assert_int_equal(mock_transport->open_pd(&info, &pd, why), 0);
	assert_null(pd);
	assert_false(info.flags & WEFT_TRANSPORT_CUDA);
}

/* The peer answers only after we have given up, with its queue full. */
static void disconnect_drops_posted_gets(void **state)
{
	assert_int_equal(finish(post(mock_transport->get, 1), &op), 0);
	for (size_t i = 0; i < COUNT(rma_lengths); i++)
		post(mock_transport->get, rma_lengths[i]);
	stall();
	mock_disconnect(&near);
	memset(local, 'l', REGION);
	settle();
	assert_false(op.completions);
	assert_int_equal(run_of(local, 'l'), REGION);
}

static void disconnect_stops_a_get_midway(void **state)
{
	assert_int_equal(post(mock_transport->get, REGION), WEFT_POSTED);
	while (local[0] != 'r')
		poll_both();
	assert_int_equal(local[REGION - 1], 'l');
	mock_disconnect(&near);
	memset(local, 'l', REGION);
	settle();
	assert_int_equal(run_of(local, 'l'), REGION);
}

static void disconnect_stops_a_put_midway(void **state)
{
	assert_int_equal(post(mock_transport->put, REGION), WEFT_POSTED);
	while (remote[0] != 'l')
		poll_both();
	assert_int_equal(remote[REGION - 1], 'r');
	mock_disconnect(&near);
	memset(local, 'x', REGION);
	settle();
	assert_null(memchr(remote, 'x', REGION));
}

static void a_cut_peer_can_no_longer_write(void **state)
{
	assert_int_equal(finish(post(mock_transport->get, 1), &op), 0);
	mock_disconnect(&far);
	mock_transport->conceal(far.iface, memory);
	memory = NULL;
	for (size_t i = 0; i < COUNT(rma_lengths); i++) {
		static struct weft_op ops[COUNT(rma_lengths)];
		const struct weft_rma rma = {.local = local + 1,
					     .length = rma_lengths[i] - (i > 0),
					     .remote = (uintptr_t)remote,
					     .key = key,
					     .op = &ops[i]};

		mock_transport->put(near.conn, &rma);
	}
	settle();
	assert_int_equal(run_of(remote, 'r'), REGION);
}

/* Returns whether both had a frame before `leaver` left. */
static bool leave_after(void (*start)(void), unsigned int turns, uint32_t order,
			struct weft_peer *leaver, struct weft_peer *stayer)
{
	const struct weft_header header = {{0}};
	bool met;

	start();
	for (unsigned int turn = 0; turn < turns; turn++) {
		struct weft_peer *side = order >> turn % 32 & 1 ? &near : &far;

		if (side->sent < 2)
			send_frame(side, side->sent * 8192);
		poll_side(side);
		usleep(200); /* for UCX's thread, which accepts connections */
	}
	met = near.received && far.received;
	mock_transport->unsent(leaver->conn);
	close_side(leaver);
	for (int i = 0; i < 20; i++) {
		poll_side(stayer);
		assert_int_not_equal(mock_transport->send(stayer->conn, &header,
							  local, 8192),
				     WEFT_POSTED);
	}
	close_side(stayer);
	return met;
}

static size_t count_descriptors(void)
{
	size_t count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

/* UCX 1.13 has assertions that would end the process. */
static void leave_at_each_step(void (*start)(void))
{
	static const uint32_t orders[] = {0x55555555, 0x8e38e38e};
	size_t descriptors = count_descriptors();

	for (size_t i = 0; i < COUNT(orders); i++) {
		unsigned int turns = 0;

		while (leave_after(start, turns, orders[i], &near, &far) +
			       leave_after(start, turns, orders[i], &far,
					   &near) ==
		       0)
			assert_in_range(turns++, 0, 1000);
	}
	assert_int_equal(count_descriptors(), descriptors);
}

static void a_peer_may_leave_at_each_step_of_connecting(void **state)
{
	leave_at_each_step(start_pair);
}

/* In the first handshake only `side` connects. */
static void start_after_a_false_start(struct weft_peer *side,
				      const struct weft_peer *other)
{
	prepare_pair(NULL);
	start_side(side, other);
	for (int i = 0; i < 8; i++) {
		usleep(200);
		poll_both();
	}
	start_pair_again();
}

static void start_with_near_ahead(void)
{
	start_after_a_false_start(&near, &far);
}

static void start_with_far_ahead(void)
{
	start_after_a_false_start(&far, &near);
}

static void a_peer_may_leave_at_each_step_of_a_second_try(void **state)
{
	leave_at_each_step(start_with_near_ahead);
	leave_at_each_step(start_with_far_ahead);
}

/* Far connects only after near has given up, and near's worker lives on. */
static void give_up_after(unsigned int turns, uint32_t order,
			  unsigned int delay)
{
	prepare_pair(NULL);
	start_side(&near, &far);
	for (unsigned int turn = 0; turn < turns; turn++) {
		usleep(200);
		poll_side(order >> turn & 1 ? &near : &far);
	}
	mock_disconnect(&near);
	for (unsigned int turn = 0; turn < delay; turn++) {
		usleep(200);
		poll_side(&far);
	}
	start_side(&far, &near);
	for (int i = 0; i < 20; i++) {
		usleep(200);
		poll_both();
	}
	assert_true(far.failure || !send_frame(&far, 0));
	close_side(&far);
	close_side(&near);
}

/* UCX 1.13 aborts in closing an endpoint that began on a reset socket. */
static void a_peer_may_give_up_before_we_connect(void **state)
{
	static const uint32_t orders[] = {0x55, 0x01, 0x03};
	size_t descriptors = count_descriptors();

	for (size_t i = 0; i < COUNT(orders); i++)
		for (unsigned int turns = 0; turns < 8; turns++)
			for (unsigned int delay = 0; delay < 4; delay++)
				give_up_after(turns, orders[i], delay);
	assert_int_equal(count_descriptors(), descriptors);
}

/* On TCP the question starts a flush that never ends, and UCX 1.13 would abort
 * in destroying the worker.  So closing leaks the worker and its endpoint, and
 * LeakSanitizer is told to overlook what connecting allocates here. */
static void closing_in_the_middle_of_a_frame(void **state)
{
#ifdef __SANITIZE_ADDRESS__
	__lsan_disable();
	connect_pair(state);
	__lsan_enable();
#else
	connect_pair(state);
#endif
	for (size_t bytes = 0; !mock_transport->unsent(near.conn);
	     bytes += 4096) {
		assert_in_range(bytes, 0, 64 << 20);
		send_frame(&near, 4096);
	}
	close_side(&near);
	for (int i = 0; i < SETTLE_POLLS; i++)
		poll_side(&far);
	assert_in_range(far.received, 2, near.sent);
	close_side(&far);
}

static void a_damaged_offer_is_refused(void **state)
{
	char why[WEFT_REASON_SIZE];

	for (size_t i = 0; i < offer_of(&far)->length; i++) {
		struct weft_offer offer = *offer_of(&far);

		offer.data[i] ^= 0x10;
		assert_int_equal(
			mock_transport->connect(near.conn, &offer, why),
			-FI_EINVAL);
		offer = *offer_of(&far);
		offer.length = i;
		assert_int_equal(
			mock_transport->connect(near.conn, &offer, why),
			-FI_EINVAL);
	}
	assert_non_null(strstr(why, "offer is damaged"));
}

static uint8_t mmap_code[32];

/* UCX's hooks overwrite the first instructions of the C library's functions. */
static void mmap_is_not_patched(void **state)
{
	assert_memory_equal(dlsym(RTLD_NEXT, "mmap"), mmap_code,
			    sizeof(mmap_code));
}

static char **environment;
static struct sigaction handlers_before[NSIG], handlers_after[NSIG];

static void read_handlers(struct sigaction *handlers)
{
	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &handlers[number]);
}

/* It runs before the first query, as another thread's setenv might. */
static void loading_leaves_the_environment_and_signals(void **state)
{
	assert_ptr_equal(environ, environment);
	assert_null(getenv("UCX_HANDLE_ERRORS"));
	for (int number = 1; number < NSIG; number++)
		assert_true(handlers_before[number].sa_handler ==
			    handlers_after[number].sa_handler);
}

#define WITH_PEER(test)                                                        \
	cmocka_unit_test_setup_teardown(test, connect_pair, close_pair)
#define WITH_KEY(test)                                                         \
	cmocka_unit_test_setup_teardown(test, expose_region, conceal_region)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(loading_leaves_the_environment_and_signals),
		cmocka_unit_test(there_is_no_domain_without_rdma),
		WITH_PEER(frames_keep_their_order),
		WITH_PEER(a_stalled_peer_bounds_memory_and_lets_us_sleep),
		WITH_PEER(a_frame_wakes_an_armed_interface),
		WITH_KEY(put_and_get_move_exactly_their_bytes),
		WITH_KEY(atomics_return_the_old_value),
		WITH_KEY(a_large_transfer_needs_a_live_key),
		WITH_KEY(exposing_shows_ucx_no_memory),
		WITH_KEY(device_memory_is_refused),
		WITH_KEY(disconnect_drops_posted_gets),
		WITH_KEY(disconnect_stops_a_get_midway),
		WITH_KEY(disconnect_stops_a_put_midway),
		WITH_KEY(a_cut_peer_can_no_longer_write),
		cmocka_unit_test_setup_teardown(a_damaged_offer_is_refused,
						prepare_pair, close_pair),
		cmocka_unit_test(a_peer_may_leave_at_each_step_of_connecting),
		cmocka_unit_test(a_peer_may_leave_at_each_step_of_a_second_try),
		cmocka_unit_test(a_peer_may_give_up_before_we_connect),
		cmocka_unit_test(closing_in_the_middle_of_a_frame),
		cmocka_unit_test(mmap_is_not_patched),
	};

	if (argc != 2 && argc != 3) {
		print_error("usage: %s libweft-ucx.so [PATTERN]\n", argv[0]);
		return 2;
	}
	memcpy(mmap_code, dlsym(RTLD_NEXT, "mmap"), sizeof(mmap_code));
	cmocka_set_test_filter(argv[2]);
	environment = environ;
	read_handlers(handlers_before);
	load_transport(argv[1]);
	read_handlers(handlers_after);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
