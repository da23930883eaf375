#include "protocol/target.h"

#include "memory/arithmetic.h"
#include "memory/layout.h"
#include "protocol/complete.h"
#include "protocol/emit.h"
#include "protocol/transfer.h"
#include "protocol/use.h"

/* A request that has passed its checks. */
struct access {
	struct weft_region *region;
	size_t offset;
};

WEFT_INLINE int check(struct weft_engine *engine, uint64_t key,
		      uint64_t address, uint64_t length, uint64_t rights,
		      struct access *access)
{
	int ret = weft_use_find(engine, key);

	if (unlikely(ret))
		return ret;
	access->region = engine->last_use->region;
	access->offset = address - access->region->bounds.start;
	return likely(weft_bounds_allow(&engine->last_use->bounds, address,
					length, rights))
		       ? 0
		       : -FI_EACCES;
}

/* A region may start at address 0. */
WEFT_INLINE char *place_of(const struct access *access)
{
	return (char *)((uintptr_t)weft_buffer_base(&access->region->memory) +
			access->offset);
}

/* For a region that is not plain. */
static int copy_slice(const struct access *access, void *bytes, size_t length,
		      bool write)
{
	struct weft_buffer slice;
	int ret, finished;

	weft_buffer_slice(&access->region->memory, access->offset, length,
			  &slice);
	ret = write ? weft_buffer_write(&slice, 0, bytes, length)
		    : weft_buffer_read(&slice, 0, bytes, length);
	finished = weft_buffer_finish(&slice);
	return ret ? ret : finished;
}

/* Tells the target's application.  `kind` is FI_RMA or FI_ATOMIC with the
 * direction that the endpoint counts. */
WEFT_INLINE void announce(struct weft_channel *channel,
			  struct weft_region *region, unsigned int flags,
			  uint64_t kind, bool modified,
			  const struct weft_wire_event *event)
{
	struct weft_engine *engine = channel->engine;

	if (event && unlikely(flags & WEFT_WIRE_DATA))
		weft_complete_rx(
			engine,
			&(struct weft_receipt){
				.cq = {.flags = kind | FI_REMOTE_CQ_DATA,
				       .len = event->length,
				       .data = event->data},
				.source = channel});
	if (!(flags & WEFT_WIRE_REPEAT))
		weft_counter_tick(modified ? region->write_counter
					   : region->read_counter,
				  0);
	if (!(flags & WEFT_WIRE_PART))
		weft_counter_tick(
			engine->counters[kind & FI_REMOTE_WRITE
						 ? WEFT_COUNT_REMOTE_WRITE
						 : WEFT_COUNT_REMOTE_READ],
			0);
}

/* Takes the event, if any, off the front of the payload. */
WEFT_INLINE bool take_event(struct weft_channel *channel,
			    struct weft_frame *frame,
			    struct weft_wire_event *event)
{
	if (likely(!(weft_frame_flags(frame->header) & WEFT_WIRE_DATA)))
		return true;
	if (frame->length < sizeof(*event)) {
		weft_channel_reject(channel, "a request without its CQ data");
		return false;
	}
	memcpy(event, frame->payload, sizeof(*event));
	frame->payload = (const char *)frame->payload + sizeof(*event);
	frame->length -= sizeof(*event);
	return weft_quota_take(channel, WEFT_NOTICES);
}

static WEFT_NOINLINE void write_generally(struct weft_channel *channel,
					  const struct weft_frame *whole)
{
	const struct weft_header *header = whole->header;
	unsigned int flags = weft_frame_flags(header);
	struct weft_wire_event event = {0};
	struct weft_frame frame = *whole;
	struct access access;
	int ret;

	if (!take_event(channel, &frame, &event))
		return;
	ret = check(
		channel->engine, header->word[1], header->word[2], frame.length,
		flags & WEFT_WIRE_OF_ATOMIC && !frame.length ? 0
							     : FI_REMOTE_WRITE,
		&access);
	if (!ret && likely(weft_buffer_is_plain(&access.region->memory)))
		weft_copy(place_of(&access), frame.payload, frame.length);
	else if (!ret)
		ret = copy_slice(&access, (void *)frame.payload, frame.length,
				 true);
	if (!ret)
		announce(channel, access.region, flags,
			 (flags & WEFT_WIRE_OF_ATOMIC ? FI_ATOMIC : FI_RMA) |
				 (flags & WEFT_WIRE_FETCH ? FI_REMOTE_READ
							  : FI_REMOTE_WRITE),
			 true, &event);
	weft_reply(channel, ret, NULL, 0);
}

void weft_target_on_write(struct weft_channel *channel,
			  const struct weft_frame *frame)
{
	char *place =
		weft_use_quiet_place(channel->engine->last_use, frame->header,
				     frame->length, FI_REMOTE_WRITE);

	if (unlikely(!place)) {
		write_generally(channel, frame);
		return;
	}
	weft_copy(place, frame->payload, frame->length);
	weft_reply_done(channel, 1, weft_frame_flags(frame->header));
}

void weft_target_on_read(struct weft_channel *channel,
			 const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	size_t length = weft_frame_id(header);
	char *bytes = channel->engine->bounce;
	struct access access;
	int ret;

	if (length > weft_min(channel->max_frame, WEFT_EAGER_MAX)) {
		weft_channel_reject(channel, "a read too long for a reply");
		return;
	}
	ret = check(channel->engine, header->word[1], header->word[2], length,
		    FI_REMOTE_READ, &access);
	if (!ret && likely(weft_buffer_is_plain(&access.region->memory)))
		bytes = place_of(&access);
	else if (!ret)
		ret = copy_slice(&access, bytes, length, false);
	weft_reply(channel, ret, bytes, length);
	if (!ret)
		announce(channel, access.region, weft_frame_flags(header),
			 FI_RMA | FI_REMOTE_READ, false, NULL);
}

/* The CPU cannot touch the memory, so a lock makes the change atomic. */
static int apply_to_device(struct weft_realm *realm,
			   const struct access *access,
			   const struct weft_update *update, size_t length)
{
	_Alignas(WEFT_ELEMENT_MAX) char values[WEFT_ATOMIC_BYTES];
	int ret;

	pthread_mutex_lock(&realm->device_atomics);
	ret = copy_slice(access, values, length, false);
	if (!ret)
		weft_apply(values, update);
	if (!ret && update->op != FI_ATOMIC_READ)
		ret = copy_slice(access, values, length, true);
	pthread_mutex_unlock(&realm->device_atomics);
	return ret;
}

/* A region from address 0 spans every kind of memory. */
static bool is_on_host(const struct access *access, size_t length)
{
	struct weft_buffer slice;

	weft_buffer_slice(&access->region->memory, access->offset, length,
			  &slice);
	weft_buffer_finish(&slice);
	return weft_buffer_is_plain(&slice);
}

static int apply(struct weft_realm *realm, const struct access *access,
		 const struct weft_update *update, size_t length)
{
	char *target = place_of(access);

	if (unlikely((uintptr_t)target &
		     (weft_type_alignment(update->type) - 1)))
		return -FI_EINVAL;
	if (unlikely(!weft_buffer_is_plain(&access->region->memory)) &&
	    !is_on_host(access, length))
		return apply_to_device(realm, access, update, length);
	if (length != 8 ||
	    (update->type != FI_UINT64 && update->type != FI_INT64) ||
	    !weft_apply_word(target, update->op, update->operand,
			     update->compare, update->result))
		weft_apply(target, update);
	return 0;
}

static WEFT_NOINLINE void apply_generally(struct weft_channel *channel,
					  const struct weft_frame *whole)
{
	const struct weft_header *header = whole->header;
	unsigned int flags = weft_frame_flags(header);
	unsigned int type = weft_frame_aux(header) & 0xff;
	unsigned int operation = weft_frame_aux(header) >> 8;
	size_t size = weft_pairing_size(type, operation);
	size_t length = size * weft_frame_id(header);
	bool fetch = flags & WEFT_WIRE_FETCH;
	size_t operands = operation == FI_ATOMIC_READ	? 0
			  : weft_op_compares(operation) ? 2
							: 1;
	struct weft_wire_event event = {0};
	struct weft_frame frame = *whole;
	struct access access;
	int ret;

	if (!take_event(channel, &frame, &event))
		return;
	if (!size || length > WEFT_ATOMIC_BYTES ||
	    frame.length != operands * length || (!operands && !fetch)) {
		weft_channel_reject(channel, "a malformed atomic");
		return;
	}
	ret = check(channel->engine, header->word[1], header->word[2], length,
		    weft_atomic_rights(operation, fetch), &access);
	if (!ret)
		ret = apply(
			channel->engine->realm, &access,
			&(struct weft_update){
				.type = type,
				.op = operation,
				.count = weft_frame_id(header),
				.operand = operands ? frame.payload : NULL,
				.compare =
					operands == 2
						? (const char *)frame.payload +
							  length
						: NULL,
				.result =
					fetch ? channel->engine->bounce : NULL},
			length);
	if (!ret)
		announce(channel, access.region, flags,
			 FI_ATOMIC | (fetch ? FI_REMOTE_READ : FI_REMOTE_WRITE),
			 operands, &event);
	weft_reply(channel, ret, channel->engine->bounce, fetch ? length : 0);
}

/* Adding to one 64-bit integer is by far the commonest. */
void weft_target_on_atomic(struct weft_channel *channel,
			   const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	unsigned int flags = weft_frame_flags(header),
		     aux = weft_frame_aux(header);
	char *place = NULL;
	uint64_t old;

	if (frame->length == sizeof(old) && weft_frame_id(header) == 1 &&
	    (aux == (FI_UINT64 | FI_SUM << 8) ||
	     aux == (FI_INT64 | FI_SUM << 8)))
		place = weft_use_quiet_place(
			channel->engine->last_use, header, sizeof(old),
			weft_atomic_rights(FI_SUM, flags & WEFT_WIRE_FETCH));
	if (!place || (uintptr_t)place % sizeof(old)) {
		apply_generally(channel, frame);
		return;
	}
	weft_apply_word(place, FI_SUM, frame->payload, NULL, &old);
	if (flags & WEFT_WIRE_FETCH)
		weft_reply(channel, 0, &old, sizeof(old));
	else
		weft_reply_done(channel, 1, flags);
}

void weft_target_forget_shape(struct weft_channel *channel)
{
	free(channel->shape);
	channel->shape = NULL;
	channel->shape_length = 0;
}

void weft_target_on_shape(struct weft_channel *channel,
			  const struct weft_frame *frame)
{
	uint64_t size = frame->header->word[1];

	if (!size) {
		weft_target_forget_shape(channel);
		return;
	}
	if (size > WEFT_ENCODING_MAX ||
	    (channel->shape && size != channel->shape_size) ||
	    frame->length > size - channel->shape_length) {
		weft_channel_reject(channel, "a malformed layout");
		return;
	}
	if (!channel->shape)
		channel->shape = malloc(size);
	if (!channel->shape) {
		weft_channel_out_of_memory(channel);
		return;
	}
	channel->shape_size = size;
	channel->shape_count = frame->header->word[2];
	weft_copy(channel->shape + channel->shape_length, frame->payload,
		  frame->length);
	channel->shape_length += frame->length;
}

/* Points the operation's buffer at the layout that came before the request. */
static int open_shaped(struct weft_op *op, uint64_t length, uint64_t rights)
{
	struct weft_channel *channel = op->channel;
	struct weft_layout *layout = NULL;
	char why[WEFT_REASON_SIZE];
	struct access access;
	uint64_t span;
	size_t bytes;
	int64_t low;
	int ret = weft_layout_decode(channel->shape, channel->shape_length,
				     &layout, why);

	if (ret)
		weft_warn("refused a peer's layout: %s", why);
	if (!ret)
		ret = weft_layout_span(layout, channel->shape_count, &low,
				       &span, &bytes);
	if (!ret && bytes != length)
		ret = -FI_EINVAL;
	if (!ret)
		ret = check(channel->engine, op->key,
			    op->address + (uint64_t)low, span, rights, &access);
	if (!ret) {
		access.offset -= (uint64_t)low;
		ret = weft_buffer_set_layout(&op->buffer, place_of(&access),
					     layout, channel->shape_count);
	}
	if (!ret)
		ret = weft_engine_classify(channel->engine, &op->buffer);
	weft_layout_drop(layout);
	return ret;
}

static int open_range(struct weft_op *op, uint64_t length, uint64_t rights)
{
	struct access access;
	int ret = check(op->channel->engine, op->key, op->address, length,
			rights, &access);

	if (!ret)
		weft_buffer_slice(&access.region->memory, access.offset, length,
				  &op->buffer);
	return ret;
}

static void serve(struct weft_op *op, const struct weft_frame *frame)
{
	struct weft_channel *channel = op->channel;

	op->use = channel->engine->last_use;
	op->use->users++;
	if (++channel->serving > WEFT_SERVING_MAX)
		weft_channel_reject(channel,
				    "more requests than any window allows");
	if (op->flags & FI_REMOTE_WRITE) {
		weft_transfer_accept(op, frame);
		return;
	}
	op->wire_flags &= ~WEFT_WIRE_DATA;
	weft_op_move(op, &channel->inflight);
	weft_transfer_offer(op, weft_frame(WEFT_FRAME_SUPPLY, 0, op->pooled.id,
					   weft_frame_id(frame->header), 0));
}

void weft_target_on_long(struct weft_channel *channel,
			 const struct weft_frame *whole)
{
	const struct weft_header *header = whole->header;
	struct weft_wire_event event = {0};
	struct weft_frame frame = *whole;
	struct weft_wire_range range;
	struct weft_op *op;
	int ret = -FI_ENOMEM;

	if (!take_event(channel, &frame, &event) ||
	    !weft_transfer_check(channel, &frame))
		return;
	weft_transfer_range(&frame, &range);
	op = weft_op_new(channel, WEFT_OP_SERVE);
	if (op) {
		op->flags = weft_frame_type(header) == WEFT_FRAME_LONG_WRITE
				    ? FI_REMOTE_WRITE
				    : FI_REMOTE_READ;
		op->wire_flags = (uint8_t)weft_frame_flags(header);
		op->key = header->word[1];
		op->address = header->word[2];
		op->event = event;
		ret = (channel->shape ? open_shaped : open_range)(
			op, range.length, op->flags);
	}
	weft_target_forget_shape(channel);
	if (!ret) {
		serve(op, &frame);
		return;
	}
	if (op)
		weft_op_free(channel->engine, op);
	weft_transfer_decline(channel, weft_frame_id(header), ret);
}

void weft_target_served(struct weft_op *op, int status)
{
	op->channel->serving--;
	if (!status)
		announce(op->channel, op->use->region, op->wire_flags,
			 FI_RMA | op->flags, op->flags & FI_REMOTE_WRITE,
			 &op->event);
}
