#include "ep/completion.h"

#include <inttypes.h>

#include "base/log.h"
#include "ep/addr.h"
#include "ep/grace.h"

static struct weft_error *error_with_text(int status, size_t overflow,
					  const char *text)
{
	return weft_error_new(-status, overflow, text, strlen(text) + 1);
}

static const char *peer_fault(const struct weft_peer *peer, int status)
{
	return peer && peer->error == status ? weft_peer_why(peer) : NULL;
}

void weft_complete_owned_tx(const struct weft_op *op, int status,
			    const char *text)
{
	struct weft_owner *owner = op->context;

	owner->done(owner, op->peer->ep,
		    &(struct weft_completion){.cq.flags = op->flags &
							  WEFT_KIND_FLAGS,
					      .status = status,
					      .text = text});
}

/* `lost` if it had no completion to fail. */
static void report_failure(const struct weft_op *op, int status,
			   const char *text, bool lost)
{
	struct weft_ep *ep = op->peer->ep;
	struct weft_cq_entry entry = {
		.cq = {.op_context = op->context,
		       .flags = op->flags & WEFT_KIND_FLAGS},
		.source = FI_ADDR_NOTAVAIL};

	if (!ep->tx.base.ring) {
		ep->tx.lost += lost;
		return;
	}
	entry.error = error_with_text(status, 0, text);
	if (weft_op_is_inject(op) && !op->context &&
	    status == op->peer->error) {
		weft_grace_report(op->peer, &entry, 1);
		return;
	}
	weft_grace_end(ep);
	ep->tx.lost += lost;
	weft_ring_push_error(ep->tx.base.ring, &entry);
}

void weft_complete_tx_error(const struct weft_op *op, int status,
			    const char *text)
{
	struct weft_tx_ctx *tx = &op->peer->ep->tx;
	const char *fault = peer_fault(op->peer, status);

	/* A datagram that cannot be delivered is dropped. */
	if (fault && op->peer->ep->datagram)
		status = 0;
	if (!text)
		text = fault ? fault : fi_strerror(-status);
	if (op->flags & WEFT_OWNED) {
		weft_complete_owned_tx(op, status, text);
		return;
	}
	if (!status) {
		weft_complete_tx_op(op->peer->ep, op);
		return;
	}
	report_failure(op, status, text,
		       weft_op_is_inject(op) ||
			       (fault && weft_op_is_silent_inject(op)));
	weft_counter_tick(tx->base.counters[weft_tx_counter(op->flags)],
			  status);
}

struct weft_cq_entry weft_loss_entry(uint64_t side, int status, uint64_t count,
				     const char *text)
{
	return (struct weft_cq_entry){.cq = {.flags = side, .data = count},
				      .source = FI_ADDR_NOTAVAIL,
				      .error =
					      error_with_text(status, 0, text)};
}

void weft_complete_loss(struct weft_peer *peer, uint64_t side, int status,
			uint64_t count, const char *text)
{
	struct weft_ctx *ctx =
		weft_ep_ctx(peer->ep, side == FI_SEND ? WEFT_TX : WEFT_RX);

	if (peer->ep->datagram)
		return;
	weft_warn("%s", text);
	if (ctx->ring) {
		struct weft_cq_entry entry =
			weft_loss_entry(side, status, count, text);

		if (side == FI_SEND)
			weft_grace_report(peer, &entry, count);
		else
			weft_ring_push_error(ctx->ring, &entry);
	} else if (side == FI_SEND) {
		peer->ep->tx.lost += count;
	}
	weft_counter_tick(ctx->counters[WEFT_CNTR_MSG], status);
}

void weft_complete(struct weft_ep *ep, enum weft_direction direction,
		   const struct weft_completion *completion)
{
	struct weft_ring *ring = weft_ep_ctx(ep, direction)->ring;
	struct weft_cq_entry entry = {.cq = completion->cq,
				      .source = FI_ADDR_NOTAVAIL};
	struct weft_peer *source = completion->source;

	if (!ring)
		return;
	if (source && ep->caps & FI_SOURCE &&
	    weft_peer_addr(source) != FI_ADDR_NOTAVAIL)
		entry.source = source->user_id;
	if (completion->status) {
		const char *text =
			completion->text
				? completion->text
				: peer_fault(source, completion->status);

		/* Programs read a missed peek or a cancellation into an entry
		 * whose err_data is garbage, so the code alone must tell. */
		entry.error = weft_error_new(-completion->status,
					     completion->overflow, text,
					     text ? strlen(text) + 1 : 0);
	} else if (source && source->address == FI_ADDR_NOTAVAIL &&
		   ep->caps & FI_SOURCE_ERR && entry.cq.flags & FI_RECV) {
		struct weft_name name = weft_name_of_member(&source->name, 0);
		union weft_address address;
		size_t size = weft_name_export(
			weft_format_of_name(ep->domain->format, &name), &name,
			&address);

		entry.error =
			weft_error_new(FI_EADDRNOTAVAIL, 0, &address, size);
	}
	if (entry.error)
		weft_ring_push_error(ring, &entry);
	else
		*weft_ring_push(ring) = entry;
}
