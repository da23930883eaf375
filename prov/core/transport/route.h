/* One transport as one endpoint uses it. */
#ifndef WEFT_TRANSPORT_ROUTE_H
#define WEFT_TRANSPORT_ROUTE_H

#include "base/service.h"
#include "transport/pd.h"

enum {
	WEFT_WATCH_MAX = 4 * WEFT_RAILS_MAX
};

struct weft_route {
	struct weft_iface *iface; /* the transport's, while `open` */
	struct weft_transport_ops ops;
	struct weft_transport_info info;
	struct weft_routes *set;
	const char *name;
	size_t index; /* in the selection, and in set->all */
	bool loaded, open;
	size_t connections;
	uint64_t last_busy;	     /* set->polls when it last had work */
	int watched[WEFT_WATCH_MAX]; /* descriptors that announce its work */
	size_t watched_count;
	/* negative if it can never be used, for the reason in `why` */
	int refusal;
	char why[WEFT_REASON_SIZE];
};

/* The routes of one endpoint. */
struct weft_routes {
	struct weft_route *opened[WEFT_ROUTE_MAX]; /* oldest first */
	size_t open_count;

	/* Passing over idle routes while the first is busy. */
	uint64_t polls;
	_Atomic uint64_t next_look; /* the poll that next reads the clock */
	uint64_t stride;	    /* polls from one reading to the next */
	uint64_t looked;	    /* the last reading */
	uint64_t idle_due;	    /* when the idle routes get their turn */

	/* The owner sets these before weft_routes_init. */
	const struct weft_host *host;
	const struct weft_settings *settings;
	const struct weft_selection *selection;
	struct weft_pds *pds;
	struct weft_client *client; /* sleeps on the watched descriptors */
	uint64_t endpoint;	    /* as in struct weft_location */

	struct weft_route all[WEFT_ROUTE_MAX]; /* in order of preference */
};

void weft_routes_init(struct weft_routes *routes);
void weft_routes_close(struct weft_routes *routes);
/* The job and rank of the first transport that has them, or zeros. */
struct weft_location weft_routes_locate(struct weft_routes *routes);

/* Both may be called again, and give the same answer. */
int weft_route_load(struct weft_route *route, char *why);
int weft_route_open(struct weft_route *route, char *why);
void weft_route_close(struct weft_route *route);

/* As in struct weft_host. */
int weft_route_watch(struct weft_route *route, int fd);
void weft_route_unwatch(struct weft_route *route, int fd);

/* Polls every open route.  Returns how much happened. */
int weft_routes_poll(struct weft_routes *routes);
/* Polls those after the first, an idle one less often while another is busy:
 * its poll may be a system call. */
int weft_routes_poll_others(struct weft_routes *routes, int first_found);
/* The next poll passes over no route unchecked.  It needs no lock. */
void weft_routes_look_soon(struct weft_routes *routes);
/* Returns 0 if every route will wake the service thread, WEFT_RETRY if one has
 * work, or -FI_ENOSYS if one must be polled on a timer. */
int weft_routes_arm(struct weft_routes *routes);
/* Arms the transports again after a poll.  Their descriptors are still watched,
 * or have woken the thread.  Returns false if one has work. */
bool weft_routes_rearm(struct weft_routes *routes);
/* Undoes weft_routes_arm.  Otherwise each packet would wake the thread inside
 * the kernel, for as long as the application reads it first. */
void weft_routes_disarm(struct weft_routes *routes);

/* Whether this poll may pass over the routes after the first. */
WEFT_INLINE bool weft_routes_skip_others(struct weft_routes *routes, int found)
{
	if (routes->polls >=
	    atomic_load_explicit(&routes->next_look, memory_order_relaxed))
		return false;
	routes->polls++;
	if (found)
		routes->opened[0]->last_busy = routes->polls;
	return true;
}

#endif
