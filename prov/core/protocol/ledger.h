/*
 * The streams of peers that an endpoint has forgotten: their connection ended,
 * and no address holds them.  Such a peer may call again, or be inserted again,
 * and then the counts must go on where they stopped.
 */
#ifndef WEFT_PROTOCOL_LEDGER_H
#define WEFT_PROTOCOL_LEDGER_H

#include "dispatch/name.h"
#include "protocol/stream.h"

/* A zeroed one is empty. */
struct weft_ledger {
	struct weft_record *records; /* oldest first */
	bool overflowed;	     /* one has been given up */
};

void weft_ledger_save(struct weft_ledger *ledger, const struct weft_name *name,
		      const struct weft_stream *stream);
/* Moves the name's stream, if it has one, to `stream`. */
void weft_ledger_take(struct weft_ledger *ledger, const struct weft_name *name,
		      struct weft_stream *stream);
void weft_ledger_clear(struct weft_ledger *ledger);

#endif
