/* Reaching a peer by its rank. */
#ifndef WEFT_MPI_DIAL_H
#define WEFT_MPI_DIAL_H

#include "conn.h"

/* The transport's slot. */
int dial_peer(struct weft_iface *iface, struct weft_peer *peer,
	      const struct weft_location *location, const void *greeting,
	      size_t length, struct weft_conn **result, char *why);

/* The rest needs the world's lock. */
int dial_find_rank(bool same_job, uint64_t number, struct rank **rank,
		   char *why);
/* Joining has ended, well or not: makes the dials that waited for it. */
void dial_deferred(void);

#endif
