#include "ep/ep.h"

#include <sys/epoll.h>

#include "base/fork.h"
#include "base/log.h"
#include "ep/control.h"
#include "ep/grace.h"
#include "ep/handshake.h"
#include "ep/kin.h"
#include "ep/linger.h"
#include "ep/progress.h"
#include "ep/registration.h"
#include "ep/scalable.h"

static int poll_nothing(struct weft_iface *iface)
{
	return 0;
}

static void close_protocols(struct weft_ep *ep)
{
	for (const struct weft_protocol *const *each = ep->protocols; *each;
	     each++)
		(*each)->close(ep);
}

void weft_ep_visit_ops(struct weft_ep *ep,
		       void (*visit)(struct weft_ep *ep, struct weft_op *op))
{
	for (const struct weft_protocol *const *each = ep->protocols; *each;
	     each++)
		if ((*each)->visit_ops)
			(*each)->visit_ops(ep, visit);
}

static int allocate(struct weft_ep *ep, char *why)
{
	int ret;

	weft_tx_ctx_init(&ep->tx);
	weft_rx_ctx_init(ep);
	ep->bounce = aligned_alloc(WEFT_CACHE_LINE, WEFT_EAGER_MAX);
	ret = ep->bounce ? 0 : -FI_ENOMEM;
	for (const struct weft_protocol *const *each = ep->protocols;
	     *each && !ret; each++)
		ret = (*each)->open ? (*each)->open(ep) : 0;
	weft_rx_ctx_update_fast(ep);
	return ret ? weft_explain(why, ret, "out of memory") : 0;
}

static void deallocate(struct weft_ep *ep)
{
	weft_ctx_destroy(&ep->tx.base);
	weft_ctx_destroy(&ep->rx.base);
	free(ep->bounce);
	free(ep->peers_by_addr);
	weft_fd_close(ep->epoll_fd);
}

static int prepare_to_connect(struct weft_ep *ep, const struct weft_host *host,
			      char *why)
{
	struct weft_domain *domain = ep->domain;
	int ret;

	ep->epoll_fd = weft_fd_adopt(epoll_create1(EPOLL_CLOEXEC));
	if (ep->epoll_fd < 0)
		return weft_explain_errno(why, "make an epoll set");
	ret = weft_listener_init(&ep->listener, &domain->settings, ep->epoll_fd,
				 why);
	if (ret)
		return ret;
	if (ep->scalable)
		weft_listener_follow(&ep->listener,
				     &ep->scalable->acceptor.listener,
				     ep->member);
	ep->listener.on_request = weft_handshake_accept;
	ep->listener.room = weft_cache_room;
	ep->routes.host = host;
	ep->routes.settings = &domain->settings;
	ep->routes.selection = &domain->selection;
	ep->routes.pds = &domain->pds;
	ep->routes.client = &ep->async.client;
	ep->routes.endpoint = ep->listener.incarnation;
	weft_routes_init(&ep->routes);
	ep->async.client.serve = weft_progress_serve;
	return weft_service_add(&domain->service, &ep->async.client,
				ep->epoll_fd, why);
}

static void set_defaults(struct weft_ep *ep)
{
	struct weft_domain *domain = ep->domain;

	ep->control_due = ep->cancel.due = ep->async.sweep_due = WEFT_NEVER;
	ep->silence_due = WEFT_NEVER;
	ep->epoll_fd = -1;
	ep->poll = poll_nothing;
	ep->work = WEFT_WORK_MANUAL;
	weft_kinds_close(&domain->kinds);
	ep->hmem = domain->described ? domain->kinds.count > 0
				     : weft_kinds_any(&domain->kinds);
	weft_lock_init(&ep->lock, domain->biased);
	weft_cache_init(&ep->cache);
}

static void undo_init(struct weft_ep *ep)
{
	close_protocols(ep);
	deallocate(ep);
	weft_lock_destroy(&ep->lock);
}

int weft_ep_init_shared(struct weft_ep *ep)
{
	char why[WEFT_REASON_SIZE];
	int ret;

	ep->rx.is_shared = true;
	set_defaults(ep);
	/* It has nothing to do, and no service thread to hand that to. */
	ep->work = WEFT_WORK_MANUAL | WEFT_WORK_ASYNC;
	ret = allocate(ep, why);
	if (ret)
		undo_init(ep);
	return ret;
}

int weft_ep_init(struct weft_ep *ep, const struct weft_host *host, char *why)
{
	struct weft_domain *domain = ep->domain;
	int ret;

	set_defaults(ep);
	ret = allocate(ep, why);
	if (!ret)
		ret = prepare_to_connect(ep, host, why);
	if (ret) {
		undo_init(ep);
		return ret;
	}
	weft_cache_enlist(&ep->cache);
	pthread_mutex_lock(&domain->mutex);
	LIST_INSERT_HEAD(&domain->eps, ep, link);
	pthread_mutex_unlock(&domain->mutex);
	return 0;
}

/* A connected endpoint's src_addr is only what it shows. */
static int listen_with(struct weft_ep *ep, struct weft_listener *listener,
		       char *why)
{
	const struct weft_selection *selection = &ep->domain->selection;
	struct weft_location at;

	if (listener->listening)
		return 0;
	if (ep->src_addr.by_service && !ep->connected)
		return weft_listener_listen_at(listener, &ep->src_addr, why);
	at = weft_routes_locate(&ep->routes);
	return weft_listener_listen(listener, selection->needs_socket,
				    selection->needs_tcp, &at, why);
}

static int listen_as_member(struct weft_ep *ep, char *why)
{
	struct weft_acceptor *acceptor = &ep->scalable->acceptor;
	int ret;

	pthread_mutex_lock(&acceptor->mutex);
	ep->src_addr = ep->scalable->src_addr;
	ret = listen_with(ep, &acceptor->listener, why);
	weft_listener_follow(&ep->listener, &acceptor->listener, ep->member);
	pthread_mutex_unlock(&acceptor->mutex);
	return ret;
}

int weft_ep_listen(struct weft_ep *ep)
{
	char why[WEFT_REASON_SIZE];
	int ret;

	if (ep->enabled)
		return 0;
	ret = ep->scalable ? listen_as_member(ep, why)
			   : listen_with(ep, &ep->listener, why);
	if (ret == -FI_EINVAL)
		weft_complain(why);
	else if (ret)
		weft_warn("%s", why);
	return ret;
}

int weft_ep_open_route(struct weft_ep *ep, struct weft_route *route, char *why)
{
	bool was_open = route->open;
	int ret = weft_route_open(route, why);

	if (ret || was_open)
		return ret;
	ep->pins |= route->info.pd != NULL;
	if (ep->routes.open_count > 1) {
		ep->work |= WEFT_WORK_ROUTES;
	} else {
		ep->poll = route->ops.poll;
		ep->iface = route->iface;
	}
	weft_domains_watch_exit(route->info.flags & WEFT_TRANSPORT_COLLECTIVE);
	weft_progress_update_mode(ep);
	return 0;
}

/* Opens the routes that must be open before a peer asks for them.  Without
 * `collective`, leaves those that wait for others, and returns 1 if any. */
static int open_routes(struct weft_ep *ep, bool collective, char *why)
{
	const struct weft_selection *selection = &ep->domain->selection;
	char reasons[WEFT_REASON_SIZE] = "";
	bool waiting = false;
	int ret = -FI_ENODATA;

	for (size_t i = 0; i < selection->count; i++) {
		struct weft_route *route = &ep->routes.all[i];

		if (!selection->choices[i].usable ||
		    (selection->choices[i].deferred && ep->routes.open_count))
			continue;
		ret = weft_route_load(route, why);
		if (!ret && !collective &&
		    route->info.flags & WEFT_TRANSPORT_COLLECTIVE)
			waiting = true;
		else if (!ret)
			ret = weft_ep_open_route(ep, route, why);
		if (ret)
			weft_append(reasons, sizeof(reasons), "%s%s: %s",
				    *reasons ? "; " : "", route->name, why);
	}
	if (waiting || ep->routes.open_count)
		return waiting;
	return weft_explain(why, ret, "no listed transport opens: %s", reasons);
}

int weft_ep_enable(struct weft_ep *ep, char *why)
{
	const struct weft_name *name = &ep->listener.name;
	int ret = open_routes(ep, false, why);

	if (ret < 0)
		return ret;
	/* A server will hear from other hosts before it inserts an address. */
	if (name->by_service && !weft_ip_is_loopback(&name->ip))
		weft_registrar_go_remote(ep->domain);
	ep->work |= ret ? WEFT_WORK_COLLECTIVE : 0;
	weft_rx_ctx_update_fast(ep);
	ep->enabled = true;
	if (ep->scalable)
		ep->scalable->in_use = ep->scalable->callable[ep->member] =
			true;
	if (ep->av_table->file)
		weft_control_wake_by(ep, 0);
	weft_progress_update_mode(ep);
	return 0;
}

void weft_ep_open_collective(struct weft_ep *ep)
{
	char why[WEFT_REASON_SIZE];

	/* Whoever needs a transport that failed is told why. */
	open_routes(ep, true, why);
	ep->work &= ~WEFT_WORK_COLLECTIVE;
	weft_progress_update_mode(ep);
}

void weft_ep_connect(struct weft_peer *peer)
{
	if (peer->ep->work & WEFT_WORK_COLLECTIVE)
		weft_ep_open_collective(peer->ep);
	weft_handshake_start(peer);
}

/* Leaves each peer held, so that none is freed while the protocols close. */
static void disconnect_peers(struct weft_ep *ep)
{
	struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link) {
		weft_peer_stop_receiving(peer);
		weft_peer_hold(peer);
		weft_peer_fail(peer, -FI_ESHUTDOWN, "our endpoint closed");
	}
	LIST_FOREACH(peer, &ep->peers, link)
		weft_peer_teardown(peer);
}

/* Whatever addresses still hold them. */
static void free_peers(struct weft_ep *ep)
{
	struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link)
		weft_kin_leave(peer);
	peer = LIST_FIRST(&ep->peers);
	for (struct weft_peer *next; peer; peer = next) {
		next = LIST_NEXT(peer, link);
		peer->references = 1;
		weft_peer_drop(peer);
	}
}

void weft_ep_close_shared(struct weft_ep *ep)
{
	weft_lock_seize(&ep->lock);
	weft_ctx_unbind(&ep->rx.base);
	close_protocols(ep);
	free_peers(ep);
	weft_lock_release(&ep->lock);
	deallocate(ep);
}

/* A sharer keeps its receive queue to the end: the receives that it takes are
 * not its own to discard. */
void weft_ep_close(struct weft_ep *ep)
{
	bool shares = ep->rx.owner != ep;
	struct weft_domain *domain = ep->domain;
	struct weft_ring *tx = ep->tx.base.ring;

	weft_lock_seize(&ep->lock);
	weft_grace_abandon(ep);
	weft_ctx_unbind(&ep->tx.base);
	if (!shares)
		weft_ctx_unbind(&ep->rx.base);
	weft_rx_ctx_update_fast(ep);
	weft_lock_release(&ep->lock);
	weft_cache_delist(&ep->cache);
	weft_service_remove(&ep->async.client);
	if (!ep->scalable)
		weft_linger_connecting(ep,
				       weft_now() + WEFT_CONNECTING_PATIENCE);
	weft_linger(ep, true, tx);

	/* Registrations must go after the connections and before the routes. */
	pthread_mutex_lock(&domain->mutex);
	weft_lock_seize(&ep->lock);
	LIST_REMOVE(ep, link);
	ep->enabled = false;
	weft_listener_stop(&ep->listener);
	disconnect_peers(ep);
	close_protocols(ep);
	if (ep->scalable)
		weft_scalable_leave(ep);
	pthread_mutex_unlock(&domain->mutex);
	if (domain->settings.stats)
		weft_stats_print(ep);
	free_peers(ep);
	if (shares)
		TAILQ_REMOVE(&ep->rx.owner->rx.sharers, ep, rx.sharer_link);
	weft_routes_close(&ep->routes);
	weft_stream_cache_clear(&ep->stream_cache);
	ep->poll = poll_nothing;
	ep->work = WEFT_WORK_MANUAL;
	weft_lock_release(&ep->lock);
	deallocate(ep);
}
