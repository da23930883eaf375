/* What the UCX transport sends.  Both sides have the same byte order. */
#ifndef WEFT_UCX_WIRE_H
#define WEFT_UCX_WIRE_H

#include <stddef.h>
#include <stdint.h>

#include <weft/transport.h>

#define UCX_WIRE_MAGIC 0x32584355U /* "UCX2" */

enum ucx_message {
	UCX_MESSAGE_FRAME,
	UCX_MESSAGE_BULK,
	UCX_MESSAGE_WORDS,
	UCX_MESSAGE_HELLO,
};

enum {
	UCX_MAX_WORKERS = 2
}; /* the first carries data, the last atomics */

enum {
	UCX_MAX_DOUBTED = 16
};

/* How many UCP endpoints have been made to a peer: see partner.c. */
struct ucx_count {
	uint64_t endpoint, made;
};

/* For each worker there follow its whole address, then its address on networks
 * alone. */
struct ucx_offer {
	uint32_t checksum; /* of all that follows */
	uint32_t magic;
	uint64_t endpoint;
	uint64_t net_namespace; /* 0 to rule out shared memory */
	uint32_t user;
	uint16_t conn;
	uint16_t workers;
	struct {
		uint16_t whole, network;
	} lengths[UCX_MAX_WORKERS];
	/* peers that may be behind */
	struct ucx_count doubted[UCX_MAX_DOUBTED];
};

_Static_assert(sizeof(struct ucx_offer) == 296, "no padding");

/* UCX's key follows, for each context that has registered the memory. */
struct ucx_packed_key {
	uint64_t memory;
	uint32_t data_offset;	/* 0: it is only exposed */
	uint32_t atomic_offset; /* 0: atomics are for the owner's CPU */
};

/* The last word is left out when zero.  UCX's headers, the rest of this one and
 * an 8-byte payload then fill exactly one cache line of its shared memory. */
struct __attribute__((packed)) ucx_frame_header {
	uint16_t conn; /* the receiver's id for the connection */
	uint16_t number;
	struct weft_header core;
};

enum {
	UCX_FRAME_HEADER_MIN =
		sizeof(struct ucx_frame_header) - sizeof(uint64_t),
};

/* A payload of one to two words, under a header that is otherwise zero.  It
 * goes as one piece, because UCX spends more on a piece than on copying it. */
struct __attribute__((packed)) ucx_words_frame {
	uint16_t conn;
	uint16_t number;
	uint32_t word0;
	uint64_t word1;
	char payload[2 * sizeof(uint64_t)];
};

enum {
	UCX_WORDS_HEADER = offsetof(struct ucx_words_frame, payload),
};

enum ucx_bulk_step {
	UCX_BULK_PUT,  /* carries the data; answered by END */
	UCX_BULK_GET,  /* answered by DATA, or by END if refused */
	UCX_BULK_DATA, /* carries the data */
	UCX_BULK_END,
	UCX_BULK_ATOMIC, /* answered by FETCHED, or by END if refused */
	UCX_BULK_FETCHED,
};

struct ucx_bulk_header {
	uint16_t conn;
	uint16_t step;
	union {
		int32_t status;
		uint32_t kind; /* of an atomic */
	};
	uint64_t transfer; /* the initiator's id for it */
	uint64_t memory;
	uint64_t address;
	uint64_t length;
	/* Only the steps of an atomic send these. */
	uint64_t value, compare;
};

static inline size_t ucx_bulk_header_size(unsigned int step)
{
	return step < UCX_BULK_ATOMIC ? offsetof(struct ucx_bulk_header, value)
				      : sizeof(struct ucx_bulk_header);
}

#endif
