/* When the service thread goes on standby, and when it leaves. */
#include "ep/standby.h"

#include "unit.h"

static struct weft_ep ep;
static uint64_t now;

static bool poll_after(uint64_t time, int found)
{
	now += time;
	return weft_standby_outlasts_poll(&ep, found, now);
}

static bool is_due(uint64_t polls)
{
	now += WEFT_MS;
	return weft_standby_is_due(&ep, polls, now - WEFT_MS, now);
}

static int set_up(void **state)
{
	ep = (struct weft_ep){0};
	now = WEFT_SECOND;
	weft_lock_init(&ep.lock, false);
	return 0;
}

static void thread_serves(int requests)
{
	uint32_t before = weft_standby_requests(&ep);

	while (requests--)
		weft_standby_count_request(&ep);
	weft_standby_after_turn(&ep, before, true);
}

static int polls_to_end(int found)
{
	int polls = 1;

	while (poll_after(100, found))
		polls++;
	return polls;
}

static void it_begins_when_only_the_thread_serves(void **state)
{
	thread_serves(0);
	assert_false(weft_standby_is_on(&ep));
	weft_standby_count_request(&ep);
	thread_serves(1);
	assert_false(weft_standby_is_on(&ep));
	thread_serves(1);
	assert_true(weft_standby_is_on(&ep));
}

static void a_polling_application_ends_it(void **state)
{
	weft_standby_begin(&ep);
	assert_in_range(polls_to_end(1), 2, 16);
	assert_false(weft_standby_is_on(&ep));
	weft_standby_begin(&ep);
	assert_in_range(polls_to_end(0), 32, 128);
}

/* Each side waits for its write's reply, and then spins on memory. */
static void it_lasts_while_the_thread_is_needed(void **state)
{
	for (int round = 0; round < 100; round++) {
		thread_serves(1);
		ep.tx.rma_count = 1;
		for (int i = 0; i < 5000; i++)
			assert_true(poll_after(100, 0));
		ep.tx.rma_count = 0;
		assert_true(poll_after(100, 1));
	}
}

static bool pauses_within(int polls, uint64_t apart)
{
	while (polls-- && !weft_standby_is_paused(&ep))
		assert_true(poll_after(apart, 0));
	return weft_standby_is_paused(&ep);
}

static void it_pauses_only_while_the_thread_has_a_timer(void **state)
{
	int turns = 0;

	weft_standby_begin(&ep);
	ep.tx.rma_count = 1;
	assert_false(pauses_within(1000, 100));
	for (thread_serves(1); weft_standby_may_pause(&ep); thread_serves(1))
		assert_in_range(++turns, 1, 16);
	assert_in_range(turns, 1, 16);
	assert_false(pauses_within(1000, 100));
}

static void it_pauses_only_for_a_spinning_wait(void **state)
{
	weft_standby_begin(&ep);
	ep.tx.rma_count = 1;
	pauses_within(1000, 100);
	thread_serves(1);
	assert_false(pauses_within(1000, WEFT_MS));
	assert_false(pauses_within(4, 100));
	assert_true(pauses_within(16, 100));
	poll_after(100, 1);
	assert_false(weft_standby_is_paused(&ep));
	assert_true(pauses_within(16, 100));
	thread_serves(1);
	assert_false(weft_standby_is_paused(&ep));
	ep.tx.rma_count = 0;
	assert_false(pauses_within(16, 100));
}

static void replies_that_the_thread_takes_end_it(void **state)
{
	weft_standby_begin(&ep);
	for (int i = 0; i < 16; i++)
		thread_serves(0);
	assert_false(weft_standby_is_on(&ep));
}

static void sparse_polls_do_not_end_it(void **state)
{
	weft_standby_begin(&ep);
	for (int i = 0; i < 10000; i++)
		assert_true(poll_after(WEFT_MS, 0));
}

/* The thread gets every request first, though the application spins. */
static void it_ends_on_a_shared_core(void **state)
{
	int requests = 0;

	do
		thread_serves(1);
	while (++requests < 1000 && poll_after(30 * WEFT_US, 0) &&
	       poll_after(100, 0) && poll_after(100, 0));
	assert_in_range(requests, 1, 100);
}

static void it_is_due_for_requests_between_sparse_polls(void **state)
{
	assert_false(is_due(1));
	weft_standby_count_request(&ep);
	assert_false(is_due(10000));
	weft_standby_count_request(&ep);
	assert_true(is_due(10));

	weft_standby_count_request(&ep);
	weft_lock_enter(&ep.lock);
	assert_false(is_due(10));
	weft_lock_leave(&ep.lock);

	weft_standby_note_stream(&ep);
	assert_false(is_due(10));
	weft_standby_note_stream(&ep);
	assert_true(is_due(1));
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)
UNIT_MAIN(CASE(it_begins_when_only_the_thread_serves),
	  CASE(a_polling_application_ends_it),
	  CASE(it_lasts_while_the_thread_is_needed),
	  CASE(it_pauses_only_while_the_thread_has_a_timer),
	  CASE(it_pauses_only_for_a_spinning_wait),
	  CASE(replies_that_the_thread_takes_end_it),
	  CASE(sparse_polls_do_not_end_it), CASE(it_ends_on_a_shared_core),
	  CASE(it_is_due_for_requests_between_sparse_polls))
