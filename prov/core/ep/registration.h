/*
 * A memory region's registrations with transports.  They belong to the region,
 * and so to its domain: each is made on first need, and shared by all who then
 * need the same.  A transport registers memory with one interface, so there is
 * one for each route, and its endpoint's lock must be held to get or put it.
 */
#ifndef WEFT_EP_REGISTRATION_H
#define WEFT_EP_REGISTRATION_H

#include "ep/ep.h"

struct weft_registration {
	struct weft_memory *memory; /* NULL if the transport refused */
	struct weft_packed_key key; /* what a peer needs to access it */
	struct weft_mr *mr;
	const struct weft_route *route;
	unsigned int access; /* enum weft_access */
	size_t users;
	bool listed; /* in mr->registrations, under the domain's table mutex */
	LIST_ENTRY(weft_registration) link;
};

/* NULL without memory. */
struct weft_registration *weft_registration_get(struct weft_mr *mr,
						const struct weft_route *route,
						unsigned int access);
/* The last user ends it.  Takes NULL. */
void weft_registration_put(struct weft_registration *registration);
/* Later users get new ones, since the region's pages may have changed.  It
 * needs no endpoint's lock. */
void weft_registration_invalidate(struct weft_mr *mr);

#endif
