/* What travels on the socket: records, each followed by `length` bytes. */
#ifndef WEFT_TCP_WIRE_H
#define WEFT_TCP_WIRE_H

#include <weft/transport.h>

enum {
	TCP_VERSION = 1, /* the whole of an offer, in 32 bits */
	TCP_MAX_FRAME = 65536,
	/* A put is cut into these, so that frames can pass it. */
	TCP_MAX_SEGMENT = 1 << 20,
};

enum tcp_record_kind {
	TCP_RECORD_FRAME = 1,
	TCP_RECORD_PUT,
};

struct tcp_record {
	uint32_t kind; /* enum tcp_record_kind */
	uint32_t length;
	union {
		struct weft_header header;
		struct {
			uint64_t memory;  /* the id that the receiver gave */
			uint64_t address; /* of the first byte, there */
		};
	};
};

_Static_assert(sizeof(struct tcp_record) == 32, "wire layout");

#endif
