/* How a receive context stores its posted receives and its unexpected queue.
 * msg/match.h searches them. */
#ifndef WEFT_EP_MATCH_QUEUE_H
#define WEFT_EP_MATCH_QUEUE_H

#include "base/multimap.h"

enum {
	WEFT_INDEXES_MAX = 16,
	WEFT_TAG_LOW_BITS = 63,
};

/* What a receive asks for, or what an unexpected message is. */
struct weft_match {
	union {
		TAILQ_ENTRY(weft_match) link; /* in a bucket of a weft_table */
		struct weft_keyed keyed;      /* key 0 unless in `by_pattern` */
	};
	uint64_t tag, ignore;
	struct weft_peer *source; /* NULL: any */
	uint64_t order;		  /* lower is older */
};

TAILQ_HEAD(weft_matches, weft_match);
TAILQ_HEAD(weft_unexpected_queue, weft_unexpected);

/* A hash table on the tag.  Each bucket is oldest first. */
struct weft_table {
	struct weft_matches *buckets;
	uint64_t hashed;    /* the bits of a tag that go into the hash */
	unsigned int shift; /* 64 less the log2 of the number of buckets */
	size_t count;	    /* of entries */
	size_t grow_at;	    /* the count at which the buckets double */
};

/* A class of receives, within which matching is a test of equality. */
struct weft_match_class {
	uint64_t ignore;
	bool directed; /* they name their source */
	size_t count;  /* of posted receives */
};

/* All the unexpected messages, by their key under one pattern. */
struct weft_index {
	struct weft_match_class pattern;
	struct weft_multimap index_entries;
};

/* A plain receive, which needs no operation while messages come in its order.
 */
struct weft_plain_recv {
	uint64_t tag, ignore;
	struct weft_peer *source; /* NULL: any */
	void *context, *bytes;
	size_t length;
};

/* The newest receives, in the order of posting.  See msg/fifo.h. */
struct weft_recv_fifo {
	struct weft_plain_recv *head, *tail; /* those between are posted */
	/* A call without flags posts at once while `tail` is below this: `end`,
	 * or `entries` if it may not. */
	struct weft_plain_recv *limit;
	struct weft_plain_recv *entries, *end;
};

/* The queues for tagged messages, or for untagged ones. */
struct weft_matcher {
	struct weft_recv_fifo fifo;
	struct weft_table posted;
	uint64_t order;			 /* for the next entry */
	struct weft_multimap by_pattern; /* receives that are not in `posted` */
	/* The unexpected queue: oldest first, and the same messages by tag. */
	struct weft_unexpected_queue by_age;
	struct weft_table unexpected;
	/* How many of them have each value of those bits. */
	uint32_t by_low_bits[WEFT_TAG_LOW_BITS + 1];

	bool slow_only;			   /* see weft_rx_ctx_update_fast */
	struct weft_match_class *patterns; /* those in `by_pattern` */
	size_t pattern_count, pattern_room;
	size_t index_count;
	struct weft_index indexes[WEFT_INDEXES_MAX];
};

static inline bool weft_matcher_has_receives(const struct weft_matcher *matcher)
{
	return matcher->fifo.head != matcher->fifo.tail ||
	       matcher->posted.count || matcher->by_pattern.count;
}

#endif
