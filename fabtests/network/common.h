/* What the cases about hosts, routes and the handshake share. */
#ifndef NETWORK_COMMON_H
#define NETWORK_COMMON_H

#include "harness.h"

/* Moves this process to host 1 or 2 of two-hosts, and leaves Weft and UCX to
 * find their own way.  Call it before libfabric. */
void enter_host(int host);
const char *host_address(int host);
/* The one that FI_WEFT_TRANSPORT, or its default, leads to between hosts. */
const char *remote_transport(void);

/* Every process sends to every process, itself included, and checks it all. */
void exchange(struct node *node, size_t size);

/* Closes the endpoint, so that its statistics can be read. */
void finish(struct node *node);
uint64_t sends_by(const char *transport);

bool is_loaded(const char *library);

#endif
