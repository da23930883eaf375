/*
 * A packed address is a tag and some of its eight 16-bit groups.  An odd tag
 * has a bit for each group that is not zero.  The first group of an IPv6
 * address that reaches other hosts never is, which leaves the even tags free.
 */
#include "cm/ip.h"

#include <arpa/inet.h>
#include <stdio.h>

enum {
	GROUPS = 8,
	TAG_END = 0,
	TAG_IPV4 = 2,
	IPV4_GROUPS = 0xc0,
};

bool weft_ip_is_wildcard(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip) ? !ip->s6_addr32[3]
					: IN6_IS_ADDR_UNSPECIFIED(ip);
}

bool weft_ip_is_loopback(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip) ? ip->s6_addr[12] == IN_LOOPBACKNET
					: IN6_IS_ADDR_LOOPBACK(ip);
}

struct in6_addr weft_ip_wildcard(int family)
{
	struct in6_addr ip = IN6ADDR_ANY_INIT;

	if (family == AF_INET)
		ip.s6_addr16[5] = 0xffff;
	return ip;
}

struct in6_addr weft_ip_loopback(int family)
{
	struct in6_addr ip = weft_ip_wildcard(family);

	ip.s6_addr32[3] = htonl(family == AF_INET ? INADDR_LOOPBACK : 1);
	return ip;
}

const char *weft_ip_print(const struct in6_addr *ip, uint16_t port, char *text)
{
	bool v4 = IN6_IS_ADDR_V4MAPPED(ip);
	char number[INET6_ADDRSTRLEN];

	inet_ntop(weft_ip_family(ip), &ip->s6_addr[v4 ? 12 : 0], number,
		  sizeof(number));
	snprintf(text, WEFT_IP_TEXT, v4 ? "%s:%u" : "[%s]:%u", number, port);
	return text;
}

bool weft_ips_have(const struct weft_ips *ips, const struct in6_addr *ip)
{
	for (size_t i = 0; i < ips->count; i++)
		if (IN6_ARE_ADDR_EQUAL(&ips->ip[i], ip))
			return true;
	return false;
}

void weft_ips_add(struct weft_ips *ips, const struct in6_addr *ip)
{
	if (ips->count < WEFT_IPS_MAX && !weft_ips_have(ips, ip))
		ips->ip[ips->count++] = *ip;
}

static unsigned int tag_of(const struct in6_addr *ip)
{
	unsigned int tag = 1;

	if (IN6_IS_ADDR_V4MAPPED(ip))
		return TAG_IPV4;
	for (int group = 1; group < GROUPS; group++)
		tag |= (ip->s6_addr16[group] != 0) << group;
	return tag;
}

static unsigned int groups_of(unsigned int tag)
{
	return tag == TAG_IPV4 ? IPV4_GROUPS : tag;
}

static size_t packed_size(unsigned int tag)
{
	return 1 + 2 * (size_t)__builtin_popcount(groups_of(tag));
}

void weft_ips_pack(const struct weft_ips *ips, uint8_t *bytes, size_t size)
{
	size_t at = 0;

	for (size_t i = 0; i < ips->count; i++) {
		unsigned int tag = tag_of(&ips->ip[i]);

		if (packed_size(tag) > size - at)
			continue;
		bytes[at++] = (uint8_t)tag;
		for (int group = 0; group < GROUPS; group++) {
			if (!(groups_of(tag) >> group & 1))
				continue;
			memcpy(bytes + at, &ips->ip[i].s6_addr16[group], 2);
			at += 2;
		}
	}
}

void weft_ips_unpack(const uint8_t *bytes, size_t size, struct weft_ips *ips)
{
	size_t at = 0;

	ips->count = 0;
	while (at < size && bytes[at] != TAG_END &&
	       packed_size(bytes[at]) <= size - at) {
		unsigned int tag = bytes[at++];
		struct in6_addr ip =
			weft_ip_wildcard(tag == TAG_IPV4 ? AF_INET : AF_INET6);

		for (int group = 0; group < GROUPS; group++) {
			if (!(groups_of(tag) >> group & 1))
				continue;
			memcpy(&ip.s6_addr16[group], bytes + at, 2);
			at += 2;
		}
		weft_ips_add(ips, &ip);
	}
}
