/* A stream's counts, with no connection under them. */
#include "ep/stream.h"

#include "unit.h"

static struct weft_gap reconnect(struct weft_stream *stream,
				 uint64_t incarnation, uint64_t peer_sent)
{
	weft_stream_bind(stream, incarnation, 7);
	return weft_stream_resume(
		stream, &(struct weft_wire_resume){.sent = peer_sent});
}

static void reports_a_gap_once(void **state)
{
	struct weft_stream stream = {0};

	assert_false(reconnect(&stream, 7, 0).found);
	stream.received = 10;
	assert_false(weft_stream_suspend(&stream, &(struct weft_bye){0}).found);
	assert_int_equal(reconnect(&stream, 7, 13).count, 3);
	assert_false(reconnect(&stream, 7, 13).found);
}

static void learns_of_a_gap_from_a_bye(void **state)
{
	struct weft_stream stream = {
		.incarnation = 7, .received = 10, .dropped = 1};
	const struct weft_bye bye = {WEFT_BYE_DISCONNECT, .sent = 12};

	assert_int_equal(weft_stream_suspend(&stream, &bye).count, 3);
	assert_false(reconnect(&stream, 7, 12).found);
}

static void begins_anew_with_a_restarted_peer(void **state)
{
	struct weft_stream stream = {
		.incarnation = 7, .sent = 5, .received = 10};

	assert_false(reconnect(&stream, 9, 0).found);
	assert_int_equal(stream.sent, 0);
}

static void ignores_impossible_acknowledgements(void **state)
{
	struct weft_stream stream = {.sent = 5};

	assert_true(weft_stream_acknowledge(&stream, 4));
	assert_false(weft_stream_acknowledge(&stream, 3));
	assert_false(weft_stream_acknowledge(&stream, 6));
	assert_int_equal(weft_stream_settled(&stream), 4);
}

UNIT_MAIN(cmocka_unit_test(reports_a_gap_once),
	  cmocka_unit_test(learns_of_a_gap_from_a_bye),
	  cmocka_unit_test(begins_anew_with_a_restarted_peer),
	  cmocka_unit_test(ignores_impossible_acknowledgements))
