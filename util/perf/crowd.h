/* Endpoints that exchange one message with a port, and then stay idle. */
#ifndef WEFT_PERF_CROWD_H
#define WEFT_PERF_CROWD_H

#include "port.h"

struct crowd;

/* Each process holds the peers of the other's port. */
struct crowd *crowd_open(struct port *measured, size_t count);
void crowd_close(struct crowd *crowd);

#endif
