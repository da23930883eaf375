/* How near the process is to its limit of descriptors. */
#ifndef WEFT_COMMON_DESCRIPTORS_H
#define WEFT_COMMON_DESCRIPTORS_H

#include <stdbool.h>
#include <stddef.h>

enum {
	/* What a library such as UCX may need in order to start. */
	WEFT_SPARE_DESCRIPTORS = 32
};

size_t weft_descriptors_limit(void);
/* How many more could be opened.  The count stops at `enough`. */
size_t weft_descriptors_left(size_t enough);

static inline bool weft_descriptors_are_scarce(void)
{
	return weft_descriptors_left(WEFT_SPARE_DESCRIPTORS) <
	       WEFT_SPARE_DESCRIPTORS;
}

#endif
