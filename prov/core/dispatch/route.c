#include "dispatch/route.h"

#include "base/log.h"
#include "dispatch/station.h"

enum {
	/* A route counts as busy for this many polls after it found work. */
	BUSY_POLLS = 256,
	/* The most polls between looks at the clock. */
	CLOCK_POLLS = 256,
	/* Idle routes get one part in this many of a busy first route's time.
	 */
	IDLE_SHARE = 100,
};

/* The longest that an idle route is passed over. */
#define IDLE_ROUTE_DELAY (150 * WEFT_US)

static int refuse(struct weft_route *route, int status, char *why)
{
	bool transient = status == -FI_ENOMEM || status == -FI_EMFILE ||
			 weft_descriptors_are_scarce();

	weft_explain_limit(why, status);
	if (route->station->selection->by_name || route->loaded)
		weft_warn("cannot use transport %s: %s", route->name, why);
	else
		weft_inform("cannot use transport %s: %s", route->name, why);
	if (!transient)
		route->refusal = weft_explain(route->why, status, "%s", why);
	return status;
}

int weft_route_load(struct weft_route *route, char *why)
{
	int ret;

	if (route->refusal)
		return weft_explain(why, route->refusal, "%s", route->why);
	if (route->loaded)
		return 0;
	ret = weft_registry_load(route->name, &route->ops, why);
	if (!ret)
		ret = weft_registry_query(&route->ops, route->station->host,
					  &route->info, why);
	if (ret)
		return refuse(route, ret, why);
	route->loaded = true;
	return 0;
}

int weft_route_open(struct weft_route *route, char *why)
{
	struct weft_station *station = route->station;
	int ret = weft_route_load(route, why);

	if (ret || route->open)
		return ret;
	/* UCX, for one, aborts if it runs out halfway. */
	if (!(route->info.flags & WEFT_TRANSPORT_LOCAL) &&
	    weft_descriptors_are_scarce())
		return refuse(route,
			      weft_explain(why, -FI_EMFILE,
					   "too few descriptors are left"),
			      why);
	/* Atomics that will not be used may still cost something to set up. */
	if (station->settings->cpu_atomics ||
	    (station->selection->count > 1 &&
	     !(route->info.flags & WEFT_TRANSPORT_COHERENT_ATOMICS)))
		route->info.atomic_widths = 0;
	ret = route->ops.open(route, station->incarnation, &route->info,
			      &route->iface, why);
	route->open = !ret;
	if (!ret)
		ret = weft_registry_check(&route->ops, &route->info, why);
	if (ret) {
		weft_route_close(route);
		return refuse(route, ret, why);
	}
	station->opened[station->open_count++] = route;
	station->hooks->opened(route);
	return 0;
}

void weft_route_close(struct weft_route *route)
{
	while (route->watched_count)
		weft_route_unwatch(route, route->watched[0]);
	if (route->open)
		route->ops.close(route->iface);
	route->open = false;
}

int weft_route_watch(struct weft_route *route, int fd)
{
	if (route->watched_count == WEFT_WATCH_MAX) {
		weft_warn("transport %s may watch only %d descriptors: gather "
			  "them in an epoll set",
			  route->name, WEFT_WATCH_MAX);
		return -FI_ENOSPC;
	}
	route->watched[route->watched_count++] = fd;
	return 0;
}

void weft_route_unwatch(struct weft_route *route, int fd)
{
	for (size_t i = 0; i < route->watched_count; i++) {
		if (route->watched[i] == fd) {
			weft_client_forget(route->station->client, fd);
			route->watched[i] =
				route->watched[--route->watched_count];
			return;
		}
	}
}

/* Without connections only a transport that can be dialled has news. */
static bool is_live(const struct weft_route *route)
{
	return route->connections || route->ops.dial;
}

static int poll_route(struct weft_route *route)
{
	int found = is_live(route) ? route->ops.poll(route->iface) : 0;

	if (found <= 0)
		return 0;
	route->last_busy = route->station->polls;
	return found;
}

int weft_routes_poll(struct weft_station *station)
{
	int found = 0;

	for (size_t i = 0; i < station->open_count; i++)
		found += poll_route(station->opened[i]);
	return found;
}

void weft_routes_look_soon(struct weft_station *station)
{
	atomic_store_explicit(&station->next_look, 0, memory_order_relaxed);
}

/* Whether idle routes are due while the first is busy. */
static bool look_at_clock(struct weft_station *station)
{
	uint64_t now = weft_now();

	/* Two quick polls say little: a loop that drains a queue makes them. */
	station->stride =
		now - station->looked < IDLE_ROUTE_DELAY
			? weft_min(2 * station->stride + 1, CLOCK_POLLS)
			: 0;
	atomic_store_explicit(&station->next_look,
			      station->polls + station->stride,
			      memory_order_relaxed);
	station->looked = now;
	return now >= station->idle_due;
}

/* A device's queue costs little to poll, and a socket much. */
static void postpone_idle_routes(struct weft_station *station)
{
	uint64_t cost = weft_now() - station->looked;

	station->idle_due =
		station->looked + weft_min(IDLE_SHARE * cost, IDLE_ROUTE_DELAY);
}

static bool is_busy(const struct weft_route *route)
{
	return route->station->polls - route->last_busy <= BUSY_POLLS;
}

int weft_routes_poll_others(struct weft_station *station, int first_found)
{
	bool unoccupied, due;
	int found = 0;

	station->polls++;
	if (first_found)
		station->opened[0]->last_busy = station->polls;
	unoccupied = !is_busy(station->opened[0]);
	due = !unoccupied && look_at_clock(station);
	for (size_t i = 1; i < station->open_count; i++) {
		struct weft_route *route = station->opened[i];

		if (unoccupied || due || is_busy(route))
			found += poll_route(route);
		if (is_busy(route))
			weft_routes_look_soon(station);
	}
	if (due)
		postpone_idle_routes(station);
	return found;
}

int weft_routes_arm(struct weft_station *station)
{
	int result = 0;

	for (size_t i = 0; i < station->open_count; i++) {
		struct weft_route *route = station->opened[i];
		int ret;

		if (!is_live(route))
			continue;
		ret = route->ops.arm ? route->ops.arm(route->iface)
				     : -FI_ENOSYS;
		if (ret == WEFT_RETRY)
			return ret;
		for (size_t w = 0; !ret && w < route->watched_count; w++)
			ret = weft_client_arm(station->client,
					      route->watched[w]);
		if (ret)
			result = -FI_ENOSYS;
	}
	return result;
}

void weft_routes_disarm(struct weft_station *station)
{
	for (size_t i = 0; i < station->open_count; i++) {
		const struct weft_route *route = station->opened[i];

		for (size_t w = 0; w < route->watched_count; w++)
			weft_client_disarm(station->client, route->watched[w]);
	}
}
