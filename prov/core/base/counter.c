#include "base/counter.h"

#include "base/trigger.h"

void weft_counter_alert(struct weft_counter *counter)
{
	unsigned int watchers = atomic_fetch_and(
		&counter->watchers, (unsigned char)~WEFT_WATCHER_SLEEPER);

	if (watchers & WEFT_WATCHER_TRIGGER)
		weft_triggers_check(counter);
	if (watchers & WEFT_WATCHER_SLEEPER)
		weft_waiter_wake(&counter->waiter);
}
