/* What the verbs transport does for a whole domain: ports, registration, events
 * and copies. */
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "target.h"

enum {
	COPIERS = 3,
	COPY_SIZE = 140000,
};

static unsigned int access_for(struct pair pair, struct weft_reg reg)
{
	reg.length = 8;
	target_close(pair, target_open_as(pair, reg));
	return spy.access;
}

#define ACCESS_FOR(pair, ...) access_for(pair, (struct weft_reg){__VA_ARGS__})

static void rights_are_the_fewest(void **state)
{
	struct pair pair = open_pair();

	assert_int_equal(ACCESS_FOR(pair, .access = 0), 0);
	assert_int_equal(ACCESS_FOR(pair, .access = WEFT_ACCESS_READ),
			 IBV_ACCESS_REMOTE_READ);
	assert_int_equal(ACCESS_FOR(pair, .access = WEFT_ACCESS_WRITE),
			 IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE);
	assert_int_equal(ACCESS_FOR(pair, .access = WEFT_ACCESS_LOCAL_WRITE,
				    .flags = WEFT_REG_RELAXED),
			 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING);
}

static void a_dmabuf_is_named_by_its_address(void **state)
{
	struct pair pair = open_pair();
	struct target target = target_open_as(
		pair, (struct weft_reg){.length = 8,
					.access = WEFT_ACCESS_READ |
						  WEFT_ACCESS_WRITE,
					.kind = WEFT_MEMORY_CUDA,
					.dmabuf = 77,
					.dmabuf_offset = 4096});
	uint64_t word = 1;

	assert_int_equal(spy.dmabuf.fd, 77);
	assert_int_equal(spy.dmabuf.offset, 4096);
	move(pair, mock_transport->put, target, &word, 8);
	target_close(pair, target);
}

static void paging_needs_reads_and_writes(void **state)
{
	struct weft_packed_key packed;
	char why[WEFT_REASON_SIZE];
	const struct weft_reg reg = {.base = why,
				     .length = 8,
				     .flags = WEFT_REG_ON_DEMAND,
				     .dmabuf = -1};
	struct weft_memory *memory;

	spy.on_demand = IBV_ODP_SUPPORT_WRITE;
	assert_int_equal(mock_transport->reg(fixture_open()->info.pd, &reg,
					     &memory, &packed, why),
			 -FI_EOPNOTSUPP);
	spy.on_demand |= IBV_ODP_SUPPORT_READ;
	assert_int_equal(ACCESS_FOR(open_pair(), .flags = WEFT_REG_ON_DEMAND),
			 IBV_ACCESS_ON_DEMAND);
}

static void a_registration_serves_every_interface(void **state)
{
	struct pair first = open_pair();
	struct pair second =
		join(first.near->route, fixture_open_beside(first.far->route));
	struct target target = target_open(first, 8);
	uint64_t word = 1;

	move(second, mock_transport->put, target, &word, 8);
	target_close(first, target);
}

/* The first to arm reads the event of the other's queue pair. */
static void an_event_wakes_its_own_interface(void **state)
{
	struct pair pair = open_pair();
	struct weft_route *other = fixture_open_beside(pair.near->route);
	int epoll = pair.near->route->epoll;
	struct epoll_event event;

	mock_disconnect(pair.near);
	if (!epoll_wait(other->epoll, &event, 1, 200))
		skip(); /* Linux 6.1 raises none */
	assert_int_equal(mock_transport->arm(other->iface), 0);
	assert_int_equal(epoll_wait(other->epoll, &event, 1, 0), 0);
	assert_int_equal(epoll_wait(epoll, &event, 1, 0), 1);
	while (mock_transport->arm(pair.near->route->iface))
		mock_poll(pair.near->route->iface);
	assert_int_equal(epoll_wait(epoll, &event, 1, 0), 0);
	assert_int_equal(spy.queue_pairs, 1);
}

static struct pair flap_a_port_of(uint32_t vendor_id)
{
	struct pair pair;

	spy.vendor_id = vendor_id;
	mock_set("verbs_port", 1);
	pair = open_pair();
	spy.port_is_down = true;
	spy.port_event = 1;
	mock_transport->arm(pair.near->route->iface);
	assert_int_equal(spy.port_event, 0);
	spy.port_is_down = false;
	return pair;
}

static void only_hardware_outlasts_a_flap(void **state)
{
	stream(flap_a_port_of(SPY_MELLANOX), 1, 8);
	assert_int_equal(flap_a_port_of(SPY_SOFT_ROCE).near->failure,
			 -FI_ENETDOWN);
}

static void the_first_full_membership_is_chosen(void **state)
{
	spy.pkeys = (const uint16_t[]){0x7fff, 0x8000, 0, 0x8012, 0x8013};
	spy.pkey_count = 5;
	stream(open_pair(), 1, 8);
	assert_int_equal(spy.pkey_index, 3);
	mock_set("verbs_pkey_index", 4);
	open_pair();
	assert_int_equal(spy.pkey_index, 4);
}

static void limited_members_are_told(void **state)
{
	static struct weft_offer offer;
	struct weft_peer *self;

	spy.pkeys = (const uint16_t[]){0, 0x7fff};
	spy.pkey_count = 2;
	self = fixture_prepare(fixture_open(), &offer);
	assert_int_equal(spy.pkey_index, 1);
	assert_int_equal(mock_transport->connect(self->conn, &offer, self->why),
			 -FI_ENETUNREACH);
	assert_non_null(strstr(self->why, "FI_WEFT_VERBS_PKEY_INDEX"));
}

static void expect_device(const char *nearest, const char *allowed,
			  const char *chosen)
{
	mock_unset_all();
	mock_set_text("rdma_ports", nearest);
	mock_set_text("verbs_device", allowed);
	assert_non_null(strstr(fixture_open()->info.detail, chosen));
}

static void the_nearest_allowed_port_is_chosen(void **state)
{
	if (access("/sys/class/infiniband/rxe1", F_OK))
		skip();
	expect_device("rxe1:1,rxe0:1", "", "rxe1");
	expect_device("gone:1,rxe0:2,rxe1:1", "", "rxe1");
	expect_device("rxe0:1,rxe1:1", "other, RXE1", "rxe1");
	expect_device("rxe1:1", "rxe0", "rxe0");
}

/* Returns its argument if the bytes came back. */
static void *copy_there_and_back(void *argument)
{
	const struct target *gpu = argument;
	uint8_t *out = map(NULL, COPY_SIZE), *back = map(NULL, COPY_SIZE);
	bool right;

	mock_fill(out + COPY_SIZE - 60000, 60000, (uintptr_t)gpu);
	right = !mock_transport->copy(gpu->pd, gpu->memory, gpu->base + 1, out,
				      COPY_SIZE, false) &&
		!mock_transport->copy(gpu->pd, gpu->memory, gpu->base + 1, back,
				      COPY_SIZE, true) &&
		!memcmp(out, back, COPY_SIZE);
	munmap(out, COPY_SIZE);
	munmap(back, COPY_SIZE);
	return right ? argument : NULL;
}

static struct target open_untouchable(struct pair pair)
{
	struct target gpu = target_open_as(
		pair, (struct weft_reg){.length = COPY_SIZE + 1,
					.access = WEFT_ACCESS_LOCAL_WRITE,
					.kind = WEFT_MEMORY_CUDA});

	mprotect(gpu.base, gpu.length, PROT_NONE);
	return gpu;
}

static void threads_copy_by_the_nic(void **state)
{
	struct pair pair = open_pair();
	struct target gpus[COPIERS];
	pthread_t threads[COPIERS];
	void *result;

	for (int i = 0; i < COPIERS; i++)
		gpus[i] = open_untouchable(pair);
	assert_int_equal(spy.queue_pairs, 2);
	for (int i = 0; i < COPIERS; i++)
		pthread_create(&threads[i], NULL, copy_there_and_back,
			       &gpus[i]);
	for (int i = 0; i < COPIERS; i++) {
		pthread_join(threads[i], &result);
		assert_non_null(result);
		target_close(pair, gpus[i]);
	}
	assert_int_equal(spy.queue_pairs, 3);
}

static void a_failed_copy_spoils_no_other(void **state)
{
	struct pair pair = open_pair();
	struct target gpu = open_untouchable(pair);
	uint64_t word;

	assert_int_equal(mock_transport->copy(gpu.pd, gpu.memory,
					      gpu.base + gpu.length, &word, 8,
					      true),
			 -FI_EIO);
	assert_non_null(copy_there_and_back(&gpu));
	target_close(pair, gpu);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest cases[] = {
		CASE(rights_are_the_fewest),
		CASE(a_dmabuf_is_named_by_its_address),
		CASE(paging_needs_reads_and_writes),
		CASE(a_registration_serves_every_interface),
		CASE(an_event_wakes_its_own_interface),
		CASE(only_hardware_outlasts_a_flap),
		CASE(the_first_full_membership_is_chosen),
		CASE(limited_members_are_told),
		CASE(the_nearest_allowed_port_is_chosen),
		CASE(threads_copy_by_the_nic),
		CASE(a_failed_copy_spoils_no_other),
	};

	fixture_load(argc, argv);
	return cmocka_run_group_tests(cases, NULL, NULL);
}
