/* Finding a domain's rails, and opening the transport for each. */
#include <arpa/inet.h>
#include <stdio.h>

#include "base/log.h"
#include "cm/interfaces.h"
#include "rail/layer.h"

enum {
	GIDS_SEARCHED = 8,
	SUBNET_PREFIX = 8, /* bytes of a GID */
};

static bool read_gid(const char *port, int index, struct in6_addr *gid)
{
	char path[PATH_MAX], text[INET6_ADDRSTRLEN];
	size_t length = strcspn(port, ":");
	FILE *file;
	bool found;

	snprintf(path, sizeof(path),
		 "/sys/class/infiniband/%.*s/ports/%s/gids/%d", (int)length,
		 port, port[length] ? port + length + 1 : "1", index);
	file = fopen(path, "re");
	if (!file)
		return false;
	found = fscanf(file, "%45s", text) == 1 &&
		inet_pton(AF_INET6, text, gid) == 1;
	fclose(file);
	return found;
}

/* Its network shows in its IPv4 address, or else in a subnet prefix. */
static struct weft_rail_label label_port(const char *port)
{
	struct weft_rail_label label = {0};
	struct in6_addr gid;

	snprintf(label.name, sizeof(label.name), "%.*s",
		 (int)strcspn(port, ","), port);
	for (int i = 0; i < GIDS_SEARCHED && read_gid(label.name, i, &gid);
	     i++) {
		if (IN6_IS_ADDR_V4MAPPED(&gid)) {
			memcpy(label.address, &gid, sizeof(gid));
			break;
		}
		if (!IN6_IS_ADDR_UNSPECIFIED(&gid))
			memcpy(label.address, &gid, SUBNET_PREFIX);
	}
	return label;
}

void rail_merge_info(struct weft_transport_info *info,
		     const struct weft_transport_info *rail, bool first)
{
	if (first) {
		struct weft_transport_info ours = *info;

		*info = *rail;
		info->pd = ours.pd;
		info->host = ours.host;
	}
	/* No NIC's atomics see another's. */
	info->flags &= rail->flags & ~WEFT_TRANSPORT_COHERENT_ATOMICS;
	info->flags |= WEFT_ON_RAILS;
	info->max_frame = weft_min(info->max_frame, rail->max_frame);
	info->eager_limit = weft_min(info->eager_limit, rail->eager_limit);
}

static void close_pd(struct weft_pd *pd)
{
	for (size_t i = 0; i < pd->count; i++)
		if (pd->rails[i].info.pd)
			pd->inner.close_pd(pd->rails[i].info.pd);
	free(pd);
}

static int compare_rails(const void *a, const void *b)
{
	return strverscmp(((const struct rail_pd *)a)->label.name,
			  ((const struct rail_pd *)b)->label.name);
}

static void find_ports(struct weft_pd *pd,
		       const struct weft_transport_info *info, size_t most)
{
	char ports[WEFT_PORTS_SIZE], why[WEFT_REASON_SIZE], *rest = ports;
	struct weft_rail_label preferred;

	memcpy(ports, info->rdma_ports, sizeof(ports));
	while (rest && pd->count < most) {
		struct rail_pd *rail = &pd->rails[pd->count];
		const char *port = strsep(&rest, ",");
		struct weft_pd *handle = NULL;

		rail->label = label_port(port);
		rail->info = *info;
		snprintf(rail->info.rdma_ports, WEFT_PORTS_SIZE, "%s", port);
		if (pd->inner.open_pd(&rail->info, &handle, why)) {
			weft_inform("cannot use %s as a rail: %s", port, why);
			continue;
		}
		rail->info.pd = handle;
		pd->count += handle != NULL;
	}
	preferred = pd->rails->label;
	qsort(pd->rails, pd->count, sizeof(*pd->rails), compare_rails);
	for (size_t i = 0; i < pd->count; i++)
		if (!strcmp(pd->rails[i].label.name, preferred.name))
			pd->preferred = i;
}

static void find_interfaces(struct weft_pd *pd,
			    const struct weft_transport_info *info,
			    const struct weft_settings *settings)
{
	char why[WEFT_REASON_SIZE];
	struct weft_ips ips;

	if (weft_interfaces_list(settings, AF_UNSPEC, &ips, why))
		return;
	pd->count = weft_min(ips.count, settings->rails);
	for (size_t i = 0; i < pd->count; i++) {
		struct rail_pd *rail = &pd->rails[i];

		rail->info = *info;
		memcpy(rail->label.address, &ips.ip[i], sizeof(ips.ip[i]));
		weft_interface_name(&ips.ip[i], rail->label.name);
	}
}

static void wrap(struct weft_pd_slot *slot, struct weft_pd *pd)
{
	rail_serve(slot->info.host);
	for (size_t i = 0; i < pd->count; i++)
		rail_merge_info(&slot->info, &pd->rails[i].info, !i);
	rail_fill_ops(pd, &slot->ops);
	slot->ops.close_pd = close_pd;
	slot->info.pd = pd;
	slot->handle = pd->sockets ? NULL : pd;
}

static bool needs_flush(const struct weft_pd_slot *slot)
{
	return slot->ops.flush &&
	       !(slot->info.flags & WEFT_TRANSPORT_ORDERED_PUT);
}

static bool may_have_several(const struct weft_pd_slot *slot,
			     const struct weft_settings *settings)
{
	const struct weft_transport_ops *ops = &slot->ops;

	if (settings->rails < 2)
		return false;
	if (ops->adopt)
		return *settings->iface && !ops->open_pd && !needs_flush(slot);
	return ops->open_pd &&
	       (slot->info.flags & WEFT_TRANSPORT_PINS || ops->flags) &&
	       strchr(slot->info.rdma_ports, ',');
}

int weft_rails_open(struct weft_pd_slot *slot,
		    const struct weft_settings *settings, char *why)
{
	struct weft_pd *pd;

	if (!slot->ops.adopt)
		slot->label = label_port(slot->info.rdma_ports);
	if (!may_have_several(slot, settings))
		return 0;
	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return weft_explain_memory(why, "allocate the rails");
	pd->inner = slot->ops;
	pd->sockets = slot->ops.adopt;
	pd->flushes = needs_flush(slot);
	if (pd->sockets)
		find_interfaces(pd, &slot->info, settings);
	else
		find_ports(pd, &slot->info, settings->rails);
	if (pd->count > 1) {
		wrap(slot, pd);
		return 0;
	}
	if (pd->count && !pd->sockets) {
		slot->label = pd->rails->label;
		memcpy(slot->info.rdma_ports, pd->rails->info.rdma_ports,
		       WEFT_PORTS_SIZE);
	}
	close_pd(pd);
	return 0;
}
