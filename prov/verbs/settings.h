/* The FI_WEFT_VERBS_* settings. */
#ifndef VERBS_SETTINGS_H
#define VERBS_SETTINGS_H

#include <stdint.h>

#include <infiniband/verbs.h>
#include <weft/transport.h>

/* The user left the choice to us. */
#define VERBS_AUTO UINT64_MAX

enum {
	VERBS_INLINE_MAX = 1024
};

struct verbs_settings {
	char devices[WEFT_PORTS_SIZE]; /* a list, or empty for any */
	uint64_t port;
	uint64_t gid_index;
	uint64_t pkey_index;
	uint64_t mtu;
	uint64_t service_level;
	uint64_t traffic_class;
	uint64_t ack_timeout;
	uint64_t resends;
	uint64_t tx_depth;
	uint64_t rx_depth;
	uint64_t tx_buffers;
	uint64_t inline_size;
	uint64_t queue_pairs;
};

int verbs_settings_read(struct verbs_settings *settings, char *why);

/* Settles the queue depths, which must be within the device's limits. */
int verbs_settings_fit(struct verbs_settings *settings,
		       const struct ibv_device_attr *device, char *why);

#endif
