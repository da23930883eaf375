#include "ep/park.h"

#include "base/log.h"
#include "ep/addr.h"
#include "ep/delivery.h"
#include "ep/frame.h"
#include "ep/handshake.h"
#include "ep/peer_cm.h"
#include "ep/queue.h"
#include "ep/rails.h"

#define BYE_PATIENCE (2 * WEFT_SECOND)

/* A frame also has the count of messages that its sender has received. */
enum step {
	STEP_ASK,
	STEP_ASK_FOR_GOOD, /* the application has removed the address */
	STEP_AGREE,
	STEP_REFUSE,
};

struct weft_postponed {
	STAILQ_ENTRY(weft_postponed) link;
	struct weft_header header;
	size_t length;
	char payload[WEFT_RANGE_FIXED];
};

void weft_park_send(struct weft_peer *peer, struct weft_header header,
		    const void *payload, size_t length)
{
	struct weft_postponed *frame;

	if (likely(!weft_peer_is_paused(peer))) {
		weft_frame_send_control(peer, header, payload, length);
		return;
	}
	frame = malloc(sizeof(*frame));
	if (!frame) {
		weft_peer_out_of_memory(peer);
		return;
	}
	*frame = (struct weft_postponed){.header = header, .length = length};
	weft_copy(frame->payload, payload, length);
	STAILQ_INSERT_TAIL(&peer->postponed, frame, link);
	if (peer->state == WEFT_PEER_IDLE)
		weft_handshake_start(peer);
}

void weft_park_resume(struct weft_peer *peer)
{
	struct weft_postponed *frame;

	peer->parked = peer->kept_rts = false;
	while ((frame = STAILQ_FIRST(&peer->postponed))) {
		STAILQ_REMOVE_HEAD(&peer->postponed, link);
		weft_frame_send_control(peer, frame->header, frame->payload,
					frame->length);
		free(frame);
	}
}

/* Nothing is sent to a peer that has failed. */
void weft_park_abandon(struct weft_peer *peer)
{
	weft_park_resume(peer);
}

/* Whether all that is in flight is messages, of which nothing is moving.  With
 * `unmatched`, they must be sends that only wait for their receive. */
static bool is_at_rest(const struct weft_peer *peer, bool unmatched)
{
	const struct weft_op *op;

	TAILQ_FOREACH(op, &peer->inflight, link)
		if (op->parts || op->kind > WEFT_OP_SEND ||
		    (unmatched &&
		     (op->kind != WEFT_OP_SEND || op->cancelled_at)))
			return false;
	return true;
}

static bool is_idle(struct weft_peer *peer)
{
	struct weft_ops *queues[] = WEFT_PEER_QUEUES(peer);

	if (!weft_queue_is_clear(peer) || !peer->sock ||
	    peer->conn.replies_owed || peer->conn.sent_bye)
		return false;
	for (size_t i = 0; i < weft_count(queues); i++)
		if (!TAILQ_EMPTY(queues[i]) && queues[i] != &peer->inflight)
			return false;
	for (const struct weft_protocol *const *each = peer->ep->protocols;
	     *each; each++)
		if ((*each)->is_busy && (*each)->is_busy(peer))
			return false;
	return is_at_rest(peer, true);
}

/* A connection that we could not open again goes only when one side has no
 * more use for it. */
static bool may_let_go(const struct weft_peer *peer, bool for_good)
{
	return !peer->behind_nat || (for_good && TAILQ_EMPTY(&peer->inflight) &&
				     !peer->unexpected_rts.count);
}

static void set_parking(struct weft_peer *peer, enum weft_parking parking)
{
	struct weft_cache *cache = &peer->ep->cache;

	cache->parking += !!parking;
	cache->parking -= !!peer->conn.parking;
	peer->conn.parking = parking;
	weft_peer_update_fast(peer);
}

static void send_step(struct weft_peer *peer, enum step step)
{
	weft_frame_send_control(
		peer,
		weft_frame(WEFT_FRAME_PARK, 0, step, peer->stream.received, 0),
		NULL, 0);
}

static bool is_done_with(struct weft_peer *peer)
{
	return peer->removed &&
	       peer->stream.received == peer->received_at_removal &&
	       weft_peer_addr(peer) == FI_ADDR_NOTAVAIL;
}

bool weft_park_ask(struct weft_peer *peer)
{
	if (!is_idle(peer) || !may_let_go(peer, is_done_with(peer)))
		return false;
	set_parking(peer, WEFT_PARKING_ASKED);
	send_step(peer, is_done_with(peer) ? STEP_ASK_FOR_GOOD : STEP_ASK);
	return true;
}

static void carry_on(struct weft_peer *peer)
{
	set_parking(peer, WEFT_PARKING_NONE);
	weft_cache_touch(peer);
	weft_park_resume(peer);
	weft_queue_resume(peer);
}

static void on_ask(struct weft_peer *peer, bool for_good, uint64_t received)
{
	bool crossed = peer->conn.parking == WEFT_PARKING_ASKED;

	if (crossed && peer->ep->listener.incarnation < peer->incarnation)
		return;
	/* A message that crossed the request may need an answer. */
	if (received != peer->stream.sent || !(crossed || is_idle(peer)) ||
	    !may_let_go(peer, for_good || is_done_with(peer))) {
		send_step(peer, STEP_REFUSE);
		if (crossed)
			carry_on(peer);
		return;
	}
	set_parking(peer, WEFT_PARKING_AGREED);
	weft_peer_set_timer(peer, WEFT_NEVER);
	peer->stream.ack_sent = peer->stream.received;
	send_step(peer, STEP_AGREE);
}

/* This may be a callback, so the timer disconnects. */
static void set_done(struct weft_peer *peer)
{
	set_parking(peer, WEFT_PARKING_DONE);
	weft_peer_stop_receiving(peer);
	weft_peer_set_timer(peer, 0);
}

void weft_park_on_frame(struct weft_peer *peer, const struct weft_frame *frame)
{
	uint32_t step = weft_frame_id(frame->header);
	bool asked = peer->conn.parking == WEFT_PARKING_ASKED;

	if (!weft_peer_is_connected(peer))
		return;
	if (step <= STEP_ASK_FOR_GOOD) {
		on_ask(peer, step == STEP_ASK_FOR_GOOD, frame->header->word[1]);
	} else if (asked && step == STEP_REFUSE) {
		carry_on(peer);
	} else if (asked && step == STEP_AGREE && is_at_rest(peer, false)) {
		weft_peer_send_bye(peer,
				   &(struct weft_bye){.reason = WEFT_BYE_PARK});
		set_done(peer);
	} else {
		weft_peer_reject(peer, "an agreement out of turn");
	}
}

void weft_park_on_bye(struct weft_peer *peer)
{
	if (peer->conn.parking == WEFT_PARKING_AGREED &&
	    weft_peer_is_connected(peer) && is_at_rest(peer, false))
		set_done(peer);
}

void weft_park_await_bye(struct weft_peer *peer)
{
	if (peer->timer_due == WEFT_NEVER)
		weft_peer_set_timer(peer, weft_now() + BYE_PATIENCE);
}

void weft_park_on_timer(struct weft_peer *peer)
{
	if (weft_peer_bye_is_leaving(peer))
		weft_peer_set_timer(peer, weft_now() + WEFT_MS);
	else if (peer->conn.parking == WEFT_PARKING_DONE)
		weft_park_finish(peer);
	else
		weft_peer_fail(peer, -FI_ECONNRESET,
			       "%s failed while the connection was closing",
			       peer->conn.route->name);
}

/* A CANCEL may be for a send that has completed since. */
static bool has_rts(const struct weft_peer *peer)
{
	const struct weft_postponed *frame;

	STAILQ_FOREACH(frame, &peer->postponed, link)
		if (weft_frame_type(&frame->header) != WEFT_FRAME_CANCEL)
			return true;
	return !TAILQ_EMPTY(&peer->inflight);
}

void weft_park_finish(struct weft_peer *peer)
{
	char text[WEFT_NAME_TEXT];

	weft_inform("the idle connection to peer %s is closed",
		    weft_name_print(FI_FORMAT_UNSPEC, &peer->name, text));
	weft_peer_hold(peer);
	weft_stream_acknowledge(&peer->stream, peer->stream.sent);
	peer->bye = (struct weft_bye){WEFT_BYE_DISCONNECT,
				      peer->stream.received, peer->stream.sent};
	peer->state = WEFT_PEER_IDLE;
	peer->parked = true;
	peer->kept_rts = has_rts(peer);
	weft_connection_detach(peer);
	weft_peer_close_sock(peer);
	weft_cache_on_parked(peer->ep);
	weft_peer_check_bound(peer);
	if (!TAILQ_EMPTY(&peer->pending) || !STAILQ_EMPTY(&peer->postponed))
		weft_handshake_connect(peer, false);
	weft_peer_drop(peer);
}
