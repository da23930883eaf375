/* Naming a tool's server as people type it, and calling it. */
#ifndef WEFT_UTIL_DIAL_H
#define WEFT_UTIL_DIAL_H

#include <stdbool.h>

enum {
	DIAL_REASON_SIZE = 512
};

struct host_port {
	char host[256];
	unsigned int port;
};

/* Each `why` has DIAL_REASON_SIZE bytes, and gets the cause of a failure. */

/* Takes HOST, HOST:PORT or [HOST]:PORT.  Without a port, `where` keeps its. */
bool host_port_parse(const char *text, struct host_port *where, char *why);
/* Returns a list for freeaddrinfo, or NULL. */
struct addrinfo *host_port_resolve(const struct host_port *where, char *why);
/* Returns a blocking TCP socket, or -1.  A host that refuses is called again
 * until the time is up, since its server may be about to start. */
int dial(const struct host_port *where, double seconds, char *why);

#endif
