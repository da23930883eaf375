/* Time. */
#ifndef WEFT_COMMON_CLOCK_H
#define WEFT_COMMON_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Times are nanoseconds on the monotonic clock. */
#define WEFT_US UINT64_C(1000)
#define WEFT_MS (1000 * WEFT_US)
#define WEFT_SECOND (1000 * WEFT_MS)
#define WEFT_NEVER UINT64_MAX

uint64_t weft_now(void);

#endif
