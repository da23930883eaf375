#include "transport/route.h"

#include "base/log.h"
#include "common/descriptors.h"

enum {
	/* A route counts as busy for this many polls after it found work. */
	BUSY_POLLS = 256,
	/* The most polls between looks at the clock. */
	CLOCK_POLLS = 256,
	/* Idle routes get one part in this many of a busy first route's time.
	 * Polled every time, an idle TCP route makes 8-byte latency on shm 9
	 * times as high. */
	IDLE_SHARE = 100,
	/* Loading a library takes a few. */
	LOAD_DESCRIPTORS = 4,
};

/* The longest that an idle route is passed over. */
#define IDLE_ROUTE_DELAY (150 * WEFT_US)

void weft_routes_init(struct weft_routes *routes)
{
	for (size_t i = 0; i < routes->selection->count; i++) {
		const struct weft_choice *choice =
			&routes->selection->choices[i];
		struct weft_route *route = &routes->all[i];

		route->set = routes;
		route->name = choice->name;
		route->index = i;
		/* Asked again on another thread, it might answer otherwise. */
		if (!choice->usable)
			route->refusal = weft_explain(route->why, -FI_ENODATA,
						      "%s", choice->why);
	}
}

void weft_routes_close(struct weft_routes *routes)
{
	while (routes->open_count)
		weft_route_close(routes->opened[--routes->open_count]);
}

/* An address has room for one transport's job and rank. */
struct weft_location weft_routes_locate(struct weft_routes *routes)
{
	char why[WEFT_REASON_SIZE];

	for (size_t i = 0; i < routes->selection->count; i++) {
		const struct weft_choice *choice =
			&routes->selection->choices[i];
		struct weft_location at = {.endpoint = routes->endpoint};
		struct weft_route *route = &routes->all[i];
		int ret;

		if (!choice->usable || choice->deferred ||
		    weft_route_load(route, why) || !route->ops.locate)
			continue;
		ret = route->ops.locate(&at, why);
		if (!ret)
			return at;
		route->refusal = weft_explain(route->why, ret, "%s", why);
	}
	return (struct weft_location){0};
}

static int refuse(struct weft_route *route, int status, char *why)
{
	bool transient;

	/* Libraries that run out of descriptors seldom say so. */
	if (weft_descriptors_left(LOAD_DESCRIPTORS) < LOAD_DESCRIPTORS)
		status = -FI_EMFILE;
	transient = status == -FI_ENOMEM || status == -FI_EMFILE ||
		    status == -FI_ENOSPC ||
		    (route->loaded && weft_descriptors_are_scarce());
	weft_explain_limit(why, status);
	if (route->set->selection->by_name || route->loaded)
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
	ret = weft_selection_load(route->set->selection, route->index,
				  route->set->host, &route->ops, &route->info,
				  why);
	if (ret)
		return refuse(route, ret, why);
	route->loaded = true;
	return 0;
}

/* The domain's table and limits replace those that were loaded. */
static int join_pd(struct weft_route *route, char *why)
{
	struct weft_pds *pds = route->set->pds;
	int ret = weft_pds_open(pds, route->index, why);

	if (ret)
		return ret;
	route->ops = pds->all[route->index].ops;
	route->info = pds->all[route->index].info;
	return 0;
}

int weft_route_open(struct weft_route *route, char *why)
{
	struct weft_routes *routes = route->set;
	int ret = weft_route_load(route, why);

	if (ret || route->open)
		return ret;
	/* UCX, for one, aborts if it runs out halfway. */
	if (!(route->info.flags & WEFT_TRANSPORT_LOCAL) && !route->ops.adopt &&
	    weft_descriptors_are_scarce())
		return refuse(route,
			      weft_explain(why, -FI_EMFILE,
					   "too few descriptors are left"),
			      why);
	if (route->ops.open_pd || route->info.flags & WEFT_TRANSPORT_RAILS)
		ret = join_pd(route, why);
	if (ret)
		return refuse(route, ret, why);
	route->info.host = routes->host;
	/* Atomics that will not be used may still cost something to set up. */
	if (routes->settings->cpu_atomics ||
	    (routes->selection->count > 1 &&
	     !(route->info.flags & WEFT_TRANSPORT_COHERENT_ATOMICS)))
		route->info.atomic_widths = 0;
	ret = route->ops.open(route, routes->endpoint, &route->info,
			      &route->iface, why);
	route->open = !ret;
	if (!ret)
		ret = weft_registry_check(&route->ops, &route->info, why);
	if (ret) {
		weft_route_close(route);
		return refuse(route, ret, why);
	}
	routes->opened[routes->open_count++] = route;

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
			weft_client_forget(route->set->client, fd);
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
	route->last_busy = route->set->polls;
	return found;
}

int weft_routes_poll(struct weft_routes *routes)
{
	int found = 0;

	for (size_t i = 0; i < routes->open_count; i++)
		found += poll_route(routes->opened[i]);
	return found;
}

void weft_routes_look_soon(struct weft_routes *routes)
{
	atomic_store_explicit(&routes->next_look, 0, memory_order_relaxed);
}

/* Whether idle routes are due while the first is busy. */
static bool look_at_clock(struct weft_routes *routes)
{
	uint64_t now = weft_now();

	/* Two fast polls say little: a loop that drains a queue makes them. */
	routes->stride = now - routes->looked < IDLE_ROUTE_DELAY
				 ? weft_min(2 * routes->stride + 1, CLOCK_POLLS)
				 : 0;
	atomic_store_explicit(&routes->next_look,
			      routes->polls + routes->stride,
			      memory_order_relaxed);
	routes->looked = now;
	return now >= routes->idle_due;
}

/* A device's queue costs little to poll, and a socket much. */
static void postpone_idle_routes(struct weft_routes *routes)
{
	uint64_t cost = weft_now() - routes->looked;

	routes->idle_due =
		routes->looked + weft_min(IDLE_SHARE * cost, IDLE_ROUTE_DELAY);
}

static bool is_busy(const struct weft_route *route)
{
	return route->set->polls - route->last_busy <= BUSY_POLLS;
}

int weft_routes_poll_others(struct weft_routes *routes, int first_found)
{
	bool unoccupied, due;
	int found = 0;

	routes->polls++;
	if (first_found)
		routes->opened[0]->last_busy = routes->polls;
	unoccupied = !is_busy(routes->opened[0]);
	due = !unoccupied && look_at_clock(routes);
	for (size_t i = 1; i < routes->open_count; i++) {
		struct weft_route *route = routes->opened[i];

		if (unoccupied || due || is_busy(route))
			found += poll_route(route);
		if (is_busy(route))
			weft_routes_look_soon(routes);
	}
	if (due)
		postpone_idle_routes(routes);
	return found;
}

int weft_routes_arm(struct weft_routes *routes)
{
	int result = 0;

	for (size_t i = 0; i < routes->open_count; i++) {
		struct weft_route *route = routes->opened[i];
		int ret;

		if (!is_live(route))
			continue;
		ret = route->ops.arm ? route->ops.arm(route->iface)
				     : -FI_ENOSYS;
		if (ret == WEFT_RETRY)
			return ret;
		for (size_t w = 0; !ret && w < route->watched_count; w++)
			ret = weft_client_arm(routes->client,
					      route->watched[w]);
		if (ret)
			result = -FI_ENOSYS;
	}
	return result;
}

bool weft_routes_rearm(struct weft_routes *routes)
{
	for (size_t i = 0; i < routes->open_count; i++) {
		struct weft_route *route = routes->opened[i];

		if (is_live(route) && route->ops.arm &&
		    route->ops.arm(route->iface) == WEFT_RETRY)
			return false;
	}
	return true;
}

void weft_routes_disarm(struct weft_routes *routes)
{
	for (size_t i = 0; i < routes->open_count; i++) {
		const struct weft_route *route = routes->opened[i];

		for (size_t w = 0; w < route->watched_count; w++)
			weft_client_disarm(routes->client, route->watched[w]);
	}
}
