#include "protocol/match.h"

enum {
	FIRST_BITS = 6,
	UNHASHED_BITS = 4
};

static size_t bucket_count(const struct weft_table *table)
{
	return (size_t)1 << (64 - table->shift);
}

static bool make_buckets(struct weft_table *table)
{
	size_t count = bucket_count(table);

	table->buckets = calloc(count, sizeof(*table->buckets));
	for (size_t i = 0; table->buckets && i < count; i++)
		TAILQ_INIT(&table->buckets[i]);
	table->grow_at = count / 2;
	return table->buckets;
}

static void insert_in_order(struct weft_matches *bucket,
			    struct weft_match *match)
{
	struct weft_match *older = TAILQ_LAST(bucket, weft_matches);

	while (older && older->order > match->order)
		older = TAILQ_PREV(older, weft_matches, link);
	if (older)
		TAILQ_INSERT_AFTER(bucket, older, match, link);
	else
		TAILQ_INSERT_HEAD(bucket, match, link);
}

static void move_all(struct weft_table *table, struct weft_table *fresh)
{
	for (size_t i = 0; i < bucket_count(table); i++) {
		struct weft_match *match = TAILQ_FIRST(&table->buckets[i]);

		for (struct weft_match *next; match; match = next) {
			next = TAILQ_NEXT(match, link);
			insert_in_order(weft_table_bucket(fresh, match->tag),
					match);
		}
	}
	free(table->buckets);
	*table = *fresh;
}

static void grow(struct weft_table *table)
{
	struct weft_table fresh = *table;

	fresh.shift--;
	if (make_buckets(&fresh))
		move_all(table, &fresh);
	else
		table->grow_at *= 2;
}

int weft_matcher_init(struct weft_matcher *matcher)
{
	matcher->posted = matcher->early = (struct weft_table){
		.hashed = UINT64_MAX, .shift = 64 - FIRST_BITS};
	TAILQ_INIT(&matcher->wild);
	TAILQ_INIT(&matcher->by_age);
	if (make_buckets(&matcher->posted) && make_buckets(&matcher->early))
		return 0;
	return -FI_ENOMEM;
}

void weft_matcher_destroy(struct weft_matcher *matcher)
{
	free(matcher->posted.buckets);
	free(matcher->early.buckets);
}

void weft_matcher_learn(struct weft_matcher *matcher, uint64_t ignore)
{
	struct weft_table posted = matcher->posted, early = matcher->early;

	/* A listed receive must stay one that the table would not take. */
	if (weft_matcher_hashes(matcher, ignore) ||
	    !TAILQ_EMPTY(&matcher->wild) ||
	    __builtin_popcountll(~posted.hashed | ignore) > UNHASHED_BITS)
		return;
	posted.hashed = early.hashed = posted.hashed & ~ignore;
	if (make_buckets(&posted) && make_buckets(&early)) {
		move_all(&matcher->posted, &posted);
		move_all(&matcher->early, &early);
	} else {
		free(posted.buckets);
	}
}

static void table_add(struct weft_table *table, struct weft_match *match)
{
	if (!weft_table_has_room(table))
		grow(table);
	weft_table_insert(table, match);
}

void weft_matcher_post(struct weft_matcher *matcher, struct weft_match *receive)
{
	receive->order = matcher->order++;
	if (weft_matcher_hashes(matcher, receive->ignore))
		table_add(&matcher->posted, receive);
	else
		TAILQ_INSERT_TAIL(&matcher->wild, receive, link);
}

static void table_remove(struct weft_table *table, struct weft_match *match)
{
	TAILQ_REMOVE(weft_table_bucket(table, match->tag), match, link);
	table->count--;
}

void weft_matcher_unpost(struct weft_matcher *matcher,
			 struct weft_match *receive)
{
	if (weft_matcher_hashes(matcher, receive->ignore))
		table_remove(&matcher->posted, receive);
	else
		TAILQ_REMOVE(&matcher->wild, receive, link);
}

struct weft_match *weft_matcher_find_receive(struct weft_matcher *matcher,
					     uint64_t tag,
					     const struct weft_channel *source)
{
	struct weft_match *exact, *wild;

	TAILQ_FOREACH(exact, weft_table_bucket(&matcher->posted, tag), link)
		if (weft_match_takes(exact, tag, source))
			break;
	TAILQ_FOREACH(wild, &matcher->wild, link) {
		if (exact && exact->order < wild->order)
			break;
		if (weft_match_takes(wild, tag, source))
			return wild;
	}
	return exact;
}

bool weft_matcher_visit(struct weft_matcher *matcher,
			bool (*visit)(struct weft_match *receive,
				      void *context),
			void *context)
{
	size_t count =
		matcher->posted.count ? bucket_count(&matcher->posted) : 0;

	for (size_t i = 0; i <= count; i++) {
		struct weft_match *match =
			TAILQ_FIRST(i < count ? &matcher->posted.buckets[i]
					      : &matcher->wild);

		for (struct weft_match *next; match; match = next) {
			next = TAILQ_NEXT(match, link);
			if (visit(match, context))
				return true;
		}
	}
	return false;
}

void weft_matcher_keep(struct weft_matcher *matcher,
		       struct weft_arrival *arrival)
{
	arrival->match.order = matcher->order++;
	table_add(&matcher->early, &arrival->match);
	TAILQ_INSERT_TAIL(&matcher->by_age, arrival, by_age);
}

void weft_matcher_remove(struct weft_matcher *matcher,
			 struct weft_arrival *arrival)
{
	table_remove(&matcher->early, &arrival->match);
	TAILQ_REMOVE(&matcher->by_age, arrival, by_age);
}

struct weft_arrival *weft_matcher_find_arrival(struct weft_matcher *matcher,
					       const struct weft_match *receive)
{
	struct weft_arrival *arrival;
	struct weft_match *match;

	if (!weft_matcher_hashes(matcher, receive->ignore)) {
		TAILQ_FOREACH(arrival, &matcher->by_age, by_age)
			if (weft_match_takes(receive, arrival->match.tag,
					     arrival->match.source))
				break;
		return arrival;
	}
	TAILQ_FOREACH(match, weft_table_bucket(&matcher->early, receive->tag),
		      link)
		if (weft_match_takes(receive, match->tag, match->source))
			return weft_container(match, struct weft_arrival,
					      match);
	return NULL;
}
