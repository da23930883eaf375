/* One connection between the hosts: each runs a probe, and watches over it. */
#ifndef WEFT_INFO_ATTEMPT_H
#define WEFT_INFO_ATTEMPT_H

#include "probe.h"
#include "side.h"

/* Both hosts call it together, and get the same `outcomes`, by role, but for
 * the counts of bytes.  `transport` is NULL for the user's lists.  A fault of
 * the link leaves the outcomes meaningless. */
void attempt_run(struct hosts *hosts, const char *transport, enum role caller,
		 struct outcome outcomes[SIDES]);

/* The seconds to wait for a line that follows a step of `timeout` seconds. */
unsigned int attempt_patience(const struct hosts *hosts, unsigned int timeout);

#endif
