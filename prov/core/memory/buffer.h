/* A buffer of the application's, seen as one run of bytes. */
#ifndef WEFT_MEMORY_BUFFER_H
#define WEFT_MEMORY_BUFFER_H

#include <sys/uio.h>

#include "base/copy.h"

enum {
	WEFT_IOV_LIMIT = 4
};
#define WEFT_MESSAGE_MAX ((size_t)PTRDIFF_MAX)

/* Memory that has a layout, or is not the host's, or both. */
struct weft_view {
	char *base;
	struct weft_layout *layout; /* a reference; NULL: contiguous */
	size_t copies;		    /* of the layout */
	size_t skip;		    /* packed bytes before the view's first */
	struct weft_kind *kind;	    /* NULL: the host's */
	/* Set in place of a layout and a kind for a region from address 0,
	 * which spans every kind: each slice finds its own. */
	struct weft_kinds *anywhere;
	struct weft_staging_buf *staging[2]; /* taken on first need */
	bool bypass;			     /* pack past the cache */
};

/* Assignment moves a buffer: only one copy may be used and finished. */
struct weft_buffer {
	size_t length;
	size_t count; /* of pieces in `iov`, or 0 for a view */
	union {
		struct iovec iov[WEFT_IOV_LIMIT];
		struct weft_view view;
	};
	/* With several pieces: set if any of them is not host memory. */
	struct weft_kinds *mixed;
	void *desc; /* the application's descriptor, which may be anything */
};

/* The low bit of a region's descriptor says that it is not host memory. */
WEFT_INLINE bool weft_desc_is_device(const void *desc)
{
	return (uintptr_t)desc & 1;
}

/* For a buffer of any kind, that no one region holds. */
#define WEFT_DESC_UNKNOWN ((void *)1)

WEFT_INLINE void weft_buffer_set(struct weft_buffer *buffer, const void *base,
				 size_t length)
{
	buffer->length = length;
	buffer->count = 1;
	buffer->desc = NULL;
	buffer->iov[0] = (struct iovec){(void *)base, length};
}

int weft_buffer_set_iov(struct weft_buffer *buffer, const struct iovec *iov,
			size_t count);
/* Takes a call's descriptors, of which there may be none. */
void weft_buffer_describe(struct weft_buffer *buffer, void *const *descs,
			  size_t count);
/* The range must lie within `whole`.  `part` needs a finish of its own. */
void weft_buffer_slice(const struct weft_buffer *whole, size_t offset,
		       size_t length, struct weft_buffer *part);

/* Whether it is one piece of host memory, which starts at weft_buffer_base. */
WEFT_INLINE bool weft_buffer_is_plain(const struct weft_buffer *buffer)
{
	return buffer->count == 1;
}

/* Also the start of one piece of device memory, and the base of a layout. */
WEFT_INLINE char *weft_buffer_base(const struct weft_buffer *buffer)
{
	return buffer->iov[0].iov_base;
}

/* Copy out of and into a range of the buffer, and return 0 or a negative code.
 * Unless one call covers it all, they may read ahead and write behind until
 * weft_buffer_finish: access a region through a slice for each operation. */
int weft_buffer_read(struct weft_buffer *buffer, size_t offset, void *to,
		     size_t length);
int weft_buffer_write(struct weft_buffer *buffer, size_t offset,
		      const void *from, size_t length);

int weft_view_finish(struct weft_view *view);

/* Completes writes and frees what the buffer holds, but keeps its length.
 * Harmless when repeated, and on a zeroed buffer. */
WEFT_INLINE int weft_buffer_finish(struct weft_buffer *buffer)
{
	return likely(buffer->count) ? 0 : weft_view_finish(&buffer->view);
}

#endif
