#include "dispatch/station.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "base/fork.h"
#include "dispatch/handshake.h"
#include "dispatch/network.h"

enum {
	EVENT_BATCH = 256
};

int weft_station_init(struct weft_station *station, char *why)
{
	station->unix_fd = station->tcp_fd = station->spare_fd = -1;
	station->epoll_fd = -1;
	station->accept_due = WEFT_NEVER;
	station->due = WEFT_NEVER;
	TAILQ_INIT(&station->strangers);
	for (size_t i = 0; i < station->selection->count; i++) {
		const struct weft_choice *choice =
			&station->selection->choices[i];
		struct weft_route *route = &station->routes[i];

		route->station = station;
		route->name = choice->name;
		route->index = i;
		/* Asked again on another thread, it might answer otherwise. */
		if (!choice->usable)
			route->refusal = weft_explain(route->why, -FI_ENODATA,
						      "%s", choice->why);
	}
	if (getentropy(&station->incarnation, sizeof(station->incarnation)))
		return weft_explain_errno(why, "get random bytes");
	station->incarnation |= 1;
	station->epoll_fd = weft_fd_adopt(epoll_create1(EPOLL_CLOEXEC));
	if (station->epoll_fd < 0)
		return weft_explain_errno(why, "make an epoll set");
	return 0;
}

void weft_station_destroy(struct weft_station *station)
{
	struct weft_peer *peer;

	weft_station_stop_listening(station);
	while ((peer = LIST_FIRST(&station->peers))) {
		weft_peer_hold(peer);
		weft_peer_fail(peer, -FI_ESHUTDOWN, "our endpoint closed");
		weft_peer_bury(peer);
		peer->references = 1;
		weft_peer_drop(peer);
	}
	while (station->open_count)
		weft_route_close(station->opened[--station->open_count]);
	weft_fd_close(station->epoll_fd);
}

static int add_listener(struct weft_station *station, int *slot, int fd,
			char *why)
{
	/* Edge-triggered, so that a failing accept does not spin. */
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};

	if (fd < 0)
		return fd;
	*slot = fd;
	if (epoll_ctl(station->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return weft_explain_errno(why, "watch a listening socket");
	return 0;
}

static int listen_tcp(struct weft_station *station, char *why)
{
	return add_listener(
		station, &station->tcp_fd,
		weft_listen_tcp(station->settings, &station->name, why), why);
}

static int listen_unix(struct weft_station *station, char *why)
{
	station->spare_fd = weft_fd_adopt(eventfd(0, EFD_CLOEXEC));
	return add_listener(station, &station->unix_fd,
			    weft_listen_unix(&station->name, why), why);
}

static int listen_as_chosen(struct weft_station *station, char *why)
{
	struct weft_name *name = &station->name;
	int family = IN6_IS_ADDR_V4MAPPED(&name->ip) ? AF_INET : AF_INET6;
	/* A caller that TCP has answered must find the local socket too. */
	int ret = name->port ? listen_unix(station, why) : 0;

	if (!ret)
		ret = listen_tcp(station, why);
	if (!ret && station->unix_fd < 0)
		ret = listen_unix(station, why);
	if (!ret && weft_name_is_wildcard(name))
		ret = weft_network_choose(station->settings, family, NULL, name,
					  why);
	return ret;
}

/* An address has room for one transport's job and rank. */
static void locate(struct weft_station *station, char *why)
{
	for (size_t i = 0; i < station->selection->count; i++) {
		const struct weft_choice *choice =
			&station->selection->choices[i];
		struct weft_location at = {.endpoint = station->incarnation};
		struct weft_route *route = &station->routes[i];
		int ret;

		if (!choice->usable || choice->deferred ||
		    weft_route_load(route, why) || !route->ops.locate)
			continue;
		ret = route->ops.locate(&at, why);
		if (ret) {
			route->refusal =
				weft_explain(route->why, ret, "%s", why);
			continue;
		}
		station->name.job = at.job;
		station->name.rank = at.rank;
		break;
	}
}

static int listen_as_ourselves(struct weft_station *station, char *why)
{
	struct weft_name *name = &station->name;
	int ret = 0;

	*name = (struct weft_name){.version = WEFT_NAME_VERSION,
				   .host = weft_network_host(),
				   .endpoint = station->incarnation};
	/* With no socket, only the job's own ranks can call. */
	if (station->selection->needs_socket &&
	    getentropy(&name->secret, sizeof(name->secret)))
		return weft_explain_errno(why, "get random bytes");
	locate(station, why);
	if (station->selection->needs_tcp) {
		ret = weft_network_choose(station->settings, AF_UNSPEC, NULL,
					  name, why);
		/* A host without a network still has local peers. */
		if (ret == -FI_ENETDOWN)
			ret = 0;
		else if (!ret)
			ret = listen_tcp(station, why);
	}
	if (!ret && station->selection->needs_socket)
		ret = listen_unix(station, why);
	return ret;
}

int weft_station_listen(struct weft_station *station,
			const struct weft_name *chosen, char *why)
{
	int ret;

	if (chosen)
		station->name = *chosen;
	ret = chosen ? listen_as_chosen(station, why)
		     : listen_as_ourselves(station, why);
	if (ret)
		weft_station_stop_listening(station);
	station->listening = !ret;
	return ret;
}

void weft_station_stop_listening(struct weft_station *station)
{
	while (!TAILQ_EMPTY(&station->strangers))
		weft_answer_dismiss(station, TAILQ_FIRST(&station->strangers));
	weft_fd_close(station->unix_fd);
	weft_fd_close(station->tcp_fd);
	weft_fd_close(station->spare_fd);
	station->unix_fd = station->tcp_fd = station->spare_fd = -1;
	station->listening = false;
}

int weft_station_open_routes(struct weft_station *station, bool collective,
			     char *why)
{
	const struct weft_selection *selection = station->selection;
	char reasons[WEFT_REASON_SIZE] = "";
	bool waiting = false;
	int ret = -FI_ENODATA;

	for (size_t i = 0; i < selection->count; i++) {
		struct weft_route *route = &station->routes[i];

		if (!selection->choices[i].usable ||
		    (selection->choices[i].deferred && station->open_count))
			continue;
		ret = weft_route_load(route, why);
		if (!ret && !collective &&
		    route->info.flags & WEFT_TRANSPORT_COLLECTIVE)
			waiting = true;
		else if (!ret)
			ret = weft_route_open(route, why);
		if (ret)
			weft_append(reasons, sizeof(reasons), "%s%s: %s",
				    *reasons ? "; " : "", route->name, why);
	}
	if (waiting || station->open_count)
		return waiting;
	return weft_explain(why, ret, "no listed transport opens: %s", reasons);
}

void weft_station_wake_by(struct weft_station *station, uint64_t due)
{
	if (due >= station->due)
		return;
	station->due = due;
	weft_client_kick(station->client);
}

static void handle(struct weft_station *station, struct weft_link *link)
{
	struct weft_peer *peer = link ? link->peer : NULL;

	if (!link)
		weft_answer_accept(station);
	else if (link->state == WEFT_LINK_SETTLED)
		weft_peer_read_link(peer);
	else if (peer && peer->state == WEFT_PEER_DYING)
		weft_peer_drop_link(peer);
	else if (link->state >= WEFT_LINK_STRANGER)
		weft_answer_read(station, link);
	else
		weft_dial_read(peer);
}

static struct weft_peer *first_due(struct weft_station *station, uint64_t now)
{
	struct weft_peer *peer;

	LIST_FOREACH(peer, &station->timed, timed)
		if (peer->due <= now)
			break;
	return peer;
}

static void run_timers(struct weft_station *station)
{
	struct weft_peer *peer;
	uint64_t due;

	/* Acting on one peer may move others in the list. */
	while ((peer = first_due(station, weft_now()))) {
		weft_peer_set_timer(peer, WEFT_NEVER);
		weft_peer_on_timer(peer);
	}
	due = weft_answer_timers(station);
	LIST_FOREACH(peer, &station->timed, timed)
		due = weft_min(due, peer->due);
	station->due = due;
}

void weft_station_control(struct weft_station *station)
{
	struct epoll_event event;
	int handled = 0;

	/* One at a time, since handling one may free another's link. */
	while (epoll_wait(station->epoll_fd, &event, 1, 0) == 1) {
		handle(station, event.data.ptr);
		if (++handled == EVENT_BATCH)
			break;
	}
	if (station->due <= weft_now())
		run_timers(station);
	if (handled == EVENT_BATCH)
		weft_station_wake_by(station, 0);
}
