/* Sending frames to a peer. */
#ifndef WEFT_EP_FRAME_H
#define WEFT_EP_FRAME_H

#include "ep/cells.h"

/* WEFT_DONE or WEFT_RETRY. */
WEFT_INLINE int weft_frame_send(struct weft_peer *peer,
				struct weft_header header, const void *payload,
				size_t length)
{
	if (!weft_cells_have_room(peer->conn.ring, length)) {
		/* A copy, so that the other way's need not be in memory. */
		const struct weft_header copy = {
			{header.word[0], header.word[1], header.word[2]}};

		return peer->conn.send(peer->conn.handle, &copy, payload,
				       length);
	}
	if (unlikely(
		    weft_cells_write(peer->conn.ring, header, payload, length)))
		weft_cells_announce(peer);
	return WEFT_DONE;
}

/* A payload taken from a buffer. */
struct weft_payload {
	const struct weft_wire_cq_data *cq_data; /* leads it, if not NULL */
	struct weft_buffer *buffer;
	size_t offset; /* in the buffer */
	size_t least;  /* the fewest bytes worth sending */
	size_t length; /* the most; lowered to how many were sent */
};

/* Also fails if the buffer cannot be read; nothing is sent then. */
int weft_frame_send_buffer(struct weft_peer *peer, struct weft_header header,
			   struct weft_payload *load);

/* Sends now or later, in order with others sent this way. */
void weft_frame_send_control(struct weft_peer *peer, struct weft_header header,
			     const void *payload, size_t length);
/* Sends what that has put off.  Returns how many frames went. */
int weft_frame_send_deferred(struct weft_peer *peer);
void weft_frame_discard_deferred(struct weft_peer *peer);

#endif
