#include "msg/match.h"

#include "ep/peer.h"

enum {
	FIRST_BITS = 6,
	/* Learning these cuts a message, as MPI posts it, from 1,337
	 * instructions to 298. */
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
	matcher->posted = matcher->unexpected = (struct weft_table){
		.hashed = UINT64_MAX, .shift = 64 - FIRST_BITS};
	TAILQ_INIT(&matcher->by_age);
	if (!make_buckets(&matcher->posted) ||
	    !make_buckets(&matcher->unexpected))
		return -FI_ENOMEM;
	return 0;
}

void weft_matcher_destroy(struct weft_matcher *matcher)
{
	free(matcher->fifo.entries);
	free(matcher->posted.buckets);
	free(matcher->unexpected.buckets);
	free(matcher->patterns);
}

void weft_matcher_learn(struct weft_matcher *matcher, uint64_t ignore)
{
	struct weft_table posted = matcher->posted,
			  unexpected = matcher->unexpected;
	struct weft_unexpected *msg;

	/* Merging long chains of receives in order would take too long. */
	if (weft_matcher_hashes(matcher, ignore) ||
	    posted.count > (size_t)16 * WEFT_SCAN_MAX ||
	    __builtin_popcountll(~posted.hashed | ignore) > UNHASHED_BITS)
		return;
	posted.hashed = unexpected.hashed = posted.hashed & ~ignore;
	if (!make_buckets(&posted) || !make_buckets(&unexpected)) {
		free(posted.buckets);
		return;
	}
	move_all(&matcher->posted, &posted);
	free(matcher->unexpected.buckets);
	matcher->unexpected = unexpected;
	matcher->unexpected.count = 0;
	TAILQ_FOREACH(msg, &matcher->by_age, by_age)
		weft_table_insert(&matcher->unexpected, &msg->match);
}

static void table_add(struct weft_table *table, struct weft_match *match)
{
	if (table->count >= table->grow_at)
		grow(table);
	weft_table_insert(table, match);
}

static void table_remove(struct weft_table *table, struct weft_match *match)
{
	TAILQ_REMOVE(weft_table_bucket(table, match->tag), match, link);
	table->count--;
}

static struct weft_match_class pattern_of(const struct weft_match *receive)
{
	return (struct weft_match_class){receive->ignore, receive->source, 0};
}

static bool fits(const struct weft_match_class *pattern,
		 const struct weft_match *receive)
{
	return pattern->ignore == receive->ignore &&
	       pattern->directed == !!receive->source;
}

static uint64_t mix(uint64_t value)
{
	value = (value ^ value >> 32) * 0xd6e8feb86659fd93;
	return value ^ value >> 32;
}

/* Never 0.  Those that do not match may share one, though seldom. */
static uint64_t key_under(const struct weft_match_class *pattern, uint64_t tag,
			  const struct weft_peer *source)
{
	return mix(mix(tag & ~pattern->ignore) + mix(~pattern->ignore) * 3 +
		   (pattern->directed ? (uintptr_t)source : 0)) |
	       1;
}

static struct weft_match_class *find_pattern(struct weft_matcher *matcher,
					     const struct weft_match *receive)
{
	for (size_t i = 0; i < matcher->pattern_count; i++)
		if (fits(&matcher->patterns[i], receive))
			return &matcher->patterns[i];
	return NULL;
}

/* NULL without memory. */
static struct weft_match_class *need_pattern(struct weft_matcher *matcher,
					     const struct weft_match *receive)
{
	struct weft_match_class *found = find_pattern(matcher, receive);

	if (found)
		return found;
	if (matcher->pattern_count == matcher->pattern_room) {
		size_t room = 2 * matcher->pattern_room + 4;

		found = reallocarray(matcher->patterns, room, sizeof(*found));
		if (!found)
			return NULL;
		matcher->patterns = found;
		matcher->pattern_room = room;
	}
	found = &matcher->patterns[matcher->pattern_count++];
	*found = pattern_of(receive);
	return found;
}

static void post_by_pattern(struct weft_matcher *matcher,
			    struct weft_match_class *pattern,
			    struct weft_match *receive)
{
	pattern->count++;
	weft_multimap_add(&matcher->by_pattern, &receive->keyed,
			  key_under(pattern, receive->tag, receive->source));
}

int weft_matcher_post(struct weft_matcher *matcher, struct weft_match *receive)
{
	struct weft_match_class *pattern;

	receive->order = matcher->order++;
	if (weft_matcher_hashes(matcher, receive->ignore)) {
		table_add(&matcher->posted, receive);
		return 0;
	}
	pattern = need_pattern(matcher, receive);
	if (pattern)
		post_by_pattern(matcher, pattern, receive);
	return pattern ? 0 : -FI_ENOMEM;
}

void weft_matcher_unpost(struct weft_matcher *matcher,
			 struct weft_match *receive)
{
	struct weft_match_class *pattern;

	if (!receive->keyed.key) {
		table_remove(&matcher->posted, receive);
		return;
	}
	weft_multimap_remove(&matcher->by_pattern, &receive->keyed);
	pattern = find_pattern(matcher, receive);
	assert(pattern);
	if (!--pattern->count)
		*pattern = matcher->patterns[--matcher->pattern_count];
}

/* Moves a long chain out of the table.  Those of one key stay in order, since
 * they share the chain and later ones go to the table first. */
static void spread(struct weft_matcher *matcher, struct weft_matches *bucket)
{
	struct weft_match_class *pattern;
	struct weft_match *receive;

	while ((receive = TAILQ_FIRST(bucket)) &&
	       (pattern = need_pattern(matcher, receive))) {
		table_remove(&matcher->posted, receive);
		post_by_pattern(matcher, pattern, receive);
	}
}

static struct weft_match *
find_by_pattern(struct weft_matcher *matcher,
		const struct weft_match_class *pattern, uint64_t tag,
		const struct weft_peer *source)
{
	struct weft_keyed *keyed = weft_multimap_first(
		&matcher->by_pattern, key_under(pattern, tag, source));

	for (; keyed; keyed = weft_multimap_next(keyed)) {
		struct weft_match *receive =
			weft_container(keyed, struct weft_match, keyed);

		if (fits(pattern, receive) &&
		    weft_match_takes(receive, tag, source))
			return receive;
	}
	return NULL;
}

struct weft_match *weft_matcher_find_receive(struct weft_matcher *matcher,
					     uint64_t tag,
					     const struct weft_peer *source)
{
	struct weft_matches *bucket = weft_table_bucket(&matcher->posted, tag);
	struct weft_match *oldest;
	size_t passed = 0;

	TAILQ_FOREACH(oldest, bucket, link) {
		if (weft_match_takes(oldest, tag, source))
			break;
		passed++;
	}
	if (unlikely(passed > WEFT_SCAN_MAX))
		spread(matcher, bucket);
	for (size_t i = 0; i < matcher->pattern_count; i++) {
		struct weft_match *other = find_by_pattern(
			matcher, &matcher->patterns[i], tag, source);

		if (other && (!oldest || other->order < oldest->order))
			oldest = other;
	}
	return oldest;
}

struct visit {
	void (*visit)(struct weft_match *receive, void *context);
	void *context;
};

static void visit_keyed(struct weft_keyed *keyed, void *argument)
{
	const struct visit *visit = argument;

	visit->visit(weft_container(keyed, struct weft_match, keyed),
		     visit->context);
}

void weft_matcher_visit(struct weft_matcher *matcher,
			void (*visit)(struct weft_match *receive,
				      void *context),
			void *context)
{
	weft_multimap_visit(&matcher->by_pattern, visit_keyed,
			    &(struct visit){visit, context});
	for (size_t i = 0;
	     matcher->posted.count && i < bucket_count(&matcher->posted); i++) {
		struct weft_match *match =
			TAILQ_FIRST(&matcher->posted.buckets[i]);

		for (struct weft_match *next; match; match = next) {
			next = TAILQ_NEXT(match, link);
			visit(match, context);
		}
	}
}

/* An unexpected message's entry in one index. */
struct weft_index_entry {
	struct weft_keyed keyed;
	struct weft_index *index;
	struct weft_unexpected *msg;
	struct weft_index_entry *next;
};

static bool list(struct weft_index *index, struct weft_unexpected *msg)
{
	struct weft_index_entry *listing = malloc(sizeof(*listing));

	if (!listing)
		return false;
	listing->index = index;
	listing->msg = msg;
	listing->next = msg->index_entries;
	msg->index_entries = listing;
	weft_multimap_add(
		&index->index_entries, &listing->keyed,
		key_under(&index->pattern, msg->match.tag, msg->match.source));
	return true;
}

static void unlist(struct weft_unexpected *msg)
{
	struct weft_index_entry *listing;

	while ((listing = msg->index_entries)) {
		msg->index_entries = listing->next;
		weft_multimap_remove(&listing->index->index_entries,
				     &listing->keyed);
		free(listing);
	}
}

static void drop_indexes(struct weft_matcher *matcher)
{
	struct weft_unexpected *msg;

	TAILQ_FOREACH(msg, &matcher->by_age, by_age)
		unlist(msg);
	matcher->index_count = 0;
}

void weft_matcher_add_unexpected(struct weft_matcher *matcher,
				 struct weft_unexpected *msg)
{
	msg->match.order = matcher->order++;
	msg->index_entries = NULL;
	table_add(&matcher->unexpected, &msg->match);
	matcher->by_low_bits[msg->match.tag & WEFT_TAG_LOW_BITS]++;
	TAILQ_INSERT_TAIL(&matcher->by_age, msg, by_age);
	for (size_t i = 0; i < matcher->index_count; i++)
		if (!list(&matcher->indexes[i], msg))
			drop_indexes(matcher);
}

void weft_matcher_remove_unexpected(struct weft_matcher *matcher,
				    struct weft_unexpected *msg)
{
	table_remove(&matcher->unexpected, &msg->match);
	matcher->by_low_bits[msg->match.tag & WEFT_TAG_LOW_BITS]--;
	TAILQ_REMOVE(&matcher->by_age, msg, by_age);
	if (likely(!matcher->index_count))
		return;
	unlist(msg);
	if (!matcher->unexpected.count)
		matcher->index_count = 0;
}

/* The index for a receive's pattern, or NULL if there can be none. */
static struct weft_index *need_index(struct weft_matcher *matcher,
				     const struct weft_match *receive)
{
	struct weft_index *index = matcher->indexes;
	struct weft_unexpected *msg;

	for (; index < matcher->indexes + matcher->index_count; index++)
		if (fits(&index->pattern, receive))
			return index;
	if (matcher->index_count == WEFT_INDEXES_MAX)
		return NULL;
	matcher->index_count++;
	index->pattern = pattern_of(receive);
	TAILQ_FOREACH(msg, &matcher->by_age, by_age) {
		if (!list(index, msg)) {
			drop_indexes(matcher);
			return NULL;
		}
	}
	return index;
}

static bool takes(const struct weft_match *receive,
		  const struct weft_unexpected *msg)
{
	return weft_match_takes(receive, msg->match.tag, msg->match.source);
}

static struct weft_unexpected *find_listed(struct weft_index *index,
					   const struct weft_match *receive)
{
	struct weft_keyed *keyed = weft_multimap_first(
		&index->index_entries,
		key_under(&index->pattern, receive->tag, receive->source));

	for (; keyed; keyed = weft_multimap_next(keyed)) {
		struct weft_unexpected *msg =
			weft_container(keyed, struct weft_index_entry, keyed)
				->msg;

		if (takes(receive, msg))
			return msg;
	}
	return NULL;
}

static struct weft_unexpected *unexpected_of(struct weft_match *match)
{
	return match ? weft_container(match, struct weft_unexpected, match)
		     : NULL;
}

struct weft_unexpected *
weft_matcher_find_unexpected(struct weft_matcher *matcher,
			     const struct weft_match *receive)
{
	bool hashed = weft_matcher_hashes(matcher, receive->ignore);
	struct weft_unexpected *msg =
		hashed ? unexpected_of(TAILQ_FIRST(weft_table_bucket(
				 &matcher->unexpected, receive->tag)))
		       : TAILQ_FIRST(&matcher->by_age);
	struct weft_index *index;

	for (size_t passed = 0; msg && !takes(receive, msg); passed++) {
		if (passed == WEFT_SCAN_MAX &&
		    (index = need_index(matcher, receive)))
			return find_listed(index, receive);
		msg = hashed ? unexpected_of(TAILQ_NEXT(&msg->match, link))
			     : TAILQ_NEXT(msg, by_age);
	}
	return msg;
}
