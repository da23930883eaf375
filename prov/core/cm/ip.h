/* IP addresses, with IPv4 mapped into IPv6, and short lists of them. */
#ifndef WEFT_CM_IP_H
#define WEFT_CM_IP_H

#include <netinet/in.h>

#include "base/common.h"

enum {
	WEFT_IPS_MAX = 16,
	WEFT_IP_TEXT = INET6_ADDRSTRLEN + 8,
};

struct weft_ips {
	size_t count;
	struct in6_addr ip[WEFT_IPS_MAX];
};

static inline int weft_ip_family(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip) ? AF_INET : AF_INET6;
}

bool weft_ip_is_wildcard(const struct in6_addr *ip);
bool weft_ip_is_loopback(const struct in6_addr *ip);
struct in6_addr weft_ip_wildcard(int family);
struct in6_addr weft_ip_loopback(int family);
/* Returns `text`, of WEFT_IP_TEXT bytes. */
const char *weft_ip_print(const struct in6_addr *ip, uint16_t port, char *text);

bool weft_ips_have(const struct weft_ips *ips, const struct in6_addr *ip);
/* Does nothing if the list has it, or is full. */
void weft_ips_add(struct weft_ips *ips, const struct in6_addr *ip);

/* Writes those that fit, in order, into zeroed bytes. */
void weft_ips_pack(const struct weft_ips *ips, uint8_t *bytes, size_t size);
/* The bytes may be anything. */
void weft_ips_unpack(const uint8_t *bytes, size_t size, struct weft_ips *ips);

#endif
