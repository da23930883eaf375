/*
 * A count that another process keeps in shared memory on a counter's behalf.
 *
 * The counter collects it when it is read.  Before anybody sleeps on the
 * counter, a bit in the same word asks the other process to report its next
 * addition, so no wake-up is lost.
 */
#ifndef WEFT_BASE_TALLY_H
#define WEFT_BASE_TALLY_H

#include <pthread.h>

#include "base/common.h"

enum {
	WEFT_TALLY_WANTED = 1,
	WEFT_TALLY_ONE = 2,
};

struct weft_counter;

struct weft_tally {
	struct weft_counter *counter; /* NULL unless it is attached */
	_Atomic uint64_t *word;
	uint64_t collected;
	LIST_ENTRY(weft_tally) link;
};

/* Part of a counter.  A zeroed one is empty. */
struct weft_tallies {
	atomic_bool any;
	pthread_mutex_t mutex;
	LIST_HEAD(, weft_tally) all;
	/* What has been collected since `since`, and whether that is a stream.
	 */
	uint64_t recent, since;
	bool paced;
};

/* The other process's side.  Returns whether it must report. */
WEFT_INLINE bool weft_tally_add(_Atomic uint64_t *word)
{
	return atomic_fetch_add(word, WEFT_TALLY_ONE) & WEFT_TALLY_WANTED &&
	       atomic_fetch_and(word, ~(uint64_t)WEFT_TALLY_WANTED);
}

/* Before the other process learns of the word. */
void weft_tally_attach(struct weft_tally *tally, struct weft_counter *counter,
		       _Atomic uint64_t *word);
/* Collects it for the last time, if it is attached. */
void weft_tally_detach(struct weft_tally *tally);
/* The other process has reported. */
void weft_tally_on_report(struct weft_tally *tally);

/* For counter.h.  With `watch`, asks for reports too. */
void weft_tallies_collect(struct weft_counter *counter, bool watch);

#endif
