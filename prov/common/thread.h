/* Threads of Weft's own. */
#ifndef WEFT_COMMON_THREAD_H
#define WEFT_COMMON_THREAD_H

#include <pthread.h>

/* Starts one that takes none of the application's signals.  Returns an errno.
 */
int weft_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
