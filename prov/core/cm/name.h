/* An endpoint's address.  It says only where to connect. */
#ifndef WEFT_CM_NAME_H
#define WEFT_CM_NAME_H

#include "cm/ip.h"

enum {
	WEFT_NAME_VERSION = 0xa2,
	WEFT_NAME_TEXT = 128,
	/* The contexts of each direction that a scalable endpoint may have. */
	WEFT_CONTEXT_BITS = 6,
	WEFT_CONTEXT_MAX = 1 << WEFT_CONTEXT_BITS,
	/* And its members: see fabric/scalable.c. */
	WEFT_MEMBER_MAX = 2 * WEFT_CONTEXT_MAX,
	/* The bits of an incarnation that say which member it is. */
	WEFT_MEMBER_MASK = (WEFT_MEMBER_MAX - 1) << 1,
};

enum weft_name_form {
	/* `rank` and `job` are set.  Otherwise addresses may take their room.
	 */
	WEFT_NAME_IN_JOB = 1 << 0,
	/* Several addresses are packed, in place of `ip`. */
	WEFT_NAME_PACKED = 1 << 1,
};

struct weft_name {
	uint8_t version;
	/* Named by node and service: just `ip`, `port` and `rank`. */
	uint8_t by_service : 1;
	uint8_t form : 7;   /* enum weft_name_form */
	uint16_t port;	    /* 0: not reachable by TCP */
	uint32_t rank;	    /* in `job`; by service, the member */
	uint64_t job;	    /* an MPI job */
	struct in6_addr ip; /* IPv4 is mapped */
	uint64_t endpoint;  /* its listener's incarnation */
	uint64_t secret;    /* a HELLO must repeat it */
};

_Static_assert(sizeof(struct weft_name) == 48, "LCI allows no more");

union weft_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* An address in any format that applications see. */
union weft_address {
	struct weft_name name;
	union weft_sockaddr socket;
	char text[WEFT_NAME_TEXT];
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

static inline struct weft_name weft_name_at(const struct in6_addr *ip,
					    uint16_t port)
{
	return (struct weft_name){.version = WEFT_NAME_VERSION,
				  .by_service = 1,
				  .port = port,
				  .ip = *ip};
}

/* Which member of a scalable endpoint it names.  Any other endpoint is member
 * 0, and only such names reach the application. */
static inline unsigned int weft_name_member(const struct weft_name *name)
{
	return name->by_service ? name->rank
				: (name->endpoint & WEFT_MEMBER_MASK) >> 1;
}

static inline struct weft_name weft_name_of_member(const struct weft_name *name,
						   unsigned int member)
{
	struct weft_name result = *name;

	if (name->by_service)
		result.rank = member;
	else
		result.endpoint ^= (weft_name_member(name) ^ member) << 1;
	return result;
}

/* 0 if it names none. */
static inline uint64_t weft_name_job(const struct weft_name *name)
{
	return name->form & WEFT_NAME_IN_JOB ? name->job : 0;
}

/* The job, if there is one, is set first.  Addresses that do not fit are left
 * out. */
void weft_name_set_job(struct weft_name *name, uint64_t job, uint32_t rank);
void weft_name_set_ips(struct weft_name *name, const struct weft_ips *ips);
/* Best first.  There are none without a port. */
void weft_name_ips(const struct weft_name *name, struct weft_ips *ips);

/* AF_INET, AF_INET6 or AF_UNSPEC. */
int weft_format_family(uint32_t format);

/* Whether somebody could be reached by it. */
bool weft_name_is_valid(const struct weft_name *name);

/* Reads at most `size` bytes of an application's address.  Returns its length,
 * or 0 if it is not one of that format. */
size_t weft_name_import(uint32_t format, const void *address, size_t size,
			struct weft_name *name);
/* Returns the length. */
size_t weft_name_export(uint32_t format, const struct weft_name *name,
			union weft_address *address);

/* Endpoints with socket addresses of either family, and with names of their
 * own, may be peers or share a domain.  So this takes any of those, unless the
 * domain's `format` is text. */
size_t weft_name_import_any(uint32_t format, const void *address, size_t size,
			    struct weft_name *name);
/* The format in which such a domain shows that name. */
uint32_t weft_format_of_name(uint32_t format, const struct weft_name *name);

/* A chosen name.  Either string may be NULL: no node means every address of
 * this host, no service any port. */
int weft_name_resolve(const char *node, const char *service, int family,
		      bool numeric, struct weft_name *name, char *why);

/* Returns `text`, of WEFT_NAME_TEXT bytes.  The secret is left out. */
const char *weft_name_print(uint32_t format, const struct weft_name *name,
			    char *text);

#endif
