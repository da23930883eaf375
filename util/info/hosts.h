/* weft-info --listen and --connect: what joins two hosts, and the report. */
#ifndef WEFT_INFO_HOSTS_H
#define WEFT_INFO_HOSTS_H

#include "options.h"

/* Prints the report, and returns the exit status. */
int hosts_try(const struct options *options);

#endif
