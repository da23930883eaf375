/*
 * Who polls.  The application does while it likes.  The service thread looks in
 * every few milliseconds, and takes over ("parks") when the application has
 * stopped or gone to sleep.  It alone sleeps on the transports.
 */
#ifndef WEFT_PROTOCOL_PROGRESS_H
#define WEFT_PROTOCOL_PROGRESS_H

#include "base/idle.h"
#include "protocol/engine.h"

int weft_progress_chores(struct weft_engine *engine, int found);

/* Whether this poll may pass over the routes after the first. */
WEFT_INLINE bool weft_progress_skips_routes(struct weft_station *station,
					    int found)
{
	if (station->polls >=
	    atomic_load_explicit(&station->next_look, memory_order_relaxed))
		return false;
	station->polls++;
	if (found)
		station->opened[0]->last_busy = station->polls;
	return true;
}

/* The application's poll.  Returns how much happened. */
WEFT_INLINE int weft_progress(struct weft_engine *engine)
{
	int found;

	atomic_store_explicit(
		&engine->polls,
		atomic_load_explicit(&engine->polls, memory_order_relaxed) + 1,
		memory_order_relaxed);
	found = engine->poll(engine->iface);
	if (likely(!engine->chores) ||
	    (engine->chores == WEFT_CHORE_ROUTES &&
	     weft_progress_skips_routes(&engine->station, found)) ||
	    (engine->chores == WEFT_CHORE_TETHERED &&
	     !atomic_load(&engine->control_due)))
		return found;
	return weft_progress_chores(engine, found);
}

/* The same with the handshakes, for a call that does not rely on the thread. */
int weft_progress_all(struct weft_engine *engine);
/* Pushes the busy channels. */
int weft_progress_push(struct weft_engine *engine);

void weft_progress_take_back(struct weft_engine *engine);

/* There is work that no descriptor will announce. */
static inline void weft_progress_unpark(struct weft_engine *engine)
{
	if (unlikely(engine->chores & WEFT_CHORE_PARKED))
		weft_progress_take_back(engine);
}

/* The caller is going to sleep, and has armed its ring or counter. */
void weft_progress_hand_over(struct weft_engine *engine);
/* Sets or clears WEFT_CHORE_TETHERED as the engine's state requires. */
void weft_progress_tether(struct weft_engine *engine);
/* weft_client.serve. */
uint64_t weft_progress_serve(struct weft_client *client, unsigned int causes);

/* One turn of a call that waits, with no lock held.  *since starts as 0. */
void weft_progress_rest(uint64_t *since, int found);

#endif
