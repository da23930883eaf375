/* A peer that breaks the rules fails its own connection, and no other. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"

struct scene {
	struct weft_iface *hub;
	struct pair good, bad;
};

static void scene_open(struct scene *scene)
{
	scene->hub = mock_open();
	pair_open(&scene->good, scene->hub);
	pair_open(&scene->bad, scene->hub);
}

static void scene_close(struct scene *scene)
{
	struct pair *good = &scene->good;

	mock_close(&scene->bad.b);
	mock_drain(&good->a);
	mock_close(&scene->bad.a);
	assert_int_equal(mock_flood(&good->a, SHM_CHUNK), SHM_CONN_CHUNKS);
	assert_int_equal(mock_send(&good->b, 100), WEFT_DONE);
	mock_drain(&good->a);
	mock_drain(&good->b);
	assert_int_equal(good->a.received, good->b.sent);
	assert_int_equal(good->b.received, good->a.sent);
	assert_int_equal(good->a.failure, 0);
	pair_close(good);
	shm_iface_close(scene->hub);
}

static void bad_slots_are_not_delivered(void **state)
{
	static const struct {
		uint32_t mark, size, where;
	} slots[] = {
		{SHM_START, SHM_INLINE + 1, 0},
		{SHM_START, UINT32_MAX, 0},
		{SHM_START, SHM_IN_DATA | SHM_IN_POOL | 100, 0},
		{SHM_START, SHM_IN_DATA | (SHM_CHUNK + 1), 0},
		{SHM_START, SHM_IN_DATA | 100, SHM_CHUNK - 99},
		{SHM_START, SHM_IN_DATA | 100, UINT32_MAX - 50},
		{SHM_START, SHM_IN_POOL | (SHM_CHUNK + 1), SHM_CHUNKS - 1},
		{SHM_START, SHM_IN_POOL | 100, SHM_CHUNKS},
		{SHM_START + SHM_LINE, 8, 0},
	};

	for (size_t i = 0; i < COUNT(slots); i++) {
		struct shm_slot *slot;
		struct scene scene;

		scene_open(&scene);
		slot = shm_slot_at(scene.bad.b.conn->out, SHM_START);
		slot->size = slots[i].size;
		slot->where = slots[i].where;
		slot->mark = slots[i].mark;
		assert_int_equal(shm_arm(scene.hub), WEFT_RETRY);
		mock_drain(&scene.bad.a);
		assert_int_equal(scene.bad.a.failure, -FI_ECONNABORTED);
		assert_non_null(strstr(scene.bad.a.why, "malformed"));
		assert_int_equal(scene.bad.a.received, 0);
		assert_int_equal(shm_arm(scene.hub), 0);
		scene_close(&scene);
	}
}

static void room_that_was_never_lent_is_refused(void **state)
{
	static const struct {
		uint32_t position, data, chunks;
	} claims[] = {
		{SHM_START + SHM_LAP, 0, 0}, {SHM_START + 1, 0, 0},
		{SHM_START - SHM_LAP, 0, 0}, {SHM_START, 64, 0},
		{SHM_START, 0, 33},	     {SHM_START, 0, UINT32_MAX},
	};

	for (size_t i = 0; i < COUNT(claims); i++) {
		struct shm_ring *ring;
		struct scene scene;

		scene_open(&scene);
		mock_flood(&scene.bad.a, SHM_CHUNK);
		ring = scene.bad.b.conn->in;
		ring->returned.position = claims[i].position;
		ring->returned.data = claims[i].data;
		ring->returned.chunks = claims[i].chunks;
		assert_int_equal(mock_send(&scene.bad.a, SHM_CHUNK),
				 WEFT_RETRY);
		assert_int_equal(scene.bad.a.failure, -FI_ECONNABORTED);
		scene_close(&scene);
	}
}

/* Values near the true ones get further than random ones. */
static void scribble(struct shm_ring *ring, uint32_t position,
		     unsigned int *seed)
{
	struct shm_slot *slot = shm_slot_at(ring, position);
	_Atomic uint32_t *words[] = {
		&ring->state,	      &ring->returned.position,
		&ring->returned.data, &ring->returned.chunks,
		&slot->mark,	      &slot->size,
		&slot->where,	      &slot->data_end,
	};
	_Atomic uint32_t *word = words[(size_t)rand_r(seed) % COUNT(words)];

	*word ^= 1U << rand_r(seed) % 32;
}

static void flipped_bits_harm_nobody_else(void **state)
{
	unsigned int seed = 1, failures = 0;

	for (int round = 0; round < 60; round++) {
		struct scene scene;
		struct pair *bad = &scene.bad;

		scene_open(&scene);
		bad->a.unchecked = bad->b.unchecked = true;
		for (int i = 0; i < 100 && !bad->a.failure; i++) {
			size_t length = SHM_CHUNK >> rand_r(&seed) % 14;

			mock_send(&bad->a, length);
			mock_send(&bad->b, length);
			scribble(i % 2 ? bad->b.conn->in : bad->b.conn->out,
				 bad->a.conn->received, &seed);
			shm_arm(scene.hub);
			mock_drain(&bad->a);
			mock_drain(&bad->b);
		}
		failures += !!bad->a.failure;
		bad->b.conn->in->state = bad->b.conn->state;
		scene_close(&scene);
	}
	assert_true(failures > 30);
}

static int make_file(size_t size, int seals)
{
	int fd = memfd_create("test", MFD_ALLOW_SEALING);

	assert_int_equal(ftruncate(fd, (off_t)size), 0);
	assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
	return fd;
}

static void offer_file(size_t index, int fd)
{
	struct weft_offer offer;
	struct weft_peer peer;

	mock_prepare(&peer, NULL, &offer);
	close(offer.fds[index]);
	offer.fds[index] = fd;
	assert_true(mock_connect(&peer, &offer) < 0);
	assert_non_null(strstr(peer.why, "shared memory"));
	mock_close(&peer);
}

static void unsafe_files_are_refused(void **state)
{
	const size_t sizes[] = {sizeof(struct shm_ring),
				sizeof(struct shm_ep_segment)};
	const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

	for (size_t i = 0; i < COUNT(sizes); i++) {
		offer_file(i, make_file(sizes[i], seals & ~F_SEAL_SHRINK));
		offer_file(i, make_file(sizes[i] - 4096, seals));
		offer_file(i, make_file(sizes[i], seals | F_SEAL_WRITE));
		offer_file(i, open("/dev/null", O_RDWR));
	}
}

static void bad_offers_are_refused(void **state)
{
	for (int flaw = 0; flaw < 5; flaw++) {
		struct weft_offer offer;
		struct shm_offer fields;
		struct weft_peer peer;

		mock_prepare(&peer, NULL, &offer);
		memcpy(&fields, offer.data, sizeof(fields));
		fields.version += flaw == 0;
		fields.word_size += flaw == 1;
		fields.ready_bit += flaw == 2 ? SHM_READY_BITS : 0;
		memcpy(offer.data, &fields, sizeof(fields));
		offer.length -= flaw == 3;
		if (flaw == 4)
			mock_close_offer(&offer);
		assert_true(mock_connect(&peer, &offer) < 0);
		assert_non_null(strstr(peer.why, "offer"));
		mock_close(&peer);
	}
}

int run_malformed_tests(void)
{
	const struct CMUnitTest malformed[] = {
		cmocka_unit_test(bad_slots_are_not_delivered),
		cmocka_unit_test(room_that_was_never_lent_is_refused),
		cmocka_unit_test(flipped_bits_harm_nobody_else),
		cmocka_unit_test(unsafe_files_are_refused),
		cmocka_unit_test(bad_offers_are_refused),
	};

	return cmocka_run_group_tests(malformed, NULL, NULL);
}
