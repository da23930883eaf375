/* One transport as one endpoint uses it. */
#ifndef WEFT_DISPATCH_ROUTE_H
#define WEFT_DISPATCH_ROUTE_H

#include "dispatch/selection.h"

enum {
	WEFT_WATCH_MAX = 8
};

struct weft_route {
	struct weft_iface *iface;
	struct weft_transport_ops ops;
	struct weft_transport_info info;
	struct weft_station *station;
	const char *name;
	size_t index;
	bool loaded, open;
	size_t connections;
	uint64_t last_busy; /* the station's count of polls */
	int watched[WEFT_WATCH_MAX];
	size_t watched_count;
	int refusal; /* why it cannot be used, for good */
	char why[WEFT_REASON_SIZE];
};

/* Both may be called again, and give the same answer. */
int weft_route_load(struct weft_route *route, char *why);
int weft_route_open(struct weft_route *route, char *why);
void weft_route_close(struct weft_route *route);

/* As in struct weft_host. */
int weft_route_watch(struct weft_route *route, int fd);
void weft_route_unwatch(struct weft_route *route, int fd);

/* Polls every open route.  Returns how much happened. */
int weft_routes_poll(struct weft_station *station);
/* Polls those after the first, an idle one less often while another is busy:
 * its poll may be a system call. */
int weft_routes_poll_others(struct weft_station *station, int first_found);
/* The next poll passes over no route unchecked.  It needs no lock. */
void weft_routes_look_soon(struct weft_station *station);
/* Returns 0 if every route will wake the service thread, WEFT_RETRY if one has
 * work, or -FI_ENOSYS if one must be polled on a timer. */
int weft_routes_arm(struct weft_station *station);
/* Undoes that.  Otherwise each packet would wake the thread inside the kernel,
 * for as long as the application reads it first. */
void weft_routes_disarm(struct weft_station *station);

#endif
