/* Puts, gets and atomics on the window. */
#ifndef WEFT_MPI_TRANSFER_H
#define WEFT_MPI_TRANSFER_H

#include <weft/transport.h>

/* The transport's slots.  They only queue. */
int transfer_put(struct weft_conn *conn, const struct weft_rma *rma);
int transfer_get(struct weft_conn *conn, const struct weft_rma *rma);
int transfer_atomic(struct weft_conn *conn, const struct weft_atomic *atomic);

/* These need the world's lock.  The first drops it to complete transfers, and
 * returns how many. */
int transfer_progress(struct weft_conn *conn);
void transfer_drop_all(struct weft_conn *conn);

#endif
