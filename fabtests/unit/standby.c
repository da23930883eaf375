/* When the service thread goes on standby, and when it leaves. */
#include "ep/standby.h"

#include "unit.h"

static struct weft_ep ep;

static int set_up(void **state)
{
	ep = (struct weft_ep){0};
	weft_lock_init(&ep.lock, false);
	return 0;
}

static void thread_serves(int requests)
{
	uint32_t before = weft_standby_requests(&ep);

	while (requests--)
		weft_standby_count_request(&ep);
	weft_standby_after_turn(&ep, before);
}

static int polls_to_end(int found)
{
	int polls = 1;

	while (weft_standby_outlasts_poll(&ep, found))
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
	assert_in_range(polls_to_end(0), 1000, 10000);
}

/* Each side waits for its write's reply, and then spins on memory. */
static void it_lasts_while_the_thread_is_needed(void **state)
{
	for (int round = 0; round < 100; round++) {
		thread_serves(1);
		ep.tx.rma_count = 1;
		for (int i = 0; i < 5000; i++)
			assert_true(weft_standby_outlasts_poll(&ep, 0));
		ep.tx.rma_count = 0;
		assert_true(weft_standby_outlasts_poll(&ep, 1));
	}
}

static void it_is_due_for_requests_between_sparse_polls(void **state)
{
	assert_false(weft_standby_is_due(&ep, 1, WEFT_MS));
	weft_standby_count_request(&ep);
	assert_false(weft_standby_is_due(&ep, 10000, WEFT_MS));
	weft_standby_count_request(&ep);
	assert_true(weft_standby_is_due(&ep, 10, WEFT_MS));

	weft_standby_count_request(&ep);
	weft_lock_enter(&ep.lock);
	assert_false(weft_standby_is_due(&ep, 10, WEFT_MS));
	weft_lock_leave(&ep.lock);

	weft_standby_note_stream(&ep);
	assert_false(weft_standby_is_due(&ep, 10, WEFT_MS));
	weft_standby_note_stream(&ep);
	assert_true(weft_standby_is_due(&ep, 1, WEFT_MS));
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)
UNIT_MAIN(CASE(it_begins_when_only_the_thread_serves),
	  CASE(a_polling_application_ends_it),
	  CASE(it_lasts_while_the_thread_is_needed),
	  CASE(it_is_due_for_requests_between_sparse_polls))
