#include "protocol/cells.h"

#include "protocol/emit.h"
#include "protocol/receive.h"
#include "protocol/use.h"

enum {
	FETCH_AHEAD = 12 /* cells */
};

/* Calls nothing, so the loops keep their state in registers. */
WEFT_INLINE void copy_out(char *to, const struct weft_cell *cell, size_t length)
{
	if (likely(length == sizeof(uint64_t)))
		memcpy(to, cell->payload, sizeof(uint64_t));
	else if (length)
		weft_copy_short(to, cell->payload, length);
}

/* How many messages fit the ring, and come before credit is due. */
WEFT_INLINE size_t room_for_messages(const struct weft_channel *channel)
{
	const struct weft_ring *ring = channel->engine->quick_rx;

	if (ring->tail >= ring->limit || channel->until_credit <= 0)
		return 0;
	return weft_min(ring->limit - ring->tail,
			(uint64_t)(channel->until_credit - 1) /
				weft_credit_cost(WEFT_CELL_PAYLOAD));
}

static WEFT_NOINLINE size_t take_messages(struct weft_channel *channel,
					  const struct weft_cell *cells,
					  size_t count, uint16_t sort)
{
	const struct weft_header like = {{sort}};
	const uint64_t kind =
		(weft_frame_flags(&like) & WEFT_WIRE_TAGGED ? FI_TAGGED
							    : FI_MSG) |
		weft_frame_data_flag(&like);
	struct weft_engine *engine = channel->engine;
	struct weft_matcher *matcher = weft_receive_matcher(engine, kind);
	struct weft_ring *ring = engine->quick_rx;
	const struct weft_cell *cell = cells, *end;
	struct weft_entry *entry;
	struct weft_matches *bucket;
	uint64_t tag = cells->header.word[1];
	size_t bytes = 0;

	count = weft_min(count, room_for_messages(channel));
	if (!count || matcher->by_pattern.count)
		return 0;
	entry = &ring->entries[ring->tail];
	bucket = weft_table_bucket(&matcher->posted, tag);
	for (end = cells + count; cell < end; cell++, entry++) {
		size_t length = weft_cell_length(cell);
		struct weft_op *op;

		__builtin_prefetch(cell + FETCH_AHEAD);
		if (unlikely(weft_frame_sort(&cell->header, 0) != sort ||
			     length > WEFT_CELL_PAYLOAD))
			break;
		if (unlikely(cell->header.word[1] != tag)) {
			tag = cell->header.word[1];
			bucket = weft_table_bucket(&matcher->posted, tag);
		}
		op = weft_receive_take_first(bucket, channel, tag, length);
		if (unlikely(!op))
			break;
		weft_fill_rx(entry, kind, op->context,
			     weft_buffer_base(&op->buffer), length, tag,
			     cell->header.word[2], channel->source);
		weft_pool_put(&engine->ops, &op->pooled);
		copy_out(entry->cq.buf, cell, length);
		bytes += length;
	}
	count = (size_t)(cell - cells);
	ring->tail += count;
	matcher->posted.count -= count;
	channel->until_credit -= (int64_t)(bytes + count * weft_credit_cost(0));
	channel->tally.receives.operations += count;
	channel->tally.receives.bytes += bytes;
	return count;
}

static WEFT_NOINLINE size_t take_writes(struct weft_channel *channel,
					const struct weft_cell *cells,
					size_t count)
{
	const struct weft_use *use = channel->engine->last_use;
	size_t taken = 0;

	for (; taken < count; taken++) {
		const struct weft_cell *cell = &cells[taken];
		const struct weft_header header = weft_cell_header(cell);
		size_t length = weft_cell_length(cell);
		char *place = weft_use_quiet_place(use, &header, length,
						   FI_REMOTE_WRITE);

		if (unlikely(!place || length > WEFT_CELL_PAYLOAD ||
			     weft_frame_sort(&header, 0) != WEFT_FRAME_WRITE))
			break;
		copy_out(place, cell, length);
	}
	if (taken)
		weft_reply_done(channel, (uint32_t)taken, 0);
	return taken;
}

size_t weft_cells_take(struct weft_channel *channel,
		       const struct weft_cell *cells, size_t count)
{
	const struct weft_header first = {{cells->header.word[0]}};

	if (channel->wary)
		return 0;
	if (weft_frame_sort(&first, WEFT_WIRE_TAGGED | WEFT_WIRE_DATA) ==
	    WEFT_FRAME_MESSAGE)
		return take_messages(channel, cells, count,
				     weft_frame_sort(&first, 0));
	if (weft_frame_sort(&first, 0) == WEFT_FRAME_WRITE)
		return take_writes(channel, cells, count);
	return 0;
}
