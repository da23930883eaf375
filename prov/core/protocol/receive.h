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

WEFT_INLINE struct weft_matcher *
weft_receive_matcher(struct weft_engine *engine, uint64_t flags)
{
	return &engine->matchers[!!(flags & FI_TAGGED)];
}

WEFT_INLINE struct weft_op *weft_receive_of(struct weft_match *match)
{
	return weft_container(match, struct weft_op, match);
}

/* Completes an ordinary receive from a kept message that fits it, and returns
 * WEFT_DONE.  WEFT_WAIT if none matches, and otherwise WEFT_RETRY. */
int weft_receive_take_kept(struct weft_engine *engine, uint64_t kind,
			   const struct weft_match *wanted, void *context,
			   void *bytes, size_t length);

/* Posts an ordinary receive into host memory, or returns false with nothing
 * changed.  `kind` is FI_MSG or FI_TAGGED.  Unless it `may_call`, it gives up
 * if a kept message might match, and its callers need no stack frame. */
WEFT_INLINE bool weft_receive_post_quickly(struct weft_engine *engine,
					   uint64_t kind,
					   const struct weft_receive *receive,
					   void *bytes, size_t length,
					   bool may_call)
{
	struct weft_matcher *matcher = weft_receive_matcher(engine, kind);
	struct weft_op *op = (struct weft_op *)engine->ops.free;
	struct weft_channel *source = NULL;

	if (unlikely(!op ||
		     (receive->flags & (FI_MULTI_RECV | FI_COMPLETION)) !=
			     FI_COMPLETION ||
		     weft_pointer_is_foreign(bytes) ||
		     length > WEFT_MESSAGE_MAX ||
		     !weft_matcher_hashes(matcher, receive->ignore) ||
		     matcher->posted.count >= matcher->quick_below))
		return false;
	if (!may_call && unlikely(matcher->early.count) &&
	    !TAILQ_EMPTY(weft_table_bucket(&matcher->early, receive->tag)))
		return false;
	if (receive->from != FI_ADDR_UNSPEC) {
		source = weft_engine_slot(engine, receive->from);
		if (unlikely(!source || !weft_channel_is_ready(source)))
			return false;
	}
	if (may_call && matcher->early.count) {
		int ret = weft_receive_take_kept(
			engine, kind,
			&(struct weft_match){.tag = receive->tag,
					     .ignore = receive->ignore,
					     .source = source},
			receive->context, bytes, length);

		if (ret != WEFT_WAIT)
			return ret == WEFT_DONE;
	}
	engine->ops.free = op->pooled.next;
	op->flags = FI_RECV | FI_COMPLETION | kind;
	op->context = receive->context;
	op->match.tag = receive->tag;
	op->match.ignore = receive->ignore;
	op->match.source = source;
	op->match.order = matcher->order++;
	op->quick_room = (ptrdiff_t)length;
	op->buffer.iov[0].iov_base =
		bytes; /* weft_receive_unfold does the rest */
	weft_table_insert(&matcher->posted, &op->match);
	return true;
}

/* Unlinks the oldest receive of a bucket that matches, if it is an ordinary one
 * that takes the whole message.  None may be posted by pattern. */
WEFT_INLINE struct weft_op *
weft_receive_take_first(struct weft_matches *bucket,
			const struct weft_channel *channel, uint64_t tag,
			size_t length)
{
	struct weft_match *match = TAILQ_FIRST(bucket);

	if (unlikely(!match))
		return NULL;
	if (unlikely(!weft_match_takes(match, tag, channel))) {
		int left = WEFT_SCAN_MAX;

		do {
			match = TAILQ_NEXT(match, link);
			if (!match || !left--)
				return NULL;
		} while (!weft_match_takes(match, tag, channel));
	}
	if (unlikely((ptrdiff_t)length > weft_receive_of(match)->quick_room))
		return NULL;
	TAILQ_REMOVE(bucket, match, link);
	return weft_receive_of(match);
}

/* `kind` is FI_MSG or FI_TAGGED, with FI_REMOTE_CQ_DATA if there is some. */
WEFT_INLINE void weft_fill_rx(struct weft_entry *entry, uint64_t kind,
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

WEFT_INLINE uint64_t weft_frame_data_flag(const struct weft_header *header)
{
	return weft_frame_flags(header) & WEFT_WIRE_DATA ? FI_REMOTE_CQ_DATA
							 : 0;
}

/* Completes an ordinary receive that takes the message, and returns where the
 * payload must be copied to.  Otherwise returns false with nothing changed.
 * `kind` is FI_MSG or FI_TAGGED.  It calls nothing either. */
WEFT_INLINE bool weft_receive_quickly(struct weft_channel *channel,
				      uint64_t kind,
				      const struct weft_header *header,
				      size_t length, void **bytes)
{
	struct weft_engine *engine = channel->engine;
	struct weft_matcher *matcher = weft_receive_matcher(engine, kind);
	struct weft_ring *ring = engine->quick_rx;
	uint64_t tag = header->word[1];
	int64_t until_credit =
		channel->until_credit - (int64_t)weft_credit_cost(length);
	struct weft_op *op;

	if (unlikely(matcher->by_pattern.count || until_credit <= 0 ||
		     ring->tail >= ring->limit))
		return false;
	op = weft_receive_take_first(weft_table_bucket(&matcher->posted, tag),
				     channel, tag, length);
	if (unlikely(!op))
		return false;
	channel->until_credit = until_credit;
	weft_tally(&channel->tally.receives, length);
	matcher->posted.count--;
	*bytes = weft_buffer_base(&op->buffer);
	weft_fill_rx(&ring->entries[ring->tail++],
		     kind | weft_frame_data_flag(header), op->context, *bytes,
		     length, tag, header->word[2], channel->source);
	weft_pool_put(&engine->ops, &op->pooled);
	return true;
}

/* Takes over the buffer, whatever the result.  Serves FI_PEEK, FI_CLAIM and
 * FI_DISCARD too. */
int weft_receive_post(struct weft_engine *engine,
		      const struct weft_receive *receive,
		      struct weft_buffer *buffer);
/* A posted receive as an operation that only the general path takes. */
struct weft_op *weft_receive_unfold(struct weft_match *match);
/* Ends a posted receive. */
void weft_receive_withdraw(struct weft_engine *engine, struct weft_op *op,
			   int status);
/* Has the general path post every receive, if anybody must know of them. */
void weft_receive_watch(struct weft_engine *engine);
/* A MESSAGE or an OFFER. */
void weft_receive_on_frame(struct weft_channel *channel,
			   const struct weft_frame *frame);
/* Reports a receive that is no longer posted. */
void weft_receive_report(struct weft_engine *engine, struct weft_op *op,
			 int status);
/* The same, and frees it. */
void weft_receive_finish(struct weft_engine *engine, struct weft_op *op,
			 int status);
/* Fails the receives that name a lost peer, and drops the messages whose data
 * it had not sent. */
void weft_receive_abandon(struct weft_channel *channel, int status);
/* Drops every posted receive and kept message. */
void weft_receive_clear(struct weft_engine *engine);

#endif
