#include "fabric/dispatch.h"

#include "base/log.h"
#include "coll/coll.h"
#include "ep/connected.h"
#include "ep/handshake.h"
#include "ep/native.h"
#include "ep/park.h"
#include "ep/peer_cm.h"
#include "ep/progress.h"
#include "ep/standby.h"
#include "msg/fast.h"
#include "msg/msg.h"
#include "msg/unexpected.h"
#include "rma/fast.h"
#include "rma/rkey_holder.h"
#include "rma/target.h"
#include "rndv/rndv.h"

static void on_ping(struct weft_peer *peer, const struct weft_frame *frame)
{
	weft_reply(peer, 0, NULL, 0);
}

static void (*const handlers[WEFT_FRAME_TYPES])(
	struct weft_peer *peer, const struct weft_frame *frame) = {
	[WEFT_FRAME_MESSAGE] = weft_recv_on_frame,
	[WEFT_FRAME_OPEN] = weft_connection_on_open,
	[WEFT_FRAME_BYE] = weft_connection_on_bye,
	[WEFT_FRAME_CREDIT] = weft_credit_on_frame,
	[WEFT_FRAME_WRITE] = weft_target_write_fast,
	[WEFT_FRAME_READ] = weft_target_on_read,
	[WEFT_FRAME_ATOMIC] = weft_target_atomic_fast,
	[WEFT_FRAME_PING] = on_ping,
	[WEFT_FRAME_REPLY] = weft_reply_on_frame,
	[WEFT_FRAME_RTS] = weft_recv_on_frame,
	[WEFT_FRAME_WRITE_RTS] = weft_target_on_rndv,
	[WEFT_FRAME_READ_REQ] = weft_target_on_rndv,
	[WEFT_FRAME_READ_RTS] = weft_rndv_on_frame,
	[WEFT_FRAME_CTS] = weft_rndv_on_frame,
	[WEFT_FRAME_DATA] = weft_rndv_on_frame,
	[WEFT_FRAME_PUT_DONE] = weft_rndv_on_frame,
	[WEFT_FRAME_FIN] = weft_rndv_on_frame,
	[WEFT_FRAME_LAYOUT] = weft_target_on_layout,
	[WEFT_FRAME_RKEY_REQ] = weft_rkey_on_request,
	[WEFT_FRAME_RKEY] = weft_rkey_on_answer,
	[WEFT_FRAME_RKEY_DENY] = weft_rkey_on_answer,
	[WEFT_FRAME_RKEY_REVOKE] = weft_rkey_on_revoke,
	[WEFT_FRAME_RKEY_RELEASE] = weft_rkey_on_release,
	[WEFT_FRAME_QUOTA] = weft_quota_on_frame,
	[WEFT_FRAME_CANCEL] = weft_unexpected_on_cancel,
	[WEFT_FRAME_PARK] = weft_park_on_frame,
	[WEFT_FRAME_CM] = weft_peer_on_cm_frame,
	[WEFT_FRAME_PIECE_REQ] = weft_rndv_on_frame,
	[WEFT_FRAME_PIECE] = weft_rndv_on_frame,
};

/* The frames whose sender does not wait for us.  rndv/ counts an RTS once it
 * has a receive. */
#define NO_REQUESTS                                                            \
	(1U << WEFT_FRAME_MESSAGE | 1U << WEFT_FRAME_RTS |                     \
	 1U << WEFT_FRAME_REPLY | 1U << WEFT_FRAME_CREDIT |                    \
	 1U << WEFT_FRAME_FIN | 1U << WEFT_FRAME_QUOTA | 1U << WEFT_FRAME_CM | \
	 1U << WEFT_FRAME_OPEN)

WEFT_INLINE void handle(struct weft_peer *peer, unsigned int type,
			const struct weft_frame *frame)
{
	if (!(NO_REQUESTS >> type & 1))
		weft_standby_count_request(peer->ep);
	if (type != WEFT_FRAME_MESSAGE)
		weft_nudge_note(peer);
	handlers[type](peer, frame);
}

static WEFT_NOINLINE void dispatch(struct weft_peer *peer,
				   const struct weft_header *shared,
				   const void *payload, size_t length)
{
	/* The peer may be able to write to it still. */
	const struct weft_header header = *shared;
	struct weft_frame frame = {&header, payload, length};
	unsigned int type = weft_frame_type(&header);

	if (likely(peer->conn.receiving)) {
		if (likely(type < WEFT_FRAME_TYPES && handlers[type]))
			handle(peer, type, &frame);
		else
			weft_peer_reject(peer, "a frame of unknown type");
	} else if (peer->state == WEFT_PEER_CONNECTING && peer->ep->enabled) {
		if (type == WEFT_FRAME_OPEN)
			weft_connection_on_open(peer, &frame);
		else
			weft_peer_reject(peer, "a frame before opening");
	}
}

/* Credit goes first, so that the sender need not wait for the copy. */
static WEFT_NOINLINE void copy_after_credit(struct weft_peer *peer, void *bytes,
					    const void *payload, size_t length)
{
	weft_credit_return(peer);
	weft_copy(bytes, payload, length);
}

WEFT_INLINE void copy_message(struct weft_peer *peer, void *bytes,
			      const void *payload, size_t length)
{
	if (unlikely(weft_credit_falls_due(peer, length)))
		copy_after_credit(peer, bytes, payload, length);
	else
		weft_copy(bytes, payload, length);
}

static WEFT_NOINLINE void deliver_out_of_order(struct weft_peer *peer,
					       const struct weft_header *header,
					       const void *payload,
					       size_t length, uint64_t kind)
{
	void *bytes;

	weft_fifo_spill(peer->ep, weft_recv_matcher(peer->ep, kind));
	if (weft_recv_deliver_fast(peer, kind, header, length, false, &bytes))
		copy_message(peer, bytes, payload, length);
	else
		dispatch(peer, header, payload, length);
}

WEFT_INLINE void deliver_message(struct weft_peer *peer, uint64_t kind,
				 const struct weft_header *header,
				 const void *payload, size_t length)
{
	void *bytes;

	if (likely(weft_recv_deliver_fast(peer, kind, header, length, true,
					  &bytes)))
		copy_message(peer, bytes, payload, length);
	else
		deliver_out_of_order(peer, header, payload, length, kind);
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
	uint32_t opcode = weft_frame_opcode(header, WEFT_WIRE_DATA) |
			  peer->fast.slow_mask;

	if (opcode == (WEFT_FRAME_MESSAGE | WEFT_WIRE_TAGGED << 8))
		deliver_tagged(peer, header, payload, length);
	else if (opcode == WEFT_FRAME_MESSAGE)
		deliver_untagged(peer, header, payload, length);
	else
		dispatch(peer, header, payload, length);
}

/* How many of the first cells a fast path takes as a run, which may be none. */
static size_t take_cells(struct weft_peer *peer, const struct weft_cell *cells,
			 size_t count)
{
	const struct weft_header first = {{cells->header.word[0]}};
	const uint16_t opcode = weft_frame_opcode(&first, 0);

	if (weft_peer_transport(peer)->ring)
		peer->conn.ring->unawaited = opcode == WEFT_FRAME_WRITE;
	if (!weft_fast(WEFT_FAST_CELLS) || peer->fast.slow_mask)
		return 0;
	if (weft_frame_opcode(&first, WEFT_WIRE_TAGGED | WEFT_WIRE_DATA) ==
	    WEFT_FRAME_MESSAGE)
		return weft_recv_deliver_cells(peer, cells, count, opcode);
	if (opcode != WEFT_FRAME_WRITE)
		return 0;
	weft_standby_count_request(peer->ep);
	return weft_target_write_cells(peer, cells, count);
}

static size_t deliver_cells(struct weft_peer *peer,
			    const struct weft_cell *cells, size_t count)
{
	size_t taken = 0;

	for (; taken < count; taken++) {
		size_t length;

		taken += take_cells(peer, cells + taken, count - taken);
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
	weft_progress_need_poll(weft_route_ep(route));
}

const struct weft_protocol *const weft_protocols[] = {
	&weft_msg_protocol, &weft_rma_protocol, &weft_coll_protocol, NULL};
const struct weft_protocol *const weft_connected_protocols[] = {
	&weft_msg_protocol, &weft_rma_protocol, &weft_connected_protocol, NULL};
const struct weft_protocol *const weft_shared_protocols[] = {&weft_msg_protocol,
							     NULL};

const struct weft_host weft_host = {
	.size = sizeof(weft_host),
	.deliver = deliver,
	.complete = weft_native_complete,
	.fail = weft_peer_transport_failed,
	.accept = weft_handshake_accept_direct,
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
	.interface = weft_peer_interface,
	.written = weft_target_on_written,
};
