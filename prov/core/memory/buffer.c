#include "memory/buffer.h"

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
	return 0;
}

void weft_buffer_slice(const struct weft_buffer *whole, size_t offset,
		       size_t length, struct weft_buffer *part)
{
	const struct iovec *iov = whole->iov;

	while (offset >= iov->iov_len && iov < &whole->iov[whole->count - 1])
		offset -= iov++->iov_len;
	part->length = length;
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

int weft_buffer_read(const struct weft_buffer *buffer, size_t offset, void *to,
		     size_t length)
{
	struct weft_buffer part;

	weft_buffer_slice(buffer, offset, length, &part);
	for (size_t i = 0, done = 0; done < length; i++) {
		weft_copy((char *)to + done, part.iov[i].iov_base,
			  part.iov[i].iov_len);
		done += part.iov[i].iov_len;
	}
	return 0;
}

int weft_buffer_write(const struct weft_buffer *buffer, size_t offset,
		      const void *from, size_t length)
{
	struct weft_buffer part;

	weft_buffer_slice(buffer, offset, length, &part);
	for (size_t i = 0, done = 0; done < length; i++) {
		weft_copy(part.iov[i].iov_base, (const char *)from + done,
			  part.iov[i].iov_len);
		done += part.iov[i].iov_len;
	}
	return 0;
}
