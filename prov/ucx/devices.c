/* Which of the host's network devices UCX is given. */
#include <arpa/inet.h>
#include <glob.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ucx.h"

/* A device's name alone stands for all its ports. */
static bool is_in_list(const char *list, const char *port)
{
	for (size_t length; *list; list += length, list += !!*list) {
		length = strcspn(list, ",");
		if (!strncmp(list, port, length) &&
		    (!port[length] || port[length] == ':'))
			return true;
	}
	return false;
}

/* UCX_NET_DEVICES lists those to use, or after ^ those to leave.  Without it,
 * the core's preferred port is used, if it knows any: its rails see to the
 * others. */
static bool is_wanted(const char *port, const char *nearest)
{
	const char *list = getenv("UCX_NET_DEVICES");
	size_t length = strcspn(nearest, ",");

	if (!list)
		return !length ||
		       (!strncmp(nearest, port, length) && !port[length]);
	if (!strcmp(list, "all"))
		return true;
	return *list == '^' ? !is_in_list(list + 1, port)
			    : is_in_list(list, port);
}

struct ucx_devices ucx_devices_for(const struct weft_transport_info *info)
{
	struct ucx_devices devices = {.rdma_only = info->by_default};
	glob_t ports = {0};

	glob("/sys/class/infiniband/*/ports/*", 0, NULL, &ports);
	for (size_t i = 0; i < ports.gl_pathc; i++) {
		char port[80], number[8];

		if (sscanf(ports.gl_pathv[i],
			   "/sys/class/infiniband/%63[^/]/ports/%7s", port,
			   number) != 2)
			continue;
		weft_append(port, sizeof(port), ":%s", number);
		if (is_wanted(port, info->rdma_ports))
			weft_append(devices.ports, sizeof(devices.ports),
				    "%s%s", *devices.ports ? "," : "", port);
	}
	globfree(&ports);
	return devices;
}

static bool has_address(const struct ifaddrs *iface, const char *text)
{
	const struct sockaddr_in6 *v6 = (const void *)iface->ifa_addr;
	const struct sockaddr_in *v4 = (const void *)iface->ifa_addr;
	struct in6_addr given;

	if (!v4 || inet_pton(v4->sin_family, text, &given) != 1)
		return false;
	return v4->sin_family == AF_INET
		       ? !memcmp(&given, &v4->sin_addr, sizeof(v4->sin_addr))
		       : !memcmp(&given, &v6->sin6_addr, sizeof(given));
}

static bool is_network(const struct ifaddrs *iface)
{
	return iface->ifa_addr && iface->ifa_addr->sa_family != AF_PACKET &&
	       (iface->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP;
}

/* `wanted` is an interface's name, in any case, or an address of it.  If it is
 * NULL, any but loopback will do. */
static void find_interface(const char *wanted, char *name)
{
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return;
	for (const struct ifaddrs *i = list; i && !*name; i = i->ifa_next)
		if (wanted ? !strcasecmp(wanted, i->ifa_name) ||
				     has_address(i, wanted)
			   : is_network(i))
			snprintf(name, IF_NAMESIZE, "%s", i->ifa_name);
	freeifaddrs(list);
}

static void find_default_route(char *name)
{
	FILE *routes = fopen("/proc/net/route", "re");
	char line[256], iface[IF_NAMESIZE], mask[16];

	if (!routes)
		return;
	while (!*name && fgets(line, sizeof(line), routes))
		if (sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %15s", iface,
			   mask) == 2 &&
		    !strcmp(mask, "00000000"))
			find_interface(iface, name);
	fclose(routes);
}

/* UCX's TCP gets the first of FI_WEFT_IFACE's interfaces: given several, UCX
 * pairs them with a peer's whether or not they are on one network. */
int ucx_devices_settle(struct ucx_devices *devices, char *why)
{
	char setting[1024] = "", *rest, *first;
	int ret =
		ucx_host->setting_text("iface", setting, sizeof(setting), why);

	if (ret || devices->rdma_only)
		return ret;
	first = strtok_r(setting, ", \t", &rest);
	if (first)
		find_interface(first, devices->interface);
	if (!devices->shared)
		return 0;
	if (!*devices->interface)
		find_default_route(devices->interface);
	if (!*devices->interface)
		find_interface(NULL, devices->interface);
	if (!*devices->interface)
		find_interface("lo", devices->interface);
	return 0;
}

bool ucx_has_other_interfaces(const char *name)
{
	struct ifaddrs *list;
	bool found = false;

	if (getifaddrs(&list))
		return false;
	for (const struct ifaddrs *i = list; i; i = i->ifa_next)
		found |= is_network(i) && strcmp(i->ifa_name, name) != 0;
	freeifaddrs(list);
	return found;
}
