/* How far each NUMA node is from the CPUs that this thread may run on. */
#ifndef WEFT_TRANSPORT_NUMA_H
#define WEFT_TRANSPORT_NUMA_H

#include "base/common.h"

enum {
	WEFT_NODES_MAX = 1024,
	WEFT_DISTANCE_LOCAL = 10,
};

/* For each node, the least distance from any of those CPUs, or 0 if unknown. */
void weft_numa_distances(uint8_t distances[WEFT_NODES_MAX]);

#endif
