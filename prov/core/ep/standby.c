#include "ep/standby.h"

/* What ends a standby: finds of anything that did not need the thread, or polls
 * of a spinning application.  Each time that the thread is needed restores
 * the first count, and one of the second. */
enum {
	STANDBY_FINDS = 8,
	STANDBY_SPINS = 64,
};

/* Turns of the thread after which it still agrees to a pause, once the
 * application has waited long enough for one. */
enum {
	PAUSING_TURNS = 8
};

/* Polls further apart move a long payload more slowly than the thread does. */
#define SPARSE_POLLS (4 * WEFT_US)
/* The receiver of a stream has work of its own between polls. */
#define SPARSE_FOR_A_STREAM (500 * WEFT_US)

/* Ranks that take turns on a core all seem to poll sparsely.  With 8 on two
 * cores, standby would make a 64 KiB all-to-all take 5 times as long. */
void weft_standby_begin(struct weft_ep *ep)
{
	struct weft_ep_standby *standby = &ep->standby;

	if (weft_process_is_crowded(&standby->crowding, weft_now())) {
		weft_standby_end(ep);
		return;
	}
	standby->finds_left = STANDBY_FINDS;
	standby->spins_left =
		weft_standby_is_on(ep)
			? weft_min(standby->spins_left + 1, STANDBY_SPINS)
			: STANDBY_SPINS;
	atomic_store(&standby->on, true);
}

void weft_standby_end(struct weft_ep *ep)
{
	atomic_store_explicit(&ep->standby.on, false, memory_order_relaxed);
}

bool weft_standby_outlasts_poll(struct weft_ep *ep, int found, uint64_t now)
{
	struct weft_ep_standby *standby = &ep->standby;
	bool in_vain = !found && now - standby->polled_at < SPARSE_POLLS;
	/* One that waits for its own RMA may stop polling when that ends. */
	bool spins = in_vain && !ep->tx.rma_count;

	standby->polled_at = now;
	standby->waits = in_vain && !spins ? weft_min(standby->waits + 1,
						      WEFT_POLLS_TO_PAUSE)
					   : 0;
	if (standby->waits == WEFT_POLLS_TO_PAUSE)
		standby->pausing_turns = PAUSING_TURNS;
	if (!weft_standby_is_on(ep))
		return false;
	if (spins ? --standby->spins_left : !found || --standby->finds_left)
		return true;
	weft_standby_end(ep);
	return false;
}

/* A thread that shares the application's core finds requests that the
 * application was about to take.  Then that has served some since the last
 * turn. */
void weft_standby_after_turn(struct weft_ep *ep, uint32_t before, bool found)
{
	uint32_t requests = weft_standby_requests(ep);

	if (requests != before && before == ep->standby.after_turn)
		weft_standby_begin(ep);
	else if (found && weft_standby_is_on(ep) &&
		 !atomic_exchange(&ep->standby.streamed, false) &&
		 !--ep->standby.finds_left)
		weft_standby_end(ep);
	ep->standby.after_turn = requests;
	ep->standby.may_pause = ep->standby.pausing_turns;
	ep->standby.pausing_turns -= ep->standby.may_pause;
	ep->standby.waits = 0;
}

/* An application whose polls are few because they are long is mostly inside. */
bool weft_standby_is_due(struct weft_ep *ep, uint64_t polls, uint64_t since,
			 uint64_t now)
{
	uint32_t requests = weft_standby_requests(ep);
	bool asked = requests != ep->standby.at_look;
	bool streamed = atomic_exchange(&ep->standby.streamed, false);

	ep->standby.at_look = requests;
	return (asked || streamed) &&
	       polls < (now - since) /
			       (asked ? SPARSE_POLLS : SPARSE_FOR_A_STREAM) &&
	       !weft_lock_seems_held(&ep->lock);
}
