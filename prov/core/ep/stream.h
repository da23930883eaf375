/*
 * The messages between two endpoints, numbered across connections, so that both
 * sides learn of any that are lost.  Nothing is sent again.
 *
 * No frame carries its number: each side counts.  The receiver's count goes
 * back with credit, when traffic pauses, and in its BYE.  When a connection
 * ends, the sender reports what is not acknowledged.  Its own count goes in its
 * BYE and opens the next connection, and the receiver reports what is missing
 * before it takes another message.
 *
 * A stream knows nothing of connections.  delivery.h joins the two.
 */
#ifndef WEFT_EP_STREAM_H
#define WEFT_EP_STREAM_H

#include "cm/cm_msg.h"
#include "ep/wire.h"

/* The counts are of messages since the two endpoints first connected. */
struct weft_stream {
	uint64_t sent, received;

	/* Each of these covers the first so many of `sent`. */
	uint64_t acknowledged; /* by the peer */
	uint64_t reported;     /* as lost, where they were not acknowledged */
	uint64_t transmitted;  /* have left this process */
	uint64_t safe;	       /* will arrive even if this process dies */
	uint64_t pinged;       /* went before the last ping */

	uint64_t ack_sent; /* `received`, as last sent to the peer */
	uint64_t swept;	   /* `received` at the last weft_delivery_sweep */
	uint64_t dropped;  /* received and then lost, and not yet reported */

	uint64_t incarnation; /* the peer's; another begins a new stream */
	bool known;	      /* a connection has opened with it */
	bool counts_lost; /* the stream cache may have evicted earlier counts */
	bool closed_cleanly; /* the last connection ended with the peer's BYE */
};

/* Messages that the peer says it sent, and that never came. */
struct weft_gap {
	bool found;
	uint64_t count; /* 0 if a side has forgotten its counts */
};

/* Begins anew, unless `incarnation` is the stream's.  One that has none yet
 * goes by `named`, the endpoint in the peer's address.  An address by node and
 * service has none: its endpoint may not have been there before. */
void weft_stream_bind(struct weft_stream *stream, uint64_t incarnation,
		      uint64_t named);
/* Takes in the counts with which the peer has opened a connection. */
struct weft_gap weft_stream_resume(struct weft_stream *stream,
				   const struct weft_wire_resume *resume);
/* A connection has ended, with the peer's BYE if one came. */
struct weft_gap weft_stream_suspend(struct weft_stream *stream,
				    const struct weft_bye *bye);
/* Sends that fail unsent use up their numbers, so the receiver misses them. */
void weft_stream_skip(struct weft_stream *stream, uint64_t count);

/* Returns whether the count is news. */
static inline bool weft_stream_acknowledge(struct weft_stream *stream,
					   uint64_t count)
{
	if (count <= stream->acknowledged || count > stream->sent)
		return false;
	stream->acknowledged = count;
	return true;
}

/* The messages whose fate is known. */
static inline uint64_t weft_stream_settled(const struct weft_stream *stream)
{
	return weft_max(stream->acknowledged, stream->reported);
}

#endif
