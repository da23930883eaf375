/* Coming between Weft and its transport's `send`. */
#ifndef FAULTS_TAP_H
#define FAULTS_TAP_H

#include <weft/transport.h>

typedef int tap_function(struct weft_conn *conn,
			 const struct weft_header *header, const void *payload,
			 size_t length);

/* Call it before Weft opens the transport. */
void tap_transport(tap_function *send);
/* The transport's own. */
extern tap_function *tap_send;

/* A function for tap_transport.  It breaks the connection when it has sent as
 * many frames as tap_fail_after last said.  -1: none. */
tap_function tap_send_or_fail;
void tap_fail_after(int frames);

/* Has the transport refuse further connections for want of room. */
void tap_limit_connections(int count);
int tap_refusals(void);

#endif
