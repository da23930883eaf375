/* Which of the host's network devices UCX is given. */
#include <arpa/inet.h>
#include <glob.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ucx.h"

static bool is_in_list(const char *list, const char *word)
{
	for (; *list; list += strcspn(list, ","), list += !!*list)
		if (strcspn(list, ",") == strlen(word) &&
		    !strncmp(list, word, strlen(word)))
			return true;
	return false;
}

/* UCX_NET_DEVICES lists those to use, or after ^ those to leave. */
static bool user_allows(const char *device)
{
	const char *list = getenv("UCX_NET_DEVICES");

	if (!list || !strcmp(list, "all"))
		return true;
	return *list == '^' ? !is_in_list(list + 1, device)
			    : is_in_list(list, device);
}

bool ucx_add_rdma_ports(char *devices, size_t size)
{
	glob_t ports = {0};
	bool found = false;

	glob("/sys/class/infiniband/*/ports/*", 0, NULL, &ports);
	for (size_t i = 0; i < ports.gl_pathc; i++) {
		char device[80], number[8];

		if (sscanf(ports.gl_pathv[i],
			   "/sys/class/infiniband/%63[^/]/ports/%7s", device,
			   number) != 2)
			continue;
		weft_append(device, sizeof(device), ":%s", number);
		if (!user_allows(device))
			continue;
		weft_append(devices, size, "%s%s", *devices ? "," : "", device);
		found = true;
	}
	globfree(&ports);
	return found;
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

/* The setting holds an interface's name, in any case, or an address of it. */
int ucx_read_interface(char *name, char *why)
{
	char setting[256] = "";
	struct ifaddrs *list;
	int ret =
		ucx_host->setting_text("iface", setting, sizeof(setting), why);

	if (ret || !*setting || getifaddrs(&list))
		return ret;
	for (const struct ifaddrs *i = list; i && !*name; i = i->ifa_next)
		if (!strcasecmp(setting, i->ifa_name) ||
		    has_address(i, setting))
			snprintf(name, IF_NAMESIZE, "%s", i->ifa_name);
	freeifaddrs(list);
	return 0;
}

bool ucx_has_other_interfaces(const char *name)
{
	struct ifaddrs *list;
	bool found = false;

	if (getifaddrs(&list))
		return false;
	for (const struct ifaddrs *i = list; i; i = i->ifa_next)
		found |= i->ifa_addr && i->ifa_addr->sa_family != AF_PACKET &&
			 (i->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP &&
			 strcmp(i->ifa_name, name) != 0;
	freeifaddrs(list);
	return found;
}
