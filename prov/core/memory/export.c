/* Copying straight from a device buffer of another process on this host. */
#include "memory/kind.h"
#include "memory/layout.h"

struct blob {
	uint8_t handle[WEFT_HANDLE_SIZE]; /* of the lowest byte touched */
	uint64_t length, copies, skip;
	uint8_t encoding[WEFT_EXPORT_SIZE - WEFT_HANDLE_SIZE - 24];
};

enum {
	FIXED_PART = offsetof(struct blob, encoding)
};

static_assert(sizeof(struct blob) == WEFT_EXPORT_SIZE, "no padding");

size_t weft_buffer_export(struct weft_buffer *buffer, void *blob)
{
	const struct weft_view *view = &buffer->view;
	struct blob made = {.length = buffer->length};
	struct weft_shape shape;
	size_t extra = 0;

	if (buffer->count || !view->kind || !view->kind->ops->export ||
	    view->kind->loopback)
		return 0;
	shape.low = 0;
	if (view->layout) {
		const void *bytes = weft_layout_encoding(view->layout, &extra);

		if (!bytes || extra > sizeof(made.encoding) ||
		    weft_layout_shape(view->layout, view->copies, &shape))
			return 0;
		memcpy(made.encoding, bytes, extra);
		made.copies = view->copies;
		made.skip = view->skip;
	}
	if (view->kind->ops->export(view->kind,
				    (void *)((uintptr_t)view->base + shape.low),
				    made.handle))
		return 0;
	memcpy(blob, &made, FIXED_PART + extra);
	return FIXED_PART + extra;
}

/* Under the mutex.  NULL if the encoding is bad. */
static struct weft_layout *find_layout(struct weft_kinds *kinds,
				       const uint8_t *encoding, size_t length)
{
	char why[WEFT_REASON_SIZE];
	struct weft_import *import;
	struct weft_layout *layout;

	for (size_t i = 0; i < weft_count(kinds->imports); i++) {
		import = &kinds->imports[i];
		if (import->length == length &&
		    !memcmp(import->encoding, encoding, length))
			return import->layout;
	}
	if (weft_layout_decode(encoding, length, &layout, why))
		return NULL;
	import = &kinds->imports[kinds->next_import++ %
				 weft_count(kinds->imports)];
	weft_layout_drop(import->layout);
	import->layout = layout;
	import->length = length;
	memcpy(import->encoding, encoding, length);
	return layout;
}

static int import_layout(struct weft_kinds *kinds, const struct blob *blob,
			 size_t encoding_length, const struct weft_view *to,
			 size_t length)
{
	struct weft_view from = {.copies = blob->copies, .skip = blob->skip};
	uint64_t span;
	size_t bytes;
	int64_t low;
	int ret;

	pthread_mutex_lock(&kinds->mutex);
	from.layout = find_layout(kinds, blob->encoding, encoding_length);
	if (from.layout)
		weft_layout_hold(from.layout);
	pthread_mutex_unlock(&kinds->mutex);
	if (!from.layout)
		return -FI_EINVAL;
	ret = weft_layout_span(from.layout, from.copies, &low, &span, &bytes);
	if (!ret && (from.skip > bytes || length > bytes - from.skip))
		ret = -FI_EINVAL;
	if (!ret) {
		from.base = (char *)(uintptr_t)-low;
		ret = to->kind->ops->import(blob->handle, span, &from, to,
					    length);
	}
	weft_layout_drop(from.layout);
	return ret;
}

int weft_buffer_import(struct weft_kinds *kinds, const void *blob,
		       size_t blob_length, struct weft_buffer *to,
		       size_t length)
{
	const struct weft_view *view = &to->view;
	struct blob got;

	if (to->count || !view->kind || !view->kind->ops->import ||
	    view->kind->loopback)
		return -FI_EOPNOTSUPP;
	if (blob_length < FIXED_PART || blob_length > sizeof(got))
		return -FI_EINVAL;
	memcpy(&got, blob, blob_length);
	if (length > got.length || length > to->length)
		return -FI_EINVAL;
	if (!length)
		return 0;
	if (blob_length > FIXED_PART)
		return import_layout(kinds, &got, blob_length - FIXED_PART,
				     view, length);
	return view->kind->ops->import(got.handle, length,
				       &(struct weft_view){0}, view, length);
}
