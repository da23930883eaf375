#include "cm/interfaces.h"

#include <ifaddrs.h>
#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "cm/network.h"

#define SEPARATORS ",; \t"

/* Best first. */
enum rank {
	RANK_DEFAULT_ROUTE,
	RANK_ORDINARY,
	RANK_FURTHER, /* an interface of those two has a better address */
	RANK_VIRTUAL,
	RANK_NO_CARRIER,
	RANK_LOOPBACK,
	RANK_UNUSABLE,
};

struct survey {
	const struct ifaddrs *all;
	const char *wanted; /* an entry of FI_WEFT_IFACE, or "" */
	int family;
	struct weft_ips routed; /* the sources of the default routes */
};

/* Container bridges and tunnels. */
static bool is_virtual(const struct ifaddrs *iface)
{
	static const char *const prefixes[] = {
		"br-",	"cali",	   "cilium", "cni",    "docker",    "flannel",
		"kube", "lxcbr",   "lxdbr",  "podman", "tailscale", "tap",
		"tun",	"vboxnet", "virbr",  "vmnet",  "wg",	    "zt"};

	for (size_t i = 0; i < weft_count(prefixes); i++)
		if (!strncmp(iface->ifa_name, prefixes[i], strlen(prefixes[i])))
			return true;
	return iface->ifa_flags & IFF_POINTOPOINT;
}

static bool read_ip(const struct ifaddrs *iface, struct in6_addr *ip)
{
	struct weft_name name;

	if (!iface->ifa_addr ||
	    !weft_name_import(FI_SOCKADDR, iface->ifa_addr, SIZE_MAX, &name))
		return false;
	*ip = name.ip;
	return true;
}

static bool is_usable(const struct ifaddrs *iface, int family,
		      struct in6_addr *ip)
{
	return read_ip(iface, ip) && iface->ifa_flags & IFF_UP &&
	       (family == AF_UNSPEC || family == weft_ip_family(ip)) &&
	       !IN6_IS_ADDR_LINKLOCAL(ip);
}

static bool is_wanted(const struct survey *survey, const struct ifaddrs *iface,
		      const struct in6_addr *ip)
{
	char why[WEFT_REASON_SIZE];
	struct weft_name given;

	return !*survey->wanted ||
	       !strcasecmp(survey->wanted, iface->ifa_name) ||
	       (!weft_name_resolve(survey->wanted, NULL, survey->family, true,
				   &given, why) &&
		IN6_ARE_ADDR_EQUAL(&given.ip, ip));
}

/* The list has all IPv4 addresses ahead of IPv6. */
static bool is_first_of_interface(const struct survey *survey,
				  const struct ifaddrs *iface)
{
	struct in6_addr ip;

	for (const struct ifaddrs *i = survey->all; i != iface; i = i->ifa_next)
		if (!strcmp(i->ifa_name, iface->ifa_name) &&
		    is_usable(i, survey->family, &ip))
			return false;
	return true;
}

static enum rank rank_of(const struct survey *survey,
			 const struct ifaddrs *iface, struct in6_addr *ip)
{
	if (!is_usable(iface, survey->family, ip) ||
	    !is_wanted(survey, iface, ip))
		return RANK_UNUSABLE;
	if (iface->ifa_flags & IFF_LOOPBACK)
		return weft_ip_is_loopback(ip) ? RANK_LOOPBACK : RANK_VIRTUAL;
	if (!(iface->ifa_flags & IFF_RUNNING))
		return RANK_NO_CARRIER;
	if (is_virtual(iface))
		return RANK_VIRTUAL;
	if (!is_first_of_interface(survey, iface))
		return RANK_FURTHER;
	return weft_ips_have(&survey->routed, ip) ? RANK_DEFAULT_ROUTE
						  : RANK_ORDINARY;
}

/* Only a default route leads to these reserved addresses.  Nothing is sent. */
static void find_default_routes(struct weft_ips *sources)
{
	static const char *const nowhere[] = {"240.0.0.1", "3fff:fff::1"};

	for (size_t i = 0; i < weft_count(nowhere); i++) {
		char why[WEFT_REASON_SIZE];
		struct weft_name towards;
		struct in6_addr ip;

		if (!weft_name_resolve(nowhere[i], "9", AF_UNSPEC, true,
				       &towards, why) &&
		    weft_network_source(&towards, &ip))
			weft_ips_add(sources, &ip);
	}
}

static void collect(const struct survey *survey, struct weft_ips *ips)
{
	for (enum rank rank = 0; rank < RANK_UNUSABLE; rank++) {
		for (const struct ifaddrs *i = survey->all; i;
		     i = i->ifa_next) {
			bool alone = *survey->wanted || rank == RANK_LOOPBACK;
			struct in6_addr ip;

			if (!(alone && ips->count) &&
			    rank_of(survey, i, &ip) == rank)
				weft_ips_add(ips, &ip);
		}
	}
}

static bool has_another_family(struct survey survey)
{
	struct weft_ips found = {0};

	survey.family = AF_UNSPEC;
	collect(&survey, &found);
	return found.count;
}

/* A listed interface that is down may come back, so it keeps its place. */
static bool find_down(const struct survey *survey, struct weft_ips *ips)
{
	bool exists = false;

	for (const struct ifaddrs *i = survey->all; i; i = i->ifa_next) {
		struct ifaddrs as_if_up = *i;
		struct in6_addr ip;

		if (i->ifa_flags & IFF_UP)
			continue;
		as_if_up.ifa_flags |= IFF_UP;
		exists |= !strcasecmp(survey->wanted, i->ifa_name);
		if (is_usable(&as_if_up, survey->family, &ip) &&
		    is_wanted(survey, i, &ip)) {
			weft_ips_add(ips, &ip);
			return true;
		}
	}
	return exists;
}

static int explain_none(const struct survey *survey, const char *setting,
			char *why)
{
	char names[WEFT_REASON_SIZE / 2] = "";
	struct in6_addr ip;

	if (!*survey->wanted)
		return weft_explain(why, -FI_ENETDOWN,
				    "no network interface is up");
	for (const struct ifaddrs *i = survey->all; i; i = i->ifa_next)
		if (is_usable(i, survey->family, &ip) &&
		    is_first_of_interface(survey, i))
			weft_append(names, sizeof(names), " %s", i->ifa_name);
	return weft_explain(why, -FI_EINVAL,
			    "FI_WEFT_IFACE %s \"%s\", but it takes the name or "
			    "IP address of an interface that is up%s:%s",
			    strcmp(setting, survey->wanted) ? "has" : "is",
			    survey->wanted,
			    survey->family == AF_INET	 ? ", for IPv4"
			    : survey->family == AF_INET6 ? ", for IPv6"
							 : "",
			    *names ? names : " there is none");
}

/* One address for each entry, and those that are down last. */
static int collect_listed(struct survey survey, const char *setting,
			  struct weft_ips *ips, char *why)
{
	char list[sizeof(((struct weft_settings *)NULL)->iface)], *rest;
	struct weft_ips down = {0};

	snprintf(list, sizeof(list), "%s", setting);
	for (char *entry = strtok_r(list, SEPARATORS, &rest); entry;
	     entry = strtok_r(NULL, SEPARATORS, &rest)) {
		struct weft_ips found = {0};

		survey.wanted = entry;
		collect(&survey, &found);
		if (found.count)
			weft_ips_add(ips, found.ip);
		else if (!find_down(&survey, &down) &&
			 !has_another_family(survey))
			return explain_none(&survey, setting, why);
	}
	survey.wanted = setting;
	if (!ips->count)
		return explain_none(&survey, setting, why);
	for (size_t i = 0; i < down.count; i++)
		weft_ips_add(ips, &down.ip[i]);
	return 0;
}

int weft_interfaces_list(const struct weft_settings *settings, int family,
			 struct weft_ips *ips, char *why)
{
	struct survey survey = {.wanted = settings->iface, .family = family};
	struct ifaddrs *all;
	int ret;

	ips->count = 0;
	if (getifaddrs(&all))
		return weft_explain_errno(why, "list the network interfaces");
	survey.all = all;
	if (*survey.wanted) {
		ret = collect_listed(survey, settings->iface, ips, why);
	} else {
		find_default_routes(&survey.routed);
		collect(&survey, ips);
		ret = ips->count ? 0 : explain_none(&survey, "", why);
	}
	freeifaddrs(all);
	return ret;
}

int weft_interfaces_choose(const struct weft_settings *settings, int family,
			   const struct weft_name *towards,
			   struct weft_name *name, char *why)
{
	struct weft_ips ips;
	int ret;

	if (!*settings->iface && towards &&
	    weft_network_source(towards, &name->ip))
		return 0;
	ret = weft_interfaces_list(settings, family, &ips, why);
	if (!ret)
		name->ip = ips.ip[0];
	return ret;
}

bool weft_interface_name(const struct in6_addr *ip, char *name)
{
	const struct ifaddrs *i;
	struct ifaddrs *all;
	struct in6_addr its;
	bool found;

	if (getifaddrs(&all))
		return false;
	for (i = all; i && !(read_ip(i, &its) && IN6_ARE_ADDR_EQUAL(&its, ip));)
		i = i->ifa_next;
	found = i;
	/* A label such as eth0:1 is not an interface. */
	if (found)
		snprintf(name, IF_NAMESIZE, "%.*s",
			 (int)strcspn(i->ifa_name, ":"), i->ifa_name);
	freeifaddrs(all);
	return found;
}
