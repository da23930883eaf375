/* What tests can ask of the stand-in for a NIC's access to GPU memory. */
#ifndef STAND_IN_VERBS_H
#define STAND_IN_VERBS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

extern struct nic {
	atomic_size_t by_dmabuf, by_pointer; /* registrations made */
	atomic_size_t refusals;

	/* Set by a test. */
	bool has_dmabuf, has_peer_memory;
} nic;

#endif
