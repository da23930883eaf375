/* A domain's protection domains: one for each transport that registers memory
 * for all of the domain's endpoints. */
#ifndef WEFT_TRANSPORT_PD_H
#define WEFT_TRANSPORT_PD_H

#include <pthread.h>

#include "transport/selection.h"

/* Once `open`, nothing in it changes until the domain closes. */
struct weft_pd_slot {
	atomic_bool open;
	struct weft_pd *handle; /* NULL if the transport needs none here */
	struct weft_transport_ops ops;
	struct weft_transport_info info;
};

struct weft_pds {
	pthread_mutex_t mutex; /* held while one opens */
	const struct weft_selection *selection;
	const struct weft_host *host;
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
