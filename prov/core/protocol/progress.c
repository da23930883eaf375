#include "protocol/progress.h"

#include <sched.h>

#include "protocol/cancel.h"
#include "protocol/stall.h"

#define FIRST_TICK WEFT_MS
#define LONGEST_TICK (8 * WEFT_MS)
/* How long the thread keeps the lock, and spins where it cannot sleep. */
#define TURN (200 * WEFT_US)
#define SPIN (30 * WEFT_US)
/* How long an application must not poll to have stopped.  Two looks in quick
 * succession prove nothing: the thread may have taken its core for both. */
#define STILL (200 * WEFT_US)
/* A peer that has been quiet for this long is told what has arrived. */
#define SWEEP_INTERVAL (100 * WEFT_MS)

int weft_progress_push(struct weft_engine *engine)
{
	int moved = 0;

	/* A channel that cannot finish goes to the back, for the next poll. */
	for (size_t n = engine->busy_count; n && engine->busy_count; n--) {
		struct weft_channel *channel = TAILQ_FIRST(&engine->busy);

		TAILQ_REMOVE(&engine->busy, channel, busy_link);
		engine->busy_count--;
		channel->busy = false;
		moved += weft_channel_push(channel);
	}
	if (!engine->busy_count)
		engine->chores &= ~WEFT_CHORE_BUSY;
	return moved;
}

/* Handles sockets and timers. */
static void run_control(struct weft_engine *engine)
{
	weft_station_control(&engine->station);
	if (engine->cancel_due == WEFT_NEVER)
		return;
	if (engine->cancel_due <= weft_now())
		weft_cancel_check(engine, weft_now());
	weft_station_wake_by(&engine->station, engine->cancel_due);
}

int weft_progress_chores(struct weft_engine *engine, int found)
{
	if (unlikely(engine->chores & ~(WEFT_CHORE_BUSY | WEFT_CHORE_ROUTES))) {
		if (!engine->enabled)
			return 0;
		weft_progress_unpark(engine);
		if (engine->chores & WEFT_CHORE_COLLECTIVE)
			weft_engine_open_collective(engine);
		if (atomic_load(&engine->control_due) &&
		    atomic_exchange(&engine->control_due, false))
			run_control(engine);
		if (engine->chores & WEFT_CHORE_NOTICES)
			weft_quota_review(engine, WEFT_NOTICES, false);
	}
	if (engine->chores & WEFT_CHORE_ROUTES)
		found += weft_routes_poll_others(&engine->station, found);
	if (engine->chores & WEFT_CHORE_BUSY)
		found += weft_progress_push(engine);
	return found;
}

static int poll_everything(struct weft_engine *engine)
{
	int found = weft_routes_poll(&engine->station);

	weft_quota_review(engine, WEFT_NOTICES, false);
	return found + weft_progress_push(engine);
}

int weft_progress_all(struct weft_engine *engine)
{
	if (!engine->enabled || engine->chores & WEFT_CHORE_COLLECTIVE)
		return 0;
	weft_progress_unpark(engine);
	run_control(engine);
	return poll_everything(engine);
}

void weft_progress_hand_over(struct weft_engine *engine)
{
	atomic_store(&engine->handed_over, atomic_load(&engine->polls));
	if (engine->chores & WEFT_CHORE_PARKED)
		return;
	engine->chores |= WEFT_CHORE_PARKED;
	weft_client_kick(&engine->client);
}

void weft_progress_take_back(struct weft_engine *engine)
{
	engine->chores &= ~WEFT_CHORE_PARKED;
	weft_routes_disarm(&engine->station);
	weft_client_kick(&engine->client);
}

void weft_progress_tether(struct weft_engine *engine)
{
	bool tethered = !engine->enabled || engine->exiting ||
			engine->chores & WEFT_CHORE_COLLECTIVE;

	for (size_t i = 0; i < engine->realm->selection.count; i++)
		tethered |= !!(engine->station.routes[i].info.flags &
			       WEFT_TRANSPORT_NO_THREAD);
	engine->chores &= ~WEFT_CHORE_TETHERED;
	engine->chores |= tethered ? WEFT_CHORE_TETHERED : 0;
	/* The sockets do not tell twice of what is waiting. */
	if (!tethered && atomic_load(&engine->control_due))
		weft_station_wake_by(&engine->station, 0);
	weft_client_kick(&engine->client);
}

static uint64_t back_off(struct weft_engine *engine, bool found)
{
	engine->backoff = found || !engine->backoff
				  ? FIRST_TICK
				  : weft_min(2 * engine->backoff, LONGEST_TICK);
	return weft_now() + engine->backoff;
}

/* Messages may have arrived. */
static void plan_sweep(struct weft_engine *engine, uint64_t now)
{
	if (engine->sweep_due == WEFT_NEVER && engine->acknowledges)
		engine->sweep_due = now + SWEEP_INTERVAL;
}

static void sweep(struct weft_engine *engine, uint64_t now)
{
	engine->sweep_due = WEFT_NEVER;
	if (weft_stream_sweep(engine))
		plan_sweep(engine, now);
}

/* Polls until the transports can be slept on.  Returns when to come back. */
static uint64_t park(struct weft_engine *engine)
{
	uint64_t start = weft_now(), now = start, last_found = 0;
	int ret;

	engine->chores &= ~WEFT_CHORE_PARKED;
	for (;; now = weft_now()) {
		if (now - start > TURN)
			return last_found ? now : back_off(engine, false);
		if (poll_everything(engine) > 0) {
			last_found = now;
			plan_sweep(engine, now);
			continue;
		}
		if (engine->busy_count && now - last_found < SPIN)
			continue;
		ret = weft_routes_arm(&engine->station);
		if (!ret || (ret != WEFT_RETRY && now - last_found >= SPIN))
			break;
	}
	engine->chores |= WEFT_CHORE_PARKED;
	/* No descriptor tells that the application has read its queue. */
	if (ret || engine->busy_count || engine->chores & WEFT_CHORE_NOTICES)
		return back_off(engine, last_found);
	engine->backoff = 0;
	return WEFT_NEVER;
}

/* A sleeper must poll for itself, so wake it now and then. */
static uint64_t rouse(struct weft_engine *engine, bool control, uint64_t now)
{
	if (control)
		atomic_store(&engine->control_due, true);
	if (!(engine->chores & WEFT_CHORE_PARKED))
		return control ? now + LONGEST_TICK : engine->station.due;
	if (!control && now < engine->watched_at + LONGEST_TICK)
		return engine->watched_at + LONGEST_TICK;
	engine->watched_at = now;
	if (engine->tx)
		weft_ring_wake(engine->tx);
	if (engine->rx)
		weft_ring_wake(engine->rx);
	for (int i = 0; i < WEFT_COUNTED; i++)
		if (engine->counters[i])
			weft_counter_wake(engine->counters[i]);
	return now + LONGEST_TICK;
}

/* Returns when to look again, or 0 if the application has stopped polling. */
static uint64_t watch(struct weft_engine *engine, bool news, uint64_t now)
{
	uint64_t polls = atomic_load(&engine->polls);
	uint64_t longest = LONGEST_TICK * (engine->realm->manual ? 4 : 1);

	if (polls != engine->seen_polls)
		plan_sweep(engine, now);
	if (polls == atomic_load(&engine->handed_over)) {
		engine->seen_polls = polls;
		return 0;
	}
	if (polls == engine->seen_polls)
		return now - engine->seen_at < STILL ? now + FIRST_TICK : 0;
	engine->seen_polls = polls;
	engine->seen_at = now;
	engine->tick = news || !engine->tick
			       ? FIRST_TICK
			       : weft_min(2 * engine->tick, longest);
	return now + engine->tick;
}

uint64_t weft_progress_serve(struct weft_client *client, unsigned int causes)
{
	struct weft_engine *engine =
		weft_container(client, struct weft_engine, client);
	uint64_t now = weft_now(), due = watch(engine, causes, now);
	bool control =
		causes & WEFT_CAUSE_CONTROL || engine->station.due <= now;

	/* Polls that were quick may have become slow. */
	weft_routes_look_soon(&engine->station);
	if (due && !control && now < engine->age_due && now < engine->sweep_due)
		return weft_min(due, engine->station.due);
	weft_lock_seize(&engine->lock);
	if (now >= engine->age_due)
		weft_stall_check(engine, now);
	if (engine->chores & WEFT_CHORE_TETHERED) {
		engine->sweep_due = WEFT_NEVER;
		due = rouse(engine, control, now);
	} else {
		if (control || atomic_load(&engine->control_due)) {
			atomic_store(&engine->control_due, false);
			run_control(engine);
		}
		if (now >= engine->sweep_due)
			sweep(engine, now);
		if (!due)
			due = park(engine);
		due = weft_min(due, engine->station.due);
	}
	weft_lock_release(&engine->lock);
	return weft_min(due, weft_min(engine->age_due, engine->sweep_due));
}

void weft_progress_rest(uint64_t *since, int found)
{
	uint64_t now = weft_now();

	if (found > 0 || !*since)
		*since = now;
	else if (now - *since > 2 * WEFT_MS)
		weft_nap(weft_min((now - *since) / 16, WEFT_MS));
	else if (now - *since > 5 * WEFT_US)
		sched_yield();
}
