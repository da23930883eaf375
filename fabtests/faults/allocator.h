/* Makes allocations fail when Weft's own code asks for them. */
#ifndef FAULTS_ALLOCATOR_H
#define FAULTS_ALLOCATOR_H

#include <stdbool.h>

/* The nth from now fails, and with `for_good` all that follow.  Weft must be
 * loaded.  Skips the case under a sanitizer, which has its own allocator. */
void allocator_fail(long nth, bool for_good);
/* Ends that, and returns whether any failed. */
bool allocator_recover(void);
/* How many blocks Weft took in between and has not freed. */
long allocator_outstanding(void);

#endif
