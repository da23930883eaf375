#include "ep/peer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "ep/addr.h"
#include "ep/adoption.h"
#include "ep/control.h"
#include "ep/delivery.h"
#include "ep/handshake.h"
#include "ep/identity.h"
#include "ep/kin.h"
#include "ep/park.h"
#include "ep/peer_cm.h"
#include "ep/queue.h"

/* Between calls to a peer that does not answer.  Posts wait it out, so it is
 * short. */
#define FIRST_BACK_OFF WEFT_MS
#define LONGEST_BACK_OFF (16 * WEFT_MS)
#define CALL_BACK_PAUSE WEFT_SECOND

struct weft_peer *weft_peer_find(struct weft_ep *ep,
				 const struct weft_name *name)
{
	struct weft_peer *peer;

	HASH_FIND(hh, ep->peers_by_name, name, sizeof(*name), peer);
	return peer;
}

static struct weft_peer_fast fast_of(const struct weft_peer *peer)
{
	const struct weft_ep *ep = peer->ep;
	bool may_send = weft_queue_is_clear(peer) &&
			TAILQ_EMPTY(&peer->blocked) && !ep->hmem &&
			!ep->orders_sends && !peer->rma.barrier;
	bool wants_source = ep->caps & FI_SOURCE;
	bool may_deliver =
		peer->conn.receiving && peer->kin == peer &&
		!(wants_source &&
		  (peer->address == FI_ADDR_NOTAVAIL || ep->av_table->file));

	return (struct weft_peer_fast){
		.send_below = may_send ? peer->conn.eager_limit + 1 : 0,
		.source = wants_source ? peer->user_id : FI_ADDR_NOTAVAIL,
		.slow_mask = may_deliver ? 0 : UINT32_MAX};
}

void weft_peer_update_fast(struct weft_peer *peer)
{
	peer->fast = fast_of(peer);
}

bool weft_peer_fast_is_valid(const struct weft_peer *peer)
{
	struct weft_peer_fast fresh = fast_of(peer);

	return peer->fast.send_below <= fresh.send_below &&
	       peer->fast.slow_mask >= fresh.slow_mask &&
	       peer->fast.source == fresh.source;
}

struct weft_peer *weft_peer_new(struct weft_ep *ep,
				const struct weft_name *name)
{
	struct weft_peer *peer = weft_calloc_lines(sizeof(*peer));

	if (!peer)
		return NULL;
	peer->name = peer->dial_name = *name;
	HASH_ADD(hh, ep->peers_by_name, name, sizeof(*name), peer);
	if (!peer->hh.tbl) {
		free(peer);
		return NULL;
	}
	peer->ep = ep;
	if (weft_kin_join(peer)) {
		HASH_DEL(ep->peers_by_name, peer);
		free(peer);
		return NULL;
	}
	weft_stream_cache_take(&ep->stream_cache, name, &peer->stream);
	peer->address = peer->user_id = FI_ADDR_NOTAVAIL;
	peer->timer_due = WEFT_NEVER;
	weft_connection_init(&peer->conn);
	weft_queue_init(peer);
	STAILQ_INIT(&peer->postponed);
	weft_peer_update_fast(peer);
	LIST_INSERT_HEAD(&ep->peers, peer, link);
	return peer;
}

struct weft_peer *weft_peer_named(struct weft_ep *ep,
				  const struct weft_name *name)
{
	struct weft_peer *peer = weft_peer_find(ep, name);

	return peer ? peer : weft_peer_new(ep, name);
}

void weft_peer_drop(struct weft_peer *peer)
{
	if (--peer->references || !TAILQ_EMPTY(&peer->inflight) ||
	    (peer->state != WEFT_PEER_IDLE && peer->state != WEFT_PEER_FAILED))
		return;
	weft_peer_set_timer(peer, WEFT_NEVER);
	weft_peer_set_incarnation(peer, 0);
	HASH_DEL(peer->ep->peers_by_name, peer);
	LIST_REMOVE(peer, link);
	if (peer->ep->enabled && weft_delivery_may_resume(peer))
		weft_stream_cache_save(&peer->ep->stream_cache, &peer->name,
				       &peer->stream);
	assert(!peer->conn.route && !peer->sock && !peer->attempt);
	weft_peer_set_aliases(peer, NULL);
	weft_kin_leave(peer);
	free(peer->why);
	free(peer);
}

void weft_peer_set_timer(struct weft_peer *peer, uint64_t due)
{
	if (peer->timer_due != WEFT_NEVER)
		LIST_REMOVE(peer, timer_link);
	peer->timer_due = due;
	if (due == WEFT_NEVER)
		return;
	LIST_INSERT_HEAD(&peer->ep->timed_peers, peer, timer_link);
	weft_control_wake_by(peer->ep, due);
}

static void back_off(struct weft_peer *peer)
{
	uint64_t pause = FIRST_BACK_OFF
			 << weft_min(peer->failed_attempts++, 16);

	peer->next_attempt = weft_now() + weft_min(pause, LONGEST_BACK_OFF);
}

void weft_peer_fail(struct weft_peer *peer, int status, const char *format, ...)
{
	char why[WEFT_ATTEMPT_REASONS], text[WEFT_NAME_TEXT];
	bool drains = peer->state == WEFT_PEER_CONNECTED && peer->sock &&
		      status != -FI_ESHUTDOWN && status != -FI_ETIMEDOUT &&
		      !(peer->conn.flags & WEFT_TRANSPORT_SEND_DELIVERS);
	va_list arguments;
	int used;

	if (peer->state >= WEFT_PEER_DRAINING)
		return;
	used = snprintf(why, sizeof(why), "peer %s: ",
			weft_name_print(FI_FORMAT_UNSPEC, &peer->name, text));
	va_start(arguments, format);
	vsnprintf(why + used, sizeof(why) - used, format, arguments);
	va_end(arguments);
	peer->why = strdup(why);
	/* Posts return it, so it must not ask for another try. */
	peer->error = status < 0 && status != -FI_EAGAIN ? status : -FI_EIO;
	if (peer->ep->shutting_down)
		peer->error = -FI_ECANCELED;
	if (peer->state == WEFT_PEER_CONNECTING)
		back_off(peer);
	peer->has_failed = true;
	peer->state = WEFT_PEER_DRAINING;
	weft_peer_set_timer(peer, weft_now() + (drains ? WEFT_DRAIN_GRACE : 0));
	weft_peer_update_fast(peer);
}

void weft_peer_stop_draining(struct weft_peer *peer)
{
	peer->drain_until = 0;
	weft_peer_set_timer(peer, 0);
}

void weft_peer_transport_failed(struct weft_peer *peer, int status,
				const char *why)
{
	/* From disconnect. */
	if (peer->conn.route && !peer->conn.handle)
		return;
	if (weft_peer_is_lent(peer)) {
		weft_peer_end_stream(peer, status, why);
		return;
	}
	/* The peer's BYE, or the end of its socket, will say what this was. */
	if (weft_peer_is_connected(peer) &&
	    peer->conn.parking >= WEFT_PARKING_AGREED) {
		weft_park_await_bye(peer);
		return;
	}
	if (peer->drain_until)
		weft_peer_stop_draining(peer);
	if (peer->state != WEFT_PEER_CONNECTING)
		weft_peer_fail(peer, status, "%s: %s",
			       peer->conn.route ? peer->conn.route->name
						: "transport",
			       why);
	else if (peer->attempt)
		weft_handshake_transport_failed(peer, why);
	else if (peer->sock)
		weft_cm_sock_send_text(peer->sock, WEFT_CM_DECLINE, why);
	else
		weft_peer_fail(peer, status, "%s", why);
}

/* A BYE may be read after the failure that it explains, so this comes last.
 * What is lost has a warning of its own. */
static void log_ending(const struct weft_peer *peer)
{
	const struct weft_ep *ep = peer->ep;
	bool orderly = peer->error == -FI_ESHUTDOWN || ep->shutting_down ||
		       peer->bye.reason == WEFT_BYE_EXIT ||
		       peer->bye.reason == WEFT_BYE_CLOSE ||
		       (ep->tx.leaving && peer->error == -FI_ECONNRESET);

	if (orderly)
		weft_inform("%s", weft_peer_why(peer));
	else
		weft_warn("%s", weft_peer_why(peer));
}

void weft_peer_teardown(struct weft_peer *peer)
{
	weft_peer_hold(peer);
	for (int i = 0; peer->conn.route && i < WEFT_DRAIN_POLLS; i++)
		if (peer->conn.route->ops.poll(peer->conn.route->iface) <= 0)
			break;
	if (peer->sock && peer->sock->state == WEFT_SOCK_ESTABLISHED)
		weft_peer_read_sock(peer);
	if (peer->state == WEFT_PEER_DRAINING)
		log_ending(peer);
	peer->state = WEFT_PEER_FAILED;
	peer->drain_until = 0;
	if (peer->conn.opened)
		weft_delivery_end(peer);
	else if (peer->conn.sent_open)
		weft_delivery_refuse(peer);
	weft_handshake_end_attempt(peer);
	weft_connection_detach(peer);
	weft_peer_close_sock(peer);
	if (peer->reconnect)
		weft_peer_set_timer(peer, weft_now() + CALL_BACK_PAUSE);
	weft_peer_drop(peer);
}

/* Frames in a socket are waited for as long as they keep coming. */
static bool is_draining(struct weft_peer *peer)
{
	uint64_t now = weft_now(), received = peer->stream.received;

	if (peer->drain_until && received != peer->drain_count)
		peer->drain_until = now + peer->ep->domain->settings.timeout;
	peer->drain_count = received;
	return now < peer->drain_until;
}

void weft_peer_on_timer(struct weft_peer *peer)
{
	if (peer->state == WEFT_PEER_FAILED) {
		weft_peer_reset(peer);
		weft_handshake_connect(peer, true);
	} else if (peer->state == WEFT_PEER_CONNECTED) {
		if (peer->conn.parking >= WEFT_PARKING_AGREED)
			weft_park_on_timer(peer);
		else
			weft_cache_on_timer(peer);
	} else if (peer->state != WEFT_PEER_DRAINING) {
		weft_handshake_on_timer(peer);
	} else if (is_draining(peer)) {
		weft_peer_set_timer(peer, weft_now() + WEFT_DRAIN_GRACE);
	} else {
		weft_peer_teardown(peer);
	}
}

void weft_peer_reset(struct weft_peer *peer)
{
	if (peer->state != WEFT_PEER_FAILED)
		return;
	weft_peer_set_timer(peer, WEFT_NEVER);
	peer->state = WEFT_PEER_IDLE;
	peer->hung_up = false;
	peer->bye = (struct weft_bye){0};
	peer->error = 0;
	peer->incarnation = 0;
	free(peer->why);
	peer->why = NULL;
}

const char *weft_peer_why(const struct weft_peer *peer)
{
	return peer->why ? peer->why : fi_strerror(-peer->error);
}

void weft_peer_stop_receiving(struct weft_peer *peer)
{
	peer->conn.receiving = false;
	weft_peer_update_fast(peer);
}

void weft_peer_reject(struct weft_peer *peer, const char *what)
{
	weft_peer_stop_receiving(peer);
	weft_peer_fail(peer, -FI_ECONNABORTED, "it sent %s", what);
}

void weft_peer_out_of_memory(struct weft_peer *peer)
{
	weft_peer_stop_receiving(peer);
	weft_peer_fail(peer, -FI_ENOMEM,
		       "we ran out of memory while serving it");
}
