/* Telling people what went wrong. */
#ifndef WEFT_BASE_LOG_H
#define WEFT_BASE_LOG_H

#include "base/common.h"

#include <rdma/providers/fi_log.h>

/* fi_prov_ini fills in its entry points. */
extern struct fi_provider weft_provider;

#define weft_warn(format, ...)                                                 \
	FI_WARN(&weft_provider, FI_LOG_CORE, format "\n", ##__VA_ARGS__)
#define weft_inform(format, ...)                                               \
	FI_INFO(&weft_provider, FI_LOG_CORE, format "\n", ##__VA_ARGS__)

/* weft_host.log. */
void weft_log(enum weft_log_level level, const char *format, ...)
	WEFT_PRINTF(2, 3);

/* Prints a misconfiguration on standard error, unless it just did. */
void weft_complain(const char *why);
/* The same, even if it repeats the last text. */
void weft_announce(const char *why);

/* Adds the limit that `status` points to, unless `why` names one. */
int weft_explain_limit(char *why, int status);
/* Both, for a failed system call.  Returns -errno. */
int weft_explain_errno(char *why, const char *action);

static inline const char *weft_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

#endif
