/* Telling the application how an operation ended. */
#ifndef WEFT_EP_COMPLETION_H
#define WEFT_EP_COMPLETION_H

#include "ep/ep.h"

/* The flags that say what an operation was. */
#define WEFT_KIND_FLAGS                                                        \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV |         \
	 FI_READ | FI_WRITE)

WEFT_INLINE enum weft_cntr_kind weft_tx_counter(uint64_t flags)
{
	if (flags & FI_SEND)
		return WEFT_CNTR_MSG;
	return flags & FI_READ ? WEFT_CNTR_READ : WEFT_CNTR_WRITE;
}

/* Field by field: a structure built on the stack would be read back too soon.
 */
WEFT_INLINE void weft_fill_tx(struct weft_cq_entry *entry, uint64_t kind,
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
WEFT_INLINE void weft_complete_tx(struct weft_ep *ep, uint64_t kind,
				  bool report, void *context)
{
	if (report && likely(ep->tx.base.ring))
		weft_fill_tx(weft_ring_push(ep->tx.base.ring), kind, context);
	weft_counter_tick(ep->tx.base.counters[weft_tx_counter(kind)], 0);
}

WEFT_INLINE void weft_complete_tx_op(struct weft_ep *ep,
				     const struct weft_op *op)
{
	weft_complete_tx(ep, op->flags & WEFT_KIND_FLAGS,
			 op->flags & FI_COMPLETION, op->context);
}

/* `text` is the cause, or NULL if it is the peer's failure or the code says
 * all. */
void weft_complete_tx_error(const struct weft_op *op, int status,
			    const char *text);
/* The entry for messages that are lost and have no operation left to fail.
 * `side` is FI_SEND or FI_RECV. */
struct weft_cq_entry weft_loss_entry(uint64_t side, int status, uint64_t count,
				     const char *text);
/* Writes it, and counts one error. */
void weft_complete_loss(struct weft_peer *peer, uint64_t side, int status,
			uint64_t count, const char *text);

/* A completion, or an error in its place. */
struct weft_completion {
	struct fi_cq_tagged_entry cq;
	struct weft_peer *source; /* may be NULL */
	int status;		  /* 0 or negative */
	size_t overflow;	  /* bytes cut off the message */
	const char
		*text; /* an error's cause, if it is not the source's failure */
};

/* Writes to that direction's queue, and leaves counting to the caller. */
void weft_complete(struct weft_ep *ep, enum weft_direction direction,
		   const struct weft_completion *completion);

static inline void weft_complete_rx(struct weft_ep *ep,
				    const struct weft_completion *completion)
{
	weft_complete(ep, WEFT_RX, completion);
}

/* For an operation with WEFT_OWNED. */
void weft_complete_owned_tx(const struct weft_op *op, int status,
			    const char *text);

/* `kind` is FI_MSG or FI_TAGGED, with FI_REMOTE_CQ_DATA if there is some. */
WEFT_INLINE void weft_fill_rx(struct weft_cq_entry *entry, uint64_t kind,
			      void *context, void *bytes, size_t length,
			      uint64_t tag, uint64_t data, fi_addr_t source)
{
	entry->cq.op_context = context;
	entry->cq.flags = FI_RECV | kind;
	entry->cq.len = length;
	entry->cq.buf = bytes;
	entry->cq.data = data;
	entry->cq.tag = tag;
	entry->source = source;
	entry->error = NULL;
}

#endif
