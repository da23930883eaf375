/* An endpoint's address.  It says only where to connect. */
#ifndef WEFT_CM_NAME_H
#define WEFT_CM_NAME_H

#include <netinet/in.h>

#include "base/common.h"

enum {
	WEFT_NAME_VERSION = 0xa1,
	WEFT_NAME_TEXT = 96,
};

struct weft_name {
	uint8_t version;
	/* Named by node and service: just `ip` and `port`, the rest zero. */
	uint8_t by_service;
	uint16_t port;	    /* 0: not reachable by TCP */
	uint32_t rank;	    /* in `job` */
	struct in6_addr ip; /* IPv4 is mapped */
	uint64_t host;	    /* see weft_network_host */
	uint64_t job;	    /* an MPI job, or 0 */
	uint64_t endpoint;  /* its listener's incarnation */
	uint64_t secret;    /* a HELLO must repeat it */
};

_Static_assert(sizeof(struct weft_name) == 56, "middleware allows no more");

union weft_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* An address in any format that applications see. */
union weft_address {
	struct weft_name name;
	union weft_sockaddr socket;
};

static inline bool weft_name_equal(const struct weft_name *a,
				   const struct weft_name *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static inline bool weft_format_is_socket(uint32_t format)
{
	return format == FI_SOCKADDR || format == FI_SOCKADDR_IN ||
	       format == FI_SOCKADDR_IN6;
}

/* AF_INET, AF_INET6 or AF_UNSPEC. */
int weft_format_family(uint32_t format);

/* Whether somebody could be reached by it. */
bool weft_name_is_valid(const struct weft_name *name);
bool weft_name_is_wildcard(const struct weft_name *name);
bool weft_name_is_loopback(const struct weft_name *name);

/* Reads at most `size` bytes of an application's address.  Returns its length,
 * or 0 if it is not one of that format. */
size_t weft_name_import(uint32_t format, const void *address, size_t size,
			struct weft_name *name);
/* Returns the length. */
size_t weft_name_export(uint32_t format, const struct weft_name *name,
			union weft_address *address);

/* A chosen name.  Either string may be NULL: no node means every address of
 * this host, no service any port. */
int weft_name_resolve(const char *node, const char *service, int family,
		      bool numeric, struct weft_name *name, char *why);

/* Returns `text`, of WEFT_NAME_TEXT bytes.  The secret is left out. */
const char *weft_name_print(uint32_t format, const struct weft_name *name,
			    char *text);

#endif
