#include "ep/connected.h"

#include "base/log.h"
#include "ep/addr.h"
#include "ep/control.h"
#include "ep/handshake.h"
#include "ep/linger.h"
#include "rail/rail.h"

/* Between calls to a listener whose backlog is full. */
#define REDIAL_PAUSE (10 * WEFT_MS)
/* Between looks at whether the application polls: see await_reader. */
#define FLUSH_TICK (20 * WEFT_MS)

enum {
	FLUSH_TICKS = 2
};

int weft_connected_create(struct weft_ep *ep)
{
	struct weft_connected *connected = calloc(1, sizeof(*connected));

	if (!connected)
		return -FI_ENOMEM;
	connected->ep = ep;
	connected->due = WEFT_NEVER;
	weft_av_table_init(&connected->table);
	ep->connected = connected;
	ep->av_table = &connected->table;
	return 0;
}

void weft_connected_destroy(struct weft_ep *ep)
{
	weft_av_table_destroy(&ep->connected->table);
	free(ep->connected);
	ep->connected = NULL;
}

struct weft_cm_data weft_cm_data_of(const void *bytes, size_t size)
{
	struct weft_cm_data data = {
		.size = bytes ? weft_min(size, WEFT_CM_DATA_MAX) : 0};

	if (data.size)
		memcpy(data.bytes, bytes, data.size);
	return data;
}

struct weft_name weft_connected_name(const struct weft_ep *ep)
{
	struct weft_name name = ep->src_addr;

	if (!name.by_service)
		return name.endpoint ? name : ep->listener.name;
	if (weft_ip_is_wildcard(&name.ip))
		name.ip = ep->listener.ips.count
				  ? ep->listener.ips.ip[0]
				  : weft_ip_loopback(weft_ip_family(&name.ip));
	if (!name.port)
		name.port = ep->listener.name.port;
	return name;
}

/* A caller could claim any IP address, so that of its socket counts. */
struct weft_name weft_connect_source(const struct weft_conn_request *request)
{
	const struct in6_addr *source = &request->sock->ip;
	struct weft_connect connect;

	memcpy(&connect, request->sock->body, sizeof(connect));
	if (!connect.shown.by_service)
		return request->hello.from;
	return weft_name_at(IN6_IS_ADDR_UNSPECIFIED(source) ? &connect.shown.ip
							    : source,
			    connect.shown.port);
}

static void post(struct weft_ep *ep, struct weft_event event)
{
	event.fid = &ep->handle.fid.fid;
	event.context = event.fid->context;
	if (ep->enabled)
		ep->post_event(ep, &event);
}

static void hang_up(struct weft_connected *connected)
{
	weft_dial_stop(&connected->dial);
	if (connected->sock)
		weft_cm_sock_free(connected->sock);
	connected->sock = NULL;
	connected->due = WEFT_NEVER;
}

/* It has ended before it opened. */
static void fail(struct weft_ep *ep, struct weft_event event)
{
	ep->connected->state = WEFT_CONNECTED_ENDED;
	post(ep, event);
	hang_up(ep->connected);
	weft_listener_stop(&ep->listener);
}

static void fail_because(struct weft_ep *ep, int status, const char *why)
{
	char text[WEFT_REASON_SIZE], name[WEFT_NAME_TEXT];

	weft_explain(text, 0, "cannot connect to %s: %s",
		     weft_name_print(ep->domain->format,
				     &ep->connected->shown_peer, name),
		     why);
	weft_inform("%s", text);
	fail(ep, (struct weft_event){.status = status, .text = text});
}

static int greet(struct weft_cm_sock *sock)
{
	const struct weft_connected *connected = sock->owner;
	const struct weft_ep *ep = connected->ep;
	struct weft_connect connect = {
		weft_listener_hello(&ep->listener, &connected->shown_peer),
		weft_connected_name(ep), connected->data};

	return weft_cm_sock_send(sock, WEFT_CM_CONNECT, &connect,
				 sizeof(connect), NULL, 0);
}

static void follow_dial(struct weft_ep *ep)
{
	struct weft_connected *connected = ep->connected;
	char why[WEFT_REASON_SIZE];
	int status;

	connected->due = weft_dial_run(&connected->dial);
	status = weft_dial_failure(&connected->dial, why);
	if (status == -FI_EAGAIN) {
		weft_dial_stop(&connected->dial);
		connected->due = weft_now() + REDIAL_PAUSE;
	} else if (status) {
		/* The second is for addresses of this host, which has no such
		 * listener. */
		bool refused = status == -FI_ECONNRESET ||
			       (status == -FI_EADDRNOTAVAIL &&
				connected->dial.none_here);

		fail_because(ep, refused ? -FI_ECONNREFUSED : status, why);
	}
	weft_control_wake_by(ep, connected->due);
}

void weft_connected_connect(struct weft_ep *ep, const struct weft_name *to,
			    const struct weft_cm_data *data)
{
	struct weft_connected *connected = ep->connected;

	connected->state = WEFT_CONNECTED_DIALLING;
	connected->shown_peer = connected->dial.name = *to;
	connected->data = *data;
	weft_handshake_init_dial(ep, &connected->dial);
	connected->dial.owner = connected;
	connected->dial.greet = greet;
	weft_dial_start(&connected->dial);
	follow_dial(ep);
}

static void flush_receives(struct weft_ep *ep)
{
	ep->connected->due = WEFT_NEVER;
	for (const struct weft_protocol *const *each = ep->protocols; *each;
	     each++)
		if ((*each)->ended)
			(*each)->ended(ep);
}

/*
 * A peer often sends on several connections and closes them all.  Endpoints
 * that share a queue keep no order in it, so a receive that is cancelled on one
 * would come before the last message on another.  It waits until the
 * application has been polling, or asleep on the queue, for a moment.
 */
static void await_reader(struct weft_ep *ep)
{
	struct weft_connected *connected = ep->connected;
	uint64_t polls = ep->polls;

	connected->ticks +=
		polls != connected->polls || polls == ep->async.handed_over;
	connected->polls = polls;
	connected->due = weft_now() + FLUSH_TICK;
	if (connected->ticks == FLUSH_TICKS)
		flush_receives(ep);
}

uint64_t weft_connected_run_timer(struct weft_ep *ep)
{
	struct weft_connected *connected = ep->connected;

	if (connected->due > weft_now())
		return connected->due;
	if (connected->state == WEFT_CONNECTED_ENDED) {
		await_reader(ep);
		return connected->due;
	}
	if (!connected->dial.count)
		weft_dial_start(&connected->dial);
	follow_dial(ep);
	return connected->due;
}

/* The applications have agreed.  Returns false if there is no memory. */
static bool take_peer(struct weft_ep *ep, const struct weft_name *name)
{
	struct weft_connected *connected = ep->connected;

	connected->peer = weft_peer_new(ep, name);
	if (!connected->peer) {
		fail_because(ep, -FI_ENOMEM, "out of memory");
		return false;
	}
	weft_peer_hold(connected->peer);
	connected->state = WEFT_CONNECTED_HANDSHAKE;
	connected->sock = NULL;
	return true;
}

static void on_accept(struct weft_ep *ep, struct weft_cm_sock *sock)
{
	struct weft_accept accept = {0};

	if (sock->msg.length == sizeof(accept))
		memcpy(&accept, sock->body, sizeof(accept));
	if (!weft_name_is_valid(&accept.name) || accept.name.by_service) {
		fail_because(ep, -FI_ECONNABORTED, "it broke the handshake");
		return;
	}
	ep->connected->data =
		weft_cm_data_of(accept.data.bytes, accept.data.size);
	if (!take_peer(ep, &accept.name))
		return;
	if (ep->work & WEFT_WORK_COLLECTIVE)
		weft_ep_open_collective(ep);
	weft_handshake_continue(ep->connected->peer, sock);
}

static void on_answer(struct weft_ep *ep, struct weft_cm_sock *sock)
{
	struct weft_connected *connected = ep->connected;
	bool pending = connected->state == WEFT_CONNECTED_PENDING;

	if (sock->msg.type == WEFT_CM_PENDING && !pending) {
		weft_dial_take(&connected->dial, sock);
		connected->state = WEFT_CONNECTED_PENDING;
		connected->sock = sock;
		connected->due = WEFT_NEVER;
	} else if (sock->msg.type == WEFT_CM_ACCEPT && pending) {
		on_accept(ep, sock);
	} else if (sock->msg.type == WEFT_CM_REFUSE) {
		fail(ep,
		     (struct weft_event){.status = -FI_ECONNREFUSED,
					 .data = sock->body,
					 .size = weft_min(sock->msg.length,
							  WEFT_CM_DATA_MAX)});
	} else if (sock->msg.type == WEFT_CM_REJECT) {
		fail_because(ep, -FI_ECONNREFUSED, sock->body);
	} else if (sock->msg.type == WEFT_CM_ELSEWHERE && !pending) {
		weft_dial_drop(&connected->dial, sock, -FI_ECONNREFUSED,
			       "another endpoint listens there");
	} else {
		fail_because(ep, -FI_ECONNABORTED, "it broke the handshake");
	}
}

void weft_connected_on_sock(struct weft_ep *ep, struct weft_cm_sock *sock)
{
	struct weft_connected *connected = ep->connected;
	char why[WEFT_REASON_SIZE];
	int ret;

	if (sock->state == WEFT_SOCK_CONNECTING)
		weft_dial_connected(&connected->dial, sock);
	else if (!(ret = weft_cm_sock_read(sock, why)))
		on_answer(ep, sock);
	else if (ret != -FI_EAGAIN && sock == connected->sock)
		fail_because(ep, ret, why);
	else if (ret != -FI_EAGAIN)
		weft_dial_drop(&connected->dial, sock, ret, why);
	if (connected->state == WEFT_CONNECTED_DIALLING)
		follow_dial(ep);
}

void weft_connected_accept(struct weft_ep *ep,
			   struct weft_conn_request *request,
			   const struct weft_cm_data *data)
{
	struct weft_connected *connected = ep->connected;
	struct weft_accept accept = {ep->listener.name, *data};

	connected->shown_peer = weft_connect_source(request);
	connected->sock = request->sock;
	if (request->hello.from.by_service ||
	    weft_cm_sock_move(request->sock, ep->epoll_fd,
			      WEFT_SOCK_WELCOMED) ||
	    weft_cm_sock_send(request->sock, WEFT_CM_ACCEPT, &accept,
			      sizeof(accept), NULL, 0)) {
		fail_because(ep, -FI_ECONNABORTED,
			     "it has given up its request");
		return;
	}
	if (!take_peer(ep, &request->hello.from))
		return;
	weft_handshake_admit(connected->peer, request);
	if (ep->work & WEFT_WORK_COLLECTIVE)
		weft_ep_open_collective(ep);
}

void weft_connected_keep_sock(struct weft_peer *peer)
{
	if (!peer->sock)
		return;
	weft_cm_sock_move(peer->sock, -1, peer->sock->state);
	peer->ep->connected->sock = peer->sock;
	peer->sock = NULL;
}

bool weft_connected_awaits(const struct weft_ep *ep,
			   const struct weft_name *from)
{
	return ep->connected->state == WEFT_CONNECTED_HANDSHAKE &&
	       weft_name_equal(&ep->connected->peer->name, from);
}

static void on_connected(struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;
	struct weft_connected *connected = ep->connected;
	fi_addr_t number;

	if (weft_av_table_insert(&connected->table, &peer->name, &number)) {
		weft_peer_out_of_memory(peer);
		return;
	}
	connected->state = WEFT_CONNECTED_OPEN;
	hang_up(connected);
	/* Only rails call again, to add their sockets. */
	if (!(peer->conn.flags & WEFT_ON_RAILS))
		weft_listener_stop(&ep->listener);
	post(ep, (struct weft_event){.type = FI_CONNECTED,
				     .data = connected->data.bytes,
				     .size = connected->data.size});
}

/* From here on posts fail with -FI_ENOTCONN. */
static void forget_addr(struct weft_ep *ep)
{
	weft_av_table_remove(&ep->connected->table, 0);
	if (weft_ep_peer(ep, 0))
		weft_peer_unbind(ep->connected->peer, 0);
}

static void on_lost(struct weft_peer *peer, int status)
{
	struct weft_ep *ep = peer->ep;
	struct weft_connected *connected = ep->connected;

	if (peer != connected->peer)
		return;
	if (connected->state == WEFT_CONNECTED_HANDSHAKE) {
		fail(ep, (struct weft_event){.status = status,
					     .text = weft_peer_why(peer)});
	} else if (connected->state == WEFT_CONNECTED_OPEN) {
		connected->state = WEFT_CONNECTED_ENDED;
		connected->polls = ep->polls;
		connected->due = weft_now() + FLUSH_TICK;
		weft_control_wake_by(ep, connected->due);
		forget_addr(ep);
		post(ep, (struct weft_event){.type = FI_SHUTDOWN});
	}
}

int weft_connected_shutdown(struct weft_ep *ep)
{
	struct weft_connected *connected = ep->connected;
	enum weft_connected_state state;

	weft_lock_seize(&ep->lock);
	state = connected->state;
	ep->shutting_down |= state != WEFT_CONNECTED_IDLE;
	if (state == WEFT_CONNECTED_OPEN) {
		forget_addr(ep);
		weft_lock_release(&ep->lock);
		weft_linger(ep, true, ep->tx.base.ring);
		weft_lock_seize(&ep->lock);
	}
	if (connected->peer && connected->state != WEFT_CONNECTED_ENDED) {
		weft_peer_stop_receiving(connected->peer);
		weft_peer_fail(connected->peer, -FI_ESHUTDOWN,
			       "we shut the connection down");
		weft_peer_teardown(connected->peer);
	} else if (state == WEFT_CONNECTED_DIALLING ||
		   state == WEFT_CONNECTED_PENDING) {
		fail_because(ep, -FI_ECANCELED, "we shut the endpoint down");
	}
	if (state != WEFT_CONNECTED_IDLE)
		flush_receives(ep);
	weft_lock_release(&ep->lock);
	return state == WEFT_CONNECTED_IDLE ? -FI_ENOTCONN : 0;
}

static bool is_busy(struct weft_peer *peer)
{
	return true;
}

static void close_connected(struct weft_ep *ep)
{
	hang_up(ep->connected);
}

const struct weft_protocol weft_connected_protocol = {
	.peer_connected = on_connected,
	.peer_lost = on_lost,
	.is_busy = is_busy,
	.close = close_connected,
};
