/* A node without the harness's checks and bookkeeping, for cases in which calls
 * may fail, or memory is measured. */
#ifndef FAULTS_BARE_H
#define FAULTS_BARE_H

#include "op.h"

/* One queue serves both directions.  With a `service` the endpoint takes that
 * port of loopback.  Call bare_close whatever this returns. */
int bare_open(struct node *node, const char *service);
/* Returns the first error. */
int bare_close(struct node *node);

/* Reads one completion, and returns false if there is none. */
bool bare_poll(struct node *node, struct completion *completion);

#endif
