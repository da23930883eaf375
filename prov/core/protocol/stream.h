/*
 * The messages between two endpoints, numbered across connections, so that both
 * sides learn of any that are lost.  Nothing is sent again.
 *
 * No frame carries its number: each side counts.  The receiver's count goes
 * back with credit, when traffic pauses, and in its farewell.  When a
 * connection ends, the sender reports what is not acknowledged.  Its own count
 * goes in its farewell and opens the next connection, and the receiver reports
 * what is missing before it takes another message.
 */
#ifndef WEFT_PROTOCOL_STREAM_H
#define WEFT_PROTOCOL_STREAM_H

#include "dispatch/note.h"
#include "protocol/op.h"

/* Counts of messages, since the two endpoints first met. */
struct weft_stream {
	uint64_t incarnation; /* the peer's */
	bool known;	      /* a connection with it has opened */
	bool doubtful; /* there may have been one that the ledger gave up */
	bool balanced; /* the last one ended with the peer's farewell */

	uint64_t sent_before; /* over earlier connections */
	uint64_t acknowledged;
	uint64_t reported; /* losses up to here have been told */
	uint64_t left;	   /* these have left the process */
	uint64_t safe;	   /* these arrive even if we die */
	uint64_t pinged;   /* sent before the last ping */

	uint64_t received_before;
	uint64_t told;	  /* to the peer */
	uint64_t swept;	  /* received at the last weft_stream_sweep */
	uint64_t dropped; /* received and then lost, and not yet reported */
};

uint64_t weft_stream_sent(const struct weft_channel *channel);
uint64_t weft_stream_received(const struct weft_channel *channel);
/* The same, for a frame that tells the peer. */
uint64_t weft_stream_tell(struct weft_channel *channel);
void weft_stream_acknowledge(struct weft_channel *channel, uint64_t count);

/* What opens a connection, and the peer's. */
struct weft_wire_resume weft_stream_open(struct weft_channel *channel);
void weft_stream_resume(struct weft_channel *channel,
			const struct weft_wire_resume *resume);

/* Whether the peer of a connection that has ended may come back to it. */
bool weft_stream_may_resume(const struct weft_channel *channel);

/* Whether all that was sent will arrive even if this process dies. */
bool weft_stream_is_safe(struct weft_channel *channel);
/* Completes a send that the transport has taken, once that is so for it. */
void weft_stream_complete(struct weft_op *op);
/* The same for the latest send, which is known to need watching. */
void weft_stream_watch(struct weft_op *op);
/* Completes those that were waiting.  Returns whether to come back unasked. */
bool weft_stream_push(struct weft_channel *channel, int *moved);

/* Acknowledges what each peer sent before it paused.  Returns whether another
 * sweep is needed. */
bool weft_stream_sweep(struct weft_engine *engine);

struct weft_farewell weft_stream_farewell(struct weft_channel *channel,
					  enum weft_leaving leaving);
/* Whether the fate of every message that we sent is known. */
bool weft_stream_is_settled(const struct weft_channel *channel);
/* How many messages that count as sent may be lost if we leave now. */
uint64_t weft_stream_unsafe(struct weft_channel *channel);
/* The same with the injects, one-sided ones too, that are still ours to send.
 */
uint64_t weft_stream_at_risk(struct weft_channel *channel);
/* The connection is ending.  Reports what we sent in vain. */
void weft_stream_end(struct weft_channel *channel);
/* It has ended, and kept offers are dropped.  Reports what we did not get. */
void weft_stream_close(struct weft_channel *channel);

/* Sends that fail unsent use up their numbers, so the receiver misses them. */
uint64_t weft_stream_unsent(struct weft_channel *channel);
void weft_stream_skip(struct weft_channel *channel, uint64_t count);

#endif
