/*
 * Whether to pack a long layout for a local peer past the cache.  That is
 * faster between cores that share no cache and slower between cores that do,
 * and the scheduler may change which it is.  So the sender times some messages
 * each way, now and then, and keeps the way that had the fastest.
 */
#ifndef WEFT_PROTOCOL_PACE_H
#define WEFT_PROTOCOL_PACE_H

#include "base/common.h"

enum {
	WEFT_PACE_MIN = 512 << 10, /* bytes in a message */
	/* Each way is timed on this many bytes, in 2 to 8 messages. */
	WEFT_PACE_TRIAL = 8 << 20,
	WEFT_PACE_CYCLE = 64, /* in trials */
};

/* It starts as zero. */
struct weft_pace {
	size_t length;		  /* of the messages that this cycle compares */
	uint64_t best[2];	  /* nanoseconds by way, or 0 */
	unsigned int turn, trial; /* in messages */
	unsigned int slow;	  /* in a row, beside their way's best */
	bool bypass;
};

/* Returns whether the next message is to bypass the cache. */
bool weft_pace_choose(struct weft_pace *pace, size_t length);
void weft_pace_record(struct weft_pace *pace, size_t length, bool bypass,
		      uint64_t nanoseconds);

#endif
