#include "ep/standby.h"

enum {
	/* Polls that end a standby, unless the thread is needed meanwhile. */
	STANDBY_POLLS = 2048,
	/* What a poll that has found something counts for. */
	FRUITFUL_POLL = 256,
};

/* Polls further apart move a long payload more slowly than the thread does. */
#define SPARSE_POLLS (4 * WEFT_US)
/* The receiver of a stream has work of its own between polls. */
#define SPARSE_FOR_A_STREAM (500 * WEFT_US)

static void set_polls_left(struct weft_ep *ep, unsigned int polls)
{
	atomic_store_explicit(&ep->standby.polls_left, polls,
			      memory_order_relaxed);
}

void weft_standby_begin(struct weft_ep *ep)
{
	set_polls_left(ep, STANDBY_POLLS);
}

void weft_standby_end(struct weft_ep *ep)
{
	set_polls_left(ep, 0);
}

bool weft_standby_outlasts_poll(struct weft_ep *ep, int found)
{
	unsigned int left = atomic_load_explicit(&ep->standby.polls_left,
						 memory_order_relaxed);

	/* One that waits for its own RMA may stop polling when that ends. */
	left -= weft_min(left, found ? FRUITFUL_POLL : !ep->tx.rma_count);
	set_polls_left(ep, left);
	return left;
}

/* A thread that shares the application's core finds requests that the
 * application was about to take.  Then that has served some since the last
 * turn. */
void weft_standby_after_turn(struct weft_ep *ep, uint32_t before)
{
	uint32_t requests = weft_standby_requests(ep);

	if (requests != before && before == ep->standby.after_turn)
		weft_standby_begin(ep);
	ep->standby.after_turn = requests;
}

/* An application whose polls are few because they are long is mostly inside. */
bool weft_standby_is_due(struct weft_ep *ep, uint64_t polls, uint64_t time)
{
	uint32_t requests = weft_standby_requests(ep);
	bool asked = requests != ep->standby.at_look;
	bool streamed = atomic_exchange(&ep->standby.streamed, false);

	ep->standby.at_look = requests;
	return (asked || streamed) &&
	       polls < time / (asked ? SPARSE_POLLS : SPARSE_FOR_A_STREAM) &&
	       !weft_lock_seems_held(&ep->lock);
}
