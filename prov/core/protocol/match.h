/*
 * Pairing receives with messages.  Both wait in hash tables on the tag, whose
 * short chains serve the usual case in few instructions.  MPI libraries ignore
 * a few protocol bits in every receive, so the tables learn to leave up to four
 * bits out of the hash.
 *
 * What those tables serve badly, wide masks and long chains, goes by *pattern*:
 * the bits that a receive ignores, and whether it names its source.  Within one
 * pattern a match is an equal key.  So a message costs one look-up for each
 * pattern that is posted, and a receive one look-up in an index of the kept
 * messages, which is built for its pattern on first need.
 */
#ifndef WEFT_PROTOCOL_MATCH_H
#define WEFT_PROTOCOL_MATCH_H

#include "base/multimap.h"

enum {
	/* Entries passed over before a chain counts as long. */
	WEFT_SCAN_MAX = 64,
	WEFT_INDEXES_MAX = 16,
};

/* Part of a receive or of a message. */
struct weft_match {
	union {
		TAILQ_ENTRY(weft_match) link; /* in a table */
		/* Its key is 0 unless it is in `by_pattern`. */
		struct weft_keyed keyed;
	};
	uint64_t tag, ignore;
	struct weft_channel *source; /* NULL: any */
	uint64_t order;
};

TAILQ_HEAD(weft_matches, weft_match);

struct weft_table {
	struct weft_matches *buckets;
	uint64_t hashed; /* the bits of a tag that count */
	unsigned int shift;
	size_t count, grow_at;
};

/* A message that has come before its receive. */
struct weft_arrival {
	struct weft_match match;
	TAILQ_ENTRY(weft_arrival) by_age;
	struct weft_header header;
	uint32_t length;
	uint32_t life; /* of its channel */
	/* Once claimed, by the peek's context.  Until then an offer is in its
	 * channel's `offered`. */
	struct weft_keyed keyed;
	struct weft_listing *listings; /* one for each index */
	char payload[];
};

TAILQ_HEAD(weft_arrivals, weft_arrival);

struct weft_pattern {
	uint64_t ignore;
	bool directed;
	size_t count; /* of posted receives */
};

/* All the kept messages, by their key under one pattern. */
struct weft_index {
	struct weft_pattern pattern;
	struct weft_multimap listings;
};

struct weft_matcher {
	struct weft_table posted;
	size_t quick_below; /* for posted.count; 0 while watched */
	uint64_t order;
	/* The receives that are not in `posted`. */
	struct weft_multimap by_pattern;
	struct weft_arrivals by_age;
	struct weft_table early;

	bool watched;
	struct weft_pattern *patterns; /* of `by_pattern` */
	size_t pattern_count, pattern_room;
	size_t index_count;
	struct weft_index indexes[WEFT_INDEXES_MAX];
};

int weft_matcher_init(struct weft_matcher *matcher);
void weft_matcher_destroy(struct weft_matcher *matcher);

WEFT_INLINE struct weft_matches *weft_table_bucket(struct weft_table *table,
						   uint64_t tag)
{
	return &table->buckets[(tag & table->hashed) * 0x9e3779b97f4a7c15 >>
			       table->shift];
}

WEFT_INLINE void weft_table_insert(struct weft_table *table,
				   struct weft_match *match)
{
	struct weft_matches *bucket = weft_table_bucket(table, match->tag);

	TAILQ_INSERT_TAIL(bucket, match, link);
	table->count++;
}

WEFT_INLINE bool weft_match_takes(const struct weft_match *receive,
				  uint64_t tag,
				  const struct weft_channel *source)
{
	return !((receive->tag ^ tag) & ~receive->ignore) &&
	       (receive->source == source || !receive->source);
}

WEFT_INLINE bool weft_matcher_hashes(const struct weft_matcher *matcher,
				     uint64_t ignore)
{
	return !(ignore & matcher->posted.hashed);
}

/* Leaves `ignore` out of the hash, if that is few enough bits. */
void weft_matcher_learn(struct weft_matcher *matcher, uint64_t ignore);

/* While it is watched, receives are posted by the general path alone. */
void weft_matcher_watch(struct weft_matcher *matcher, bool watched);

static inline bool weft_matcher_has_receives(const struct weft_matcher *matcher)
{
	return matcher->posted.count || matcher->by_pattern.count;
}

/* 0 or -FI_ENOMEM. */
int weft_matcher_post(struct weft_matcher *matcher, struct weft_match *receive);
void weft_matcher_unpost(struct weft_matcher *matcher,
			 struct weft_match *receive);
/* The oldest receive that takes the message.  It stays posted. */
struct weft_match *weft_matcher_find_receive(struct weft_matcher *matcher,
					     uint64_t tag,
					     const struct weft_channel *source);
/* Calls `visit` on every receive.  It may unpost its argument. */
void weft_matcher_visit(struct weft_matcher *matcher,
			void (*visit)(struct weft_match *receive,
				      void *context),
			void *context);

void weft_matcher_keep(struct weft_matcher *matcher,
		       struct weft_arrival *arrival);
void weft_matcher_remove(struct weft_matcher *matcher,
			 struct weft_arrival *arrival);
/* The oldest message that the receive takes.  It stays kept. */
struct weft_arrival *
weft_matcher_find_arrival(struct weft_matcher *matcher,
			  const struct weft_match *receive);

#endif
