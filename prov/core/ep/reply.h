/* Requests, which the peer answers in order, and their replies. */
#ifndef WEFT_EP_REPLY_H
#define WEFT_EP_REPLY_H

#include "ep/queue.h"

enum {
	/* The most replies, and bytes in them, that may be due from one peer.
	 */
	WEFT_AWAITING_MAX = 1024,
	WEFT_AWAITING_BYTES = 1 << 20,
};

/* Whether another request, with a reply of `bytes`, may be sent. */
WEFT_INLINE bool weft_reply_has_room(const struct weft_peer *peer, size_t bytes)
{
	return peer->awaiting_count < WEFT_AWAITING_MAX &&
	       peer->awaiting_bytes + bytes <= WEFT_AWAITING_BYTES;
}

/* The request has been sent.  A reply's payload goes into op->buffer. */
void weft_reply_await(struct weft_op *op, enum weft_via via);

void weft_reply_on_frame(struct weft_peer *peer,
			 const struct weft_frame *frame);

/* Answers the request being delivered.  Plain successes are gathered until the
 * end of the poll. */
void weft_reply(struct weft_peer *peer, int status, const void *payload,
		size_t length);

void weft_reply_flush(struct weft_peer *peer);

/* The same for successes.  With WEFT_WIRE_ACK, the peer waits for nothing else.
 */
WEFT_INLINE void weft_reply_done(struct weft_peer *peer, uint32_t count,
				 unsigned int flags)
{
	peer->conn.replies_owed += count;
	if (flags & WEFT_WIRE_ACK)
		weft_reply_flush(peer);
	else if (!peer->scheduled)
		weft_peer_schedule(peer);
}

#endif
