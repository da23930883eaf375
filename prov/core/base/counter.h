/* A pair of counts that threads can sleep on. */
#ifndef WEFT_BASE_COUNTER_H
#define WEFT_BASE_COUNTER_H

#include "base/tally.h"
#include "base/waiter.h"

enum weft_watcher {
	WEFT_WATCHER_SLEEPER = 1 << 0,
	WEFT_WATCHER_TRIGGER = 1 << 1,
};

struct weft_counter {
	_Atomic uint64_t value, errors;
	/* A watcher sets its bit and then reads the counts; a writer changes a
	 * count and then reads this.  All four are sequentially consistent. */
	atomic_uchar watchers;
	struct weft_waiter waiter;
	struct weft_trigger_queue *triggers; /* NULL until it has had one */
	struct weft_tallies tallies;
};

/* Returns the value, with what peers have counted. */
static inline uint64_t weft_counter_collect(struct weft_counter *counter)
{
	if (unlikely(atomic_load(&counter->tallies.any)))
		weft_tallies_collect(counter, false);
	return atomic_load(&counter->value);
}

/* Call after setting a watcher's bit.  Peers report their next count. */
static inline void weft_counter_watch_peers(struct weft_counter *counter)
{
	if (unlikely(atomic_load(&counter->tallies.any)))
		weft_tallies_collect(counter, true);
}

/* The next change wakes the waiter. */
static inline void weft_counter_arm(struct weft_counter *counter)
{
	atomic_fetch_or(&counter->watchers, WEFT_WATCHER_SLEEPER);
	weft_counter_watch_peers(counter);
}

void weft_counter_alert(struct weft_counter *counter);

/* Call after changing a count. */
static inline void weft_counter_wake(struct weft_counter *counter)
{
	if (unlikely(atomic_load(&counter->watchers)))
		weft_counter_alert(counter);
}

static inline void weft_counter_add(struct weft_counter *counter,
				    uint64_t value)
{
	atomic_fetch_add(&counter->value, value);
	weft_counter_wake(counter);
}

static inline void weft_counter_set(struct weft_counter *counter,
				    uint64_t value)
{
	weft_counter_collect(counter);
	atomic_store(&counter->value, value);
	weft_counter_wake(counter);
}

/* Counts one operation, if there is a counter. */
static inline void weft_counter_tick(struct weft_counter *counter, int status)
{
	if (likely(!counter))
		return;
	atomic_fetch_add(status ? &counter->errors : &counter->value, 1);
	weft_counter_wake(counter);
}

#endif
