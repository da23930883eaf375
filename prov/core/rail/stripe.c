/*
 * Puts and gets, cut into pieces for the lanes.
 *
 * A piece is done only when its bytes are visible where they went, since the
 * frame that tells of them may take another lane, and a lane that fails may
 * lose what it holds.  A transport with ordered puts sees to that itself, and
 * another's lane is flushed.  For a socket the peer says how many puts it has
 * read.
 *
 * A put_data has a notice among the frames, which is held back until the put is
 * done.  If the put is one piece, on the frames' lane and next in their order,
 * the lane's own put_data takes the notice along.  Should that lane fail, the
 * peer's last count of frames says whether the put is to be repeated.
 */
#include "rail/layer.h"

enum {
	PIECE_LEAST = 64 << 10,
	PIECE_MOST = 1 << 20,
	PIECE_ALIGNMENT = 4096,
	/* A lane with this much under way gets no more, so a slow one gets
	 * less. */
	LANE_DEPTH = 4 << 20,
	/* Set in a pointer that poses as a weft_op: a piece's, or for a flush
	 * its lane's. */
	PIECE_TAG = 1,
	FLUSH_TAG = 2,
};

struct rail_transfer {
	struct weft_conn *conn;
	struct weft_rma rma;
	bool put;
	int status;
	size_t cut;		    /* bytes that have been made into pieces */
	size_t pieces;		    /* that are not done */
	struct weft_record *notice; /* of a put_data, held until it is done */
	uint64_t number;	    /* the notice's */
	TAILQ_ENTRY(rail_transfer) link;
};

struct rail_piece {
	struct rail_transfer *transfer;
	struct rail_lane *lane;
	size_t offset, length;
	bool has_notice; /* as it was last posted */
	TAILQ_ENTRY(rail_piece) link;
};

/* The call as the lane's own connection takes it. */
static struct weft_rma narrow(const struct rail_lane *lane,
			      const struct weft_rma *rma)
{
	struct weft_rma inner = *rma;

	inner.key = rma->key->of[rail_owner(lane)];
	if (rma->memory)
		inner.memory = rma->memory->of[rail_owner(lane)];
	return inner;
}

static bool can_carry(const struct rail_lane *lane, const struct weft_rma *rma)
{
	struct weft_rma inner = narrow(lane, rma);

	return lane->state == RAIL_UP && inner.key &&
	       (inner.memory || !rma->memory || !(rma->flags & WEFT_RMA_CUDA));
}

static void finish_if_done(struct rail_transfer *transfer)
{
	struct weft_conn *conn = transfer->conn;

	if (transfer->pieces || transfer == conn->cutting)
		return;
	/* Its copy has gone. */
	if (transfer->number < conn->replay.oldest.number)
		transfer->notice = NULL;
	if (transfer->notice && transfer->status)
		transfer->notice->header = rail_header(RAIL_NOT_WRITTEN, 0, 0);
	if (transfer->notice)
		transfer->notice->held = false;
	TAILQ_REMOVE(&conn->transfers, transfer, link);
	TAILQ_INSERT_TAIL(&conn->finished, transfer, link);
	rail_schedule(conn);
}

/* The piece is in no list. */
static void end_piece(struct rail_piece *piece, int status)
{
	struct rail_transfer *transfer = piece->transfer;

	if (piece->lane)
		piece->lane->posted_bytes -= piece->length;
	if (piece->lane && !status)
		transfer->conn->iface->rails[piece->lane->rail].bytes +=
			piece->length;
	if (status)
		transfer->status = status;
	free(piece);
	transfer->pieces--;
	finish_if_done(transfer);
}

static void on_lane_done(struct rail_piece *piece, int status)
{
	struct rail_lane *lane = piece->lane;

	/* The two sides might count frames differently from here on. */
	if (status && piece->has_notice)
		rail_lane_fail(lane, status, "a write with CQ data has failed");
	/* It will be repeated. */
	if (status && lane->state != RAIL_UP)
		return;
	TAILQ_REMOVE(&lane->posted, piece, link);
	if (status || !piece->transfer->put ||
	    (lane->fd < 0 && !lane->conn->iface->pd->flushes)) {
		end_piece(piece, status);
		return;
	}
	TAILQ_INSERT_TAIL(&lane->written, piece, link);
	if (lane->fd >= 0) {
		lane->puts_written++;
		lane->owes_state = true;
	}
	rail_schedule(lane->conn);
}

static void on_flushed(struct rail_lane *lane, int status)
{
	struct rail_piece *next;

	/* They will be repeated. */
	if (status && lane->state != RAIL_UP)
		return;
	for (struct rail_piece *piece = TAILQ_FIRST(&lane->flushing); piece;
	     piece = next) {
		next = TAILQ_NEXT(piece, link);
		end_piece(piece, status);
	}
	TAILQ_INIT(&lane->flushing);
	rail_schedule(lane->conn);
}

bool rail_lanes_flush(struct weft_conn *conn, int *moved)
{
	bool blocked = false;

	RAIL_EACH_LANE(lane, conn) {
		int ret;

		if (lane->state != RAIL_UP || TAILQ_EMPTY(&lane->written) ||
		    !TAILQ_EMPTY(&lane->flushing))
			continue;
		ret = conn->iface->inner->flush(
			lane->inner, (void *)((char *)lane + FLUSH_TAG));
		if (ret == WEFT_RETRY) {
			blocked = true;
			continue;
		}
		TAILQ_CONCAT(&lane->flushing, &lane->written, link);
		if (ret != WEFT_POSTED)
			on_flushed(lane, ret);
		++*moved;
	}
	return blocked;
}

void rail_complete(struct weft_op *op, int status)
{
	if ((uintptr_t)op & PIECE_TAG)
		on_lane_done((void *)((char *)op - PIECE_TAG), status);
	else if ((uintptr_t)op & FLUSH_TAG)
		on_flushed((void *)((char *)op - FLUSH_TAG), status);
	else
		rail_core->complete(op, status);
}

bool rail_puts_confirm(struct rail_lane *lane, uint32_t count)
{
	if (count - lane->puts_confirmed >
	    lane->puts_written - lane->puts_confirmed)
		return false;
	for (; lane->puts_confirmed != count; lane->puts_confirmed++) {
		struct rail_piece *piece = TAILQ_FIRST(&lane->written);

		TAILQ_REMOVE(&lane->written, piece, link);
		end_piece(piece, 0);
	}
	return true;
}

void rail_pieces_reclaim(struct rail_lane *lane)
{
	struct weft_conn *conn = lane->conn;
	struct rail_piece *piece;

	TAILQ_CONCAT(&conn->unposted, &lane->flushing, link);
	TAILQ_CONCAT(&conn->unposted, &lane->written, link);
	TAILQ_CONCAT(&conn->unposted, &lane->posted, link);
	TAILQ_FOREACH(piece, &conn->unposted, link)
		piece->lane = NULL;
	lane->posted_bytes = 0;
}

static size_t piece_size(const struct rail_transfer *transfer)
{
	size_t lanes = 0, share;

	RAIL_EACH_LANE(lane, transfer->conn)
		lanes += can_carry(lane, &transfer->rma);
	lanes = weft_max(weft_min(lanes, transfer->rma.length / PIECE_LEAST),
			 1);
	share = weft_min((transfer->rma.length - 1) / lanes + 1, PIECE_MOST);
	return (share + PIECE_ALIGNMENT - 1) & ~(size_t)(PIECE_ALIGNMENT - 1);
}

static void cut_piece(struct weft_conn *conn)
{
	struct rail_transfer *transfer = conn->cutting;
	struct rail_piece *piece =
		transfer->status ? NULL : malloc(sizeof(*piece));

	if (piece) {
		*piece = (struct rail_piece){
			.transfer = transfer,
			.offset = transfer->cut,
			.length =
				weft_min(piece_size(transfer),
					 transfer->rma.length - transfer->cut)};
		TAILQ_INSERT_TAIL(&conn->unposted, piece, link);
		transfer->cut += piece->length;
		transfer->pieces++;
	} else if (!transfer->status) {
		transfer->status = -FI_ENOMEM;
	}
	if (!piece || transfer->cut == transfer->rma.length)
		conn->cutting = NULL;
	finish_if_done(transfer);
}

/* A piece of a long transfer takes the least busy lane.  A short one stays on
 * the main lane, and so does device memory: the other NICs may be under another
 * PCIe switch.  `full` has a bit for each lane that is out of the question. */
static struct rail_lane *choose_lane(const struct rail_piece *piece,
				     unsigned int full)
{
	const struct weft_rma *rma = &piece->transfer->rma;
	struct weft_conn *conn = piece->transfer->conn;
	size_t count = conn->iface->pd->count;
	struct rail_lane *best = NULL;

	if ((rma->length < PIECE_LEAST || rma->flags & WEFT_RMA_CUDA) &&
	    can_carry(conn->main, rma))
		return full >> (conn->main - conn->lanes) & 1 ? NULL
							      : conn->main;
	for (size_t n = 0; n < count; n++) {
		size_t i = (conn->turn + n) % count;
		struct rail_lane *lane = &conn->lanes[i];

		if (!(full >> i & 1) && can_carry(lane, rma) &&
		    (!best || lane->posted_bytes < best->posted_bytes))
			best = lane;
	}
	return best;
}

static void take_first(struct weft_conn *conn, struct rail_piece *piece)
{
	TAILQ_REMOVE(&conn->unposted, piece, link);
	assert(TAILQ_FIRST(&conn->unposted) != piece);
}

static bool may_take_notice(const struct rail_piece *piece,
			    const struct rail_lane *lane)
{
	const struct rail_transfer *transfer = piece->transfer;
	const struct weft_conn *conn = lane->conn;

	return transfer->notice && piece->length == transfer->rma.length &&
	       lane == conn->main && !conn->owes_resume &&
	       transfer->number == conn->replay.next.number;
}

static int put_with_notice(struct rail_piece *piece, struct rail_lane *lane,
			   const struct weft_rma *rma)
{
	const struct rail_transfer *transfer = piece->transfer;
	struct weft_conn *conn = lane->conn;
	struct weft_replay *replay = &conn->replay;
	int ret = conn->iface->inner->put_data(
		lane->inner, rma, transfer->notice->header.word[1]);

	if (ret < 0)
		return ret;
	piece->has_notice = true;
	replay->ever_sent = weft_max(replay->ever_sent, transfer->number + 1);
	/* Unless the lane has failed in that call. */
	if (lane == conn->main)
		weft_replay_pass(replay);
	return ret;
}

/* Returns whether the lane took it. */
static bool post_piece(struct rail_piece *piece, struct rail_lane *lane)
{
	const struct rail_transfer *transfer = piece->transfer;
	struct weft_conn *conn = lane->conn;
	const struct weft_transport_ops *inner = conn->iface->inner;
	struct weft_rma rma = narrow(lane, &transfer->rma);
	int ret;

	if (lane->posted_bytes >= LANE_DEPTH)
		return false;
	rma.local = (char *)rma.local + piece->offset;
	rma.remote += piece->offset;
	rma.length = piece->length;
	rma.op = (void *)((char *)piece + PIECE_TAG);
	if (transfer->put && inner->flush && !conn->iface->pd->flushes)
		rma.flags |= WEFT_RMA_VISIBLE;
	piece->has_notice = false;
	ret = may_take_notice(piece, lane)
		      ? put_with_notice(piece, lane, &rma)
		      : (transfer->put ? inner->put : inner->get)(lane->inner,
								  &rma);
	if (ret == WEFT_RETRY)
		return false;
	piece->lane = lane;
	lane->posted_bytes += piece->length;
	conn->turn = (size_t)(lane - conn->lanes) + 1;
	take_first(conn, piece);
	TAILQ_INSERT_TAIL(&lane->posted, piece, link);
	if (ret != WEFT_POSTED)
		on_lane_done(piece, ret);
	return true;
}

bool rail_pieces_push(struct weft_conn *conn, int *moved)
{
	unsigned int full = 0;

	while (!conn->failed) {
		struct rail_piece *piece;
		struct rail_lane *lane;

		if (TAILQ_EMPTY(&conn->unposted) && conn->cutting)
			cut_piece(conn);
		piece = TAILQ_FIRST(&conn->unposted);
		if (!piece)
			break;
		/* It was announced, so the target may have reused the place. */
		if (piece->has_notice &&
		    piece->transfer->number < conn->replay.arrived) {
			take_first(conn, piece);
			end_piece(piece, 0);
			continue;
		}
		lane = choose_lane(piece, full);
		if (!lane && full)
			return true;
		if (!lane) {
			/* No lane that is left has a key: frames will do. */
			take_first(conn, piece);
			end_piece(piece, -FI_ENETDOWN);
		} else if (post_piece(piece, lane)) {
			++*moved;
		} else {
			full |= 1U << (lane - conn->lanes);
		}
	}
	return false;
}

static int start(struct weft_conn *conn, const struct weft_rma *rma, bool put,
		 const uint64_t *data)
{
	struct rail_transfer *transfer;

	if (conn->failed || !conn->main || conn->cutting ||
	    !TAILQ_EMPTY(&conn->unposted) || (data && !rail_has_room(conn, 0)))
		return WEFT_RETRY;
	transfer = malloc(sizeof(*transfer));
	if (!transfer)
		return -FI_ENOMEM;
	*transfer =
		(struct rail_transfer){.conn = conn, .rma = *rma, .put = put};
	/* A put that has to be repeated must not have been announced. */
	if (data) {
		struct weft_header notice =
			rail_header(RAIL_WRITTEN, *data, rma->length);

		transfer->number = conn->replay.end;
		transfer->notice =
			weft_replay_append(&conn->replay, &notice, NULL, 0);
		transfer->notice->held = true;
	}
	TAILQ_INSERT_TAIL(&conn->transfers, transfer, link);
	conn->cutting = transfer;
	if (rail_pieces_push(conn, &(int){0}))
		rail_schedule(conn);
	if (conn->main->fd >= 0)
		rail_frames_push(conn, &(int){0});
	return WEFT_POSTED;
}

static int pass_through(struct rail_lane *lane, const struct weft_rma *rma,
			bool put, const uint64_t *data)
{
	struct weft_iface *iface = lane->conn->iface;
	const struct weft_transport_ops *ops = iface->inner;
	struct weft_rma inner = narrow(lane, rma);
	int ret;

	if (!can_carry(lane, rma))
		return -FI_EINVAL;
	ret = data ? ops->put_data(lane->inner, &inner, *data)
		   : (put ? ops->put : ops->get)(lane->inner, &inner);
	if (ret >= 0)
		iface->rails[lane->rail].bytes += rma->length;
	return ret;
}

static int move(struct weft_conn *conn, const struct weft_rma *rma, bool put,
		const uint64_t *data)
{
	return conn->single ? pass_through(conn->main, rma, put, data)
			    : start(conn, rma, put, data);
}

int rail_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	return move(conn, rma, true, NULL);
}

int rail_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	return move(conn, rma, false, NULL);
}

int rail_put_data(struct weft_conn *conn, const struct weft_rma *rma,
		  uint64_t data)
{
	return move(conn, rma, true, &data);
}

int rail_flush(struct weft_conn *conn, struct weft_op *op)
{
	return conn->single ? conn->iface->inner->flush(conn->main->inner, op)
			    : WEFT_DONE;
}

/* Only a peer without rails asks for them, and it has one lane. */
int rail_atomic(struct weft_conn *conn, const struct weft_atomic *atomic)
{
	struct weft_atomic inner = *atomic;

	if (!conn->single)
		return -FI_EOPNOTSUPP;
	inner.key = atomic->key->of[rail_owner(conn->main)];
	return conn->iface->inner->atomic(conn->main->inner, &inner);
}

int rail_transfers_complete(struct weft_conn *conn)
{
	TAILQ_HEAD(, rail_transfer) batch = TAILQ_HEAD_INITIALIZER(batch);
	struct rail_transfer *next;
	int count = 0;

	/* The core may start more from its callback. */
	TAILQ_CONCAT(&batch, &conn->finished, link);
	for (struct rail_transfer *each = TAILQ_FIRST(&batch); each;
	     each = next, count++) {
		next = TAILQ_NEXT(each, link);
		rail_core->complete(each->rma.op, each->status);
		free(each);
	}
	return count;
}

void rail_transfers_drop(struct weft_conn *conn)
{
	struct rail_transfer *next_transfer;
	struct rail_piece *next_piece;

	RAIL_EACH_LANE(lane, conn)
		rail_pieces_reclaim(lane);
	for (struct rail_piece *piece = TAILQ_FIRST(&conn->unposted); piece;
	     piece = next_piece) {
		next_piece = TAILQ_NEXT(piece, link);
		free(piece);
	}
	TAILQ_CONCAT(&conn->transfers, &conn->finished, link);
	for (struct rail_transfer *transfer = TAILQ_FIRST(&conn->transfers);
	     transfer; transfer = next_transfer) {
		next_transfer = TAILQ_NEXT(transfer, link);
		free(transfer);
	}
}
