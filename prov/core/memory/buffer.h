/* A buffer of the application's, seen as one run of bytes. */
#ifndef WEFT_MEMORY_BUFFER_H
#define WEFT_MEMORY_BUFFER_H

#include <sys/uio.h>

#include "base/common.h"

enum {
	WEFT_IOV_LIMIT = 4
};
#define WEFT_MESSAGE_MAX ((size_t)PTRDIFF_MAX)

struct weft_buffer {
	size_t length;
	size_t count; /* 1 or more */
	struct iovec iov[WEFT_IOV_LIMIT];
};

WEFT_INLINE void weft_buffer_set(struct weft_buffer *buffer, const void *base,
				 size_t length)
{
	buffer->length = length;
	buffer->count = 1;
	buffer->iov[0] = (struct iovec){(void *)base, length};
}

int weft_buffer_set_iov(struct weft_buffer *buffer, const struct iovec *iov,
			size_t count);
/* The range must lie within `whole`. */
void weft_buffer_slice(const struct weft_buffer *whole, size_t offset,
		       size_t length, struct weft_buffer *part);

/* Whether it is one piece of host memory, which starts at weft_buffer_base. */
WEFT_INLINE bool weft_buffer_is_plain(const struct weft_buffer *buffer)
{
	return buffer->count == 1;
}

WEFT_INLINE char *weft_buffer_base(const struct weft_buffer *buffer)
{
	return buffer->iov[0].iov_base;
}

/* memcpy, without the call for the sizes where that would dominate. */
WEFT_INLINE void weft_copy(void *to, const void *from, size_t length)
{
	if (likely(length - 8 <= 8)) {
		memcpy(to, from, 8);
		memcpy((char *)to + length - 8, (const char *)from + length - 8,
		       8);
	} else if (length) {
		memcpy(to, from, length);
	}
}

/* Copy out of and into a range of the buffer.  Return 0 or a negative code. */
int weft_buffer_read(const struct weft_buffer *buffer, size_t offset, void *to,
		     size_t length);
int weft_buffer_write(const struct weft_buffer *buffer, size_t offset,
		      const void *from, size_t length);

#endif
