/* The matcher against plain lists, deep enough to need its indexes. */
#include "msg/match.h"

#include "unit.h"

enum {
	DEPTH = 1500,
	STEPS = 60000,
	PHASE = 4000,
	PATTERNS = 2 * WEFT_INDEXES_MAX,
};

static uint64_t dice = 1;
static char sources[3];

/* In the order of posting and of arrival. */
static struct weft_match *receives[DEPTH];
static struct weft_unexpected *unexpected[DEPTH];
static size_t receive_count, unexpected_count;

static uint32_t roll(uint32_t bound)
{
	dice = dice * 6364136223846793005ULL + 1442695040888963407ULL;
	return (uint32_t)(((dice >> 32) * bound) >> 32);
}

static struct weft_peer *any_source(void)
{
	return (struct weft_peer *)(void *)&sources[roll(sizeof(sources))];
}

/* Few tags give long chains, and many give deep searches. */
static uint64_t any_tag(uint32_t tags)
{
	return (uint64_t)roll(tags) << 8 | roll(2);
}

static void take_receive(struct weft_matcher *matcher, size_t index)
{
	weft_matcher_unpost(matcher, receives[index]);
	free(receives[index]);
	for (receive_count--; index < receive_count; index++)
		receives[index] = receives[index + 1];
}

static void take_unexpected(struct weft_matcher *matcher, size_t index)
{
	weft_matcher_remove_unexpected(matcher, unexpected[index]);
	free(unexpected[index]);
	for (unexpected_count--; index < unexpected_count; index++)
		unexpected[index] = unexpected[index + 1];
}

static void post(struct weft_matcher *matcher, uint32_t tags, uint32_t patterns)
{
	struct weft_match *receive = calloc(1, sizeof(*receive));
	size_t i = 0;

	assert_non_null(receive);
	receive->tag = any_tag(tags);
	receive->ignore = roll(2) ? 0 : roll(patterns) * 8 + 7;
	receive->source = roll(3) ? any_source() : NULL;
	weft_matcher_learn(matcher, receive->ignore);
	while (i < unexpected_count &&
	       !weft_match_takes(receive, unexpected[i]->match.tag,
				 unexpected[i]->match.source))
		i++;
	assert_ptr_equal(weft_matcher_find_unexpected(matcher, receive),
			 i < unexpected_count ? unexpected[i] : NULL);
	if (i < unexpected_count) {
		take_unexpected(matcher, i);
		free(receive);
		return;
	}
	if (receive_count == DEPTH)
		take_receive(matcher, roll(DEPTH));
	assert_int_equal(weft_matcher_post(matcher, receive), 0);
	receives[receive_count++] = receive;
}

static void arrive(struct weft_matcher *matcher, uint32_t tags)
{
	struct weft_peer *source = any_source();
	uint64_t tag = any_tag(tags);
	struct weft_unexpected *msg;
	size_t i = 0;

	while (i < receive_count && !weft_match_takes(receives[i], tag, source))
		i++;
	assert_ptr_equal(weft_matcher_find_receive(matcher, tag, source),
			 i < receive_count ? receives[i] : NULL);
	if (i < receive_count) {
		take_receive(matcher, i);
		return;
	}
	if (unexpected_count == DEPTH)
		take_unexpected(matcher, roll(DEPTH));
	msg = calloc(1, sizeof(*msg));
	assert_non_null(msg);
	msg->match.tag = tag;
	msg->match.source = source;
	weft_matcher_add_unexpected(matcher, msg);
	unexpected[unexpected_count++] = msg;
}

/* Phases favour one side and then the other. */
static void compare(uint32_t tags, uint32_t patterns)
{
	struct weft_matcher matcher = {0};

	assert_int_equal(weft_matcher_init(&matcher), 0);
	for (int step = 0; step < STEPS; step++) {
		if ((roll(8) == 0) == (step / PHASE % 2 == 1))
			post(&matcher, tags, patterns);
		else
			arrive(&matcher, tags);
	}
	while (receive_count)
		take_receive(&matcher, 0);
	while (unexpected_count)
		take_unexpected(&matcher, 0);
	assert_false(weft_matcher_has_receives(&matcher));
	weft_matcher_destroy(&matcher);
}

static void on_few_tags(void **state)
{
	compare(2, 1);
	compare(2, 4);
}

static void on_many_tags(void **state)
{
	compare(2000, 1);
	compare(2000, 4);
}

static void with_more_patterns_than_indexes(void **state)
{
	compare(500, PATTERNS);
}

UNIT_MAIN(cmocka_unit_test(on_few_tags), cmocka_unit_test(on_many_tags),
	  cmocka_unit_test(with_more_patterns_than_indexes))
