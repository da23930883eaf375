#include "cm/name.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>

#include "base/log.h"
#include "cm/uri.h"

static bool is_v4(const struct weft_name *name)
{
	return IN6_IS_ADDR_V4MAPPED(&name->ip);
}

int weft_format_family(uint32_t format)
{
	if (format == FI_SOCKADDR_IN)
		return AF_INET;
	return format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_UNSPEC;
}

void weft_name_set_job(struct weft_name *name, uint64_t job, uint32_t rank)
{
	if (!job)
		return;
	name->form |= WEFT_NAME_IN_JOB;
	name->job = job;
	name->rank = rank;
}

/* Where packed addresses begin.  They end with `ip`. */
static size_t packed_start(const struct weft_name *name)
{
	return name->form & WEFT_NAME_IN_JOB ? offsetof(struct weft_name, ip)
					     : offsetof(struct weft_name, rank);
}

static size_t packed_size(const struct weft_name *name)
{
	return offsetof(struct weft_name, endpoint) - packed_start(name);
}

void weft_name_set_ips(struct weft_name *name, const struct weft_ips *ips)
{
	uint8_t bytes[sizeof(*name)] = {0};
	struct weft_ips back;

	weft_ips_pack(ips, bytes, packed_size(name));
	weft_ips_unpack(bytes, sizeof(bytes), &back);
	if (back.count > 1 && weft_ips_have(&back, ips->ip)) {
		name->form |= WEFT_NAME_PACKED;
		memcpy((uint8_t *)name + packed_start(name), bytes,
		       packed_size(name));
	} else {
		name->ip = ips->ip[0];
	}
}

void weft_name_ips(const struct weft_name *name, struct weft_ips *ips)
{
	ips->count = 0;
	if (name->port && name->form & WEFT_NAME_PACKED)
		weft_ips_unpack((const uint8_t *)name + packed_start(name),
				packed_size(name), ips);
	else if (name->port)
		weft_ips_add(ips, &name->ip);
}

bool weft_name_is_valid(const struct weft_name *name)
{
	if (name->version != WEFT_NAME_VERSION ||
	    name->form & ~(WEFT_NAME_IN_JOB | WEFT_NAME_PACKED))
		return false;
	if (!name->by_service)
		return name->endpoint != 0;
	return name->port && !weft_ip_is_wildcard(&name->ip) &&
	       name->rank < WEFT_MEMBER_MAX &&
	       !(name->form | name->job | name->endpoint | name->secret);
}

static size_t import_socket(int family, const void *address, size_t size,
			    struct weft_name *name)
{
	union weft_sockaddr socket = {0};
	size_t length;

	if (size < sizeof(socket.v4))
		return 0;
	memcpy(&socket, address, sizeof(socket.v4));
	if (family != AF_UNSPEC && family != socket.any.sa_family)
		return 0;
	*name = (struct weft_name){.version = WEFT_NAME_VERSION,
				   .by_service = 1};
	if (socket.any.sa_family == AF_INET) {
		length = sizeof(socket.v4);
		name->ip.s6_addr16[5] = 0xffff;
		name->ip.s6_addr32[3] = socket.v4.sin_addr.s_addr;
		name->port = ntohs(socket.v4.sin_port);
	} else if (socket.any.sa_family == AF_INET6 &&
		   size >= sizeof(socket.v6)) {
		length = sizeof(socket.v6);
		memcpy(&socket, address, length);
		name->ip = socket.v6.sin6_addr;
		name->port = ntohs(socket.v6.sin6_port);
	} else {
		length = 0;
	}
	return length;
}

size_t weft_name_import(uint32_t format, const void *address, size_t size,
			struct weft_name *name)
{
	if (weft_format_is_socket(format))
		return import_socket(weft_format_family(format), address, size,
				     name);
	if (format == FI_ADDR_STR)
		return weft_uri_import(address, size, name);
	if (size < sizeof(*name))
		return 0;
	memcpy(name, address, sizeof(*name));
	return name->version == WEFT_NAME_VERSION ? sizeof(*name) : 0;
}

size_t weft_name_export(uint32_t format, const struct weft_name *name,
			union weft_address *address)
{
	if (format == FI_ADDR_STR)
		return weft_uri_export(name, address->text);
	if (!weft_format_is_socket(format)) {
		address->name = *name;
		return sizeof(*name);
	}
	if (is_v4(name) && format != FI_SOCKADDR_IN6) {
		address->socket.v4 = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_port = htons(name->port),
			.sin_addr.s_addr = name->ip.s6_addr32[3]};
		return sizeof(address->socket.v4);
	}
	address->socket.v6 =
		(struct sockaddr_in6){.sin6_family = AF_INET6,
				      .sin6_port = htons(name->port),
				      .sin6_addr = name->ip};
	return sizeof(address->socket.v6);
}

size_t weft_name_import_any(uint32_t format, const void *address, size_t size,
			    struct weft_name *name)
{
	if (format != FI_ADDR_STR && size)
		format = *(const uint8_t *)address == WEFT_NAME_VERSION
				 ? FI_FORMAT_UNSPEC
				 : FI_SOCKADDR;
	return weft_name_import(format, address, size, name);
}

uint32_t weft_format_of_name(uint32_t format, const struct weft_name *name)
{
	return weft_format_is_socket(format) && !name->by_service
		       ? FI_FORMAT_UNSPEC
		       : format;
}

int weft_name_resolve(const char *node, const char *service, int family,
		      bool numeric, struct weft_name *name, char *why)
{
	struct addrinfo hints = {
		.ai_flags = AI_PASSIVE | (numeric ? AI_NUMERICHOST : 0),
		.ai_family = family,
		.ai_socktype = SOCK_STREAM,
	};
	struct addrinfo *list, *best;
	int ret;

	/* getaddrinfo would wrap it round. */
	if (service && strtoul(service, NULL, 10) > UINT16_MAX)
		return weft_explain(why, -FI_EINVAL,
				    "service %.40s is not a port: the last is "
				    "65535",
				    service);
	ret = getaddrinfo(node, service ? service : "0", &hints, &list);
	if (ret)
		return weft_explain(why, -FI_EADDRNOTAVAIL,
				    "cannot resolve node %.200s, service "
				    "%.40s: %s",
				    node ? node : "(none)",
				    service ? service : "(none)",
				    gai_strerror(ret));
	assert(list);
	/* Every host must turn one name into one address: IPv4 comes first. */
	for (best = list; best && best->ai_family != AF_INET;)
		best = best->ai_next;
	best = best ? best : list;
	import_socket(AF_UNSPEC, best->ai_addr, best->ai_addrlen, name);
	freeaddrinfo(list);
	return 0;
}

const char *weft_name_print(uint32_t format, const struct weft_name *name,
			    char *text)
{
	const char *scheme = "weft";
	char ip[WEFT_IP_TEXT];
	struct weft_ips ips;

	if (weft_format_is_socket(format))
		scheme = is_v4(name) ? "fi_sockaddr_in" : "fi_sockaddr_in6";
	snprintf(text, WEFT_NAME_TEXT, "%s://", scheme);
	weft_name_ips(name, &ips);
	if (ips.count || name->by_service)
		weft_append(text, WEFT_NAME_TEXT, "%s",
			    weft_ip_print(ips.count ? ips.ip : &name->ip,
					  name->port, ip));
	if (!name->by_service)
		weft_append(text, WEFT_NAME_TEXT, "/%016" PRIx64,
			    name->endpoint);
	if (weft_name_job(name))
		weft_append(text, WEFT_NAME_TEXT, "?rank=%" PRIu32, name->rank);
	if (weft_name_job(name) && !name->secret && !name->port)
		weft_append(text, WEFT_NAME_TEXT, "&job=%" PRIx64, name->job);
	return text;
}
