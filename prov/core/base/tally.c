#include "base/tally.h"

#include "base/counter.h"

/*
 * Each look takes the word's cache line from its writer, whose next addition
 * must wait to get it back.  So during a stream of additions, looks keep an
 * interval.  They wait for their turn, and the count is never behind.
 */
#define INTERVAL (2 * WEFT_US)
enum {
	STREAM_SAMPLE = 1024,
	STREAM_RATE = 8, /* additions in an interval */
};

/* These two are under the mutex. */

static uint64_t take(struct weft_tally *tally, bool watch)
{
	uint64_t word = watch ? atomic_fetch_or(tally->word, WEFT_TALLY_WANTED)
			      : atomic_load(tally->word);
	uint64_t fresh = (word - tally->collected) / WEFT_TALLY_ONE;

	tally->collected += fresh * WEFT_TALLY_ONE;
	if (fresh)
		atomic_fetch_add(&tally->counter->value, fresh);
	return fresh;
}

static void judge_pace(struct weft_tallies *tallies, uint64_t fresh)
{
	uint64_t now;

	tallies->recent += fresh;
	if (!tallies->paced && tallies->recent < STREAM_SAMPLE)
		return;
	now = weft_now();
	tallies->paced = tallies->recent / STREAM_RATE >=
				 (now - tallies->since) / INTERVAL &&
			 tallies->recent >= STREAM_RATE;
	tallies->recent = 0;
	tallies->since = now;
}

void weft_tallies_collect(struct weft_counter *counter, bool watch)
{
	struct weft_tallies *tallies = &counter->tallies;
	struct weft_tally *tally;
	uint64_t fresh = 0;

	pthread_mutex_lock(&tallies->mutex);
	while (tallies->paced && weft_now() < tallies->since + INTERVAL)
		continue;
	LIST_FOREACH(tally, &tallies->all, link)
		fresh += take(tally, watch);
	judge_pace(tallies, fresh);
	pthread_mutex_unlock(&tallies->mutex);
	if (fresh)
		weft_counter_wake(counter);
}

/* Somebody may be asleep already, so the first addition is reported. */
void weft_tally_attach(struct weft_tally *tally, struct weft_counter *counter,
		       _Atomic uint64_t *word)
{
	struct weft_tallies *tallies = &counter->tallies;

	*tally = (struct weft_tally){.counter = counter, .word = word};
	atomic_store(word, WEFT_TALLY_WANTED);
	pthread_mutex_lock(&tallies->mutex);
	LIST_INSERT_HEAD(&tallies->all, tally, link);
	tallies->any = true;
	pthread_mutex_unlock(&tallies->mutex);
}

void weft_tally_detach(struct weft_tally *tally)
{
	struct weft_counter *counter = tally->counter;

	if (!counter)
		return;
	pthread_mutex_lock(&counter->tallies.mutex);
	take(tally, false);
	LIST_REMOVE(tally, link);
	counter->tallies.any = !LIST_EMPTY(&counter->tallies.all);
	pthread_mutex_unlock(&counter->tallies.mutex);
	tally->counter = NULL;
	weft_counter_wake(counter);
}

/* The report may have used up the request of one who has not been woken. */
void weft_tally_on_report(struct weft_tally *tally)
{
	struct weft_counter *counter = tally->counter;

	if (!counter)
		return;
	weft_tallies_collect(counter, false);
	if (atomic_load(&counter->watchers))
		weft_tallies_collect(counter, true);
}
