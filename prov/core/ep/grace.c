#include "ep/grace.h"

#include "ep/control.h"

/* Open MPI's launcher gives ranks a second between SIGTERM and SIGKILL. */
#define GRACE (1500 * WEFT_MS)

enum {
	/* A shorter FI_WEFT_TIMEOUT shortens it too. */
	TIMEOUT_IN_GRACES = 20,
	/* A program that loses more is not ending. */
	HELD_MAX = 256,
};

struct weft_held_loss {
	STAILQ_ENTRY(weft_held_loss) link;
	struct weft_cq_entry entry;
	uint64_t count;
};

static atomic_bool exiting;

/* A counter or an event queue tells of the loss at once, and the application
 * then looks for its entry. */
static bool may_wait(const struct weft_peer *peer)
{
	const struct weft_ep *ep = peer->ep;

	return (peer->error == -FI_ESHUTDOWN || peer->error == -FI_ECONNRESET ||
		peer->error == -FI_EHOSTUNREACH) &&
	       !ep->tx.base.counters[WEFT_CNTR_MSG] && !ep->connected &&
	       ep->tx.held_count < HELD_MAX;
}

void weft_grace_report(struct weft_peer *peer,
		       const struct weft_cq_entry *entry, uint64_t count)
{
	struct weft_ep *ep = peer->ep;
	struct weft_tx_ctx *tx = &ep->tx;
	struct weft_held_loss *loss =
		may_wait(peer) ? malloc(sizeof(*loss)) : NULL;

	if (!loss) {
		weft_grace_end(ep);
		tx->lost += count;
		weft_ring_push_error(tx->base.ring, entry);
		return;
	}
	*loss = (struct weft_held_loss){.entry = *entry, .count = count};
	STAILQ_INSERT_TAIL(&tx->held, loss, link);
	if (tx->held_count++)
		return;
	tx->held_until =
		weft_now() + weft_min(GRACE, ep->domain->settings.timeout /
						     TIMEOUT_IN_GRACES);
	weft_control_wake_by(ep, tx->held_until);
}

/* `ring` may be NULL. */
static uint64_t release(struct weft_tx_ctx *tx, struct weft_ring *ring)
{
	struct weft_held_loss *loss;
	uint64_t count = 0;

	while ((loss = STAILQ_FIRST(&tx->held))) {
		STAILQ_REMOVE_HEAD(&tx->held, link);
		count += loss->count;
		if (ring)
			weft_ring_push_error(ring, &loss->entry);
		else
			weft_error_free(loss->entry.error);
		free(loss);
	}
	tx->held_count = 0;
	tx->held_until = WEFT_NEVER;
	return count;
}

void weft_grace_end(struct weft_ep *ep)
{
	if (exiting && !ep->exiting)
		weft_grace_abandon(ep);
	else
		ep->tx.lost += release(&ep->tx, ep->tx.base.ring);
}

void weft_grace_abandon(struct weft_ep *ep)
{
	ep->tx.unheard += release(&ep->tx, NULL);
}

void weft_grace_note_exit(void)
{
	exiting = true;
}
