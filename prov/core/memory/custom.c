#include "memory/custom.h"

#include "base/log.h"
#include "memory/layout.h"

enum {
	BATCH = 256
};

int weft_view_visit(const struct weft_view *view, const struct weft_move *move,
		    int (*visit)(void *context, const struct weft_move *packed,
				 const struct iovec *blocks, size_t count),
		    void *context)
{
	size_t position = view->skip + move->offset;
	size_t end = position + move->length;
	struct weft_move batch = *move;
	struct iovec blocks[BATCH];
	struct weft_shape shape;
	int ret;

	if (!view->layout)
		return visit(
			context, move,
			&(struct iovec){view->base + position, move->length},
			1);
	ret = weft_layout_shape(view->layout, view->copies, &shape);
	while (!ret && position < end) {
		size_t count = 0, start = position;

		for (; count < BATCH && position < end; count++) {
			uint64_t adjacent;
			int64_t at =
				weft_shape_locate(&shape, view->layout->table,
						  position, &adjacent);

			blocks[count] = (struct iovec){
				(void *)((uintptr_t)view->base + at),
				weft_min(adjacent, end - position)};
			position += blocks[count].iov_len;
		}
		batch.length = position - start;
		ret = visit(context, &batch, blocks, count);
		batch.packed += batch.length;
	}
	return ret;
}

static int copy_blocks(void *context, const struct weft_move *move,
		       const struct iovec *blocks, size_t count)
{
	const struct fi_weft_kind *calls = context;
	char *host = move->packed;
	int ret = 0;

	if (count > 1 && move->unpack && calls->unpack)
		return calls->unpack(calls->context, blocks, count, host);
	if (count > 1 && !move->unpack && calls->pack)
		return calls->pack(calls->context, host, blocks, count);
	for (size_t i = 0; i < count && !ret; host += blocks[i++].iov_len) {
		void *memory = blocks[i].iov_base;

		ret = move->unpack ? calls->copy_in(calls->context, memory,
						    host, blocks[i].iov_len)
				   : calls->copy_out(calls->context, host,
						     memory, blocks[i].iov_len);
	}
	return ret;
}

static int custom_move(const struct weft_view *view,
		       const struct weft_move *move,
		       struct weft_staging_buf *staging)
{
	struct weft_custom *custom =
		weft_container(view->kind, struct weft_custom, kind);
	int ret = weft_view_visit(view, move, copy_blocks, &custom->calls);

	if (!ret)
		return 0;
	weft_warn("copying %zu bytes %s %s memory at %p failed with %d",
		  move->length, move->unpack ? "to" : "from", custom->name,
		  (void *)view->base, ret);
	return -FI_EIO;
}

/* Each call to a device is dear, so make few. */
static size_t custom_window(const struct weft_view *view, size_t offset,
			    size_t length)
{
	return offset + WEFT_STAGING_SIZE;
}

void weft_custom_init(struct weft_custom *custom,
		      const struct fi_weft_kind *calls)
{
	static const struct weft_kind_ops ops = {.move = custom_move,
						 .window = custom_window};

	memset(custom, 0, sizeof(*custom));
	custom->kind.ops = &ops;
	memcpy(&custom->calls, calls, weft_min(calls->size, sizeof(*calls)));
	weft_append(custom->name, sizeof(custom->name), "%s", calls->name);
	custom->calls.name = custom->name;
}
