/* How a server and its client find each other, up to their greetings. */
#ifndef WEFT_INFO_MEETING_H
#define WEFT_INFO_MEETING_H

#include "dial.h"
#include "link.h"

/* Both open `link`, or return false with the cause in `why`, which has
 * WEFT_REASON_SIZE bytes.  `wait` is the seconds for the other side to start.
 */

/* Callers that are not clients are dropped.  A `wait` of 0 has no limit. */
bool meeting_serve(unsigned int port, unsigned int wait, struct link *link,
		   char *why);
/* `timeout` is the seconds for the greeting, once the call is taken. */
bool meeting_call(const struct host_port *server, unsigned int wait,
		  unsigned int timeout, struct link *link, char *why);

#endif
