/*
 * A transport between two endpoints of this process, whose frames wait where
 * the script can get at them.  Like a network card, it checks remote addresses
 * against what has been exposed.
 */
#ifndef FUZZ_PIPE_H
#define FUZZ_PIPE_H

#include "input.h"

struct packet {
	TAILQ_ENTRY(packet) link;
	struct weft_header header;
	size_t length;
	uint8_t payload[WEFT_FRAME_MIN];
};

TAILQ_HEAD(packets, packet);

/* Endpoints take sides 0 and 1 as they open. */
extern const struct weft_transport_ops pipe_transport;

/* The script picks the transport's abilities. */
void pipe_reset(struct input *script);
/* The frames on their way to a side. */
struct packets *pipe_inbox(int side);
/* Fails the connection at both ends, for good. */
void pipe_break(void);

#endif
