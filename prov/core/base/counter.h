/* A pair of counts that threads can sleep on. */
#ifndef WEFT_BASE_COUNTER_H
#define WEFT_BASE_COUNTER_H

#include "base/waiter.h"

struct weft_counter {
	_Atomic uint64_t value, errors;
	/* A sleeper sets this and then reads the counts; a writer changes a
	 * count and then reads this.  All four are sequentially consistent. */
	atomic_bool armed;
	struct weft_waiter waiter;
};

/* Call after changing a count. */
static inline void weft_counter_wake(struct weft_counter *counter)
{
	if (unlikely(atomic_load(&counter->armed)) &&
	    atomic_exchange(&counter->armed, false))
		weft_waiter_wake(&counter->waiter);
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
