/* What FI_WEFT_STATS said of the endpoints that this process has closed. */
#ifndef HARNESS_STATS_H
#define HARNESS_STATS_H

#include <stdint.h>

enum stats_kind {
	STATS_WRITE,
	STATS_READ,
	STATS_ATOMIC,
	STATS_KINDS,
};

extern const char *const stats_kind_names[STATS_KINDS];

/* The sum of one field, such as "send_bytes", over this case's lines. */
uint64_t stats_total(const char *field);
/* The lines themselves. */
const char *stats_lines(void);
/* Checks that `count` operations were counted, and that most went native if
 * --expect-native lists their kind. */
void stats_check(enum stats_kind kind, uint64_t count);

#endif
