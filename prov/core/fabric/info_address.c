/*
 * The addresses that fi_getinfo returns.  There is always a source.  Unless the
 * application named one or uses socket addresses, it is a blank name, which
 * leaves the endpoint to make its own.
 */
#include <stdio.h>

#include "base/log.h"
#include "cm/interfaces.h"
#include "ep/domain.h"
#include "fabric/info.h"

enum {
	SOCKADDR_IP = 17, /* libfabric 2's FI_SOCKADDR_IP */
};

/* A name whose version is 0 was not given. */
struct ends {
	uint32_t format;
	struct weft_name source, destination;
};

static int family_of(const struct weft_name *name)
{
	return weft_ip_family(&name->ip);
}

static bool resolve(const struct weft_query *query, uint32_t format,
		    struct weft_name *name)
{
	struct weft_uri uri = {.node = query->node, .service = query->service};
	bool source = query->flags & FI_SOURCE;
	int family = weft_format_family(format), ret;
	char why[WEFT_REASON_SIZE];

	if (weft_is_uri(query->node) &&
	    (query->service || !weft_uri_parse(query->node, &uri) ||
	     (uri.endpoint && (source || weft_format_is_socket(format)))))
		return weft_hint_refuse("node", query->node,
					"a host, or fi_sockaddr://HOST:PORT "
					"with no service");
	if (!uri.node && !source)
		uri.node = family == AF_INET6 ? "::1" : "127.0.0.1";
	ret = uri.endpoint ? weft_domains_resolve_uri(
				     &uri, query->settings.timeout, name, why)
			   : weft_name_resolve(uri.node, uri.service, family,
					       query->flags & FI_NUMERICHOST,
					       name, why);
	if (ret)
		weft_warn("%s", why);
	return !ret;
}

static bool import(const char *field, uint32_t format, const void *address,
		   size_t size, struct weft_name *name)
{
	char asked[WEFT_URI_SIZE];

	if (!address || weft_name_import(format, address, size, name))
		return true;
	if (format == FI_FORMAT_UNSPEC &&
	    weft_name_import(FI_SOCKADDR, address, size, name))
		return true;
	snprintf(asked, sizeof(asked), "an unknown address of %zu bytes", size);
	return weft_hint_refuse(field, asked,
				weft_format_is_socket(format)
					? "a socket address of addr_format"
					: "one from fi_getname, or a socket "
					  "address");
}

static bool read_ends(const struct weft_query *query, struct ends *ends)
{
	const struct fi_info *hints = &query->hints;
	bool named = query->node || query->service;
	bool names_source = named && query->flags & FI_SOURCE;

	if (named &&
	    !resolve(query, ends->format,
		     names_source ? &ends->source : &ends->destination))
		return false;
	if (!names_source && !import("src_addr", ends->format, hints->src_addr,
				     hints->src_addrlen, &ends->source))
		return false;
	return (named && !names_source) ||
	       import("dest_addr", ends->format, hints->dest_addr,
		      hints->dest_addrlen, &ends->destination);
}

bool weft_names_interface(const char *domain_name)
{
	return weft_has_assumed_name() && domain_name &&
	       if_nametoindex(domain_name);
}

/* The address of this host that suits the destination and the domain. */
static int choose_ip(const struct weft_query *query, const struct ends *ends,
		     struct weft_name *name, char *why)
{
	const char *domain = query->hints.domain_attr->name;
	const struct weft_name *towards =
		ends->destination.by_service ? &ends->destination : NULL;
	struct weft_settings settings = query->settings;
	int family = weft_format_family(ends->format);

	if (weft_names_interface(domain) && !*settings.iface)
		snprintf(settings.iface, sizeof(settings.iface), "%s", domain);
	/* The destination's family is preferred, and the format's required. */
	if (towards && !weft_interfaces_choose(&settings, family_of(towards),
					       towards, name, why))
		return 0;
	return weft_interfaces_choose(&settings, family, NULL, name, why);
}

static bool default_source(const struct weft_query *query, struct ends *ends)
{
	char why[WEFT_REASON_SIZE];
	int ret;

	ends->source = (struct weft_name){.version = WEFT_NAME_VERSION};
	if (!weft_format_is_socket(ends->format))
		return true;
	ends->source.by_service = 1;
	ret = choose_ip(query, ends, &ends->source, why);
	if (ret == -FI_EINVAL && *query->settings.iface)
		weft_complain(why);
	else if (ret)
		weft_warn("%s", why);
	return !ret;
}

/* Programs that use a node and service have room for a socket address. */
static bool suits_sockets(const struct ends *ends)
{
	const struct weft_name *named =
		ends->destination.version ? &ends->destination : &ends->source;

	return named->by_service;
}

static uint32_t exact_format(const struct ends *ends)
{
	int family = family_of(&ends->source);

	if (ends->destination.version &&
	    family_of(&ends->destination) != family)
		return FI_SOCKADDR;
	return family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
}

/* Leaves the query alone if there is none. */
static void find_interface(struct weft_query *query, const struct ends *ends)
{
	struct weft_name source = ends->source;
	char why[WEFT_REASON_SIZE];

	if ((!source.by_service || weft_ip_is_wildcard(&source.ip)) &&
	    choose_ip(query, ends, &source, why))
		return;
	if (weft_interface_name(&source.ip, query->interface))
		query->has_card =
			weft_nic_of_interface(query->interface, &query->card);
}

int weft_info_export(uint32_t format, const struct weft_name *name,
		     void **address, size_t *size)
{
	union weft_address *copy;

	if (!name->version)
		return 0;
	copy = calloc(1, sizeof(*copy));
	if (!copy)
		return -FI_ENOMEM;
	*size = weft_name_export(format, name, copy);
	*address = copy;
	return 0;
}

int weft_info_addresses(struct weft_query *query, struct fi_info *info)
{
	uint32_t asked = query->hints.addr_format;
	struct ends ends = {.format =
				    asked == SOCKADDR_IP ? FI_SOCKADDR : asked};
	int ret;

	if (asked != FI_FORMAT_UNSPEC && asked != FI_ADDR_STR &&
	    !weft_format_is_socket(ends.format)) {
		weft_hint_refuse_value(
			"addr_format", FI_TYPE_ADDR_FORMAT, asked,
			"FI_FORMAT_UNSPEC, FI_ADDR_STR, FI_SOCKADDR, "
			"FI_SOCKADDR_IN or FI_SOCKADDR_IN6");
		return -FI_ENODATA;
	}
	if (!read_ends(query, &ends))
		return -FI_ENODATA;
	if (asked == FI_FORMAT_UNSPEC && suits_sockets(&ends))
		ends.format = FI_SOCKADDR;
	if (!ends.source.by_service && weft_format_is_socket(ends.format))
		ends.source.version = 0;
	if (!ends.source.version && !default_source(query, &ends))
		return -FI_ENODATA;
	if (ends.format == FI_SOCKADDR && asked != FI_SOCKADDR)
		ends.format = exact_format(&ends);
	info->addr_format = ends.format;
	ret = weft_info_export(ends.format, &ends.source, &info->src_addr,
			       &info->src_addrlen);
	if (!*query->interface &&
	    (weft_has_assumed_name() ||
	     (query->selection.needs_tcp && !query->selection.rdma)))
		find_interface(query, &ends);
	return ret ? ret
		   : weft_info_export(ends.format, &ends.destination,
				      &info->dest_addr, &info->dest_addrlen);
}
