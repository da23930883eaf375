/*
 * A moment's grace before messages to a departed peer are reported lost.
 *
 * While a job ends, some ranks still send to others that have gone.  Runtimes
 * such as GASNet take any error entry as fatal, even then.  So an entry that
 * belongs to no operation of the application's waits a little, and a process
 * that is ending never reads it.
 */
#ifndef WEFT_EP_GRACE_H
#define WEFT_EP_GRACE_H

#include "ep/ep.h"

/* Reports that many messages to `peer` as lost, now or later.  The entry's
 * error is taken over. */
void weft_grace_report(struct weft_peer *peer,
		       const struct weft_cq_entry *entry, uint64_t count);
/* Writes the entries that wait to the transmit queue. */
void weft_grace_end(struct weft_ep *ep);
/* Nobody will read that queue again, so their messages go to tx.unheard. */
void weft_grace_abandon(struct weft_ep *ep);
/* The process exits, and each endpoint will soon print what it has lost. */
void weft_grace_note_exit(void);

#endif
