/*
 * The protocol moves a view in small pieces, in rising order.  A lane holds the
 * window [start, end) of the view around the current piece: fetched ahead of
 * reads, or gathered from writes until it reaches `limit`.  A kind that works
 * in the background gets a second lane, so that the device fills or drains one
 * window while the transport is busy with the other.
 *
 * A kind has a bounded number of lanes.  A view that finds none moves each
 * piece directly.
 */
#include "memory/stage.h"

static struct weft_kind *kind_of(const struct weft_view *view)
{
	return view->kind ? view->kind : &weft_host_kind;
}

static struct weft_lane *open_plain_lane(void)
{
	static_assert(sizeof(struct weft_lane) <= WEFT_CACHE_LINE, "header");
	struct weft_lane *lane = aligned_alloc(
		WEFT_CACHE_LINE, WEFT_CACHE_LINE + WEFT_LANE_SIZE);

	if (lane)
		*lane = (struct weft_lane){.memory = (char *)lane +
						     WEFT_CACHE_LINE};
	return lane;
}

static struct weft_lane *take_lane(struct weft_kind *kind)
{
	struct weft_lane *lane = NULL;

	for (size_t i = 0; i < WEFT_LANES_MAX; i++) {
		if (atomic_load(&kind->idle[i]))
			lane = atomic_exchange(&kind->idle[i], NULL);
		if (lane)
			return lane;
	}
	if (atomic_fetch_add(&kind->lanes, 1) < WEFT_LANES_MAX)
		lane = kind->ops->open_lane ? kind->ops->open_lane(kind)
					    : open_plain_lane();
	if (!lane)
		atomic_fetch_sub(&kind->lanes, 1);
	return lane;
}

/* There are as many slots as lanes, so one is free. */
static void return_lane(struct weft_kind *kind, struct weft_lane *lane)
{
	for (size_t i = 0; lane; i = (i + 1) % WEFT_LANES_MAX) {
		struct weft_lane *none = NULL;

		if (atomic_compare_exchange_strong(&kind->idle[i], &none, lane))
			return;
	}
}

void weft_stage_close_lanes(struct weft_kind *kind)
{
	for (size_t i = 0; i < WEFT_LANES_MAX; i++) {
		struct weft_lane *lane = atomic_exchange(&kind->idle[i], NULL);

		if (lane && kind->ops->close_lane)
			kind->ops->close_lane(kind, lane);
		else
			free(lane);
	}
}

static int wait_for(const struct weft_view *view, struct weft_lane *lane)
{
	struct weft_kind *kind = kind_of(view);
	int ret = 0;

	if (lane->busy && kind->ops->wait)
		ret = kind->ops->wait(kind, lane);
	lane->busy = false;
	if (ret)
		lane->end = lane->start;
	return ret;
}

/* Starts moving the lane's window. */
static int launch(const struct weft_view *view, struct weft_lane *lane)
{
	struct weft_move move = {lane->memory, lane->start,
				 lane->end - lane->start, lane->writing};
	int ret = kind_of(view)->ops->move(view, &move, lane);

	lane->busy = true;
	if (ret || lane->writing)
		lane->start = lane->end;
	return ret;
}

/* Completes everything, and leaves the lanes empty and set to a direction. */
static int settle(struct weft_view *view, bool writing)
{
	struct weft_lane *lane = view->lane[0];
	int ret = 0;

	if (lane->writing && lane->end > lane->start)
		ret = launch(view, lane);
	for (size_t i = 0; i < 2 && (lane = view->lane[i]); i++) {
		int waited = wait_for(view, lane);

		ret = ret ? ret : waited;
		lane->start = lane->end = lane->limit = 0;
		lane->writing = writing;
	}
	return ret;
}

static void swap_lanes(struct weft_view *view)
{
	struct weft_lane *other = view->lane[1];

	if (other) {
		view->lane[1] = view->lane[0];
		view->lane[0] = other;
	}
}

static bool holds(const struct weft_lane *lane, size_t offset)
{
	return lane && offset >= lane->start && offset < lane->end;
}

/* Points a lane at the window that starts at `offset`. */
static int aim(const struct weft_view *view, size_t length,
	       struct weft_lane *lane, size_t offset)
{
	int ret = wait_for(view, lane);

	lane->start = lane->end = offset;
	lane->limit = weft_min(
		length, kind_of(view)->ops->window(view, offset, length));
	if (ret || lane->writing)
		return ret;
	lane->end = lane->limit;
	return launch(view, lane);
}

/* Makes the first lane hold the byte at `offset`. */
static int fetch(struct weft_view *view, size_t length, size_t offset)
{
	int ret = 0;

	if (holds(view->lane[0], offset))
		return wait_for(view, view->lane[0]);
	if (holds(view->lane[1], offset))
		swap_lanes(view);
	else
		ret = aim(view, length, view->lane[0], offset);
	if (!ret && view->lane[1] && view->lane[0]->end < length)
		ret = aim(view, length, view->lane[1], view->lane[0]->end);
	return ret ? ret : wait_for(view, view->lane[0]);
}

/* These two move what fits one window, and lower move->length to that. */
static int read_some(struct weft_view *view, size_t length,
		     struct weft_move *move)
{
	int ret = fetch(view, length, move->offset);
	const struct weft_lane *lane = view->lane[0];

	if (ret)
		return ret;
	move->length = weft_min(move->length, lane->end - move->offset);
	memcpy(move->packed, lane->memory + (move->offset - lane->start),
	       move->length);
	return 0;
}

static int write_some(struct weft_view *view, size_t length,
		      struct weft_move *move)
{
	struct weft_lane *lane = view->lane[0];
	int ret = 0;

	if (lane->start == lane->end)
		ret = aim(view, length, lane, move->offset);
	if (ret)
		return ret;
	move->length = weft_min(move->length, lane->limit - lane->end);
	memcpy(lane->memory + (lane->end - lane->start), move->packed,
	       move->length);
	lane->end += move->length;
	if (lane->end < lane->limit)
		return 0;
	ret = launch(view, lane);
	swap_lanes(view);
	view->lane[0]->start = view->lane[0]->end = lane->end;
	return ret;
}

static bool take_lanes(struct weft_view *view, size_t length,
		       const struct weft_move *move)
{
	struct weft_kind *kind = kind_of(view);

	if (length < WEFT_STAGE_MIN || move->length == length - move->offset ||
	    !kind->ops->window(view, move->offset, length))
		return false;
	view->lane[0] = take_lane(kind);
	if (view->lane[0] && kind->ops->wait)
		view->lane[1] = take_lane(kind);
	return view->lane[0];
}

int weft_stage_move(struct weft_view *view, size_t length,
		    struct weft_move move)
{
	size_t left = move.length;
	int ret = 0;

	if (!view->lane[0] && !take_lanes(view, length, &move))
		return kind_of(view)->ops->move(view, &move, NULL);
	if (view->lane[0]->writing != move.unpack ||
	    (move.unpack && move.offset != view->lane[0]->end))
		ret = settle(view, move.unpack);
	while (left && !ret) {
		move.length = left;
		ret = move.unpack ? write_some(view, length, &move)
				  : read_some(view, length, &move);
		move.packed += move.length;
		move.offset += move.length;
		left -= move.length;
	}
	return ret;
}

int weft_stage_finish(struct weft_view *view)
{
	int ret;

	if (!view->lane[0])
		return 0;
	ret = settle(view, false);
	for (size_t i = 0; i < 2; i++) {
		return_lane(kind_of(view), view->lane[i]);
		view->lane[i] = NULL;
	}
	return ret;
}
