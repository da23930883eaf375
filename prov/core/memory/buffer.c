#include "memory/buffer.h"

#include "memory/kind.h"
#include "memory/layout.h"
#include "memory/stage.h"

static_assert(offsetof(struct weft_view, base) ==
		      offsetof(struct iovec, iov_base),
	      "weft_buffer_base serves views too");

int weft_buffer_set_iov(struct weft_buffer *buffer, const struct iovec *iov,
			size_t count)
{
	size_t used = 0;

	if (count > WEFT_IOV_LIMIT || (count && !iov))
		return -FI_EINVAL;
	weft_buffer_set(buffer, count ? iov[0].iov_base : NULL, 0);
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len > WEFT_MESSAGE_MAX - buffer->length)
			return -FI_EMSGSIZE;
		if (iov[i].iov_len)
			buffer->iov[used++] = iov[i];
		buffer->length += iov[i].iov_len;
	}
	buffer->count = weft_max(used, 1);
	buffer->mixed = NULL;
	return 0;
}

void weft_buffer_describe(struct weft_buffer *buffer, void *const *descs,
			  size_t count)
{
	if (descs && count == 1)
		buffer->desc = *descs;
	for (size_t i = 0; descs && count > 1 && i < count; i++)
		if (weft_desc_is_device(descs[i]))
			buffer->desc = WEFT_DESC_UNKNOWN;
}

static void slice_view(const struct weft_view *whole, size_t offset,
		       struct weft_buffer *part)
{
	struct weft_view *view = &part->view;

	part->count = 0;
	*view = *whole;
	view->staging[0] = view->staging[1] = NULL;
	if (view->layout) {
		weft_layout_hold(view->layout);
		view->skip += offset;
		return;
	}
	view->base = (char *)((uintptr_t)view->base + offset);
	/* After a failure it has no kind, and every access fails. */
	if (!view->anywhere ||
	    weft_kinds_find(view->anywhere, view->base, &view->kind))
		return;
	view->anywhere = NULL;
	if (!view->kind)
		weft_buffer_set(part, view->base, part->length);
}

static void slice_pieces(const struct weft_buffer *whole, size_t offset,
			 size_t length, struct weft_buffer *part)
{
	const struct iovec *iov = whole->iov;

	while (offset >= iov->iov_len && iov < &whole->iov[whole->count - 1])
		offset -= iov++->iov_len;
	part->mixed = whole->count > 1 ? whole->mixed : NULL;
	part->count = 0;
	do {
		size_t piece = weft_min(length, iov->iov_len - offset);

		/* A region may start at address 0. */
		part->iov[part->count++] = (struct iovec){
			(void *)((uintptr_t)iov++->iov_base + offset), piece};
		length -= piece;
		offset = 0;
	} while (length);
}

void weft_buffer_slice(const struct weft_buffer *whole, size_t offset,
		       size_t length, struct weft_buffer *part)
{
	part->length = length;
	part->desc = whole->desc;
	if (unlikely(!whole->count)) {
		slice_view(&whole->view, offset, part);
		return;
	}
	slice_pieces(whole, offset, length, part);
	/* It cannot fail for pieces that were classified before. */
	if (unlikely(part->mixed))
		(void)weft_buffer_classify(part, part->mixed);
}

static int move_piece(const struct iovec *piece, struct weft_kinds *kinds,
		      struct weft_move *move)
{
	struct weft_view view = {.base = piece->iov_base};
	int ret = kinds ? weft_kinds_find(kinds, view.base, &view.kind) : 0;

	move->length = piece->iov_len;
	if (ret)
		return ret;
	if (view.kind)
		return weft_stage_move(&view, move->length, *move);
	if (move->unpack)
		weft_copy(view.base, move->packed, move->length);
	else
		weft_copy(move->packed, view.base, move->length);
	return 0;
}

static int transfer(struct weft_buffer *buffer, struct weft_move move)
{
	struct weft_buffer part;
	int ret = 0;

	if (!move.length)
		return 0;
	if (!buffer->count && buffer->view.anywhere)
		return -FI_EFAULT;
	if (!buffer->count)
		return weft_stage_move(&buffer->view, buffer->length, move);
	slice_pieces(buffer, move.offset, move.length, &part);
	move.offset = 0;
	for (size_t i = 0; i < part.count && !ret; i++) {
		ret = move_piece(&part.iov[i], part.mixed, &move);
		move.packed += move.length;
	}
	return ret;
}

int weft_buffer_read(struct weft_buffer *buffer, size_t offset, void *to,
		     size_t length)
{
	if (!weft_buffer_is_plain(buffer))
		return transfer(buffer,
				(struct weft_move){to, offset, length, false});
	weft_copy(to, (void *)((uintptr_t)weft_buffer_base(buffer) + offset),
		  length);
	return 0;
}

int weft_buffer_write(struct weft_buffer *buffer, size_t offset,
		      const void *from, size_t length)
{
	if (!weft_buffer_is_plain(buffer))
		return transfer(buffer, (struct weft_move){(char *)from, offset,
							   length, true});
	weft_copy((void *)((uintptr_t)weft_buffer_base(buffer) + offset), from,
		  length);
	return 0;
}

int weft_view_finish(struct weft_view *view)
{
	int ret = weft_stage_finish(view);

	weft_layout_drop(view->layout);
	view->layout = NULL;
	return ret;
}
