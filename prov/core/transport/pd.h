/* A domain's protection domains: one for each transport that registers memory
 * for all of the domain's endpoints. */
#ifndef WEFT_TRANSPORT_PD_H
#define WEFT_TRANSPORT_PD_H

#include <pthread.h>

#include "transport/selection.h"

/* In weft_transport_info.flags, and the core's own: the table is that of rail/,
 * which spreads the transport over several NICs. */
#define WEFT_ON_RAILS (UINT32_C(1) << 31)

/* What a peer knows a NIC by. */
struct weft_rail_label {
	char name[80];	     /* of an RDMA port or a network interface */
	uint8_t address[16]; /* as in IPv6; zeros if it is not known */
};

/* Once `open`, nothing in it changes until the domain closes. */
struct weft_pd_slot {
	atomic_bool open;
	struct weft_pd *handle; /* NULL if the transport needs none here */
	struct weft_transport_ops ops;
	struct weft_transport_info info;
	struct weft_rail_label label; /* of the NIC, if there is only one */
};

struct weft_pds {
	pthread_mutex_t mutex; /* held while one opens */
	const struct weft_selection *selection;
	const struct weft_host *host;
	/* The owner may set these two.  The function is called for a transport
	 * with WEFT_TRANSPORT_RAILS, and opens the slot if it finds several. */
	const struct weft_settings *settings;
	int (*open_rails)(struct weft_pd_slot *slot,
			  const struct weft_settings *settings, char *why);
	struct weft_pd_slot all[WEFT_ROUTE_MAX]; /* as in the selection */
};

void weft_pds_init(struct weft_pds *pds, const struct weft_selection *selection,
		   const struct weft_host *host);
void weft_pds_destroy(struct weft_pds *pds);

/* Loads that transport and opens its protection domain, unless that is done.
 * The slot then has the table and the limits that endpoints are to use. */
int weft_pds_open(struct weft_pds *pds, size_t index, char *why);

/* The slot, if it has a protection domain by now. */
static inline const struct weft_pd_slot *weft_pds_get(struct weft_pds *pds,
						      size_t index)
{
	const struct weft_pd_slot *slot = &pds->all[index];

	return slot->open && slot->handle ? slot : NULL;
}

#endif
