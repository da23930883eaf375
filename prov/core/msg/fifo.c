#include "msg/fifo.h"

#include "ep/completion.h"
#include "msg/fast.h"

enum {
	FIRST_CAPACITY = 16,
	/* It bounds the time that one spill takes. */
	MOST_CAPACITY = 1024,
};

static void move_to(struct weft_recv_fifo *fifo,
		    struct weft_plain_recv *entries, size_t capacity)
{
	size_t count = (size_t)(fifo->tail - fifo->head);

	if (count)
		memmove(entries, fifo->head, count * sizeof(*entries));
	if (entries != fifo->entries)
		free(fifo->entries);
	*fifo = (struct weft_recv_fifo){.head = entries,
					.tail = entries + count,
					.entries = entries,
					.end = entries + capacity};
}

bool weft_fifo_make_room(struct weft_ep *ep, struct weft_matcher *matcher)
{
	struct weft_recv_fifo *fifo = &matcher->fifo;
	size_t capacity = (size_t)(fifo->end - fifo->entries);
	struct weft_plain_recv *grown;

	if ((size_t)(fifo->tail - fifo->head) < capacity / 2) {
		move_to(fifo, fifo->entries, capacity);
	} else if (capacity == MOST_CAPACITY) {
		weft_fifo_spill(ep, matcher);
	} else {
		capacity = weft_max(2 * capacity, FIRST_CAPACITY);
		grown = calloc(capacity, sizeof(*grown));
		if (!grown)
			return false;
		move_to(fifo, grown, capacity);
	}
	weft_rx_ctx_update_fast(ep);
	return true;
}

static bool post(struct weft_ep *ep, struct weft_matcher *matcher,
		 uint64_t flags, const struct weft_plain_recv *receive)
{
	struct weft_op *op = weft_pool_get(&ep->rx.base.ops);
	struct weft_match *match;

	if (unlikely(!op))
		return false;
	weft_recv_set_plain(op, flags | FI_COMPLETION, receive);
	match = &op->recv.match;
	if (likely(weft_matcher_post_fast(matcher, match)))
		return true;
	weft_matcher_learn(matcher, match->ignore);
	if (!weft_matcher_post(matcher, match))
		return true;
	weft_pool_put(&ep->rx.base.ops, &op->pooled);
	return false;
}

static WEFT_NOINLINE void
report_no_memory(struct weft_ep *ep, uint64_t flags,
		 const struct weft_plain_recv *receive)
{
	weft_complete_rx(ep, &(struct weft_completion){
				     .cq = {.op_context = receive->context,
					    .flags = flags,
					    .buf = receive->bytes,
					    .tag = receive->tag},
				     .status = -FI_ENOMEM});
	weft_counter_tick(ep->rx.base.counters[WEFT_CNTR_MSG], -FI_ENOMEM);
}

void weft_fifo_spill_slow(struct weft_ep *ep, struct weft_matcher *matcher)
{
	struct weft_recv_fifo *fifo = &matcher->fifo;
	const struct weft_plain_recv *receive = fifo->head, *end = fifo->tail;
	uint64_t flags = FI_RECV | (matcher == weft_recv_matcher(ep, FI_TAGGED)
					    ? FI_TAGGED
					    : FI_MSG);

	weft_fifo_advance(fifo, fifo->tail);
	for (; receive < end; receive++)
		if (unlikely(!post(ep, matcher, flags, receive)))
			report_no_memory(ep, flags, receive);
}

void weft_fifo_spill_all(struct weft_ep *ep)
{
	weft_fifo_spill(ep, weft_recv_matcher(ep, FI_MSG));
	weft_fifo_spill(ep, weft_recv_matcher(ep, FI_TAGGED));
}
