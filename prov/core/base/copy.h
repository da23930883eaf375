/* Copies that the C library's memcpy would make slower. */
#ifndef WEFT_BASE_COPY_H
#define WEFT_BASE_COPY_H

#include "base/common.h"

/* Copies from `size` to twice as many bytes, as two moves that may overlap. */
WEFT_INLINE void weft_copy_ends(char *to, const char *from, size_t length,
				size_t size)
{
	memcpy(to, from, size);
	memcpy(to + length - size, from + length - size, size);
}

/* Copies from 1 to 32 bytes without a call.  Were inlining forced, gcc at -O0
 * would warn of the branches that a short source cannot take. */
static inline void weft_copy_tiny(char *to, const char *from, size_t length)
{
	if (length > 16)
		weft_copy_ends(to, from, length, 16);
	else if (length >= 8)
		weft_copy_ends(to, from, length, 8);
	else if (length >= 4)
		weft_copy_ends(to, from, length, 4);
	else if (length >= 2)
		weft_copy_ends(to, from, length, 2);
	else
		*to = *from;
}

/* The same for up to 64. */
WEFT_INLINE void weft_copy_short(char *to, const char *from, size_t length)
{
	if (length > 32)
		weft_copy_ends(to, from, length, 32);
	else
		weft_copy_tiny(to, from, length);
}

enum {
	WEFT_COPY_LONG = 2048
};

/* Copies more than WEFT_COPY_LONG bytes. */
void weft_copy_long(void *to, const void *from, size_t length);

/* memcpy, without the call for the sizes where that would dominate. */
WEFT_INLINE void weft_copy(void *to, const void *from, size_t length)
{
	/* NOLINTNEXTLINE(bugprone-branch-clone): only this one is inlined */
	if (__builtin_constant_p(length)) {
		memcpy(to, from, length);
	} else if (likely(length - 8 <= 8)) {
		memcpy(to, from, 8);
		memcpy((char *)to + length - 8, (const char *)from + length - 8,
		       8);
	} else if (length > WEFT_COPY_LONG) {
		weft_copy_long(to, from, length);
	} else if (length) {
		memcpy(to, from, length);
	}
}

#endif
