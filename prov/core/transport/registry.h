/* Finding, loading and checking transports. */
#ifndef WEFT_TRANSPORT_REGISTRY_H
#define WEFT_TRANSPORT_REGISTRY_H

#include <limits.h>

#include "base/common.h"

enum {
	WEFT_TRANSPORT_NAME = 32,
	WEFT_INSTALLED_MAX = 64,
};

struct weft_installed {
	size_t count;
	char names[WEFT_INSTALLED_MAX][WEFT_TRANSPORT_NAME];
};

/* All that the core knows of transports by name.  The lists end in NULL. */
extern const char *const weft_shipped[];
/* These wait until a peer needs them, which in a job on one host is never. */
extern const char *const weft_deferred[];
/* These use RDMA ports. */
extern const char *const weft_rdma_transports[];
/* FI_WEFT_TRANSPORT, if it is not set. */
extern const char weft_default_transports[];

static inline bool weft_is_listed(const char *const *names, const char *name)
{
	while (*names && strcmp(name, *names) != 0)
		names++;
	return *names;
}

/* Transports are looked for in FI_WEFT_TRANSPORT_PATH, then in ../weft and .
 * from the provider's folder.  A program that links this code names that. */
void weft_registry_set_home(const char *folder);

void weft_registry_list(struct weft_installed *installed);
/* `path` has PATH_MAX bytes.  The reason for -FI_ENOENT lists what exists. */
int weft_registry_find(const char *name, char *path, char *why);
/* Copies the table, with NULL in the slots that an older one lacks. */
int weft_registry_load(const char *name, struct weft_transport_ops *ops,
		       char *why);
int weft_registry_query(const struct weft_transport_ops *ops,
			const struct weft_host *host, bool by_name,
			const char *rdma_ports,
			struct weft_transport_info *info, char *why);
/* Drops from `info` what `ops` cannot back, and brings its limits in range. */
int weft_registry_check(const struct weft_transport_ops *ops,
			struct weft_transport_info *info, char *why);

#endif
