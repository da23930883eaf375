#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "verbs.h"

/* From worst to best. */
enum gid_rank {
	GID_ROCE_V1,
	GID_LINK_LOCAL,
	GID_IPV6,
	GID_IPV4,
	GID_INFINIBAND,
};

static enum gid_rank gid_rank(uint32_t type, const union ibv_gid *gid)
{
	struct in6_addr address;

	if (type == IBV_GID_TYPE_IB)
		return GID_INFINIBAND;
	if (type != IBV_GID_TYPE_ROCE_V2)
		return GID_ROCE_V1;
	memcpy(&address, gid, sizeof(address));
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return GID_IPV4;
	return IN6_IS_ADDR_LINKLOCAL(&address) ? GID_LINK_LOCAL : GID_IPV6;
}

const char *verbs_gid_kind(uint32_t type, const union ibv_gid *gid)
{
	static const char *const kinds[] = {
		[GID_ROCE_V1] = "RoCE v1",
		[GID_LINK_LOCAL] = "RoCE v2 over link-local IPv6",
		[GID_IPV6] = "RoCE v2 over IPv6",
		[GID_IPV4] = "RoCE v2 over IPv4",
		[GID_INFINIBAND] = "InfiniBand",
	};

	return kinds[gid_rank(type, gid)];
}

static const struct ibv_gid_entry *best_gid(const struct ibv_gid_entry *table,
					    ssize_t count, uint8_t port,
					    uint64_t index)
{
	const struct ibv_gid_entry *best = NULL;

	for (const struct ibv_gid_entry *entry = table; entry < table + count;
	     entry++) {
		/* An address vector has 8 bits for the index. */
		if (entry->port_num != port || entry->gid_index > UINT8_MAX ||
		    (index != VERBS_AUTO && entry->gid_index != index))
			continue;
		if (!best || gid_rank(entry->gid_type, &entry->gid) >
				     gid_rank(best->gid_type, &best->gid))
			best = entry;
	}
	return best;
}

static int choose_gid(struct verbs_port *port, uint64_t index, char *why)
{
	size_t room =
		(size_t)port->attr.gid_tbl_len * port->device.phys_port_cnt;
	struct ibv_gid_entry *table = calloc(room, sizeof(*table));
	const struct ibv_gid_entry *best;
	ssize_t count;

	if (!table)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	count = ibv_query_gid_table(port->context, table, room, 0);
	best = count > 0 ? best_gid(table, count, port->number, index) : NULL;
	if (best)
		port->gid = *best;
	free(table);
	if (best)
		return 0;
	if (count < 0)
		return verbs_explain_errno(why, (int)-count,
					   "read the GID table");
	if (index != VERBS_AUTO)
		return weft_explain(why, -FI_EINVAL,
				    "FI_WEFT_VERBS_GID_INDEX is %" PRIu64
				    ", but port %u of %s has no such GID; "
				    "ibv_devinfo -v lists them",
				    index, port->number, port->name);
	return weft_explain(why, -FI_ENODEV,
			    "port %u of %s has no GID; give its network "
			    "interface an IP address",
			    port->number, port->name);
}

/* Returns 0 for an entry that names no partition. */
static uint16_t pkey_at(const struct verbs_port *port, int index)
{
	__be16 pkey;

	if (ibv_query_pkey(port->context, port->number, index, &pkey))
		return 0;
	return be16toh(pkey) & ~VERBS_FULL_MEMBER ? be16toh(pkey) : 0;
}

/* The first of which the port is a full member, or else the first of all. */
static int choose_pkey(struct verbs_port *port, uint64_t wanted, char *why)
{
	port->pkey = 0;
	for (int index = 0; index < port->attr.pkey_tbl_len &&
			    !(port->pkey & VERBS_FULL_MEMBER);
	     index++) {
		uint16_t pkey =
			wanted == VERBS_AUTO || wanted == (uint64_t)index
				? pkey_at(port, index)
				: 0;

		if (pkey & VERBS_FULL_MEMBER || !port->pkey) {
			port->pkey = pkey;
			port->pkey_index = index;
		}
	}
	if (port->pkey)
		return 0;
	if (wanted != VERBS_AUTO)
		return weft_explain(why, -FI_EINVAL,
				    "FI_WEFT_VERBS_PKEY_INDEX is %" PRIu64
				    ", but port %u of %s has no such partition "
				    "key",
				    wanted, port->number, port->name);
	return weft_explain(
		why, -FI_ENODEV,
		"port %u of %s is in no partition; check the subnet "
		"manager's configuration",
		port->number, port->name);
}

static int choose_mtu(struct verbs_port *port, uint64_t bytes, char *why)
{
	unsigned int active = 128U << port->attr.active_mtu;

	port->mtu = port->attr.active_mtu;
	if (bytes == VERBS_AUTO)
		return 0;
	if (bytes > active)
		return weft_explain(why, -FI_EINVAL,
				    "FI_WEFT_VERBS_MTU is %" PRIu64
				    ", but port %u of %s carries at most %u",
				    bytes, port->number, port->name, active);
	while (128U << port->mtu > bytes)
		port->mtu--;
	return 0;
}

int verbs_port_refresh(struct verbs_port *port, char *why)
{
	int error = ibv_query_port(port->context, port->number, &port->attr);

	if (error)
		return verbs_explain_errno(why, error, "query the port");
	if (port->attr.state == IBV_PORT_ACTIVE)
		return 0;
	return weft_explain(
		why, -FI_ENETDOWN,
		"port %u of %s is down (%s); %s, or choose another with "
		"FI_WEFT_VERBS_DEVICE and FI_WEFT_VERBS_PORT",
		port->number, port->name, ibv_port_state_str(port->attr.state),
		port->attr.link_layer == IBV_LINK_LAYER_ETHERNET
			? "check the cable and bring its network interface up"
			: "check the cable and that a subnet manager runs");
}

static int examine_port(const struct verbs_settings *settings,
			struct verbs_port *port, char *why)
{
	int status = verbs_port_refresh(port, why);

	if (status)
		return status;
	status = choose_pkey(port, settings->pkey_index, why);
	if (status)
		return status;
	status = choose_mtu(port, settings->mtu, why);
	return status ? status : choose_gid(port, settings->gid_index, why);
}

/* Grows with the link's rate.  Each speed code is about twice the last. */
static unsigned int port_rate(const struct verbs_port *port)
{
	static const uint8_t lanes[UINT8_MAX + 1] = {
		[1] = 1, [2] = 4, [4] = 8, [8] = 12, [16] = 2};

	return lanes[port->attr.active_width] * port->attr.active_speed;
}

static int examine_device(const struct verbs_settings *settings,
			  struct verbs_port *port, char *why)
{
	int error = ibv_query_device(port->context, &port->device);

	if (error)
		return verbs_explain_errno(why, error, "query the device");
	if (port->context->device->transport_type != IBV_TRANSPORT_IB ||
	    port->device.max_srq == 0)
		return weft_explain(why, -FI_ENODEV,
				    "%s is not an InfiniBand or RoCE device "
				    "with shared receive queues; use the ucx "
				    "transport",
				    port->name);
	if (settings->port != VERBS_AUTO &&
	    settings->port > port->device.phys_port_cnt)
		return weft_explain(why, -FI_EINVAL,
				    "FI_WEFT_VERBS_PORT is %" PRIu64
				    ", but the last port of %s is %u",
				    settings->port, port->name,
				    port->device.phys_port_cnt);
	return 0;
}

/* Makes `best` the best port of `device` if that beats the one it holds. */
static int consider_device(const struct verbs_settings *settings,
			   struct ibv_device *device, struct verbs_port *best,
			   char *why)
{
	struct verbs_port port = {.context = ibv_open_device(device),
				  .name = ibv_get_device_name(device)};
	int status;

	if (!port.context)
		return weft_explain(why, -FI_ENODEV,
				    "cannot open %s: %s; check the access "
				    "rights of /dev/infiniband/%s",
				    port.name, strerror(errno),
				    device->dev_name);
	status = examine_device(settings, &port, why);
	for (int n = status ? 0 : port.device.phys_port_cnt, i = 1; i <= n;
	     i++) {
		if (settings->port != VERBS_AUTO &&
		    settings->port != (uint64_t)i)
			continue;
		port.number = i;
		status = examine_port(settings, &port, why);
		if (status ||
		    (best->context && port_rate(&port) <= port_rate(best)))
			continue;
		if (best->context && best->context != port.context)
			verbs_port_close(best);
		*best = port;
	}
	if (best->context != port.context)
		verbs_port_close(&port);
	return status;
}

static int explain_missing(struct ibv_device **devices, const char *wanted,
			   char *why)
{
	if (!devices || !devices[0])
		return weft_explain(
			why, -FI_ENODEV,
			"no RDMA device found; load the adapter's driver and "
			"ib_uverbs, install ibverbs-providers, and check with "
			"ibv_devinfo");
	weft_explain(why, 0,
		     "FI_WEFT_VERBS_DEVICE is \"%s\", but there is no such "
		     "RDMA device; choose from:",
		     wanted);
	for (; *devices; devices++) {
		size_t used = strlen(why);

		snprintf(why + used, WEFT_REASON_SIZE - used, " %s",
			 ibv_get_device_name(*devices));
	}
	return -FI_ENODEV;
}

/* Steps over one item of a list, and returns its length: 0 at the end. */
static size_t next_item(const char **list, const char **item)
{
	size_t length;

	*item = *list + strspn(*list, ", \t");
	length = strcspn(*item, ", \t");
	*list = *item + length;
	return length;
}

static bool has_name(struct ibv_device *device, const char *name, size_t length)
{
	const char *own = ibv_get_device_name(device);

	return strlen(own) == length && !strncasecmp(own, name, length);
}

static bool is_allowed(const struct verbs_settings *settings,
		       struct ibv_device *device)
{
	const char *list = settings->devices, *item;
	size_t length;

	while ((length = next_item(&list, &item)))
		if (has_name(device, item, length))
			return true;
	return !settings->devices[0];
}

/* Returns 0 also if the list names no port that is allowed. */
static int open_nearest(const struct verbs_settings *settings,
			struct ibv_device **devices, const char *list,
			struct verbs_port *best, char *why)
{
	struct verbs_settings narrowed = *settings;
	const char *item;
	int status = 0;

	while (!best->context && next_item(&list, &item)) {
		size_t length = strcspn(item, ":, \t");

		narrowed.port = item[length] == ':'
					? strtoul(item + length + 1, NULL, 10)
					: settings->port;
		if (settings->port != VERBS_AUTO &&
		    settings->port != narrowed.port)
			continue;
		for (struct ibv_device **at = devices; at && *at; at++)
			if (has_name(*at, item, length) &&
			    is_allowed(settings, *at))
				status = consider_device(&narrowed, *at, best,
							 why);
	}
	return status;
}

static int open_fastest(const struct verbs_settings *settings,
			struct ibv_device **devices, struct verbs_port *best,
			char *why)
{
	int status = 0;

	for (struct ibv_device **at = devices; at && *at; at++)
		if (is_allowed(settings, *at))
			status = consider_device(settings, *at, best, why);
	return status;
}

int verbs_port_open(const struct verbs_settings *settings, const char *nearest,
		    struct verbs_port *port, char *why)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct verbs_port best = {0};
	int status = open_nearest(settings, devices, nearest, &best, why);

	if (!status && !best.context)
		status = open_fastest(settings, devices, &best, why);
	if (best.context) {
		*port = best;
		status = 0;
	} else if (!status) {
		status = explain_missing(devices, settings->devices, why);
	}
	if (devices)
		ibv_free_device_list(devices);
	return status;
}

void verbs_port_close(struct verbs_port *port)
{
	ibv_close_device(port->context);
}

void verbs_port_describe(const struct verbs_port *port, char *text, size_t size)
{
	char gid[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, &port->gid.gid, gid, sizeof(gid));
	snprintf(text, size, "libibverbs, %s port %u, %s, GID %u (%s), MTU %u",
		 port->name, port->number,
		 verbs_gid_kind(port->gid.gid_type, &port->gid.gid),
		 port->gid.gid_index, gid, 128U << port->mtu);
}
