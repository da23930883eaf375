#include "ep/frame.h"

#include "ep/queue.h"

enum {
	/* Far more than a peer that keeps to its windows can cause. */
	DEFERRED_MAX = 64 << 20,
	/* RTS frames have no window, but only the applications add to them. */
	DEFERRED_PER_RTS = 1024,
};

struct weft_deferred {
	STAILQ_ENTRY(weft_deferred) link;
	struct weft_header header;
	size_t length;
	char payload[];
};

int weft_frame_send_buffer(struct weft_peer *peer, struct weft_header header,
			   struct weft_payload *load)
{
	const struct weft_transport_ops *ops = weft_peer_transport(peer);
	size_t lead = load->cq_data ? sizeof(*load->cq_data) : 0;
	size_t length = lead + load->length;
	bool plain = weft_buffer_is_plain(load->buffer);
	char *room = peer->ep->bounce;
	bool in_place;
	int ret;

	if (plain && !lead && (load->least == length || !ops->reserve))
		return weft_frame_send(peer, header,
				       length ? weft_buffer_base(load->buffer) +
							load->offset
					      : NULL,
				       length);
	/* Reserved room cannot be given back, so only a stream, which can say
	 * afterwards that it failed, reads device memory straight into it. */
	in_place = ops->reserve &&
		   (plain || weft_frame_type(&header) == WEFT_FRAME_DATA);
	if (in_place)
		room = ops->reserve(peer->conn.handle, lead + load->least,
				    &length);
	else
		length = weft_min(length, WEFT_EAGER_MAX);
	if (!room)
		return WEFT_RETRY;
	if (lead)
		memcpy(room, load->cq_data, lead);
	load->length = length - lead;
	ret = weft_buffer_read(load->buffer, load->offset, room + lead,
			       load->length);
	if (in_place)
		ops->commit(peer->conn.handle, &header, ret ? 0 : length);
	return ret || in_place ? ret
			       : weft_frame_send(peer, header, room, length);
}

void weft_frame_send_control(struct weft_peer *peer, struct weft_header header,
			     const void *payload, size_t length)
{
	const struct weft_quota *offers = &peer->conn.quotas[WEFT_QUOTA_RTS];
	struct weft_deferred *frame;

	if (!peer->conn.handle || peer->state >= WEFT_PEER_DRAINING)
		return;
	if (likely(STAILQ_EMPTY(&peer->conn.deferred)) &&
	    weft_frame_send(peer, header, payload, length) == WEFT_DONE)
		return;
	peer->conn.deferred_bytes += sizeof(*frame) + length;
	if (peer->conn.deferred_bytes >
	    DEFERRED_MAX +
		    DEFERRED_PER_RTS * (offers->used + offers->arrived)) {
		weft_peer_reject(peer, "requests without reading replies");
		return;
	}
	frame = malloc(sizeof(*frame) + length);
	if (!frame) {
		weft_peer_out_of_memory(peer);
		return;
	}
	frame->header = header;
	frame->length = length;
	if (length)
		memcpy(frame->payload, payload, length);
	STAILQ_INSERT_TAIL(&peer->conn.deferred, frame, link);
	weft_peer_update_fast(peer);
	weft_peer_schedule(peer);
}

static void drop_first(struct weft_peer *peer)
{
	struct weft_deferred *frame = STAILQ_FIRST(&peer->conn.deferred);

	STAILQ_REMOVE_HEAD(&peer->conn.deferred, link);
	peer->conn.deferred_bytes -= sizeof(*frame) + frame->length;
	free(frame);
}

int weft_frame_send_deferred(struct weft_peer *peer)
{
	struct weft_deferred *frame;
	int sent = 0;

	while ((frame = STAILQ_FIRST(&peer->conn.deferred)) &&
	       weft_frame_send(peer, frame->header, frame->payload,
			       frame->length) == WEFT_DONE) {
		drop_first(peer);
		sent++;
	}
	return sent;
}

void weft_frame_discard_deferred(struct weft_peer *peer)
{
	while (!STAILQ_EMPTY(&peer->conn.deferred))
		drop_first(peer);
}
