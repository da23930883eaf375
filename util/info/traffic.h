/* The transfers that test and time one path. */
#ifndef WEFT_INFO_TRAFFIC_H
#define WEFT_INFO_TRAFFIC_H

#include "device.h"

enum operation {
	MESSAGE,
	WRITE,
	READ,
	OPERATIONS
};

extern const char *const operation_names[OPERATIONS];
extern const char *const buffer_names[2]; /* registered, unregistered */

struct measurement {
	double rate; /* GB/s */
	/* The part of the bytes that Weft counted as zero-copy or, for RMA, as
	 * native. */
	double direct;
};

struct traffic {
	char step[64];	    /* what was begun last */
	char transport[32]; /* that reached the peer */
	double latency;	    /* of 8 bytes, in microseconds */
	struct measurement measurements[2][OPERATIONS]; /* by buffer */
};

/* Called in both processes of a pair, which share `traffic`.  Any failure or
 * wrong byte ends the process. */
void traffic_run(const struct device *device, size_t length,
		 struct traffic *traffic);

#endif
