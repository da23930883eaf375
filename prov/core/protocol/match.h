/*
 * Pairing receives with messages.  Both wait in hash tables on the tag.  A
 * receive that ignores bits waits in a list beside its table, and the older of
 * the two candidates wins.
 *
 * MPI libraries ignore a few protocol bits in every receive, so the tables
 * learn to leave up to four bits out of the hash.
 */
#ifndef WEFT_PROTOCOL_MATCH_H
#define WEFT_PROTOCOL_MATCH_H

#include "base/common.h"

/* Part of a receive or of a message. */
struct weft_match {
	TAILQ_ENTRY(weft_match) link;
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
	void *claimant;
	char payload[];
};

TAILQ_HEAD(weft_arrivals, weft_arrival);

struct weft_matcher {
	struct weft_table posted;
	struct weft_matches wild;
	uint64_t order;
	struct weft_arrivals by_age;
	struct weft_table early;
};

int weft_matcher_init(struct weft_matcher *matcher);
void weft_matcher_destroy(struct weft_matcher *matcher);

WEFT_INLINE struct weft_matches *weft_table_bucket(struct weft_table *table,
						   uint64_t tag)
{
	return &table->buckets[(tag & table->hashed) * 0x9e3779b97f4a7c15 >>
			       table->shift];
}

WEFT_INLINE bool weft_table_has_room(const struct weft_table *table)
{
	return table->count < table->grow_at;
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

void weft_matcher_post(struct weft_matcher *matcher,
		       struct weft_match *receive);
void weft_matcher_unpost(struct weft_matcher *matcher,
			 struct weft_match *receive);
/* The oldest receive that takes the message.  It stays posted. */
struct weft_match *weft_matcher_find_receive(struct weft_matcher *matcher,
					     uint64_t tag,
					     const struct weft_channel *source);
/* Calls `visit`, which may unpost its argument, until it returns true. */
bool weft_matcher_visit(struct weft_matcher *matcher,
			bool (*visit)(struct weft_match *receive,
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
