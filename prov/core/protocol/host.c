#include "protocol/host.h"

#include "protocol/arrival.h"
#include "protocol/cells.h"
#include "protocol/emit.h"
#include "protocol/grant.h"
#include "protocol/life.h"
#include "protocol/native.h"
#include "protocol/progress.h"
#include "protocol/receive.h"
#include "protocol/target.h"
#include "protocol/transfer.h"
#include "protocol/use.h"

static void on_ping(struct weft_channel *channel,
		    const struct weft_frame *frame)
{
	weft_reply(channel, 0, NULL, 0);
}

static void (*const handlers[WEFT_FRAME_TYPES])(
	struct weft_channel *channel, const struct weft_frame *frame) = {
	[WEFT_FRAME_MESSAGE] = weft_receive_on_frame,
	[WEFT_FRAME_OPEN] = weft_life_on_open,
	[WEFT_FRAME_BYE] = weft_life_on_bye,
	[WEFT_FRAME_CREDIT] = weft_credit_on_frame,
	[WEFT_FRAME_WRITE] = weft_target_on_write,
	[WEFT_FRAME_READ] = weft_target_on_read,
	[WEFT_FRAME_ATOMIC] = weft_target_on_atomic,
	[WEFT_FRAME_PING] = on_ping,
	[WEFT_FRAME_REPLY] = weft_reply_on_frame,
	[WEFT_FRAME_OFFER] = weft_receive_on_frame,
	[WEFT_FRAME_LONG_WRITE] = weft_target_on_long,
	[WEFT_FRAME_LONG_READ] = weft_target_on_long,
	[WEFT_FRAME_SUPPLY] = weft_transfer_on_frame,
	[WEFT_FRAME_CLEAR] = weft_transfer_on_frame,
	[WEFT_FRAME_DATA] = weft_transfer_on_frame,
	[WEFT_FRAME_MOVED] = weft_transfer_on_frame,
	[WEFT_FRAME_DONE] = weft_transfer_on_frame,
	[WEFT_FRAME_SHAPE] = weft_target_on_shape,
	[WEFT_FRAME_ASK] = weft_use_on_ask,
	[WEFT_FRAME_GRANT] = weft_grant_on_answer,
	[WEFT_FRAME_DENY] = weft_grant_on_answer,
	[WEFT_FRAME_REVOKE] = weft_grant_on_revoke,
	[WEFT_FRAME_RELEASED] = weft_use_on_released,
	[WEFT_FRAME_QUOTA] = weft_quota_on_frame,
	[WEFT_FRAME_CANCEL] = weft_arrival_on_cancel,
};

static WEFT_NOINLINE void dispatch(struct weft_peer *peer,
				   const struct weft_header *shared,
				   const void *payload, size_t length)
{
	struct weft_channel *channel = weft_channel_of(peer);
	/* The peer may be able to write to it still. */
	const struct weft_header header = *shared;
	struct weft_frame frame = {&header, payload, length};
	unsigned int type = weft_frame_type(&header);

	if (likely(channel->hearing)) {
		if (likely(type < WEFT_FRAME_TYPES && handlers[type]))
			handlers[type](channel, &frame);
		else
			weft_channel_reject(channel, "a frame of unknown type");
	} else if (peer->state == WEFT_PEER_MEETING &&
		   channel->engine->enabled) {
		if (type == WEFT_FRAME_OPEN)
			weft_life_on_open(channel, &frame);
		else
			weft_channel_reject(channel, "a frame before opening");
	}
}

WEFT_INLINE void deliver_message(struct weft_peer *peer, uint64_t kind,
				 const struct weft_header *header,
				 const void *payload, size_t length)
{
	void *bytes;

	if (likely(weft_receive_quickly(weft_channel_of(peer), kind, header,
					length, &bytes)))
		weft_copy(bytes, payload, length);
	else
		dispatch(peer, header, payload, length);
}

static WEFT_NOINLINE void deliver_tagged(struct weft_peer *peer,
					 const struct weft_header *header,
					 const void *payload, size_t length)
{
	deliver_message(peer, FI_TAGGED, header, payload, length);
}

static WEFT_NOINLINE void deliver_untagged(struct weft_peer *peer,
					   const struct weft_header *header,
					   const void *payload, size_t length)
{
	deliver_message(peer, FI_MSG, header, payload, length);
}

static void deliver(struct weft_peer *peer, const struct weft_header *header,
		    const void *payload, size_t length)
{
	uint32_t sort = weft_frame_sort(header, WEFT_WIRE_DATA) |
			weft_channel_of(peer)->wary;

	if (sort == (WEFT_FRAME_MESSAGE | WEFT_WIRE_TAGGED << 8))
		deliver_tagged(peer, header, payload, length);
	else if (sort == WEFT_FRAME_MESSAGE)
		deliver_untagged(peer, header, payload, length);
	else
		dispatch(peer, header, payload, length);
}

static size_t deliver_cells(struct weft_peer *peer,
			    const struct weft_cell *cells, size_t count)
{
	size_t taken = 0;

	for (; taken < count; taken++) {
		size_t length;

		taken += weft_cells_take(weft_channel_of(peer), cells + taken,
					 count - taken);
		if (taken == count)
			break;
		length = weft_cell_length(&cells[taken]);
		if (length > WEFT_CELL_PAYLOAD)
			break;
		deliver(peer, &cells[taken].header, cells[taken].payload,
			length);
	}
	return taken;
}

static void need_poll(struct weft_route *route)
{
	weft_progress_unpark(weft_engine_of(route->station));
}

const struct weft_host weft_host = {
	.size = sizeof(weft_host),
	.deliver = deliver,
	.complete = weft_native_complete,
	.fail = weft_peer_route_failed,
	.accept = weft_station_accept,
	.watch = weft_route_watch,
	.unwatch = weft_route_unwatch,
	.need_poll = need_poll,
	.doorbell = weft_peer_doorbell,
	.log = weft_log,
	.setting_text = weft_setting_text,
	.setting_number = weft_setting_number,
	.setting_switch = weft_setting_switch,
	.setting_duration = weft_setting_duration,
	.deliver_cells = deliver_cells,
	.has_hung_up = weft_peer_has_hung_up,
};
