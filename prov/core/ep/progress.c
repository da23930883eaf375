#include "ep/progress.h"

#include <sched.h>

#include "ep/control.h"
#include "ep/delivery.h"
#include "ep/queue.h"
#include "ep/registration.h"
#include "ep/stall.h"
#include "ep/standby.h"

#define FIRST_TICK WEFT_MS
#define LONGEST_TICK (8 * WEFT_MS)
/* How long the thread keeps the lock, and spins where it cannot sleep. */
#define TURN (200 * WEFT_US)
#define SPIN (30 * WEFT_US)
/* How long an application must not poll to have stopped.  Two looks in fast
 * succession prove nothing: the thread may have taken its core for both. */
#define STILL (200 * WEFT_US)
/* A peer that has been quiet for this long is told what has arrived. */
#define SWEEP_INTERVAL (100 * WEFT_MS)

int weft_progress_push(struct weft_ep *ep)
{
	int moved = 0;

	/* A peer that cannot finish goes to the back, for the next poll. */
	for (size_t n = ep->tx.scheduled_count; n && ep->tx.scheduled_count;
	     n--) {
		struct weft_peer *peer = TAILQ_FIRST(&ep->tx.scheduled);

		weft_peer_unschedule(peer);
		moved += weft_queue_push(peer);
	}
	if (!ep->tx.scheduled_count)
		ep->work &= ~WEFT_WORK_SCHEDULED;
	return moved;
}

/* Handles sockets and timers. */
static void run_control(struct weft_ep *ep)
{
	weft_control_run(ep);
	if (ep->cancel.due == WEFT_NEVER)
		return;
	if (ep->cancel.due <= weft_now())
		weft_cancel_check(ep, weft_now());
	weft_control_wake_by(ep, ep->cancel.due);
}

static int run_protocols(struct weft_ep *ep)
{
	int found = 0;

	ep->work &= ~WEFT_WORK_PROTOCOLS;
	for (const struct weft_protocol *const *each = ep->protocols; *each;
	     each++)
		if ((*each)->progress)
			found += (*each)->progress(ep);
	return found;
}

static void take_back(struct weft_ep *ep)
{
	ep->work &= ~WEFT_WORK_ASYNC;
	weft_routes_disarm(&ep->routes);
	weft_client_kick(&ep->async.client);
}

void weft_progress_alert_thread(struct weft_ep *ep)
{
	if (weft_standby_is_on(ep))
		weft_client_kick(&ep->async.client);
	else
		take_back(ep);
}

static int poll_everything(struct weft_ep *ep)
{
	int found = weft_routes_poll(&ep->routes);

	weft_quota_review(ep, WEFT_QUOTA_CQ_DATA, false);
	found += weft_progress_push(ep);
	return ep->work & WEFT_WORK_PROTOCOLS ? found + run_protocols(ep)
					      : found;
}

/* Arms the transports, or disarms them for a pause.  Returns false if one has
 * work. */
static bool set_routes(struct weft_ep *ep, bool was_paused)
{
	if (!weft_standby_is_paused(ep))
		return was_paused ? weft_routes_arm(&ep->routes) != WEFT_RETRY
				  : weft_routes_rearm(&ep->routes);
	if (!was_paused)
		weft_routes_disarm(&ep->routes);
	return true;
}

/* The application's poll has cancelled the transports' sleep.  What it leaves
 * undone goes to the thread. */
static void resume_standby(struct weft_ep *ep, int found)
{
	bool was_paused = weft_standby_is_paused(ep);

	if (!weft_standby_outlasts_poll(ep, found, weft_now()))
		take_back(ep);
	else if (ep->work & (WEFT_WORK_SCHEDULED | WEFT_WORK_PROTOCOLS |
			     WEFT_WORK_CQ_DATA) ||
		 !set_routes(ep, was_paused))
		weft_client_kick(&ep->async.client);
}

int weft_progress_slow(struct weft_ep *ep, int found)
{
	if (unlikely(ep->work & ~(WEFT_WORK_SCHEDULED | WEFT_WORK_ROUTES |
				  WEFT_WORK_PROTOCOLS))) {
		if (!ep->enabled)
			return 0;
		if (ep->work & WEFT_WORK_ASYNC && !weft_standby_is_on(ep))
			take_back(ep);
		if (ep->work & WEFT_WORK_COLLECTIVE)
			weft_ep_open_collective(ep);
		if (atomic_load(&ep->async.control_ready) &&
		    atomic_exchange(&ep->async.control_ready, false))
			run_control(ep);
		if (ep->work & WEFT_WORK_CQ_DATA)
			weft_quota_review(ep, WEFT_QUOTA_CQ_DATA, false);
	}
	if (ep->work & WEFT_WORK_ROUTES)
		found += weft_routes_poll_others(&ep->routes, found);
	if (ep->work & WEFT_WORK_SCHEDULED)
		found += weft_progress_push(ep);
	if (unlikely(ep->work & WEFT_WORK_PROTOCOLS))
		found += run_protocols(ep);
	if (unlikely(ep->work & WEFT_WORK_ASYNC))
		resume_standby(ep, found);
	return found;
}

void weft_progress_for_event(struct weft_ep *ep)
{
	if (!ep->enabled || !(ep->work & WEFT_WORK_MANUAL))
		return;
	/* Nobody else would open a transport for a request that is refused. */
	if (ep->work & WEFT_WORK_COLLECTIVE && ep->connected)
		run_control(ep);
	else
		weft_progress(ep);
}

int weft_progress_all(struct weft_ep *ep)
{
	if (!ep->enabled || ep->work & WEFT_WORK_COLLECTIVE)
		return 0;
	weft_standby_end(ep);
	weft_progress_need_poll(ep);
	run_control(ep);
	return poll_everything(ep);
}

void weft_progress_hand_over(struct weft_ep *ep)
{
	atomic_store(&ep->async.handed_over, atomic_load(&ep->polls));
	if (ep->work & WEFT_WORK_ASYNC && !weft_standby_is_paused(ep))
		return;
	ep->work |= WEFT_WORK_ASYNC;
	weft_client_kick(&ep->async.client);
}

void weft_progress_update_mode(struct weft_ep *ep)
{
	bool manual =
		!ep->enabled || ep->exiting || ep->work & WEFT_WORK_COLLECTIVE;

	for (size_t i = 0; i < ep->domain->selection.count; i++)
		manual |= !!(ep->routes.all[i].info.flags &
			     WEFT_TRANSPORT_NO_THREAD);
	ep->work &= ~WEFT_WORK_MANUAL;
	ep->work |= manual ? WEFT_WORK_MANUAL : 0;
	if (manual)
		weft_standby_end(ep);
	/* The sockets do not tell twice of what is waiting. */
	if (!manual && atomic_load(&ep->async.control_ready))
		weft_control_wake_by(ep, 0);
	weft_client_kick(&ep->async.client);
}

static uint64_t back_off(struct weft_ep *ep, bool found)
{
	ep->async.backoff =
		found || !ep->async.backoff
			? FIRST_TICK
			: weft_min(2 * ep->async.backoff, LONGEST_TICK);
	return weft_now() + ep->async.backoff;
}

/* Messages may have arrived. */
static void plan_sweep(struct weft_ep *ep, uint64_t now)
{
	if (ep->async.sweep_due == WEFT_NEVER && ep->async.needs_sweep)
		ep->async.sweep_due = now + SWEEP_INTERVAL;
}

static void sweep(struct weft_ep *ep, uint64_t now)
{
	ep->async.sweep_due = WEFT_NEVER;
	if (weft_delivery_sweep(ep))
		plan_sweep(ep, now);
}

/* Polls until the transports can be slept on.  Returns when to come back. */
static uint64_t poll_async(struct weft_ep *ep, bool *found)
{
	uint64_t start = weft_now(), now = start, last_found = 0;
	int ret;

	ep->work &= ~WEFT_WORK_ASYNC;
	for (;; now = weft_now()) {
		if (now - start > TURN)
			return last_found ? now : back_off(ep, false);
		if (poll_everything(ep) > 0) {
			last_found = now;
			*found = true;
			plan_sweep(ep, now);
			continue;
		}
		if (ep->tx.scheduled_count && now - last_found < SPIN)
			continue;
		ret = weft_routes_arm(&ep->routes);
		if (!ret || (ret != WEFT_RETRY && now - last_found >= SPIN))
			break;
	}
	ep->work |= WEFT_WORK_ASYNC;
	/* No descriptor tells that the application has read its queue. */
	if (ret || ep->tx.scheduled_count || ep->work & WEFT_WORK_CQ_DATA)
		return back_off(ep, last_found);
	ep->async.backoff = 0;
	return WEFT_NEVER;
}

static uint64_t take_turn(struct weft_ep *ep)
{
	uint32_t requests = weft_standby_requests(ep);
	bool found = false;
	uint64_t due = poll_async(ep, &found);

	weft_standby_after_turn(ep, requests, found);
	/* An unfinished turn leaves the application free to end the standby. */
	if (weft_standby_is_on(ep))
		ep->work |= WEFT_WORK_ASYNC;
	return weft_standby_may_pause(ep)
		       ? weft_min(due, weft_now() + FIRST_TICK)
		       : due;
}

/* A sleeper must poll for itself, so wake it now and then. */
static uint64_t wake_sleepers(struct weft_ep *ep, bool control, uint64_t now)
{
	if (control)
		atomic_store(&ep->async.control_ready, true);
	if (!(ep->work & WEFT_WORK_ASYNC))
		return control ? now + LONGEST_TICK : ep->control_due;
	if (!control && now < ep->async.woke_at + LONGEST_TICK)
		return ep->async.woke_at + LONGEST_TICK;
	ep->async.woke_at = now;
	weft_ctx_wake(&ep->tx.base);
	weft_ctx_wake(&ep->rx.base);
	return now + LONGEST_TICK;
}

/* Returns when to look again, or 0 if the application has stopped polling.
 * Sets *sparse if it polls too seldom for its peers. */
static uint64_t watch(struct weft_ep *ep, bool news, uint64_t now, bool *sparse)
{
	uint64_t polls = atomic_load(&ep->polls);
	uint64_t longest = LONGEST_TICK * (ep->domain->manual ? 4 : 1);

	if (polls != ep->async.seen_polls)
		plan_sweep(ep, now);
	if (polls == atomic_load(&ep->async.handed_over) ||
	    weft_standby_is_on(ep)) {
		ep->async.seen_polls = polls;
		ep->async.seen_at = now;
		return 0;
	}
	if (polls == ep->async.seen_polls)
		return now - ep->async.seen_at < STILL ? now + FIRST_TICK : 0;
	*sparse = now - ep->async.seen_at >= STILL &&
		  weft_standby_is_due(ep, polls - ep->async.seen_polls,
				      ep->async.seen_at, now);
	ep->async.seen_polls = polls;
	ep->async.seen_at = now;
	ep->async.tick = news || !ep->async.tick
				 ? FIRST_TICK
				 : weft_min(2 * ep->async.tick, longest);
	return now + ep->async.tick;
}

static uint64_t serve(struct weft_ep *ep, unsigned int causes, uint64_t now)
{
	bool needed = false;
	uint64_t due = watch(ep, causes, now, &needed);
	bool control = causes & WEFT_CAUSE_CONTROL || ep->control_due <= now;

	/* Polls that were fast may have become slow. */
	weft_routes_look_soon(&ep->routes);
	if (due && !needed && !control && now < ep->async.age_due &&
	    now < ep->async.sweep_due)
		return weft_min(due, ep->control_due);
	weft_lock_seize(&ep->lock);
	if (now >= ep->async.age_due)
		weft_stall_check(ep, now);
	if (ep->work & WEFT_WORK_MANUAL) {
		ep->async.sweep_due = WEFT_NEVER;
		due = wake_sleepers(ep, control, now);
	} else {
		if (control || atomic_load(&ep->async.control_ready)) {
			atomic_store(&ep->async.control_ready, false);
			run_control(ep);
		}
		if (now >= ep->async.sweep_due)
			sweep(ep, now);
		/* While the application has the endpoint, a doorbell is a nudge
		 * if something is waiting, and otherwise just late. */
		if (due && (needed || (ep->async.rung && poll_everything(ep))))
			weft_standby_begin(ep);
		ep->async.rung = false;
		if (!due || weft_standby_is_on(ep))
			due = take_turn(ep);
		due = weft_min(due, ep->control_due);
	}
	weft_lock_release(&ep->lock);
	return weft_min(due, weft_min(ep->async.age_due, ep->async.sweep_due));
}

uint64_t weft_progress_serve(struct weft_client *client, unsigned int causes)
{
	struct weft_ep *ep =
		weft_container(client, struct weft_ep, async.client);
	uint64_t now = weft_now(), due = serve(ep, causes, now);

	return weft_min(due, weft_registrar_sweep(&ep->domain->registrar, now));
}

void weft_backoff(uint64_t *since, int found)
{
	uint64_t now = weft_now();

	if (found > 0 || !*since)
		*since = now;
	else if (now - *since > 2 * WEFT_MS)
		weft_nap(weft_min((now - *since) / 16, WEFT_MS));
	else if (now - *since > 5 * WEFT_US)
		sched_yield();
}
