#include "protocol/complete.h"

#include <inttypes.h>

static struct weft_error *error_with_text(int status, size_t overflow,
					  const char *text)
{
	return weft_error_new(-status, overflow, text, strlen(text) + 1);
}

static const char *peer_fault(const struct weft_channel *channel, int status)
{
	return channel && channel->peer.error == status
		       ? weft_peer_why(&channel->peer)
		       : NULL;
}

static const char *refusal(const struct weft_op *op, int status)
{
	if (op->flags & FI_SEND)
		return fi_strerror(-status);
	if (status == -FI_ENOKEY)
		return "the target has no region with that key";
	if (status == -FI_EACCES)
		return "the access is outside the region or beyond its rights";
	if (status == -FI_EINVAL && op->flags & FI_ATOMIC)
		return "the target is not aligned for the datatype";
	return fi_strerror(-status);
}

void weft_complete_tx_error(const struct weft_op *op, int status)
{
	struct weft_engine *engine = op->channel->engine;
	const char *text = peer_fault(op->channel, status);
	char why[WEFT_REASON_SIZE];

	engine->lost +=
		weft_op_is_inject(op) || (text && weft_op_is_silent_inject(op));
	if (!text && !(op->flags & FI_SEND) && status != -FI_ECANCELED) {
		weft_explain(why, 0, "key 0x%" PRIx64, op->key);
		/* A run of injects keeps only the first one's address. */
		if (!op->merged)
			weft_append(why, sizeof(why), ", address 0x%" PRIx64,
				    op->address);
		weft_append(why, sizeof(why), ": %s", refusal(op, status));
		weft_warn("%s", why);
		text = why;
	}
	if (engine->tx)
		weft_ring_push_error(
			engine->tx,
			&(struct weft_entry){
				.cq = {.op_context = op->context,
				       .flags = op->flags & WEFT_KIND_FLAGS},
				.source = FI_ADDR_NOTAVAIL,
				.error = error_with_text(
					status, 0,
					text ? text : refusal(op, status))});
	weft_counter_tick(engine->counters[weft_tx_counter(op->flags)], status);
}

struct weft_entry weft_loss_entry(uint64_t side, int status, uint64_t count,
				  const char *text)
{
	return (struct weft_entry){.cq = {.flags = side, .data = count},
				   .source = FI_ADDR_NOTAVAIL,
				   .error = error_with_text(status, 0, text)};
}

void weft_complete_loss(struct weft_channel *channel, uint64_t side, int status,
			uint64_t count, const char *text)
{
	struct weft_engine *engine = channel->engine;
	struct weft_ring *ring = side == FI_SEND ? engine->tx : engine->rx;

	weft_warn("%s", text);
	if (side == FI_SEND)
		engine->lost += count;
	if (ring) {
		struct weft_entry entry =
			weft_loss_entry(side, status, count, text);

		weft_ring_push_error(ring, &entry);
	}
	weft_counter_tick(engine->counters[side == FI_SEND ? WEFT_COUNT_SEND
							   : WEFT_COUNT_RECV],
			  status);
}

void weft_complete_rx(struct weft_engine *engine,
		      const struct weft_receipt *receipt)
{
	struct weft_entry entry = {.cq = receipt->cq,
				   .source = FI_ADDR_NOTAVAIL};
	struct weft_channel *source = receipt->source;

	if (!engine->rx)
		return;
	if (source && engine->caps & FI_SOURCE)
		entry.source = weft_engine_address(source);
	if (receipt->status) {
		const char *text = peer_fault(source, receipt->status);

		/* Programs read a missed peek or a cancellation into an entry
		 * whose err_data is garbage, so the code alone must tell. */
		entry.error =
			weft_error_new(-receipt->status, receipt->overflow,
				       text, text ? strlen(text) + 1 : 0);
	} else if (source && entry.source == FI_ADDR_NOTAVAIL &&
		   engine->caps & FI_SOURCE_ERR && entry.cq.flags & FI_RECV) {
		union weft_address address;
		size_t size = weft_name_export(engine->format,
					       &source->peer.name, &address);

		entry.error =
			weft_error_new(FI_EADDRNOTAVAIL, 0, &address, size);
	}
	if (entry.error)
		weft_ring_push_error(engine->rx, &entry);
	else
		*weft_ring_push(engine->rx) = entry;
}
