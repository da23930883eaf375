/* What the programs that run under callgrind share. */
#ifndef SCALING_COUNTED_H
#define SCALING_COUNTED_H

#include <err.h>
#include <stdlib.h>

#include "../faults/bare.h"

/* Returns the status, or ends the program if it is an error. */
static inline long check_status(long status, const char *call)
{
	if (status < 0)
		errx(EXIT_FAILURE, "%s: %s", call, fi_strerror((int)-status));
	return status;
}

#define OK(call) check_status(call, #call)

/* The program defines it: one poll of each endpoint. */
void progress(void);

#define RETRY(call)                                                            \
	do {                                                                   \
		ssize_t status;                                                \
                                                                               \
		while ((status = (call)) == -FI_EAGAIN)                        \
			progress();                                            \
		check_status(status, #call);                                   \
	} while (0)

/* Makes `peer` the node's peer number `index`. */
void insert(struct node *node, int index, const struct node *peer);

/* Under callgrind a program polls so seldom that Weft's service thread would
 * take over, and do work uncounted.  This holds it in its wait. */
void hold_service_threads(bool hold);

#endif
