/* Choosing a device, a port and a GID. */
#ifndef VERBS_PORT_H
#define VERBS_PORT_H

#include <stdbool.h>

#include "settings.h"

enum {
	VERBS_FULL_MEMBER = 0x8000 /* in a partition key */
};

struct verbs_port {
	struct ibv_context *context;
	const char *name; /* the device's */
	uint8_t number;
	uint16_t pkey, pkey_index;
	enum ibv_mtu mtu;
	struct ibv_gid_entry gid;
	struct ibv_port_attr attr;
	struct ibv_device_attr device;
};

static inline bool verbs_is_soft_roce(const struct verbs_port *port)
{
	return port->device.vendor_id == 0xffffff;
}

/* The flag that holds a request until earlier reads and atomics are done.
 * Soft-RoCE keeps their order anyway, and can hang in resending a fenced one.
 */
static inline unsigned int verbs_fence(const struct verbs_port *port)
{
	return verbs_is_soft_roce(port) ? 0 : IBV_SEND_FENCE;
}

/* Bytes in one read.  If a stale acknowledgement arrives between the packets of
 * one, Soft-RoCE drops the rest of it and reports success. */
static inline uint32_t verbs_read_max(const struct verbs_port *port,
				      enum ibv_mtu mtu)
{
	return verbs_is_soft_roce(port) ? 128U << mtu : port->attr.max_msg_sz;
}

/* Of the ports that the settings allow, opens the first usable one in
 * `nearest`, a list like "mlx5_2:1,mlx5_3:1".  If that names none of them, the
 * fastest. */
int verbs_port_open(const struct verbs_settings *settings, const char *nearest,
		    struct verbs_port *port, char *why);
void verbs_port_close(struct verbs_port *port);

/* Rereads `attr`, and fails unless the port is active. */
int verbs_port_refresh(struct verbs_port *port, char *why);

void verbs_port_describe(const struct verbs_port *port, char *text,
			 size_t size);

/* "InfiniBand", "RoCE v2 over IPv4" and so on: only like kinds connect. */
const char *verbs_gid_kind(uint32_t type, const union ibv_gid *gid);

#endif
