/*
 * Work that waits for a counter to reach a threshold.
 *
 * A counter ticks under an endpoint's lock, and the work may need another's. So
 * a tick only makes triggers ready.  They fire once the thread that ticked
 * holds no lock, if it has said that it will see to that, and otherwise on the
 * service thread.
 */
#ifndef WEFT_BASE_TRIGGER_H
#define WEFT_BASE_TRIGGER_H

#include "base/counter.h"
#include "base/multimap.h"
#include "base/service.h"

struct weft_trigger {
	/* The caller of weft_triggers_add sets these five. */
	struct weft_counter *counter;
	uint64_t threshold;
	bool counts_errors; /* towards the threshold */
	void *context;	    /* by which it is cancelled */
	/* Returns false to be called again later.  Otherwise the trigger is the
	 * callee's.  `unasked` on the service thread. */
	bool (*fire)(struct weft_trigger *trigger, bool unasked);

	bool ready;
	uint64_t order; /* lower was added earlier */
	size_t index;	/* in its heap, until it is ready */
	TAILQ_ENTRY(weft_trigger) link;
	struct weft_keyed by_context;
};

TAILQ_HEAD(weft_trigger_list, weft_trigger);

/* The triggers of one domain. */
struct weft_triggers {
	/* Held while firing, so that triggers fire in order.  It comes before
	 * an endpoint's lock. */
	pthread_mutex_t firing;
	pthread_mutex_t mutex; /* guards the rest, and comes after that lock */
	struct weft_multimap by_context;
	TAILQ_HEAD(, weft_trigger_queue) ready; /* counters with ready ones */
	struct weft_multimap started; /* for fabric/trigger.c, by context */
	/* Threads whose work may show, though it still holds its counters. */
	atomic_uint ending;
	uint64_t added;
	atomic_bool due;  /* `ready` is not empty */
	atomic_bool used; /* the service thread has the client */
	struct weft_service *service;
	struct weft_client client;
};

void weft_triggers_init(struct weft_triggers *triggers,
			struct weft_service *service);
void weft_triggers_destroy(struct weft_triggers *triggers);
/* Frees what a counter without triggers still has. */
void weft_triggers_forget(struct weft_counter *counter);

/* With no lock held.  It may have fired by the time that this returns. */
int weft_triggers_add(struct weft_triggers *triggers,
		      struct weft_trigger *trigger);
/* Moves to `taken` the triggers that `matches` accepts: the oldest with that
 * context, or with NULL all.  With no lock held. */
void weft_triggers_take(struct weft_triggers *triggers, const void *context,
			bool (*matches)(const struct weft_trigger *trigger,
					const void *argument),
			const void *argument, struct weft_trigger_list *taken);

/* A count has changed. */
void weft_triggers_check(struct weft_counter *counter);
/* What this thread makes ready between these two fires in the second, which is
 * called with no lock held. */
void weft_triggers_expect(struct weft_triggers *triggers);
void weft_triggers_run(struct weft_triggers *triggers);

#endif
