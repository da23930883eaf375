/* What a domain keeps of its registrations.  See registration.h. */
#ifndef WEFT_EP_REGISTRAR_H
#define WEFT_EP_REGISTRAR_H

#include <pthread.h>

#include "base/multimap.h"
#include "transport/pd.h"

enum weft_monitor_state {
	WEFT_MONITOR_UNTRIED,
	WEFT_MONITOR_OPEN,
	WEFT_MONITOR_ABSENT,
};

struct weft_registrar {
	pthread_mutex_t mutex; /* guards all that is not atomic */
	enum weft_monitor_state monitor;

	/* For registration_region.c. */
	struct weft_multimap regions; /* by descriptor */
	LIST_HEAD(, weft_mr) host_regions, device_regions;
	uint64_t last_serial;
	pthread_cond_t pinned; /* a region's `pinning` has fallen */
	/* New regions are registered with it at once, if it is not NULL. */
	const struct weft_pd_slot *_Atomic first_pd;
	atomic_bool looked_for_pd;
	/* Pinned for regions, and the most that is before a peer needs it. */
	size_t region_bytes, region_limit;

	/* For rma/mr_move.c: regions that closed soon after a move was tried.
	 */
	atomic_uint short_lives;

	/* For registration_cache.c. */
	void *trees[WEFT_ROUTE_MAX]; /* of tsearch; no two entries overlap */
	TAILQ_HEAD(, weft_registration) lru; /* the least recently used first */
	size_t cache_bytes, cache_limit;
	uint64_t changes_seen; /* of the monitor's */
	bool trusts_monitor;   /* to see every change to an entry's pages */
	bool lacks_on_demand[WEFT_ROUTE_MAX];
	_Atomic uint64_t sweep_due;
};

#endif
