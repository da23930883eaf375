/* The rails layer alone, between a made-up core and fake.h's transport. */
#include <stdio.h>

#include "../unit/unit.h"
#include "fake.h"
#include "rail/rail.h"
#include "rail/wire.h"

enum {
	NICS = 3,
	SEEDS = 300,
	STEPS = 400,
	LONGEST_FRAME = 3000,
	PUT_SIZE = 200 << 10,
	SHORT_PUT = 100,
	SPENT = 0xff, /* fills a buffer that no put is for */
	MESSAGE = 1,  /* a header's first word */
};

/* One side.  Its frames and its writes with data share one numbering. */
struct weft_peer {
	struct weft_pd_slot slot;
	struct weft_iface *iface;
	struct weft_conn *conn;
	struct weft_offer offer;
	struct weft_memory *memory; /* of `target` */
	struct weft_key *key;	    /* of the other's */
	uint64_t sent, received;
	size_t put_size;
	bool on_gpu; /* all its memory is */
	int failure;
	bool putting, with_data; /* our put has yet to complete */
	bool awaited;		 /* the other's has yet to be announced */
	uint8_t source[PUT_SIZE], target[PUT_SIZE];
};

static struct weft_peer sides[2];
static char why[WEFT_REASON_SIZE];

static struct weft_peer *other(const struct weft_peer *side)
{
	return &sides[side == sides];
}

static bool is_all(const uint8_t *bytes, size_t length, uint8_t value)
{
	return !length ||
	       (*bytes == value && !memcmp(bytes, bytes + 1, length - 1));
}

static void deliver(struct weft_peer *side, const struct weft_header *header,
		    const void *payload, size_t length)
{
	assert_int_equal(header->word[1], side->received++);
	assert_int_equal(header->word[2], length);
	assert_true(is_all(payload, length, (uint8_t)header->word[1]));
}

static void written(struct weft_peer *side, uint64_t data, size_t length)
{
	assert_int_equal(data, side->received++);
	assert_int_equal(length, other(side)->put_size);
	assert_true(is_all(side->target, length, data % SPENT));
	memset(side->target, SPENT, PUT_SIZE);
	side->awaited = false;
}

static void complete(struct weft_op *op, int status)
{
	struct weft_peer *side = (struct weft_peer *)op;

	assert_int_equal(status, 0);
	assert_true(side->putting);
	side->putting = false;
	if (side->with_data)
		return;
	assert_true(is_all(other(side)->target, side->put_size, *side->source));
	memset(other(side)->target, SPENT, PUT_SIZE);
}

static void on_fail(struct weft_peer *side, int status, const char *reason)
{
	side->failure = status;
}

static void need_poll(struct weft_route *route)
{
}

static const struct weft_host host = {.deliver = deliver,
				      .written = written,
				      .complete = complete,
				      .fail = on_fail,
				      .need_poll = need_poll};

static void open_side(struct weft_peer *side, const char *ports)
{
	const struct weft_settings settings = {.rails = NICS};
	struct weft_pd_slot *slot = &side->slot;

	memset(side, 0, sizeof(*side));
	memset(side->target, SPENT, PUT_SIZE);
	slot->ops = fake_ops;
	slot->info.host = &host;
	slot->info.flags = WEFT_TRANSPORT_PINS;
	if (!fake_needs_flush)
		slot->info.flags |= WEFT_TRANSPORT_ORDERED_PUT;
	snprintf(slot->info.rdma_ports, WEFT_PORTS_SIZE, "%s", ports);
	assert_int_equal(weft_rails_open(slot, &settings, why), 0);
	assert_int_equal(
		slot->ops.open(NULL, 1, &slot->info, &side->iface, why), 0);
	assert_int_equal(slot->ops.prepare(side->iface, side, &side->offer,
					   &side->conn, why),
			 0);
}

static void open_both(unsigned int seed)
{
	fake_reset(seed);
	open_side(&sides[0], "fake0:1,fake1:1,fake2:1");
	open_side(&sides[1], "fake1:1,fake2:1,fake0:1");
}

static void share_memory(struct weft_peer *side)
{
	const struct weft_transport_ops *ops = &side->slot.ops;
	const struct weft_reg range = {.kind = side->on_gpu ? WEFT_MEMORY_CUDA
							    : WEFT_MEMORY_HOST};
	struct weft_packed_key packed;

	assert_int_equal(ops->reg(side->slot.handle, &range, &side->memory,
				  &packed, why),
			 0);
	assert_int_equal(ops->unpack(other(side)->conn, packed.data,
				     packed.length, &other(side)->key),
			 0);
}

static void share_again(struct weft_peer *side)
{
	side->slot.ops.release(other(side)->iface, other(side)->key);
	side->slot.ops.dereg(side->slot.handle, side->memory);
	share_memory(side);
}

static void send_frame(struct weft_peer *side)
{
	static uint8_t bytes[LONGEST_FRAME];
	size_t length = fake_random(LONGEST_FRAME);
	const struct weft_header header = {{MESSAGE, side->sent, length}};

	memset(bytes, (uint8_t)side->sent, length);
	side->sent += !side->slot.ops.send(side->conn, &header, bytes, length);
}

static void send_put(struct weft_peer *side, bool with_data, size_t size)
{
	const struct weft_transport_ops *ops = &side->slot.ops;
	const struct weft_rma rma = {.local = side->source,
				     .length = size,
				     .remote = (uintptr_t)other(side)->target,
				     .key = side->key,
				     .memory = side->memory,
				     .flags = side->on_gpu ? WEFT_RMA_CUDA : 0,
				     .op = (struct weft_op *)side};

	if (side->putting || other(side)->awaited)
		return;
	/* No piece of the last has landed late. */
	assert_true(is_all(other(side)->target, PUT_SIZE, SPENT));
	memset(side->source, (int)(side->sent % SPENT), size);
	side->put_size = size;
	if ((with_data ? ops->put_data(side->conn, &rma, side->sent)
		       : ops->put(side->conn, &rma)) == WEFT_RETRY)
		return;
	side->putting = true;
	side->with_data = other(side)->awaited = with_data;
	side->sent += with_data;
}

static void poll_both(int times)
{
	for (int i = 0; i < 2 * times; i++)
		sides[i % 2].slot.ops.poll(sides[i % 2].iface);
}

static void connect_both(unsigned int seed)
{
	open_both(seed);
	for (struct weft_peer *side = sides; side < sides + 2; side++)
		assert_int_equal(side->slot.ops.connect(
					 side->conn, &other(side)->offer, why),
				 0);
	share_memory(&sides[0]);
	share_memory(&sides[1]);
	send_frame(&sides[0]);
	poll_both(50);
}

static void close_both(void)
{
	for (struct weft_peer *side = sides; side < sides + 2; side++) {
		const struct weft_transport_ops *ops = &side->slot.ops;

		ops->disconnect(side->conn);
		if (side->key)
			ops->release(side->iface, side->key);
		ops->close(side->iface);
		if (side->memory)
			ops->dereg(side->slot.handle, side->memory);
		ops->close_pd(side->slot.handle);
	}
	assert_int_equal(fake_objects(), 0);
}

/* The second side acts once in so many steps. */
static void take_step(unsigned int sloth)
{
	struct weft_peer *side = &sides[!fake_random(sloth)];
	unsigned int choice = fake_random(20);

	if (choice < 2)
		send_put(side, choice && !fake_needs_flush,
			 fake_random(2) ? PUT_SIZE : SHORT_PUT);
	else if (choice < 10)
		send_frame(side);
	else
		side->slot.ops.poll(side->iface);
}

static void all_but_one_nic_fail_at_random(void **state)
{
	for (unsigned int seed = 0; seed < SEEDS; seed++) {
		unsigned int survivor, when[NICS];

		connect_both(seed);
		survivor = fake_random(NICS);
		for (int nic = 0; nic < NICS; nic++)
			when[nic] = fake_random(STEPS);
		for (unsigned int step = 0; step < STEPS; step++) {
			for (unsigned int nic = 0; nic < NICS; nic++)
				if (nic != survivor && when[nic] == step)
					fake_cut((int)nic);
			take_step(seed % 2 ? 2 : 50);
		}
		poll_both(STEPS);
		for (struct weft_peer *side = sides; side < sides + 2; side++) {
			assert_int_equal(side->failure, 0);
			assert_int_equal(side->received, other(side)->sent);
			assert_false(side->putting || side->awaited);
			assert_true(is_all(side->target, PUT_SIZE, SPENT));
		}
		close_both();
	}
}

static void the_same_where_puts_need_a_flush(void **state)
{
	fake_needs_flush = true;
	all_but_one_nic_fail_at_random(state);
	fake_needs_flush = false;
}

static void a_put_takes_every_nic(void **state)
{
	connect_both(1);
	for (int i = 0; i < 30; i++) {
		send_put(&sides[0], false, PUT_SIZE);
		poll_both(30);
	}
	for (int nic = 0; nic < NICS; nic++)
		assert_true(fake_bytes_put(nic) > 5 * PUT_SIZE);
	close_both();
}

static void a_nic_that_does_not_fit_the_offer_is_left_out(void **state)
{
	fake_padding = WEFT_OFFER_SIZE / NICS;
	connect_both(1);
	fake_padding = 0;
	for (int i = 0; i < 10; i++) {
		send_put(&sides[0], false, PUT_SIZE);
		poll_both(STEPS);
	}
	assert_true(fake_bytes_put(0) && fake_bytes_put(1));
	assert_int_equal(fake_bytes_put(0) + fake_bytes_put(1), 10 * PUT_SIZE);
	close_both();
}

static void a_short_put_takes_its_data_along(void **state)
{
	connect_both(1);
	for (int i = 0; i < 30; i++) {
		send_put(&sides[0], true, SHORT_PUT);
		poll_both(30);
	}
	assert_int_equal(fake_notices(), 30);
	assert_int_equal(sides[1].received, sides[0].sent);
	close_both();
}

static void device_memory_keeps_to_one_nic_that_reaches_it(void **state)
{
	connect_both(1);
	sides[0].on_gpu = true;
	share_again(&sides[0]);
	for (int nic = 0; nic < FAKE_NO_GPU; nic++) {
		send_put(&sides[0], false, PUT_SIZE);
		poll_both(STEPS);
		assert_false(sides[0].putting);
		assert_int_equal(fake_bytes_put(nic), PUT_SIZE);
		if (!nic)
			fake_cut(nic);
	}
	assert_int_equal(fake_bytes_put(FAKE_NO_GPU), 0);
	close_both();
}

static void a_dead_nic_does_not_stop_registration(void **state)
{
	struct weft_peer *side = &sides[0];

	connect_both(1);
	fake_cut(0);
	share_again(side);
	send_put(other(side), true, PUT_SIZE);
	poll_both(STEPS);
	assert_int_equal(side->received, 1);
	assert_int_equal(fake_bytes_put(0), 0);
	close_both();
}

static void malformed_frames_end_the_connection(void **state)
{
	const uint64_t all_open = RAIL_FRAME | RAIL_STATE << 8 | 0xff << 16;
	const struct {
		struct weft_header header;
		size_t length;
	} frames[] = {
		{rail_header(0, 0, 0), 0},
		{rail_header(RAIL_NOT_WRITTEN + 1, 0, 0), 0},
		{rail_header(RAIL_RESUME, 1000, 0), 0},
		{rail_header(RAIL_STATE, 0, 0), 0}, /* on a closed lane */
		{{{all_open, 1000, 0}}, 0},
		{{{all_open, 0, UINT64_C(1) << 32}}, 0},
		{{{all_open, 0, 0}}, 1},
	};

	for (size_t i = 0; i < weft_count(frames); i++) {
		connect_both(1);
		fake_forge(0, (struct weft_header){{all_open, 0, 0}}, 0);
		assert_int_equal(sides[0].failure, 0);
		fake_forge(0, frames[i].header, frames[i].length);
		assert_int_equal(sides[0].failure, -FI_ECONNABORTED);
		poll_both(5);
		close_both();
	}
}

/* The sanitizers see what a damaged offer or key would overrun. */
static void offers_and_keys_may_be_anything(void **state)
{
	int refused = 0;

	for (unsigned int seed = 0; seed < 10 * SEEDS; seed++) {
		struct weft_offer *offer = &sides[1].offer;
		const void *key;
		size_t length;

		open_both(seed);
		for (unsigned int n = 1 + fake_random(20); n; n--)
			offer->data[fake_random(offer->length)] =
				(uint8_t)fake_random(256);
		offer->length -=
			fake_random(8) ? 0 : fake_random(offer->length);
		refused +=
			!!sides[0].slot.ops.connect(sides[0].conn, offer, why);
		length = fake_random(16);
		key = offer->data + fake_random(256);
		if (weft_rails_find_key((int)fake_random(NICS), &key, &length))
			assert_true(length <= 16);
		close_both();
	}
	assert_in_range(refused, SEEDS, 9 * SEEDS);
}

UNIT_MAIN(cmocka_unit_test(all_but_one_nic_fail_at_random),
	  cmocka_unit_test(the_same_where_puts_need_a_flush),
	  cmocka_unit_test(a_put_takes_every_nic),
	  cmocka_unit_test(a_nic_that_does_not_fit_the_offer_is_left_out),
	  cmocka_unit_test(a_short_put_takes_its_data_along),
	  cmocka_unit_test(device_memory_keeps_to_one_nic_that_reaches_it),
	  cmocka_unit_test(a_dead_nic_does_not_stop_registration),
	  cmocka_unit_test(malformed_frames_end_the_connection),
	  cmocka_unit_test(offers_and_keys_may_be_anything))
