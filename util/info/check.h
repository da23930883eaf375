/* weft-info --check: tests and times each path on this host. */
#ifndef WEFT_INFO_CHECK_H
#define WEFT_INFO_CHECK_H

#include <stdbool.h>

/* Prints the report, and returns whether all is well.  `transports` is as for
 * survey_begin, and `timeout` is the seconds that each path may take. */
bool check(char **transports, unsigned int timeout, bool json);

#endif
