#include "ep/control.h"

#include <sys/epoll.h>

#include "ep/addr.h"
#include "ep/adoption.h"
#include "ep/connected.h"
#include "ep/grace.h"
#include "ep/handshake.h"
#include "ep/peer_cm.h"
#include "ep/rails.h"

enum {
	EVENT_BATCH = 256
};

void weft_control_wake_by(struct weft_ep *ep, uint64_t due)
{
	if (due >= ep->control_due)
		return;
	ep->control_due = due;
	weft_client_kick(&ep->async.client);
}

static void handle(struct weft_ep *ep, struct weft_cm_sock *sock)
{
	struct weft_peer *peer = sock ? sock->owner : NULL;

	if (!sock)
		weft_listener_accept(&ep->listener);
	else if (!peer)
		weft_listener_read(&ep->listener, sock);
	else if (sock->owner == ep->connected)
		weft_connected_on_sock(ep, sock);
	else if (sock->ticket.lane)
		weft_join_on_connected(peer, sock);
	else if (sock->state == WEFT_SOCK_ESTABLISHED)
		weft_peer_read_sock(peer);
	else if (peer->state == WEFT_PEER_DRAINING)
		weft_handshake_hang_up(peer);
	else if (sock->state == WEFT_SOCK_WELCOMED)
		weft_handshake_read_offer(peer);
	else
		weft_handshake_read_reply(peer, sock);
}

/* Acting on one peer may set any timer, which takes that peer off the list. */
static void run_peer_timers(struct weft_ep *ep)
{
	LIST_HEAD(, weft_peer) due = LIST_HEAD_INITIALIZER(due);
	struct weft_peer *peer = LIST_FIRST(&ep->timed_peers);
	uint64_t now = weft_now();

	for (struct weft_peer *next; peer; peer = next) {
		next = LIST_NEXT(peer, timer_link);
		if (peer->timer_due > now)
			continue;
		LIST_REMOVE(peer, timer_link);
		LIST_INSERT_HEAD(&due, peer, timer_link);
	}
	while ((peer = LIST_FIRST(&due))) {
		weft_peer_set_timer(peer, WEFT_NEVER);
		weft_peer_on_timer(peer);
	}
}

static void run_timers(struct weft_ep *ep)
{
	struct weft_peer *peer;
	uint64_t due;

	run_peer_timers(ep);
	weft_listener_run_timers(&ep->listener);
	if (ep->silence_due <= weft_now())
		weft_peers_check_silence(ep);
	if (ep->tx.held_until <= weft_now())
		weft_grace_end(ep);
	due = ep->connected ? weft_connected_run_timer(ep) : WEFT_NEVER;
	due = weft_min(due, weft_ep_follow_removals(ep));
	due = weft_min(due, weft_cache_run(ep));
	due = weft_min(due, weft_listener_due(&ep->listener));
	due = weft_min(due, ep->silence_due);
	due = weft_min(due, ep->tx.held_until);
	LIST_FOREACH(peer, &ep->timed_peers, timer_link)
		due = weft_min(due, peer->timer_due);
	ep->control_due = due;
}

void weft_control_run(struct weft_ep *ep)
{
	struct epoll_event event;
	int handled = 0;

	/* One at a time, since handling one may free another's socket. */
	while (epoll_wait(ep->epoll_fd, &event, 1, 0) == 1) {
		handle(ep, event.data.ptr);
		if (++handled == EVENT_BATCH)
			break;
	}
	weft_control_wake_by(ep, weft_listener_due(&ep->listener));
	if (ep->control_due <= weft_now())
		run_timers(ep);
	if (handled == EVENT_BATCH)
		weft_control_wake_by(ep, 0);
}
