/* What a pattern means, as plain loops: for checking results. */
#ifndef NAIVE_H
#define NAIVE_H

#include <weft/fi_ext_weft.h>

size_t naive_extent(const struct fi_weft_pattern *pattern);
/* Calls `visit` for each innermost item of `count` copies, in packed order. */
void naive_walk(const struct fi_weft_pattern *pattern, size_t count,
		void (*visit)(void *context, ptrdiff_t offset, size_t size),
		void *context);

#endif
