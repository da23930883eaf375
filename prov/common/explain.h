/* Writing the `why` that goes with a failure. */
#ifndef WEFT_COMMON_EXPLAIN_H
#define WEFT_COMMON_EXPLAIN_H

#include <stddef.h>

#include "common/compiler.h"

/* Writes a reason of up to WEFT_REASON_SIZE bytes, and returns `status`. */
int weft_explain(char *why, int status, const char *format, ...)
	WEFT_PRINTF(3, 4) __attribute__((cold));
/* The same for errno after a failure to get, map or pass memory.  It names the
 * limit to raise. */
int weft_explain_memory(char *why, const char *action);
/* Adds to a text in a buffer of `size` bytes. */
void weft_append(char *text, size_t size, const char *format, ...)
	WEFT_PRINTF(3, 4);

#endif
