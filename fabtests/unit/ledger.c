#include "protocol/ledger.h"

#include "unit.h"

static struct weft_stream take(struct weft_ledger *ledger, uint64_t endpoint)
{
	struct weft_stream stream = {0};

	weft_ledger_take(ledger, &(struct weft_name){.endpoint = endpoint},
			 &stream);
	return stream;
}

static void save(struct weft_ledger *ledger, uint64_t endpoint)
{
	weft_ledger_save(ledger, &(struct weft_name){.endpoint = endpoint},
			 &(struct weft_stream){.sent_before = endpoint});
}

static void gives_a_stream_back_once(void **state)
{
	struct weft_ledger ledger = {0};

	save(&ledger, 7);
	assert_false(take(&ledger, 8).doubtful);
	assert_int_equal(take(&ledger, 7).sent_before, 7);
	assert_int_equal(take(&ledger, 7).sent_before, 0);
}

static void doubts_strangers_once_it_has_overflowed(void **state)
{
	struct weft_ledger ledger = {0};

	for (uint64_t endpoint = 1; endpoint <= 1025; endpoint++)
		save(&ledger, endpoint);
	assert_true(take(&ledger, 1).doubtful);
	assert_false(take(&ledger, 2).doubtful);
	assert_int_equal(take(&ledger, 1025).sent_before, 1025);
	weft_ledger_clear(&ledger);
}

UNIT_MAIN(cmocka_unit_test(gives_a_stream_back_once),
	  cmocka_unit_test(doubts_strangers_once_it_has_overflowed))
