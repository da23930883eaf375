/* The child that opens an endpoint, and trades messages with the other host. */
#ifndef WEFT_INFO_PROBE_H
#define WEFT_INFO_PROBE_H

#include "transport/registry.h"

enum result {
	JOINED,
	OWN_FAULT,  /* the cause is on this host */
	PATH_FAULT, /* nothing shows that it is on either host */
	STOPPED,    /* since the other side had failed */
	RESULTS
};

enum {
	OUTCOME_REASON_SIZE = 2 * WEFT_REASON_SIZE
};

struct outcome {
	enum result result;
	char transport[WEFT_TRANSPORT_NAME]; /* that joined them */
	char reason[OUTCOME_REASON_SIZE];
	uint64_t sent, received; /* bytes, by that transport's statistics */
};

/* From children_share. */
struct probe {
	const char *provider;  /* its file */
	const char *transport; /* alone, or NULL for the user's list */
	bool calls;	       /* it sends first, and so makes the connection */
	unsigned int timeout;  /* seconds for all the messages */
	unsigned int connect_ms; /* the most that FI_WEFT_TIMEOUT may be */

	/* From the parent: give up or, once done, close the endpoint. */
	atomic_bool stop;
	/* From the child: `outcome` is final. */
	atomic_bool done;
	char step[64]; /* what was begun last */
	struct outcome outcome;
};

/* Takes a struct probe, and gets the other's address through meet_swap.  One
 * that fails stays until it is killed, lest the other side report its end in
 * place of the cause. */
void probe_run(void *argument);

#endif
