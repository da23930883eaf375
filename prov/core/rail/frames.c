/*
 * Frames, in order and exactly once.  The sender keeps a copy of each until the
 * peer's count has passed it.  On a new lane it starts again from the oldest
 * copy, and the peer drops those that it has.
 */
#include "rail/layer.h"

enum {
	/* The peer keeps copies of this much before it hears from us. */
	UNTOLD_MAX = 64 << 10
};

static int send_on(struct rail_lane *lane, const struct weft_header *header,
		   const void *payload, size_t length)
{
	struct weft_iface *iface = lane->conn->iface;
	int ret = iface->inner->send(lane->inner, header, payload, length);

	if (ret == WEFT_DONE)
		iface->rails[lane->rail].bytes += length;
	return ret;
}

void rail_announce(struct weft_conn *conn)
{
	conn->owes_news = false;
	RAIL_EACH_LANE(lane, conn)
		lane->owes_state = true;
	rail_schedule(conn);
}

bool rail_has_room(struct weft_conn *conn, size_t length)
{
	int ret = conn->failed ? WEFT_RETRY
			       : weft_replay_reserve(&conn->replay, length);

	if (unlikely(ret == -FI_ENOMEM))
		rail_conn_fail(conn, ret,
			       "we ran out of memory while serving it");
	return !ret;
}

int rail_send(struct weft_conn *conn, const struct weft_header *header,
	      const void *payload, size_t length)
{
	struct weft_replay *replay = &conn->replay;

	if (conn->single)
		return send_on(conn->main, header, payload, length);
	if (unlikely(!rail_has_room(conn, length)))
		return WEFT_RETRY;
	if (unlikely(!conn->started)) {
		conn->started = true;
		RAIL_EACH_LANE(lane, conn)
			lane->owes_state |= !lane->was_up;
		rail_schedule(conn);
	}
	if (unlikely(!conn->main || conn->owes_resume ||
		     weft_replay_waiting(replay))) {
		weft_replay_append(replay, header, payload, length);
		rail_schedule(conn);
		return WEFT_DONE;
	}
	if (send_on(conn->main, header, payload, length) != WEFT_DONE)
		return WEFT_RETRY;
	weft_replay_append(replay, header, payload, length);
	/* Unless the lane has failed in that call. */
	if (likely(!conn->owes_resume))
		weft_replay_pass(replay);
	else
		replay->ever_sent = replay->end;
	return WEFT_DONE;
}

size_t rail_unsent(struct weft_conn *conn)
{
	size_t unsent =
		conn->main ? conn->iface->inner->unsent(conn->main->inner) : 0;

	return unsent == SIZE_MAX ? unsent
				  : unsent + weft_replay_waiting(&conn->replay);
}

static bool send_state(struct rail_lane *lane)
{
	struct weft_conn *conn = lane->conn;
	struct weft_header header = rail_header(
		RAIL_STATE, conn->received,
		(uint64_t)lane->puts_read << 32 | lane->puts_written);

	/* A socket that has yet to join must not count as closed. */
	RAIL_EACH_LANE(each, conn)
		if (each->inner || (conn->iface->pd->sockets && each->fd < 0))
			header.word[0] |= 1U << (16 + (each - conn->lanes));
	if (send_on(lane, &header, NULL, 0) != WEFT_DONE)
		return false;
	lane->greeted = true;
	lane->owes_state = false;
	conn->received_untold = 0;
	return true;
}

/* Returns false if the lane has no room, or has failed. */
static bool send_waiting(struct rail_lane *lane, int *moved)
{
	struct weft_conn *conn = lane->conn;
	struct weft_replay *replay = &conn->replay;
	const struct weft_record *record;

	if (conn->owes_resume) {
		struct weft_header resume =
			rail_header(RAIL_RESUME, replay->next.number, 0);

		if (send_on(lane, &resume, NULL, 0) != WEFT_DONE ||
		    lane != conn->main)
			return false;
		conn->owes_resume = false;
	}
	while ((record = weft_replay_peek(replay)) && !record->held) {
		uint64_t sent = replay->next.number + 1;

		if (send_on(lane, &record->header, record->payload,
			    record->length) != WEFT_DONE)
			return false;
		replay->ever_sent = weft_max(replay->ever_sent, sent);
		if (lane != conn->main)
			return false;
		weft_replay_pass(replay);
		++*moved;
	}
	return true;
}

bool rail_frames_push(struct weft_conn *conn, int *moved)
{
	bool blocked = false;

	RAIL_EACH_LANE(lane, conn)
		if (lane->owes_state && rail_is_open(lane))
			blocked |= !send_state(lane);
	return (conn->main && !send_waiting(conn->main, moved)) || blocked;
}

static void owe_state(struct rail_lane *lane)
{
	lane->owes_state = true;
	rail_schedule(lane->conn);
}

static bool on_state(struct rail_lane *lane, const struct weft_header *header)
{
	struct weft_conn *conn = lane->conn;
	uint8_t open = (uint8_t)(header->word[0] >> 16);

	if (!(open >> lane->theirs & 1) ||
	    !weft_replay_confirm(&conn->replay, header->word[1]) ||
	    !rail_puts_confirm(lane, (uint32_t)(header->word[2] >> 32)))
		return false;
	if (lane->puts_read != (uint32_t)header->word[2]) {
		lane->puts_read = (uint32_t)header->word[2];
		owe_state(lane);
	}
	RAIL_EACH_LANE(each, conn) {
		if (each->state == RAIL_UNUSED || open >> each->theirs & 1)
			continue;
		each->closed_there = true;
		rail_lane_fail(each, -FI_ENETDOWN, "the peer has lost it");
		rail_schedule(conn);
	}
	return true;
}

/* Returns whether the frame that has come is new. */
static bool count_frame(struct rail_lane *lane, size_t length)
{
	struct weft_conn *conn = lane->conn;

	if (unlikely(lane->number++ != conn->received))
		return false;
	conn->received++;
	conn->received_untold += weft_record_size(length);
	if (unlikely(conn->received_untold > UNTOLD_MAX))
		owe_state(lane);
	return true;
}

/* Returns whether it makes sense. */
static bool on_own_frame(struct rail_lane *lane,
			 const struct weft_header *header)
{
	struct weft_conn *conn = lane->conn;

	switch ((uint8_t)(header->word[0] >> 8)) {
	case RAIL_STATE:
		return on_state(lane, header);
	case RAIL_RESUME:
		lane->number = header->word[1];
		return lane->number <= conn->received;
	case RAIL_WRITTEN:
		if (!conn->iface->inner->put_data)
			return false;
		if (count_frame(lane, 0))
			rail_core->written(conn->peer, header->word[1],
					   header->word[2]);
		return true;
	case RAIL_NOT_WRITTEN:
		count_frame(lane, 0);
		return true;
	default:
		return false;
	}
}

void rail_deliver(struct weft_peer *peer, const struct weft_header *header,
		  const void *payload, size_t length)
{
	struct rail_lane *lane = (struct rail_lane *)peer;
	struct weft_conn *conn = lane->conn;

	if (conn->single) {
		rail_core->deliver(conn->peer, header, payload, length);
		return;
	}
	if (unlikely(lane->state == RAIL_UNPROVED)) {
		rail_lane_prove(lane);
		lane->owes_state |= !lane->greeted;
		rail_schedule(conn);
	}
	if (likely((uint8_t)header->word[0] != RAIL_FRAME)) {
		if (count_frame(lane, length))
			rail_core->deliver(conn->peer, header, payload, length);
	} else if (length || !on_own_frame(lane, header)) {
		/* Nothing more of this lane's is new. */
		lane->number = conn->received + (UINT64_C(1) << 62);
		rail_conn_fail(conn, -FI_ECONNABORTED,
			       "it sent a malformed frame about its rails");
	}
}
