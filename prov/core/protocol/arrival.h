/* Messages that wait for their receive. */
#ifndef WEFT_PROTOCOL_ARRIVAL_H
#define WEFT_PROTOCOL_ARRIVAL_H

#include "protocol/receive.h"

static inline struct weft_frame
weft_arrival_frame(const struct weft_arrival *arrival)
{
	return (struct weft_frame){&arrival->header, arrival->payload,
				   arrival->length};
}

static inline bool weft_frame_is_offer(const struct weft_header *header)
{
	return weft_frame_type(header) == WEFT_FRAME_OFFER;
}

/* The length of the message in a MESSAGE or a checked OFFER. */
size_t weft_message_length(const struct weft_frame *frame);

/* Whether it is an offer whose sender has gone. */
bool weft_arrival_is_void(const struct weft_arrival *arrival);
void weft_arrival_keep(struct weft_channel *channel,
		       struct weft_matcher *matcher,
		       const struct weft_frame *frame);
/* Takes it out of its matcher. */
void weft_arrival_take(struct weft_arrival *arrival);
/* It is in no list by now. */
void weft_arrival_free(struct weft_arrival *arrival);

/* FI_PEEK, with or without FI_CLAIM or FI_DISCARD. */
void weft_arrival_peek(struct weft_engine *engine,
		       const struct weft_receive *receive,
		       struct weft_channel *source);
/* Takes out the message that a peek with this context claimed, if any. */
struct weft_arrival *weft_arrival_claim(struct weft_engine *engine,
					void *context);
/* Reports a message as received, without its data, and frees it. */
void weft_arrival_discard(struct weft_arrival *arrival, void *context);

/* CANCEL: the sender wants an offer back. */
void weft_arrival_on_cancel(struct weft_channel *channel,
			    const struct weft_frame *frame);

/* Drops a lost peer's last offers, and counts them as lost.  One that a whole
 * message follows stays to fail its receive, which would otherwise get that
 * message in its place. */
void weft_arrival_abandon(struct weft_channel *channel);
void weft_arrival_clear(struct weft_engine *engine);

#endif
