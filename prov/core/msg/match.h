/*
 * Pairing receives with messages.  Both wait in hash tables on the tag, whose
 * short chains serve the usual case in few instructions.  MPI libraries ignore
 * a few protocol bits in every receive, so the tables learn to leave up to four
 * bits out of the hash.
 *
 * What those tables serve badly, wide masks and long chains, goes by *pattern*:
 * the bits that a receive ignores, and whether it names its source.  Within one
 * pattern a match is an equal key.  So a message costs one look-up for each
 * pattern that is posted, and a receive one look-up in an index of the
 * unexpected messages, which is built for its pattern on first need.
 */
#ifndef WEFT_MSG_MATCH_H
#define WEFT_MSG_MATCH_H

#include "ep/match_queue.h"

enum {
	/* Entries passed over before a chain counts as long. */
	WEFT_SCAN_MAX = 64
};

/* An entry of the unexpected queue: an eager message, or a rendezvous's RTS. */
struct weft_unexpected {
	struct weft_match match; /* its source is the peer's kin */
	struct weft_peer *peer;
	TAILQ_ENTRY(weft_unexpected) by_age;
	struct weft_header header;
	uint32_t length;     /* of `payload` */
	uint32_t generation; /* its peer's, when it arrived */
	/* In rx.claimed once a peek has claimed it.  Until then an RTS is in
	 * its peer's unexpected_rts. */
	struct weft_keyed keyed;
	struct weft_index_entry *index_entries; /* one for each index */
	char payload[];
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
				  uint64_t tag, const struct weft_peer *source)
{
	return !((receive->tag ^ tag) & ~receive->ignore) &&
	       (receive->source == source || !receive->source);
}

WEFT_INLINE bool weft_matcher_hashes(const struct weft_matcher *matcher,
				     uint64_t ignore)
{
	return !(ignore & matcher->posted.hashed);
}

WEFT_INLINE bool weft_matcher_has_room(const struct weft_matcher *matcher)
{
	return matcher->posted.count < matcher->posted.grow_at;
}

/* Posts a receive that the table hashes, and has room for. */
WEFT_INLINE void weft_matcher_insert(struct weft_matcher *matcher,
				     struct weft_match *receive)
{
	receive->order = matcher->order++;
	weft_table_insert(&matcher->posted, receive);
}

/* weft_matcher_post, or false if the table would have to change for it. */
WEFT_INLINE bool weft_matcher_post_fast(struct weft_matcher *matcher,
					struct weft_match *receive)
{
	if (unlikely(!weft_matcher_hashes(matcher, receive->ignore) ||
		     !weft_matcher_has_room(matcher)))
		return false;
	weft_matcher_insert(matcher, receive);
	return true;
}

/* Leaves `ignore` out of the hash, if that is few enough bits. */
void weft_matcher_learn(struct weft_matcher *matcher, uint64_t ignore);

/* 0 or -FI_ENOMEM. */
int weft_matcher_post(struct weft_matcher *matcher, struct weft_match *receive);
void weft_matcher_unpost(struct weft_matcher *matcher,
			 struct weft_match *receive);
/* The oldest receive that takes the message.  It stays posted. */
struct weft_match *weft_matcher_find_receive(struct weft_matcher *matcher,
					     uint64_t tag,
					     const struct weft_peer *source);
/* Calls `visit` on every receive.  It may unpost its argument. */
void weft_matcher_visit(struct weft_matcher *matcher,
			void (*visit)(struct weft_match *receive,
				      void *context),
			void *context);

void weft_matcher_add_unexpected(struct weft_matcher *matcher,
				 struct weft_unexpected *msg);
void weft_matcher_remove_unexpected(struct weft_matcher *matcher,
				    struct weft_unexpected *msg);
/* If not, no unexpected message matches a receive. */
WEFT_INLINE bool weft_matcher_may_have(const struct weft_matcher *matcher,
				       uint64_t tag, uint64_t ignore)
{
	if (unlikely(ignore & WEFT_TAG_LOW_BITS))
		return matcher->unexpected.count;
	return matcher->by_low_bits[tag & WEFT_TAG_LOW_BITS];
}

/* The oldest message that the receive takes.  It stays in the queue. */
struct weft_unexpected *
weft_matcher_find_unexpected(struct weft_matcher *matcher,
			     const struct weft_match *receive);

#endif
