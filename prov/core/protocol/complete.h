/* Telling the application how an operation ended. */
#ifndef WEFT_PROTOCOL_COMPLETE_H
#define WEFT_PROTOCOL_COMPLETE_H

#include "protocol/engine.h"

/* The flags that say what an operation was. */
#define WEFT_KIND_FLAGS                                                        \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV |         \
	 FI_READ | FI_WRITE)

WEFT_INLINE enum weft_counted weft_tx_counter(uint64_t flags)
{
	if (flags & FI_SEND)
		return WEFT_COUNT_SEND;
	return flags & FI_READ ? WEFT_COUNT_READ : WEFT_COUNT_WRITE;
}

/* Field by field: a structure built on the stack would be read back too soon.
 */
WEFT_INLINE void weft_fill_tx(struct weft_entry *entry, uint64_t kind,
			      void *context)
{
	const size_t rest = offsetof(struct fi_cq_tagged_entry, len);

	entry->cq.op_context = context;
	entry->cq.flags = kind;
	memset((char *)&entry->cq + rest, 0, sizeof(entry->cq) - rest);
	entry->source = FI_ADDR_NOTAVAIL;
	entry->error = NULL;
}

/* A send or one-sided operation has succeeded.  `kind` is a constant where
 * speed matters. */
WEFT_INLINE void weft_complete_tx(struct weft_engine *engine, uint64_t kind,
				  bool report, void *context)
{
	if (report && likely(engine->tx))
		weft_fill_tx(weft_ring_push(engine->tx), kind, context);
	weft_counter_tick(engine->counters[weft_tx_counter(kind)], 0);
}

void weft_complete_tx_error(const struct weft_op *op, int status);
/* The entry for messages that are lost and have no operation left to fail.
 * `side` is FI_SEND or FI_RECV. */
struct weft_entry weft_loss_entry(uint64_t side, int status, uint64_t count,
				  const char *text);
/* Writes it, and counts one error. */
void weft_complete_loss(struct weft_channel *channel, uint64_t side, int status,
			uint64_t count, const char *text);

/* What arrived, or did not. */
struct weft_receipt {
	struct fi_cq_tagged_entry cq;
	struct weft_channel *source; /* may be NULL */
	int status;
	size_t overflow;
};

/* Writes to the receive queue, and leaves counting to the caller. */
void weft_complete_rx(struct weft_engine *engine,
		      const struct weft_receipt *receipt);

#endif
