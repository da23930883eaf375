/* Whether a transport, or the lists as a job uses them, joins the two hosts. */
#ifndef WEFT_INFO_TRIAL_H
#define WEFT_INFO_TRIAL_H

#include "probe.h"
#include "side.h"

struct trial {
	bool joined;

	/* If so: what carried the traffic, by the role of the side that called,
	 * and this host's counts of bytes. */
	char transports[SIDES][WEFT_TRANSPORT_NAME];
	uint64_t sent, received;

	/* If not: where the cause lies, and what it is.  Otherwise empty. */
	const char *cause; /* "client", "server", "both" or "between" */
	char reason[3 * OUTCOME_REASON_SIZE];
};

/* Both hosts call it together, and come to the same verdict.  `transport` is
 * NULL for the job.  Returns false, and no verdict, if the link has a fault. */
bool trial_run(struct hosts *hosts, const char *transport, struct trial *trial);

#endif
