#include "base/ring.h"

#include <poll.h>

#include "unit.h"

static void push(struct weft_ring *ring, uint64_t tag)
{
	*weft_ring_push(ring) = (struct weft_cq_entry){.cq.tag = tag};
}

static void pop(struct weft_ring *ring, uint64_t tag)
{
	assert_false(weft_ring_empty(ring));
	assert_int_equal(ring->entries[ring->head].cq.tag, tag);
	weft_ring_consume(ring, 1);
}

static void growing_keeps_order(void **state)
{
	struct weft_ring ring;
	uint64_t pushed = 0, popped = 0;

	assert_int_equal(weft_ring_init(&ring, NULL), 0);
	while (pushed < 100000) {
		push(&ring, pushed++);
		if (pushed % 3)
			pop(&ring, popped++);
	}
	while (popped < pushed)
		pop(&ring, popped++);
	assert_true(weft_ring_empty(&ring));
	weft_ring_destroy(&ring);
}

static void a_lagging_reader_costs_no_memory(void **state)
{
	struct weft_ring ring;
	size_t capacity;

	assert_int_equal(weft_ring_init(&ring, NULL), 0);
	capacity = ring.capacity;
	for (uint64_t i = 0; i < 100000; i++) {
		push(&ring, i);
		if (i >= 10)
			pop(&ring, i - 10);
	}
	assert_int_equal(ring.capacity, capacity);
	weft_ring_destroy(&ring);
}

static bool is_readable(const struct weft_waiter *waiter)
{
	return poll(&(struct pollfd){waiter->fd, POLLIN, 0}, 1, 0) == 1;
}

static void arming_wakes_once(void **state)
{
	struct weft_waiter waiter;
	struct weft_ring ring;
	uint32_t ticket;

	assert_int_equal(weft_waiter_init(&waiter, FI_WAIT_FD), 0);
	assert_int_equal(weft_ring_init(&ring, &waiter), 0);
	push(&ring, 0);
	weft_waiter_clear(&waiter);
	ticket = weft_waiter_ticket(&waiter);
	weft_ring_arm(&ring);
	assert_false(is_readable(&waiter));
	push(&ring, 1);
	assert_true(is_readable(&waiter));
	/* The wake-up came first, and is not lost. */
	weft_waiter_sleep(&waiter, ticket, WEFT_NEVER);
	weft_waiter_clear(&waiter);
	push(&ring, 2);
	assert_false(is_readable(&waiter));
	weft_ring_destroy(&ring);
	weft_waiter_destroy(&waiter);
}

static void errors_keep_their_text(void **state)
{
	struct weft_error *error = weft_error_new(FI_ETRUNC, 5, "long", 5);
	struct weft_ring ring;

	assert_int_equal(error->code, FI_ETRUNC);
	assert_int_equal(error->overflow, 5);
	assert_string_equal(error->data, "long");
	/* The ring frees it, which the sanitizers check. */
	assert_int_equal(weft_ring_init(&ring, NULL), 0);
	weft_ring_push_error(&ring, &(struct weft_cq_entry){.error = error});
	weft_ring_destroy(&ring);
}

UNIT_MAIN(cmocka_unit_test(growing_keeps_order),
	  cmocka_unit_test(a_lagging_reader_costs_no_memory),
	  cmocka_unit_test(arming_wakes_once),
	  cmocka_unit_test(errors_keep_their_text))
