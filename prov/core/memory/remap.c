/* The monitor takes this mutex, so nobody allocates or frees under it. */
#include "memory/remap.h"

#include <pthread.h>

struct guarded_gate {
	struct weft_gate *gate;
	bool armed; /* its holder has had a mapping since the last remap */
	LIST_ENTRY(guarded_gate) link;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, weft_remap_watch) watches;
static LIST_HEAD(, guarded_gate) gates;
static bool remapped;

static void reset(void)
{
	pthread_mutex_init(&mutex, NULL);
	LIST_INIT(&watches);
	LIST_INIT(&gates);
}

static void watch_fork(void)
{
	pthread_atfork(NULL, NULL, reset);
}

static void lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_fork);
	pthread_mutex_lock(&mutex);
}

void weft_remap_prepare(void)
{
	lock();
	pthread_mutex_unlock(&mutex);
}

static struct guarded_gate *find(const struct weft_gate *gate)
{
	struct guarded_gate *each;

	LIST_FOREACH(each, &gates, link)
		if (each->gate == gate)
			break;
	return each;
}

bool weft_remap_watch(struct weft_remap_watch *watch,
		      struct weft_interval range, struct weft_gate *gate)
{
	struct guarded_gate *spare = calloc(1, sizeof(*spare)), *known;

	if (!spare)
		return false;
	lock();
	known = find(gate);
	if (known) {
		known->armed = true;
	} else {
		*spare = (struct guarded_gate){.gate = gate, .armed = true};
		LIST_INSERT_HEAD(&gates, spare, link);
	}
	if (!watch->range.end) {
		watch->range = range;
		LIST_INSERT_HEAD(&watches, watch, link);
	}
	pthread_mutex_unlock(&mutex);
	if (known)
		free(spare);
	return true;
}

void weft_remap_unwatch(struct weft_remap_watch *watch)
{
	if (!watch->range.end)
		return;
	lock();
	LIST_REMOVE(watch, link);
	watch->range.end = 0;
	pthread_mutex_unlock(&mutex);
}

void weft_remap_forget_gate(const struct weft_gate *gate)
{
	struct guarded_gate *known;

	lock();
	known = find(gate);
	if (known)
		LIST_REMOVE(known, link);
	pthread_mutex_unlock(&mutex);
	free(known);
}

void weft_remap_hold(void)
{
	struct guarded_gate *each;

	pthread_mutex_lock(&mutex);
	remapped = false;
	LIST_FOREACH(each, &gates, link)
		if (each->armed)
			atomic_fetch_add(&each->gate->revocations,
					 WEFT_GATE_HELD);
}

void weft_remap_note(struct weft_interval range)
{
	const struct weft_remap_watch *watch;

	/* Making a second mapping of the same pages is a move of no bytes. */
	if (range.start == range.end)
		return;
	LIST_FOREACH(watch, &watches, link)
		remapped |= weft_intervals_overlap(watch->range, range);
}

void weft_remap_release(void)
{
	uint64_t change = (remapped ? WEFT_GATE_REMAP : 0) - WEFT_GATE_HELD;
	struct guarded_gate *each;

	LIST_FOREACH(each, &gates, link) {
		if (each->armed)
			atomic_fetch_add(&each->gate->revocations, change);
		each->armed &= !remapped;
	}
	pthread_mutex_unlock(&mutex);
}
