/*
 * The protocol moves a view in small pieces, in rising order.  A staging buffer
 * holds the window [start, end) of the view around the current piece: fetched
 * ahead of reads, or gathered from writes until it reaches `limit`.  A kind
 * that works in the background gets a second one, so that the device fills or
 * drains one window while the transport is busy with the other.
 *
 * A kind has a bounded number of staging buffers.  A view that finds none moves
 * each piece directly.
 */
#include "memory/stage.h"

#include "memory/custom.h"

static struct weft_kind *kind_of(const struct weft_view *view)
{
	return view->kind ? view->kind : &weft_host_kind;
}

static struct weft_staging_buf *alloc_plain_staging(void)
{
	static_assert(sizeof(struct weft_staging_buf) <= WEFT_CACHE_LINE,
		      "header");
	struct weft_staging_buf *staging = aligned_alloc(
		WEFT_CACHE_LINE, WEFT_CACHE_LINE + WEFT_STAGING_SIZE);

	if (staging)
		*staging = (struct weft_staging_buf){.memory = (char *)staging +
							       WEFT_CACHE_LINE};
	return staging;
}

static struct weft_staging_buf *take_staging(struct weft_kind *kind)
{
	struct weft_staging_buf *staging = NULL;

	for (size_t i = 0; i < WEFT_STAGING_MAX; i++) {
		if (atomic_load(&kind->idle[i]))
			staging = atomic_exchange(&kind->idle[i], NULL);
		if (staging)
			return staging;
	}
	if (atomic_fetch_add(&kind->staging_count, 1) < WEFT_STAGING_MAX)
		staging = kind->ops->alloc_staging
				  ? kind->ops->alloc_staging(kind)
				  : alloc_plain_staging();
	if (!staging)
		atomic_fetch_sub(&kind->staging_count, 1);
	return staging;
}

/* There are as many slots as staging buffers, so one is free. */
static void return_staging(struct weft_kind *kind,
			   struct weft_staging_buf *staging)
{
	for (size_t i = 0; staging; i = (i + 1) % WEFT_STAGING_MAX) {
		struct weft_staging_buf *none = NULL;

		if (atomic_compare_exchange_strong(&kind->idle[i], &none,
						   staging))
			return;
	}
}

void weft_stage_free_bufs(struct weft_kind *kind)
{
	for (size_t i = 0; i < WEFT_STAGING_MAX; i++) {
		struct weft_staging_buf *staging =
			atomic_exchange(&kind->idle[i], NULL);

		if (staging && kind->ops->free_staging)
			kind->ops->free_staging(kind, staging);
		else
			free(staging);
	}
}

static int wait_for(const struct weft_view *view,
		    struct weft_staging_buf *staging)
{
	struct weft_kind *kind = kind_of(view);
	int ret = 0;

	if (staging->busy && kind->ops->wait)
		ret = kind->ops->wait(kind, staging);
	staging->busy = false;
	if (ret)
		staging->end = staging->start;
	return ret;
}

/* Starts moving the staging buffer's window. */
static int launch(const struct weft_view *view,
		  struct weft_staging_buf *staging)
{
	struct weft_move move = {staging->memory, staging->start,
				 staging->end - staging->start,
				 staging->writing};
	int ret = kind_of(view)->ops->move(view, &move, staging);

	staging->busy = true;
	if (ret || staging->writing)
		staging->start = staging->end;
	return ret;
}

/* Completes everything, and leaves the staging buffers empty and set to a
 * direction. */
static int settle(struct weft_view *view, bool writing)
{
	struct weft_staging_buf *staging = view->staging[0];
	int ret = 0;

	if (staging->writing && staging->end > staging->start)
		ret = launch(view, staging);
	for (size_t i = 0; i < 2 && (staging = view->staging[i]); i++) {
		int waited = wait_for(view, staging);

		ret = ret ? ret : waited;
		staging->start = staging->end = staging->limit = 0;
		staging->writing = writing;
	}
	return ret;
}

static void swap_staging(struct weft_view *view)
{
	struct weft_staging_buf *other = view->staging[1];

	if (other) {
		view->staging[1] = view->staging[0];
		view->staging[0] = other;
	}
}

static bool holds(const struct weft_staging_buf *staging, size_t offset)
{
	return staging && offset >= staging->start && offset < staging->end;
}

/* Points a staging buffer at the window that starts at `offset`. */
static int aim(const struct weft_view *view, size_t length,
	       struct weft_staging_buf *staging, size_t offset)
{
	int ret = wait_for(view, staging);

	staging->start = staging->end = offset;
	staging->limit = weft_min(
		length, kind_of(view)->ops->window(view, offset, length));
	if (ret || staging->writing)
		return ret;
	staging->end = staging->limit;
	return launch(view, staging);
}

/* Makes the first staging buffer hold the byte at `offset`. */
static int fetch(struct weft_view *view, size_t length, size_t offset)
{
	int ret = 0;

	if (holds(view->staging[0], offset))
		return wait_for(view, view->staging[0]);
	if (holds(view->staging[1], offset))
		swap_staging(view);
	else
		ret = aim(view, length, view->staging[0], offset);
	if (!ret && view->staging[1] && view->staging[0]->end < length)
		ret = aim(view, length, view->staging[1],
			  view->staging[0]->end);
	return ret ? ret : wait_for(view, view->staging[0]);
}

/* These two move what fits one window, and lower move->length to that. */
static int read_some(struct weft_view *view, size_t length,
		     struct weft_move *move)
{
	int ret = fetch(view, length, move->offset);
	const struct weft_staging_buf *staging = view->staging[0];

	if (ret)
		return ret;
	move->length = weft_min(move->length, staging->end - move->offset);
	memcpy(move->packed, staging->memory + (move->offset - staging->start),
	       move->length);
	return 0;
}

static int write_some(struct weft_view *view, size_t length,
		      struct weft_move *move)
{
	struct weft_staging_buf *staging = view->staging[0];
	int ret = 0;

	if (staging->start == staging->end)
		ret = aim(view, length, staging, move->offset);
	if (ret)
		return ret;
	move->length = weft_min(move->length, staging->limit - staging->end);
	memcpy(staging->memory + (staging->end - staging->start), move->packed,
	       move->length);
	staging->end += move->length;
	if (staging->end < staging->limit)
		return 0;
	ret = launch(view, staging);
	swap_staging(view);
	view->staging[0]->start = view->staging[0]->end = staging->end;
	return ret;
}

static bool begin_staging(struct weft_view *view, size_t length,
			  const struct weft_move *move)
{
	struct weft_kind *kind = kind_of(view);

	if (length < WEFT_STAGE_MIN || move->length == length - move->offset ||
	    !kind->ops->window(view, move->offset, length))
		return false;
	view->staging[0] = take_staging(kind);
	if (view->staging[0] && kind->ops->wait)
		view->staging[1] = take_staging(kind);
	return view->staging[0];
}

int weft_stage_move(struct weft_view *view, size_t length,
		    struct weft_move move)
{
	const struct weft_loopback *loopback = kind_of(view)->loopback;
	size_t left = move.length;
	int ret = 0;

	if (!view->staging[0] && loopback)
		return weft_view_visit(view, &move, loopback->copy,
				       loopback->context);
	if (!view->staging[0] && !begin_staging(view, length, &move))
		return kind_of(view)->ops->move(view, &move, NULL);
	if (view->staging[0]->writing != move.unpack ||
	    (move.unpack && move.offset != view->staging[0]->end))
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

	if (!view->staging[0])
		return 0;
	ret = settle(view, false);
	for (size_t i = 0; i < 2; i++) {
		return_staging(kind_of(view), view->staging[i]);
		view->staging[i] = NULL;
	}
	return ret;
}
