/* Sending messages. */
#ifndef WEFT_MSG_SEND_H
#define WEFT_MSG_SEND_H

#include "ep/ep.h"

struct weft_send {
	fi_addr_t to;
	uint64_t flags; /* libfabric's, with FI_MSG or FI_TAGGED */
	uint64_t tag, data;
	void *context;
};

WEFT_INLINE unsigned int weft_send_wire_flags(uint64_t flags)
{
	return (flags & FI_TAGGED ? WEFT_WIRE_TAGGED : 0) |
	       (flags & FI_REMOTE_CQ_DATA ? WEFT_WIRE_DATA : 0);
}

WEFT_INLINE bool weft_send_needs_ack(const struct weft_peer *peer,
				     uint64_t flags)
{
	return flags & FI_DELIVERY_COMPLETE ||
	       (flags & FI_TRANSMIT_COMPLETE &&
		!weft_peer_has(peer, WEFT_TRANSPORT_SEND_DELIVERS));
}

/* Takes over the buffer, whatever the result. */
int weft_send_post(struct weft_ep *ep, const struct weft_send *send,
		   struct weft_buffer *buffer);

/* A message of coll/'s from host memory.  Unless this fails, its owner hears of
 * it, perhaps at once. */
int weft_send_collective(struct weft_peer *peer, uint64_t tag, uint64_t data,
			 const void *bytes, size_t length,
			 struct weft_owner *owner);

extern const struct weft_op_type weft_send_type;

#endif
