/* Receiving messages. */
#ifndef WEFT_PROTOCOL_RECEIVE_H
#define WEFT_PROTOCOL_RECEIVE_H

#include "protocol/complete.h"
#include "protocol/credit.h"

struct weft_receive {
	fi_addr_t from; /* FI_ADDR_UNSPEC: anybody */
	uint64_t flags; /* libfabric's, with FI_MSG or FI_TAGGED */
	uint64_t tag, ignore;
	void *context;
};

/* Marks a posted receive that weft_receive_quickly may complete. */
#define WEFT_RECEIVE_SIMPLE (UINT64_C(1) << 62)

WEFT_INLINE struct weft_matcher *
weft_receive_matcher(struct weft_engine *engine, uint64_t flags)
{
	return &engine->matchers[!!(flags & FI_TAGGED)];
}

WEFT_INLINE struct weft_op *weft_receive_of(struct weft_match *match)
{
	return weft_container(match, struct weft_op, match);
}

/* Posts an ordinary receive that nothing can match yet, or returns false with
 * nothing changed.  `kind` is FI_MSG or FI_TAGGED. */
WEFT_INLINE bool weft_receive_post_quickly(struct weft_engine *engine,
					   uint64_t kind,
					   const struct weft_receive *receive,
					   void *bytes, size_t length)
{
	struct weft_matcher *matcher = weft_receive_matcher(engine, kind);
	struct weft_op *op = (struct weft_op *)engine->ops.free;
	struct weft_channel *source = NULL;

	if (unlikely(!op || engine->exotic || weft_pointer_is_foreign(bytes) ||
		     receive->flags & FI_MULTI_RECV ||
		     !weft_matcher_hashes(matcher, receive->ignore)))
		return false;
	if (unlikely(matcher->early.count) &&
	    !TAILQ_EMPTY(weft_table_bucket(&matcher->early, receive->tag)))
		return false;
	if (receive->from != FI_ADDR_UNSPEC) {
		source = weft_engine_slot(engine, receive->from);
		if (unlikely(!source || !weft_channel_is_ready(source)))
			return false;
	}
	engine->ops.free = op->pooled.next;
	op->kind = WEFT_OP_RECEIVE;
	op->flags = receive->flags | FI_RECV | WEFT_RECEIVE_SIMPLE;
	op->context = receive->context;
	op->match.tag = receive->tag;
	op->match.ignore = receive->ignore;
	op->match.source = source;
	weft_buffer_set(&op->buffer, bytes, length);
	weft_matcher_post(matcher, &op->match);
	return true;
}

/* Delivers a message that wants no acknowledgement to the first receive in its
 * bucket, or returns false with nothing changed. */
WEFT_INLINE bool weft_receive_quickly(struct weft_channel *channel,
				      const struct weft_header *header,
				      const void *payload, size_t length)
{
	struct weft_engine *engine = channel->engine;
	unsigned int flags = weft_frame_flags(header);
	struct weft_matcher *matcher =
		&engine->matchers[flags & WEFT_WIRE_TAGGED];
	uint64_t tag = header->word[1];
	struct weft_matches *bucket = weft_table_bucket(&matcher->posted, tag);
	struct weft_match *match = TAILQ_FIRST(bucket);
	struct weft_op *op;

	if (unlikely(!match || !weft_match_takes(match, tag, channel) ||
		     !TAILQ_EMPTY(&matcher->wild)))
		return false;
	op = weft_receive_of(match);
	if (unlikely(!(op->flags & WEFT_RECEIVE_SIMPLE) ||
		     length > op->buffer.length || !engine->rx ||
		     (channel->address == FI_ADDR_NOTAVAIL &&
		      engine->caps & FI_SOURCE)))
		return false;
	TAILQ_REMOVE(bucket, match, link);
	matcher->posted.count--;
	if (likely(op->flags & FI_COMPLETION))
		*weft_ring_push(engine->rx) = (struct weft_entry){
			.cq = {.op_context = op->context,
			       .flags = (op->flags & WEFT_KIND_FLAGS) |
					(flags & WEFT_WIRE_DATA
						 ? FI_REMOTE_CQ_DATA
						 : 0),
			       .len = length,
			       .buf = weft_buffer_base(&op->buffer),
			       .data = header->word[2],
			       .tag = tag},
			.source = channel->address};
	weft_pool_put(&engine->ops, &op->pooled);
	weft_tally(&channel->tally.receives, length);
	weft_copy(weft_buffer_base(&op->buffer), payload, length);
	weft_counter_tick(engine->counters[WEFT_COUNT_RECV], 0);
	weft_credit_pass(channel, length);
	return true;
}

/* Takes over the buffer, whatever the result.  Serves FI_PEEK, FI_CLAIM and
 * FI_DISCARD too. */
int weft_receive_post(struct weft_engine *engine,
		      const struct weft_receive *receive,
		      struct weft_buffer *buffer);
void weft_receive_cancel(struct weft_engine *engine, void *context);
/* A MESSAGE or an OFFER. */
void weft_receive_on_frame(struct weft_channel *channel,
			   const struct weft_frame *frame);
/* Reports a receive that is no longer posted, and frees it. */
void weft_receive_finish(struct weft_engine *engine, struct weft_op *op,
			 int status);
/* Fails the receives that name a lost peer, and drops the messages whose data
 * it had not sent. */
void weft_receive_abandon(struct weft_channel *channel, int status);
/* Drops every posted receive and kept message. */
void weft_receive_clear(struct weft_engine *engine);

#endif
